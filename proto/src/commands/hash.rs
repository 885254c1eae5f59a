//! Commands on hashes.

family! {
    enum HashCommand in Id::Hash, Group::Hash;

    HDel {
        name: "hdel", arity: AtLeast(3), since: "2.0.0", complexity: "O(fields named)",
        summary: "Deletes fields from a hash.",
        syntax: "key field...",
        flags: WRITE | FAST,
        keys: [At(1) => RW | DELETE],
    }

    HExists {
        name: "hexists", arity: Exactly(3), since: "2.0.0", complexity: "O(1)",
        summary: "Tells whether a hash has a field.",
        syntax: "key field",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO],
    }

    HGet {
        name: "hget", arity: Exactly(3), since: "2.0.0", complexity: "O(1)",
        summary: "Reads one field of a hash.",
        syntax: "key field",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    HGetAll {
        name: "hgetall", arity: Exactly(2), since: "2.0.0", complexity: "O(N)",
        summary: "Reads every field of a hash with its value.",
        syntax: "key",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output_order"],
    }

    HGetDel {
        name: "hgetdel", arity: AtLeast(5), since: "8.0.0", complexity: "O(fields named)",
        summary: "Reads fields of a hash and deletes them.",
        syntax: "key FIELDS <fields: numfields:int field...>",
        flags: WRITE | FAST,
        keys: [At(1) => RW | ACCESS | DELETE],
    }

    HIncrBy {
        name: "hincrby", arity: Exactly(4), since: "2.0.0", complexity: "O(1)",
        summary: "Adds to the integer in a field, which starts at zero.",
        syntax: "key field increment:int",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | ACCESS | UPDATE],
    }

    HIncrByFloat {
        name: "hincrbyfloat", arity: Exactly(4), since: "2.6.0", complexity: "O(1)",
        summary: "Adds to the decimal number in a field, which starts at zero.",
        syntax: "key field increment:float",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | ACCESS | UPDATE],
    }

    HKeys {
        name: "hkeys", arity: Exactly(2), since: "2.0.0", complexity: "O(N)",
        summary: "Lists the field names of a hash.",
        syntax: "key",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output_order"],
    }

    HLen {
        name: "hlen", arity: Exactly(2), since: "2.0.0", complexity: "O(1)",
        summary: "Counts the fields of a hash.",
        syntax: "key",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO],
    }

    HMGet {
        name: "hmget", arity: AtLeast(3), since: "2.0.0", complexity: "O(fields named)",
        summary: "Reads several fields of a hash.",
        syntax: "key field...",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    HMSet {
        name: "hmset", arity: AtLeast(4), since: "2.0.0", complexity: "O(fields named)",
        summary: "Writes fields of a hash.",
        syntax: "key <data: field value>...",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | UPDATE],
        deprecated: { since: "4.0.0", instead: "`HSET`" },
    }

    HRandField {
        name: "hrandfield", arity: AtLeast(2), since: "6.2.0", complexity: "O(fields returned)",
        summary: "Picks fields of a hash at random. A negative count allows repeats.",
        syntax: "key [options: count:int [WITHVALUES]]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output"],
    }

    HScan {
        name: "hscan", arity: AtLeast(3), since: "2.8.0", complexity: "O(count) a call",
        summary: "Walks the fields of a hash a few at a time.",
        syntax: "key cursor:int [MATCH pattern:pattern] [COUNT count:int] [NOVALUES]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output"],
    }

    HSet {
        name: "hset", arity: AtLeast(4), since: "2.0.0", complexity: "O(fields named)",
        summary: "Writes fields of a hash, and counts the new ones.",
        syntax: "key <data: field value>...",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    HSetNx {
        name: "hsetnx", arity: Exactly(4), since: "2.0.0", complexity: "O(1)",
        summary: "Writes a field of a hash unless the field exists.",
        syntax: "key field value",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | INSERT],
    }

    HStrLen {
        name: "hstrlen", arity: Exactly(3), since: "3.2.0", complexity: "O(1)",
        summary: "Gives the length of a field's value in bytes.",
        syntax: "key field",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO],
    }

    HVals {
        name: "hvals", arity: Exactly(2), since: "2.0.0", complexity: "O(N)",
        summary: "Lists the values of a hash.",
        syntax: "key",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output_order"],
    }
}
