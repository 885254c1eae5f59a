"""Redis's own configuration works here."""

import os
import re
from pathlib import Path

import pytest

from servers import peer_program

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
