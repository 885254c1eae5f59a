"""`slotwise cluster import` and `restore` with live Redis and Valkey servers, and Redis with our backups."""

import json
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager

import pytest
import redis

from contents import contents, write_mix
from routed import form
from servers import HOST, Server, slotwise_binary, wait_until

# Redis would wait five seconds for more replicas, and keep only a megabyte for one that comes back.
SOURCE = ("--repl-diskless-sync-delay", 0, "--repl-backlog-size", "64mb")
LIBRARY = "#!lua name=lib\nredis.register_function('one', function() return %d end)"


def address(server):
    return f"{HOST}:{server.port}"


def verb(*words):
    return [slotwise_binary(), "cluster", "--yes", "--json", *map(str, words)]


def run(*words):
    return json.loads(subprocess.run(verb(*words), stdout=subprocess.PIPE, check=True, timeout=120).stdout)


def our_cluster(start, shards):
    nodes = [start("slotwise", "--cluster-enabled", "yes") for _ in range(shards)]
    run("create", *map(address, nodes))
    return nodes


def redis_cluster(start, count, replicas=0):
    nodes = [start("redis", "--cluster-enabled", "yes", *SOURCE) for _ in range(count)]
    form(nodes, replicas)
    return nodes


def field(server, command, name):
    with server.connect() as connection:
        return connection.fields(*command.split()).get(name)


def everything(nodes):
    primaries = [node for node in nodes if field(node, "INFO replication", "role") == "master"]
    return {key: value for node in primaries for key, value in contents(node).items()}


class Import:
    def __init__(self, log, target, source, *options):
        self.log = log
        with log.open("w") as stderr:
            command = verb("import", address(target), "--from", address(source), *options)
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr)

    def wait_until_in_sync(self):
        wait_until("the import is in sync", lambda: "In sync" in self.log.read_text() or self.process.poll())

    def outcome(self):
        return json.loads(self.process.communicate(timeout=60)[0])

    def cut_over(self):
        self.process.send_signal(signal.SIGINT)
        report = self.outcome()
        assert self.process.returncode == 0, report
        return report


@pytest.fixture
def begin_import(tmp_path):
    imports = []

    def begin(*arguments):
        imports.append(Import(tmp_path / f"import-{len(imports)}.log", *arguments))
        imports[-1].wait_until_in_sync()
        return imports[-1]

    yield begin
    for running in imports:
        running.process.kill()
        running.process.communicate()


@contextmanager
def writing(node):
    """Keeps writing to a cluster, in ways that show if a write is lost or repeated. Gives a wait for more writes."""
    is_over, rounds = threading.Event(), [0]

    def write():
        with redis.RedisCluster(HOST, node.port) as client:
            while not is_over.is_set():
                n = rounds[0]
                client.incr(f"counter:{n % 50}")
                client.rpush(f"list:{n % 20}", n)
                client.set(f"session:{n % 300}", n, ex=5000)
                client.delete(f"session:{n * 7 % 300}")
                client.eval("redis.call('SADD', KEYS[1], ARGV[1]) redis.call('SPOP', KEYS[1])", 1, f"set:{n % 9}", n)
                client.xadd(f"stream:{n % 5}", {"n": n})
                rounds[0] += 1

    def wait_for_more():
        goal = rounds[0] + 100
        wait_until("more is written", lambda: rounds[0] >= goal)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        wait_for_more()
        yield wait_for_more
    finally:
        is_over.set()
        writer.join()


