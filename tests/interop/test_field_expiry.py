"""Hash fields vanish on time: a primary deletes them unasked, and a replica hides them until it is told."""

import pytest

from conftest import Start
from contents import contents, wait_for_replica
from servers import HOST, Server, wait_until


def set_fields(connection, key, count, *lifetime):
    connection.call("HSETEX", key, *lifetime, "FIELDS", count, *(word for n in range(count) for word in (f"f{n}", n)))


def test_unread_fields_are_deleted_wherever_their_hash_goes(start: Start, slotwise: Server):
    replica = start("redis", "--replicaof", HOST, slotwise.port)
    wait_for_replica(replica, slotwise)
    with slotwise.connect() as connection:
        connection.ok("MULTI")
        for key, count in (("small", 3), ("big", 5000), ("kept", 600)):
            set_fields(connection, key, count, "PX", 50)
        connection.call("HSET", "kept", "f7", "stays")
        connection.call("COPY", "small", "copy", "DB", 1)
        connection.call("EXPIRE", "small", 1000)
        connection.call("RENAME", "big", "k" * 100)
        connection.call("EXEC")
        left = {"db0": "keys=1,expires=0,avg_ttl=0,subexpiry=0"}
        wait_until("the fields are gone", lambda: connection.fields("INFO", "keyspace") == left)
        assert connection.fields("INFO", "stats")["expired_subkeys"] == str(3 + 3 + 5000 + 599)
    wait_for_replica(replica, slotwise)
    assert contents(replica) == contents(slotwise)


@pytest.mark.parametrize("count", [3, 2000])
def test_a_replica_hides_and_does_not_delete(start: Start, slotwise: Server, count):
    replica = start("slotwise", "--replicaof", HOST, slotwise.port)
    wait_for_replica(replica, slotwise)
    with slotwise.connect() as writer, replica.connect() as reader:
        writer.ok("MULTI")
        set_fields(writer, "h", count, "PX", 50)
        writer.call("HSET", "h", "lasting", "v")
        writer.call("CLIENT", "PAUSE", 100_000, "WRITE")
        writer.call("EXEC")
        wait_until("the fields are hidden", lambda: reader.call("HLEN", "h").text == b"1")
        assert reader.call("HGET", "h", "f1").kind == "$nil"
        assert reader.call("HRANDFIELD", "h").text == b"lasting"
        for listing in (reader.call("HKEYS", "h"), reader.call("HRANDFIELD", "h", 5)):
            assert [item.text for item in listing.items] == [b"lasting"]
        assert len(reader.call("HSCAN", "h", 0, "COUNT", 100_000).items[1].items) == 2
        assert reader.fields("INFO", "keyspace")["db0"].endswith("subexpiry=1")
        writer.ok("CLIENT", "UNPAUSE")
        wait_until("the primary deletes", lambda: reader.fields("INFO", "keyspace")["db0"].endswith("subexpiry=0"))
