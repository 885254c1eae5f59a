"""The kinds of measurement. Each runs on one server at a time and gives a number for which less is better."""

import json
import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Protocol

from servers import Server, wait_until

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

    def run(self, server: Server, load: Load, *flags: str | int) -> dict[str, Any]:
        options = {
            **{"port": server.port, "pid": server.process.pid, "connections": load.connections, "depth": load.depth},
            **{"requests": self.scaled(load.requests), "keys": self.scaled(load.keys)},
            **{"range": load.range, "value-size": load.value_size},
        }
        command = [
            *pinned(self.client_core),
            str(self.loadgen),
            *(f"--{name}={value}" for name, value in options.items()),
        ]
        command += [*map(str, flags), *["--in-order"] * load.in_order, load.template]
        report: dict[str, Any] = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        # A server that refuses the requests, or finds nothing, would look fast.
        if report["errors"] or report["nils"] > report["ops"] / 100:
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
class Overhead:
    """The growth of resident memory for each key, less its payload."""

    unit: ClassVar[str] = "bytes/key"
    needs_fresh_server: ClassVar[bool] = True
    load: Load
    payload_bytes: int

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float:
        before = resident_bytes(server)
        rig.run(server, self.load)
        return (resident_bytes(server) - before) / rig.scaled(self.load.keys) - self.payload_bytes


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
