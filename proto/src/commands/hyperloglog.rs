//! Approximate counts of distinct elements.

family! {
    enum HyperLogLogCommand in Id::HyperLogLog, Group::HyperLogLog;

    PfAdd {
        name: "pfadd", arity: AtLeast(2), since: "2.8.9", complexity: "O(1) an element",
        summary: "Shows elements to a counter.",
        syntax: "key [element...]",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | INSERT],
    }

    PfCount {
        name: "pfcount", arity: AtLeast(2), since: "2.8.9", complexity: "O(keys)",
        summary: "Estimates how many different elements the counters have seen in all.",
        syntax: "key...",
        flags: READ_ONLY,
        keys: [Rest { first: 1, step: 1 } => RW | ACCESS],
    }

    PfMerge {
        name: "pfmerge", arity: AtLeast(2), since: "2.8.9", complexity: "O(keys)",
        summary: "Adds to a counter what others have seen.",
        syntax: "destkey:key [sourcekey:key...]",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => RW | ACCESS | INSERT, Rest { first: 2, step: 1 } => RO | ACCESS],
    }
}
