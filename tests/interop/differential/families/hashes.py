from collections.abc import Callable

from differential import judges
from differential.draw import Draw, Words
from differential.generator import Generator, after_listing


def fields(d: Draw, with_values: bool = False) -> Words:
    named = d.few(lambda: [d.member(), d.value() if with_values else ()])
    return ["FIELDS", d.miscount(len(named)), named]


def in_any_order(d: Draw, block: Words, options: Words) -> Words:
    return [options, block] if d.chance(0.85) else [block, options]


def expire(names: str, time: Callable[[Draw], Words]) -> Generator:
    def arguments(d: Draw) -> Words:
        return [d.key(), time(d), in_any_order(d, fields(d), d.options("NX", "XX", "GT", "LT", chance=0.15))]

    return Generator(names, arguments, weight=0.5, timed=True)


def hsetex(d: Draw) -> Words:
    options = d.options(d.pick("FNX", "FXX"), d.expiry("KEEPTTL"), chance=0.6)
    return [d.key(), in_any_order(d, fields(d, with_values=True), options)]


GENERATORS = [
    Generator("hset hmset", lambda d: [d.key(), d.many(lambda: [d.member(), d.value()])], weight=3),
    Generator("hsetnx", lambda d: [d.key(), d.member(), d.value()]),
    Generator("hget hexists hstrlen", lambda d: [d.key(), d.member()]),
    Generator("hmget hdel", lambda d: [d.key(), d.many(d.member)]),
    Generator("hgetdel hpersist", lambda d: [d.key(), fields(d)]),
    expire("hexpire", lambda d: d.duration(1)),
    expire("hpexpire", lambda d: d.duration(1000)),
    expire("hexpireat", lambda d: d.instant(1)),
    expire("hpexpireat", lambda d: d.instant(1000)),
    Generator("httl hexpiretime", lambda d: [d.key(), fields(d)], judges.each(judges.clock(1)), weight=0.5),
    Generator("hpttl hpexpiretime", lambda d: [d.key(), fields(d)], judges.each(judges.clock(1000)), weight=0.5),
    Generator("hgetex", lambda d: [d.key(), in_any_order(d, fields(d), d.maybe(d.expiry("PERSIST")))], timed=True),
    Generator("hsetex", hsetex, timed=True),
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
