//! The node's memory.

family! {
    enum MemoryCommand in Id::Memory, Group::Server;

    Help {
        name: "memory|help", arity: Exactly(2), since: "4.0.0", complexity: "O(1)",
        summary: "Lists the subcommands.",
        flags: LOADING | STALE,
    }

    Usage {
        name: "memory|usage", arity: AtLeast(3), since: "4.0.0", complexity: "O(1)",
        summary: "Gives the bytes that a key and its value take. The figure needs no sampling.",
        syntax: "key [SAMPLES count:int]",
        flags: READ_ONLY,
        keys: [At(2) => RO],
    }
}
