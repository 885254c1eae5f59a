//! Commands on Bloom filters. The versions are RedisBloom's.

family! {
    enum BloomCommand in Id::Bloom, Group::Bloom;

    Add {
        name: "bf.add", arity: Exactly(3), since: "1.0.0", complexity: "O(probes)",
        summary: "Adds an item to a Bloom filter, which it makes if need be.",
        syntax: "key item",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | INSERT],
    }

    Card {
        name: "bf.card", arity: Exactly(2), since: "2.4.4", complexity: "O(1)",
        summary: "Counts the items that a Bloom filter took as new.",
        syntax: "key",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO],
    }

    Exists {
        name: "bf.exists", arity: Exactly(3), since: "1.0.0", complexity: "O(probes)",
        summary: "Tells whether an item may have been added.",
        syntax: "key item",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    Info {
        name: "bf.info", arity: AtLeast(2), since: "1.0.0", complexity: "O(1)",
        summary: "Describes a Bloom filter.",
        syntax: "key [single_value: CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO],
    }

    Insert {
        name: "bf.insert", arity: AtLeast(4), since: "1.0.0", complexity: "O(probes for each item)",
        summary: "Adds items to a Bloom filter, which it may make with the given properties.",
        syntax: "key [CAPACITY capacity:int] [ERROR error:float] [EXPANSION expansion:int] [NOCREATE] \
                 [NONSCALING] ITEMS item...",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => RW | INSERT],
    }

    LoadChunk {
        name: "bf.loadchunk", arity: Exactly(4), since: "1.0.0", complexity: "O(size of the chunk)",
        summary: "Restores a piece of a Bloom filter that BF.SCANDUMP gave.",
        syntax: "key iterator:int data",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => RW | UPDATE],
    }

    MAdd {
        name: "bf.madd", arity: AtLeast(3), since: "1.0.0", complexity: "O(probes for each item)",
        summary: "Adds items to a Bloom filter, which it makes if need be.",
        syntax: "key item...",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => RW | INSERT],
    }

    MExists {
        name: "bf.mexists", arity: AtLeast(3), since: "1.0.0", complexity: "O(probes for each item)",
        summary: "Tells of each item whether it may have been added.",
        syntax: "key item...",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
    }

    Reserve {
        name: "bf.reserve", arity: AtLeast(4), since: "1.0.0", complexity: "O(1)",
        summary: "Makes an empty Bloom filter.",
        syntax: "key error_rate:float capacity:int [EXPANSION expansion:int] [NONSCALING]",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | INSERT],
    }

    ScanDump {
        name: "bf.scandump", arity: Exactly(3), since: "1.0.0", complexity: "O(size of the chunk)",
        summary: "Gives the next piece of a Bloom filter, for BF.LOADCHUNK.",
        syntax: "key iterator:int",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
    }
}
