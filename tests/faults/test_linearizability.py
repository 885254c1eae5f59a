"""The checker agrees with a search of every order."""

import math
import random
from itertools import permutations

from .linearizability import Operation, violations


def is_legal(order):
    value = None
    for index, operation in enumerate(order):
        if any(later.end < operation.start for later in order[index:]):
            return False
        if operation.is_write:
            value = operation.value
        elif operation.value != value:
            return False
    return True


def test_small_histories():
    rng, verdicts = random.Random(1), []
    for _ in range(1000):
        history = []
        for is_write, value in [(True, "a"), (True, "b"), *((False, rng.choice([None, "a", "b"])) for _ in range(3))]:
            start = rng.uniform(0, 10)
            end = math.inf if is_write and rng.random() < 0.2 else start + rng.uniform(0, 6)
            history.append(Operation(is_write, value, start, end))
        verdicts.append(any(map(is_legal, permutations(history))))
        assert verdicts[-1] == (not violations(history)), history
    assert 100 < sum(verdicts) < 900
