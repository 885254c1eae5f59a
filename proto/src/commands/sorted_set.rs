//! Commands on sorted sets.

family! {
    enum SortedSetCommand in Id::SortedSet, Group::SortedSet;

    BZMPop {
        name: "bzmpop", arity: AtLeast(5), since: "7.0.0", complexity: "O(keys + log N a member returned)",
        summary: "As ZMPOP, but waits for one of the sorted sets to exist.",
        syntax: "timeout:float numkeys:int key... <where: MIN | MAX> [COUNT count:int]",
        flags: WRITE | BLOCKING,
        keys: [Counted { count_at: 2, step: 1 } => RW | ACCESS | DELETE],
    }

    BZPopMax {
        name: "bzpopmax", arity: AtLeast(3), since: "5.0.0", complexity: "O(keys + log N)",
        summary: "Takes the highest member of the first sorted set that exists, waiting for one if need be.",
        syntax: "key... timeout:float",
        flags: WRITE | BLOCKING | FAST,
        keys: [AllButLast { first: 1 } => RW | ACCESS | DELETE],
    }

    BZPopMin {
        name: "bzpopmin", arity: AtLeast(3), since: "5.0.0", complexity: "O(keys + log N)",
        summary: "Takes the lowest member of the first sorted set that exists, waiting for one if need be.",
        syntax: "key... timeout:float",
        flags: WRITE | BLOCKING | FAST,
        keys: [AllButLast { first: 1 } => RW | ACCESS | DELETE],
    }

    ZAdd {
        name: "zadd", arity: AtLeast(4), since: "1.2.0", complexity: "O(log N) a member",
        summary: "Adds members with scores, or changes their scores.",
        syntax: "key [condition: NX | XX] [comparison: GT | LT] [CH] [INCR] <data: score:float member>...",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    ZCard {
        name: "zcard", arity: Exactly(2), since: "1.2.0", complexity: "O(1)",
        summary: "Counts the members of a sorted set.",
        syntax: "key",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO],
    }

    ZCount {
        name: "zcount", arity: Exactly(4), since: "2.0.0", complexity: "O(log N)",
        summary: "Counts the members between two scores.",
        syntax: "key min:float max:float",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    ZDiff {
        name: "zdiff", arity: AtLeast(3), since: "6.2.0",
        complexity: "O(members of all the sets + R log R) for R results",
        summary: "Lists the members of the first sorted set that are in none of the others.",
        syntax: "numkeys:int key... [WITHSCORES]",
        flags: READ_ONLY,
        keys: [Counted { count_at: 1, step: 1 } => RO | ACCESS],
    }

    ZDiffStore {
        name: "zdiffstore", arity: AtLeast(4), since: "6.2.0",
        complexity: "O(members of all the sets + R log R) for R results",
        summary: "Writes the result of ZDIFF to a key.",
        syntax: "destination:key numkeys:int key...",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => OW | UPDATE, Counted { count_at: 2, step: 1 } => RO | ACCESS],
    }

    ZIncrBy {
        name: "zincrby", arity: Exactly(4), since: "1.2.0", complexity: "O(log N)",
        summary: "Adds to a member's score, which starts at zero.",
        syntax: "key increment:int member",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | ACCESS | UPDATE],
    }

    ZInter {
        name: "zinter", arity: AtLeast(3), since: "6.2.0",
        complexity: "O(smallest set * keys + R log R) for R results",
        summary: "Lists the members that all the sorted sets share, combining their scores.",
        syntax: "numkeys:int key... [WEIGHTS weight:int...] [AGGREGATE <aggregate: SUM | MIN | MAX | COUNT>] \
            [WITHSCORES]",
        flags: READ_ONLY,
        keys: [Counted { count_at: 1, step: 1 } => RO | ACCESS],
    }

    ZInterCard {
        name: "zintercard", arity: AtLeast(3), since: "7.0.0", complexity: "O(smallest set * keys)",
        summary: "Counts the members that all the sorted sets share, up to an optional limit.",
        syntax: "numkeys:int key... [LIMIT limit:int]",
        flags: READ_ONLY,
        keys: [Counted { count_at: 1, step: 1 } => RO | ACCESS],
    }

    ZInterStore {
        name: "zinterstore", arity: AtLeast(4), since: "2.0.0",
        complexity: "O(smallest set * keys + R log R) for R results",
        summary: "Writes the result of ZINTER to a key.",
        syntax: "destination:key numkeys:int key... [WEIGHTS weight:int...] [AGGREGATE <aggregate: SUM | MIN | MAX \
            | COUNT>]",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => OW | UPDATE, Counted { count_at: 2, step: 1 } => RO | ACCESS],
    }

    ZLexCount {
        name: "zlexcount", arity: Exactly(4), since: "2.8.9", complexity: "O(log N)",
        summary: "Counts the members between two names, where all scores are equal.",
        syntax: "key min max",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    ZMPop {
        name: "zmpop", arity: AtLeast(4), since: "7.0.0", complexity: "O(keys + log N a member returned)",
        summary: "Takes the lowest or highest members of the first sorted set that exists.",
        syntax: "numkeys:int key... <where: MIN | MAX> [COUNT count:int]",
        flags: WRITE,
        keys: [Counted { count_at: 1, step: 1 } => RW | ACCESS | DELETE],
    }

    ZMScore {
        name: "zmscore", arity: AtLeast(3), since: "6.2.0", complexity: "O(members named)",
        summary: "Gives the scores of several members.",
        syntax: "key member...",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    ZPopMax {
        name: "zpopmax", arity: AtLeast(2), since: "5.0.0", complexity: "O(log N) a member",
        summary: "Takes out the members with the highest scores.",
        syntax: "key [count:int]",
        flags: WRITE | FAST,
        keys: [At(1) => RW | ACCESS | DELETE],
    }

    ZPopMin {
        name: "zpopmin", arity: AtLeast(2), since: "5.0.0", complexity: "O(log N) a member",
        summary: "Takes out the members with the lowest scores.",
        syntax: "key [count:int]",
        flags: WRITE | FAST,
        keys: [At(1) => RW | ACCESS | DELETE],
    }

    ZRandMember {
        name: "zrandmember", arity: AtLeast(2), since: "6.2.0", complexity: "O(members returned)",
        summary: "Picks members of a sorted set at random. A negative count allows repeats.",
        syntax: "key [options: count:int [WITHSCORES]]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output"],
    }

    ZRange {
        name: "zrange", arity: AtLeast(4), since: "1.2.0", complexity: "O(log N + members returned)",
        summary: "Lists the members between two ranks, scores or names, in either direction.",
        syntax: "key start stop [sortby: BYSCORE | BYLEX] [REV] [LIMIT <limit: offset:int count:int>] [WITHSCORES]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
    }

    ZRangeByLex {
        name: "zrangebylex", arity: AtLeast(4), since: "2.8.9", complexity: "O(log N + members returned)",
        summary: "Lists the members between two names, where all scores are equal.",
        syntax: "key min max [LIMIT <limit: offset:int count:int>]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        deprecated: { since: "6.2.0", instead: "`ZRANGE` with `BYLEX`" },
    }

    ZRangeByScore {
        name: "zrangebyscore", arity: AtLeast(4), since: "1.0.5", complexity: "O(log N + members returned)",
        summary: "Lists the members between two scores.",
        syntax: "key min:float max:float [WITHSCORES] [LIMIT <limit: offset:int count:int>]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        deprecated: { since: "6.2.0", instead: "`ZRANGE` with `BYSCORE`" },
    }

    ZRangeStore {
        name: "zrangestore", arity: AtLeast(5), since: "6.2.0", complexity: "O(log N + members stored)",
        summary: "Writes the result of ZRANGE to a key.",
        syntax: "dst:key src:key min max [sortby: BYSCORE | BYLEX] [REV] [LIMIT <limit: offset:int count:int>]",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => OW | UPDATE, At(2) => RO | ACCESS],
    }

    ZRank {
        name: "zrank", arity: AtLeast(3), since: "2.0.0", complexity: "O(log N)",
        summary: "Gives a member's position, counted from the lowest score.",
        syntax: "key member [WITHSCORE]",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    ZRem {
        name: "zrem", arity: AtLeast(3), since: "1.2.0", complexity: "O(log N) a member",
        summary: "Deletes members from a sorted set.",
        syntax: "key member...",
        flags: WRITE | FAST,
        keys: [At(1) => RW | DELETE],
    }

    ZRemRangeByLex {
        name: "zremrangebylex", arity: Exactly(4), since: "2.8.9", complexity: "O(log N + members removed)",
        summary: "Deletes the members between two names, where all scores are equal.",
        syntax: "key min max",
        flags: WRITE,
        keys: [At(1) => RW | DELETE],
    }

    ZRemRangeByRank {
        name: "zremrangebyrank", arity: Exactly(4), since: "2.0.0", complexity: "O(log N + members removed)",
        summary: "Deletes the members between two ranks.",
        syntax: "key start:int stop:int",
        flags: WRITE,
        keys: [At(1) => RW | DELETE],
    }

    ZRemRangeByScore {
        name: "zremrangebyscore", arity: Exactly(4), since: "1.2.0", complexity: "O(log N + members removed)",
        summary: "Deletes the members between two scores.",
        syntax: "key min:float max:float",
        flags: WRITE,
        keys: [At(1) => RW | DELETE],
    }

    ZRevRange {
        name: "zrevrange", arity: AtLeast(4), since: "1.2.0", complexity: "O(log N + members returned)",
        summary: "Lists the members between two ranks, highest score first.",
        syntax: "key start:int stop:int [WITHSCORES]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        deprecated: { since: "6.2.0", instead: "`ZRANGE` with `REV`" },
    }

    ZRevRangeByLex {
        name: "zrevrangebylex", arity: AtLeast(4), since: "2.8.9", complexity: "O(log N + members returned)",
        summary: "Lists the members between two names, last name first.",
        syntax: "key max min [LIMIT <limit: offset:int count:int>]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        deprecated: { since: "6.2.0", instead: "`ZRANGE` with `BYLEX REV`" },
    }

    ZRevRangeByScore {
        name: "zrevrangebyscore", arity: AtLeast(4), since: "2.2.0", complexity: "O(log N + members returned)",
        summary: "Lists the members between two scores, highest first.",
        syntax: "key max:float min:float [WITHSCORES] [LIMIT <limit: offset:int count:int>]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        deprecated: { since: "6.2.0", instead: "`ZRANGE` with `BYSCORE REV`" },
    }

    ZRevRank {
        name: "zrevrank", arity: AtLeast(3), since: "2.0.0", complexity: "O(log N)",
        summary: "Gives a member's position, counted from the highest score.",
        syntax: "key member [WITHSCORE]",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    ZScan {
        name: "zscan", arity: AtLeast(3), since: "2.8.0", complexity: "O(count) a call",
        summary: "Walks the members of a sorted set a few at a time.",
        syntax: "key cursor:int [MATCH pattern:pattern] [COUNT count:int]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output"],
    }

    ZScore {
        name: "zscore", arity: Exactly(3), since: "1.2.0", complexity: "O(1)",
        summary: "Gives a member's score.",
        syntax: "key member",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    ZUnion {
        name: "zunion", arity: AtLeast(3), since: "6.2.0",
        complexity: "O(members of all the sets + R log R) for R results",
        summary: "Lists the members that are in any of the sorted sets, combining their scores.",
        syntax: "numkeys:int key... [WEIGHTS weight:int...] [AGGREGATE <aggregate: SUM | MIN | MAX | COUNT>] \
            [WITHSCORES]",
        flags: READ_ONLY,
        keys: [Counted { count_at: 1, step: 1 } => RO | ACCESS],
    }

    ZUnionStore {
        name: "zunionstore", arity: AtLeast(4), since: "2.0.0",
        complexity: "O(members of all the sets + R log R) for R results",
        summary: "Writes the result of ZUNION to a key.",
        syntax: "destination:key numkeys:int key... [WEIGHTS weight:int...] [AGGREGATE <aggregate: SUM | MIN | MAX \
            | COUNT>]",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => OW | UPDATE, Counted { count_at: 2, step: 1 } => RO | ACCESS],
    }
}
