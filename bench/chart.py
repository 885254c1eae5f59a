"""Draws the ratios in a Markdown page's tables as an SVG: a dot for each row, and a line for each heading.

python3 bench/chart.py < docs/performance.md > docs/performance.svg
"""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from html import escape
from statistics import geometric_mean

WIDTH, LEFT, RIGHT, TOP, LINE = 860, 230, 790, 56, 28
TICKS = (0.5, 1, 2, 3, 5, 10)


def ratios_by_heading(lines: Iterable[str]) -> dict[str, list[float]]:
    found: dict[str, list[float]] = defaultdict(list)
    heading = ""
    for line in lines:
        if line.startswith("#"):
            heading = line.strip("# \n")
        elif ratio := re.search(r"\| \**([\d.]+)x\** \|$", line):
            found[heading].append(float(ratio[1]))
    return found


def across(ratio: float) -> float:
    """A logarithmic scale, on which a ratio beyond the ticks stands at the edge."""
    share = math.log(ratio / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return round(LEFT + min(max(share, 0), 1) * (RIGHT - LEFT), 1)


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def drawing(groups: dict[str, list[float]]) -> Iterator[str]:
    bottom = TOP + LINE * len(groups)
    size = f'width="{WIDTH}" height="{bottom + 28}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#222">'
    yield f'<rect {size} fill="white"/>'
    yield text(WIDTH / 2, 24, "How many times better than the better of Redis and Valkey: a dot for each row")
    yield text(WIDTH - 12, TOP - 4, "mean", "end")
    for tick in TICKS:
        yield f'<path d="M{across(tick)} {TOP}V{bottom}" stroke="{"#222" if tick == 1 else "#ddd"}"/>'
        yield text(across(tick), bottom + 18, f"{tick}x" + "+" * (tick == TICKS[-1]))
    for number, (heading, ratios) in enumerate(groups.items()):
        y = TOP + LINE * number + LINE // 2
        yield text(LEFT - 12, y + 4, heading, "end")
        yield text(WIDTH - 12, y + 4, f"{geometric_mean(ratios):.1f}x", "end")
        for ratio in ratios:
            colour = "#1f6feb" if ratio >= 1 else "#cf222e"
            yield f'<circle cx="{across(ratio)}" cy="{y}" r="5" fill="{colour}" fill-opacity="0.5"/>'
    yield "</svg>"


if __name__ == "__main__":
    print(*drawing(ratios_by_heading(sys.stdin)), sep="\n")
