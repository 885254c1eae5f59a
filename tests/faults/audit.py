"""Reads back every acknowledged write, and counts the ones that are gone."""

from collections import Counter

from .cluster import Cluster
from .load import Ack, Load
from .node import Node
from .resp import Command
from .settings import Figures


def audit(cluster: Cluster, load: Load, via: Node) -> Figures:
    acks = [ack for writer in load.writers for ack in writer.acks]
    replies = cluster.bulk([_read_back(ack) for ack in acks], via)
    lost: Counter[str] = Counter()
    lost_at: list[float] = []
    # Walking back in time, a surviving INCR is below every later one and at most the final value.
    ceilings: dict[str, int] = {}
    for ack, reply in zip(reversed(acks), reversed(replies), strict=True):
        if ack.kind == "INCR":
            ceiling = ceilings.get(ack.tag, int(reply or 0))
            survived = ack.value <= ceiling
            ceilings[ack.tag] = min(ceiling, ack.value - 1)
        elif ack.kind == "SADD":
            survived = reply == 1
        else:
            survived = reply == [str(ack.value)] * 2
        lost[ack.kind] += not survived
        if not survived:
            lost_at.append(ack.at)
    return {
        "acked": len(acks),
        "lost": lost.total(),
        "lost_by_command": dict(lost),
        "lost_window_s": round(max(lost_at) - min(lost_at), 3) if lost_at else 0,
    }


def _read_back(ack: Ack) -> Command:
    if ack.kind == "INCR":
        return ("GET", f"{ack.tag}counter")
    if ack.kind == "SADD":
        return ("SISMEMBER", f"{ack.tag}set", ack.value)
    return ("MGET", f"{ack.tag}a{ack.value}", f"{ack.tag}b{ack.value}")
