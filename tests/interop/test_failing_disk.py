"""A cluster node whose log cannot grow."""

import resource

import pytest

from routed import redis_cli
from servers import HOST, Server, wait_until


def limit_files(node: Server, size: int) -> None:
    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def wait_for_cluster(node: Server, field: str, value: str) -> None:
    with node.connect() as client:
        wait_until(f"{field} is {value}", lambda: client.fields("CLUSTER", "INFO")[field] == value)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_the_primary_hands_over_and_rejoins_when_it_has_room(start, mode):
    primary, replica = (start("slotwise", "--cluster-enabled", "yes", "--replication-mode", mode) for _ in range(2))
    with primary.connect() as writer, replica.connect() as heir:
        writer.ok("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        writer.ok("CLUSTER", "MEET", HOST, replica.port)
        name = writer.call("CLUSTER", "MYID").text
        wait_until("it follows", lambda: heir.call("CLUSTER", "REPLICATE", name).text == b"OK")
        wait_for_cluster(primary, "cluster_shard_in_sync", "2")
        writer.ok("SET", "before", "x" * 100_000)

        limit_files(primary, 100_000)
        writer.send(("SET", "unlogged", 1))
        wait_for_cluster(replica, "cluster_my_slots_served", "1")
        assert writer.input.read1(100) == b"", "a write that is not logged must not be acknowledged"
        assert redis_cli("-c", "-p", primary.port, "SET", "after", 1).strip() == "OK"
        assert heir.call("STRLEN", "before").text == b"100000"

        limit_files(primary, resource.RLIM_INFINITY)
        wait_for_cluster(replica, "cluster_shard_in_sync", "2")
    with primary.connect() as reader:
        reader.ok("READONLY")
        assert reader.call("GET", "after").text == b"1"
