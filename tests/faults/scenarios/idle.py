"""What a cluster with no clients costs: traffic, CPU and memory per node."""

import time
from statistics import mean

from .. import usage
from ..cluster import Cluster
from ..lab import Lab
from ..node import Node
from ..settings import Figures

SETTLE = 3
WINDOW = 15


def run(lab: Lab) -> Figures:
    nodes = Cluster(lab, shards=lab.settings.nodes // 2).nodes
    time.sleep(SETTLE)
    before = [_sample(node) for node in nodes]
    time.sleep(WINDOW)
    after = [_sample(node) for node in nodes]
    sent, packets, cpu = (
        mean((new[i] - old[i]) / (new[-1] - old[-1]) for old, new in zip(before, after, strict=True)) for i in range(3)
    )
    return {
        "nodes": len(nodes),
        "sent_bytes_per_s": round(sent),
        "sent_packets_per_s": round(packets, 1),
        "cpu_percent": round(100 * cpu, 3),
        "pss_mib": round(mean(map(usage.pss_bytes, nodes)) / (1 << 20), 1),
    }


def _sample(node: Node) -> tuple[float, float, float, float]:
    return *usage.sent(node), usage.cpu_seconds(node), time.monotonic()
