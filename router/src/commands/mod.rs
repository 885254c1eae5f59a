//! Requests that need more than forwarding. Each runs alone, after the client's earlier ones have their replies.

mod algebra;
mod blocking;
mod broadcast;
mod client;
mod connection;
mod info;
mod pubsub;
mod scan;
mod shards;
mod split;
mod tracking;
mod transaction;

use std::pin::Pin;
use std::sync::LazyLock;

pub use blocking::blocks;
pub use connection::log_in;
pub use pubsub::{HOME_SLOT, Subscriptions};
use slotwise_proto::commands::{self, ConnectionCommand, Id, KeyCommand, Route, ServerCommand};
pub use split::Split;
pub use tracking::Tracker;
pub use transaction::{Transaction, Watch};

use self::prelude::*;
use crate::buffers::Outbox;
use crate::client::{Request, Round, Slots, order_for, slots_of};

/// What every handler needs.
mod prelude {
    pub use slotwise_proto::StockError;
    pub use slotwise_proto::commands::{Flags, Spec};
    pub use slotwise_proto::resp::{Args, Reply};

    pub use crate::client::Session;
    pub use crate::error::{Error, Outcome, checked};
    pub(crate) use crate::frame;
    pub use crate::upstream::{Exchange, Order, Target, encode};
}

pub enum Next {
    Go,
    /// The reply is a push, which `CLIENT REPLY` does not silence.
    Pushed,
    Close,
    /// The reply may take for ever, and is given up if the client leaves. `None` closes the connection.
    Await(Pin<Box<dyn Future<Output = Option<Vec<u8>>>>>),
}

#[inline(always)]
pub fn route_of(spec: &Spec) -> Route {
    static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| commands::all_with_subcommands().map(Spec::route).collect());
    ROUTES[spec.index()]
}

/// Takes a request that can join a round although it is not simply forwarded, and says whether it was one.
pub fn answer_at_once(session: &mut Session, spec: &Spec, args: Args<'_>, round: &mut Round) -> bool {
    if transaction::queue(session, spec, args, &mut round.own_replies) {
        return true;
    }
    match spec.id {
        Id::Connection(ConnectionCommand::Ping) if args.len() == 1 => round.own_replies.simple("PONG"),
        Id::Transaction(command) => return transaction::join_round(session, command, round),
        _ => return false,
    }
    true
}

pub async fn run(session: &mut Session, request: Request<'_>, out: &mut Outbox) -> Next {
    let args = request.args;
    let Some(spec) = commands::resolve(args) else {
        if commands::is_http(args) {
            return Next::Close;
        }
        transaction::reject(session, args, &mut out.short);
        return Next::Go;
    };
    let mark = out.mark();
    let next = dispatch(session, spec, request, out).await.unwrap_or_else(|error| {
        out.rewind(mark);
        error.write_to(&mut out.short);
        if matches!(error, Error::ProtectedMode) { Next::Close } else { Next::Go }
    });
    if session.transaction.is_none() && spec.id.spends_caching() {
        session.prelude.clear();
    }
    next
}

async fn dispatch(
    session: &mut Session,
    spec: &'static Spec,
    request: Request<'_>,
    outbox: &mut Outbox,
) -> Outcome<Next> {
    let (args, out) = (request.args, &mut outbox.short);
    if !session.is_admitted && !spec.flags.contains(Flags::NO_AUTH) {
        log_in(session, Vec::new()).await?;
    }
    if session.is_listening() && !spec.id.suits_listener() {
        return Err(StockError::OnlyPubSub(spec.name).into());
    }
    if transaction::queue(session, spec, args, out) {
        return Ok(Next::Go);
    }
    let mut round = Round::default();
    if round.forward(session, spec, request) {
        return Ok(round.finish(&session.lane, outbox, |_| {}).await.map_or(Next::Close, |()| Next::Go));
    }
    match (route_of(spec), slots_of(session, spec, args)) {
        (Route::Own, _) => return own(session, spec, args, out).await,
        (Route::Refused, _) => return Err(Error::AboutOneNode(spec.name)),
        (route @ (Route::Database(_) | Route::Primaries(_) | Route::Nodes(_)), _) => {
            broadcast::run(session, spec, route, args, out).await?
        }
        (Route::Computed, Slots::Several) => algebra::run(session, spec, args, out).await?,
        (Route::Split(how), Slots::Several) => {
            Split::of(session, spec, args).ok_or(StockError::Arity(spec.name))?.run(how, out).await?
        }
        (_, Slots::Several) => return Err(Error::CrossSlot),
        (route, slots) => {
            let order = order_for(session, spec, if let Slots::One(slot) = slots { Some(slot) } else { None });
            if route == Route::Blocking {
                return Ok(blocking::start(session, spec, order, request).await);
            }
            let mut exchange = Exchange::exclusive(false);
            request.send(session, order, &mut exchange);
            exchange.finish(&session.lane).await;
            outbox.push(exchange.replies().text(0));
            exchange.give_back(&session.lane);
        }
    }
    Ok(Next::Go)
}

async fn own(session: &mut Session, spec: &'static Spec, args: Args<'_>, out: &mut Reply) -> Outcome<Next> {
    match spec.id {
        Id::Connection(ConnectionCommand::Quit) => {
            out.ok();
            return Ok(Next::Close);
        }
        Id::Wait(_) => return blocking::wait_for_replicas(session, args).await,
        Id::PubSub(command) => return pubsub::run(session, command, args, out).await.map(|()| Next::Pushed),
        Id::Connection(command) => connection::run(session, command, args, out).await?,
        Id::Cluster(command) => connection::choose_readers(session, command, out)?,
        Id::Client(command) => client::run(session, command, spec, args, out).await?,
        Id::Transaction(command) => transaction::run(session, command, spec, args, out).await?,
        Id::Key(KeyCommand::Scan) => scan::scan(session, args, out).await?,
        Id::Key(KeyCommand::RandomKey) => broadcast::random_key(session, args, out).await?,
        Id::Server(ServerCommand::Info) => info::info(session, args, out).await?,
        Id::Durability(_) => info::role(out),
        _ => return Err(Error::AboutOneNode(spec.name)),
    }
    Ok(Next::Go)
}

/// Brings subscriptions and tracking in line with the topology, and replaces their lost connections.
pub async fn repair(session: &mut Session) {
    pubsub::repair(session).await;
    tracking::repair(session).await;
}

fn is_word(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}
