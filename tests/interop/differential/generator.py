"""What a family's module declares for each command."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from differential import judges
from differential.draw import Draw, Words
from differential.judges import Judge
from wire import to_bytes


class Request(NamedTuple):
    words: tuple[bytes, ...]
    judge: Judge = judges.exact


# Requests that only make sense together.
Step = list[Request]


def flatten(words: Words) -> list[bytes]:
    if isinstance(words, bytes | str | int):
        return [to_bytes(words)]
    return [word for part in words for word in flatten(part)]


def request(*words: Words, judge: Judge = judges.exact) -> Request:
    return Request(tuple(flatten(words)), judge)


@dataclass(frozen=True)
class Generator:
    names: str
    """Commands that take the same arguments, separated by spaces; `object|encoding` for a subcommand."""
    arguments: Callable[[Draw], Words]
    judge: Judge = judges.exact
    weight: float = 1
    """How often each of the commands is sent."""
    timed: bool = False
    """Whether it sets deadlines. Garbled arguments may then set a near one, so the keys are deleted afterwards."""
    garble: bool = True
    """Whether it is also sent with arguments dropped, added, swapped or replaced."""
    surround: Callable[[Request], Step] = lambda request: [request]
    """Adds the requests that must come before or after it."""


def after_listing(command: str, *options: str, judge: Judge) -> Callable[[Request], Step]:
    """For a random pick from a key: lists the collection first, for `judges.random_pick`."""

    def surround(pick: Request) -> Step:
        # A count far below zero asks for that many repeats, which no test has time to read.
        if any(word.startswith(b"-") and len(word) > 5 and word != b"%d" % -(2**63) for word in pick.words[2:3]):
            return []
        return [request(command, pick.words[1:2], options, judge=judge), pick]

    return surround
