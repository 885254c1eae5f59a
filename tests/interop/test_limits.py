"""Each limit, just under and far over. Meanwhile another client is served, and memory stays under a cap."""

import resource
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from routed import Router, cluster
from servers import HOST, Server, reserve_ports, wait_until
from wire import OK, Connection, encode

MB = 1 << 20
MEMORY_CAP = 400 * MB
# Generous, for a debug build on a busy machine. Without its limit, each case would take minutes or all memory.
LONGEST_WAIT = 15


@contextmanager
def watched(server: Server, password: str | None = None) -> Iterator[Server]:
    """Runs a server with a bystander, who must get every reply."""
    with server, Connection(server.address, LONGEST_WAIT) as bystander:
        if password:
            bystander.ok("AUTH", password)
        replies, stop = [], threading.Event()

        def ping() -> None:
            while not stop.wait(0.02):
                replies.append(None)
                replies[-1] = bystander.call("PING").text

        thread = threading.Thread(target=ping)
        thread.start()
        try:
            yield server
        finally:
            stop.set()
            thread.join()
        assert {*replies, bystander.call("PING").text} == {b"PONG"}
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        assert int(status.split("VmHWM:")[1].split()[0]) * 1024 < MEMORY_CAP


def node(directives: str = "", **options) -> Server:
    return Server("slotwise", "--appendonly", "no", "--save", "", *directives.split(), **options)


