"""Starts Slotwise, Redis and Valkey on free loopback ports.

REDIS_BIN and VALKEY_BIN name the folders that hold the peers' programs (`.ci/install peers` prints both).
SLOTWISE_BIN names our binary; without it, cargo makes a fresh debug build.
"""

import json
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, Self

from wire import PATIENCE_SECONDS, Connection

Product = Literal["slotwise", "redis", "valkey"]

ROOT = Path(__file__).resolve().parents[2]
HOST = "127.0.0.1"
BUS_PORT_OFFSET = 10_000
# These and their bus ports do not overlap, and lie below the ports that the kernel gives to outgoing connections.
CANDIDATE_PORTS = range(11_000, 21_000)


def wait_until(what: str, condition: Callable[[], object], seconds: float = PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.01)


def build(binary: str, *flags: str) -> Path:
    """Builds a binary of the workspace and gives its path."""
    command = ["cargo", "build", "--workspace", "--bin", binary, "--message-format", "json-render-diagnostics", *flags]
    lines = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return Path([path for line in lines if (path := json.loads(line).get("executable"))][-1])


@cache
def slotwise_binary() -> Path:
    return Path(given).resolve() if (given := os.environ.get("SLOTWISE_BIN")) else build("slotwise")


def peer_program(name: str) -> Path:
    """Finds a program such as `redis-cli` or `valkey-server`."""
    variable = f"{name.split('-')[0].upper()}_BIN"
    if variable not in os.environ:
        raise RuntimeError(f'{variable} is not set: run eval "$(.ci/install peers)"')
    return Path(os.environ[variable]).resolve() / name


def reserve_ports(until_closed: ExitStack, count: int = 1) -> int:
    """Gives the first of `count` consecutive free ports, whose bus ports are free too.

    Holding a UDP port stands for a claim on the TCP port of that number, as it does in `tests/src/ports.rs`.
    """
    for first in random.SystemRandom().sample(CANDIDATE_PORTS[:-count], 1000):
        with suppress(OSError), ExitStack() as claims:
            for port in range(first, first + count):
                claims.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind((HOST, port))
                for probed in (port, port + BUS_PORT_OFFSET):
                    with socket.socket() as probe:
                        probe.bind((HOST, probed))
            until_closed.push(claims.pop_all())
            return first
    raise RuntimeError("no free loopback ports")


class Server:
    """One server with a port and a folder of its own. It runs for the length of a `with` block."""

    def __init__(self, product: Product, *directives: str | int | Path, launcher: Sequence[str] = ()) -> None:
        """A `Path` among the directives is a config file. `launcher`, such as `taskset`, goes before the program."""
        self.product, self.launcher = product, launcher
        self.config_file = [str(word) for word in directives if isinstance(word, Path)]
        self.directives = [str(word) for word in directives if not isinstance(word, Path)]
        self.cleanup = ExitStack()
        self.dir = Path(self.cleanup.enter_context(TemporaryDirectory(prefix=f"{product}-")))
        self.port = reserve_ports(self.cleanup)
        self.address = (HOST, self.port)

    def __enter__(self) -> Self:
        with self.cleanup:
            self.start()
            self.cleanup = self.cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def command(self) -> list[str]:
        if self.product == "slotwise":
            program = [str(slotwise_binary()), "node", *self.config_file]
        else:
            program = [str(peer_program(f"{self.product}-server")), *self.config_file, "--bind", HOST, "--save", ""]
        return [*program, "--port", str(self.port), "--dir", str(self.dir), *self.directives]

    def start(self) -> None:
        """Starts the server, or starts it again after `kill` or `stop`, and waits until it answers."""
        command = [*self.launcher, *self.command()]
        with (self.dir / "output.log").open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=self.dir, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        self.cleanup.callback(self.kill)
        wait_until(f"{self.product} answers", self.answers)

    def answers(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.product} exited with status {self.process.returncode}:\n{self.output()}")
        with suppress(OSError), self.connect() as connection:
            return not connection.call("PING").text.startswith(b"LOADING")
        return False

    def kill(self) -> None:
        """`kill -9`, for a peer's forked children too."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def stop(self) -> int:
        """Sends SIGTERM and gives the exit status."""
        self.process.terminate()
        return self.process.wait(PATIENCE_SECONDS)

    def connect(self) -> Connection:
        return Connection(self.address)

    def commands(self) -> set[str]:
        """The names of its commands and subcommands, such as `get` and `client|list`."""
        with self.connect() as connection:
            return {item.text.decode().lower() for item in connection.call("COMMAND", "LIST").items}

    def output(self) -> str:
        return (self.dir / "output.log").read_text(errors="replace")
