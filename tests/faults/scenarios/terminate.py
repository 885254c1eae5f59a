"""SIGTERM a primary under load, as a planned restart would."""

import signal

from ..cluster import Cluster
from ..lab import Lab
from ..load import Load
from ..settings import Figures
from . import failover


def run(lab: Lab) -> Figures:
    cluster = Cluster(lab)
    victim = cluster.primaries[0]
    with Load.per_shard(cluster) as load:
        victim.signal(signal.SIGTERM)
        recovered = failover.await_takeover(cluster, load, victim)
    return failover.figures(cluster, load, recovered)