def await_hang_up(client: Connection, head: bytes, filler: bytes = b"") -> None:
    """Sends `head` and up to 2 GB of `filler`, and reads what comes. It times out unless the server hangs up."""
    with suppress(ConnectionError):
        client.socket.sendall(head)
        for _ in range(2048 * MB // len(filler) if filler else 0):
            client.socket.sendall(filler)
        while client.input.read1(MB):
            pass


@pytest.fixture(scope="module")
def nodes() -> Iterator[list[Server]]:
    with cluster("slotwise") as members:
        yield members


@pytest.mark.parametrize("kind", ["node", "router"])
def test_maxclients(kind, nodes):
    server = node("--maxclients 20") if kind == "node" else Router(nodes, "--maxclients", "20", "--threads", "1")
    with watched(server), ExitStack() as stack:
        assert all(stack.enter_context(server.connect()).call("PING").text == b"PONG" for _ in range(19))
        for _ in range(300):
            with server.connect() as extra:
                assert extra.read().text == b"ERR max number of clients reached"


@pytest.mark.parametrize("kind", ["node", "router"])
def test_request_size(kind, nodes):
    server = node("--proto-max-bulk-len 2mb") if kind == "node" else Router(nodes, "--client-buffer-limit", "2")
    with watched(server):
        with server.connect() as client:
            client.ok("SET", "a", b"x" * (2 * MB - 100))
            client.socket.sendall(b"*2\r\n$4\r\nECHO\r\n$2000000000\r\n")
            assert client.read().text == b"ERR Protocol error: invalid bulk length"
        with server.connect() as client:
            await_hang_up(client, b"ECHO ", b"x" * MB)


@pytest.mark.parametrize("kind", ["node", "router"])
@pytest.mark.parametrize("head", [b"*2000000000\r\n", encode(["BLPOP", "none", 0]), encode(["MULTI"])])
def test_query_buffer(kind, head, nodes):
    server = node("--client-query-buffer-limit 4mb") if kind == "node" else Router(nodes, "--client-buffer-limit", "4")
    request = encode(["SET", "a", b"x" * 100_000])
    with watched(server), server.connect() as client:
        assert client.call("EXISTS", *[b"k" * 100_000] * 38).text == b"0"
        if kind == "router" and b"MULTI" in head:
            client.socket.sendall(head + request * 1000 + encode(["EXEC"]))
            assert [client.read() for _ in range(1002)][-1].text.startswith(b"EXECABORT")
        else:
            await_hang_up(client, head, request[4:] if head.startswith(b"*2000") else request)


def test_before_login():
    with watched(node("--requirepass pw"), "pw") as server:
        with server.connect() as client:
            assert client.call("AUTH", b"x" * 16384).text.startswith(b"WRONGPASS")
        for head in (b"*2\r\n$4\r\nAUTH\r\n$500000000\r\n", b"*1000000\r\n"):
            with server.connect() as client:
                client.socket.sendall(head)
                assert client.read().text.startswith(b"ERR Protocol error: unauthenticated")


def test_a_subscriber_that_does_not_read():
    with watched(node("--client-output-buffer-limit pubsub 8mb 0 0")) as server, ExitStack() as stack:
        listener, publisher = (stack.enter_context(server.connect()) for _ in range(2))
        listener.call("SUBSCRIBE", "news")
        assert [publisher.call("PUBLISH", "news", b"x" * MB).text for _ in range(7)] == [b"1"] * 7
        assert all(len(listener.read().items[2].text) == MB for _ in range(7))
        assert [publisher.call("PUBLISH", "news", b"x" * MB).text for _ in range(100)][-1] == b"0"
        assert "passed the output buffer limit" in server.output()


@pytest.mark.parametrize(
    "requests",
    [
        [("MGET", *["a"] * 100_000)],
        [("HMGET", "h", *["f"] * 100_000)],
        [("MULTI",), *[("GET", "a")] * 5000, ("EXEC",)],
        [("GET", "a")] * 5000,
        [("EVAL", "local t, v = {}, redis.call('get', 'a') for i = 1, 1e5 do t[i] = v end return t", 0)],
    ],
    ids=["mget", "hmget", "exec", "pipeline", "script"],
)
def test_the_memory_of_one_client(requests):
    with watched(node("--maxmemory-clients 64mb")) as server, server.connect() as client:
        client.ok("SET", "a", b"x" * MB)
        client.call("HSET", "h", "f", b"x" * MB)
        assert len(client.call("MGET", *["a"] * 30).items) == 30
        client.send(*requests)
        wait_until("it is closed", lambda: "passed maxmemory-clients" in server.output(), LONGEST_WAIT)


@pytest.mark.parametrize("kind", ["node", "router"])
def test_the_memory_of_many_clients(kind, nodes):
    server = node("--maxmemory-clients 32mb") if kind == "node" else Router(nodes, "--maxmemory-clients", "48")
    half_a_request = b"*2\r\n$4\r\nECHO\r\n$99000000\r\n" + b"x" * 8 * MB
    with watched(server), ExitStack() as stack:
        with server.connect() as client:
            assert len(client.call("ECHO", b"x" * 8 * MB).text) == 8 * MB
        for _ in range(60):
            with suppress(ConnectionError):
                stack.enter_context(server.connect()).socket.sendall(half_a_request)
        wait_until("most are closed", lambda: server.output().count("closing") >= 30)


@pytest.mark.parametrize("kind", ["node", "router"])
def test_idle_timeout(kind, nodes):
    server = node("--timeout 1") if kind == "node" else Router(nodes, "--idle-timeout", "1")
    with watched(server), server.connect() as idle, server.connect() as listener, server.connect() as waiter:
        listener.call("SUBSCRIBE", "news")
        waiter.send(("BLPOP", "none", 2))
        started = time.monotonic()
        idle.call("PING")
        await_hang_up(idle, b"")
        assert time.monotonic() - started >= 0.9
        assert waiter.read().kind == "*nil"
        assert listener.call("PING").kind == "*"


@pytest.mark.parametrize(
    ("script", "under", "over", "error"),
    [
        ("local t = {} for i = 1, ARGV[1] + 0 do t[i] = ('x'):rep(2^20) .. i end", 20, 10**6, b"memory"),
        ("local function f(n) return n > 0 and 1 + f(n - 1) or 0 end f(ARGV[1] + 0)", 5000, 10**9, b"stack overflow"),
        ("cjson.decode(('['):rep(ARGV[1]) .. (']'):rep(ARGV[1]))", 1000, 10**6, b"nested"),
        ("local t = {} for i = 1, ARGV[1] do t[i] = 'a' end redis.call('mget', unpack(t))", 15, 5000, b"lua-memory"),
    ],
)
def test_scripts(script, under, over, error):
    with watched(node("--lua-memory-limit 64mb")) as server, server.connect() as client:
        client.ok("SET", "a", b"x" * MB)
        assert client.call("EVAL", script, 0, under).kind != "-"
        assert error in client.call("EVAL", script, 0, over).text


def test_patterns_and_counts():
    text = b"a" * 200_000
    with watched(node()) as server, server.connect() as client:
        client.ok("MSET", text, 1, "left", text, "right", text, "short", "a" * 1000)
        client.call("SADD", "set", text)
        client.call("SADD", "small", "a")
        assert len(client.call("KEYS", b"*" + b"a" * 50).items) == 1
        for pattern in (b"*" + text[:100_000] + b"b", b"*[" + b"b" * 100_000 + b"]"):
            for words in (("KEYS",), ("SCAN", 0, "COUNT", 100, "MATCH"), ("SSCAN", "set", 0, "MATCH")):
                assert client.call(*words, pattern).text == b"ERR the pattern takes too long to match"
        assert client.call("KEYS", "a*" * 30 + "b").items == ()
        assert client.call("LCS", "short", "short", "LEN").text == b"1000"
        assert b"LCS" in client.call("LCS", "left", "right").text
        assert len(client.call("SRANDMEMBER", "small", -100_000).items) == 100_000
        assert client.call("SRANDMEMBER", "small", -(2**62)).kind == "-"


def test_running_out_of_descriptors():
    with watched(node(launcher=("prlimit", "--nofile=64"))) as server:
        with ExitStack() as stack:
            clients = [stack.enter_context(server.connect()) for _ in range(200)]
            clients[0].ok("SET", "a", "b")
            assert clients[0].call("SAVE").kind in "+-"
        with server.connect() as client:
            client.ok("SAVE")
            assert client.call("GET", "a").text == b"b"


def test_strangers_on_the_bus():
    with watched(node("--cluster-enabled yes --cluster-secret s")) as server:
        bus = (server.address[0], server.port + 10_000)
        with Connection(bus, LONGEST_WAIT) as silent, Connection(bus, LONGEST_WAIT) as loud:
            await_hang_up(loud, b"", b"\xff" * MB)
            await_hang_up(silent, b"")


def test_a_replica_that_does_not_read():
    limits = "--repl-backlog-size 1mb --client-output-buffer-limit replica 16mb 0 0"
    with watched(node(limits)) as server, server.connect() as replica, server.connect() as client:

        def replicas_after(megabytes: int) -> list[str]:
            for _ in range(megabytes):
                client.ok("SET", "a", b"x" * MB)
            return [value for name, value in client.fields("INFO", "replication").items() if name == "slave0"]

        replica.send(("SYNC",))
        wait_until("it has its copy", lambda: "state=online" in "".join(replicas_after(0)))
        assert replicas_after(15)
        replicas_after(500)
        wait_until("it is closed", lambda: not replicas_after(0))


def test_users_of_the_whole_cluster():
    def share(name: str, patterns: int) -> bytes:
        return client.call("ACL", "SHARE", name, *(f"~{number:01000}" for number in range(patterns))).text

    with watched(node("--cluster-enabled yes")) as server, server.connect() as client:
        assert b"limit of 1 MB" in share("far-over", 4000)
        assert share("just-under", 1000) == b"OK"
        assert client.call("ACL", "GETUSER", "far-over").items == ()


def test_the_metrics_port():
    with ExitStack() as stack:
        address = (HOST, reserve_ports(stack))
        stack.enter_context(watched(node(f"--metrics-port {address[1]}")))
        with Connection(address, LONGEST_WAIT) as loud:
            await_hang_up(loud, b"GET /metrics HTTP/1.1\r\nPadding: ", b"x" * MB)
        *_, last = [stack.enter_context(Connection(address, LONGEST_WAIT)) for _ in range(300)]
        last.socket.sendall(b"GET /livez HTTP/1.1\r\nPadding: " + b"x" * 16_000 + b"\r\n\r\n")
        assert last.input.readline() == b"HTTP/1.1 200 OK\r\n"


def test_a_node_holds_ten_thousand_clients():
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))
    with watched(node("--tcp-backlog 4096")) as server, ExitStack() as stack:
        clients = [stack.enter_context(server.connect()) for _ in range(9999)]
        for number, client in enumerate(clients):
            client.send(("SET", number, number))
        assert all(client.read() == OK for client in clients)
        assert clients[0].fields("INFO")["connected_clients"] == "10000"
