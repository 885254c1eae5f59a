"""The rows of the table. To measure something new, add one."""

from collections.abc import Sequence
from dataclasses import dataclass

from measures import (
    Cpu,
    FullSync,
    Load,
    MassExpiry,
    Measure,
    Misses,
    Pause,
    ReplicatedCpu,
    ReplicatedLatency,
    TlsCpu,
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
    has_peers: bool = True
    """False for a command that the peers' builds lack."""


GET, SET = "GET key:{k}", "SET key:{k} {v}"
STRINGS = [fill(SET, M)]

# A million elements, as 100,000 collections of ten.
SMALL = 100_000
HASHES = [fill("HSET key:{k} " + " ".join(f"field:{i} {{v}}" for i in range(10)), SMALL)]
LISTS = [fill("RPUSH key:{k}" + " {v}" * 10, SMALL)]
SETS = [fill("SADD key:{k} " + " ".join(f"member:{i:02}" for i in range(10)), SMALL)]
SORTED_SETS = [fill("ZADD key:{k} " + " ".join(f"{i * 10} member:{i:02}" for i in range(10)), SMALL)]
RANKING = [Load("ZADD big {r} m:{k}", 300_000, keys=300_000, range=M, in_order=True)]


def evicting(policy: str) -> Sequence[str]:
    return (*CLUSTER, *LOG_OFF, "--maxmemory-policy", policy)


def misses(order: str, megabytes: int) -> Row:
    name = f"eviction: {order} misses in {megabytes} MB"
    return Row(name, Misses(megabytes << 20), (), evicting(f"allkeys-{order.lower()}"), ratio=1)


def pipelined(template: str, keys: int = M, range: int = 10) -> Cpu:
    return Cpu(Load(template, requests=2 * M, keys=keys, range=range))


def one_at_a_time(template: str) -> Cpu:
    return Cpu(Load(template, requests=200_000, depth=1))


ROWS = [
    Row("GET, depth 32", pipelined(GET), STRINGS, ratio=3),
    Row("SET, depth 32", pipelined(SET), STRINGS, ratio=3),
    Row("GET, depth 1", one_at_a_time(GET), STRINGS, ratio=1.15),
    Row("SET, depth 1", one_at_a_time(SET), STRINGS, ratio=1.15),
    Row("TLS: GET, depth 32", TlsCpu(pipelined(GET).load), STRINGS, LOG_OFF, ratio=1),
    Row("TLS: SET, depth 32", TlsCpu(pipelined(SET).load), STRINGS, LOG_OFF, ratio=1),
    Row("TLS: GET, depth 1", TlsCpu(one_at_a_time(GET).load), STRINGS, LOG_OFF, ratio=1),
    Row("TLS: SET, depth 1", TlsCpu(one_at_a_time(SET).load), STRINGS, LOG_OFF, ratio=1),
    Row("INCR, depth 32", pipelined("INCR key:{k}"), [fill("SET key:{k} 0", M)], ratio=2),
    Row("HSET, depth 32", pipelined("HSET key:{k} field:{r} {v}", SMALL), HASHES, ratio=2),
    Row("HGET, depth 32", pipelined("HGET key:{k} field:{r}", SMALL), HASHES, ratio=2),
    Row("LPUSH, depth 32", pipelined("LPUSH key:{k} {v}", SMALL), LISTS, ratio=2),
    Row("LPOP, depth 32", Cpu(Load("LPOP key:{k}", requests=M, keys=SMALL), before_each=LISTS), LISTS * 2, ratio=2),
    Row("SADD, depth 32", pipelined("SADD key:{k} member:{r}", SMALL, range=20), SETS, ratio=2),
    Row("ZADD, depth 32", pipelined("ZADD key:{k} {r} member:{r}", SMALL, range=20), SORTED_SETS, ratio=2),
    Row("ZRANGE, depth 32", pipelined("ZRANGE key:{k} 0 9", SMALL), SORTED_SETS, ratio=2),
    Row("HSET, one big hash", pipelined("HSET big field:{k} {v}"), [fill("HSET big field:{k} {v}", M)]),
    Row("LPUSH, one big list", pipelined("LPUSH big {v}")),
    Row("SADD, one big set", pipelined("SADD big member:{k}"), [fill("SADD big member:{k}", M)]),
    Row("ZADD, one big sorted set", pipelined("ZADD big {r} m:{k}", SMALL, M), [fill("ZADD big {k} m:{k}", SMALL)]),
    Row("ZREMRANGEBYRANK, 100 of 300,000", Cpu(Load("ZREMRANGEBYRANK big 0 99", 2500, depth=4), before_each=RANKING)),
    Row("eviction: SET", pipelined(SET, 100 * M), STRINGS, (*evicting("allkeys-lru"), "--maxmemory", "40mb")),
    *(misses(order, megabytes) for order in ("LRU", "LFU") for megabytes in (48, 96)),
    Row("expiry: 1M keys are gone", MassExpiry(M, reports_wait=False), at_most=2000),
    Row("expiry: 1M keys, longest wait", MassExpiry(M, reports_wait=True), at_most=5),
    Row("logged SET, depth 32", pipelined(SET), STRINGS, (*CLUSTER, *LOG_ON), ratio=2.5),
    Row("logged SET, depth 1", one_at_a_time(SET), STRINGS, (*CLUSTER, *LOG_ON), ratio=1),
    Row("replicated SET, depth 32", ReplicatedCpu(Load(SET, requests=2 * M)), STRINGS, REPLICATED, ratio=2),
    Row("replicated SET, latency", ReplicatedLatency(waits=False), (), REPLICATED),
    Row("replicated SET and WAIT, latency", ReplicatedLatency(waits=True), (), REPLICATED),
    Row("pause, loading 20M keys", Pause(fill(SET, 20 * M)), at_most=5),
    Row("pause, loading 20M keys in one slot", Pause(fill("SET {t}:{k} {v}", 20 * M)), at_most=5),
    Row("full sync, 5M keys", FullSync(), [fill(SET, 5 * M)], (*LOG_OFF, *SYNC_AT_ONCE), ratio=2),
    Row("logged full sync, 5M keys", FullSync(), [fill(SET, 5 * M)], (*LOG_ON, *SYNC_AT_ONCE), ratio=2),
]
