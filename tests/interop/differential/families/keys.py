from differential import judges
from differential.draw import KINDS, Draw, Words
from differential.generator import Generator, Request, Step, request


def conditions(d: Draw) -> Words:
    return d.options("NX", "XX", "GT", "LT", chance=0.2)


def unless_from_a_long_key(transfer: Request) -> Step:
    """In Redis a short string that once had a long key stays `raw` under any name. We go by its present name."""
    return [] if any(len(key) > 20 for key in transfer.words[1:2]) else [transfer]


GENERATORS = [
    Generator("del unlink", lambda d: d.few(d.key), weight=0.4),
    Generator("exists touch", lambda d: d.few(d.key)),
    Generator("type persist object|refcount object|freq", lambda d: d.key()),
    Generator("object|encoding", lambda d: d.key(), judges.encoding, weight=8),
    Generator("object|idletime", lambda d: d.key(), judges.same_type),
    Generator("expire", lambda d: [d.key(), d.duration(1), conditions(d)], timed=True),
    Generator("pexpire", lambda d: [d.key(), d.duration(1000), conditions(d)], timed=True),
    Generator("expireat", lambda d: [d.key(), d.instant(1), conditions(d)], timed=True),
    Generator("pexpireat", lambda d: [d.key(), d.instant(1000), conditions(d)], timed=True),
    Generator("ttl expiretime", lambda d: d.key(), judges.clock(1), weight=2),
    Generator("pttl pexpiretime", lambda d: d.key(), judges.clock(1000), weight=2),
    Generator("rename renamenx", lambda d: [d.key(), d.key()], weight=0.5, surround=unless_from_a_long_key),
    Generator(
        "copy",
        lambda d: [d.key(), d.key(), d.options("REPLACE", ["DB", d.database()])],
        surround=unless_from_a_long_key,
    ),
    Generator("move", lambda d: [d.key(), d.database()], weight=0.5),
    Generator("keys", lambda d: d.pattern(), judges.unordered),
    Generator("scan", lambda d: d.scan_options(["TYPE", d.pick(*KINDS, "ZSET", "none")]), judges.scan_page(False)),
    Generator(
        "randomkey",
        lambda d: [],
        judges.random_pick(pairs=False),
        surround=lambda pick: [request("KEYS", "*", judge=judges.unordered), pick],
    ),
]
