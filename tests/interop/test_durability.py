"""The log, snapshots and replication, between our nodes and with Redis and Valkey."""

import resource
import shutil
import subprocess

import pytest

from conftest import Start
from contents import contents, wait_for_replica, wait_for_snapshots, write_mix
from servers import HOST, Server, peer_program, wait_until
from wire import OK

NO_DELAY = ("--repl-diskless-sync-delay", 0)


def move_files(source, target, *names):
    """Replaces the stopped target's data files by the source's."""
    target.kill()
    shutil.rmtree(target.dir / "appendonlydir", ignore_errors=True)
    (target.dir / "dump.rdb").unlink(missing_ok=True)
    for name in names:
        (shutil.copytree if (source.dir / name).is_dir() else shutil.copy)(source.dir / name, target.dir / name)


def call(server, *words):
    with server.connect() as connection:
        return connection.call(*words)


def check(program, path):
    result = subprocess.run([peer_program(program), path], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout


def test_replica_log_and_snapshot_equal_the_primary_through_broken_links(start: Start):
    primary = start("slotwise", "--repl-backlog-size", "200kb")
    replica = start("slotwise", "--replicaof", HOST, primary.port)
    for seed in range(24):
        match seed % 6:
            case 1:
                call(primary, "CLIENT", "KILL", "TYPE", "replica")
            case 2:
                call(primary, "BGREWRITEAOF")
            case 3:
                call(replica, "BGREWRITEAOF")
            case 4:
                replica.kill()
        write_mix(primary, seed, 1500)
        if seed % 6 == 4:
            replica.start()
        if seed % 2:
            wait_for_replica(replica, primary)
            assert contents(replica) == contents(primary)
    expected = contents(primary)
    assert expected
    assert call(primary, "SAVE") == OK
    from_snapshot = start("slotwise", "--appendonly", "no")
    move_files(primary, from_snapshot, "dump.rdb")
    for server in (primary, replica):
        server.kill()
    for server in (replica, primary, from_snapshot):
        server.start()
        assert contents(server) == expected


@pytest.mark.parametrize("product", ["redis", "valkey"])
def test_peers_load_our_files(start: Start, slotwise: Server, product):
    write_mix(slotwise, 1, 3000, product)
    call(slotwise, "BGREWRITEAOF")
    wait_for_snapshots(slotwise)
    write_mix(slotwise, 2, 3000, product)
    assert call(slotwise, "SAVE") == OK
    check("redis-check-rdb", slotwise.dir / "dump.rdb")
    check("redis-check-aof", slotwise.dir / "appendonlydir/appendonly.aof.manifest")
    for name, log in (("dump.rdb", "no"), ("appendonlydir", "yes")):
        peer = start(product, "--appendonly", log)
        move_files(slotwise, peer, name)
        peer.start()
        assert contents(peer) == contents(slotwise)
    # And back again, with what the peer appended.
    write_mix(peer, 3, 1000)
    move_files(peer, slotwise, "appendonlydir")
    slotwise.start()
    assert contents(slotwise) == contents(peer)


@pytest.mark.parametrize("product", ["redis", "valkey"])
@pytest.mark.parametrize("preamble", ["yes", "no"])
def test_we_open_a_peers_folder(start: Start, slotwise: Server, product, preamble):
    peer = start(product, "--appendonly", "yes", "--aof-use-rdb-preamble", preamble, "--aof-timestamp-enabled", "yes")
    write_mix(peer, 4, 3000)
    call(peer, "BGREWRITEAOF")
    wait_for_snapshots(peer)
    write_mix(peer, 5, 3000)
    assert call(peer, "SAVE") == OK
    for names in (["dump.rdb"], ["appendonlydir"], ["dump.rdb", "appendonlydir"]):
        move_files(peer, slotwise, *names)
        slotwise.start()
        assert contents(slotwise) == contents(peer)
        call(slotwise, "SET", "added", 1)
        slotwise.kill()
        slotwise.start()
        assert len(contents(slotwise)) == len(contents(peer)) + 1


@pytest.mark.parametrize(
    ("primary_product", "replica_product", "diskless"),
    [
        ("redis", "slotwise", "yes"),
        ("redis", "slotwise", "no"),
        ("valkey", "slotwise", "yes"),
        ("slotwise", "redis", "yes"),
        ("slotwise", "valkey", "yes"),
    ],
)
def test_live_replication_with_peers(start: Start, primary_product, replica_product, diskless):
    primary = start(primary_product, *NO_DELAY, "--repl-diskless-sync", diskless, "--repl-backlog-size", "64mb")
    write_mix(primary, 6, 3000, replica_product)
    replica = start(replica_product, "--replicaof", HOST, primary.port)
    for seed in (7, 8, 9):
        write_mix(primary, seed, 3000, replica_product)
        wait_for_replica(replica, primary)
        assert contents(replica) == contents(primary)
        call(primary, "CLIENT", "KILL", "TYPE", "replica")
    with primary.connect() as connection:
        connection.ok("SET", "last", 1)
        assert connection.call("WAIT", 1, 0).text == b"1"
        assert connection.fields("INFO", "stats")["sync_full"] == "1"


@pytest.mark.parametrize("products", [("slotwise", "slotwise"), ("slotwise", "redis"), ("redis", "slotwise")])
def test_failover_changes_places(start: Start, products):
    old = start(products[0], *NO_DELAY)
    new = start(products[1], "--replicaof", HOST, old.port)
    call(old, "SET", "before", 1)
    wait_for_replica(new, old)
    assert call(old, "FAILOVER", "TO", HOST, 1).text.endswith(b"is not a replica.")
    assert call(old, "FAILOVER") == OK
    assert call(old, "SET", "during", 1).text.startswith(b"READONLY")
    wait_until("the replica has taken over", lambda: call(new, "SET", "after", 1) == OK)
    wait_for_replica(old, new)
    assert {key for _, key in contents(old)} == {b"before", b"after"}
    assert b"sync_full:0" in call(new, "INFO", "stats").text


def test_redis_cli_fetches_a_snapshot(slotwise: Server, tmp_path):
    write_mix(slotwise, 10, 2000)
    path = tmp_path / "fetched.rdb"
    subprocess.run([peer_program("redis-cli"), "-p", str(slotwise.port), "--rdb", path], check=True, timeout=30)
    check("redis-check-rdb", path)


def test_a_full_disk_refuses_writes_serves_reads_and_recovers(slotwise: Server):
    def limit_files(size):
        resource.prlimit(slotwise.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with slotwise.connect() as writer, slotwise.connect() as other:
        writer.ok("SET", "before", 1)
        limit_files(20_000)
        writer.send(("SET", "unlogged", "x" * 50_000))
        wait_until("the log fails", lambda: other.fields("INFO", "persistence")["aof_last_write_status"] == "err")
        assert other.call("SET", "refused", 1).text.startswith(b"MISCONF")
        assert other.call("GET", "before").text == b"1"
        assert writer.unread(0) == b""
        limit_files(resource.RLIM_INFINITY)
        assert writer.read() == OK
        other.ok("SET", "after", 1)
    slotwise.kill()
    slotwise.start()
    assert {key for _, key in contents(slotwise)} == {b"before", b"unlogged", b"after"}


@pytest.mark.parametrize("ending", ["FLUSHALL", "PING"])
def test_a_snapshot_is_of_one_moment(start: Start, slotwise: Server, ending):
    """A copy that nobody reads stalls in mid-walk, so every later write meets a running snapshot."""
    with slotwise.connect() as connection:
        for batch in range(100):
            connection.ok("MSET", *(word for n in range(200) for word in (f"k{batch}:{n}", "v" * 1500)))
            connection.call("RPUSH", "heavy", *(f"{batch}:{n:050}" for n in range(500)))
    write_mix(slotwise, 11, 2000)
    expected = contents(slotwise)
    with slotwise.connect() as reader, slotwise.connect() as waiter:
        reader.ok("REPLCONF", "capa", "eof", "rdb-only", 1)
        assert reader.call("PSYNC", "?", -1).text.startswith(b"FULLRESYNC")
        waiter.send(("LPOP", "heavy", 10))
        with slotwise.connect() as connection:
            for batch in range(100):
                connection.call("DEL", f"k{batch}:1")
                connection.call("APPEND", f"k{batch}:2", "more")
                connection.call("PEXPIRE", f"k{batch}:3", 1)
        write_mix(slotwise, 14, 2000)
        call(slotwise, ending)
        reader.input.readline()
        image = reader.input.read()[:-40]
        waiter.read()
    restored = start("redis")
    restored.kill()
    (restored.dir / "dump.rdb").write_bytes(image)
    restored.start()
    assert contents(restored) == expected
