"""Random commands get the replies that Redis gives.

DIFFERENTIAL_SEED is the first seed and DIFFERENTIAL_COMMANDS the least number of commands; 1 runs a single seed.
"""

import os
from fnmatch import fnmatch
from itertools import count

import pytest

from differential.families import EXEMPT, TYPED, UNTYPED
from differential.runner import Comparison, script
from differential.workload import mixed_workload


def test_random_commands_match_redis(slotwise, redis_server):
    comparison = Comparison(redis_server.address, slotwise.address)
    remaining = int(os.environ.get("DIFFERENTIAL_COMMANDS", 1_000_000))
    for seed in count(int(os.environ.get("DIFFERENTIAL_SEED", 0))):
        steps = script(seed)
        try:
            found = comparison.first_difference(steps)
        except (OSError, ValueError) as error:
            pytest.fail(f"seed {seed}: {error}")
        if found:
            pytest.fail(comparison.report(seed, steps, found), pytrace=False)
        remaining -= sum(map(len, steps))
        if remaining <= 0:
            break


def test_a_planted_difference_is_found_and_shrunk(start):
    comparison = Comparison(start("redis").address, start("redis", "--rename-command", "LSET", "").address)
    seed, found = next((seed, found) for seed in range(20) if (found := comparison.first_difference(script(seed))))
    report = comparison.report(seed, script(seed), found)
    assert "unknown command" in report
    assert len(report.splitlines()) < 12


def test_every_command_has_a_generator_or_a_reason(slotwise):
    listed = slotwise.commands()
    containers = {name.split("|")[0] for name in listed if "|" in name}
    generated = {name for family in (*TYPED.values(), UNTYPED) for each in family for name in each.names.split()}
    exempt = {name for name in listed if any(fnmatch(name, pattern) for pattern in EXEMPT)}
    assert generated == listed - containers - exempt


def test_the_mixed_workload_is_repeatable_and_leaves_data(slotwise):
    requests = mixed_workload(seed=1, count=500)
    assert requests == mixed_workload(seed=1, count=500)
    with slotwise.connect() as connection:
        for words in requests:
            connection.call(*words)
        assert int(connection.call("DBSIZE").text) > 0
