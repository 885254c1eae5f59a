//! Commands on strings and counters.

family! {
    enum StringCommand in Id::String, Group::String;

    Append {
        name: "append", arity: Exactly(3), since: "2.0.0", complexity: "O(length appended)",
        summary: "Adds bytes to the end of a string, which starts empty if the key is missing.",
        syntax: "key value",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | INSERT],
    }

    Decr {
        name: "decr", arity: Exactly(2), since: "1.0.0", complexity: "O(1)",
        summary: "Subtracts one from the integer at a key, which starts at zero.",
        syntax: "key",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | ACCESS | UPDATE],
    }

    DecrBy {
        name: "decrby", arity: Exactly(3), since: "1.0.0", complexity: "O(1)",
        summary: "Subtracts from the integer at a key, which starts at zero.",
        syntax: "key decrement:int",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | ACCESS | UPDATE],
    }

    DelEx {
        name: "delex", arity: AtLeast(2), since: "8.4.0", complexity: "O(1), or O(length) with a condition",
        summary: "Deletes a key, optionally only if its string or the string's digest does or does not match.",
        syntax: "key [condition: IFEQ ifeq-value | IFNE ifne-value | IFDEQ ifdeq-digest:int | IFDNE \
            ifdne-digest:int]",
        flags: WRITE | FAST,
        keys: [At(1) => RW | DELETE | VARIABLE_FLAGS],
    }

    DelIfEq {
        name: "delifeq", arity: Exactly(3), since: "8.8.0", complexity: "O(N)",
        summary: "Deletes a key if it holds this string. This is Valkey's spelling of DELEX with IFEQ.",
        syntax: "key value",
        flags: WRITE | FAST,
        keys: [At(1) => RW | ACCESS | DELETE],
    }

    Digest {
        name: "digest", arity: Exactly(2), since: "8.4.0", complexity: "O(length)",
        summary: "Gives the XXH3 hash of a string, in hex.",
        syntax: "key",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    Get {
        name: "get", arity: Exactly(2), since: "1.0.0", complexity: "O(1)",
        summary: "Reads a string.",
        syntax: "key",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    GetDel {
        name: "getdel", arity: Exactly(2), since: "6.2.0", complexity: "O(1)",
        summary: "Reads a string and deletes it.",
        syntax: "key",
        flags: WRITE | FAST,
        keys: [At(1) => RW | ACCESS | DELETE],
    }

    GetEx {
        name: "getex", arity: AtLeast(2), since: "6.2.0", complexity: "O(1)",
        summary: "Reads a string and sets or clears its deadline.",
        syntax: "key [expiration: EX seconds:int | PX milliseconds:int | EXAT unix-time-seconds:time | PXAT \
            unix-time-milliseconds:time | PERSIST]",
        flags: WRITE | FAST,
        keys: [At(1) => RW | ACCESS | UPDATE],
    }

    GetRange {
        name: "getrange", arity: Exactly(4), since: "2.4.0", complexity: "O(length returned)",
        summary: "Reads the bytes between two offsets of a string.",
        syntax: "key start:int end:int",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
    }

    GetSet {
        name: "getset", arity: Exactly(3), since: "1.0.0", complexity: "O(1)",
        summary: "Writes a string and gives back the one that it replaced.",
        syntax: "key value",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | ACCESS | UPDATE],
        deprecated: { since: "6.2.0", instead: "`SET` with `GET`" },
    }

    Incr {
        name: "incr", arity: Exactly(2), since: "1.0.0", complexity: "O(1)",
        summary: "Adds one to the integer at a key, which starts at zero.",
        syntax: "key",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | ACCESS | UPDATE],
    }

    IncrBy {
        name: "incrby", arity: Exactly(3), since: "1.0.0", complexity: "O(1)",
        summary: "Adds to the integer at a key, which starts at zero.",
        syntax: "key increment:int",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | ACCESS | UPDATE],
    }

    IncrByFloat {
        name: "incrbyfloat", arity: Exactly(3), since: "2.6.0", complexity: "O(1)",
        summary: "Adds to the decimal number at a key, which starts at zero.",
        syntax: "key increment:float",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | ACCESS | UPDATE],
    }

    IncrEx {
        name: "increx", arity: AtLeast(2), since: "8.8.0", complexity: "O(1)",
        summary: "Adds to the number at a key, within optional bounds, and sets or clears its deadline.",
        syntax: "key [increment: BYFLOAT float:float | BYINT integer:int] [SATURATE] [LBOUND lowerbound] [UBOUND \
            upperbound] [expiration: EX seconds:int | PX milliseconds:int | EXAT unix-time-seconds:time | PXAT \
            unix-time-milliseconds:time | PERSIST] [ENX]",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | ACCESS | UPDATE],
    }

    Lcs {
        name: "lcs", arity: AtLeast(3), since: "7.0.0", complexity: "O(product of the two lengths)",
        summary: "Finds the longest common subsequence of two strings.",
        syntax: "key1:key key2:key [LEN] [IDX] [MINMATCHLEN min-match-len:int] [WITHMATCHLEN]",
        flags: READ_ONLY,
        keys: [Span { first: 1, last: 2 } => RO | ACCESS],
    }

    MGet {
        name: "mget", arity: AtLeast(2), since: "1.0.0", complexity: "O(keys)",
        summary: "Reads several strings.",
        syntax: "key...",
        flags: READ_ONLY | FAST,
        keys: [Rest { first: 1, step: 1 } => RO | ACCESS],
        tips: ["request_policy:multi_shard"],
    }

    MSet {
        name: "mset", arity: AtLeast(3), since: "1.0.1", complexity: "O(keys)",
        summary: "Writes several strings in one step.",
        syntax: "<data: key value>...",
        flags: WRITE | DENY_OOM,
        keys: [Rest { first: 1, step: 2 } => OW | UPDATE],
        tips: ["request_policy:multi_shard", "response_policy:all_succeeded"],
    }

    MSetEx {
        name: "msetex", arity: AtLeast(4), since: "8.4.0", complexity: "O(keys)",
        summary: "Writes several strings in one step, with one condition and one deadline for all.",
        syntax: "numkeys:int <data: key value>... [condition: NX | XX] [expiration: EX seconds:int | PX \
            milliseconds:int | EXAT unix-time-seconds:time | PXAT unix-time-milliseconds:time | KEEPTTL]",
        flags: WRITE | DENY_OOM,
        keys: [Counted { count_at: 1, step: 2 } => OW | UPDATE],
        tips: ["request_policy:multi_shard", "response_policy:all_succeeded"],
    }

    MSetNx {
        name: "msetnx", arity: AtLeast(3), since: "1.0.1", complexity: "O(keys)",
        summary: "Writes several strings in one step, unless any of the keys exists.",
        syntax: "<data: key value>...",
        flags: WRITE | DENY_OOM,
        keys: [Rest { first: 1, step: 2 } => OW | INSERT],
    }

    PSetEx {
        name: "psetex", arity: Exactly(4), since: "2.6.0", complexity: "O(1)",
        summary: "Writes a string that expires after some milliseconds.",
        syntax: "key milliseconds:int value",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => OW | UPDATE],
        deprecated: { since: "2.6.12", instead: "`SET` with `PX`" },
    }

    Set {
        name: "set", arity: AtLeast(3), since: "1.0.0", complexity: "O(1)",
        summary: "Writes a string over whatever the key held, with an optional condition and deadline.",
        syntax: "key value [condition: NX | XX | IFEQ ifeq-value | IFNE ifne-value | IFDEQ ifdeq-digest:int | IFDNE \
            ifdne-digest:int] [GET] [expiration: EX seconds:int | PX milliseconds:int | EXAT \
            unix-time-seconds:time | PXAT unix-time-milliseconds:time | KEEPTTL]",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => RW | ACCESS | UPDATE | VARIABLE_FLAGS],
    }

    SetEx {
        name: "setex", arity: Exactly(4), since: "2.0.0", complexity: "O(1)",
        summary: "Writes a string that expires after some seconds.",
        syntax: "key seconds:int value",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => OW | UPDATE],
        deprecated: { since: "2.6.12", instead: "`SET` with `EX`" },
    }

    SetNx {
        name: "setnx", arity: Exactly(3), since: "1.0.0", complexity: "O(1)",
        summary: "Writes a string unless the key exists.",
        syntax: "key value",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => OW | INSERT],
        deprecated: { since: "2.6.12", instead: "`SET` with `NX`" },
    }

    SetRange {
        name: "setrange", arity: Exactly(4), since: "2.2.0", complexity: "O(length written)",
        summary: "Overwrites part of a string, padding it with zero bytes up to the offset.",
        syntax: "key offset:int value",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => RW | UPDATE],
    }

    StrLen {
        name: "strlen", arity: Exactly(2), since: "2.2.0", complexity: "O(1)",
        summary: "Gives the length of a string in bytes.",
        syntax: "key",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO],
    }

    SubStr {
        name: "substr", arity: Exactly(4), since: "1.0.0", complexity: "O(length returned)",
        summary: "Reads the bytes between two offsets of a string.",
        syntax: "key start:int end:int",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        deprecated: { since: "2.0.0", instead: "`GETRANGE`" },
    }
}
