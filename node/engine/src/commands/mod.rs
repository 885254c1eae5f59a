//! The handlers, a module per family of the command table.
//!
//! A handler checks everything before its first change, so that an error leaves nothing half done.

mod algebra;
mod bitmap;
mod client;
mod cluster;
mod collection;
mod command;
mod config;
mod connection;
mod durability;
mod function;
mod geo;
mod hash;
mod help;
mod hyperloglog;
mod info;
mod key;
mod list;
mod memory;
mod pubsub;
mod scan;
mod script;
mod server;
mod set;
mod sorted_set;
mod string;
pub(crate) mod transaction;

use slotwise_proto::commands::{Id, SortCommand, WaitCommand};

pub(crate) use self::collection::sought_member;
use self::prelude::*;
pub(crate) use self::transaction::Transaction;

/// What every handler needs.
mod prelude {
    pub use slotwise_proto::resp::Reply;

    pub use crate::args::{Args, keyword};
    pub use crate::context::Context;
    pub use crate::error::{CommandError, Outcome};
    pub use crate::keyspace::Event;
}

#[inline]
pub(crate) fn handle(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    match args.spec.id {
        Id::String(command) => string::handle(command, cx, args, out),
        Id::Key(command) => key::handle(command, cx, args, out),
        Id::Connection(command) => connection::handle(command, cx, args, out),
        Id::Client(command) => client::handle(command, cx, args, out),
        Id::Server(command) => server::handle(command, cx, args, out),
        Id::Transaction(command) => transaction::handle(command, cx, args, out),
        Id::Script(command) => script::handle(command, cx, args, out),
        Id::ScriptCache(command) => script::handle_cache(command, cx, args, out),
        Id::Function(command) => function::handle(command, cx, args, out),
        Id::Durability(command) => durability::handle(command, cx, args, out),
        Id::Wait(WaitCommand::Wait) => durability::wait(cx, args, out),
        Id::Wait(WaitCommand::WaitAof) => durability::wait_aof(cx, args, out),
        Id::Sort(command) => key::sort::sort(cx, args, out, command == SortCommand::Sort),
        Id::Bitmap(command) => bitmap::handle(command, cx, args, out),
        Id::HyperLogLog(command) => hyperloglog::handle(command, cx, args, out),
        Id::Geo(command) => geo::handle(command, cx, args, out),
        Id::PubSub(command) => pubsub::handle(command, cx, args, out),
        Id::Memory(command) => memory::handle(command, cx, args, out),
        Id::Container => Err(args.wrong_arity()),

        Id::Hash(command) => hash::handle(command, cx, args, out),
        Id::List(command) => list::handle(command, cx, args, out),
        Id::Set(command) => set::handle(command, cx, args, out),
        Id::SortedSet(command) => sorted_set::handle(command, cx, args, out),

        Id::Config(command) => config::handle(command, cx, args, out),
        Id::Command(command) => command::handle(command, args, out),

        Id::Cluster(command) => cluster::handle(command, cx, args, out),
        Id::Sentinel(command) => cluster::sentinel::handle(command, cx, args, out),
    }
}
