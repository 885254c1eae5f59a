//! Commands on the node as a whole.

family! {
    enum ServerCommand in Id::Server, Group::Server;

    DbSize {
        name: "dbsize", arity: Exactly(1), since: "1.0.0", complexity: "O(1)",
        summary: "Counts the keys in the selected database.",
        flags: READ_ONLY | FAST,
        acl: KEYSPACE,
        tips: ["request_policy:all_shards", "response_policy:agg_sum"],
    }

    FlushAll {
        name: "flushall", arity: AtLeast(1), since: "1.0.0", complexity: "O(keys)",
        summary: "Deletes every key of every database.",
        syntax: "[flush-type: ASYNC | SYNC]",
        flags: WRITE,
        acl: KEYSPACE | DANGEROUS,
        tips: ["request_policy:all_shards", "response_policy:all_succeeded"],
    }

    FlushDb {
        name: "flushdb", arity: AtLeast(1), since: "1.0.0", complexity: "O(keys)",
        summary: "Deletes every key of the selected database.",
        syntax: "[flush-type: ASYNC | SYNC]",
        flags: WRITE,
        acl: KEYSPACE | DANGEROUS,
        tips: ["request_policy:all_shards", "response_policy:all_succeeded"],
    }

    Info {
        name: "info", arity: AtLeast(1), since: "1.0.0", complexity: "O(1)",
        summary: "Reports the node's state and counters, by section.",
        syntax: "[section...]",
        flags: LOADING | STALE,
        acl: DANGEROUS,
        tips: ["nondeterministic_output", "request_policy:all_shards", "response_policy:special"],
    }

    Lolwut {
        name: "lolwut", arity: AtLeast(1), since: "5.0.0", complexity: "O(1)",
        summary: "Gives the version, for people.",
        syntax: "[VERSION version:int]",
        flags: READ_ONLY | FAST,
    }

    Shutdown {
        name: "shutdown", arity: AtLeast(1), since: "1.0.0", complexity: "O(keys) if it saves",
        summary: "Stops the node.",
        syntax: "[save-selector: NOSAVE | SAVE] [NOW] [FORCE] [ABORT]",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE | NO_MULTI | ALLOW_BUSY,
    }

    SwapDb {
        name: "swapdb", arity: Exactly(3), since: "4.0.0", complexity: "O(1)",
        summary: "Exchanges the contents of two databases.",
        syntax: "index1:int index2:int",
        flags: WRITE | FAST,
        acl: KEYSPACE | DANGEROUS,
    }

    Time {
        name: "time", arity: Exactly(1), since: "2.6.0", complexity: "O(1)",
        summary: "Gives the node's clock as Unix seconds and microseconds.",
        flags: LOADING | STALE | FAST,
        tips: ["nondeterministic_output"],
    }

    RestoreAsking {
        name: "restore-asking", arity: AtLeast(4), since: "3.0.0", complexity: "O(size of the value)",
        summary: "RESTORE, into a slot that this node may be importing. MIGRATE sends it.",
        syntax: "key ttl:int serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds:int] [FREQ frequency:int]",
        flags: WRITE | DENY_OOM | ASKING,
        acl: KEYSPACE | DANGEROUS,
        keys: [At(1) => OW | UPDATE],
    }

    TrimSlots {
        name: "trimslots", arity: AtLeast(5), since: "8.4.0", complexity: "O(keys in the slots)",
        summary: "Deletes the keys that this node holds in slots that it does not own.",
        syntax: "RANGES <ranges: numranges:int <slots: startslot:int endslot:int>...>",
        flags: WRITE,
        acl: KEYSPACE | DANGEROUS,
    }
}
