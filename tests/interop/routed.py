"""A cluster of any product, with a router in front of it."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from servers import HOST, Product, Server, peer_program, slotwise_binary, wait_until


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
        addresses = [f"{HOST}:{node.port}" for node in nodes]
        redis_cli("--cluster", "create", *addresses, "--cluster-yes", "--cluster-replicas", replicas)

        def is_ready(node: Server) -> bool:
            with node.connect() as connection:
                state = connection.fields("CLUSTER", "INFO")
            return state["cluster_state"] == "ok" and int(state.get("cluster_shard_in_sync", 1)) > replicas

        wait_until("the cluster serves", lambda: all(map(is_ready, nodes)))
        yield nodes
