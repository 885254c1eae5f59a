from itertools import pairwise

from differential.draw import Draw, Words
from differential.generator import Generator, Request, Step

# The XXH3 digests of "0" and "1", which many keys hold, and some that are malformed.
DIGESTS = ("1982e3a7bb241055", "65cd25028f98f158", "65CD25028F98F158", "0" * 16, "z" * 16, "abc", "")


def comparison(d: Draw) -> Words:
    if d.chance(0.5):
        return [d.pick("IFEQ", "IFNE"), d.value()]
    return [d.pick("IFDEQ", "IFDNE"), d.pick(*DIGESTS)]


def pairs(d: Draw) -> list[Words]:
    return d.few(lambda: [d.key(), d.value()])


def set_(d: Draw) -> Words:
    condition = d.one("NX", "XX", comparison(d))
    clash = d.maybe(d.one("NX", "XX", comparison(d), d.expiry("KEEPTTL", "PERSIST")), chance=0.1)
    return [d.key(), d.value(), d.options(condition, "GET", d.expiry("KEEPTTL")), clash]


def unless_answered_twice(set_: Request) -> Step:
    """Redis 8.8 answers GET with a digest of the wrong length twice: with the old value, and then with an error."""
    words = [word.upper() for word in set_.words[3:]]
    malformed = any(option in (b"IFDEQ", b"IFDNE") and len(digest) != 16 for option, digest in pairwise(words))
    return [] if malformed and b"GET" in words else [set_]


def msetex(d: Draw) -> Words:
    data = pairs(d)
    options = d.options(d.pick("NX", "XX"), d.expiry("KEEPTTL"), chance=0.5)
    return [d.miscount(len(data)), data, options, d.maybe(d.expiry("NX", "XX", "GET", "KEEPTTL"), chance=0.1)]


def increx(d: Draw) -> Words:
    by, number = ("BYFLOAT", d.decimal) if d.chance(0.4) else ("BYINT", d.integer)
    bounds: list[Words] = [["LBOUND", number()], ["UBOUND", number()]]
    clash = d.maybe(d.expiry("PERSIST", "KEEPTTL", ["BYINT", 1], ["BYFLOAT", 1]), chance=0.05)
    return [
        d.key(),
        d.options([by, number()], "SATURATE", *bounds, d.expiry("PERSIST"), chance=0.45),
        d.maybe("ENX", chance=0.15),
        clash,
    ]


GENERATORS = [
    Generator("set", set_, weight=8, timed=True, surround=unless_answered_twice),
    Generator("get", lambda d: d.key(), weight=3),
    Generator("getdel strlen digest incr decr", lambda d: d.key()),
    Generator("append getset setnx", lambda d: [d.key(), d.value()]),
    Generator("incrby decrby", lambda d: [d.key(), d.integer()]),
    Generator("incrbyfloat", lambda d: [d.key(), d.decimal()], weight=2),
    Generator("increx", increx, weight=4, timed=True),
    Generator("delex", lambda d: [d.key(), d.maybe(comparison(d), chance=0.8)]),
    Generator(
        "getex", lambda d: [d.key(), d.options(d.expiry("PERSIST"), d.expiry("KEEPTTL"), chance=0.4)], timed=True
    ),
    Generator("setex", lambda d: [d.key(), d.duration(1), d.value()], timed=True),
    Generator("psetex", lambda d: [d.key(), d.duration(1000), d.value()], timed=True),
    Generator("getrange substr", lambda d: [d.key(), d.index(), d.index()]),
    Generator("setrange", lambda d: [d.key(), d.integer(-1, 50), d.value()]),
    Generator("mget", lambda d: d.few(d.key)),
    Generator("mset msetnx", pairs),
    Generator("msetex", msetex, timed=True),
    Generator("lcs", lambda d: [d.key(), d.key(), d.options("LEN", "IDX", "WITHMATCHLEN", ["MINMATCHLEN", d.count()])]),
]
