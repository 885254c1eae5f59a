"""The same commands under other shapes of load: depth, connections, value size, skew, transactions and scripts."""

from collections.abc import Iterator
from dataclasses import replace

from families import KB, by_digest, row, transaction
from measures import Load, TailLatency, fill
from rows import GET, SET, M, Row

KEYS, VALUE = 600_000, 70
STRINGS = [replace(fill(SET, KEYS), value_size=VALUE)]
READ_AND_WRITE = (("GET", GET), ("SET", SET))


def requests_at(depth: int, size: int = VALUE) -> int:
    """About as many as take a peer half a second."""
    return 500 * M // (8000 // depth + 700 + size // 4)


def string_row(name: str, template: str, depth: int, connections: int = 50, *flags: str) -> Row:
    requests = max(requests_at(depth) // (2 if connections == 1 else 1), 6 * connections * depth)
    shape = {"keys": KEYS, "value_size": VALUE, "depth": depth, "connections": connections, "flags": flags}
    return row(f"{name}, depth {depth}", template, requests, STRINGS, **shape)


def crowds() -> Iterator[Row]:
    for connections in (1, 50, 2000):
        for depth in (1, 8, 64):
            for command, template in READ_AND_WRITE:
                yield string_row(f"connections: {command} on {connections:,}", template, depth, connections)


def sizes() -> Iterator[Row]:
    for size, depths in ((8, [64]), (600, [64]), (6 * KB, [1, 8]), (40 * KB, [1, 8]), (200 * KB, [1]), (M, [1, 8])):
        keys, label = min(KEYS, 120 * M // size), f"{size} B" if size < KB else f"{size // KB:,} KB"
        data = [replace(fill(SET, keys), value_size=size, depth=depths[-1], connections=8)]
        for depth in depths:
            for command, template in READ_AND_WRITE:
                name, shape = f"values: {command} of {label}, depth {depth}", {"value_size": size, "depth": depth}
                yield row(name, template, requests_at(depth, size), data, keys=keys, **shape)


def tail(name: str, depth: int, rate: int) -> Row:
    load = Load(GET, rate, keys=KEYS, value_size=VALUE, depth=depth, flags=[SET])
    return Row(f"p99 latency: {name}", TailLatency(load, rate), STRINGS, ratio=1)


OTHER_STRINGS = [
    *(
        string_row(f"strings: {command} of Zipf keys", template, 64, 50, "--zipf")
        for command, template in READ_AND_WRITE
    ),
    string_row("strings: SET with EX", "SET key:{k} {v} EX 9000", 64),
    string_row("strings: GETEX", "GETEX key:{k} PX 9000000", 64),
    string_row("strings: TTL", "TTL key:{k}", 64),
    string_row("strings: SET and DEL", "SET new:{k} {v} ; DEL new:{s}", 64),
    string_row("strings: APPEND", "APPEND key:{k} {r}", 64),
]

TAGGED = [replace(fill("SET {t}:{k} {v}", KEYS), value_size=VALUE)]
MANY_KEYS = [
    row("strings: MGET of 60, depth 8", "MGET" + " {t}:{k}" * 60, 25_000, TAGGED, keys=KEYS, depth=8),
    row(
        "strings: MSET of 25, depth 8", "MSET" + " {t}:{k} {v}" * 25, 30_000, TAGGED, keys=KEYS, depth=8, value_size=70
    ),
]

COLLECTIONS = 30_000
# For each type, what fills a collection to 40 elements, and a write and a read of one.
TYPES = {
    "hash": ("HSET c:{k} " + " ".join(f"f{n:02} {{v}}" for n in range(40)), "HSET c:{k} f{r} {v}", "HGET c:{s} f{r}"),
    "list": ("RPUSH c:{k}" + " {v}" * 40, "LSET c:{k} 7 {v}", "LRANGE c:{s} 0 4"),
    "set": ("SADD c:{k} " + " ".join(f"m{n:02}" for n in range(40)), "SADD c:{k} m{r}", "SISMEMBER c:{s} m{r}"),
    "sorted set": (
        "ZADD c:{k} " + " ".join(f"{n} m{n:02}" for n in range(40)),
        "ZINCRBY c:{k} 3 m{r}",
        "ZRANK c:{s} m{r}",
    ),
    "stream": ("XADD c:{k} * f {v}", "XADD c:{k} MAXLEN 40 * f {v}", "XREVRANGE c:{s} + - COUNT 3"),
}


def through_every_door(kind: str, filler: str, write: str, read: str) -> Iterator[Row]:
    data = [replace(fill(filler, COLLECTIONS, rounds=40 if kind == "stream" else 1), value_size=20)]
    shape = {"keys": COLLECTIONS, "range": 40, "value_size": 20}
    name = f"{kind}, write and read"
    for depth in (1, 8, 64):
        yield row(
            f"collections: {name}, depth {depth}",
            f"{write} ; {read}",
            requests_at(depth) // 3,
            data,
            depth=depth,
            **shape,
        )
    yield row(f"in MULTI: {name}, depth 64", transaction(write, read), 100_000, data, depth=64, **shape)
    # The script passes its arguments on, so that it runs the same commands on the same random words.
    first, second = write.split(), read.split()
    script = (
        f"redis.call('{first[0]}',KEYS[1],unpack(ARGV,1,{len(first) - 2})) "
        f"return redis.call('{second[0]}',KEYS[1],unpack(ARGV,{len(first) - 1}))"
    )
    arguments = " ".join(["1", *first[1:], *second[2:]])
    yield by_digest(f"in a script: {name}, depth 64", script, arguments, 60_000, data, depth=64, **shape)


ROWS = [
    *crowds(),
    tail("30,000 a second, depth 1", 1, 30_000),
    tail("70,000 a second, depth 1", 1, 70_000),
    tail("500,000 a second, depth 64", 64, 500_000),
    *OTHER_STRINGS,
    *MANY_KEYS,
    *sizes(),
    *(each for kind, templates in TYPES.items() for each in through_every_door(kind, *templates)),
]
