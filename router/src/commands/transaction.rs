//! MULTI and WATCH. The router queues the commands, and sends the transaction whole at EXEC.

use std::rc::Rc;

use slotwise_proto::commands::{self, ConnectionCommand, Id, KeyCommand, Route, ServerCommand, TransactionCommand};

use super::prelude::*;
use super::{HOME_SLOT, route_of};
use crate::buffers::Text;
use crate::client::{LARGEST_SHARED, Round, Slots, slots_of};
use crate::upstream::{Answer, Lane, Link, is_refusal};

pub struct Transaction {
    /// MULTI and the commands so far.
    requests: Vec<u8>,
    count: u32,
    slots: Slots,
    is_read: bool,
    is_doomed: bool,
}

pub struct Watch {
    link: Link,
    lane: Rc<Lane>,
    slots: Slots,
    /// Some key could not be watched, so EXEC must act as if it had changed.
    is_broken: bool,
}

/// Takes a MULTI or an EXEC that needs no round trip and no connection of its own, and says whether it was one.
pub fn join_round(session: &mut Session, command: TransactionCommand, round: &mut Round) -> bool {
    let is_simple = |it: &mut Transaction| !it.is_doomed && it.requests.len() <= LARGEST_SHARED;
    match command {
        TransactionCommand::Multi if session.transaction.is_none() && session.lane.may_transact.get() => {
            begin(session);
            round.own_replies.ok();
        }
        TransactionCommand::Exec
            if session.watch.is_none()
                && let Some(transaction) = session.transaction.take_if(is_simple) =>
        {
            let (order, requests) = transaction.seal();
            round.send(&session.lane, order, &requests);
        }
        _ => return false,
    }
    true
}

fn begin(session: &mut Session) {
    const USUAL_BYTES: usize = 256;
    let mut requests = Vec::with_capacity(USUAL_BYTES);
    requests.extend_from_slice(&session.prelude);
    requests.extend_from_slice(b"*1\r\n$5\r\nMULTI\r\n");
    let count = 1 + u32::from(!session.prelude.is_empty());
    let slots = session.watch.as_ref().map_or(Slots::None, |watch| watch.slots);
    session.transaction = Some(Transaction { requests, count, slots, is_read: true, is_doomed: false });
}

/// Says whether the command was one for an open transaction.
pub fn queue(session: &mut Session, spec: &Spec, args: Args<'_>, out: &mut Reply) -> bool {
    let Some(mut transaction) = session.transaction.take_if(|_| spec.id.is_queued()) else { return false };
    match place_of(session, spec, args).map(|slots| slots.and(transaction.slots)) {
        Ok(Slots::Several) => transaction.refuse(Error::CrossSlot, out),
        Err(error) => transaction.refuse(error, out),
        Ok(_) if transaction.requests.len() > session.input_limit() => {
            transaction.refuse(Error::TransactionTooLarge, out)
        }
        Ok(slots) => {
            transaction.requests.extend_from_slice(args.wire());
            transaction.count += 1;
            transaction.slots = slots;
            transaction.is_read &= spec.flags.contains(Flags::READ_ONLY);
            out.bytes.extend_from_slice(b"+QUEUED\r\n");
        }
    }
    session.transaction = Some(transaction);
    true
}

impl Transaction {
    fn refuse(&mut self, error: Error, out: &mut Reply) {
        self.is_doomed = true;
        error.write_to(out);
    }

    /// Ends it with EXEC.
    fn seal(mut self) -> (Order, Vec<u8>) {
        self.requests.extend_from_slice(b"*1\r\n$4\r\nEXEC\r\n");
        let target = Target::Slot(if let Slots::One(slot) = self.slots { slot } else { HOME_SLOT });
        (Order { is_read: self.is_read, skipped: self.count, ..Order::read(target) }, self.requests)
    }
}

/// Where a command must run to be part of a transaction.
fn place_of(session: &Session, spec: &Spec, args: Args<'_>) -> Outcome<Slots> {
    let whole = || session.whole_slot().map(Slots::One).ok_or(Error::CrossSlot);
    match (route_of(spec), spec.id) {
        (Route::ByKey | Route::Blocking | Route::Split(_) | Route::Computed, _) => Ok(slots_of(session, spec, args)),
        (Route::Database(_), _) | (_, Id::Key(KeyCommand::Scan | KeyCommand::RandomKey)) => whole(),
        (Route::Anywhere, _)
        | (_, Id::Connection(ConnectionCommand::Ping) | Id::Transaction(_) | Id::Server(ServerCommand::Info)) => {
            Ok(Slots::None)
        }
        (_, Id::Connection(ConnectionCommand::Select))
            if args.at(1) == session.lane.profile.db.to_string().as_bytes() =>
        {
            Ok(Slots::None)
        }
        _ => Err(Error::NotInTransaction(spec.name)),
    }
}

