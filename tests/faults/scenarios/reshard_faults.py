"""Moves slots back and forth under load, and kills, freezes or cuts off the source or the target in each phase."""

import itertools
import random
import time
from collections import Counter
from contextlib import suppress

from .. import dataset
from ..audit import audit
from ..cluster import Cluster
from ..lab import Lab
from ..load import Load
from ..node import Node
from ..resp import ReplyError
from ..settings import Figures
from ..slots import slot_of, tags_in
from ..waiting import poll
from .chaos import suffering

MOVING = range(2048)
FAULTS = ("kill", "partition", "freeze")
# The states that STATUS goes through. `completed` on the source means that it has yet to delete its copy.
PHASES = (
    ("target", "connecting"),
    ("target", "streaming-buffer"),
    ("source", "handoff"),
    ("target", "takeover"),
    ("source", "completed"),
)
TARGET_STATES = ("connecting", "streaming-buffer", "takeover", "completed", "failed")
SOURCE_STATES = ("connecting", "send-stream", "handoff", "completed", "failed")


def _primary_of(cluster: Cluster, slot: int) -> Node:
    owner = cluster.nodes[0].slot_map()[slot]
    return next(node for node in cluster.nodes if node.address == owner)


def _is_at_rest(cluster: Cluster) -> bool:
    infos = [node.fields("CLUSTER", "INFO") for node in cluster.nodes]
    is_quiet = all(
        (it["cluster_slot_migration_active_tasks"], it["cluster_shard_in_sync"]) == ("0", "2") for it in infos
    )
    return is_quiet and cluster.healthy()


def _await_state(node: Node, task: str, wanted: str, order: tuple[str, ...]) -> str:
    """The first state seen that is `wanted` or later."""
    deadline = time.monotonic() + 10
    with node.connect() as connection:
        while time.monotonic() < deadline:
            for fields in connection.call("CLUSTER", "MIGRATION", "STATUS", "ID", task):
                state: str = fields[fields.index("state") + 1]
                if order.index(state) >= order.index(wanted):
                    return state
    return "stuck"


def run(lab: Lab) -> Figures:
    cluster, keys = Cluster(lab), lab.settings.keys or 100_000
    dataset.fill_cluster(cluster, keys)
    cases = list(itertools.product(PHASES, ("source", "target"), FAULTS))
    random.shuffle(cases)
    struck: Counter[str] = Counter()
    outcomes: Counter[str] = Counter()
    recovered, deadline = True, time.monotonic() + lab.settings.seconds
    with Load(cluster, [tags_in(MOVING, f"roam{n}", 50) for n in range(3)], lab.settings.client_timeout) as load:
        for (watched, phase), victim, fault in itertools.cycle(cases):
            if time.monotonic() > deadline or not recovered:
                break
            homes = [_primary_of(cluster, slots[-1]) for slots in cluster.ranges]
            source = _primary_of(cluster, MOVING[0])
            sides = {"source": source, "target": random.choice([node for node in homes if node != source])}
            with suppress(ReplyError):
                task = sides["target"].call("CLUSTER", "MIGRATION", "IMPORT", MOVING[0], MOVING[-1])
                state = _await_state(
                    sides[watched], task, phase, SOURCE_STATES if watched == "source" else TARGET_STATES
                )
                with suffering(lab, sides[victim], fault):
                    struck[f"{watched} {state}"] += 1
                    time.sleep(random.choice([0.05, 3]))
            recovered = poll(lambda: _is_at_rest(cluster), lab.settings.patience, every=0.2)
            has_moved = (
                cluster.nodes[0].slot_map()[MOVING[0]]
                != cluster.nodes[0].slot_map()[cluster.ranges[homes.index(source)][-1]]
            )
            outcomes["moved" if has_moved else "stayed"] += 1
    figures: Figures = {
        "recovered": recovered,
        "faults": struck.total(),
        "seen_before_fault": dict(struck),
        "outcomes": dict(outcomes),
    }
    if not recovered:
        return figures
    owners = [_primary_of(cluster, MOVING[0])]
    shard = next(row[0] for row in owners[0].members() if "myself" in row[2])
    owners += [node for node in cluster.nodes if any(row[3] == shard and "myself" in row[2] for row in node.members())]
    travellers = [n for n in range(keys) if slot_of(dataset.key(n)) in MOVING]
    return (
        figures
        | audit(cluster, load, via=owners[0])
        | {
            "keys_lost": dataset.count_damaged(cluster, travellers, via=owners[0]),
            "keys_left_behind": sum(_count_moving(node) for node in cluster.nodes if node not in owners),
        }
    )


def _count_moving(node: Node) -> int:
    with node.connect() as connection:
        return sum(connection.pipeline([("CLUSTER", "COUNTKEYSINSLOT", slot) for slot in MOVING]))
