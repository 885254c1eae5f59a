"""The kinds of measurement. Each runs on one server at a time and gives a number for which less is better."""

import json
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any, ClassVar, Protocol

from secured import Authority
from servers import Server, reserve_ports, wait_until

SLOW_SECONDS = 300


@dataclass(frozen=True)
class Load:
    """One run of the load generator. `loadgen --help` explains the template."""

    template: str
    requests: int
    keys: int = 1_000_000
    range: int = 10
    depth: int = 32
    connections: int = 50
    value_size: int = 32
    in_order: bool = False
    flags: Sequence[str] = ()
    """More options of the load generator, or more templates."""
    may_miss: bool = False


def fill(template: str, keys: int, rounds: int = 1) -> Load:
    """Sends the template for each key in turn."""
    return Load(template, requests=keys * rounds, keys=keys, in_order=True)


@dataclass(frozen=True)
class Rig:
    """The machine's two cores, and the load generator that runs on one of them."""

    loadgen: Path
    server_core: int
    client_core: int
    scale: float

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def run(self, server: Server, load: Load, *flags: str | int, port: int | None = None) -> dict[str, Any]:
        options = {
            **{"port": port or server.port, "pid": server.process.pid},
            **{"connections": load.connections, "depth": load.depth},
            **{"requests": self.scaled(load.requests), "keys": self.scaled(load.keys)},
            **{"range": load.range, "value-size": load.value_size},
        }
        command = [
            *pinned(self.client_core),
            str(self.loadgen),
            *(f"--{name}={value}" for name, value in options.items()),
        ]
        command += [*map(str, flags), *load.flags, *["--in-order"] * load.in_order, load.template]
        report: dict[str, Any] = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        # A server that refuses the requests, or finds nothing, would look fast.
        if report["errors"] or (report["nils"] > report["ops"] / 100 and not load.may_miss):
            raise RuntimeError(f"{server.product} did not do the work of {load.template!r}: {report}")
        return report


def pinned(core: int) -> list[str]:
    return ["taskset", "--cpu-list", str(core)]


class Measure(Protocol):
    unit: ClassVar[str]
    needs_fresh_server: ClassVar[bool]

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float: ...


@dataclass(frozen=True)
class Cpu:
    """The CPU time of all the server's threads, for each request."""

    unit: ClassVar[str] = "ns/request"
    needs_fresh_server: ClassVar[bool] = False
    load: Load
    before_each: Sequence[Load] = ()

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float:
        for load in self.before_each:
            rig.run(server, load)
        return float(rig.run(server, self.load, "--seed", repeat)["cpu_ns_per_op"])


@dataclass(frozen=True)
class TailLatency:
    """The 99th percentile of the wait for a batch's replies, with every server offered the same requests a second."""

    unit: ClassVar[str] = "us"
    needs_fresh_server: ClassVar[bool] = True
    load: Load
    rate: int

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float:
        return float(rig.run(server, self.load, "--seed", repeat, "--rate", self.rate)["p99_us"])


@dataclass(frozen=True)
class TlsCpu:
    """As `Cpu`, over TLS. The server must be standalone."""

    unit: ClassVar[str] = "ns/request"
    needs_fresh_server: ClassVar[bool] = False
    load: Load

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float:
        authority, port = Authority(server.dir / "tls"), reserve_ports(server.cleanup)
        with server.connect() as connection:
            files = (word.removeprefix("--") for word in authority.directives())
            connection.ok("CONFIG", "SET", *files, "tls-auth-clients", "no", "tls-port", port)
        return float(
            rig.run(server, self.load, "--seed", repeat, "--cacert", str(authority.ca), port=port)["cpu_ns_per_op"]
        )


def resident_bytes(server: Server) -> int:
    return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@dataclass(frozen=True)
class Pause:
    """A probing client's longest wait during the load, less the machine's own noise.

    The noise is the longest wait during as many requests that only overwrite a few keys.
    """

    unit: ClassVar[str] = "ms"
    needs_fresh_server: ClassVar[bool] = True
    load: Load

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float:
        # Two short pipelines keep the server busy without making the probe queue behind them.
        load = replace(self.load, connections=2, depth=100)
        noise, pause = (rig.run(server, each, "--probe")["probe_max_us"] for each in (replace(load, keys=1000), load))
        return max(float(pause - noise), 0) / 1000


@dataclass(frozen=True)
class MassExpiry:
    """Keys that all expire in one millisecond: how long they take to go, or a probing client's longest wait."""

    unit: ClassVar[str] = "ms"
    needs_fresh_server: ClassVar[bool] = True
    keys: int
    reports_wait: bool

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float:
        deadline = time.time() + 1 + rig.scaled(self.keys) / 400_000
        rig.run(server, fill(f"SET key:{{k}} {{v}} PXAT {round(deadline * 1000)}", self.keys))
        if time.time() > deadline:
            raise RuntimeError("the keys expired before all were written")
        time.sleep(deadline - time.time())
        with server.connect() as connection:
            longest, size = 0.0, b""
            while size != b"0":
                asked = time.perf_counter()
                size = connection.call("DBSIZE").text
                longest = max(longest, time.perf_counter() - asked)
        return 1000 * (longest if self.reports_wait else time.time() - deadline)


