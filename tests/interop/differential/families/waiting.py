"""Blocking commands, which answer at once inside a transaction, and what listeners and caches send."""

from collections.abc import Callable

from differential import judges
from differential.draw import Draw, Words
from differential.generator import Generator, Request, Step, request


def in_transaction(blocking: Request) -> Step:
    return [request("MULTI"), blocking, request("EXEC", judge=judges.scores)]


def timeout(d: Draw) -> Words:
    return d.one(0, "0.5", 3, -1, "soon", "1e100") if d.chance(0.2) else 0


def blocking(names: str, arguments: Callable[[Draw], Words], weight: float = 0.5) -> Generator:
    return Generator(names, arguments, weight=weight, surround=in_transaction)


def side(d: Draw) -> Words:
    return d.pick("LEFT", "right")


LISTS = [
    blocking("blpop brpop", lambda d: [d.few(d.key), timeout(d)]),
    blocking("brpoplpush", lambda d: [d.key(), d.key(), timeout(d)]),
    blocking("blmove", lambda d: [d.key(), d.key(), side(d), side(d), timeout(d)]),
    blocking("blmpop", lambda d: [timeout(d), d.counted_keys(), side(d), d.maybe("COUNT", d.count())]),
]
SORTED_SETS = [
    blocking("bzpopmin bzpopmax", lambda d: [d.few(d.key), timeout(d)]),
    blocking("bzmpop", lambda d: [timeout(d), d.counted_keys(), d.pick("MIN", "max"), d.maybe("COUNT", d.count())]),
]
GENERATORS = [
    Generator("publish spublish", lambda d: [d.member(), d.value()], weight=0.05),
    Generator("pubsub|channels pubsub|shardchannels", lambda d: d.maybe(d.pattern()), weight=0.02),
    Generator("pubsub|numsub pubsub|shardnumsub", lambda d: d.few(d.member), weight=0.02),
    Generator("pubsub|numpat client|getredir client|trackinginfo client|unpause", lambda d: [], weight=0.02),
    Generator("client|no-evict client|no-touch", lambda d: d.pick("ON", "off", "maybe"), weight=0.02),
    Generator("client|caching", lambda d: d.pick("YES", "no"), weight=0.02),
    Generator("client|unblock", lambda d: [d.integer(), d.maybe(d.pick("TIMEOUT", "ERROR", "other"))], weight=0.02),
    Generator("memory|usage", lambda d: [d.key(), d.maybe("SAMPLES", d.integer())], judges.same_type, weight=0.1),
]
