"""Kill or freeze a replica under load. Its primary must go on without it."""

import signal
import time

from ..cluster import Cluster
from ..lab import Lab
from ..load import Load
from ..settings import Figures
from ..waiting import poll
from . import failover


def run(number: signal.Signals, lab: Lab) -> Figures:
    cluster = Cluster(lab)
    with Load.per_shard(cluster) as load:
        cluster.replicas[0].signal(number)
        time.sleep(1)
        recovered = poll(load.flowing, lab.settings.patience)
    return failover.figures(cluster, load, recovered)
