//! Commands that group subcommands. Each gathers the rows that are named after it.

use super::{Arity, Categories, CommandCommand, Flags, Group, Id, Spec};

const CONTAINER: Spec =
    Spec { id: Id::Container, arity: Arity::AtLeast(2), complexity: "Depends on the subcommand.", ..Spec::BLANK };

pub(super) const ROWS: &[Spec] = &[
    Spec { name: "acl", since: "6.0.0", group: Group::Server, summary: "Manages users.", ..CONTAINER },
    Spec { name: "client", since: "2.4.0", group: Group::Connection, summary: "Manages connections.", ..CONTAINER },
    Spec { name: "cluster", since: "3.0.0", group: Group::Cluster, summary: "Manages the cluster.", ..CONTAINER },
    Spec { name: "config", since: "2.0.0", group: Group::Server, summary: "Manages settings.", ..CONTAINER },
    Spec { name: "memory", since: "4.0.0", group: Group::Server, summary: "Inspects memory.", ..CONTAINER },
    Spec { name: "hotkeys", since: "8.6.0", group: Group::Server, summary: "Finds the costliest keys.", ..CONTAINER },
    Spec { name: "latency", since: "2.8.13", group: Group::Server, summary: "Inspects stalls.", ..CONTAINER },
    Spec { name: "slowlog", since: "2.2.12", group: Group::Server, summary: "Inspects slow commands.", ..CONTAINER },
    Spec { name: "module", since: "4.0.0", group: Group::Server, summary: "Lists modules.", ..CONTAINER },
    Spec { name: "pubsub", since: "2.8.0", group: Group::PubSub, summary: "Inspects subscriptions.", ..CONTAINER },
    Spec { name: "object", since: "2.2.3", group: Group::Generic, summary: "Inspects a key's storage.", ..CONTAINER },
    Spec { name: "script", since: "2.6.0", group: Group::Scripting, summary: "Manages scripts.", ..CONTAINER },
    Spec { name: "function", since: "7.0.0", group: Group::Scripting, summary: "Manages functions.", ..CONTAINER },
    Spec { name: "xgroup", since: "5.0.0", group: Group::Stream, summary: "Manages consumer groups.", ..CONTAINER },
    Spec { name: "xinfo", since: "5.0.0", group: Group::Stream, summary: "Describes streams.", ..CONTAINER },
    Spec { name: "sentinel", since: "2.8.4", group: Group::Cluster, summary: "Finds the primary.", ..CONTAINER },
    Spec {
        id: Id::Command(CommandCommand::Info),
        name: "command",
        arity: Arity::AtLeast(1),
        since: "2.8.13",
        group: Group::Server,
        summary: "Describes the commands. Alone, it acts as COMMAND INFO.",
        flags: Flags::LOADING.union(Flags::STALE),
        extra_categories: Categories::CONNECTION,
        tips: &["nondeterministic_output_order"],
        ..CONTAINER
    },
];
