"""Through the router, a cluster gives the replies of one Redis."""

import os
import random
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest

import compat
from differential.generator import request
from differential.runner import Comparison, script
from routed import Router, cluster, redis_cli
from servers import HOST, Server
from test_compat import CASES

# Cases that the router must refuse in part, and why.
REFUSED = {"connection/multi-db-isolation": "MOVE spans two databases, and so two slots"}
# Cases with commands that must be atomic across slots. They match on a whole database.
NEED_WHOLE_DATABASE = {"lists/cross-slot-queues", "strings/cross-slot-mset-mget"}
# Requests that leave database 1, or that are about one node.
LEFT_OUT = {b"SELECT", b"RESET", b"MOVE", b"SWAPDB", b"DB", b"PAUSE", b"UNPAUSE", b"UNBLOCK", b"NO-EVICT"}


@pytest.fixture(scope="module")
def pair():
    with Server("redis") as reference, cluster("slotwise") as nodes, Router(nodes) as router:
        yield reference, router


@pytest.mark.parametrize("case", [case for case in CASES if case.name not in REFUSED], ids=lambda case: case.name)
def test_case_matches_redis(pair, case):
    reference, router = pair
    if case.name in NEED_WHOLE_DATABASE:
        assert all("CROSSSLOT" in each for each in compat.differences(case, reference.address, router.address))
        case = compat.Case(case.name, [compat.parse_step(b"%d> SELECT 1" % n, "") for n in (1, 2)] + case.steps)
    if found := compat.differences(case, reference.address, router.address):
        pytest.fail("\n".join(found), pytrace=False)


def test_random_commands_match_redis_on_a_whole_database(pair):
    comparison = Comparison(*(server.address for server in pair))
    remaining = int(os.environ.get("DIFFERENTIAL_COMMANDS", 200_000))
    for seed in count(int(os.environ.get("DIFFERENTIAL_SEED", 0))):
        steps = [
            step for step in script(seed) if not any(LEFT_OUT & set(map(bytes.upper, each.words)) for each in step)
        ]
        steps[0].append(request("SELECT", 1))
        if found := comparison.first_difference(steps):
            pytest.fail(comparison.report(seed, steps, found), pytrace=False)
        if (remaining := remaining - sum(map(len, steps))) <= 0:
            break


@pytest.mark.parametrize("protocol", [2, 3])
def test_algebra_across_shards_matches_redis(pair, protocol):
    rng, keys = random.Random(protocol), ["a", "b", "c", "set", "none"]
    requests = [["HELLO", protocol], ["FLUSHALL"], ["SET", "text", "x"], ["SADD", "set", *range(5, 15)]]
    for key in "abc":
        requests += [["ZADD", key, rng.choice([0, 1.5, -3, "inf"]), rng.randrange(20)] for _ in range(15)]
        requests += [
            ["SADD", f"s{key}", *rng.sample(range(20), 12)],
            ["PFADD", f"h{key}", *rng.sample(range(9000), 3000)],
        ]
    for _ in range(100):
        some = rng.choices(keys, k=rng.randint(2, 3))
        weights = ["WEIGHTS", *rng.choices([0, 2, -0.5, "x"], [5, 5, 5, 1], k=len(some))]
        aggregate = ["AGGREGATE", rng.choice(["sum", "MIN", "MAX", "COUNT"])]
        sets = rng.choices(["sa", "sb", "sc", "none", "text"], [5, 5, 5, 1, 1], k=3)
        requests += [
            [rng.choice(["ZUNION", "ZINTER"]), len(some), *some, *weights, *aggregate, "WITHSCORES"],
            [rng.choice(["ZUNION", "ZINTER", "ZDIFF", "ZINTERCARD"]), len(some), *some],
            [rng.choice(["SUNION", "SINTER", "SDIFF"]), *sets],
            ["SINTERCARD", 3, *sets, "LIMIT", rng.randint(-1, 5)],
            ["PFCOUNT", *rng.choices(["ha", "hb", "hc", "none", "text"], k=3)],
        ]
    with pair[0].connect() as reference, pair[1].connect() as router:
        for words in requests:
            want, got = (connection.call(*words) for connection in (reference, router))
            if words[0] != "HELLO":
                assert (got.unordered() == want.unordered()) if words[0][0] == "S" else (got == want), words


@pytest.mark.parametrize("product", ["redis", "valkey"])
def test_a_peer_cluster_is_resharded_unseen(product):
    with cluster(product) as nodes, Router(nodes) as router, router.connect() as client, ThreadPoolExecutor() as pool:
        keys = [f"key{number}" for number in range(3000)]
        with nodes[0].connect() as source, nodes[1].connect() as target:
            ids = [each.call("CLUSTER", "MYID").text.decode() for each in (source, target)]
        client.ok("MSET", *(word for key in keys for word in (key, 0)))
        move = ("--cluster-from", ids[0], "--cluster-to", ids[1], "--cluster-slots", 300, "--cluster-yes")
        resharding = pool.submit(redis_cli, "--cluster", "reshard", f"{HOST}:{nodes[0].port}", *move)
        for done in count(1):
            client.send(*(["INCR", key] for key in keys))
            assert {client.read().text for _ in keys} == {b"%d" % done}
            if resharding.done():
                break
        resharding.result()
        assert len(compat.scan(client, [b"SCAN", b"0", b"COUNT", b"500"], pairs=False).items) == len(keys)


def test_ten_thousand_idle_clients_take_little_memory(pair):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 20_000), most))
    with Router(pair[1].nodes) as router, ExitStack() as stack:
        for number in range(10_000):
            client = stack.enter_context(socket.create_connection(router.address))
            client.sendall(b"EXISTS idle%d\r\n" % number)
            assert client.recv(64) == b":0\r\n"
        resident = int(Path(f"/proc/{router.process.pid}/statm").read_text().split()[1]) * resource.getpagesize()
    print(f"{resident / 1e6:.0f} MB resident")
    assert resident < 100e6
