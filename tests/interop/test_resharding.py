"""Moves of slots under random writes, and redis-cli's own ways to reshard."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import pytest

from contents import contents, write_mix
from routed import DATABASE_1_SLOT, Router, cluster, import_slots, redis_cli
from servers import HOST, Server, peer_program, wait_until
from test_cluster import CLUSTERED, call

KEYS = 3000
# Words whose effect depends on chance, on the time, or on a move.
UNREPEATABLE = frozenset({b"SPOP", b"*", b"XCLAIM", b"XAUTOCLAIM", b"CLAIM", b"FLUSHALL", b"WATCH"})


def test_a_database_that_keeps_moving_under_random_writes_equals_one_that_stays(start):
    seeds, moves = [], 0

    def write(server):
        while len(seeds) < 3 or moves < 4:
            seeds.append(1 + 3 * len(seeds))
            write_mix(server, seeds[-1], 6000, without=UNREPEATABLE)

    still = start("slotwise", *CLUSTERED)
    call(still, "CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    with cluster("slotwise") as nodes, ThreadPoolExecutor() as pool, Router(nodes) as router:
        writing = pool.submit(write, router)
        for owner in cycle([nodes[0], nodes[2], nodes[1]]):
            import_slots(owner, DATABASE_1_SLOT, DATABASE_1_SLOT)
            moves += 1
            if writing.done():
                break
        writing.result()
        with Router([still]) as other:
            for seed in seeds:
                write_mix(other, seed, 6000, without=UNREPEATABLE)
        assert without_deadlines(owner) == without_deadlines(still) != {}


def without_deadlines(server):
    """Relative deadlines depend on when their commands ran."""
    found = contents(server).items()
    return {
        key: (kind, deadline.text == b"-1", value[0] if kind == b"hash" else value)
        for key, (kind, deadline, value) in found
    }


def address(node):
    return f"{HOST}:{node.port}"


def node_id(node):
    return call(node, "CLUSTER", "MYID").text.decode()


@pytest.fixture
def filled():
    """Three shards, whose keys must all be there after the test."""
    with cluster("slotwise") as nodes, Router(nodes) as router, router.connect() as connection:
        keys = [f"key{n}" for n in range(KEYS)] + [f"{{b}}{n}" for n in range(10)]
        connection.ok("MSET", *(word for key in keys for word in (key, key)))
        yield nodes
        assert [item.text.decode() for item in connection.call("MGET", *keys).items] == keys
        assert int(connection.call("DBSIZE").text) == len(keys)
        wait_until("the nodes agree", lambda: is_checked(nodes[0]))


def is_checked(node):
    command = [peer_program("redis-cli"), "--cluster", "check", address(node)]
    return subprocess.run(command, stdout=subprocess.DEVNULL).returncode == 0


def test_redis_cli_adds_reshards_rebalances_and_deletes(filled):
    first = address(filled[0])
    with Server("slotwise", *CLUSTERED) as extra:
        redis_cli("--cluster", "add-node", address(extra), first)
        wait_until(
            "all know it",
            lambda: all(node_id(extra).encode() in call(node, "CLUSTER", "NODES").text for node in filled),
        )
        wait_until("the nodes agree", lambda: is_checked(extra))
        weights = [f"{node_id(node)}=100" for node in filled]
        rebalance = ["--cluster", "rebalance", first, "--cluster-use-empty-masters", "--cluster-threshold", "0.01"]
        redis_cli(*rebalance, "--cluster-weight", *weights, f"{node_id(extra)}=1")
        assert int(call(extra, "DBSIZE").text) > 0
        wait_until("the nodes agree", lambda: is_checked(extra))
        sides = ["--cluster-from", node_id(extra), "--cluster-to", node_id(filled[1])]
        redis_cli("--cluster", "reshard", first, *sides, "--cluster-slots", 1000, "--cluster-yes")
        assert call(extra, "DBSIZE").text == b"0"
        wait_until("the nodes agree", lambda: is_checked(extra))
        redis_cli("--cluster", "del-node", first, node_id(extra))


@pytest.mark.parametrize("moved", [0, 2, 8, 10])
def test_redis_cli_fixes_a_slot_that_was_left_open(filled, moved):
    source, target, _ = filled
    with source.connect() as connection:
        call(target, "CLUSTER", "SETSLOT", 3300, "IMPORTING", node_id(source))
        connection.ok("CLUSTER", "SETSLOT", 3300, "MIGRATING", node_id(target))
        for number in range(moved):
            connection.ok("MIGRATE", HOST, target.port, f"{{b}}{number}", 0, 10_000)
    assert not is_checked(source)
    redis_cli("--cluster", "fix", address(source), "--cluster-yes")


def test_migrate_works_to_and_from_redis(start):
    ours, theirs = start("slotwise"), start("redis")
    write_mix(ours, 0, 3000)
    before = without_deadlines(ours)
    keys = [key for (db, key), (kind, *_) in before.items() if db == 0 and kind != b"MBbloom--"]
    for source, target in ((ours, theirs), (theirs, ours)):
        assert call(source, "MIGRATE", HOST, target.port, "", 0, 10_000, "KEYS", *keys).text == b"OK"
        assert call(source, "EXISTS", *keys).text == b"0"
    assert without_deadlines(ours) == before
