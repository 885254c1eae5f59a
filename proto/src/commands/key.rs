//! Commands on keys of any type, and on their deadlines.

family! {
    enum KeyCommand in Id::Key, Group::Generic;

    Copy {
        name: "copy", arity: AtLeast(3), since: "6.2.0", complexity: "O(size of the value)",
        summary: "Duplicates a key, with its deadline, under another name or in another database.",
        syntax: "source:key destination:key [DB destination-db:int] [REPLACE]",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => RO | ACCESS, At(2) => OW | UPDATE],
    }

    Del {
        name: "del", arity: AtLeast(2), since: "1.0.0", complexity: "O(keys)",
        summary: "Deletes keys. Large values are freed in the background.",
        syntax: "key...",
        flags: WRITE,
        keys: [Rest { first: 1, step: 1 } => RM | DELETE],
        tips: ["request_policy:multi_shard", "response_policy:agg_sum"],
    }

    Dump {
        name: "dump", arity: Exactly(2), since: "2.6.0", complexity: "O(size of the value)",
        summary: "Serializes a key's value for RESTORE, here or on Redis or Valkey.",
        syntax: "key",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output"],
    }

    Exists {
        name: "exists", arity: AtLeast(2), since: "1.0.0", complexity: "O(keys)",
        summary: "Counts how many of the named keys exist.",
        syntax: "key...",
        flags: READ_ONLY | FAST,
        keys: [Rest { first: 1, step: 1 } => RO],
        tips: ["request_policy:multi_shard", "response_policy:agg_sum"],
    }

    Expire {
        name: "expire", arity: AtLeast(3), since: "1.0.0", complexity: "O(1)",
        summary: "Makes a key expire after some seconds.",
        syntax: "key seconds:int [condition: NX | XX | GT | LT]",
        flags: WRITE | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    ExpireAt {
        name: "expireat", arity: AtLeast(3), since: "1.2.0", complexity: "O(1)",
        summary: "Makes a key expire at a Unix time in seconds.",
        syntax: "key unix-time-seconds:time [condition: NX | XX | GT | LT]",
        flags: WRITE | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    ExpireTime {
        name: "expiretime", arity: Exactly(2), since: "7.0.0", complexity: "O(1)",
        summary: "Gives a key's deadline as a Unix time in seconds.",
        syntax: "key",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    Keys {
        name: "keys", arity: Exactly(2), since: "1.0.0", complexity: "O(keys in the database)",
        summary: "Lists the keys that match a glob pattern.",
        syntax: "pattern:pattern",
        flags: READ_ONLY,
        acl: DANGEROUS,
        tips: ["request_policy:all_shards", "nondeterministic_output_order"],
    }

    Move {
        name: "move", arity: Exactly(3), since: "1.0.0", complexity: "O(1)",
        summary: "Moves a key to another database, unless the name is taken there.",
        syntax: "key db:int",
        flags: WRITE | FAST,
        keys: [At(1) => RW | ACCESS | UPDATE],
    }

    ObjectEncoding {
        name: "object|encoding", arity: Exactly(3), since: "2.2.3", complexity: "O(1)",
        summary: "Names the form in which a value is stored.",
        syntax: "key",
        flags: READ_ONLY,
        keys: [At(2) => RO],
        tips: ["nondeterministic_output"],
    }

    ObjectFreq {
        name: "object|freq", arity: Exactly(3), since: "4.0.0", complexity: "O(1)",
        summary: "Gives a key's access counter under an LFU eviction policy.",
        syntax: "key",
        flags: READ_ONLY,
        keys: [At(2) => RO],
        tips: ["nondeterministic_output"],
    }

    ObjectHelp {
        name: "object|help", arity: Exactly(2), since: "6.2.0", complexity: "O(1)",
        summary: "Lists the OBJECT subcommands.",
        flags: LOADING | STALE,
    }

    ObjectIdleTime {
        name: "object|idletime", arity: Exactly(3), since: "2.2.3", complexity: "O(1)",
        summary: "Gives the seconds since a key was last used.",
        syntax: "key",
        flags: READ_ONLY,
        keys: [At(2) => RO],
        tips: ["nondeterministic_output"],
    }

    ObjectRefCount {
        name: "object|refcount", arity: Exactly(3), since: "2.2.3", complexity: "O(1)",
        summary: "Counts the references to a value.",
        syntax: "key",
        flags: READ_ONLY,
        keys: [At(2) => RO],
        tips: ["nondeterministic_output"],
    }

    Persist {
        name: "persist", arity: Exactly(2), since: "2.2.0", complexity: "O(1)",
        summary: "Clears a key's deadline.",
        syntax: "key",
        flags: WRITE | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    PExpire {
        name: "pexpire", arity: AtLeast(3), since: "2.6.0", complexity: "O(1)",
        summary: "Makes a key expire after some milliseconds.",
        syntax: "key milliseconds:int [condition: NX | XX | GT | LT]",
        flags: WRITE | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    PExpireAt {
        name: "pexpireat", arity: AtLeast(3), since: "2.6.0", complexity: "O(1)",
        summary: "Makes a key expire at a Unix time in milliseconds.",
        syntax: "key unix-time-milliseconds:time [condition: NX | XX | GT | LT]",
        flags: WRITE | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    PExpireTime {
        name: "pexpiretime", arity: Exactly(2), since: "7.0.0", complexity: "O(1)",
        summary: "Gives a key's deadline as a Unix time in milliseconds.",
        syntax: "key",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    PTtl {
        name: "pttl", arity: Exactly(2), since: "2.6.0", complexity: "O(1)",
        summary: "Gives the milliseconds that a key has left.",
        syntax: "key",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output"],
    }

    RandomKey {
        name: "randomkey", arity: Exactly(1), since: "1.0.0", complexity: "O(1)",
        summary: "Picks a key at random.",
        flags: READ_ONLY,
        tips: ["request_policy:all_shards", "response_policy:special", "nondeterministic_output"],
    }

    Rename {
        name: "rename", arity: Exactly(3), since: "1.0.0", complexity: "O(1)",
        summary: "Gives a key a new name, replacing any key of that name.",
        syntax: "key newkey:key",
        flags: WRITE,
        keys: [At(1) => RW | ACCESS | DELETE, At(2) => OW | UPDATE],
    }

    RenameNx {
        name: "renamenx", arity: Exactly(3), since: "1.0.0", complexity: "O(1)",
        summary: "Gives a key a new name, unless the name is taken.",
        syntax: "key newkey:key",
        flags: WRITE | FAST,
        keys: [At(1) => RW | ACCESS | DELETE, At(2) => OW | INSERT],
    }

    Restore {
        name: "restore", arity: AtLeast(4), since: "2.6.0", complexity: "O(size of the value)",
        summary: "Creates a key from what DUMP gave.",
        syntax: "key ttl:int serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds:int] [FREQ frequency:int]",
        flags: WRITE | DENY_OOM,
        acl: DANGEROUS,
        keys: [At(1) => OW | UPDATE],
    }

    Scan {
        name: "scan", arity: AtLeast(2), since: "2.8.0", complexity: "O(count) a call",
        summary: "Walks the keys a few at a time. A key that exists throughout the walk is seen at least once.",
        syntax: "cursor:int [MATCH pattern:pattern] [COUNT count:int] [TYPE type]",
        flags: READ_ONLY,
        tips: ["nondeterministic_output", "request_policy:special", "response_policy:special"],
    }

    Touch {
        name: "touch", arity: AtLeast(2), since: "3.2.1", complexity: "O(keys)",
        summary: "Marks keys as used, and counts those that exist.",
        syntax: "key...",
        flags: READ_ONLY | FAST,
        keys: [Rest { first: 1, step: 1 } => RO],
        tips: ["request_policy:multi_shard", "response_policy:agg_sum"],
    }

    Ttl {
        name: "ttl", arity: Exactly(2), since: "1.0.0", complexity: "O(1)",
        summary: "Gives the seconds that a key has left.",
        syntax: "key",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output"],
    }

    Type {
        name: "type", arity: Exactly(2), since: "1.0.0", complexity: "O(1)",
        summary: "Names the type of a key's value.",
        syntax: "key",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO],
    }

    Unlink {
        name: "unlink", arity: AtLeast(2), since: "4.0.0", complexity: "O(keys)",
        summary: "Deletes keys, as DEL does.",
        syntax: "key...",
        flags: WRITE | FAST,
        keys: [Rest { first: 1, step: 1 } => RM | DELETE],
        tips: ["request_policy:multi_shard", "response_policy:agg_sum"],
    }
}
