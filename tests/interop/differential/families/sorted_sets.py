from differential import judges
from differential.draw import Draw, Words
from differential.generator import Generator, after_listing
from differential.judges import scores
from wire import Word, to_bytes

# Ranges by name are defined only where all scores are equal. These keys get no other score.
LEVEL_KEYS = ("level:0", "level:1")


def level_key(d: Draw) -> Word:
    return d.pick(*LEVEL_KEYS)


def by_name(outcome: judges.Outcome) -> bool:
    """Garbling can aim a range by name at a key with mixed scores."""
    return outcome.request[1].decode("latin-1") not in LEVEL_KEYS and judges.same_type(outcome)


def score_range(d: Draw) -> Words:
    def bound() -> Word:
        if d.chance(0.25):
            return d.pick("-inf", "+inf", "(", "(inf")
        return d.pick(b"", b"", b"(") + to_bytes(d.decimal())

    return [bound(), bound()]


def name_range(d: Draw) -> Words:
    def bound() -> Word:
        if d.chance(0.3):
            return d.pick("-", "+", "-", "+", "-", "+", "", "m1", "+a", "-a", "[", "(")
        return d.pick(b"[", b"(") + to_bytes(d.member())

    return [bound(), bound()]


def limit(d: Draw) -> Words:
    return ["LIMIT", d.count(), d.pick(d.count(), -1)]


def zadd(d: Draw) -> Words:
    options = d.options("NX", "XX", "GT", "LT", "CH", "INCR", chance=0.15)
    # One bad score refuses the whole request, so long requests keep to good ones.
    score = d.decimal if d.chance(0.6) else lambda: d.between(-4, 8)
    return [d.key(), options, d.many(lambda: [score(), d.member()])]


def zrange(d: Draw) -> Words:
    if d.chance(0.5):
        return [d.key(), score_range(d), d.options("REV", limit(d)), "BYSCORE", d.maybe("WITHSCORES", chance=0.3)]
    ranks = d.one([0, -1], [d.index(), d.index()])
    return [d.key(), ranks, d.options("REV", "WITHSCORES"), d.maybe(limit(d), chance=0.05)]


def zrange_by_name(d: Draw) -> Words:
    return [level_key(d), name_range(d), "BYLEX", d.options("REV", limit(d)), d.maybe("WITHSCORES", chance=0.05)]


def combination(d: Draw) -> Words:
    """Plain sets may be inputs too."""
    keys = d.few(lambda: d.key() if d.chance(0.8) else "set:0")
    weights: Words = ["WEIGHTS", [d.decimal() for _ in keys]]
    return [d.miscount(len(keys)), keys, d.options(weights, ["AGGREGATE", d.pick("SUM", "MIN", "MAX", "COUNT")])]


GENERATORS = [
    Generator("zadd", zadd, scores, weight=12),
    Generator("zincrby", lambda d: [d.key(), d.decimal(), d.member()], scores, weight=2),
    Generator("zcard", lambda d: d.key()),
    Generator("zscore", lambda d: [d.key(), d.member()], scores),
    Generator("zmscore zrem", lambda d: [d.key(), d.many(d.member)], scores),
    Generator("zrank zrevrank", lambda d: [d.key(), d.member(), d.maybe("WITHSCORE")], scores),
    Generator("zpopmin zpopmax", lambda d: [d.key(), d.maybe(d.count())], scores, weight=0.5),
    Generator("zmpop", lambda d: [d.counted_keys(), d.pick("MIN", "MAX"), d.maybe("COUNT", d.count())], scores),
    Generator("zcount", lambda d: [d.key(), score_range(d)]),
    Generator("zremrangebyscore", lambda d: [d.key(), score_range(d)], weight=0.5),
    Generator("zremrangebyrank", lambda d: [d.key(), d.index(), d.index()], weight=0.5),
    Generator("zrange", zrange, scores, weight=4),
    Generator("zrangestore", lambda d: [d.key(), zrange(d)]),
    Generator("zrevrange", lambda d: [d.key(), d.index(), d.index(), d.maybe("WITHSCORES")], scores),
    Generator(
        "zrangebyscore zrevrangebyscore", lambda d: [d.key(), score_range(d), d.options("WITHSCORES", limit(d))], scores
    ),
    Generator("zunion zinter", lambda d: [combination(d), d.maybe("WITHSCORES", chance=0.7)], scores),
    Generator("zunionstore zinterstore", lambda d: [d.key(), combination(d)], weight=0.5),
    Generator("zdiff", lambda d: [d.counted_keys(), d.maybe("WITHSCORES")], scores),
    Generator("zdiffstore", lambda d: [d.key(), d.counted_keys()], weight=0.5),
    Generator("zintercard", lambda d: [d.counted_keys(), d.options(["LIMIT", d.count()], chance=0.5)]),
    Generator("zscan", lambda d: [d.key(), d.scan_options()], judges.scan_page(pairs=True)),
    Generator(
        "zrandmember",
        lambda d: [d.key(), d.maybe(d.index(), d.maybe("WITHSCORES"), chance=0.8)],
        judges.random_pick(pairs=True),
        surround=after_listing("ZRANGE", "0", "-1", "WITHSCORES", judge=scores),
    ),
    Generator("zadd", lambda d: [level_key(d), d.many(lambda: [0, d.member()])], weight=2, garble=False),
    Generator("zrange", zrange_by_name, by_name),
    Generator("zrangestore", lambda d: [level_key(d), zrange_by_name(d)], weight=0.3, garble=False),
    Generator("zrangebylex zrevrangebylex", lambda d: [level_key(d), name_range(d), d.maybe(limit(d))], by_name),
    Generator("zlexcount", lambda d: [level_key(d), name_range(d)], by_name),
    Generator("zremrangebylex", lambda d: [level_key(d), name_range(d)], weight=0.3, garble=False),
]
