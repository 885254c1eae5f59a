//! What a router does with a command. Most of it follows from a row's keys, flags and tips.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// To the slot that its keys must share.
    ByKey,
    /// As [`Route::ByKey`], on a connection of its own.
    Blocking,
    /// If its keys span slots, one request for each key.
    Split(Merge),
    /// If its keys span slots, the router fetches their values and works out the result.
    Computed,
    /// To each primary that holds some of the selected database.
    Database(Merge),
    Primaries(Merge),
    /// To replicas too.
    Nodes(Merge),
    /// Any node gives the same reply, and changes nothing.
    Anywhere,
    /// The router has a handler for it.
    Own,
    /// It is about one node, which a router's client cannot name.
    Refused,
}

/// How several replies become one. Unless it says otherwise, the first error wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// They are all alike.
    First,
    /// The first that is no error.
    AnySuccess,
    Sum,
    Max,
    /// Arrays, end to end.
    Concatenate,
    /// Arrays, end to end, without repeats.
    Union,
    /// Arrays of one length, whose integers are added.
    SumEach,
    /// Arrays of one length, of whose integers the least count.
    MinEach,
}

impl Spec {
    pub fn route(&self) -> Route {
        use {PubSubCommand as P, SetCommand as S, SortedSetCommand as Z};
        match self.id {
            _ if self.name.ends_with("|help") => Route::Anywhere,
            Id::String(StringCommand::MGet) => Route::Split(Merge::Concatenate),
            // Its conditions hold for all the keys or for none.
            Id::String(StringCommand::MSetEx) => Route::ByKey,
            Id::Set(S::SDiff | S::SInter | S::SInterCard | S::SUnion)
            | Id::SortedSet(Z::ZDiff | Z::ZInter | Z::ZInterCard | Z::ZUnion)
            | Id::HyperLogLog(HyperLogLogCommand::PfCount) => Route::Computed,
            Id::Key(KeyCommand::Keys) => Route::Database(Merge::Concatenate),
            Id::Server(ServerCommand::DbSize) => Route::Database(Merge::Sum),
            Id::Server(ServerCommand::FlushDb) => Route::Database(Merge::First),
            Id::PubSub(P::Channels | P::ShardChannels) => Route::Primaries(Merge::Union),
            Id::PubSub(P::NumSub | P::ShardNumSub) => Route::Primaries(Merge::SumEach),
            Id::PubSub(P::NumPat) => Route::Primaries(Merge::Max),
            Id::PubSub(P::Publish | P::SPublish) | Id::Script(_) => Route::ByKey,
            Id::Config(ConfigCommand::Get) | Id::Connection(ConnectionCommand::Echo) => Route::Anywhere,
            Id::Function(FunctionCommand::Stats) => Route::Anywhere,
            Id::Durability(DurabilityCommand::Save | DurabilityCommand::BgSave | DurabilityCommand::BgRewriteAof) => {
                Route::Primaries(Merge::First)
            }
            Id::Cluster(ClusterCommand::SlotStats) => Route::Primaries(Merge::Concatenate),
            Id::Latency(LatencyCommand::Latest | LatencyCommand::History) => Route::Nodes(Merge::Concatenate),
            Id::Connection(_) | Id::Client(_) | Id::Transaction(_) | Id::PubSub(_) | Id::Cluster(_) => Route::Own,
            Id::Key(KeyCommand::Scan | KeyCommand::RandomKey)
            | Id::Server(ServerCommand::Info)
            | Id::Durability(DurabilityCommand::Role)
            | Id::Wait(WaitCommand::Wait) => Route::Own,
            Id::Wait(WaitCommand::WaitAof)
            | Id::Sentinel(_)
            | Id::Migration(_)
            | Id::Server(ServerCommand::RestoreAsking | ServerCommand::TrimSlots) => Route::Refused,
            _ => self.implied_route(),
        }
    }

    fn implied_route(&self) -> Route {
        let tip = |name| self.tips.iter().find_map(|tip| tip.strip_prefix(name));
        let merge = match tip("response_policy:") {
            Some("agg_sum") => Merge::Sum,
            Some("agg_logical_and") => Merge::MinEach,
            Some("one_succeeded") => Merge::AnySuccess,
            Some(_) => Merge::First,
            None => Merge::Concatenate,
        };
        match tip("request_policy:") {
            Some("multi_shard") => Route::Split(merge),
            Some("all_shards") => Route::Primaries(merge),
            Some("all_nodes") => Route::Nodes(merge),
            _ if self.flags.contains(Flags::BLOCKING) => Route::Blocking,
            _ if !self.key_specs.is_empty() || self.flags.contains(Flags::WRITE) => Route::ByKey,
            _ if self.flags.contains(Flags::ADMIN) => Route::Refused,
            _ => Route::Anywhere,
        }
    }
}
