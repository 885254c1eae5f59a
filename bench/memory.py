"""The rows on memory: what each type takes beyond its payload, and what a node still holds after deletions."""

import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from measures import Load, Rig, cpu_nanoseconds, pinned, resident_bytes
from rows import LOG_OFF, SET, M, Row
from servers import Server

KEY_BYTES = 16
NINE_DIGITS = 10**9
VALUE_BYTES = 20
IDLE_NANOSECONDS = 10 * M
"""A node that takes less CPU time than this in a second has nothing to do."""
DRAWS_FOR_NINE_IN_TEN = 2.3
"""So many random draws for each thing leave a tenth of them untouched."""


@dataclass(frozen=True)
class Overhead:
    """The growth of resident memory for each string or element, less its payload and its share of the key."""

    unit: ClassVar[str] = "bytes each"
    needs_fresh_server: ClassVar[bool] = True
    load: Load
    payload_bytes: int
    elements_per_request: int

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float:
        before = data_bytes(server)
        rig.run(server, self.load)
        growth = data_bytes(server) - before - KEY_BYTES * rig.scaled(self.load.keys)
        return growth / rig.scaled(self.load.requests) / self.elements_per_request - self.payload_bytes


@dataclass(frozen=True)
class Idle:
    unit: ClassVar[str] = "MB"
    needs_fresh_server: ClassVar[bool] = True

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float:
        return resident_bytes(server) / M


@dataclass(frozen=True)
class Retained:
    """The resident memory that `history` leaves, over what a new server needs for the same data."""

    unit: ClassVar[str] = "x"
    needs_fresh_server: ClassVar[bool] = True
    history: Sequence[Load]
    same_data: Load

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float:
        with Server(server.product, *server.directives, launcher=pinned(rig.server_core)) as fresh:
            rig.run(fresh, self.same_data)
            for seed, load in enumerate(self.history):
                rig.run(server, load, "--seed", seed)
            return settled_bytes(server) / data_bytes(fresh)


def data_bytes(server: Server) -> int:
    """Resident memory less the pages of the program's files, which come and go as the system sees fit."""
    _, resident, shared, *_ = map(int, Path(f"/proc/{server.process.pid}/statm").read_text().split())
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")


def settled_bytes(server: Server) -> int:
    """Resident memory, once the node has finished its work in the background."""
    while True:
        before = cpu_nanoseconds(server)
        time.sleep(1)
        if cpu_nanoseconds(server) - before < IDLE_NANOSECONDS:
            return data_bytes(server)


def overhead(name: str, load: Load, payload_bytes: int, batch: int = 1) -> Row:
    return Row(f"memory: {name}", Overhead(load, payload_bytes, batch), directives=LOG_OFF, ratio=1)


