"""The rows of the table. To measure something new, add one."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha1

from measures import (
    Cpu,
    FullSync,
    Load,
    MassExpiry,
    Measure,
    Misses,
    Overhead,
    Pause,
    ReplicatedCpu,
    ReplicatedLatency,
    fill,
)

M = 1_000_000

LOG_OFF = ("--appendonly", "no", "--save", "")
# A peer rewrites its log in a child process, whose CPU time would go uncounted.
LOG_ON = ("--appendonly", "yes", "--appendfsync", "everysec", "--auto-aof-rewrite-percentage", "0", "--save", "")
CLUSTER = ("--cluster-enabled", "yes")
SYNC_AT_ONCE = ("--repl-diskless-sync-delay", "0")
REPLICATED = (*CLUSTER, *LOG_ON, *SYNC_AT_ONCE)


@dataclass(frozen=True)
class Row:
    name: str
    measure: Measure
    setup: Sequence[Load] = ()
    directives: Sequence[str] = (*CLUSTER, *LOG_OFF)
    """The same for every server. One in cluster mode is given every slot."""
    ratio: float | None = None
    """The target: the better peer's figure is at least this many times ours."""
    at_most: float | None = None
    """A target for our own figure."""


GET, SET = "GET key:{k}", "SET key:{k} {v}"
STRINGS = [fill(SET, M)]

# A million elements, as 100,000 collections of ten.
SMALL = 100_000
HASHES = [fill("HSET key:{k} " + " ".join(f"field:{i} {{v}}" for i in range(10)), SMALL)]
LISTS = [fill("RPUSH key:{k}" + " {v}" * 10, SMALL)]
SETS = [fill("SADD key:{k} " + " ".join(f"member:{i:02}" for i in range(10)), SMALL)]
SORTED_SETS = [fill("ZADD key:{k} " + " ".join(f"{i * 10} member:{i:02}" for i in range(10)), SMALL)]
STREAMS = [fill("XADD key:{k} * field {v}", SMALL)] * 10
XREADGROUP = "XREADGROUP GROUP g c COUNT 1 STREAMS big >"
ONE_GROUP = [Load("DEL big", 1), fill("XADD big * field {v}", M), Load("XGROUP CREATE big g 0", 1)]
HSETEX = "HSETEX {} EX 100000 FIELDS 1 field:{} {{v}}"

SUBSCRIBERS = ("--subscribers", "100")
BITMAPS = [Load(f"SET {{b}}:{number} {{v}}", 1, value_size=M) for number in (1, 2)]
COUNTERS = [fill(f"PFADD {{h}}:{number} {number}{{k}}", SMALL) for number in (1, 2)]
PLACES = [Load("GEOADD all 2.{r} 48.{r} place:{k}", SMALL, range=M)]


def evicting(policy: str) -> Sequence[str]:
    return (*CLUSTER, *LOG_OFF, "--maxmemory-policy", policy)


def few_times(template: str, requests: int = 3000) -> Cpu:
    return Cpu(Load(template, requests, depth=8))


# Templates are split at spaces, so the scripts use tabs.
RATE_LIMITER = (
    "local count=redis.call('INCR',KEYS[1]) if count==1 then redis.call('EXPIRE',KEYS[1],ARGV[1]) end "
    "return count<=tonumber(ARGV[2]) and 1 or 0"
).replace(" ", "\t")


def by_digest(name: str, script: str, arguments: str, data: Sequence[Load] = ()) -> Row:
    measure = pipelined(f"EVALSHA {sha1(script.encode()).hexdigest()} {arguments}")
    return Row(name, measure, [*data, fill(f"SCRIPT LOAD {script}", 100)], ratio=2)


def pipelined(template: str, keys: int = M, range: int = 10) -> Cpu:
    return Cpu(Load(template, requests=2 * M, keys=keys, range=range))


def one_at_a_time(template: str) -> Cpu:
    return Cpu(Load(template, requests=200_000, depth=1))