@dataclass(frozen=True)
class Misses:
    """The share of reads that miss in a full cache, with `maxmemory` adjusted until its process is `resident` bytes."""

    unit: ClassVar[str] = "% of reads"
    needs_fresh_server: ClassVar[bool] = True
    resident: int

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float:
        template = "GET key:{k} ; SET key:{s} {v} NX"
        load = Load(template, 1_500_000, keys=20_000_000, value_size=100, flags=["--zipf"], may_miss=True)
        with server.connect() as connection:
            limit = self.resident // 3
            for seed in range(4):
                connection.ok("CONFIG", "SET", "maxmemory", limit)
                rig.run(server, load, "--seed", 10 * repeat + seed)
                # It stays a little short, since memory that has once been resident may remain so.
                limit += min((self.resident - resident_bytes(server)) * 4 // 5, limit)
            connection.ok("CONFIG", "RESETSTAT")
            rig.run(server, load, "--seed", 10 * repeat + 9)
            stats = connection.fields("INFO", "stats")
        return 100 * int(stats["keyspace_misses"]) / (int(stats["keyspace_misses"]) + int(stats["keyspace_hits"]))


@dataclass(frozen=True)
class FullSync:
    """The time from REPLICAOF until a replica on the other core has every key."""

    unit: ClassVar[str] = "s"
    needs_fresh_server: ClassVar[bool] = False

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float:
        with (
            Server(server.product, *server.directives, launcher=pinned(rig.client_core)) as replica,
            replica.connect() as to_replica,
            server.connect() as to_primary,
        ):
            keys, started = to_primary.call("DBSIZE"), time.monotonic()
            to_replica.ok("REPLICAOF", *server.address)

            def synced() -> bool:
                link = to_replica.fields("INFO", "replication").get("master_link_status")
                return link == "up" and to_replica.call("DBSIZE") == keys

            wait_until("the replica is in sync", synced, SLOW_SECONDS)
            return time.monotonic() - started


@contextmanager
def cluster_replica(rig: Rig, server: Server) -> Iterator[Server]:
    """A replica of a one-node cluster, on the other core. Ours is synchronous, and a peer's is not."""
    with (
        Server(server.product, *server.directives, launcher=pinned(rig.client_core)) as replica,
        replica.connect() as to_replica,
        server.connect() as to_primary,
    ):
        primary_id = to_primary.call("CLUSTER", "MYID").text
        to_replica.ok("CLUSTER", "MEET", *server.address)
        wait_until("the nodes have met", lambda: to_replica.call("CLUSTER", "REPLICATE", primary_id).text == b"OK")

        def synced() -> bool:
            return (
                to_replica.fields("INFO", "replication").get("master_link_status") == "up"
                and to_replica.fields("INFO", "persistence")["aof_rewrite_in_progress"] == "0"
                and to_primary.fields("CLUSTER", "INFO").get("cluster_shard_in_sync", "2") == "2"
            )

        wait_until("the replica is in sync", synced, SLOW_SECONDS)
        yield replica
        if "voting it out" in server.output():
            raise RuntimeError("the replica fell out of sync, so the writes were not all synchronous")


def cpu_nanoseconds(server: Server) -> int:
    threads = Path(f"/proc/{server.process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)


@dataclass(frozen=True)
class ReplicatedCpu:
    """The CPU time of a primary and its replica together, for each request."""

    unit: ClassVar[str] = "ns/request"
    needs_fresh_server: ClassVar[bool] = True
    load: Load

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float:
        with cluster_replica(rig, server) as replica, server.connect() as connection:
            before = cpu_nanoseconds(replica)
            report = rig.run(server, self.load, "--seed", repeat)
            connection.ok("SET", "last", "write")
            connection.call("WAIT", 1, 0)
            return float(report["cpu_ns_per_op"] + (cpu_nanoseconds(replica) - before) / report["ops"])


@dataclass(frozen=True)
class ReplicatedLatency:
    """The median time that a lone client waits for a SET, and for the WAIT after it if there is one."""

    unit: ClassVar[str] = "us"
    needs_fresh_server: ClassVar[bool] = True
    waits: bool

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float:
        with cluster_replica(rig, server), server.connect() as connection:

            def timed(number: int) -> float:
                started = time.perf_counter()
                connection.ok("SET", f"key:{number:012}", "v" * 32)
                if self.waits:
                    connection.call("WAIT", 1, 0)
                return time.perf_counter() - started

            return median(map(timed, range(rig.scaled(10_000)))) * 1e6
