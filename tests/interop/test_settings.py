"""Redis's own configuration works here."""

import os
import re
from pathlib import Path

import pytest

from servers import peer_program, wait_until

# Safer than Redis's, or particular to each running server.
OWN_VALUES = {b"appendonly", b"bind", b"cluster-node-timeout", b"cluster-require-full-coverage", b"dir", b"port"}
OWN_VALUES |= {b"maxmemory-clients"}


def settings(server):
    with server.connect() as connection:
        items = [item.text for item in connection.call("CONFIG", "GET", "*").items]
    return dict(zip(items[::2], items[1::2], strict=True))


def test_defaults_are_those_of_redis(slotwise, redis_server):
    ours, theirs = settings(slotwise), settings(redis_server)
    assert {name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name]} == OWN_VALUES


def stock_config(version: str) -> Path:
    if version == "8":
        return peer_program("redis-server").parents[1] / "etc" / "redis.conf"
    home = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    return Path(os.environ.get("SLOTWISE_CACHE", home / "slotwise")) / f"redis-config-{version}" / "etc" / "redis.conf"


@pytest.mark.parametrize("version", ["6.2.6", "7.2.11", "8"])
@pytest.mark.parametrize("is_mangled", [False, True])
def test_the_stock_config_file_loads_with_one_warning(start, tmp_path, version, is_mangled):
    """`.ci/install configs` fetches the older files."""
    text, file = stock_config(version).read_bytes(), tmp_path / "redis.conf"
    if is_mangled:
        text = re.sub(rb"(?m)^[a-z-]+", lambda name: name[0].upper(), text).replace(b"\n", b"\r\n")
    file.write_bytes(text)
    node = start("slotwise", file)
    assert settings(node)[b"appendonly"] == b"no"
    assert node.output().count("have no effect") == 1


def test_every_directive_of_redis_is_known(start, redis_server):
    given = {
        name: value
        for name, value in settings(redis_server).items()
        if name not in (*OWN_VALUES, b"replicaof", b"slaveof")
    }
    node = start("slotwise", *(word.decode() for name, value in given.items() for word in (b"--" + name, value)))
    assert settings(node)[b"maxclients"] == given[b"maxclients"]


@pytest.mark.parametrize("how", ["save", "nosave now"])
def test_a_signal_stops_the_node_as_the_settings_say(start, how):
    node = start("slotwise", "--appendonly", "no", "--save", "900 1" * (how != "save"), "--shutdown-on-sigterm", how)
    assert node.stop() == 0
    assert (node.dir / "dump.rdb").exists() == (how == "save")


def test_the_score_for_the_oom_killer_follows_the_role(start, slotwise):
    node = start("slotwise", "--oom-score-adj", "absolute", "--oom-score-adj-values", "900 950 1000")
    score = Path(f"/proc/{node.process.pid}/oom_score_adj")
    assert score.read_text() == "900\n"
    with node.connect() as client:
        client.ok("REPLICAOF", *slotwise.address)
        wait_until("it has a replica's score", lambda: score.read_text() == "950\n")


@pytest.mark.parametrize("name_at_restart", ["dump.rdb", "backup.rdb"])
def test_a_snapshot_takes_another_name_only_if_that_is_enabled(start, slotwise, name_at_restart):
    with slotwise.connect() as client:
        assert client.call("CONFIG", "SET", "dbfilename", "backup.rdb").text.endswith(b"protected config")
    node = start("slotwise", "--enable-protected-configs", "local", "--enable-debug-command", "local")
    with node.connect() as client:
        assert client.call("CONFIG", "SET", "dir", "elsewhere").text.endswith(b"immutable config")
        client.ok("SAVE")
        client.ok("CONFIG", "SET", "dbfilename", "backup.rdb")
        client.ok("DEBUG", "POPULATE", 100)
        client.ok("SAVE")
        client.ok("DEBUG", "POPULATE", 200, "key", 3)
    assert (node.dir / "backup.rdb").stat().st_size > (node.dir / "dump.rdb").stat().st_size
    node.kill()
    node.directives = ["--dbfilename", name_at_restart]
    node.start()
    with node.connect() as client:
        assert [it.text for it in client.call("MGET", "key:99", "key:199").items] == [b"value:99", b"val"]


def test_info_gives_each_field_once(slotwise):
    with slotwise.connect() as client:
        names = re.findall(rb"(?m)^(\w+):", client.call("INFO", "everything").text)
    assert len(names) == len(set(names)) > 100
