"""The rows of the command families, each on small and on large values. A row's name starts with its family's."""

from collections.abc import Sequence
from hashlib import sha1
from typing import Any

from measures import Cpu, Load, fill
from rows import HASHES, LISTS, SET, SETS, SMALL, SORTED_SETS, STRINGS, M, Row

KB = 1000
MANY, FEWER = 400_000, 150_000


def row(name: str, template: str, requests: int, setup: Sequence[Load] = (), **shape: Any) -> Row:
    return Row(name, Cpu(Load(template, requests, **shape)), setup, ratio=1)


def heavy(name: str, template: str, requests: int, setup: Sequence[Load], **shape: Any) -> Row:
    """For a request that takes microseconds or more, which nobody pipelines deeply."""
    return row(name, template, requests, setup, depth=8, **shape)


def ours_alone(name: str, template: str, requests: int, setup: Sequence[Load], **shape: Any) -> Row:
    return Row(name, Cpu(Load(template, requests, **shape)), setup, has_peers=False)


def by_digest(name: str, script: str, arguments: str, requests: int, data: Sequence[Load] = (), **shape: Any) -> Row:
    # Templates are split at spaces.
    source = script.replace(" ", "\t")
    template = f"EVALSHA {sha1(source.encode()).hexdigest()} {arguments}"
    return row(name, template, requests, [*data, Load(f"SCRIPT LOAD {source}", 1)], **shape)


def transaction(*commands: str) -> str:
    return " ; ".join(["MULTI", *commands, "EXEC"])


LONG_STRINGS = [Load(SET, SMALL, keys=SMALL, in_order=True, value_size=KB)]

COUNT = transaction("INCR key:{k}", "EXPIRE key:{s} 1000")
CHECK_AND_SET = "WATCH key:{k} ; GET key:{s} ; " + transaction("SET key:{s} {v}")
TWENTY_SETS = transaction(*["SET {t}:{k} {v}"] * 20)
REPLACE = transaction("GET key:{k}", "SET key:{s} {v}")
TRANSACTIONS = [
    row("transactions: INCR and EXPIRE", COUNT, FEWER, [fill("SET key:{k} 0", M)]),
    row("transactions: WATCH, GET and SET", CHECK_AND_SET, FEWER, STRINGS),
    row("transactions: 20 SETs", TWENTY_SETS, 30_000, [fill("SET {t}:{k} {v}", M)], depth=2),
    row("transactions: GET and SET of 1 KB", REPLACE, SMALL, LONG_STRINGS, keys=SMALL, value_size=KB),
]

JOB = "RPUSH key:{k} {v} ; BLPOP key:{s} 0"
TASK = "ZADD key:{k} {r} task ; BZPOPMIN key:{s} 0"
BLOCKING = [
    row("blocking: BLMOVE", "BLMOVE big big LEFT RIGHT 0", MANY, [Load("RPUSH big {v}", 1000)]),
    row("blocking: RPUSH and BLPOP", JOB, FEWER, LISTS, keys=SMALL),
    row("blocking: RPUSH and BLPOP of 1 KB", JOB, FEWER, keys=SMALL, value_size=KB),
    row("blocking: ZADD and BZPOPMIN", TASK, FEWER, SORTED_SETS, keys=SMALL),
    row("blocking: 50 clients wait for a lock", "BLPOP lock 0 ; RPUSH lock {v}", 30_000, [Load("RPUSH lock {v}", 1)]),
]

PUBLISH, SUBSCRIBERS = "PUBLISH news {v}", ("--subscribers", "100")
PUB_SUB = [
    row("pub/sub: to nobody", PUBLISH, MANY),
    row("pub/sub: to one", PUBLISH, MANY, flags=("--subscribers", "1")),
    row("pub/sub: to 100", PUBLISH, 40_000, flags=SUBSCRIBERS),
    row("pub/sub: 2 KB to 100", PUBLISH, 4000, value_size=2 * KB, flags=SUBSCRIBERS),
]

STREAMS = [fill("XADD key:{k} * field {v}", SMALL, rounds=10)]
ONE_GROUP = [Load("DEL big", 1), Load("XADD big * field {v}", FEWER), Load("XGROUP CREATE big g 0", 1)]
XREADGROUP = Load("XREADGROUP GROUP g c COUNT 1 STREAMS big >", FEWER)
STREAM = [
    row("streams: XADD", "XADD key:{k} * field {v}", MANY, STREAMS, keys=SMALL),
    row("streams: XADD, capped", "XADD big MAXLEN ~ 100000 * field {v}", MANY),
    row("streams: XADD of 1 KB, capped", "XADD big MAXLEN ~ 10000 * field {v}", FEWER, value_size=KB),
    row("streams: XRANGE of 10", "XRANGE key:{k} - +", SMALL, STREAMS, keys=SMALL),
    Row("streams: XREADGROUP", Cpu(XREADGROUP, before_each=ONE_GROUP), ratio=1),
]

GET = "return redis.call('GET',KEYS[1])"
RATE_LIMITER = (
    "local count=redis.call('INCR',KEYS[1]) if count==1 then redis.call('EXPIRE',KEYS[1],ARGV[1]) end "
    "return count<=tonumber(ARGV[2]) and 1 or 0"
)
SCRIPTS = [
    row("scripts: EVAL of a constant", "EVAL return\t1 0", MANY),
    by_digest("scripts: one GET", GET, "1 key:{k}", FEWER, STRINGS),
    by_digest("scripts: one GET of 1 KB", GET, "1 key:{k}", FEWER, LONG_STRINGS, keys=SMALL),
    by_digest("scripts: rate limiter", RATE_LIMITER, "1 key:{k} 600 100", FEWER, keys=SMALL),
    by_digest("scripts: HGETALL of 10", "return redis.call('HGETALL',KEYS[1])", "1 key:{k}", SMALL, HASHES, keys=SMALL),
]