/// Answers a request that is no command. That dooms the transaction that it is in, or ends it if it is EXEC.
pub fn reject(session: &mut Session, args: Args<'_>, out: &mut Reply) {
    let line = commands::why_malformed(args);
    if commands::find(args).is_some_and(|spec| spec.id == Id::Transaction(TransactionCommand::Exec)) {
        (session.transaction, session.watch) = (None, None);
        return out.error_bytes(&[b"EXECABORT Transaction discarded because of: ", &line["ERR ".len()..]].concat());
    }
    session.transaction.iter_mut().for_each(|transaction| transaction.is_doomed = true);
    out.error_bytes(&line);
}

pub async fn run(
    session: &mut Session,
    command: TransactionCommand,
    spec: &Spec,
    args: Args<'_>,
    out: &mut Reply,
) -> Outcome {
    use TransactionCommand as T;
    match (command, session.transaction.is_some()) {
        (T::Multi, true) => return Err(StockError::NestedMulti.into()),
        (T::Watch, true) => return Err(StockError::WatchInMulti.into()),
        (T::Exec, false) => return Err(StockError::WithoutMulti("EXEC").into()),
        (T::Discard, false) => return Err(StockError::WithoutMulti("DISCARD").into()),
        (T::Exec, true) => return exec(session, out).await,
        (T::Watch, false) => watch(session, spec, args).await?,
        (T::Multi, false) => {
            check_right_to_transact(&session.lane, args).await?;
            begin(session);
        }
        (T::Discard | T::Unwatch, _) => {
            session.transaction = None;
            unwatch(session).await;
        }
    }
    out.ok();
    Ok(())
}

/// A transaction is sent whole. If the node refused its MULTI, it would run the commands one by one.
async fn check_right_to_transact(lane: &Lane, multi: Args<'_>) -> Outcome {
    if !lane.may_transact.get() {
        let (trial, mut exchange) = (Lane::new(&lane.worker, lane.profile.clone(), None), Exchange::default());
        exchange.send(&trial, Order::read(Target::Any), multi.wire());
        checked(exchange.only_reply(&trial).await)?;
        lane.may_transact.set(true);
    }
    Ok(())
}

async fn watch(session: &mut Session, spec: &Spec, args: Args<'_>) -> Outcome {
    let slots = slots_of(session, spec, args).and(session.watch.as_ref().map_or(Slots::None, |watch| watch.slots));
    let Slots::One(slot) = slots else { return Err(Error::CrossSlot) };
    if let Some(watch) = &mut session.watch {
        match watch.link.call(args.wire(), 0).await {
            Answer::Reply(reply) if !is_refusal(&reply) => _ = checked(reply)?,
            _ => watch.is_broken = true,
        }
        return Ok(());
    }
    let (lane, mut exchange) = (Rc::clone(&session.lane), Exchange::exclusive(false));
    exchange.send(&lane, Order::read(Target::Slot(slot)), args.wire());
    checked(exchange.only_reply(&lane).await)?;
    session.watch = exchange.loan.map(|link| Watch { link, lane, slots, is_broken: false });
    Ok(())
}

async fn unwatch(session: &mut Session) {
    if let Some(Watch { link, lane, .. }) = session.watch.take()
        && link.call(&encode(&["UNWATCH"]), 0).await == Answer::Reply(b"+OK\r\n".to_vec())
    {
        lane.give_back(link);
    }
}

async fn exec(session: &mut Session, out: &mut Reply) -> Outcome {
    let Some(transaction) = session.transaction.take().filter(|transaction| !transaction.is_doomed) else {
        unwatch(session).await;
        return Err(StockError::ExecAborted.into());
    };
    let (order, requests) = transaction.seal();
    let Some(watch) = session.watch.take() else {
        let mut exchange =
            if requests.len() > LARGEST_SHARED { Exchange::exclusive(false) } else { Exchange::default() };
        exchange.send_text(&session.lane, order, Text::Long(&requests.into()));
        out.bytes.extend(exchange.only_reply(&session.lane).await);
        exchange.give_back(&session.lane);
        return Ok(());
    };
    let is_intact = !watch.is_broken && watch.lane.profile == session.lane.profile;
    match if is_intact { watch.link.call(&requests, order.skipped).await } else { Answer::Unsent } {
        Answer::Reply(reply) if !is_refusal(&reply) => {
            // After an error the node may not have seen the EXEC as one.
            checked(&reply)?;
            out.bytes.extend(reply);
            watch.lane.give_back(watch.link);
        }
        Answer::Lost if !order.is_read => return Err(Error::Uncertain),
        // The watch did not survive a failover or a move, so the client must start again, as after a change.
        _ => {
            session.worker().common.topology.nudge();
            out.null_array();
        }
    }
    Ok(())
}
