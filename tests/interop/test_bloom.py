"""Bloom filters, through redis-py's client for RedisBloom, and in the log, snapshots and replicas."""

import subprocess

import pytest
import redis

from conftest import Start
from contents import contents, wait_for_replica
from servers import HOST, Server, peer_program


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_client_library_gets_the_documented_replies(slotwise: Server, protocol):
    with redis.Redis(HOST, slotwise.port, protocol=protocol) as client:
        bloom = client.bf()
        assert (bloom.add("f", "a"), bloom.add("f", "a"), bloom.madd("f", "a", "b")) == (1, 0, [0, 1])
        assert (bloom.exists("f", "b"), bloom.exists("none", "b"), bloom.mexists("f", "a", "z")) == (1, 0, [1, 0])
        assert (bloom.card("f"), bloom.card("none"), client.type("f")) == (2, 0, b"MBbloom--")
        assert bloom.insert("g", range(10), capacity=2, error=0.0001, expansion=3) == [1] * 10
        assert client.memory_usage("g") > 0
    with slotwise.connect() as connection:
        facts = [item.text for item in connection.call("BF.INFO", "g").items[1::2]]
        assert [facts[0], *facts[2:]] == [b"26", b"3", b"10", b"3"]
        assert str(connection.call("BF.INFO", "g", "items")) == "*[:'10']"


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("BF.RESERVE full 0.01 10", "ERR item exists"),
        ("BF.ADD full another", "ERR non scaling filter is full"),
        ("BF.ADD text a", "WRONGTYPE"),
        ("BF.RESERVE new 1 10", "ERR (0 < error rate range < 1)"),
        ("BF.RESERVE new 0.1 0", "ERR (capacity should be larger than 0)"),
        ("BF.RESERVE new 0.01 9000000000", "ERR the filter would be too large"),
        ("BF.RESERVE new 0.1 10 EXPANSION 2 NONSCALING", "ERR Nonscaling filters cannot expand"),
        ("BF.INSERT new NOCREATE ITEMS a", "ERR not found"),
        ("BF.INSERT new CAPACITY 5 ITEMS", "ERR wrong number of arguments"),
        ("BF.INFO new", "ERR not found"),
        ("BF.LOADCHUNK new 1 junk", "ERR received bad data"),
        ("BF.LOADCHUNK full 1000 junk", "ERR received bad data"),
    ],
)
def test_bad_requests_change_nothing(slotwise: Server, words, error):
    with slotwise.connect() as connection:
        connection.ok("SET", "text", "v")
        connection.call("BF.INSERT", "full", "CAPACITY", 1, "NONSCALING", "ITEMS", "a")
        before = contents(slotwise)
        assert connection.call(*words.split()).text.decode().startswith(error)
    assert contents(slotwise) == before


def test_a_filter_survives_chunks_payloads_replication_and_restarts(start: Start, slotwise: Server):
    with slotwise.connect() as connection:
        connection.ok("BF.RESERVE", "big", 0.01, 1_000_000)
        for key in ("big", "grown"):
            connection.call("BF.MADD", key, *range(1000))
        replica = start("slotwise", "--replicaof", HOST, slotwise.port)
        wait_for_replica(replica, slotwise)
        for key in ("big", "grown"):
            connection.call("BF.MADD", key, *range(1000, 2000))
            iterator = b"0"
            while (step := connection.call("BF.SCANDUMP", key, iterator).items)[0].text != b"0":
                connection.ok("BF.LOADCHUNK", "chunked", iterator := step[0].text, step[1].text)
            connection.ok("RESTORE", "restored", 0, connection.call("DUMP", "chunked").text, "REPLACE")
            assert connection.call("DUMP", "restored") == connection.call("DUMP", key)
            assert {item.text for item in connection.call("BF.MEXISTS", "restored", *range(2000)).items} == {b"1"}
        connection.ok("SAVE")
    subprocess.run([peer_program("redis-check-rdb"), slotwise.dir / "dump.rdb"], check=True, capture_output=True)
    wait_for_replica(replica, slotwise)
    expected = contents(slotwise)
    slotwise.kill()
    slotwise.start()
    assert contents(slotwise) == contents(replica) == expected
