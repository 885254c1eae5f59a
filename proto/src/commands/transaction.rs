//! Commands that run as one step.

family! {
    enum TransactionCommand in Id::Transaction, Group::Transactions;

    Discard {
        name: "discard", arity: Exactly(1), since: "2.0.0", complexity: "O(queued commands)",
        summary: "Drops the queued commands and the watched keys.",
        flags: NO_SCRIPT | LOADING | STALE | FAST | ALLOW_BUSY,
    }

    Exec {
        name: "exec", arity: Exactly(1), since: "1.2.0", complexity: "That of the queued commands.",
        summary: "Runs the queued commands as one step, unless a watched key has changed.",
        flags: NO_SCRIPT | LOADING | STALE | SKIP_SLOWLOG,
    }

    Multi {
        name: "multi", arity: Exactly(1), since: "1.2.0", complexity: "O(1)",
        summary: "Queues the commands that follow, until EXEC or DISCARD.",
        flags: NO_SCRIPT | LOADING | STALE | FAST | ALLOW_BUSY,
    }

    Unwatch {
        name: "unwatch", arity: Exactly(1), since: "2.2.0", complexity: "O(watched keys)",
        summary: "Stops watching every key.",
        flags: NO_SCRIPT | LOADING | STALE | FAST | ALLOW_BUSY,
    }

    Watch {
        name: "watch", arity: AtLeast(2), since: "2.2.0", complexity: "O(keys)",
        summary: "Makes the next EXEC do nothing if any of these keys changes first.",
        syntax: "key...",
        flags: NO_SCRIPT | LOADING | STALE | FAST | ALLOW_BUSY,
        keys: [Rest { first: 1, step: 1 } => RO],
    }
}
