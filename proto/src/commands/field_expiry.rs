//! Commands on the deadlines of hash fields.

family! {
    enum FieldExpiryCommand in Id::FieldExpiry, Group::Hash;

    HExpire {
        name: "hexpire", arity: AtLeast(6), since: "7.4.0", complexity: "O(fields named)",
        summary: "Makes fields of a hash expire after some seconds.",
        syntax: "key seconds:int [condition: NX | XX | GT | LT] FIELDS <fields: numfields:int field...>",
        flags: WRITE | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    HExpireAt {
        name: "hexpireat", arity: AtLeast(6), since: "7.4.0", complexity: "O(fields named)",
        summary: "Makes fields of a hash expire at a Unix time in seconds.",
        syntax: "key unix-time-seconds:time [condition: NX | XX | GT | LT] FIELDS <fields: numfields:int field...>",
        flags: WRITE | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    HPExpire {
        name: "hpexpire", arity: AtLeast(6), since: "7.4.0", complexity: "O(fields named)",
        summary: "Makes fields of a hash expire after some milliseconds.",
        syntax: "key milliseconds:int [condition: NX | XX | GT | LT] FIELDS <fields: numfields:int field...>",
        flags: WRITE | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    HPExpireAt {
        name: "hpexpireat", arity: AtLeast(6), since: "7.4.0", complexity: "O(fields named)",
        summary: "Makes fields of a hash expire at a Unix time in milliseconds.",
        syntax: "key unix-time-milliseconds:time [condition: NX | XX | GT | LT] FIELDS <fields: numfields:int field...>",
        flags: WRITE | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    HTtl {
        name: "httl", arity: AtLeast(5), since: "7.4.0", complexity: "O(fields named)",
        summary: "Gives the seconds that fields of a hash have left.",
        syntax: "key FIELDS <fields: numfields:int field...>",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output"],
    }

    HPTtl {
        name: "hpttl", arity: AtLeast(5), since: "7.4.0", complexity: "O(fields named)",
        summary: "Gives the milliseconds that fields of a hash have left.",
        syntax: "key FIELDS <fields: numfields:int field...>",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output"],
    }

    HExpireTime {
        name: "hexpiretime", arity: AtLeast(5), since: "7.4.0", complexity: "O(fields named)",
        summary: "Gives the deadlines of fields as Unix times in seconds.",
        syntax: "key FIELDS <fields: numfields:int field...>",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    HPExpireTime {
        name: "hpexpiretime", arity: AtLeast(5), since: "7.4.0", complexity: "O(fields named)",
        summary: "Gives the deadlines of fields as Unix times in milliseconds.",
        syntax: "key FIELDS <fields: numfields:int field...>",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    HPersist {
        name: "hpersist", arity: AtLeast(5), since: "7.4.0", complexity: "O(fields named)",
        summary: "Takes away the deadlines of fields of a hash.",
        syntax: "key FIELDS <fields: numfields:int field...>",
        flags: WRITE | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    HGetEx {
        name: "hgetex", arity: AtLeast(5), since: "8.0.0", complexity: "O(fields named)",
        summary: "Reads fields of a hash, and sets or takes away their deadlines.",
        syntax: "key [expiration: EX seconds:int | PX milliseconds:int | EXAT unix-time-seconds:time \
                 | PXAT unix-time-milliseconds:time | PERSIST] FIELDS <fields: numfields:int field...>",
        flags: WRITE | FAST,
        keys: [At(1) => RW | ACCESS | UPDATE],
    }

    HSetEx {
        name: "hsetex", arity: AtLeast(6), since: "8.0.0", complexity: "O(fields named)",
        summary: "Sets fields of a hash and their deadlines, perhaps only if none or all of them exist.",
        syntax: "key [condition: FNX | FXX] \
                 [expiration: EX seconds:int | PX milliseconds:int | EXAT unix-time-seconds:time \
                 | PXAT unix-time-milliseconds:time | KEEPTTL] \
                 FIELDS <fields: numfields:int <data: field value>...>",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | UPDATE],
    }
}
