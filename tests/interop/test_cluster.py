"""Real cluster clients and tools against our nodes, and our CLUSTER replies beside Redis's."""

import re
import subprocess

import pytest
from redis.backoff import ConstantBackoff
from redis.cluster import RedisCluster
from redis.retry import Retry
from redis.sentinel import Sentinel

from routed import form, redis_cli
from servers import HOST, slotwise_binary

CLUSTERED = ("--cluster-enabled", "yes")


def call(server, *words):
    with server.connect() as connection:
        return connection.call(*words)


def create(start, count, replicas=0):
    nodes = [start("slotwise", *CLUSTERED) for _ in range(count)]
    form(nodes, replicas)
    return nodes


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py(start, protocol):
    nodes = create(start, 3)
    with RedisCluster(HOST, nodes[0].port, protocol=protocol, decode_responses=True) as client:
        expected = {f"key{n}": str(n) for n in range(300)}
        with client.pipeline() as pipeline:
            for key, value in expected.items():
                pipeline.set(key, value)
            assert all(pipeline.execute())
        assert client.mget_nonatomic(list(expected)) == list(expected.values())
        assert set(client.scan_iter()) == set(expected)
        assert len(client.cluster_shards(target_nodes=RedisCluster.RANDOM)) == 3
        assert len(client.cluster_nodes()) == 3
    assert all(int(call(node, "DBSIZE").text) > 50 for node in nodes)


def test_redis_cli_follows_redirects_and_checks_the_cluster(start):
    nodes = create(start, 6, replicas=1)
    for key in "abc":
        assert redis_cli("-c", "-p", nodes[0].port, "SET", key, key.upper()).strip() == "OK"
        assert redis_cli("-c", "-p", nodes[1].port, "GET", key).strip() == key.upper()
    assert redis_cli("-c", "-p", nodes[0].port, "-n", 1, "MSET", "a", 1, "b", 2).strip() == "OK"
    report = redis_cli("--cluster", "check", f"{HOST}:{nodes[2].port}")
    assert "[OK] All nodes agree about slots configuration." in report
    assert "[OK] 3 keys in 3 masters." in report
    assert report.count("replicates") == 3


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_sentinel_client_follows_a_failover(start, protocol):
    nodes = [start("slotwise", *CLUSTERED, "--cluster-single-shard", "yes") for _ in range(3)]
    addresses = [f"{HOST}:{node.port}" for node in nodes]
    subprocess.run([slotwise_binary(), "cluster", "create", "--yes", "--replicas", "2", *addresses], check=True)
    sentinel = Sentinel([node.address for node in nodes], min_other_sentinels=2, protocol=protocol)
    assert sentinel.discover_master("mymaster") == nodes[0].address
    assert sorted(sentinel.discover_slaves("mymaster")) == sorted(node.address for node in nodes[1:])
    with sentinel.master_for("mymaster", retry=Retry(ConstantBackoff(0.1), 100)) as client:
        assert client.mset({"a": 1, "b": 2})
        assert client.info()["redis_mode"] == "standalone"
        assert call(nodes[1], "GET", "a").text == b"1"
        assert call(nodes[1], "DEL", "a").text.startswith(b"READONLY")
        nodes[0].kill()
        assert client.mget("a", "b") == [b"1", b"2"]


LONE_NODE_SESSION = """
    get a; mget a b; dbsize; readonly; readwrite; cluster slots; cluster keyslot {a}b
    cluster addslots x; cluster addslots 16384; cluster addslots 1 1; cluster delslots 1 1
    cluster addslotsrange 2 1; cluster addslotsrange 1 2 3; cluster addslotsrange 1 5 4 8; cluster delslotsrange 1 2
    cluster set-config-epoch -1; cluster set-config-epoch x; cluster set-config-epoch 4; cluster set-config-epoch 5
    cluster countkeysinslot 16384; cluster countkeysinslot x; cluster getkeysinslot 1 -1; cluster getkeysinslot 1 x
    cluster meet foo 1; cluster meet 127.0.0.1 x; cluster meet 127.0.0.1 1 x; cluster meet 127.0.0.1 60000
    cluster meet 127.0.0.1 0; cluster meet 127.0.0.1 1 2 3
    cluster replicate x; cluster replicate ID
    cluster replicas x; cluster forget x; cluster count-failure-reports x; cluster forget ID; cluster replicas ID
    cluster failover; cluster failover x; cluster failover force x; cluster reset x; cluster reset hard x
    cluster bumpepoch; cluster saveconfig; cluster links; cluster myid
    cluster addslotsrange 0 8000 9000 9000; cluster addslots 7; cluster delslots 7 9 9; cluster delslots 7
    cluster nodes; cluster slots; cluster shards; hello 3; cluster nodes; cluster slots; cluster shards
    config set cluster-announce-hostname here cluster-preferred-endpoint-type hostname
    cluster saveconfig; cluster nodes; cluster slots
    config set cluster-preferred-endpoint-type unknown-endpoint; cluster slots; cluster shards
    cluster flushslots; cluster slots; cluster reset; cluster nodes
"""


def test_a_lone_node_answers_as_redis_does(start):
    def transcript(product):
        announced = ["--cluster-announce-ip", HOST, "--cluster-announce-port", 7, "--cluster-announce-bus-port", 8]
        server = start(product, *CLUSTERED, *announced)
        node_id = call(server, "CLUSTER", "MYID").text.decode()
        with server.connect() as connection:
            for command in re.split(r"\s*[;\n]\s*", LONE_NODE_SESSION.strip()):
                reply = connection.call(*command.replace("ID", node_id).split())
                if command not in ("hello 3", "cluster reset"):
                    yield command, repr(reply).replace(node_id, "ID")

    assert list(transcript("slotwise")) == list(transcript("redis"))
