"""A cluster of any product, with a router in front of it."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from servers import HOST, Product, Server, peer_program, slotwise_binary, wait_until

DATABASE_1_SLOT = 10125


class Router(Server):
    """`slotwise router`, started and stopped as a server is."""

    def __init__(self, nodes: Sequence[Server], *options: str, launcher: Sequence[str] = ()) -> None:
        super().__init__("slotwise", *options, launcher=launcher)
        self.nodes = nodes

    def command(self) -> list[str]:
        seeds = ",".join(f"{HOST}:{node.port}" for node in self.nodes)
        return [str(slotwise_binary()), "router", "--seeds", seeds, "--port", str(self.port), *self.directives]


def redis_cli(*words: str | int) -> str:
    command = [str(peer_program("redis-cli")), *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def import_slots(target: Server, first: int, last: int) -> None:
    """Moves slots to a primary."""
    with target.connect() as connection:
        task = connection.call("CLUSTER", "MIGRATION", "IMPORT", first, last)
        assert task.kind == "$", task

        def has_ended() -> bool:
            status = [
                it.text for it in connection.call("CLUSTER", "MIGRATION", "STATUS", "ID", task.text).items[0].items
            ]
            assert not status[status.index(b"last_error") + 1], status
            return b"completed" in status

        wait_until("the move has ended", has_ended)


def form(nodes: Sequence[Server], replicas: int = 0) -> None:
    """Has redis-cli make a cluster, and waits until every node knows all of it and ours could fail over."""
    addresses = [f"{HOST}:{node.port}" for node in nodes]
    output = redis_cli("--cluster", "create", *addresses, "--cluster-yes", "--cluster-replicas", replicas)
    assert "[OK] All 16384 slots covered." in output

    def is_ready(node: Server) -> bool:
        with node.connect() as connection:
            state, members = connection.fields("CLUSTER", "INFO"), connection.call("CLUSTER", "NODES").text
        return (
            state["cluster_state"] == "ok"
            and members.count(b"slave") == len(nodes) // (1 + replicas) * replicas
            and int(state.get("cluster_shard_in_sync", 1 + replicas)) > replicas
            and int(state.get("cluster_shard_voters", len(nodes))) == len(nodes)
        )

    wait_until("the cluster serves", lambda: all(map(is_ready, nodes)))


@contextmanager
def cluster(
    product: Product, *directives: str, replicas: int = 0, launcher: Sequence[str] = ()
) -> Iterator[list[Server]]:
    """Three shards. The first three nodes are their primaries."""
    with ExitStack() as stack:
        each = (
            Server(product, "--cluster-enabled", "yes", *directives, launcher=launcher) for _ in range(3 + 3 * replicas)
        )
        nodes = [stack.enter_context(node) for node in each]
        form(nodes, replicas)
        yield nodes
