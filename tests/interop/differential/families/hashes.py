from differential import judges
from differential.draw import Draw, Words
from differential.generator import Generator, after_listing


def hgetdel(d: Draw) -> Words:
    fields = d.few(d.member)
    return [d.key(), "FIELDS", d.miscount(len(fields)), fields]


GENERATORS = [
    Generator("hset hmset", lambda d: [d.key(), d.many(lambda: [d.member(), d.value()])], weight=3),
    Generator("hsetnx", lambda d: [d.key(), d.member(), d.value()]),
    Generator("hget hexists hstrlen", lambda d: [d.key(), d.member()]),
    Generator("hmget hdel", lambda d: [d.key(), d.many(d.member)]),
    Generator("hgetdel", hgetdel),
    Generator("hincrby", lambda d: [d.key(), d.member(), d.integer()]),
    Generator("hincrbyfloat", lambda d: [d.key(), d.member(), d.decimal()]),
    Generator("hlen", lambda d: d.key()),
    Generator("hkeys hvals", lambda d: d.key(), judges.unordered, weight=0.5),
    Generator("hgetall", lambda d: d.key(), judges.unordered_pairs),
    Generator("hscan", lambda d: [d.key(), d.scan_options("NOVALUES")], judges.scan_page(pairs=True)),
    Generator(
        "hrandfield",
        lambda d: [d.key(), d.maybe(d.index(), d.maybe("WITHVALUES"), chance=0.8)],
        judges.random_pick(pairs=True),
        surround=after_listing("HGETALL", judge=judges.unordered_pairs),
    ),
]
