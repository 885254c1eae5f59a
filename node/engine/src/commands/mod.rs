//! The handlers, a module per family of the command table.
//!
//! A handler checks everything before its first change, so that an error leaves nothing half done.

mod acl;
mod algebra;
mod bitmap;
mod bloom;
mod client;
mod cluster;
mod collection;
mod command;
mod config;
mod connection;
mod durability;
mod field_expiry;
mod function;
mod geo;
mod hash;
mod help;
mod hyperloglog;
pub(crate) mod info;
mod key;
mod list;
mod memory;
mod popping;
mod pubsub;
mod scan;
mod script;
mod server;
mod set;
mod sorted_set;
mod stream;
mod string;
pub(crate) mod transaction;
mod watch;

use slotwise_proto::commands::{Id, SortCommand, WaitCommand};

pub use self::bloom::BloomError;
pub(crate) use self::client::listing::describe as describe_client;
pub(crate) use self::collection::sought_member;
pub(crate) use self::command::key_uses;
use self::prelude::*;
pub use self::stream::StreamError;
pub(crate) use self::transaction::Transaction;

/// What every handler needs.
mod prelude {
    pub use slotwise_proto::resp::Reply;

    pub use crate::args::{Args, keyword};
    pub use crate::context::Context;
    pub use crate::error::{CommandError, Outcome};
    pub use crate::keyspace::Event;
}

/// Each family is a function of its own. Merged into one, they would all pay for the largest stack frame.
#[inline(always)]
pub(crate) fn handle(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    match args.spec.id {
        Id::String(command) => string::handle(command, cx, args, out),
        Id::Key(command) => apart(|| key::handle(command, cx, args, out)),
        Id::Connection(command) => apart(|| connection::handle(command, cx, args, out)),
        Id::Client(command) => apart(|| client::handle(command, cx, args, out)),
        Id::Server(command) => apart(|| server::handle(command, cx, args, out)),
        Id::Transaction(command) => apart(|| transaction::handle(command, cx, args, out)),
        Id::Durability(command) => apart(|| durability::handle(command, cx, args, out)),
        Id::Wait(WaitCommand::Wait) => apart(|| durability::wait(cx, args, out)),
        Id::Wait(WaitCommand::WaitAof) => apart(|| durability::wait_aof(cx, args, out)),
        Id::Sort(command) => apart(|| key::sort::sort(cx, args, out, command == SortCommand::Sort)),
        Id::Migration(_) => apart(|| key::migrate::migrate(cx, args, out)),
        Id::Bitmap(command) => apart(|| bitmap::handle(command, cx, args, out)),
        Id::HyperLogLog(command) => apart(|| hyperloglog::handle(command, cx, args, out)),
        Id::Geo(command) => apart(|| geo::handle(command, cx, args, out)),
        Id::PubSub(command) => apart(|| pubsub::handle(command, cx, args, out)),
        Id::Memory(command) => apart(|| memory::handle(command, cx, args, out)),
        Id::Script(command) => apart(|| script::handle(command, cx, args, out)),
        Id::ScriptCache(command) => apart(|| script::handle_cache(command, cx, args, out)),
        Id::Function(command) => apart(|| function::handle(command, cx, args, out)),
        Id::Watch(command) => apart(|| watch::handle(command, cx, args, out)),
        Id::SlowLog(command) => apart(|| watch::slow_log(command, cx, args, out)),
        Id::Latency(command) => apart(|| watch::latency::handle(command, cx, args, out)),
        Id::HotKeys(command) => apart(|| watch::hot_keys::handle(command, cx, args, out)),
        Id::Acl(command) => apart(|| acl::handle(command, cx, args, out)),
        Id::Module(command) => apart(|| server::module(command, args, out)),
        Id::Container => Err(args.wrong_arity()),

        Id::Hash(command) => apart(|| hash::handle(command, cx, args, out)),
        Id::FieldExpiry(command) => apart(|| field_expiry::handle(command, cx, args, out)),
        Id::Stream(command) => apart(|| stream::handle(command, cx, args, out)),
        Id::Bloom(command) => apart(|| bloom::handle(command, cx, args, out)),
        Id::List(command) => apart(|| list::handle(command, cx, args, out)),
        Id::Set(command) => apart(|| set::handle(command, cx, args, out)),
        Id::SortedSet(command) => apart(|| sorted_set::handle(command, cx, args, out)),

        Id::Config(command) => apart(|| config::handle(command, cx, args, out)),
        Id::Command(command) => apart(|| command::handle(command, args, out)),

        Id::Cluster(command) => apart(|| cluster::handle(command, cx, args, out)),
        Id::Sentinel(command) => apart(|| cluster::sentinel::handle(command, cx, args, out)),
    }
}

#[inline(never)]
fn apart(handler: impl FnOnce() -> Outcome) -> Outcome {
    handler()
}