ROWS = [
    Row("GET, depth 32", pipelined(GET), STRINGS, ratio=2.5),
    Row("SET, depth 32", pipelined(SET), STRINGS, ratio=2.5),
    Row("GET, depth 1", one_at_a_time(GET), STRINGS, ratio=1.15),
    Row("SET, depth 1", one_at_a_time(SET), STRINGS, ratio=1.15),
    Row("INCR, depth 32", pipelined("INCR key:{k}"), [fill("SET key:{k} 0", M)], ratio=2),
    Row("HSET, depth 32", pipelined("HSET key:{k} field:{r} {v}", SMALL), HASHES, ratio=2),
    Row("HGET, depth 32", pipelined("HGET key:{k} field:{r}", SMALL), HASHES, ratio=2),
    Row("LPUSH, depth 32", pipelined("LPUSH key:{k} {v}", SMALL), LISTS, ratio=2),
    Row("LPOP, depth 32", Cpu(Load("LPOP key:{k}", requests=M, keys=SMALL), before_each=LISTS), LISTS * 2, ratio=2),
    Row("SADD, depth 32", pipelined("SADD key:{k} member:{r}", SMALL, range=20), SETS, ratio=2),
    Row("ZADD, depth 32", pipelined("ZADD key:{k} {r} member:{r}", SMALL, range=20), SORTED_SETS, ratio=2),
    Row("ZRANGE, depth 32", pipelined("ZRANGE key:{k} 0 9", SMALL), SORTED_SETS, ratio=2),
    Row("EVAL, trivial script", pipelined("EVAL return\t1 0"), ratio=2),
    by_digest("EVALSHA, one GET", "return\tredis.call('GET',KEYS[1])", "1 key:{k}", STRINGS),
    by_digest("EVALSHA, rate limiter", RATE_LIMITER, "1 key:{k} 600 100"),
    Row("HSET, one big hash", pipelined("HSET big field:{k} {v}"), [fill("HSET big field:{k} {v}", M)]),
    Row("LPUSH, one big list", pipelined("LPUSH big {v}")),
    Row("SADD, one big set", pipelined("SADD big member:{k}"), [fill("SADD big member:{k}", M)]),
    Row("ZADD, one big sorted set", pipelined("ZADD big {r} m:{k}", SMALL, M), [fill("ZADD big {k} m:{k}", SMALL)]),
    Row("blocking: BLMOVE", pipelined("BLMOVE key:{k} key:{k} LEFT RIGHT 0", 1), [fill("RPUSH key:{k} {v}", 1, 1000)]),
    Row("pub/sub: PUBLISH to nobody", pipelined("PUBLISH news {v}")),
    Row("pub/sub: fan-out to 100", Cpu(Load("PUBLISH news {v}", 100_000, flags=SUBSCRIBERS))),
    Row("pub/sub: fan-out to 100, 2 KB", Cpu(Load("PUBLISH news {v}", 8000, value_size=2000, flags=SUBSCRIBERS))),
    Row("bitmap: SETBIT", pipelined("SETBIT key:{k} 1{r} 1", SMALL, range=100)),
    Row("bitmap: BITFIELD", pipelined("BITFIELD key:{k} INCRBY u16 #{r} 1", SMALL)),
    Row("bitmap: BITCOUNT of 1 MB", few_times("BITCOUNT {b}:1"), BITMAPS),
    Row("bitmap: BITOP on 1 MB", few_times("BITOP XOR {b}:3 {b}:1 {b}:2"), BITMAPS),
    Row("HyperLogLog: PFADD, small", pipelined("PFADD key:{k} {r}", SMALL, range=20)),
    Row("HyperLogLog: PFADD, dense", pipelined("PFADD {h}:1 {k}", 100 * M), COUNTERS),
    Row("HyperLogLog: PFCOUNT of two", few_times("PFCOUNT {h}:1 {h}:2", 20_000), COUNTERS),
    Row("geo: GEOADD", pipelined("GEOADD key:{k} 2.{r} 48.{r} place:{r}", SMALL)),
    Row("geo: GEOSEARCH", few_times("GEOSEARCH all FROMLONLAT 2.{r} 48.{r} BYRADIUS 2 km ASC COUNT 9", 20_000), PLACES),
    Row("SORT: 10 elements", Cpu(Load("SORT_RO key:{k} ALPHA", M // 2, keys=SMALL)), SETS),
    Row("SORT: 10,000 elements", few_times("SORT_RO big LIMIT 0 100", 500), [Load("RPUSH big 1{r}", 10_000, range=M)]),
    Row("eviction: SET", pipelined(SET, 100 * M), STRINGS, (*evicting("allkeys-lru"), "--maxmemory", "40mb")),
    Row("eviction: LRU misses in 48 MB", Misses(48 << 20), (), evicting("allkeys-lru"), ratio=1),
    Row("eviction: LFU misses in 48 MB", Misses(48 << 20), (), evicting("allkeys-lfu"), ratio=1),
    Row("expiry: 1M keys are gone", MassExpiry(M, reports_wait=False), at_most=2000),
    Row("expiry: 1M keys, longest wait", MassExpiry(M, reports_wait=True), at_most=5),
    Row("HSETEX, depth 32", pipelined(HSETEX.format("key:{k}", "{r}"), SMALL), HASHES, ratio=2),
    Row("HEXPIRE, depth 32", pipelined("HEXPIRE key:{k} 100000 FIELDS 1 field:{r}", SMALL), HASHES, ratio=2),
    Row("HSETEX, one big hash", pipelined(HSETEX.format("big", "{k}")), [fill(HSETEX.format("big", "{k}"), M)]),
    Row("XADD, depth 32", pipelined("XADD key:{k} * field {v}", SMALL), STREAMS, ratio=2),
    Row("XADD, one capped stream", pipelined("XADD big MAXLEN ~ 100000 * field {v}"), ratio=2),
    Row("XADD, 1 KB values", Cpu(Load("XADD big MAXLEN ~ 10000 * field {v}", M // 2, value_size=1024))),
    Row("XRANGE, depth 32", pipelined("XRANGE key:{k} - +", SMALL), STREAMS, ratio=2),
    Row("XREADGROUP, one big stream", Cpu(Load(XREADGROUP, M), before_each=ONE_GROUP), ratio=2),
    Row("memory overhead, a stream of 2M entries", Overhead(fill("XADD big * field {v}", 2 * M), payload_bytes=32)),
    Row("logged SET, depth 32", pipelined(SET), STRINGS, (*CLUSTER, *LOG_ON), ratio=2.5),
    Row("logged SET, depth 1", one_at_a_time(SET), STRINGS, (*CLUSTER, *LOG_ON), ratio=1),
    Row("replicated SET, depth 32", ReplicatedCpu(Load(SET, requests=2 * M)), STRINGS, REPLICATED, ratio=2),
    Row("replicated SET, latency", ReplicatedLatency(waits=False), (), REPLICATED),
    Row("replicated SET and WAIT, latency", ReplicatedLatency(waits=True), (), REPLICATED),
    Row("memory overhead, 2M keys", Overhead(fill(SET, 2 * M), payload_bytes=48), ratio=2),
    Row("memory overhead, 2M keys with a TTL", Overhead(fill(f"{SET} EX 100000", 2 * M), payload_bytes=48), ratio=2),
    Row("pause, loading 20M keys", Pause(fill(SET, 20 * M)), at_most=5),
    Row("pause, loading 20M keys in one slot", Pause(fill("SET {t}:{k} {v}", 20 * M)), at_most=5),
    Row("full sync, 5M keys", FullSync(), [fill(SET, 5 * M)], (*LOG_OFF, *SYNC_AT_ONCE), ratio=2),
    Row("logged full sync, 5M keys", FullSync(), [fill(SET, 5 * M)], (*LOG_ON, *SYNC_AT_ONCE), ratio=2),
]
