"""TLS, Unix sockets, and the secret of the bus."""

import os
import random
import socket
import ssl
import subprocess
from contextlib import ExitStack

import pytest

from conftest import Start
from routed import Router, cluster, redis_cli
from secured import Authority, TlsServer
from servers import HOST, Server, reserve_ports, slotwise_binary, wait_until
from wire import Connection


@pytest.fixture
def authority(tmp_path) -> Authority:
    return Authority(tmp_path / "ours")


def is_served(address, context) -> bool:
    try:
        with Connection(address, tls=context) as client:
            return client.call("PING").text == b"PONG"
    except (OSError, ValueError):
        return False


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_values_of_any_size_cross_tls_to_a_client_that_reads_late(authority, version):
    rng = random.Random(1)
    values = [rng.randbytes(int(10 ** rng.uniform(0, 6.5))) for _ in range(100)]
    with TlsServer("slotwise", authority) as node:
        node.context.maximum_version = version
        with node.connect() as client:
            client.send(*[("ECHO", value) for value in values], ("QUIT",))
            assert [client.read().text for _ in values] == values
            assert client.read().text == b"OK"


@pytest.mark.parametrize(("mode", "admitted"), [("yes", "ours"), ("optional", "ours none"), ("no", "ours none other")])
def test_clients_certificates_are_checked(authority, tmp_path, mode, admitted):
    shown = {"ours": authority, "none": None, "other": Authority(tmp_path / "other")}
    with TlsServer("slotwise", authority, "--tls-auth-clients", mode) as node:
        assert [
            name for name, it in shown.items() if is_served(node.address, authority.context(it))
        ] == admitted.split()
        assert not is_served(node.address, None)


def test_a_self_signed_certificate_can_be_its_own_authority(authority):
    authority.cert, authority.key = authority.ca, authority.ca_key
    with TlsServer("slotwise", authority) as node:
        assert redis_cli("-p", node.port, *authority.cli_options(), "PING") == "PONG\n"


def test_certificates_reload_and_a_bad_one_changes_nothing(authority):
    def name() -> str:
        with node.connect() as client:
            return client.socket.getpeercert()["subject"][0][0][1]

    with TlsServer("slotwise", authority) as node, node.connect() as client:
        assert b"no certificate" in client.call("CONFIG", "SET", "tls-cert-file", str(authority.key)).text
        assert b"with its key" in client.call("CONFIG", "SET", "tls-key-file", str(authority.ca_key)).text
        authority.key.write_text("")
        wait_until("it complains", lambda: "keeping the old TLS certificates" in node.output())
        assert name() == "first"
        authority.issue("second")
        wait_until("the new certificate is shown", lambda: name() == "second")
        authority.issue("third")
        client.ok("CONFIG", "SET", "tls-cert-file", str(authority.cert))
        assert name() == "third"


@pytest.mark.parametrize("products", [("slotwise", "slotwise"), ("redis", "slotwise"), ("slotwise", "redis")])
def test_replication_runs_over_tls(authority, products):
    directives = ("--tls-replication", "yes", "--repl-diskless-sync-delay", 0, "--masterauth", "pw")
    with ExitStack() as stack:
        primary, replica = (stack.enter_context(TlsServer(it, authority, *directives)) for it in products)
        writer, reader = stack.enter_context(primary.connect()), stack.enter_context(replica.connect())
        writer.ok("CONFIG", "SET", "requirepass", "pw")
        before, after = os.urandom(3_000_000), os.urandom(3_000_000)
        writer.ok("SET", "before", before)
        reader.ok("REPLICAOF", HOST, primary.port)
        wait_until("it has the copy", lambda: reader.call("GET", "before").text == before)
        writer.ok("SET", "after", after)
        wait_until("it follows", lambda: reader.call("GET", "after").text == after)


