"""Mixes of commands as applications send them, each without a pipeline and with one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from families import transaction
from measures import Cpu, Load, fill
from rows import CLUSTER, LOG_OFF, M, Row, evicting

USERS = 40_000


def mix(
    name: str, load: Load, setup: Sequence[Load], directives: Sequence[str] = (*CLUSTER, *LOG_OFF)
) -> Iterator[Row]:
    for depth, share in ((1, 4), (16, 1)):
        measure = Cpu(replace(load, depth=depth, requests=load.requests // share, may_miss=True))
        yield Row(f"applications: {name}, depth {depth}", measure, setup, directives, ratio=1)


# Four reads to each write, of popular and rare keys, in a cache that is full.
PAGE = "SET page:{k} {v} EX 3600"
CACHE = Load(PAGE, 300_000, keys=30 * M, value_size=450, flags=["--zipf", *["GET page:{k}"] * 4])
FULL_CACHE = [replace(fill(PAGE, 250_000), value_size=450)]

# A job is stored and queued; a worker takes one, reads it and finishes it.
ENQUEUE = transaction("HSET {q}:job:{k} state queued body {v}", "LPUSH {q}:waiting {s}")
WORK = "LMOVE {q}:waiting {q}:active RIGHT LEFT ; HGETALL {q}:job:{s} ; "
FINISH = transaction("LREM {q}:active 1 {s}", "LTRIM {q}:active 0 49", "DEL {q}:job:{s}")
JOBS = Load(f"{ENQUEUE} ; {WORK}{FINISH}", 60_000, keys=100 * M, value_size=260)
BACKLOG = [fill("LPUSH {q}:waiting {k}", 20_000)]

# A post goes into a capped timeline, which is read three times as often.
POST = "ZADD feed:{k} 17{r} post:{r} ; ZREMRANGEBYRANK feed:{s} 0 -201"
FEED = Load(POST, 120_000, keys=USERS, range=10**9, flags=["--zipf", *["ZREVRANGE feed:{k} 0 24 WITHSCORES"] * 3])
TIMELINES = [replace(fill("ZADD feed:{k}" + " 17{r} post:{r}" * 60, USERS), range=10**9)]

# A sliding window of each user's latest calls.
CALL = "ZADD calls:{k} {r} {r}"
WINDOW = transaction(CALL, "ZREMRANGEBYSCORE calls:{s} 0 400000", "ZCARD calls:{s}", "PEXPIRE calls:{s} 600000")
LIMITER = Load(WINDOW, 120_000, keys=USERS, range=M)

# A session is read whole and kept alive, and now and then changed.
SESSION = "HSET session:{k} " + " ".join(f"attribute{number} {{v}}" for number in range(6))
VISIT = "HGETALL session:{k} ; EXPIRE session:{s} 1800"
SESSIONS = Load("HINCRBY session:{k} visits 1", 200_000, keys=5 * USERS, flags=[VISIT] * 3)

ROWS = [
    *mix("cache under eviction", CACHE, FULL_CACHE, (*evicting("allkeys-lru"), "--maxmemory", "80mb")),
    *mix("job queue", JOBS, BACKLOG),
    *mix("feed", FEED, TIMELINES),
    *mix("rate limiter", LIMITER, [replace(fill(CALL, USERS, rounds=5), range=M)]),
    *mix("sessions", SESSIONS, [replace(fill(SESSION, 5 * USERS), value_size=24)]),
]
