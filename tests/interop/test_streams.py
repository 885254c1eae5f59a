"""What the random comparison cannot show of streams: waiting, the clock, and the whole of a group's state."""

import pytest

from conftest import Start
from contents import named, wait_for_replica, write_mix
from differential.families.streams import timeless
from servers import HOST, Server, wait_until


def wait_until_blocked(connection, count):
    wait_until("clients wait", lambda: connection.fields("INFO", "clients")["blocked_clients"] == str(count))


def ids(reply):
    return [entry.items[0].text for entry in reply.items[0].items[1].items]


def streams(server):
    """Everything about every stream, but for blocks, times of consumers, and counts that are not journalled."""
    found = {}
    with server.connect() as connection:
        for db in range(3):
            connection.ok("SELECT", db)
            for key in connection.call("SCAN", 0, "COUNT", 100_000, "TYPE", "stream").items[1].items:
                state = named(connection.call("XINFO", "STREAM", key.text, "FULL", "COUNT", 0))
                groups = [named(group) for group in state.pop(b"groups").items]
                for group in groups:
                    group[b"consumers"] = [timeless(each).items[:2] for each in group[b"consumers"].items]
                for name in (b"radix-tree-keys", b"radix-tree-nodes", b"iids-duplicates"):
                    del state[name]
                found[db, key.text] = (state, groups)
    return found


@pytest.mark.parametrize("product", ["slotwise", "redis"])
def test_a_replica_has_the_whole_state_even_with_other_blocks(start: Start, product):
    primary = start("slotwise", "--stream-node-max-entries", 3)
    write_mix(primary, 0, 3000, favoured="stream")
    replica = start(product, "--replicaof", HOST, primary.port)
    for seed in range(1, 5):
        wait_for_replica(replica, primary)
        assert streams(replica) == streams(primary) != {}
        write_mix(primary, seed, 2000, favoured="stream")


def test_waiting_readers_all_get_an_entry_and_consumers_share_them(slotwise: Server):
    with slotwise.connect() as writer, slotwise.connect() as reader, slotwise.connect() as a, slotwise.connect() as b:
        writer.call("XADD", "s", "1-0", "f", "v")
        writer.ok("XGROUP", "CREATE", "s", "g", "$")
        for count, consumer in enumerate((a, b), 1):
            consumer.send(("XREADGROUP", "GROUP", "g", count, "BLOCK", 0, "STREAMS", "s", ">"))
            wait_until_blocked(writer, count)
        reader.send(("XREAD", "BLOCK", 0, "STREAMS", "other", "s", "$", "$"))
        wait_until_blocked(writer, 3)
        writer.call("XADD", "s", "2-0", "f", "v")
        assert ids(a.read()) == ids(reader.read()) == [b"2-0"]
        writer.call("XGROUP", "DESTROY", "s", "g")
        assert b.read().text.startswith(b"NOGROUP")


def test_a_waiting_claim_is_served_when_an_entry_has_been_idle_for_long_enough(slotwise: Server):
    with slotwise.connect() as first, slotwise.connect() as second:
        first.call("XADD", "s", "1-0", "f", "v")
        first.ok("XGROUP", "CREATE", "s", "g", 0)
        first.call("XREADGROUP", "GROUP", "g", "first", "STREAMS", "s", ">")
        reply = second.call("XREADGROUP", "GROUP", "g", "second", "BLOCK", 0, "CLAIM", 200, "STREAMS", "s", ">")
        _, _, idle, deliveries = reply.items[0].items[1].items[0].items
        assert int(idle.text) >= 200
        assert deliveries.text == b"1"


def test_a_message_is_a_duplicate_across_a_restart_until_it_is_too_old(slotwise: Server):
    def send():
        with slotwise.connect() as connection:
            return connection.call("XADD", "s", "IDMPAUTO", "producer", "*", "f", "v")

    first = send()
    slotwise.kill()
    slotwise.start()
    assert send() == first
    with slotwise.connect() as connection:
        connection.ok("XCFGSET", "s", "IDMP-DURATION", 1)
    second = send()
    wait_until("the message is forgotten", lambda: send() != second)


def test_a_snapshot_has_the_oldest_version_that_holds_its_data(slotwise: Server):
    with slotwise.connect() as connection:
        connection.ok("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM")
        for words, version in (
            ("XADD s 1 f v", 11),
            ("HSETEX h EX 1000 FIELDS 1 f v", 12),
            ("XNACK s g FAIL IDS 1 1 FORCE", 14),
            ("XACK s g 1", 12),
            ("HPERSIST h FIELDS 1 f", 11),
        ):
            connection.call(*words.split())
            connection.ok("SAVE")
            assert (slotwise.dir / "dump.rdb").read_bytes()[:9] == b"REDIS%04d" % version, words
