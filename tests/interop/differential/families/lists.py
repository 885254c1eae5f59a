from differential.draw import Draw, Words
from differential.generator import Generator


def end(d: Draw) -> str:
    return d.pick("LEFT", "RIGHT", "left")


def lpos(d: Draw) -> Words:
    return [d.key(), d.member(), d.options(["RANK", d.integer(-3, 3)], ["COUNT", d.count()], ["MAXLEN", d.index()])]


GENERATORS = [
    Generator("lpush rpush", lambda d: [d.key(), d.many(d.member)], weight=3),
    Generator("lpushx rpushx", lambda d: [d.key(), d.few(d.member)]),
    Generator("lpop rpop", lambda d: [d.key(), d.maybe(d.count())]),
    Generator("lmpop", lambda d: [d.counted_keys(), end(d), d.maybe("COUNT", d.count())]),
    Generator("llen", lambda d: d.key()),
    Generator("lindex", lambda d: [d.key(), d.index()]),
    Generator("lrange", lambda d: [d.key(), d.one([0, -1], [d.index(), d.index()])], weight=3),
    Generator("ltrim", lambda d: [d.key(), d.one([d.count(), d.integer(-3, -1)], [d.index(), d.index()])], weight=0.5),
    Generator("lrem", lambda d: [d.key(), d.index(), d.member()]),
    # Redis cuts LSET's index to 32 bits and overwrites some other element; we refuse it. So no index here is huge.
    Generator(
        "lset", lambda d: [d.key(), d.pick(d.between(-6, 6), d.between(-60, 60), "1.0"), d.member()], garble=False
    ),
    Generator("linsert", lambda d: [d.key(), d.pick("BEFORE", "AFTER"), d.member(), d.member()], weight=2),
    Generator("lpos", lpos, weight=2),
    Generator("lmove", lambda d: [d.key(), d.key(), end(d), end(d)]),
    Generator("rpoplpush", lambda d: [d.key(), d.key()]),
]
