"""Measures the router beside twemproxy, each on one thread in front of the same three shards.

The proxy has a core to itself. The nodes and the load generator share another.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from hashlib import sha1
from statistics import median
from typing import Any

from families import COUNT, JOB
from measures import Cpu, Load, Rig, fill, pinned
from routed import Router, cluster
from rows import GET, HASHES, LISTS, LOG_OFF, SET, SORTED_SETS, M, Row
from servers import HOST, Server, reserve_ports

KEYS = 100_000
STRINGS = [fill(SET, KEYS)]
IN_DATABASE_1 = ("--db", "1")
SCRIPT = "return(redis.call('GET',KEYS[1]))"
EVALSHA = f"EVALSHA {sha1(SCRIPT.encode()).hexdigest()} 1 key:{{k}}"


def row(
    name: str, template: str, requests: int, setup: Sequence[Load] = STRINGS, ratio: float = 1, **shape: Any
) -> Row:
    return Row(f"router {name}", Cpu(Load(template, requests, **{"keys": KEYS, **shape})), setup, ratio=ratio)


def ours_alone(name: str, template: str, requests: int, setup: Sequence[Load] = (), **shape: Any) -> Row:
    """For a command that twemproxy lacks."""
    return replace(row(name, template, requests, setup, **shape), has_peers=False)


def long_strings(size: int, depth: int, requests: int) -> Iterator[Row]:
    shape: dict[str, Any] = {"keys": min(KEYS, 30 * M // size), "value_size": size}
    for command, template in (("GET", GET), ("SET", SET)):
        name = f"{command} of {size:,} B, depth {depth}"
        yield row(name, template, requests, [Load(SET, shape["keys"], in_order=True, **shape)], depth=depth, **shape)


def long_reply(name: str, template: str, add: str, count: int) -> Row:
    return row(
        name, template, 3 * M // count, [Load(add, 100 * count, keys=100, range=M**2, in_order=True)], keys=100, depth=1
    )


ROWS = [
    row("GET, depth 32", GET, 400_000, ratio=4),
    row("SET, depth 32", SET, 400_000, ratio=4),
    row("MGET of 8, depth 32", "MGET" + " key:{k}" * 8, 60_000, ratio=2.5),
    row("GET, depth 1", GET, 60_000, ratio=1.3, depth=1),
    row("SET, depth 1", SET, 60_000, ratio=1.3, depth=1),
    row("GET, depth 8", GET, 150_000, depth=8),
    row("GET, depth 64", GET, 250_000, depth=64),
    row("GET, 1 connection", GET, 6000, depth=1, connections=1),
    row("GET, 1 connection, depth 64", GET, 150_000, depth=64, connections=1),
    row("GET, 2,000 connections", GET, 40_000, depth=1, connections=2000),
    row("GET in database 1", GET, 200_000, [replace(STRINGS[0], flags=IN_DATABASE_1)], flags=IN_DATABASE_1),
    *long_strings(8, 8, 100_000),
    *long_strings(1000, 8, 80_000),
    *long_strings(20_000, 8, 12_000),
    *long_strings(200_000, 1, 2000),
    *long_strings(M, 1, 400),
    row("MSET of 8", "MSET" + " key:{k} {v}" * 8, 30_000, depth=8),
    row("DEL of 8", "DEL" + " key:{k}" * 8, 30_000, (), depth=8),
    row("MGET of 500", "MGET" + " key:{k}" * 500, 1500, depth=1),
    row("HSET", "HSET key:{k} field:{r} {v}", 150_000, HASHES),
    row("HGETALL of 10", "HGETALL key:{k}", 100_000, HASHES),
    row("RPUSH and LPOP", "RPUSH key:{k} {v} ; LPOP key:{s}", 80_000, LISTS),
    row("ZRANGE of 10", "ZRANGE key:{k} 0 9 WITHSCORES", 100_000, SORTED_SETS),
    long_reply("LRANGE of 1,000", "LRANGE key:{k} 0 -1", "RPUSH key:{k} {v}", 1000),
    long_reply("HGETALL of 10,000", "HGETALL key:{k}", "HSET key:{k} {r} {v}", 10_000),
    row("EVALSHA", EVALSHA, 100_000, [*STRINGS, fill(f"EVAL {SCRIPT} 1 key:{{k}}", KEYS)]),
    row("PING between GETs", f"PING ; {GET}", 80_000, depth=8),
    ours_alone("XADD", "XADD key:{k} * field {v}", 200_000),
    ours_alone("MULTI, depth 1", COUNT, 30_000, depth=1),
    ours_alone("MULTI, depth 8", COUNT, 80_000, depth=8),
    ours_alone("RPUSH and BLPOP", JOB, 20_000, depth=1),
    ours_alone("PUBLISH to 100", "PUBLISH news {v}", 20_000, flags=("--subscribers", "100")),
]


class Twemproxy(Server):
    """It knows nothing of slots, so its shards are standalone nodes."""

    def __init__(self, nodes: list[Server], rig: Rig) -> None:
        super().__init__("slotwise", launcher=pinned(rig.server_core))
        self.nodes = nodes

    def command(self) -> list[str]:
        servers = "".join(f"    - {HOST}:{node.port}:1\n" for node in self.nodes)
        pool = f"pool:\n  listen: {HOST}:{self.port}\n  redis: true\n  distribution: modula\n  servers:\n{servers}"
        (self.dir / "pool.yml").write_text(pool)
        program = shutil.which("nutcracker") or "/usr/sbin/nutcracker"
        return [program, "--conf-file=pool.yml", f"--stats-addr={HOST}", f"--stats-port={reserve_ports(self.cleanup)}"]


def medians(rig: Rig, rows: list[Row], repeats: int) -> Iterator[tuple[Row, list[float]]]:
    """Gives each row with the router's figure and twemproxy's."""
    with ExitStack() as running:
        shards = running.enter_context(cluster("slotwise", *LOG_OFF, launcher=pinned(rig.client_core)))
        plain = [running.enter_context(Server("slotwise", *LOG_OFF, launcher=pinned(rig.client_core))) for _ in shards]
        router = Router(shards, "--threads", "1", launcher=pinned(rig.server_core))
        proxies = [running.enter_context(proxy) for proxy in (router, Twemproxy(plain, rig))]
        for row in rows:
            for node in (*shards, *plain):
                with node.connect() as connection:
                    connection.ok("FLUSHALL")
            sides = [(proxies[0], row), (proxies[1], in_database_0(row))][: 1 + row.has_peers]
            for proxy, its_row in sides:
                for load in its_row.setup:
                    rig.run(proxy, load)
            figures = [[its_row.measure(rig, proxy, repeat) for proxy, its_row in sides] for repeat in range(repeats)]
            yield row, [median(each) for each in zip(*figures, strict=True)]


def in_database_0(row: Row) -> Row:
    """twemproxy has no SELECT."""
    if isinstance(row.measure, Cpu) and row.measure.load.flags == IN_DATABASE_1:
        return replace(row, measure=Cpu(replace(row.measure.load, flags=())), setup=STRINGS)
    return row
