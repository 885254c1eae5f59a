//! The subcommands of CLUSTER, and the other commands of a cluster's clients.

family! {
    enum ClusterCommand in Id::Cluster, Group::Cluster;

    ReadOnly {
        name: "readonly", arity: Exactly(1), since: "3.0.0", complexity: "O(1)",
        summary: "Lets this connection read from a replica, which may be behind.",
        flags: FAST | LOADING | STALE,
        acl: CONNECTION,
    }

    ReadWrite {
        name: "readwrite", arity: Exactly(1), since: "3.0.0", complexity: "O(1)",
        summary: "Undoes READONLY.",
        flags: FAST | LOADING | STALE,
        acl: CONNECTION,
    }

    Asking {
        name: "asking", arity: Exactly(1), since: "3.0.0", complexity: "O(1)",
        summary: "Lets the next command use a slot that this node is importing, after an ASK.",
        flags: FAST,
        acl: CONNECTION,
    }

    AddSlots {
        name: "cluster|addslots", arity: AtLeast(3), since: "3.0.0", complexity: "O(slots named)",
        summary: "Gives unowned slots to this node's shard.",
        syntax: "slot:int...",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
    }

    AddSlotsRange {
        name: "cluster|addslotsrange", arity: AtLeast(4), since: "7.0.0", complexity: "O(slots named)",
        summary: "Gives ranges of unowned slots to this node's shard.",
        syntax: "<range: start-slot:int end-slot:int>...",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
    }

    BumpEpoch {
        name: "cluster|bumpepoch", arity: Exactly(2), since: "3.0.0", complexity: "O(1)",
        summary: "Raises this shard's slot claims above all others.",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
        tips: ["nondeterministic_output"],
    }

    CountFailureReports {
        name: "cluster|count-failure-reports", arity: Exactly(3), since: "3.0.0", complexity: "O(1)",
        summary: "Counts the nodes that have lately told this one that they suspect a node.",
        syntax: "node-id",
        flags: ADMIN | LOADING | STALE,
        tips: ["nondeterministic_output"],
    }

    CountKeysInSlot {
        name: "cluster|countkeysinslot", arity: Exactly(3), since: "3.0.0", complexity: "O(1)",
        summary: "Counts this node's keys in a slot.",
        syntax: "slot:int",
        flags: STALE,
    }

    DelSlots {
        name: "cluster|delslots", arity: AtLeast(3), since: "3.0.0", complexity: "O(slots named)",
        summary: "Leaves slots without an owner.",
        syntax: "slot:int...",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
    }

    DelSlotsRange {
        name: "cluster|delslotsrange", arity: AtLeast(4), since: "7.0.0", complexity: "O(slots named)",
        summary: "Leaves ranges of slots without an owner.",
        syntax: "<range: start-slot:int end-slot:int>...",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
    }

    Failover {
        name: "cluster|failover", arity: AtLeast(2), since: "3.0.0", complexity: "O(1)",
        summary: "Makes this replica its shard's primary, and replies once it is.",
        syntax: "[options: FORCE | TAKEOVER]",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
    }

    FlushSlots {
        name: "cluster|flushslots", arity: Exactly(2), since: "3.0.0", complexity: "O(1)",
        summary: "Gives up every slot of this node's shard, which must hold no keys.",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
    }

    Forget {
        name: "cluster|forget", arity: Exactly(3), since: "3.0.0", complexity: "O(1)",
        summary: "Removes a node from the whole cluster.",
        syntax: "node-id",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
    }

    GetKeysInSlot {
        name: "cluster|getkeysinslot", arity: Exactly(4), since: "3.0.0", complexity: "O(keys returned)",
        summary: "Lists some of this node's keys in a slot.",
        syntax: "slot:int count:int",
        flags: STALE,
        tips: ["nondeterministic_output"],
    }

    SlotStats {
        name: "cluster|slot-stats", arity: AtLeast(4), since: "8.2.0", complexity: "O(slots)",
        summary: "Gives the keys, memory, time and traffic of this shard's slots.",
        syntax: "<filter: SLOTSRANGE <slotsrange: start-slot:int end-slot:int> \
            | ORDERBY <orderby: metric [LIMIT limit:int] [order: ASC | DESC]>>",
        flags: LOADING | STALE,
        tips: ["nondeterministic_output", "request_policy:all_shards"],
    }

    Help {
        name: "cluster|help", arity: Exactly(2), since: "5.0.0", complexity: "O(1)",
        summary: "Lists the CLUSTER subcommands.",
        flags: LOADING | STALE,
    }

    Info {
        name: "cluster|info", arity: Exactly(2), since: "3.0.0", complexity: "O(1)",
        summary: "Reports the cluster's health as this node sees it.",
        flags: LOADING | STALE,
        tips: ["nondeterministic_output"],
    }

    KeySlot {
        name: "cluster|keyslot", arity: Exactly(3), since: "3.0.0", complexity: "O(length of the key)",
        summary: "Gives the slot to which a key belongs.",
        syntax: "key:string",
        flags: LOADING | STALE,
    }

    Links {
        name: "cluster|links", arity: Exactly(2), since: "7.0.0", complexity: "O(links)",
        summary: "Lists this node's open connections on the cluster bus.",
        flags: LOADING | STALE,
        tips: ["nondeterministic_output"],
    }

    Meet {
        name: "cluster|meet", arity: AtLeast(4), since: "3.0.0", complexity: "O(1)",
        summary: "Introduces this node to another, joining their clusters.",
        syntax: "ip port:int [cluster-bus-port:int]",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
    }

    Migration {
        name: "cluster|migration", arity: AtLeast(4), since: "8.4.0", complexity: "O(slots named)",
        summary: "Starts a move of slots to this node, or shows or cancels moves.",
        syntax: "<subcommand: IMPORT <import: start-slot:int end-slot:int>... | CANCEL <cancel: ID task-id | ALL> \
                 | STATUS <status: ID task-id | ALL>>",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
    }

    MyId {
        name: "cluster|myid", arity: Exactly(2), since: "3.0.0", complexity: "O(1)",
        summary: "Gives this node's id.",
        flags: LOADING | STALE,
    }

    MyShardId {
        name: "cluster|myshardid", arity: Exactly(2), since: "7.2.0", complexity: "O(1)",
        summary: "Gives the id of this node's shard.",
        flags: LOADING | STALE,
        tips: ["nondeterministic_output"],
    }

    Nodes {
        name: "cluster|nodes", arity: Exactly(2), since: "3.0.0", complexity: "O(nodes)",
        summary: "Describes every known node, one to a line.",
        flags: LOADING | STALE,
        tips: ["nondeterministic_output"],
    }

    Replicas {
        name: "cluster|replicas", arity: Exactly(3), since: "5.0.0", complexity: "O(replicas)",
        summary: "Describes the replicas of a primary.",
        syntax: "node-id",
        flags: ADMIN | LOADING | STALE,
        tips: ["nondeterministic_output"],
    }

    Replicate {
        name: "cluster|replicate", arity: Exactly(3), since: "3.0.0", complexity: "O(1)",
        summary: "Makes this node a replica of a primary.",
        syntax: "node-id",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
    }

    Reset {
        name: "cluster|reset", arity: AtLeast(2), since: "3.0.0", complexity: "O(nodes)",
        summary: "Makes this node forget the others and its slots; HARD also gives it a new id.",
        syntax: "[reset-type: HARD | SOFT]",
        flags: ADMIN | STALE | NO_SCRIPT,
    }

    SaveConfig {
        name: "cluster|saveconfig", arity: Exactly(2), since: "3.0.0", complexity: "O(nodes)",
        summary: "Writes the node's cluster state to disk now.",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
    }

    SetConfigEpoch {
        name: "cluster|set-config-epoch", arity: Exactly(3), since: "3.0.0", complexity: "O(1)",
        summary: "Seeds the epoch of a fresh node's slot claims.",
        syntax: "config-epoch:int",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
    }

    SetSlot {
        name: "cluster|setslot", arity: AtLeast(4), since: "3.0.0", complexity: "O(1)",
        summary: "Opens or closes a slot for a move key by key, or names its new owner.",
        syntax: "slot:int <subcommand: IMPORTING node-id | MIGRATING node-id | NODE node-id | STABLE>",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
    }

    Shards {
        name: "cluster|shards", arity: Exactly(2), since: "7.0.0", complexity: "O(nodes)",
        summary: "Lists the shards, with their slots and nodes.",
        flags: LOADING | STALE,
        tips: ["nondeterministic_output"],
    }

    Slaves {
        name: "cluster|slaves", arity: Exactly(3), since: "3.0.0", complexity: "O(replicas)",
        summary: "Describes the replicas of a primary.",
        syntax: "node-id",
        flags: ADMIN | LOADING | STALE,
        tips: ["nondeterministic_output"],
        deprecated: { since: "5.0.0", instead: "`CLUSTER REPLICAS`" },
    }

    Slots {
        name: "cluster|slots", arity: Exactly(2), since: "3.0.0", complexity: "O(slot ranges)",
        summary: "Lists the ranges of slots, with the nodes that serve each.",
        flags: LOADING | STALE,
        tips: ["nondeterministic_output"],
        deprecated: { since: "7.0.0", instead: "`CLUSTER SHARDS`" },
    }

    SyncSlots {
        name: "cluster|syncslots", arity: AtLeast(3), since: "8.4.0", complexity: "O(1)",
        summary: "What the source of a move says to its target. Not for clients.",
        syntax: "<subcommand: BEGIN <begin: task-id ticket key-count:int> | ACK | FLUSH | END>",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
        tips: ["nondeterministic_output"],
    }
}
