//! Commands on sets.

family! {
    enum SetCommand in Id::Set, Group::Set;

    SAdd {
        name: "sadd", arity: AtLeast(3), since: "1.0.0", complexity: "O(members named)",
        summary: "Adds members to a set, and counts the new ones.",
        syntax: "key member...",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | INSERT],
    }

    SCard {
        name: "scard", arity: Exactly(2), since: "1.0.0", complexity: "O(1)",
        summary: "Counts the members of a set.",
        syntax: "key",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO],
    }

    SDiff {
        name: "sdiff", arity: AtLeast(2), since: "1.0.0", complexity: "O(members of all the sets)",
        summary: "Lists the members of the first set that are in none of the others.",
        syntax: "key...",
        flags: READ_ONLY,
        keys: [Rest { first: 1, step: 1 } => RO | ACCESS],
        tips: ["nondeterministic_output_order"],
    }

    SDiffStore {
        name: "sdiffstore", arity: AtLeast(3), since: "1.0.0", complexity: "O(members of all the sets)",
        summary: "Writes the result of SDIFF to a key.",
        syntax: "destination:key key...",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => OW | UPDATE, Rest { first: 2, step: 1 } => RO | ACCESS],
    }

    SInter {
        name: "sinter", arity: AtLeast(2), since: "1.0.0", complexity: "O(smallest set * keys)",
        summary: "Lists the members that all the sets share.",
        syntax: "key...",
        flags: READ_ONLY,
        keys: [Rest { first: 1, step: 1 } => RO | ACCESS],
        tips: ["nondeterministic_output_order"],
    }

    SInterCard {
        name: "sintercard", arity: AtLeast(3), since: "7.0.0", complexity: "O(smallest set * keys)",
        summary: "Counts the members that all the sets share, up to an optional limit.",
        syntax: "numkeys:int key... [LIMIT limit:int]",
        flags: READ_ONLY,
        keys: [Counted { count_at: 1, step: 1 } => RO | ACCESS],
    }

    SInterStore {
        name: "sinterstore", arity: AtLeast(3), since: "1.0.0", complexity: "O(smallest set * keys)",
        summary: "Writes the result of SINTER to a key.",
        syntax: "destination:key key...",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => OW | UPDATE, Rest { first: 2, step: 1 } => RO | ACCESS],
    }

    SIsMember {
        name: "sismember", arity: Exactly(3), since: "1.0.0", complexity: "O(1)",
        summary: "Tells whether a set has a member.",
        syntax: "key member",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO],
    }

    SMembers {
        name: "smembers", arity: Exactly(2), since: "1.0.0", complexity: "O(N)",
        summary: "Lists the members of a set.",
        syntax: "key",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output_order"],
    }

    SMIsMember {
        name: "smismember", arity: AtLeast(3), since: "6.2.0", complexity: "O(members named)",
        summary: "Tells, for each of several members, whether a set has it.",
        syntax: "key member...",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    SMove {
        name: "smove", arity: Exactly(4), since: "1.0.0", complexity: "O(1)",
        summary: "Takes a member out of one set and adds it to another.",
        syntax: "source:key destination:key member",
        flags: WRITE | FAST,
        keys: [At(1) => RW | ACCESS | DELETE, At(2) => RW | INSERT],
    }

    SPop {
        name: "spop", arity: AtLeast(2), since: "1.0.0", complexity: "O(members returned)",
        summary: "Takes members out of a set at random.",
        syntax: "key [count:int]",
        flags: WRITE | FAST,
        keys: [At(1) => RW | ACCESS | DELETE],
        tips: ["nondeterministic_output"],
    }

    SRandMember {
        name: "srandmember", arity: AtLeast(2), since: "1.0.0", complexity: "O(members returned)",
        summary: "Picks members of a set at random. A negative count allows repeats.",
        syntax: "key [count:int]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output"],
    }

    SRem {
        name: "srem", arity: AtLeast(3), since: "1.0.0", complexity: "O(members named)",
        summary: "Deletes members from a set.",
        syntax: "key member...",
        flags: WRITE | FAST,
        keys: [At(1) => RW | DELETE],
    }

    SScan {
        name: "sscan", arity: AtLeast(3), since: "2.8.0", complexity: "O(count) a call",
        summary: "Walks the members of a set a few at a time.",
        syntax: "key cursor:int [MATCH pattern:pattern] [COUNT count:int]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output"],
    }

    SUnion {
        name: "sunion", arity: AtLeast(2), since: "1.0.0", complexity: "O(members of all the sets)",
        summary: "Lists the members that are in any of the sets.",
        syntax: "key...",
        flags: READ_ONLY,
        keys: [Rest { first: 1, step: 1 } => RO | ACCESS],
        tips: ["nondeterministic_output_order"],
    }

    SUnionStore {
        name: "sunionstore", arity: AtLeast(3), since: "1.0.0", complexity: "O(members of all the sets)",
        summary: "Writes the result of SUNION to a key.",
        syntax: "destination:key key...",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => OW | UPDATE, Rest { first: 2, step: 1 } => RO | ACCESS],
    }
}
