"""Users' rules mean what they mean in Redis."""

import random

from conftest import Start
from differential.workload import mixed_workload
from servers import Server

RULES = """
    on off nopass resetpass >one >two <one reset clearselectors allkeys resetkeys allchannels resetchannels allcommands
    nocommands +@all -@all +@read +@write -@write +@string +@list -@dangerous +@sortedset +@keyspace -@slow +get -get
    +set -del +config|get -client +client|id +select|0 +publish ~string:* ~list:[01] %R~* %W~zset:* %RW~hash:? &news.*
    (+@all~set:*) (+@read) (+del ~*) +nosuch %X~a (on) #short
"""


def test_random_rules_read_back_and_decide_alike(slotwise: Server, redis_server: Server):
    rng, requests = random.Random(1), [words for words in mixed_workload(1, 3000) if len(words) < 9]
    with slotwise.connect() as ours, redis_server.connect() as theirs:
        for _ in range(300):
            batch = [
                ("ACL", "SETUSER", "user", *rng.sample(RULES.split(), 3)),
                ("ACL", "GETUSER", "user"),
                ("ACL", "LIST"),
            ]
            batch += [("ACL", "DRYRUN", "user", *words) for words in rng.sample(requests, 10)]
            batch += [("ACL", "DRYRUN", "user", "PUBLISH", rng.choice(["news.1", "other"]), "text")]
            for words in batch:
                assert ours.call(*words) == theirs.call(*words), (words, batch[0])


def test_no_command_gives_anything_without_a_login_or_the_keys_permission(start: Start):
    server = start("slotwise", "--requirepass", "phrase", "--user", "limited on >other +@all ~mine:*")
    with server.connect() as admin, server.connect() as limited:
        admin.ok("AUTH", "phrase")
        limited.ok("AUTH", "limited", "other")
        for name in (item.text.decode() for item in admin.call("COMMAND", "LIST").items):
            arity = abs(int(admin.call("COMMAND", "INFO", name).items[0].items[1].text))
            words = (name.split("|") + ["1"] * arity)[:arity]
            with server.connect() as stranger:
                if name not in ("auth", "hello", "quit", "reset"):
                    assert stranger.call(*words).kind == "-", name
            if admin.call("COMMAND", "GETKEYS", *words).items:
                assert limited.call(*words).text.startswith(b"NOPERM"), name
        assert admin.call("DBSIZE").text == b"0"


def test_an_acl_file_is_read_saved_and_refused_whole(start: Start, tmp_path):
    path = tmp_path / "users.acl"
    path.write_bytes(b"# staff\r\n\r\nuser reader on >phrase +get (+set ~mine) ~*\r\n")
    server = start("slotwise", "--aclfile", str(path))
    with server.connect() as admin, server.connect() as reader:
        reader.ok("AUTH", "reader", "phrase")
        before = admin.call("ACL", "LIST")
        admin.ok("ACL", "SAVE")
        admin.ok("ACL", "LOAD")
        assert b"phrase" not in path.read_bytes()
        reader.ok("SET", "mine", 1)
        path.write_bytes(b"user writer on\nuser other +nosuch\n")
        assert b"users.acl:2: Unknown command" in admin.call("ACL", "LOAD").text
        assert admin.call("ACL", "LIST") == before
        path.write_bytes(b"")
        admin.ok("ACL", "LOAD")
        assert reader.input.read() == b""


def test_an_aclfile_is_read_as_any_editor_saves_it(start: Start, tmp_path):
    file = tmp_path / "users.acl"
    file.write_bytes(b"\xef\xbb\xbfUSER ann on >pw +ping\r\n\r\n# note\ruser bob on >pw +ping\r")
    with start("slotwise", "--aclfile", str(file)).connect() as client:
        client.ok("AUTH", "ann", "pw")
        client.ok("AUTH", "bob", "pw")
