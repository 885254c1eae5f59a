"""Move 4096 slots, one of which holds a huge sorted set, from one primary to another under load."""

import os
import subprocess
import time
from collections.abc import Callable

from .. import dataset
from ..audit import audit
from ..cluster import Cluster, serving
from ..lab import Lab
from ..load import Load, longest_gap
from ..node import Node
from ..settings import Figures, Settings
from ..slots import slot_of, tags_in
from ..waiting import poll

MOVING = range(4096)
BIG_SLOT = range(100, 101)
BIG_MEMBERS = 1_000_000
CLIENT_TIMEOUT = 10.0


def _legacy(settings: Settings, source: Node, target: Node) -> None:
    command = [*settings.cli, "--cluster", "reshard", "{}:{}".format(*source.address), "--cluster-yes"]
    command += ["--cluster-from", source.node_id(), "--cluster-to", target.node_id()]
    command += ["--cluster-slots", str(len(MOVING))]
    auth = {} if settings.password is None else {"REDISCLI_AUTH": settings.password}
    subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        env=os.environ | auth,
        timeout=settings.patience,
        check=True,
    )


def _import(_: Settings, source: Node, target: Node) -> None:
    target.call("CLUSTER", "MIGRATION", "IMPORT", MOVING[0], MOVING[-1])


def _migrateslots(_: Settings, source: Node, target: Node) -> None:
    source.call("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", MOVING[0], MOVING[-1], "NODE", target.node_id())


METHODS: dict[str, Callable[[Settings, Node, Node], None]] = {
    "legacy": _legacy,
    "import": _import,
    "migrateslots": _migrateslots,
}


def run(lab: Lab) -> Figures:
    settings, keys = lab.settings, lab.settings.keys or 1_000_000
    cluster = Cluster(lab)
    source, target, _ = cluster.primaries
    big = tags_in(BIG_SLOT, "big", 1)[0]
    with source.connect() as connection:
        for numbers in dataset.chunks(BIG_MEMBERS, 1000):
            connection.call("ZADD", big, *[word for n in numbers for word in (str(n), f"member:{n}")])
    dataset.fill_cluster(cluster, keys)
    # Four writers roam the moving slots, one shares the big key's slot, and one
    # writes to a slot that stays on the source.
    tag_lists = [tags_in(MOVING, f"roam{n}", 2000) for n in range(4)]
    tag_lists += [[big], tags_in(range(len(MOVING), cluster.ranges[0].stop), "stay", 1)]

    def moved(node: Node) -> int:
        return node.slot_map()[: len(MOVING)].count(target.address)

    with Load(cluster, tag_lists, CLIENT_TIMEOUT) as load:
        began = time.monotonic()
        try:
            METHODS[settings.method](settings, source, target)
            finished = poll(lambda: moved(source) == moved(target) == len(MOVING), settings.patience)
        except (subprocess.TimeoutExpired, subprocess.CalledProcessError):
            finished = False
        duration = time.monotonic() - began
        time.sleep(2)  # The source deletes its copy after the hand-over, which can stall it too.
    figures: Figures = {
        "method": settings.method,
        "finished": finished,
        "slots_moved": moved(target),
        "duration_s": round(duration, 2),
        "longest_stall_s": longest_gap(load.writers),
        "unmoved_slot_stall_s": longest_gap(load.writers[-1:]),
        "events": load.events(),
    }
    if not (finished and poll(lambda: serving(cluster.nodes), 10)):
        return figures
    travellers = [n for n in range(keys) if slot_of(dataset.key(n)) in MOVING]
    return (
        figures
        | audit(cluster, load, via=target)
        | {
            "keys_moved": len(travellers),
            "keys_lost": dataset.count_damaged(cluster, travellers, via=target),
            "big_members_lost": BIG_MEMBERS - target.call("ZCARD", big),
        }
    )
