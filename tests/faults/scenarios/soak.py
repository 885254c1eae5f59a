"""A mixed load on a bounded set of keys, with faults and slot moves, while memory and descriptors are sampled.

Only the first shard's nodes are ever killed, so that the others and the router live long enough to show a leak.
"""

import random
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from statistics import median

from ..client import Unacknowledged
from ..cluster import Cluster
from ..lab import FIRST_PORT, Lab
from ..resp import Command, Connection, ReplyError
from ..settings import Figures
from ..waiting import poll
from .chaos import FAULTS, suffering

ROUTER = ("127.0.0.1", FIRST_PORT - 1)
KEYS = 2000
PAUSE = 0.02
CALM_SECONDS = 15
MOVED_SLOTS = (6000, 6500)
# From the second quarter of the run to the last.
MEMORY_GROWTH, DESCRIPTOR_GROWTH = 1.1, 5


def mixed_requests() -> list[Command]:
    tag, member, value = f"{{{random.randrange(KEYS)}}}", random.randrange(20), "x" * random.choice([8, 100, 2000])
    return [
        ("SET", f"{tag}string", value, "EX", random.randint(1, 60)),
        ("MGET", f"{tag}string", f"{{{member}}}string"),
        ("HSETEX", f"{tag}hash", "EX", 30, "FIELDS", 1, member, value),
        ("ZADD", f"{tag}zset", member, member % 5),
        ("XADD", f"{tag}stream", "MAXLEN", 2, "*", "field", member),
        ("MULTI",),
        ("LPUSH", f"{tag}list", member),
        ("LTRIM", f"{tag}list", 0, 3),
        ("EXEC",),
        ("EVAL", f"return redis.call('incrby', KEYS[1], {member})", 1, f"{tag}counter"),
        ("PUBLISH", f"news.{member}", value),
        ("LPUSH", f"{tag}counter", "an error"),
    ]


def visit_router(password: str | None, done: Counter[str]) -> None:
    """Three short connections, of which two leave in the middle of a wait."""
    with suppress(OSError, ReplyError), Connection(ROUTER, 5, password) as client:
        with Connection(ROUTER, 5, password) as listener, Connection(ROUTER, 5, password) as waiter:
            listener.send([("PSUBSCRIBE", "news.*")])
            waiter.send([("BLPOP", f"queue{random.randrange(KEYS)}", 0)])
            for _ in range(20):
                requests = mixed_requests() + mixed_requests()
                client.send(requests)
                done["routed"] += len([client.receive() for _ in requests])
                time.sleep(PAUSE)
        done["connections"] += 3


def work(cluster: Cluster, stop: threading.Event, done: Counter[str]) -> None:
    while not stop.wait(PAUSE):
        visit_router(cluster.settings.password, done)
        with closing(cluster.client(cluster.settings.client_timeout)) as client, suppress(Unacknowledged):
            for _ in range(20):
                client.call("SADD", f"{{{random.randrange(KEYS)}}}set", random.randrange(5))
                done["direct"] += 1


@contextmanager
def routing(cluster: Cluster) -> Iterator[int]:
    """Runs a router, and gives its process id."""
    settings, seeds = cluster.settings, ",".join("{}:{}".format(*node.address) for node in cluster.nodes)
    command = [*settings.server[:-1], "router", "--port", str(ROUTER[1]), "--seeds", seeds]
    command += ["--password", settings.password] if settings.password else []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as router:
        try:
            yield router.pid
        finally:
            router.kill()


def usage(pid: int) -> tuple[float, int]:
    """Megabytes of memory that no file backs, and open descriptors."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["RssAnon"].split()[0]) / 1024, len(list(Path(f"/proc/{pid}/fd").iterdir()))


def move_slots(cluster: Cluster) -> bool:
    with suppress(OSError, ReplyError):
        return bool(random.choice(cluster.nodes).call("CLUSTER", "MIGRATION", "IMPORT", *MOVED_SLOTS))
    return False


def run(lab: Lab) -> Figures:
    cluster, stop, done = Cluster(lab), threading.Event(), Counter[str]()
    mortal = [cluster.primaries[0], cluster.replicas[0]]
    with routing(cluster) as router:
        watched = {"router": router} | {str(node.address[1]): node.pid for node in cluster.without(*mortal)}
        samples: dict[str, list[tuple[float, int]]] = {name: [] for name in watched}
        workers = [threading.Thread(target=work, args=(cluster, stop, done), daemon=True) for _ in range(2)]
        for worker in workers:
            worker.start()
        deadline = time.monotonic() + lab.settings.seconds
        while time.monotonic() < deadline:
            fault = random.choice(FAULTS)
            with suffering(lab, random.choice(mortal if fault in ("kill", "terminate") else cluster.nodes), fault):
                time.sleep(random.choice([0.5, 4]))
            done[fault] += 1
            time.sleep(CALM_SECONDS / 2)
            done["moves"] += move_slots(cluster)
            time.sleep(CALM_SECONDS / 2)
            for name, pid in watched.items():
                samples[name].append(usage(pid))
        stop.set()
        for worker in workers:
            worker.join()
    quarters = {name: [by_quarter([sample[at] for sample in each]) for at in (0, 1)] for name, each in samples.items()}
    return {
        "recovered": poll(cluster.healthy, lab.settings.patience, every=0.2),
        "flat": all(
            memory[3] <= memory[1] * MEMORY_GROWTH and descriptors[3] <= descriptors[1] + DESCRIPTOR_GROWTH
            for memory, descriptors in quarters.values()
        ),
        "done": dict(done),
        "megabytes_by_quarter": {name: memory for name, (memory, _) in quarters.items()},
        "descriptors_by_quarter": {name: descriptors for name, (_, descriptors) in quarters.items()},
    }


def by_quarter(figures: list[float]) -> list[float]:
    bounds = [len(figures) * quarter // 4 for quarter in range(5)]
    return [round(median(figures[bounds[at] : max(bounds[at + 1], bounds[at] + 1)]), 1) for at in range(4)]