HSETEX = "HSETEX {} EX 100000 FIELDS 1 field:{} {{v}}"
FIELD_DEADLINES = [
    row("field TTLs: HSETEX", HSETEX.format("key:{k}", "{r}"), MANY, HASHES, keys=SMALL),
    row("field TTLs: HEXPIRE", "HEXPIRE key:{k} 100000 FIELDS 1 field:{r}", MANY, HASHES, keys=SMALL),
    row("field TTLs: HSETEX, one big hash", HSETEX.format("big", "{k}"), FEWER, [fill(HSETEX.format("big", "{k}"), M)]),
]

BITMAPS = [Load(f"SET {{b}}:{number} {{v}}", 1, value_size=M) for number in (1, 2)]
BITMAP = [
    row("bitmaps: SETBIT", "SETBIT key:{k} 1{r} 1", MANY, keys=SMALL, range=100),
    row("bitmaps: BITFIELD", "BITFIELD key:{k} INCRBY u16 #{r} 1", MANY, keys=SMALL),
    heavy("bitmaps: BITCOUNT of 1 MB", "BITCOUNT {b}:1", 3000, BITMAPS),
    heavy("bitmaps: BITOP on 1 MB", "BITOP XOR {b}:3 {b}:1 {b}:2", 2000, BITMAPS),
]

COUNTERS = [fill(f"PFADD {{h}}:{number} {number}{{k}}", SMALL) for number in (1, 2)]
HYPERLOGLOG = [
    row("HyperLogLog: PFADD, sparse", "PFADD key:{k} {r}", MANY, keys=SMALL, range=20),
    row("HyperLogLog: PFADD, dense", "PFADD {h}:1 {k}", MANY, COUNTERS, keys=100 * M),
    heavy("HyperLogLog: PFCOUNT of two", "PFCOUNT {h}:1 {h}:2", 10_000, COUNTERS),
    heavy("HyperLogLog: PFMERGE of two", "PFMERGE {h}:3 {h}:1 {h}:2", 10_000, COUNTERS),
]

PLACES = [Load("GEOADD all 2.{r} 48.{r} place:{k}", SMALL, range=M)]
NEAREST = "GEOSEARCH all FROMLONLAT 2.{r} 48.{r} BYRADIUS 2 km ASC COUNT 9"
GEO = [
    row("geo: GEOADD", "GEOADD key:{k} 2.{r} 48.{r} place:{r}", MANY, keys=SMALL),
    row("geo: GEOADD, one big set", PLACES[0].template, FEWER, PLACES, keys=SMALL, range=M),
    heavy("geo: GEOSEARCH among 100,000", NEAREST, 10_000, PLACES),
]

SORT = [
    row("SORT: 10 elements", "SORT_RO key:{k} ALPHA", SMALL, SETS, keys=SMALL),
    heavy("SORT: 10,000 elements", "SORT_RO big LIMIT 0 100", 200, [Load("RPUSH big 1{r}", 10_000, range=M)]),
]

LOCK = "SET lock:{k} {v} NX PX 30000 ; SET lock:{s} {v} IFEQ {v} PX 30000 ; DEL lock:{s}"
TEXTS = [Load(f"SET {{t}}:{n} " + "{r}" * repeats, 1, range=M) for n, repeats in enumerate((5, 5, 170, 170))]
COPY = "COPY {{k}}:a {{s}}:b REPLACE"
ORIGINALS = [fill("HSET {{k}}:a " + " ".join(f"field:{i} {{v}}" for i in range(10)), SMALL)]
STRING_TOOLS = [
    row("LCS, COPY, SET IF: SET IFEQ", "SET key:{k} {v} IFEQ {v}", MANY, STRINGS),
    row("LCS, COPY, SET IF: take, renew, drop a lock", LOCK, FEWER, keys=100 * M),
    row("LCS, COPY, SET IF: COPY a hash of 10", COPY, MANY, ORIGINALS, keys=SMALL),
    row("LCS, COPY, SET IF: LCS of 30 bytes", "LCS {t}:0 {t}:1", SMALL, TEXTS),
    heavy("LCS, COPY, SET IF: LCS of 1 KB", "LCS {t}:2 {t}:3", 100, TEXTS),
]

SMALL_FILTERS = [fill("BF.ADD key:{k} first", SMALL)]
BIG_FILTER = [Load("BF.RESERVE big 0.001 20000000", 1), fill("BF.ADD big {k}", M)]
BLOOM = [
    ours_alone("Bloom: BF.ADD, small filters", "BF.ADD key:{k} {r}", MANY, SMALL_FILTERS, keys=SMALL, range=50),
    ours_alone("Bloom: BF.ADD, a filter for 20M", "BF.ADD big {k}", MANY, BIG_FILTER, keys=100 * M),
    ours_alone("Bloom: BF.EXISTS, a filter for 20M", "BF.EXISTS big {k}", MANY, BIG_FILTER, keys=2 * M),
]

ROWS = [
    *TRANSACTIONS,
    *BLOCKING,
    *PUB_SUB,
    *STREAM,
    *SCRIPTS,
    *FIELD_DEADLINES,
    *BITMAP,
    *HYPERLOGLOG,
    *GEO,
    *SORT,
    *STRING_TOOLS,
    *BLOOM,
]
