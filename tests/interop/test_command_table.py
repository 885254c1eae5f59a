"""COMMAND tells clients the same facts as Redis does, for every command that we have."""

from fnmatch import fnmatch

import pytest

from servers import Server
from wire import Reply

SUBCOMMANDS = 9  # the position of that field in a COMMAND INFO entry
# Prose is our own, as are the labels of arguments, and we keep no history of options or mark of internal commands.
INFO_PROSE = {b"notes"}
DOCS_PROSE = {b"summary", b"complexity", b"history", b"doc_flags", b"replaced_by", b"subcommands"}
ARGUMENT_PROSE = {b"name", b"display_text", b"summary", b"since", b"deprecated_since"}
# Our argument trees for these say more exactly what is accepted.
OWN_SYNTAX = {"client|kill", "debug", "migrate", "cluster|migration", "cluster|syncslots"}
CLUSTER_WIDE = {"acl|share", "acl|unshare", "config|share", "config|shared", "config|unshare"}
# The commands of Redis that we lack, as glob patterns.
OMITTED = {
    "vector sets": "v*",
    "arrays": "ar*",
    "modules": "module|load*",
    "test hooks": "pfdebug pfselftest",
}


@pytest.fixture(scope="module")
def servers():
    with Server("redis") as reference, Server("slotwise") as subject:
        yield reference, subject


def ask_both(servers, protocol, *words):
    replies = []
    for server in servers:
        with server.connect() as connection:
            connection.call("HELLO", protocol)
            replies.append(connection.call(*words))
    return replies


def fields(reply, leave_out):
    pairs = zip(reply.items[::2], reply.items[1::2], strict=True)
    return {name.text: value for name, value in pairs if name.text not in leave_out}


def info_facts(entry):
    *plain, key_specs, subcommands = entry.items
    return [*map(str, plain), key_specs.kind, [fields(spec, INFO_PROSE) for spec in key_specs.items], subcommands.kind]


def docs_facts(entry, leave_out=DOCS_PROSE):
    facts = fields(entry, leave_out)
    if arguments := facts.get(b"arguments"):
        facts[b"arguments"] = [docs_facts(argument, ARGUMENT_PROSE) for argument in arguments.items]
    return facts


@pytest.mark.parametrize("protocol", [2, 3])
def test_info_matches_redis(servers, protocol):
    names = sorted(servers[1].commands() & servers[0].commands())
    want, got = ask_both(servers, protocol, "COMMAND", "INFO", *names)
    assert dict(zip(names, map(info_facts, got.items), strict=True)) == dict(
        zip(names, map(info_facts, want.items), strict=True)
    )


@pytest.mark.parametrize("protocol", [2, 3])
def test_docs_match_redis(servers, protocol):
    names = sorted((servers[1].commands() & servers[0].commands()) - OWN_SYNTAX)
    want, got = ask_both(servers, protocol, "COMMAND", "DOCS", *names)
    assert got.kind == want.kind
    want, got = ({name: docs_facts(entry) for name, entry in fields(reply, ()).items()} for reply in (want, got))
    assert got == want


def test_every_command_is_one_of_redis(servers):
    reference, subject = servers
    # Redis has SENTINEL only when it runs as one, BF.* only with a module, and DELIFEQ is Valkey's.
    ours = {name for name in subject.commands() if not name.startswith(("sentinel", "bf.", "delifeq"))}
    assert ours - CLUSTER_WIDE <= reference.commands()


def test_exactly_the_listed_commands_are_left_out(servers):
    reference, subject = servers
    patterns = " ".join(OMITTED.values()).split()
    listed = {name for name in reference.commands() if any(fnmatch(name, pattern) for pattern in patterns)}
    assert reference.commands() - subject.commands() == listed


def test_the_listings_agree_with_each_other(servers):
    with servers[1].connect() as connection:
        entries = connection.call("COMMAND").items
        assert connection.call("COMMAND", "INFO").items == entries
        assert connection.call("COMMAND", "COUNT") == Reply(":", b"%d" % len(entries))
        assert connection.call("COMMAND", "DOCS").items[::2] == tuple(entry.items[0] for entry in entries)
    nested = [sub for entry in entries for sub in entry.items[SUBCOMMANDS].items]
    assert {entry.items[0].text.decode() for entry in (*entries, *nested)} == servers[1].commands()


@pytest.mark.parametrize("by", ["ACLCAT HASH", "aclcat dangerous", "ACLCAT none", "PATTERN OBJ*", "MODULE none"])
def test_list_filters_match_redis(servers, by):
    want, got = ask_both(servers, 2, "COMMAND", "LIST", "FILTERBY", *by.split())
    want, got = ({item.text.decode() for item in reply.items} for reply in (want, got))
    assert got - CLUSTER_WIDE == want & servers[1].commands()
