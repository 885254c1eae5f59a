"""Commands that read strings as bitmaps or counters and sorted sets as places, and SORT."""

from collections.abc import Callable

from differential import judges
from differential.draw import Draw, Words
from differential.generator import Generator, Request, Step, request


def bit_range(d: Draw) -> Words:
    return d.maybe(
        d.integer(-40, 40), d.maybe(d.integer(-40, 40), d.maybe(d.pick("BIT", "byte")), chance=0.8), chance=0.8
    )


def offset(d: Draw) -> Words:
    return d.pick(d.between(0, 40), d.between(0, 400), d.between(0, 40_000), -1)


def field_step(d: Draw) -> Words:
    field = [d.pick("i", "u") + str(d.pick(1, 5, 8, 13, 32, 63, 64)), d.one(offset(d), f"#{d.between(0, 9)}")]
    overflow = d.maybe("OVERFLOW", d.pick("WRAP", "sat", "FAIL"))
    # Near the ends of 64 bits, Redis's own test for overflow overflows.
    operand = d.between(-300, 300) * d.pick(1, 1, 1 << 20, 1 << 53)
    return d.one(["GET", field], [overflow, d.pick("SET", "INCRBY"), field, operand])


def counter(d: Draw) -> Words:
    return f"counter:{d.between(0, 3)}" if d.chance(0.95) else d.key()


def then_read(change: Request) -> Step:
    return [change, request("GET", change.words[1:2])]


def point(d: Draw) -> Words:
    reach = d.pick(0.01, 1, 80)
    return [f"{d.rng.uniform(-2 * reach, 2 * reach):.6f}", f"{d.rng.uniform(-reach, reach):.6f}"]


def places(d: Draw) -> Words:
    return f"places:{d.between(0, 1)}"


def place(d: Draw) -> Words:
    return f"p{d.between(0, 200)}"


def unit(d: Draw) -> Words:
    return d.pick("m", "KM", "km", "mi", "ft")


def length(d: Draw) -> Words:
    return d.one(0, 1, "2.5", 100, 900, 3000)


def order(d: Draw) -> Words:
    return [d.pick("ASC", "DESC"), d.maybe("COUNT", d.between(0, 9))]


def details(d: Draw) -> Words:
    return [order(d), d.options("WITHDIST", "WITHHASH", "WITHCOORD")]


def area(d: Draw) -> Words:
    centre = d.one(["FROMMEMBER", place(d)], ["FROMLONLAT", point(d)])
    return [centre, d.one(["BYRADIUS", length(d)], ["BYBOX", length(d), length(d)]), unit(d)]


def sorting(d: Draw) -> Words:
    gets = ["GET", d.pick("#", "string:*", "hash:*->m1", "none")]
    return [d.key(), d.options("ALPHA", "DESC", ["LIMIT", d.integer(), d.integer()], gets, chance=0.4)]


def on_a_copy(sort: Request) -> Step:
    """Sorting a sorted set changes its encoding in Redis."""
    name, key, *options = sort.words
    return [
        request("DEL", "sorting"),
        request("COPY", key, "sorting"),
        request(name, "sorting", options, judge=sort.judge),
    ]


def geo(names: str, arguments: Callable[[Draw], Words], weight: float = 0.3) -> Generator:
    """Without ASC or DESC the order is free, so these are not garbled."""
    return Generator(names, arguments, judges.scores, weight=weight, garble=False)


STRINGS = [
    # A garbled offset could make a string of half a gigabyte.
    Generator("setbit", lambda d: [d.key(), offset(d), d.pick(0, 1, 1, 2)], garble=False),
    Generator("bitfield bitfield_ro", lambda d: [d.key(), d.few(lambda: field_step(d))], garble=False),
    Generator("getbit", lambda d: [d.key(), offset(d)], weight=0.5),
    Generator("bitcount", lambda d: [d.key(), bit_range(d)], weight=0.5),
    Generator("bitpos", lambda d: [d.key(), d.pick(0, 1), bit_range(d)], weight=0.5),
    Generator(
        "bitop",
        lambda d: [d.pick("AND", "or", "XOR", "NOT", "DIFF", "DIFF1", "ANDOR", "ONE"), d.key(), d.few(d.key)],
        weight=0.5,
    ),
    Generator(
        "pfadd",
        lambda d: [counter(d), [d.between(0, 10**6) for _ in range(d.pick(0, 1, 3, 200))]],
        weight=0.4,
        surround=then_read,
    ),
    Generator("pfcount pfmerge", lambda d: d.few(lambda: counter(d)), weight=0.2, surround=then_read),
]
SORTED_SETS = [
    geo(
        "geoadd", lambda d: [places(d), d.options("NX", "XX", "CH", chance=0.1), d.few(lambda: [point(d), place(d)])], 1
    ),
    geo("geodist", lambda d: [places(d), place(d), place(d), d.maybe(unit(d))]),
    geo("geohash geopos", lambda d: [places(d), d.few(lambda: place(d))]),
    geo("georadius georadius_ro", lambda d: [places(d), point(d), length(d), unit(d), details(d)]),
    geo("georadiusbymember georadiusbymember_ro", lambda d: [places(d), place(d), length(d), unit(d), details(d)]),
    geo("geosearch", lambda d: [places(d), area(d), details(d)]),
    geo("geosearchstore", lambda d: [d.key(), places(d), area(d), order(d), d.maybe("STOREDIST")]),
]
GENERATORS = [
    Generator("sort", lambda d: [sorting(d), "STORE", "list:0"], garble=False, weight=0.5, surround=on_a_copy),
    Generator("sort_ro", sorting, judges.collated, garble=False, weight=0.5, surround=on_a_copy),
]
