"""A node under a container's memory limit refuses what does not fit, and is not killed by the kernel."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import pytest

from containers import Deployment, has_engine, libraries
from servers import Server, slotwise_binary, wait_until
from wire import OK, Connection, Reply, encode

pytestmark = pytest.mark.skipif(not has_engine(), reason="there is no Docker engine")

MB = 1 << 20
NO_FILES = ("--appendonly", "no", "--save", "")


@contextmanager
def contained(megabytes: int, *directives: str) -> Iterator[Server]:
    docker, program = Deployment(), slotwise_binary()
    with docker.cleanup:
        docker.make_image("node", {path: path for path in libraries(program)})
        server = Server("slotwise", *directives)
        mounts = (word for path in (program, server.dir) for word in ("--volume", f"{path}:{path}"))
        limits = ("--memory", f"{megabytes}m", "--memory-swap", f"{megabytes}m")
        options = (*limits, "--user", f"{os.getuid()}", "--network", "host", *mounts)
        server.launcher = ("docker", "run", "--name", docker.name, *options, f"{docker.name}-node")
        remove = partial(docker.run, "docker", "rm", "--force", docker.name)
        docker.cleanup.callback(remove)
        with server:
            # The node must stop writing before its folder goes.
            server.cleanup.callback(remove)
            yield server
            with server.connect() as client:
                client.ok("FLUSHALL")
                wait_until("there is room", lambda: client.call("SET", "after", 1) == OK)


def is_refusal(reply: Reply) -> bool:
    return reply.kind == "-" and b"OOM" in reply.text


def fill(client: Connection) -> int:
    return next(key for key in range(5000) if client.call("SET", key, b"x" * 100_000) != OK)


def stall_a_copy(replica: Connection) -> None:
    """A copy that nobody reads keeps the data that is deleted later, which `maxmemory` does not count."""
    replica.ok("REPLCONF", "capa", "eof")
    assert replica.call("PSYNC", "?", -1).text.startswith(b"FULLRESYNC")


def at_once(count: int, work: Callable[[int], int]) -> int:
    with ThreadPoolExecutor(count) as threads:
        return sum(threads.map(work, range(count)))


def test_data_that_a_copy_keeps():
    with contained(256, *NO_FILES) as server, server.connect() as client, server.connect() as replica:
        assert fill(client) > 1500
        assert b"memory" in client.call("EVAL", "local s = 'x' while true do s = s .. s end", 0).text
        stall_a_copy(replica)
        client.ok("FLUSHALL")
        assert fill(client) < 1000
        client.call("CLIENT", "KILL", "TYPE", "replica")


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
@pytest.mark.parametrize(("clients", "megabytes", "rounds"), [(4, 20, 15), (2, 45, 10), (150, 2, 4)])
def test_long_values_during_saves(policy, clients, megabytes, rounds):
    value = b"x" * (megabytes * MB)

    def write(number: int) -> int:
        stored = 0
        for turn in range(rounds):
            # The last resort is to close a client.
            with suppress(ConnectionError), server.connect() as client:
                client.call("BGSAVE")
                reply = client.call("SET", f"{number}:{turn % 4}", value)
                assert reply == OK or is_refusal(reply)
                stored += reply == OK
                if turn % 3 == 2:
                    client.call("DEL", f"{number}:{turn % 4}")
        return stored

    with contained(400, "--maxmemory-policy", policy) as server:
        assert at_once(clients, write) * megabytes >= 200


@pytest.mark.parametrize(
    ("words", "under"),
    [
        (lambda size: ("SETRANGE", "a", size, "x"), b"%d" % (50 * MB + 1)),
        (lambda size: ("SETBIT", "a", 8 * size, 1), b"0"),
        (lambda size: ("BITFIELD", "a", "SET", "u8", 8 * size, 1), b""),
    ],
    ids=["setrange", "setbit", "bitfield"],
)
def test_a_short_request_for_a_long_string(words, under):
    with contained(256) as server, server.connect() as client:
        assert is_refusal(client.call(*words(500 * MB)))
        assert client.call("EXISTS", "a").text == b"0"
        assert client.call(*words(50 * MB)).text == under


def test_a_string_that_must_move_to_grow():
    with contained(256) as server, server.connect() as client:
        assert client.call("SETRANGE", "a", 128 * MB - 1, "x").kind == ":"
        assert client.call("APPEND", "a", "y").text == b"%d" % (128 * MB + 1)
        assert client.call("GETRANGE", "a", -3, -1).text == b"\0xy"


def test_long_values_for_replicas_that_do_not_read():
    with contained(400, *NO_FILES) as server, server.connect() as client, ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(server.connect()).send(("SYNC",))
        wait_until("they are fed", lambda: "".join(client.fields("INFO").values()).count("state=online") == 3)
        replies = [client.call("SET", "a", b"x" * (30 * MB)) for _ in range(8)]
        assert replies[0] == OK
        assert is_refusal(replies[-1])
        client.call("CLIENT", "KILL", "TYPE", "replica")


def test_nothing_is_evicted_for_a_write_that_could_never_fit():
    directives = ("--maxmemory-policy", "allkeys-lru", "--maxmemory-clients", "0")
    with contained(256, *directives) as server, server.connect() as client:
        for key in range(600):
            client.ok("SET", key, b"x" * 100_000)
        assert is_refusal(client.call("SET", "long", b"x" * (90 * MB)))
        assert client.call("DBSIZE").text == b"600"


def test_a_pipeline_that_outruns_freeing():
    with contained(256) as server, server.connect() as client:
        client.send(*[("SETRANGE", "a", MB + 100_000, "x"), ("DEL", "a")] * 500)
        assert all(client.read().kind == ":" for _ in range(1000))


def test_a_transaction_whose_commands_fit_only_one_by_one():
    with contained(256) as server, server.connect() as client:

        def outcome(count: int) -> Reply:
            client.send(("MULTI",), *[("SET", f"new:{key}", b"x" * 60_000) for key in range(count)], ("EXEC",))
            *queued, last = (client.read() for _ in range(count + 2))
            assert all(reply.kind == "+" for reply in queued)
            return last

        for key in range(1150):
            client.ok("SET", key, b"x" * 100_000)
        assert is_refusal(outcome(900))
        assert len(outcome(200).items) == 200


def test_long_replies_from_a_full_node():
    with contained(256) as server, server.connect() as client, ExitStack() as stack:
        client.call("HSET", "h", "f", b"x" * MB)
        fill(client)
        assert len(client.call("HMGET", "h", *["f"] * 3).items) == 3
        for count in (20, 30, 40, 60):
            for _ in range(10):
                stack.enter_context(server.connect()).socket.sendall(encode(["HMGET", "h", *["f"] * count]))
        wait_until("some are closed", lambda: client.fields("INFO", "stats")["evicted_clients"] != "0")
