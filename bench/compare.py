"""Measures Slotwise, Redis and Valkey side by side, and prints a table of medians. Needs Linux and two cores.

Each server runs on one core and the load generator on another. Within a row the servers take turns, so that a slow
moment of the machine does not fall on one of them. The ratio is the better peer's figure over ours.
"""

import argparse
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import applications
import families
import large
import memory
import proxies
import rows
import shapes
from measures import Cpu, Rig, pinned
from rows import Row
from servers import Product, Server, build, wait_until

PRODUCTS: tuple[Product, ...] = ("slotwise", "redis", "valkey")
LAST_SLOT = 16383
GROUPS: dict[str, Sequence[Row]] = {
    "core": rows.ROWS,
    "shapes": shapes.ROWS,
    "applications": applications.ROWS,
    "families": families.ROWS,
    "large": large.ROWS,
    "memory": memory.ROWS,
    "router": proxies.ROWS,
}

Result = tuple[Row, list[float]]


def start(running: ExitStack, rig: Rig, row: Row, products: Sequence[Product]) -> list[Server]:
    launcher = pinned(rig.server_core)
    servers = [running.enter_context(Server(product, *row.directives, launcher=launcher)) for product in products]
    for server in filter(is_member, servers):
        with server.connect() as connection:
            connection.ok("CLUSTER", "ADDSLOTSRANGE", 0, LAST_SLOT)
    return servers


def fill(rig: Rig, row: Row, servers: Sequence[Server]) -> None:
    for server in servers:
        if is_member(server):
            wait_until("the cluster is up", partial(is_up, server))
        for load in row.setup:
            rig.run(server, load)


def is_member(server: Server) -> bool:
    with server.connect() as connection:
        return connection.fields("INFO", "cluster")["cluster_enabled"] == "1"


def is_up(server: Server) -> bool:
    with server.connect() as connection:
        return connection.fields("CLUSTER", "INFO")["cluster_state"] == "ok"


def data_of(row: Row) -> object:
    """Neighbouring rows for which this is equal are measured on the same servers."""
    return (row.setup, row.directives, row.has_peers) if row.setup and not row.measure.needs_fresh_server else row


def supply(rig: Rig, orders: Sequence[tuple[Row, Sequence[Product]]]) -> Iterator[list[Server]]:
    """A peer takes two seconds to open its cluster, so each set of servers starts while the one before is measured."""
    with ExitStack() as everything:
        stacks = [everything.enter_context(ExitStack()) for _ in orders]
        started = (start(running, rig, *order) for running, order in zip(stacks, orders, strict=True))
        pairs = itertools.pairwise(itertools.chain(started, [[]]))
        for running, (row, _), (servers, _) in zip(stacks, orders, pairs, strict=True):
            with running:
                fill(rig, row, servers)
                yield servers


def medians(rig: Rig, chosen: Sequence[Row], products: Sequence[Product], repeats: int) -> Iterator[Result]:
    """A fresh server has its core to itself, since the background work of a full one would show in its waits."""

    def rivals(row: Row) -> Sequence[Product]:
        return products if row.has_peers else products[:1]

    def orders(row: Row) -> list[tuple[Row, Sequence[Product]]]:
        alone = [[product] for product in rivals(row)] * repeats
        return [(row, each) for each in (alone if row.measure.needs_fresh_server else [list(rivals(row))])]

    runs = [list(each) for _, each in itertools.groupby(chosen, data_of)]
    sets = supply(rig, [order for run in runs for order in orders(run[0])])
    for run in runs:
        shared = [] if run[0].measure.needs_fresh_server else next(sets)
        for row in run:
            rounds = (shared or (next(sets)[0] for _ in rivals(row)) for _ in range(repeats))
            figures = [[row.measure(rig, each, repeat) for each in servers] for repeat, servers in enumerate(rounds)]
            yield row, [median(each) for each in zip(*figures, strict=True)]


def ratio_of(ours: float, *peers: float) -> float | None:
    return min(peers) / ours if peers and ours > 0 else None


def cells(row: Row, columns: int, ours: float, *peers: float) -> list[str]:
    ratio, target = ratio_of(ours, *peers), ""
    if row.at_most is not None:
        target = f"{row.at_most:g} {row.measure.unit}: {'met' if ours <= row.at_most else 'MISSED'}"
    elif row.ratio is not None and ratio is not None:
        target = f"{row.ratio:g}x: {'met' if ratio >= row.ratio else 'MISSED'}"
    figures = [f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}" for figure in (ours, *peers)]
    figures += [""] * (columns - len(figures))
    return [row.name, row.measure.unit, *figures, "" if ratio is None else f"{ratio:.2f}x", target]


def print_line(name: str, *others: str) -> None:
    *figures, target = others
    print(f"| {name:52} | {' | '.join(f'{cell:>10}' for cell in figures)} | {target:13} |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_line(*names)
    print_line(*["---"] * len(names))


def print_table(columns: Sequence[str], results: Iterable[Result]) -> None:
    """Ends with the geometric mean of each kind of row."""
    ratios: dict[str, list[float]] = defaultdict(list)
    print_header("Row", "Unit", *columns, "Ratio", "Target")
    for row, figures in results:
        print_line(*cells(row, len(columns), *figures))
        if ratio := ratio_of(*figures):
            for kind in kinds_of(row):
                ratios[kind].append(ratio)
    if ratios:
        print_header("Kind", "Rows", "Worst", "Geo. mean", "Best")
    for kind, each in ratios.items():
        print_line(kind, str(len(each)), *(f"{summary(each):.2f}x" for summary in (min, geometric_mean, max)))


def kinds_of(row: Row) -> Iterator[str]:
    """What its name has before a colon, and whether it is pipelined."""
    if ":" in row.name:
        yield row.name.partition(":")[0]
    if isinstance(row.measure, Cpu):
        yield "All pipelined rows" if row.measure.load.depth > 1 else "All rows at depth 1"


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression that picks rows by name")
    parser.add_argument("--group", action="append", choices=GROUPS, help="pick only among the rows of this group")
    parser.add_argument("--list", action="store_true", help="print the names of the rows, and measure nothing")
    parser.add_argument("--binary", type=Path, help="measure this slotwise binary instead of a new release build")
    parser.add_argument("--loadgen", type=Path, help="use this load generator instead of a new release build")
    parser.add_argument("--repeats", type=int, default=3, help="measurements for each median (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of keys and requests")
    parser.add_argument("--no-peers", action="store_true", help="measure Slotwise alone")
    options = parser.parse_args()

    known = [row for group in options.group or GROUPS for row in GROUPS[group]]
    chosen = [row for row in known if re.search(options.filter, row.name, re.IGNORECASE)]
    if not chosen:
        parser.error(f"no row matches {options.filter!r}")
    if options.list:
        print(*(row.name for row in chosen), sep="\n")
        return
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        parser.error("two cores are needed")

    os.environ["SLOTWISE_BIN"] = str(options.binary or build("slotwise", "--release"))
    rig = Rig(options.loadgen or build("loadgen", "--release"), cores[0], cores[-1], options.scale)
    products = PRODUCTS[:1] if options.no_peers else PRODUCTS
    if own := [row for row in chosen if row not in proxies.ROWS]:
        columns = [product.title() for product in products]
        print_table(columns, medians(rig, own, products, options.repeats))
    if routed := [row for row in chosen if row in proxies.ROWS]:
        print_table(["Router", "twemproxy"], proxies.medians(rig, routed, options.repeats))


if __name__ == "__main__":
    main()
