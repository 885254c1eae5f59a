//! Commands on a node's files and replicas.

family! {
    enum DurabilityCommand in Id::Durability, Group::Server;

    BgRewriteAof {
        name: "bgrewriteaof", arity: Exactly(1), since: "1.0.0", complexity: "O(1)",
        summary: "Starts replacing the log by a snapshot of the data.",
        flags: ADMIN | NO_SCRIPT | NO_ASYNC_LOADING,
    }

    BgSave {
        name: "bgsave", arity: AtLeast(1), since: "1.0.0", complexity: "O(1)",
        summary: "Starts writing a snapshot file.",
        syntax: "[SCHEDULE]",
        flags: ADMIN | NO_SCRIPT | NO_ASYNC_LOADING,
    }

    Failover {
        name: "failover", arity: AtLeast(1), since: "6.2.0", complexity: "O(1)",
        summary: "Changes places with a replica of a standalone primary, pausing writes until it has caught up.",
        syntax: "[TO <target: host port:int [FORCE]>] [ABORT] [TIMEOUT milliseconds:int]",
        flags: ADMIN | NO_SCRIPT | STALE,
    }

    LastSave {
        name: "lastsave", arity: Exactly(1), since: "1.0.0", complexity: "O(1)",
        summary: "Gives the Unix time at which a snapshot file was last written.",
        flags: LOADING | STALE | FAST,
        acl: ADMIN | DANGEROUS,
        tips: ["nondeterministic_output"],
    }

    PSync {
        name: "psync", arity: AtLeast(3), since: "2.8.0", complexity: "O(keys) if the replica needs a full copy",
        summary: "Turns the connection into a replica's, from a position in the journal if that is still held.",
        syntax: "replicationid offset:int",
        flags: ADMIN | NO_SCRIPT | NO_ASYNC_LOADING | NO_MULTI,
    }

    ReplConf {
        name: "replconf", arity: AtLeast(1), since: "3.0.0", complexity: "O(1)",
        summary: "Carries options and acknowledgements between a replica and its primary.",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE | ALLOW_BUSY,
    }

    ReplicaOf {
        name: "replicaof", arity: Exactly(3), since: "5.0.0", complexity: "O(1)",
        summary: "Makes the node a replica of another, or with NO ONE a primary.",
        syntax: "<primary: <address: host port:int> | <none: NO ONE>>",
        flags: ADMIN | NO_SCRIPT | STALE | NO_ASYNC_LOADING,
    }

    Role {
        name: "role", arity: Exactly(1), since: "2.8.12", complexity: "O(replicas)",
        summary: "Says whether the node is a primary or a replica, and how far its journal has come.",
        flags: NO_SCRIPT | LOADING | STALE | FAST,
        acl: ADMIN | DANGEROUS,
    }

    Save {
        name: "save", arity: Exactly(1), since: "1.0.0", complexity: "O(keys)",
        summary: "Writes a snapshot file, and replies when it is on disk. Other clients are served meanwhile.",
        flags: ADMIN | NO_SCRIPT | NO_ASYNC_LOADING | NO_MULTI,
    }

    SlaveOf {
        name: "slaveof", arity: Exactly(3), since: "1.0.0", complexity: "O(1)",
        summary: "Makes the node a replica of another, or with NO ONE a primary.",
        syntax: "<primary: <address: host port:int> | <none: NO ONE>>",
        flags: ADMIN | NO_SCRIPT | STALE | NO_ASYNC_LOADING,
        deprecated: { since: "5.0.0", instead: "REPLICAOF" },
    }

    Sync {
        name: "sync", arity: Exactly(1), since: "1.0.0", complexity: "O(keys)",
        summary: "Turns the connection into a replica's, starting with a full copy.",
        flags: ADMIN | NO_SCRIPT | NO_ASYNC_LOADING | NO_MULTI,
    }
}
