"""Walks the command table: nobody gets anything from a node or a router without the right to it."""

from collections.abc import Iterator
from contextlib import ExitStack

import pytest

from routed import Router, cluster
from servers import Server
from wire import Connection, Reply

KEY = "{a}secret"
KEY_SPECS = 8  # the position of that field in a COMMAND INFO entry


def as_dict(reply: Reply) -> dict[str, Reply]:
    return {name.text.decode(): value for name, value in zip(reply.items[::2], reply.items[1::2], strict=True)}


def shortest(argument: Reply) -> list[str]:
    """The fewest words for an argument of COMMAND DOCS, but with its key even if that is optional."""
    facts = as_dict(argument)
    kind, members = facts["type"].text, facts.get("arguments", Reply("*")).items
    is_optional = any(flag.text == b"optional" for flag in facts.get("flags", Reply("*")).items)
    if is_optional and (kind != b"key" or "token" in facts):
        return []
    token = [facts["token"].text.decode()] if "token" in facts else []
    inner = [word for member in (members[:1] if kind == b"oneof" else members) for word in shortest(member)]
    return token + (inner if members or kind == b"pure-token" else [KEY if kind == b"key" else "1"])


def requests(admin: Connection) -> Iterator[tuple[list[str], Reply]]:
    """A well-formed request for each command and subcommand, with its entry in COMMAND INFO."""
    for name in sorted(item.text.decode() for item in admin.call("COMMAND", "LIST").items):
        docs = as_dict(admin.call("COMMAND", "DOCS", name).items[1])
        if "subcommands" not in docs:
            arguments = docs.get("arguments", Reply("*")).items
            words = [*name.split("|"), *(word for argument in arguments for word in shortest(argument))]
            yield words, admin.call("COMMAND", "INFO", name).items[0]


@pytest.fixture(scope="module", params=["node", "router"])
def guarded(request) -> Iterator[tuple[Server, Connection]]:
    """A server that needs a password, and an administrator's connection. The user `guest` may not touch KEY."""
    with ExitStack() as stack:
        is_routed = request.param == "router"
        users = ("--user", "guest", "on", ">pw", "+@all", "~open*")
        nodes = stack.enter_context(cluster("slotwise", *users)) if is_routed else []
        nodes = nodes or [stack.enter_context(Server("slotwise", *users))]
        for node in nodes:
            with node.connect() as connection:
                connection.ok("CONFIG", "SET", "requirepass", "boss")
        server = stack.enter_context(Router(nodes, "--password", "boss")) if is_routed else nodes[0]
        admin = stack.enter_context(server.connect())
        admin.ok("AUTH", "boss")
        admin.ok("SET", KEY, "treasure")
        yield server, admin
        assert admin.call("GET", KEY).text == b"treasure"


def test_a_client_that_has_not_logged_in_gets_nothing(guarded):
    server, admin = guarded
    let_through, count = [], 0
    for words, _ in requests(admin):
        with server.connect() as stranger:
            reply, count = stranger.call(*words), count + 1
        # Before a login, a long request is refused unread.
        if not (reply.kind == "-" and (b"NOAUTH" in reply.text or len(words) > 10)):
            let_through.append((words[0], reply.kind))
    assert let_through == [("auth", "-"), ("quit", "+"), ("reset", "+")]
    assert count > 380


def test_a_user_without_the_key_gets_nothing(guarded):
    server, admin = guarded
    keyed = [words for words, info in requests(admin) if info.items[KEY_SPECS].items and "subscribe" not in words[0]]
    assert len(keyed) > 200
    for words in keyed:
        assert KEY in words or words[0] == "spublish", words
        with server.connect() as guest:
            guest.ok("AUTH", "guest", "pw")
            reply = guest.call(*words)
            assert reply.text.startswith(b"NOPERM") or reply.text.endswith(b"not to the router"), (words, reply)
            reply = guest.call("EVAL", "return redis.call(unpack(ARGV))", 1, "open{a}", *words)
            assert b"ACL failure" in reply.text or b"not allowed from script" in reply.text, (words, reply)
            if words[0] != "watch":
                guest.send(("MULTI",), words, ("EXEC",))
                assert [guest.read() for _ in range(3)][2].kind == "-", words
