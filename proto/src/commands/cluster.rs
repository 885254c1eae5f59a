//! The subcommands of CLUSTER.

family! {
    enum ClusterCommand in Id::Cluster, Group::Cluster;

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

    FlushSlots {
        name: "cluster|flushslots", arity: Exactly(2), since: "3.0.0", complexity: "O(1)",
        summary: "Gives up every slot of this node's shard, which must hold no keys.",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
    }

    GetKeysInSlot {
        name: "cluster|getkeysinslot", arity: Exactly(4), since: "3.0.0", complexity: "O(keys returned)",
        summary: "Lists some of this node's keys in a slot.",
        syntax: "slot:int count:int",
        flags: STALE,
        tips: ["nondeterministic_output"],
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

    Meet {
        name: "cluster|meet", arity: AtLeast(4), since: "3.0.0", complexity: "O(1)",
        summary: "Introduces this node to another, joining their clusters.",
        syntax: "ip port:int [cluster-bus-port:int]",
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

    SetConfigEpoch {
        name: "cluster|set-config-epoch", arity: Exactly(3), since: "3.0.0", complexity: "O(1)",
        summary: "Seeds the epoch of a fresh node's slot claims.",
        syntax: "config-epoch:int",
        flags: ADMIN | STALE | NO_ASYNC_LOADING,
    }

    Shards {
        name: "cluster|shards", arity: Exactly(2), since: "7.0.0", complexity: "O(nodes)",
        summary: "Lists the shards, with their slots and nodes.",
        flags: LOADING | STALE,
        tips: ["nondeterministic_output"],
    }

    Slots {
        name: "cluster|slots", arity: Exactly(2), since: "3.0.0", complexity: "O(slot ranges)",
        summary: "Lists the ranges of slots, with the nodes that serve each.",
        flags: LOADING | STALE,
        tips: ["nondeterministic_output"],
        deprecated: { since: "7.0.0", instead: "`CLUSTER SHARDS`" },
    }
}
