"""DUMP payloads pass between Slotwise, Redis and Valkey, for every type and encoding."""

import pytest

from wire import Connection

INTEGERS = [0, 127, 128, -1, -4096, 4096, 40_000, -(2**23), 2**23, 2**31, -(2**63), 2**63 - 1]
# Each size is at the edge of a way to write a length.
SIZES = [0, 63, 64, 125, 126, 4095, 4096, 16_377, 16_378, 16_379, 70_000]


def names(count, width=1):
    return [f"m{number:0{width}}" for number in range(count)]


def pairs(firsts, seconds):
    return [word for pair in zip(firsts, seconds, strict=True) for word in pair]


VALUES = {
    "empty string": ("SET", [""]),
    "small integer": ("SET", [-7]),
    "large integer": ("SET", [2**31 - 1]),
    "binary string": ("SET", [bytes(range(256))]),
    "compressible string": ("SET", ["abc" * 100_000]),
    "list of integers": ("RPUSH", INTEGERS),
    "list of every size": ("RPUSH", ["x" * size for size in SIZES]),
    "long list": ("RPUSH", names(20_000)),
    "narrow intset": ("SADD", [3, -2, 1]),
    "wide intset": ("SADD", INTEGERS),
    "packed set": ("SADD", ["a", *INTEGERS]),
    "big set": ("SADD", names(5000)),
    "big set of integers": ("SADD", range(5000)),
    "packed hash": ("HSET", pairs(names(12), INTEGERS)),
    "hash of every size": ("HSET", pairs(names(10), ["x" * size for size in SIZES[:10]])),
    "big hash": ("HSET", pairs(names(5000), range(5000))),
    "packed sorted set": ("ZADD", pairs(["-inf", "inf", 0.25, 1e300, -3, 2**40], [*names(5), 12])),
    "sorted set with long members": ("ZADD", pairs(range(5), names(5, width=100))),
    "stream of integers": ("XADD", ["1-1", *pairs(INTEGERS, INTEGERS)]),
    "stream of every size": ("XADD", ["1-1", *pairs(names(11), ["x" * size for size in SIZES])]),
    "big sorted set": ("ZADD", pairs([number % 97 / 4 for number in range(5000)], names(5000))),
}


def contents(connection: Connection, key):
    match connection.call("TYPE", key).text:
        case b"string":
            return connection.call("GET", key)
        case b"list":
            return connection.call("LRANGE", key, 0, -1)
        case b"set":
            return connection.call("SMEMBERS", key).unordered()
        case b"hash":
            return connection.call("HGETALL", key).unordered(pairs=True)
        case b"zset":
            return connection.call("ZRANGE", key, 0, -1, "WITHSCORES")
        case b"stream":
            return connection.call("XRANGE", key, "-", "+")
    raise AssertionError(f"{key} is missing")


@pytest.mark.parametrize("peer", ["redis", "valkey"])
@pytest.mark.parametrize("direction", ["to", "from"])
@pytest.mark.parametrize("settings", [(), ("--list-max-listpack-size", -5, "--hash-max-listpack-value", 100_000)])
def test_payloads_pass(start, peer, direction, settings):
    with start("slotwise", *settings).connect() as ours, start(peer, *settings).connect() as theirs:
        source, target = (ours, theirs) if direction == "to" else (theirs, ours)
        for key, (command, words) in VALUES.items():
            assert source.call(command, key, *words).kind != "-"
            target.ok("RESTORE", key, 0, source.call("DUMP", key).text)
            assert contents(target, key) == contents(source, key), key
            if command != "SET" and peer == "redis":
                assert target.call("OBJECT", "ENCODING", key) == source.call("OBJECT", "ENCODING", key), key


@pytest.mark.parametrize(("source", "target"), [("slotwise", "redis"), ("redis", "slotwise"), ("valkey", "slotwise")])
@pytest.mark.parametrize("count", [3, 2000])
def test_field_deadlines_pass(start, source, target, count):
    fields = ("FIELDS", count, *names(count))
    with start(source).connect() as giver, start(target).connect() as taker:
        giver.call("HSET", "h", *pairs(names(count), range(count)))
        for number, name in enumerate(names(count)[1:]):
            giver.call("HPEXPIREAT", "h", 4_102_444_800_000 + number % 7, "FIELDS", 1, name)
        taker.ok("RESTORE", "h", 0, giver.call("DUMP", "h").text)
        assert contents(taker, "h") == contents(giver, "h")
        assert taker.call("HPEXPIRETIME", "h", *fields) == giver.call("HPEXPIRETIME", "h", *fields)


def test_a_type_that_we_lack_is_refused(slotwise, redis_server):
    with slotwise.connect() as ours, redis_server.connect() as theirs:
        theirs.call("ARSET", "array", 0, "v")
        assert ours.call("RESTORE", "array", 0, theirs.call("DUMP", "array").text).text == b"ERR Bad data format"
        assert ours.call("DBSIZE").text == b"0"
