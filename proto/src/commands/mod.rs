//! The command table: the one place that says which commands exist, what they take and where their keys are.
//!
//! To add a command, add a row to its family's file; the compiler then points at the engine's match that lacks it.
//! To add a family, add a file and a line to `families!` below. `declare.rs` explains a row's fields.

#[macro_use]
mod declare;

mod acl;
mod bitmap;
mod bloom;
mod client;
mod cluster;
mod command;
mod config;
mod connection;
mod container;
mod durability;
mod field_expiry;
mod flags;
mod function;
mod geo;
mod hash;
mod hotkeys;
mod hyperloglog;
mod key;
mod keys;
mod latency;
mod list;
mod lookup;
mod memory;
mod migration;
mod module;
mod pubsub;
mod request;
mod route;
mod script;
mod script_cache;
mod sentinel;
mod server;
mod set;
mod slowlog;
mod sort;
mod sorted_set;
mod spec;
mod states;
mod stream;
mod string;
pub mod syntax;
#[cfg(test)]
mod tests;
mod transaction;
mod wait;
mod watch;

pub use flags::{Categories, Flags, Group, KeyFlags};
pub use keys::{KeySpec, Positions};
pub use lookup::lookup;
pub use request::{find, is_http, resolve, why_malformed, why_unknown};
pub use route::{Merge, Route};
pub use spec::{Arity, Deprecation, Spec};

families! {
    String(string::StringCommand),
    Key(key::KeyCommand),
    Hash(hash::HashCommand),
    FieldExpiry(field_expiry::FieldExpiryCommand),
    List(list::ListCommand),
    Set(set::SetCommand),
    SortedSet(sorted_set::SortedSetCommand),
    Migration(migration::MigrationCommand),
    Sort(sort::SortCommand),
    Bitmap(bitmap::BitmapCommand),
    HyperLogLog(hyperloglog::HyperLogLogCommand),
    Geo(geo::GeoCommand),
    Stream(stream::StreamCommand),
    Bloom(bloom::BloomCommand),
    PubSub(pubsub::PubSubCommand),
    Connection(connection::ConnectionCommand),
    Client(client::ClientCommand),
    Server(server::ServerCommand),
    Transaction(transaction::TransactionCommand),
    Script(script::ScriptCommand),
    ScriptCache(script_cache::ScriptCacheCommand),
    Function(function::FunctionCommand),
    Durability(durability::DurabilityCommand),
    Wait(wait::WaitCommand),
    Memory(memory::MemoryCommand),
    Watch(watch::WatchCommand),
    SlowLog(slowlog::SlowLogCommand),
    Latency(latency::LatencyCommand),
    HotKeys(hotkeys::HotKeysCommand),
    Acl(acl::AclCommand),
    Module(module::ModuleCommand),
    Config(config::ConfigCommand),
    Command(command::CommandCommand),
    Cluster(cluster::ClusterCommand),
    Sentinel(sentinel::SentinelCommand),
}

/// The number of commands and subcommands; every [`Spec::index`] is below it.
pub const COUNT: usize = LEAVES.len() + CONTAINERS.len();

/// The rows of every family, numbered.
static LEAVES: [Spec; LEAF_COUNT] = {
    let mut leaves = [Spec::BLANK; LEAF_COUNT];
    let (mut family, mut index) = (0, 0);
    while family < FAMILIES.len() {
        let mut row = 0;
        while row < FAMILIES[family].len() {
            leaves[index] = Spec { index, ..FAMILIES[family][row] };
            (row, index) = (row + 1, index + 1);
        }
        family += 1;
    }
    leaves
};

/// The containers, numbered after the leaves and linked to their subcommands.
static CONTAINERS: [Spec; container::ROWS.len()] = {
    let mut containers = [Spec::BLANK; container::ROWS.len()];
    let mut row = 0;
    while row < containers.len() {
        let spec = container::ROWS[row];
        containers[row] = Spec { index: LEAF_COUNT + row, subcommands: subcommands_of(&spec), ..spec };
        row += 1;
    }
    containers
};

/// The run of neighbouring rows that are named `container|...`.
const fn subcommands_of(container: &Spec) -> &'static [Spec] {
    let mut rest = LEAVES.as_slice();
    while let [first, others @ ..] = rest
        && !first.is_subcommand_of(container)
    {
        rest = others;
    }
    let mut count = 0;
    while count < rest.len() && rest[count].is_subcommand_of(container) {
        count += 1;
    }
    rest.split_at(count).0
}

/// Every top-level command. Subcommands hang from [`Spec::subcommands`].
pub fn all() -> impl Iterator<Item = &'static Spec> + Clone {
    all_with_subcommands().filter(|spec| !spec.is_subcommand())
}

/// Every command and subcommand, in order of [`Spec::index`].
pub fn all_with_subcommands() -> impl Iterator<Item = &'static Spec> + Clone {
    LEAVES.iter().chain(&CONTAINERS)
}

/// Finds a command or subcommand by its full name, such as `get` or `client|list`, in any letter case.
pub fn lookup_full_name(name: &[u8]) -> Option<&'static Spec> {
    match memchr::memchr(b'|', name) {
        Some(bar) => lookup(&name[..bar])?.subcommand(&name[bar + 1..]),
        None => lookup(name),
    }
}
