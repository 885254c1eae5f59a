"""Mixes the generators into seeded sequences of requests."""

from collections.abc import Iterator
from itertools import accumulate, chain, islice

from differential import judges
from differential.draw import Draw
from differential.families import TYPED, UNTYPED, keys, transactions
from differential.generator import Generator, Request, Step, flatten, request

GARBLED_SHARE = 0.06


def garble(d: Draw, arguments: list[bytes]) -> None:
    at = d.between(0, max(len(arguments) - 1, 0))
    match d.between(0, 4) if arguments else 0:
        case 0:
            arguments += flatten(d.junk())
        case 1:
            del arguments[at]
        case 2:
            del arguments[at:]
        case 3:
            arguments[at : at + 1] = flatten(d.junk())
        case _:
            arguments[at], arguments[-1] = arguments[-1], arguments[at]


def make_step(d: Draw, name: str, generator: Generator) -> Step:
    arguments = flatten(generator.arguments(d))
    if garbled := generator.garble and d.chance(GARBLED_SHARE):
        garble(d, arguments)
    spelling = name.upper() if d.chance(0.9) else name.title()
    step = generator.surround(Request((*spelling.encode().split(b"|"), *arguments), generator.judge))
    # A wrong count of keys shifts the arguments as garbling does, but only MSETEX has both a count and a deadline.
    if generator.timed and (garbled or name == "msetex") and has_near_deadline(arguments):
        step.append(request("DEL", arguments, judge=judges.ignored))
    return step


def has_near_deadline(arguments: list[bytes]) -> bool:
    """Whether any argument, read as a duration, could end during a run or be drawn twice."""
    return any(word.isdigit() and not (len(word) > 6 and word.endswith(b"000")) for word in arguments)


def steps(d: Draw, untyped: list[Generator] = UNTYPED, favoured: str = "") -> Iterator[Step]:
    """An endless mix. Most seeds favour one type, so that its values grow and change encoding."""
    favoured = favoured or d.pick(*TYPED, "")
    rows = [
        (kind, name, generator, generator.weight * (20 if kind and kind == favoured else 1))
        for kind, generators in (*TYPED.items(), ("", untyped))
        for generator in generators
        for name in generator.names.split()
    ]
    weights = list(accumulate(weight for *_, weight in rows))
    while True:
        for kind, name, generator, _ in d.rng.choices(rows, cum_weights=weights, k=100):
            d.kind = kind or favoured
            yield make_step(d, name, generator)


def mixed_workload(seed: int, count: int, favoured: str = "") -> list[tuple[bytes, ...]]:
    """Reads, writes and bad requests on keys of every type, for tests of the log, snapshots and replication.

    Each request has one reply, none changes the connection or the settings, and no deadline passes during a test.
    """
    requests = chain.from_iterable(
        islice(steps(Draw(seed), [*keys.GENERATORS, *transactions.GENERATORS], favoured), count)
    )
    return [each.words for each in requests]
