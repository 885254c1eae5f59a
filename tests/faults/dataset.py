"""Background data: numbered keys with 100-byte values."""

import os
from collections.abc import Iterable

from .cluster import Cluster
from .node import Node
from .resp import Arg
from .waiting import require

# Random hex digits, so that a snapshot cannot compress a value to nothing.
_VALUES = [os.urandom(50).hex() for _ in range(1009)]


def key(number: int) -> str:
    return f"key:{number}"


def value(number: int) -> str:
    return _VALUES[number % len(_VALUES)]


def fill_cluster(cluster: Cluster, keys: int) -> None:
    for numbers in chunks(keys, 100_000):
        cluster.bulk([("SET", key(n), value(n)) for n in numbers], cluster.nodes[0])
    wait_for_replicas(cluster)


def fill_standalone(node: Node, keys: int) -> None:
    with node.connect() as connection:
        for numbers in chunks(keys, 1000):
            pairs: list[Arg] = [word for n in numbers for word in (key(n), value(n))]
            connection.call("MSET", *pairs)


def count_damaged(cluster: Cluster, numbers: Iterable[int], via: Node) -> int:
    """How many of these keys are missing or hold the wrong value."""
    wanted = list(numbers)
    replies = cluster.bulk([("GET", key(n)) for n in wanted], via)
    return sum(reply != value(n) for n, reply in zip(wanted, replies, strict=True))


def wait_for_replicas(cluster: Cluster) -> None:
    pairs = list(zip(cluster.primaries, cluster.replicas, strict=True))
    require("replicas catch up", lambda: all(p.call("DBSIZE") == r.call("DBSIZE") for p, r in pairs), 10)


def chunks(total: int, size: int) -> list[range]:
    return [range(start, min(start + size, total)) for start in range(0, total, size)]
