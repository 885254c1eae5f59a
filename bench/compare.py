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
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import families
import proxies
from measures import Rig, pinned
from rows import ROWS, Row
from servers import Product, Server, build, wait_until
from wire import Connection

PRODUCTS: tuple[Product, ...] = ("slotwise", "redis", "valkey")
LAST_SLOT = 16383


@contextmanager
def prepared(rig: Rig, row: Row, products: Sequence[Product]) -> Iterator[list[Server]]:
    """The servers start together, since a peer takes two seconds to open its cluster."""
    with ExitStack() as running:
        launcher = pinned(rig.server_core)
        servers = [running.enter_context(Server(product, *row.directives, launcher=launcher)) for product in products]
        connections = [running.enter_context(server.connect()) for server in servers]
        members = [each for each in connections if each.fields("INFO", "cluster")["cluster_enabled"] == "1"]
        for member in members:
            member.ok("CLUSTER", "ADDSLOTSRANGE", 0, LAST_SLOT)
        for server, connection in zip(servers, connections, strict=True):
            if connection in members:
                wait_until("the cluster is up", partial(is_up, connection))
            for load in row.setup:
                rig.run(server, load)
        yield servers


def is_up(connection: Connection) -> bool:
    return connection.fields("CLUSTER", "INFO")["cluster_state"] == "ok"


def medians(rig: Rig, row: Row, products: Sequence[Product], repeats: int) -> list[float]:
    figures: dict[Product, list[float]] = {product: [] for product in (products if row.has_peers else products[:1])}
    if row.measure.needs_fresh_server:
        for repeat, product in itertools.product(range(repeats), figures):
            with prepared(rig, row, [product]) as (server,):
                figures[product].append(row.measure(rig, server, repeat))
    else:
        with prepared(rig, row, list(figures)) as servers:
            for repeat, server in itertools.product(range(repeats), servers):
                figures[server.product].append(row.measure(rig, server, repeat))
    return [median(each) for each in figures.values()]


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
    print(f"| {name:44} | {' | '.join(f'{cell:>10}' for cell in figures)} | {target:13} |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_line(*names)
    print_line(*["---"] * len(names))


def print_table(columns: Sequence[str], results: Iterable[tuple[Row, list[float]]]) -> None:
    """Ends with the geometric mean of each family that has a row among them."""
    ratios: dict[str, list[float]] = defaultdict(list)
    print_header("Row", "Unit", *columns, "Ratio", "Target")
    for row, figures in results:
        print_line(*cells(row, len(columns), *figures))
        if row in families.ROWS and (ratio := ratio_of(*figures)):
            ratios[row.name.partition(":")[0]].append(ratio)
    if ratios:
        print_header("Family", "Rows", "Worst", "Geo. mean", "Target")
    for family, each in ratios.items():
        mean = geometric_mean(each)
        target = f"{families.MEAN_RATIO}x: {'met' if mean >= families.MEAN_RATIO else 'MISSED'}"
        print_line(family, str(len(each)), f"{min(each):.2f}x", f"{mean:.2f}x", target)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression that picks rows by name")
    parser.add_argument("--families", action="store_true", help="pick only among the rows of the command families")
    parser.add_argument("--list", action="store_true", help="print the names of the rows, and measure nothing")
    parser.add_argument("--binary", type=Path, help="measure this slotwise binary instead of a new release build")
    parser.add_argument("--loadgen", type=Path, help="use this load generator instead of a new release build")
    parser.add_argument("--repeats", type=int, default=3, help="measurements for each median (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of keys and requests")
    parser.add_argument("--no-peers", action="store_true", help="measure Slotwise alone")
    options = parser.parse_args()

    known = families.ROWS if options.families else [*ROWS, *families.ROWS, *proxies.ROWS]
    rows = [row for row in known if re.search(options.filter, row.name, re.IGNORECASE)]
    if not rows:
        parser.error(f"no row matches {options.filter!r}")
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        parser.error("two cores are needed")

    os.environ["SLOTWISE_BIN"] = str(options.binary or build("slotwise", "--release"))
    rig = Rig(options.loadgen or build("loadgen", "--release"), cores[0], cores[-1], options.scale)
    products = PRODUCTS[:1] if options.no_peers else PRODUCTS
    if own := [row for row in rows if row not in proxies.ROWS]:
        columns = [product.title() for product in products]
        print_table(columns, ((row, medians(rig, row, products, options.repeats)) for row in own))
    if routed := [row for row in rows if row in proxies.ROWS]:
        print_table(["Router", "twemproxy"], proxies.medians(rig, routed, options.repeats))


if __name__ == "__main__":
    main()