def test_a_redis_cluster_is_imported_while_it_is_written_to_and_fails_over(start, begin_import):
    source, target = redis_cluster(start, 6, replicas=1), our_cluster(start, 2)
    replicas = [node for node in source if field(node, "INFO replication", "role") == "slave"]
    wait_until(
        "Redis replicates", lambda: all(field(it, "INFO replication", "master_link_status") == "up" for it in replicas)
    )
    with redis.RedisCluster(HOST, source[0].port) as client:
        client.function_load(LIBRARY % 1)
        client.zadd("large", {f"member:{n}": n / 7 for n in range(20_000)})
        with writing(source[0]) as wait_for_more:
            running = begin_import(target[0], source[0])
            wait_for_more()
            client.function_load(LIBRARY % 2, replace=True)
            with source[1].connect() as connection:
                connection.ok("FLUSHALL")
            with replicas[0].connect() as connection:
                connection.ok("CLUSTER", "FAILOVER")
            wait_until("Redis fails over", lambda: field(replicas[0], "INFO replication", "role") == "master")
            wait_for_more()
            with source[2].connect() as connection:
                connection.call("CLIENT", "KILL", "TYPE", "replica")
            run("move", address(target[0]), "--to", address(target[0]), "--count", 3000)
            wait_for_more()
    report = running.cut_over()
    assert report["writes_followed"] > 1000 and not report["source_still_written"]
    assert everything(target) == everything(source)
    assert [it["reply"] for it in run("call", address(target[0]), "FCALL", "one", 0)["replies"]] == [2, 2]


def test_resharding_the_source_stops_the_import_with_the_cause(start, begin_import):
    source, target = redis_cluster(start, 3), our_cluster(start, 1)
    with writing(source[0]):
        running = begin_import(target[0], source[0])
        run("move", address(source[0]), "--to", address(source[1]), "--slots", "0-1000")
        assert "slots are being moved" in running.outcome()["error"]
    run("import", address(target[0]), "--from", address(source[0]), "--once", "--replace")
    assert everything(target) == everything(source)


@pytest.mark.parametrize("product", ["redis", "valkey"])
def test_every_kind_of_write_to_a_standalone_server_is_followed(start, begin_import, product):
    source, target = start(product, *SOURCE), our_cluster(start, 3)
    for seed in range(3):
        write_mix(source, seed, 1500, product)
    running = begin_import(target[0], source)
    for seed in (3, 4, 6):
        write_mix(source, seed, 2500, product, without={b"SWAPDB", b"BY"})
    assert "RENAME" in running.cut_over()["cross_slot_commands"]
    assert everything(target) == contents(source)


def test_a_cut_over_can_pause_a_source_that_is_still_written_to(start):
    source, target = start("redis", "--repl-diskless-sync", "no"), our_cluster(start, 2)
    with source.connect() as connection:
        connection.ok("MSET", "a", 1, "b", 2)
        connection.ok("CONFIG", "SET", "requirepass", "secret")
        command = ("import", address(target[0]), "--from", address(source), "--once", "--map-db", "0:1")
        assert b"SLOTWISE_SOURCE_PASSWORD" in subprocess.run(verb(*command), capture_output=True).stderr
        run(*command, "--source-password", "secret", "--pause-source", 60)
        connection.socket.settimeout(0.3)
        with pytest.raises(TimeoutError):
            connection.call("SET", "late", 1)
    assert set(everything(target)) == {(1, b"a"), (1, b"b")}


@pytest.mark.parametrize("product", ["redis", "valkey"])
def test_rdb_files_go_both_ways(start, tmp_path, product):
    source, target = start(product), our_cluster(start, 3)
    for seed in range(3):
        write_mix(source, seed, 2000, product)
    with source.connect() as connection:
        connection.ok("SAVE")
    run("restore", address(target[0]), source.dir / "dump.rdb")
    assert everything(target) == contents(source)

    loaded = {}
    for part in run("backup", address(target[0]), tmp_path / "backup")["manifest"]["shards"]:
        server = Server(product)
        shutil.copy(tmp_path / "backup" / part["file"], server.dir / "dump.rdb")
        with server:
            loaded |= contents(server)
    assert loaded == contents(source)


def test_a_backup_starts_a_redis_cluster(start, tmp_path):
    ours, theirs = our_cluster(start, 3), redis_cluster(start, 3)
    with writing(ours[0]):
        pass
    parts = run("backup", address(ours[0]), tmp_path / "backup")["manifest"]["shards"]
    for part, node in zip(parts, theirs, strict=True):
        node.stop()
        shutil.copy(tmp_path / "backup" / part["file"], node.dir / "dump.rdb")
        node.start()
    wait_until("Redis serves", lambda: all(field(node, "CLUSTER INFO", "cluster_state") == "ok" for node in theirs))
    assert everything(theirs) == everything(ours)