@pytest.mark.parametrize("secret", ["wrong", ""])
def test_a_node_with_another_secret_is_refused_and_both_logs_say_why(start: Start, secret):
    member = start("slotwise", "--cluster-enabled", "yes", "--cluster-secret", "right")
    stranger = start("slotwise", "--cluster-enabled", "yes", "--cluster-secret", secret)
    redis_cli("-p", stranger.port, "CLUSTER", "MEET", HOST, member.port)
    for node in (member, stranger):
        wait_until("it says why", lambda node=node: "its cluster-secret" in node.output())
        assert len(redis_cli("-p", node.port, "CLUSTER", "NODES").strip().splitlines()) == 1
        assert "right" not in node.output()
    redis_cli("-p", stranger.port, "CONFIG", "SET", "cluster-secret", "right")
    redis_cli("-p", stranger.port, "CLUSTER", "MEET", HOST, member.port)
    wait_until("it joins", lambda: "known_nodes:2" in redis_cli("-p", member.port, "CLUSTER", "INFO"))


@pytest.mark.parametrize(
    ("directives", "starts"),
    [
        ("", False),
        ("--protected-mode no", True),
        ("--protected-mode no --user default on >pw +@all", False),
        ("--cluster-secret s", True),
        ("--requirepass s", True),
    ],
)
def test_a_bus_beyond_loopback_needs_a_secret(directives, starts):
    # In a network namespace of its own, the wildcard reaches nothing.
    words = ["--cluster-enabled", "yes", "--bind", "0.0.0.0", *directives.split()]
    node = Server("slotwise", *words, launcher=("unshare", "--map-root-user", "--net"))
    node.answers = lambda: node.process.poll() is not None or "Ready to accept" in node.output()
    with node:
        assert ("it has no secret" in node.output(), node.process.poll() is None) == (not starts, starts)


def test_secrets_come_from_the_environment_and_files_are_private(start: Start, monkeypatch):
    monkeypatch.setenv("SLOTWISE_REQUIREPASS", "s3cret")
    node = start("slotwise", "--cluster-enabled", "yes")
    with node.connect() as client:
        assert client.call("PING").text.startswith(b"NOAUTH")
        client.ok("AUTH", "s3cret")
        client.ok("SAVE")
    files = [file for file in node.dir.rglob("*") if file.name != "output.log"]
    assert {"nodes.conf", "dump.rdb", "appendonlydir"} <= {file.name for file in files}
    assert [file for file in files if file.stat().st_mode & 0o077] == []


def test_node_and_router_serve_a_unix_socket_and_ipv6(start: Start, tmp_path):
    paths = [str(tmp_path / name) for name in ("node", "router")]
    node = start("slotwise", "--unixsocket", paths[0], "--unixsocketperm", 770)
    with cluster("slotwise") as nodes, Router(nodes, "--unixsocket", paths[1], "--bind", f"{HOST},::1") as router:
        for server, path in zip((node, router), paths, strict=True):
            assert redis_cli("-s", path, "SET", "a", "b") == "OK\n"
            assert redis_cli("-h", "::1", "-p", server.port, "GET", "a") == "b\n"
    assert "flags=U" in redis_cli("-s", paths[0], "CLIENT", "INFO")
    assert os.stat(paths[0]).st_mode & 0o777 == 0o770
    second = [slotwise_binary(), "node", "--port", "0", "--unixsocket", paths[0], "--dir", tmp_path]
    assert b"cannot listen on unixsocket" in subprocess.run(second, capture_output=True, timeout=30).stderr
    node.kill()
    node.start()
    assert redis_cli("-s", paths[0], "GET", "a") == "b\n"
    node.stop()
    assert not os.path.exists(paths[0])


def test_a_port_changes_while_the_node_runs_or_nothing_does(slotwise: Server):
    with ExitStack() as stack:
        port, client = reserve_ports(stack), stack.enter_context(slotwise.connect())
        with socket.create_server((HOST, port)):
            assert b"Unable to listen" in client.call("CONFIG", "SET", "timeout", 9, "port", port).text
        assert redis_cli("-p", slotwise.port, "CONFIG", "GET", "timeout").split() == ["timeout", "0"]
        client.ok("CONFIG", "SET", "port", port)
        assert is_served((HOST, port), None)
        assert not is_served(slotwise.address, None)


def test_the_cli_says_when_a_port_expects_tls(authority):
    with TlsServer("slotwise", authority) as node:
        ready = [str(slotwise_binary()), "ready", f"{HOST}:{node.port}"]
        assert "expects TLS" in subprocess.run(ready, capture_output=True, text=True, check=False).stderr
        subprocess.run([*ready, *authority.cli_options()], check=True)
