"""Measures Slotwise, Redis and Valkey side by side, and prints a table of medians. Needs Linux and two cores.

Each server runs on one core and the load generator on another. Within a row the servers take turns, so that a slow
moment of the machine does not fall on one of them. The ratio is the better peer's figure over ours.
"""

import argparse
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import proxies
from measures import Rig, pinned
from rows import ROWS, Row
from servers import Product, Server, build, wait_until

PRODUCTS: tuple[Product, ...] = ("slotwise", "redis", "valkey")
LAST_SLOT = 16383


@contextmanager
def prepared(rig: Rig, row: Row, product: Product) -> Iterator[Server]:
    with Server(product, *row.directives, launcher=pinned(rig.server_core)) as server:
        with server.connect() as connection:
            if connection.fields("INFO", "cluster")["cluster_enabled"] == "1":
                connection.ok("CLUSTER", "ADDSLOTSRANGE", 0, LAST_SLOT)
                wait_until("the cluster is up", lambda: connection.fields("CLUSTER", "INFO")["cluster_state"] == "ok")
        for load in row.setup:
            rig.run(server, load)
        yield server


def medians(rig: Rig, row: Row, products: tuple[Product, ...], repeats: int) -> list[float]:
    figures: dict[Product, list[float]] = {product: [] for product in products}
    with ExitStack() as running:
        servers: dict[Product, Server] = {}
        for repeat in range(repeats):
            for product in products:
                if product not in servers:
                    servers[product] = running.enter_context(prepared(rig, row, product))
                figures[product].append(row.measure(rig, servers[product], repeat))
                if row.measure.needs_fresh_server:
                    running.close()
                    servers.clear()
    return [median(figures[product]) for product in products]


def cells(row: Row, ours: float, *peers: float) -> list[str]:
    ratio = min(peers) / ours if peers and ours > 0 else None
    target = ""
    if row.at_most is not None:
        target = f"{row.at_most:g} {row.measure.unit}: {'met' if ours <= row.at_most else 'MISSED'}"
    elif row.ratio is not None and ratio is not None:
        target = f"{row.ratio:g}x: {'met' if ratio >= row.ratio else 'MISSED'}"
    figures = [f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}" for figure in (ours, *peers)]
    return [row.name, row.measure.unit, *figures, "" if ratio is None else f"{ratio:.2f}x", target]


def print_line(name: str, *others: str) -> None:
    *figures, target = others
    print(f"| {name:36} | {' | '.join(f'{cell:>10}' for cell in figures)} | {target:13} |", flush=True)


def print_table(columns: Iterable[str], results: Iterable[tuple[Row, list[float]]]) -> None:
    header = ["Row", "Unit", *columns, "Ratio", "Target"]
    print()
    print_line(*header)
    print_line(*["---"] * len(header))
    for row, figures in results:
        print_line(*cells(row, *figures))


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression that picks rows by name")
    parser.add_argument("--list", action="store_true", help="print the names of the rows, and measure nothing")
    parser.add_argument("--binary", type=Path, help="measure this slotwise binary instead of a new release build")
    parser.add_argument("--loadgen", type=Path, help="use this load generator instead of a new release build")
    parser.add_argument("--repeats", type=int, default=3, help="measurements for each median (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of keys and requests")
    parser.add_argument("--no-peers", action="store_true", help="measure Slotwise alone")
    options = parser.parse_args()

    rows = [row for row in (*ROWS, *proxies.ROWS) if re.search(options.filter, row.name, re.IGNORECASE)]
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
    if own := [row for row in rows if row in ROWS]:
        print_table(map(str.title, products), ((row, medians(rig, row, products, options.repeats)) for row in own))
    if routed := [row for row in rows if row in proxies.ROWS]:
        print_table(["Router", "twemproxy"], proxies.medians(rig, routed, options.repeats))


if __name__ == "__main__":
    main()