def in_turn(template: str, keys: int, rounds: int = 1, value_size: int = VALUE_BYTES) -> Load:
    """With few connections, whose buffers would count as overhead."""
    depth = max(1, min(200, 20_000 // (len(template) + value_size * template.count("{v}"))))
    return Load(template, keys * rounds, keys, NINE_DIGITS, depth, 4, value_size, in_order=True)


def strings(size: int, keys: int) -> list[Row]:
    return [
        overhead(f"strings of {size:,} B", in_turn(SET, keys, value_size=size), size),
        overhead(f"strings of {size:,} B with a TTL", in_turn(f"{SET} EX 100000", keys, value_size=size), size),
    ]


def collections(name: str, template: str, payload_bytes: int) -> list[Row]:
    """Elements come ten at a time, to each key in turn. Each command of a stream adds one."""
    command, key, element = template.split(" ", 2)
    batch = 1 if command == "XADD" else 10
    request, total = f"{command} {key}" + f" {element}" * batch, M // 2 if command == "XADD" else M
    loads = {size: in_turn(request, total // size, size // batch) for size in (10, 200, 2000, total)}
    return [overhead(f"{name} of {size:,}", load, payload_bytes, batch) for size, load in loads.items()]


# An integer or a score counts as the four bytes that it needs.
OVERHEADS = [
    *strings(8, M),
    *strings(32, 2 * M),
    *strings(100, M // 2),
    *strings(700, 100_000),
    *strings(5000, 50_000),
    *strings(70_000, 2000),
    *collections("hashes", "HSET key:{k} f:{r} {v}", 11 + VALUE_BYTES),
    *collections("sets", "SADD key:{k} member:{r}", 16),
    *collections("integer sets", "SADD key:{k} 1{r}", 4),
    *collections("sorted sets", "ZADD key:{k} 1{r} member:{r}", 4 + 16),
    *collections("lists", "RPUSH key:{k} {v}", VALUE_BYTES),
    *collections("streams", "XADD key:{k} * field {v}", VALUE_BYTES),
]


def retained(name: str, history: Sequence[Load], same_data: Load) -> Row:
    return Row(f"returned: {name}", Retained(history, same_data), directives=LOG_OFF, at_most=1.3, has_peers=False)


def nine_in_ten(template: str, count: int) -> Load:
    return Load(template, round(count * DRAWS_FOR_NINE_IN_TEN), count, depth=200, connections=4)


def keys_deleted(name: str, load: Load) -> Row:
    tenth = replace(load, requests=load.requests // 10, keys=load.keys // 10)
    return retained(name, [load, nine_in_ten("DEL key:{k}", load.keys)], tenth)


def elements_deleted(name: str, add: str, remove: str, count: int) -> Row:
    return retained(name, [in_turn(add, count), nine_in_ten(remove, count)], in_turn(add, count // 10))


def thinned(name: str, add: str, element: str, remove: str, size: int, keys: int) -> Row:
    """Every key keeps each tenth of its elements, which are numbered."""

    def command(verb: str, element: str, numbers: Iterable[int]) -> Load:
        return in_turn(" ".join([verb, "key:{k}", *(element.replace("#", f"{n:06}") for n in numbers)]), keys)

    history = [command(add, element, range(size)), command(remove, "member:#", (n for n in range(size) if n % 10))]
    return retained(f"elements of {name} of {size:,}", history, command(add, element, range(0, size, 10)))


def resized(old_size: int, new_size: int, keys: int) -> Row:
    """Every value changes its size, most of them in random order."""
    new = in_turn(SET, keys, value_size=new_size)
    history = [in_turn(SET, keys, value_size=old_size), replace(new, in_order=False), new]
    return retained(f"strings of {old_size:,} B become {new_size:,} B", history, new)


def whole(command: str, element: str, size: int, keys: int) -> Load:
    return in_turn(f"{command} key:{{k}}" + f" {element}" * size, keys)


RETURNS = [
    keys_deleted("strings of 100 B", in_turn(SET, 2 * M, value_size=100)),
    keys_deleted("strings of 5,000 B", in_turn(SET, 80_000, value_size=5000)),
    keys_deleted("strings of 70,000 B", in_turn(SET, 6000, value_size=70_000)),
    keys_deleted("hashes of 10", whole("HSET", "f:{r} {v}", 10, 600_000)),
    keys_deleted("hashes of 600", whole("HSET", "f:{r} {v}", 600, 10_000)),
    keys_deleted("sets of 200", whole("SADD", "member:{r}", 200, 40_000)),
    keys_deleted("sorted sets of 200", whole("ZADD", "1{r} member:{r}", 200, 30_000)),
    keys_deleted("lists of 1,000", whole("RPUSH", "{v}", 1000, 10_000)),
    keys_deleted("streams of 10", in_turn("XADD key:{k} * field {v}", 300_000, 10)),
    elements_deleted("one big hash", "HSET big f:{k} {v}", "HDEL big f:{k}", 3 * M),
    elements_deleted("one big set", "SADD big member:{k}", "SREM big member:{k}", 4 * M),
    elements_deleted("one big sorted set", "ZADD big {r} m:{k}", "ZREM big m:{k}", 3 * M),
    thinned("hashes", "HSET", "member:# {v}", "HDEL", 200, 30_000),
    thinned("sets", "SADD", "member:#", "SREM", 1000, 8000),
    thinned("sorted sets", "ZADD", "1{r} member:#", "ZREM", 2000, 2500),
    retained(
        "elements of lists of 1,000",
        [whole("RPUSH", "{v}", 1000, 10_000), in_turn("LTRIM key:{k} 450 549", 10_000)],
        whole("RPUSH", "{v}", 100, 10_000),
    ),
    resized(1000, 100, 400_000),
    resized(20_000, 5000, 20_000),
]

ROWS = [Row("memory, an idle node", Idle(), directives=LOG_OFF), *OVERHEADS, *RETURNS]
