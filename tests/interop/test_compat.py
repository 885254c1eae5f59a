"""The written cases in `cases/` get the replies that Redis gives."""

from pathlib import Path

import pytest

import compat
from servers import Server

CASES = [case for path in sorted(Path(__file__).with_name("cases").glob("*.txt")) for case in compat.load(path)]


@pytest.fixture(scope="module")
def pair():
    with Server("redis") as reference, Server("slotwise") as subject:
        yield reference, subject


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case_matches_redis(pair, case):
    reference, subject = pair
    if found := compat.differences(case, reference.address, subject.address):
        pytest.fail("\n".join(found), pytrace=False)


def test_delifeq_matches_valkey(slotwise, valkey_server):
    requests = ["SET lock a", "DELIFEQ lock b", "DELIFEQ lock a", "DELIFEQ lock a", "SADD s a", "DELIFEQ s a"]
    with slotwise.connect() as ours, valkey_server.connect() as theirs:
        assert [ours.call(*line.split()) for line in requests] == [theirs.call(*line.split()) for line in requests]
