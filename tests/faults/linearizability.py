"""Whether the history of one register is linearizable, given that no value is written twice.

A write and the reads that return it form a group. A group in which one operation ends before another starts must own
the register for all the time between: its forward zone. Any other group needs one moment, in the span that all its
operations share. The history is linearizable exactly when no two forward zones overlap, and no span lies within one
(Gibbons and Korach's test).
"""

import math
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True)
class Operation:
    is_write: bool
    value: str | None
    """None is the register before any write."""
    start: float
    end: float
    """Infinite for a write that was never acknowledged: it may take effect at any later time, or never."""


def violations(history: list[Operation]) -> list[str]:
    groups: dict[str | None, list[Operation]] = defaultdict(list)
    for operation in [Operation(True, None, -math.inf, -math.inf), *history]:
        groups[operation.value].append(operation)
    found, zones, spans = [], [], []
    for value, group in groups.items():
        first_end, last_start = min(it.end for it in group), max(it.start for it in group)
        if not any(it.is_write and it.start <= first_end for it in group):
            found.append(f"{value} was read before it was written")
        elif first_end < last_start:
            zones.append((first_end, last_start, str(value)))
        else:
            spans.append((last_start, first_end, str(value)))
    zones.sort()
    found += [f"{a[2]} and {b[2]} were both current" for a, b in pairwise(zones) if b[0] < a[1]]
    for start, end, value in spans:
        index = bisect_left(zones, (start,)) - 1
        if index >= 0 and end < zones[index][1]:
            found.append(f"{zones[index][2]} was read after {value} replaced it")
    return found
