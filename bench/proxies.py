"""Measures the router beside twemproxy, each on one thread in front of the same three shards.

The proxy has a core to itself. The nodes and the load generator share another.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median

from measures import Cpu, Load, Rig, fill, pinned
from routed import Router, cluster
from rows import GET, LOG_OFF, SET, Row, pipelined
from servers import HOST, Server, reserve_ports

KEYS = 100_000
MGET = "MGET" + " key:{k}" * 8

ROWS = [
    Row("router GET, depth 32", pipelined(GET, KEYS), ratio=4),
    Row("router SET, depth 32", pipelined(SET, KEYS), ratio=4),
    Row("router MGET of 8, depth 32", Cpu(Load(MGET, requests=200_000, keys=KEYS)), ratio=2.5),
    Row("router GET, depth 1", Cpu(Load(GET, requests=100_000, keys=KEYS, depth=1)), ratio=1.3),
    Row("router SET, depth 1", Cpu(Load(SET, requests=100_000, keys=KEYS, depth=1)), ratio=1.3),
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
        for proxy in proxies:
            rig.run(proxy, fill(SET, KEYS))
        for row in rows:
            figures = [[row.measure(rig, proxy, repeat) for proxy in proxies] for repeat in range(repeats)]
            yield row, [median(each) for each in zip(*figures, strict=True)]
