//! Commands on lists.

family! {
    enum ListCommand in Id::List, Group::List;

    BLMove {
        name: "blmove", arity: Exactly(6), since: "6.2.0", complexity: "O(1)",
        summary: "As LMOVE, but waits for the source to have an element.",
        syntax: "source:key destination:key <wherefrom: LEFT | RIGHT> <whereto: LEFT | RIGHT> timeout:float",
        flags: WRITE | DENY_OOM | BLOCKING,
        keys: [At(1) => RW | ACCESS | DELETE, At(2) => RW | INSERT],
    }

    BLMPop {
        name: "blmpop", arity: AtLeast(5), since: "7.0.0", complexity: "O(keys + elements returned)",
        summary: "As LMPOP, but waits for one of the lists to exist.",
        syntax: "timeout:float numkeys:int key... <where: LEFT | RIGHT> [COUNT count:int]",
        flags: WRITE | BLOCKING,
        keys: [Counted { count_at: 2, step: 1 } => RW | ACCESS | DELETE],
    }

    BLPop {
        name: "blpop", arity: AtLeast(3), since: "2.0.0", complexity: "O(keys)",
        summary: "Takes the first element of the first list that exists, waiting for one if need be.",
        syntax: "key... timeout:float",
        flags: WRITE | BLOCKING,
        keys: [AllButLast { first: 1 } => RW | ACCESS | DELETE],
    }

    BRPop {
        name: "brpop", arity: AtLeast(3), since: "2.0.0", complexity: "O(keys)",
        summary: "Takes the last element of the first list that exists, waiting for one if need be.",
        syntax: "key... timeout:float",
        flags: WRITE | BLOCKING,
        keys: [AllButLast { first: 1 } => RW | ACCESS | DELETE],
    }

    BRPopLPush {
        name: "brpoplpush", arity: Exactly(4), since: "2.2.0", complexity: "O(1)",
        summary: "As RPOPLPUSH, but waits for the source to have an element.",
        syntax: "source:key destination:key timeout:float",
        flags: WRITE | DENY_OOM | BLOCKING,
        keys: [At(1) => RW | ACCESS | DELETE, At(2) => RW | INSERT],
        deprecated: { since: "6.2.0", instead: "BLMOVE with RIGHT and LEFT" },
    }

    LIndex {
        name: "lindex", arity: Exactly(3), since: "1.0.0", complexity: "O(distance from the nearer end)",
        summary: "Reads the element at a position.",
        syntax: "key index:int",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
    }

    LInsert {
        name: "linsert", arity: Exactly(5), since: "2.2.0", complexity: "O(N)",
        summary: "Puts an element before or after the first one that equals the pivot.",
        syntax: "key <where: BEFORE | AFTER> pivot element",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => RW | INSERT],
    }

    LLen {
        name: "llen", arity: Exactly(2), since: "1.0.0", complexity: "O(1)",
        summary: "Counts the elements of a list.",
        syntax: "key",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO],
    }

    LMove {
        name: "lmove", arity: Exactly(5), since: "6.2.0", complexity: "O(1)",
        summary: "Takes an element from an end of one list and puts it on an end of another.",
        syntax: "source:key destination:key <wherefrom: LEFT | RIGHT> <whereto: LEFT | RIGHT>",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => RW | ACCESS | DELETE, At(2) => RW | INSERT],
    }

    LMPop {
        name: "lmpop", arity: AtLeast(4), since: "7.0.0", complexity: "O(keys + elements returned)",
        summary: "Takes elements from an end of the first list that exists.",
        syntax: "numkeys:int key... <where: LEFT | RIGHT> [COUNT count:int]",
        flags: WRITE,
        keys: [Counted { count_at: 1, step: 1 } => RW | ACCESS | DELETE],
    }

    LPop {
        name: "lpop", arity: AtLeast(2), since: "1.0.0", complexity: "O(elements returned)",
        summary: "Takes elements from the head of a list.",
        syntax: "key [count:int]",
        flags: WRITE | FAST,
        keys: [At(1) => RW | ACCESS | DELETE],
    }

    LPos {
        name: "lpos", arity: AtLeast(3), since: "6.0.6", complexity: "O(N)",
        summary: "Finds the positions at which an element occurs.",
        syntax: "key element [RANK rank:int] [COUNT num-matches:int] [MAXLEN len:int]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
    }

    LPush {
        name: "lpush", arity: AtLeast(3), since: "1.0.0", complexity: "O(elements named)",
        summary: "Puts elements on the head of a list.",
        syntax: "key element...",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | INSERT],
    }

    LPushX {
        name: "lpushx", arity: AtLeast(3), since: "2.2.0", complexity: "O(elements named)",
        summary: "Puts elements on the head of a list, only if the list exists.",
        syntax: "key element...",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | INSERT],
    }

    LRange {
        name: "lrange", arity: Exactly(4), since: "1.0.0",
        complexity: "O(distance from the nearer end + elements returned)",
        summary: "Reads the elements between two positions.",
        syntax: "key start:int stop:int",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
    }

    LRem {
        name: "lrem", arity: Exactly(4), since: "1.0.0", complexity: "O(N)",
        summary: "Deletes occurrences of an element, from the tail if the count is negative.",
        syntax: "key count:int element",
        flags: WRITE,
        keys: [At(1) => RW | DELETE],
    }

    LSet {
        name: "lset", arity: Exactly(4), since: "1.0.0", complexity: "O(distance from the nearer end)",
        summary: "Replaces the element at a position.",
        syntax: "key index:int element",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => RW | UPDATE],
    }

    LTrim {
        name: "ltrim", arity: Exactly(4), since: "1.0.0", complexity: "O(elements removed)",
        summary: "Keeps only the elements between two positions.",
        syntax: "key start:int stop:int",
        flags: WRITE,
        keys: [At(1) => RW | DELETE],
    }

    RPop {
        name: "rpop", arity: AtLeast(2), since: "1.0.0", complexity: "O(elements returned)",
        summary: "Takes elements from the tail of a list.",
        syntax: "key [count:int]",
        flags: WRITE | FAST,
        keys: [At(1) => RW | ACCESS | DELETE],
    }

    RPopLPush {
        name: "rpoplpush", arity: Exactly(3), since: "1.2.0", complexity: "O(1)",
        summary: "Takes the tail of one list and puts it on the head of another.",
        syntax: "source:key destination:key",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => RW | ACCESS | DELETE, At(2) => RW | INSERT],
        deprecated: { since: "6.2.0", instead: "`LMOVE` with `RIGHT LEFT`" },
    }

    RPush {
        name: "rpush", arity: AtLeast(3), since: "1.0.0", complexity: "O(elements named)",
        summary: "Puts elements on the tail of a list.",
        syntax: "key element...",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | INSERT],
    }

    RPushX {
        name: "rpushx", arity: AtLeast(3), since: "2.2.0", complexity: "O(elements named)",
        summary: "Puts elements on the tail of a list, only if the list exists.",
        syntax: "key element...",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | INSERT],
    }
}
