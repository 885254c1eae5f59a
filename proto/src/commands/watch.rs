//! Commands that show what the node is doing.

family! {
    enum WatchCommand in Id::Watch, Group::Server;

    Debug {
        name: "debug", arity: AtLeast(2), since: "1.0.0", complexity: "Depends on the subcommand.",
        summary: "`SLEEP` stalls the node, `OBJECT` describes a key and `POPULATE` makes some. It needs `enable-debug-command`.",
        syntax: "subcommand [argument...]",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
    }

    Monitor {
        name: "monitor", arity: Exactly(1), since: "1.0.0", complexity: "O(1)",
        summary: "Streams every command that the node runs.",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
    }
}
