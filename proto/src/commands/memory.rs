//! The node's memory.

family! {
    enum MemoryCommand in Id::Memory, Group::Server;

    Doctor {
        name: "memory|doctor", arity: Exactly(2), since: "4.0.0", complexity: "O(1)",
        summary: "Names what is amiss with the node's memory, for people.",
        tips: ["nondeterministic_output", "request_policy:all_shards", "response_policy:special"],
    }

    Help {
        name: "memory|help", arity: Exactly(2), since: "4.0.0", complexity: "O(1)",
        summary: "Lists the subcommands.",
        flags: LOADING | STALE,
    }

    MallocStats {
        name: "memory|malloc-stats", arity: Exactly(2), since: "4.0.0", complexity: "O(1)",
        summary: "Says how much memory is on the heap and how much in slabs.",
        tips: ["nondeterministic_output", "request_policy:all_shards", "response_policy:special"],
    }

    Purge {
        name: "memory|purge", arity: Exactly(2), since: "4.0.0", complexity: "O(clients)",
        summary: "Frees clients' spare buffers and starts compacting slabs.",
        tips: ["request_policy:all_shards", "response_policy:all_succeeded"],
    }

    Stats {
        name: "memory|stats", arity: Exactly(2), since: "4.0.0", complexity: "O(clients)",
        summary: "Says what the node's memory is used for.",
        tips: ["nondeterministic_output", "request_policy:all_shards", "response_policy:special"],
    }

    Usage {
        name: "memory|usage", arity: AtLeast(3), since: "4.0.0", complexity: "O(1)",
        summary: "Gives the bytes that a key and its value take. The figure needs no sampling.",
        syntax: "key [SAMPLES count:int]",
        flags: READ_ONLY,
        keys: [At(2) => RO],
    }
}
