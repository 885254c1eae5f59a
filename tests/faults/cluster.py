"""Forms a cluster with one replica per primary, and observes it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from .client import Client
from .lab import Lab
from .node import Node
from .resp import Address, Command
from .slots import slot_of, split
from .waiting import require

BATCH = 1000


class Cluster:
    """`primaries` and `replicas` name the roles at formation; a failover does not update them."""

    def __init__(self, lab: Lab, shards: int = 3) -> None:
        self.settings = lab.settings
        self.nodes = [lab.start_node(clustered=True) for _ in range(2 * shards)]
        self.primaries, self.replicas = self.nodes[:shards], self.nodes[shards:]
        self.ranges = split(shards)
        patience = self.settings.patience
        for primary, slots in zip(self.primaries, self.ranges, strict=True):
            primary.call("CLUSTER", "ADDSLOTSRANGE", slots[0], slots[-1])
        for node in self.nodes[1:]:
            node.call("CLUSTER", "MEET", *self.nodes[0].address)
        require("all nodes know each other", self._acquainted, patience, every=0.2)
        for primary, replica in zip(self.primaries, self.replicas, strict=True):
            replica.call("CLUSTER", "REPLICATE", primary.node_id())
        require("the cluster has formed", self.healthy, patience, every=0.2)

    def client(self, timeout: float) -> Client:
        return Client([node.address for node in self.nodes], timeout, self.settings.password)

    def without(self, *gone: Node) -> list[Node]:
        return [node for node in self.nodes if node not in gone]

    def healthy(self) -> bool:
        """All nodes serve, agree on owners and roles, and every replica's link is up."""
        return serving(self.nodes) and all(
            sum("slave" in row[2] for row in node.members()) == len(self.replicas)
            and node.fields("INFO", "replication").get("master_link_status", "up") == "up"
            for node in self.nodes
        )

    def bulk(self, commands: Sequence[Command], via: Node) -> list[Any]:
        """Pipeline commands to the owners that `via` names. Only for a cluster at rest."""
        owners = via.slot_map()
        queues: dict[Address | None, list[int]] = defaultdict(list)
        for index, command in enumerate(commands):
            queues[owners[slot_of(str(command[1]))]].append(index)
        replies: list[Any] = [None] * len(commands)
        nodes: dict[Address | None, Node] = {node.address: node for node in self.nodes}
        for address, queue in queues.items():
            with nodes[address].connect() as connection:
                for start in range(0, len(queue), BATCH):
                    batch = queue[start : start + BATCH]
                    for index, reply in zip(batch, connection.pipeline([commands[i] for i in batch]), strict=True):
                        replies[index] = reply
        return replies

    def _acquainted(self) -> bool:
        ids = {node.node_id() for node in self.nodes}
        return all({row[0] for row in node.members()} == ids for node in self.nodes)


def serving(nodes: list[Node]) -> bool:
    """These nodes report state ok, and agree that every slot is owned by one of them."""
    if any(node.fields("CLUSTER", "INFO")["cluster_state"] != "ok" for node in nodes):
        return False
    first, *others = (node.slot_map() for node in nodes)
    return set(first) <= {node.address for node in nodes} and all(other == first for other in others)
