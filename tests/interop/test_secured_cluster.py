"""A cluster with users, settings of its own and mutual TLS, run through the admin CLI."""

import hmac
import json
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack

import pytest

from conftest import Start
from routed import cluster
from secured import Authority, TlsRouter, TlsServer
from servers import HOST, Server, slotwise_binary, wait_until
from wire import OK


def address(node: Server) -> str:
    return f"{HOST}:{node.port}"


def admin(verb: str, *words: str) -> dict:
    command = [str(slotwise_binary()), "cluster", verb, *words, "--yes", "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, timeout=120).stdout)


def ask(node: Server, *words: str) -> str:
    with node.connect() as connection:
        reply = connection.call(*words)
    return " ".join(item.text.decode() for item in reply.items or [reply])


@pytest.fixture
def nodes() -> Iterator[list[Server]]:
    with cluster("slotwise") as members:
        yield members


def test_users_and_settings_reach_nodes_that_were_down_or_join_later_and_last(nodes, start: Start):
    entry = address(nodes[0])
    assert len(admin("acl", entry, "set", "old", "on", ">pw")["reached"]) == 3
    nodes[2].kill()
    report = admin("acl", entry, "set", "app", "on", ">s3cret", "~app:*", "+@all", "-@dangerous", "-get")
    assert (len(report["reached"]), report["pending"]) == (2, [address(nodes[2])])
    assert "s3cret" not in str(report)
    admin("acl", entry, "delete", "old")
    admin("config", address(nodes[1]), "set", "timeout", "77", "slowlog-log-slower-than", "-1")
    assert "lock out" in admin("config", entry, "set", "requirepass", "x")["error"]
    nodes[2].start()
    newcomer = start("slotwise", "--cluster-enabled", "yes")
    ask(newcomer, "CLUSTER", "MEET", HOST, str(nodes[0].port))

    def agrees(node: Server) -> bool:
        users = ask(node, "ACL", "LIST")
        return "-@dangerous -get" in users and "old" not in users and "77" in ask(node, "CONFIG", "GET", "timeout")

    wait_until("all agree", lambda: all(map(agrees, [*nodes, newcomer])))
    for node in [*nodes, newcomer]:
        node.kill()
    newcomer.start()
    assert agrees(newcomer)
    assert [it["name"] for it in admin("acl", address(newcomer), "list")["shared"]] == ["app"]
    admin("config", address(newcomer), "unset", "timeout")
    newcomer.kill()
    newcomer.start()
    assert ask(newcomer, "CONFIG", "GET", "timeout", "slowlog-log*") == "timeout 0 slowlog-log-slower-than -1"


def test_what_cannot_be_shared_changes_nothing(nodes):
    entry = address(nodes[0])
    for words, cause in [
        (("config", entry, "set", "timeout", "5", "maxclients", "many"), "parsed"),
        (("config", entry, "set", "cluster-announce-ip", "10.0.0.1"), "its own value"),
        (("config", entry, "set", "dir", "/"), "protected"),
        (("acl", entry, "set", "ann", "+nosuch"), "Unknown command"),
        (("acl", entry, "set", "default", ">pw"), "cluster-secret"),
    ]:
        assert cause in admin(*words)["error"]
    with nodes[0].connect() as client:
        client.ok("ACL", "SETUSER", "ann", "on", "nopass", "+@all", "-config|set", "-acl|setuser")
        client.ok("AUTH", "ann", "")
        assert client.call("CONFIG", "SHARE", "timeout", 5).text.startswith(b"NOPERM")
        assert client.call("ACL", "SHARE", "ann", "+@all").text.startswith(b"NOPERM")
        assert client.call("CONFIG", "SHARED").items == ()
    assert ask(nodes[0], "CONFIG", "GET", "timeout") == "timeout 0"


def test_an_answer_to_one_challenge_logs_in_no_other_connection(start: Start):
    node = start("slotwise", "--cluster-enabled", "yes", "--requirepass", "pw", "--cluster-secret", "bus")
    with node.connect() as first, node.connect() as second:
        challenge = first.call("AUTH", "cluster node", "").text.split()[1]
        proof = hmac.digest(b"bus", b"login" + challenge, "sha256").hex()
        assert second.call("AUTH", "cluster node", proof).text.startswith(b"WRONGPASS")
        first.ok("AUTH", "cluster node", proof)
        assert first.call("ACL", "WHOAMI").text == b"(node)"


def test_mutual_tls_and_users_hold_through_a_failover_and_a_rebalance(tmp_path):
    authority, password = Authority(tmp_path / "ca"), tmp_path / "password"
    password.write_text("boss\r\n")
    login = [*authority.cli_options(), "--password-file", str(password)]
    directives = ("--cluster-enabled", "yes", "--tls-cluster", "yes", "--requirepass-file", str(password))
    with ExitStack() as stack:
        nodes = [stack.enter_context(TlsServer("slotwise", authority, *directives)) for _ in range(7)]
        entry = address(nodes[1])
        assert admin("create", *map(address, nodes[:6]), "--replicas", "1", *login)["changed"]
        assert (
            len(admin("acl", entry, "set", "app", "on", ">pw", "~app:*", "+@read", "+@write", *login)["reached"]) == 6
        )
        router = stack.enter_context(TlsRouter(nodes[:6], authority, "--password-file", str(password)))
        client = stack.enter_context(router.connect())
        client.ok("AUTH", "app", "pw")
        acknowledged, stop = [], threading.Event()

        def write() -> None:
            for first in range(0, 10**9, 10):
                client.send(*[("SET", f"app:{n}", n) for n in range(first, first + 10)])
                acknowledged.extend([n for n in range(first, first + 10) if client.read() == OK])
                if stop.wait(0.005):
                    return

        def flows() -> None:
            count = len(acknowledged)
            wait_until("writes flow", lambda: len(acknowledged) > count + 500)

        writer = threading.Thread(target=write)
        writer.start()
        stack.callback(writer.join)
        stack.callback(stop.set)
        flows()
        nodes[0].kill()
        wait_until("a replica takes over", lambda: admin("status", entry, *login).get("serving"))
        flows()
        nodes[0].start()
        wait_until("the cluster is whole", lambda: admin("check", entry, *login).get("problems") == [])
        assert admin("add-node", entry, address(nodes[6]), *login)["changed"]
        assert admin("move", entry, "--slots", "0-2000", "--to", address(nodes[6]), *login)["changed"]
        assert admin("rebalance", entry, *login)["changed"]
        flows()
        stop.set()
        writer.join()
        client.send(*[("GET", f"app:{n}") for n in acknowledged])
        assert [client.read().text for _ in acknowledged] == [b"%d" % n for n in acknowledged]
        assert client.call("GET", "other").text.startswith(b"NOPERM")
        with nodes[6].connect() as newest:
            newest.ok("AUTH", "boss")
            assert int(newest.call("DBSIZE").text) > len(acknowledged) / 8
        assert not any("boss" in server.output() for server in (*nodes, router))
