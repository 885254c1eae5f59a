"""deploy/ on a real Docker engine. The tests share one cluster, and each leaves it healthy."""

import json
import threading
from contextlib import suppress
from itertools import count

import pytest

from containers import Deployment, has_engine
from servers import HOST, peer_program, slotwise_binary, wait_until
from wire import Connection

pytestmark = pytest.mark.skipif(not has_engine(), reason="there is no Docker engine")

# These are in every shard, of three or of four.
KEYS = [f"set:{n}" for n in range(24)]


@pytest.fixture(scope="module")
def deployment():
    with Deployment() as deployment:
        try:
            deployment.compose("up", "--wait")
            deployment.password = deployment.compose("exec", "router", "cat", "/run/slotwise/password").strip()
            deployment.environment["REDISCLI_AUTH"] = deployment.password
            yield deployment
        finally:
            print(deployment.compose("logs", "--tail", "40"))


def cluster(deployment, verb):
    return json.loads(deployment.compose("exec", "router", "slotwise", "cluster", verb, "node-1:6379", "--json"))


def wait_until_healthy(deployment):
    def is_healthy():
        with suppress(RuntimeError):
            return cluster(deployment, "check")["problems"] == []

    wait_until("the cluster is healthy", is_healthy, 60)


def connect(deployment):
    connection = Connection((HOST, deployment.router_port))
    connection.ok("AUTH", deployment.password)
    return connection


class Load(threading.Thread):
    """Adds numbers to sets through the router, and remembers each that is acknowledged."""

    def __init__(self, deployment):
        super().__init__()
        self.deployment, self.acknowledged, self.failures, self.is_over = deployment, [], 0, threading.Event()

    def run(self):
        numbers = count()
        while not self.is_over.wait(0.05):
            with suppress(OSError, AssertionError, RuntimeError), connect(self.deployment) as connection:
                while not self.is_over.wait(0.002):
                    number = next(numbers)
                    if connection.call("SADD", KEYS[number % len(KEYS)], number).kind == ":":
                        self.acknowledged.append(number)
                    else:
                        self.failures += 1
                return
            self.failures += 1

    def wait_for_every_shard(self):
        start = len(self.acknowledged)
        wait_until("every key is written", lambda: len({n % len(KEYS) for n in self.acknowledged[start:]}) == len(KEYS))


@pytest.fixture
def load(deployment):
    with connect(deployment) as connection:
        connection.call("DEL", *KEYS)
    load = Load(deployment)
    load.start()
    try:
        load.wait_for_every_shard()
        yield load
        wait_until_healthy(deployment)
        load.wait_for_every_shard()
    finally:
        load.is_over.set()
        load.join()
    with connect(deployment) as connection:
        stored = {int(member.text) for key in KEYS for member in connection.call("SMEMBERS", key).items}
    assert set(load.acknowledged) - stored == set(), "acknowledged writes were lost"


def primary(deployment):
    """The container of the first shard's primary."""
    lines = deployment.compose("exec", "router", "slotwise", "cluster", "call", "node-1:6379", "CLUSTER", "NODES")
    line = next(line for line in lines.splitlines() if "master" in line and " 0-" in line)
    return deployment.container(line.split("@")[1].split()[0].split(",")[1])


def test_clients_inside_and_outside_reach_every_shard(deployment):
    assert [len(shard["nodes"]) for shard in cluster(deployment, "status")["shards"]] == [2, 2, 2]
    cli = str(peer_program("redis-cli"))
    inside = ("docker", "run", "--rm", "--network", f"{deployment.name}_default", "--env", "REDISCLI_AUTH")
    inside += (f"{deployment.name}-tools", cli, "-c", "-h", "node-4")
    for key in "abc":
        assert deployment.run(cli, "-p", str(deployment.router_port), "SET", key, key) == "OK\n"
        assert deployment.run(cli, "-c", "-p", str(deployment.router_port + 4), "GET", key) == f"{key}\n"
        assert deployment.run(*inside, "GET", key) == f"{key}\n"


def test_nothing_is_open_beyond_loopback_or_without_the_password(deployment):
    containers = json.loads(deployment.run("docker", "inspect", *deployment.compose("ps", "--quiet").split()))
    bindings = [
        it for container in containers for its in container["HostConfig"]["PortBindings"].values() for it in its
    ]
    assert [binding["HostIp"] for binding in bindings] == [HOST] * 7
    assert {container["Config"]["User"] for container in containers} == {"6379:6379"}
    assert len(deployment.password) == 48 and deployment.password not in json.dumps(containers)
    for port in (deployment.router_port, deployment.router_port + 1):
        with Connection((HOST, port)) as connection:
            assert connection.call("GET", "a").text.startswith(b"NOAUTH")


@pytest.mark.parametrize(
    ("fault", "repair"),
    [("kill", "start"), ("pause", "unpause"), ("network disconnect NETWORK", "network connect --alias NAME NETWORK")],
)
def test_losing_a_primary_loses_no_write(deployment, load, fault, repair):
    victim = primary(deployment)
    names = {"NETWORK": f"{deployment.name}_default", "NAME": victim.removeprefix(f"{deployment.name}-")[:-2]}
    deployment.run("docker", *(names.get(word, word) for word in fault.split()), victim)
    try:
        load.wait_for_every_shard()
    finally:
        deployment.run("docker", *(names.get(word, word) for word in repair.split()), victim)


def test_a_fourth_shard_comes_survives_new_addresses_and_goes(deployment, load):
    deployment.run("./fourth-shard", "add", "--yes")
    assert [shard["nodes"][0]["keys"] > 0 for shard in cluster(deployment, "status")["shards"]] == [True] * 4
    assert load.failures == 0

    before, squatter = deployment.addresses(), f"{deployment.name}-squatter"
    subnet = deployment.run(
        "docker", "network", "inspect", "-f", "{{(index .IPAM.Config 0).Subnet}}", f"{deployment.name}_default"
    )
    deployment.compose("down")
    deployment.run("docker", "network", "create", "--subnet", subnet.strip(), squatter)
    try:
        deployment.compose("up", "--wait")
    finally:
        deployment.run("docker", "network", "rm", squatter)
    assert len(deployment.addresses() - before) == len(before) == 9
    wait_until_healthy(deployment)
    load.wait_for_every_shard()

    failures = load.failures
    deployment.run("./fourth-shard", "remove", "--dry-run")
    assert len(cluster(deployment, "status")["shards"]) == 4
    deployment.run("./fourth-shard", "remove", "--yes")
    assert (len(cluster(deployment, "status")["shards"]), len(deployment.addresses())) == (3, 7)
    assert load.failures == failures


def test_an_upgrade_restarts_every_container_without_a_client_error(deployment, load):
    recreate = 'docker compose up --detach --force-recreate --no-deps "$NODE_HOST"'
    deployment.environment["SLOTWISE_PASSWORD"] = deployment.password
    entry = f"{HOST}:{deployment.router_port + 1}"
    before = set(deployment.compose("ps", "--quiet").split())
    deployment.run(str(slotwise_binary()), "cluster", "upgrade", entry, "--yes", "--restart", recreate)
    assert len(set(deployment.compose("ps", "--quiet").split()) - before) == 6
    assert load.failures == 0


def test_a_backup_goes_to_its_volume(deployment):
    report = deployment.compose("run", "--rm", "cluster", "backup", "node-1:6379", "first", "--yes", "--json")
    assert len(json.loads(report)["manifest"]["shards"]) == 3
