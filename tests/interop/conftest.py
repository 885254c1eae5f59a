"""Fixtures for the tests that need Redis, Valkey or a Python client. `servers.py` says how the programs are found."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from servers import Product, Server

Start = Callable[..., Server]


@pytest.fixture
def start() -> Iterator[Start]:
    """`start("slotwise", "--cluster-enabled", "yes")` gives a running server that ends with the test."""
    with ExitStack() as stack:

        def start_server(product: Product, *directives: str | int | Path) -> Server:
            server = stack.enter_context(Server(product, *directives))
            # pytest shows this only when the test has failed.
            stack.callback(lambda: print(f"--- {product} on port {server.port} ---\n{server.output()}"))
            return server

        yield start_server


@pytest.fixture
def slotwise(start: Start) -> Server:
    return start("slotwise")


@pytest.fixture
def redis_server(start: Start) -> Server:
    return start("redis")


@pytest.fixture
def valkey_server(start: Start) -> Server:
    return start("valkey")
