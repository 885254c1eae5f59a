"""Random kills, freezes, partitions and hand-overs, while clients share registers. Checks their histories."""

import math
import random
import signal
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from ..client import Client, Unacknowledged
from ..cluster import Cluster
from ..lab import Lab
from ..linearizability import Operation, violations
from ..node import Node
from ..resp import ReplyError
from ..settings import Figures
from ..slots import tags_in
from ..waiting import poll

FAULTS = ("kill", "freeze", "partition", "terminate")
# Each client's timeout, and how often it asks for the slot map unprompted. A restless client finds a new primary
# while the others still use the old one. A patient client is still waiting on the old one when it wakes.
HABITS = ((0.25, 0.05), (0.25, 0.0), (8.0, 0.0))
PAUSE = 0.004


class User(threading.Thread):
    def __init__(self, client: Client, keys: list[str], restlessness: float, stop: threading.Event) -> None:
        super().__init__(daemon=True)
        self.histories: dict[str, list[Operation]] = defaultdict(list)
        self._client, self._keys, self._restlessness, self._stopping = client, keys, restlessness, stop

    def run(self) -> None:
        with closing(self._client):
            while not self._stopping.wait(PAUSE):
                if random.random() < self._restlessness:
                    self._client.refresh(avoid=None)
                self._operate(random.choice(self._keys), is_write=random.random() < 0.4)

    def _operate(self, key: str, is_write: bool) -> None:
        start = time.monotonic()
        value = f"{self.name}@{start}"
        try:
            reply = self._client.call("SET", key, value) if is_write else self._client.call("GET", key)
            self.histories[key].append(Operation(is_write, value if is_write else reply, start, time.monotonic()))
        except Unacknowledged:
            if is_write:
                self.histories[key].append(Operation(True, value, start, math.inf))


@contextmanager
def suffering(lab: Lab, node: Node, fault: str) -> Iterator[None]:
    if fault == "partition":
        lab.network.isolate(node.host)
        yield
        lab.network.heal()
    elif fault == "freeze":
        node.signal(signal.SIGSTOP)
        yield
        node.signal(signal.SIGCONT)
    else:
        node.signal(signal.SIGKILL if fault == "kill" else signal.SIGTERM)
        yield
        node.kill()
        node.start()


def choose_victims(cluster: Cluster) -> list[Node]:
    """One node or two, most often with a primary among them."""
    nodes = random.sample(cluster.nodes, len(cluster.nodes))
    if random.random() < 0.7:
        with suppress(OSError, ReplyError):
            primaries = set(random.choice(nodes).slot_map())
            nodes.insert(0, nodes.pop(next((at for at, node in enumerate(nodes) if node.address in primaries), 0)))
    return nodes[: random.choice([1, 1, 2])]


def run(lab: Lab) -> Figures:
    cluster, stop = Cluster(lab), threading.Event()
    shard_keys = [tags_in(slots, "register", 2) for slots in cluster.ranges]
    users = [User(cluster.client(timeout), keys, restless, stop) for keys in shard_keys for timeout, restless in HABITS]
    for user in users:
        user.start()
    faults: Counter[str] = Counter()
    deadline = time.monotonic() + lab.settings.seconds
    while time.monotonic() < deadline:
        victims = choose_victims(cluster)
        with ExitStack() as stack:
            for node, fault in zip(victims, random.sample(FAULTS, len(victims)), strict=True):
                faults[fault] += 1
                stack.enter_context(suffering(lab, node, fault))
                time.sleep(random.choice([0.05, 0.5, 3, 3]))
        time.sleep(random.uniform(0, 1.5))
    recovered = poll(cluster.healthy, lab.settings.patience, every=0.2)
    time.sleep(1)
    stop.set()
    histories: dict[str, list[Operation]] = defaultdict(list)
    for user in users:
        user.join()
        for key, history in user.histories.items():
            histories[key] += history
    return {
        "recovered": recovered,
        "faults": dict(faults),
        "operations": sum(map(len, histories.values())),
        "violations": [f"{key}: {it}" for key, history in histories.items() for it in violations(history)][:10],
    }
