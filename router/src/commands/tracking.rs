//! Client-side caching. A client that tracks has connections of its own, on which the nodes track for it.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use slotwise_proto::commands::ClientCommand;
use slotwise_proto::number::parse_i64;

use super::client::on_or_off;
use super::is_word;
use super::prelude::*;
use crate::registry::News;
use crate::topology::Map;
use crate::upstream::{Lane, Sink, Tracking};

const INVALIDATE_ALL: &[u8] = b">2\r\n$10\r\ninvalidate\r\n_\r\n";

pub struct Tracker {
    pub tracking: Rc<Tracking>,
    /// The client that gets the invalidations, or 0 for the client itself.
    redirect: u64,
    /// While it is off, the closing of connections is no news.
    is_on: Rc<Cell<bool>>,
    /// The topology under which the client's keys were read.
    map: Arc<Map>,
}

pub async fn run(session: &mut Session, command: ClientCommand, args: Args<'_>, out: &mut Reply) -> Outcome {
    let redirect = session.tracker.as_ref().map_or(-1, |tracker| tracker.redirect as i64);
    match command {
        ClientCommand::GetRedir => out.integer(redirect),
        ClientCommand::TrackingInfo => {
            let mut exchange = Exchange::default();
            let order = Order { skipped: (!session.prelude.is_empty()).into(), ..Order::read(Target::Any) };
            exchange.send(&session.lane, order, &[&session.prelude, args.wire()].concat());
            exchange.send(&session.lane, Order::read(Target::Any), &encode(&["PING"]));
            let reply = checked(exchange.only_reply(&session.lane).await)?;
            out.map(frame::body(&reply).0 / 2);
            for member in frame::members(&reply) {
                if member.starts_with(b":") { out.integer(redirect) } else { out.bytes.extend_from_slice(member) }
            }
        }
        ClientCommand::Caching => {
            let mut exchange = Exchange::default();
            exchange.send(&session.lane, Order::read(Target::Any), args.wire());
            exchange.send(&session.lane, Order::read(Target::Any), &encode(&["PING"]));
            out.bytes.extend(checked(exchange.only_reply(&session.lane).await)?);
            session.prelude = args.wire().to_vec();
        }
        _ if on_or_off(args.at(2))? => start(session, args).await.map(|()| out.ok())?,
        _ => {
            stop(session);
            out.ok();
        }
    }
    Ok(())
}

async fn start(session: &mut Session, args: Args<'_>) -> Outcome {
    let (mut words, mut own, mut redirect) = (args.from(3), Vec::new(), 0);
    while let Some(word) = words.next() {
        if is_word(word, "REDIRECT") {
            redirect = parse_i64(words.next().ok_or(StockError::Syntax)?).ok_or(StockError::NotInteger)? as u64;
            continue;
        }
        own.push(word.to_vec());
        own.extend(words.by_ref().take(is_word(word, "PREFIX").into()).map(<[u8]>::to_vec));
    }
    let registry = &session.worker().common.registry;
    let receiver = if redirect == 0 { Some(Arc::clone(&session.handle)) } else { registry.get(redirect) };
    let (receiver, is_on) = (Arc::downgrade(&receiver.ok_or(StockError::NoRedirectTarget)?), Rc::new(Cell::new(false)));
    let (owner, is_live) = (Arc::clone(&session.handle), Rc::clone(&is_on));
    let sink: Sink = Rc::new(move |push| {
        if push.is_none() {
            owner.tell(News::RepairSoon);
        }
        // With a connection goes the node's memory of what was read on it.
        match receiver.upgrade() {
            _ if !is_live.get() => {}
            Some(receiver) => receiver.post(push.unwrap_or(INVALIDATE_ALL)),
            None => owner.post(format!(">2\r\n$21\r\ntracking-redir-broken\r\n:{redirect}\r\n").as_bytes()),
        }
    });
    let earlier = session.tracker.iter().flat_map(|tracker| &tracker.tracking.options);
    let options = earlier.filter(|options| **options != own).cloned().chain([own.clone()]).collect();
    let tracking = Rc::new(Tracking { options, sink });
    let lane = Lane::new(session.worker(), session.lane.profile.clone(), Some(Rc::clone(&tracking)));
    // A node that rejects the options answers this with its reason.
    lane.ask(Target::Any, &encode(&["PING"])).await?;
    is_on.set(true);
    let map = Arc::clone(&session.worker().map());
    (session.lane, session.tracker) = (lane, Some(Tracker { tracking, redirect, is_on, map }));
    session.follow_topology();
    repair(session).await;
    Ok(())
}

pub fn stop(session: &mut Session) {
    if let Some(tracker) = session.tracker.take() {
        tracker.is_on.set(false);
        session.enter_lane(session.lane.profile.clone());
    }
}

pub async fn repair(session: &mut Session) {
    let Some(tracker) = &mut session.tracker else { return };
    let map = Arc::clone(&session.lane.worker.map());
    let mut has_gap = !std::mem::replace(&mut tracker.map, Arc::clone(&map)).serves_like(&map);
    if tracker.tracking.options.iter().flatten().any(|word| is_word(word, "BCAST")) {
        // Broadcasts come whether or not the client has used a shard.
        let mut exchange = Exchange::default();
        has_gap |= session.lane.has_lost_a_link(&map);
        map.primaries()
            .for_each(|node| exchange.send(&session.lane, Order::read(Target::Node(node)), &encode(&["PING"])));
        exchange.finish(&session.lane).await;
    }
    if has_gap {
        (tracker.tracking.sink)(Some(INVALIDATE_ALL));
    }
}
