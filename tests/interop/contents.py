"""Reads everything that a server holds, in a form that is equal for equal data."""

from differential.workload import mixed_workload
from servers import Server, wait_until
from wire import Reply

Contents = dict[tuple[int, bytes], tuple[bytes, Reply, object]]

# By type: the command that reads a value, and the words after the key.
READERS: dict[bytes, tuple[str, ...]] = {
    b"string": ("GET",),
    b"list": ("LRANGE", "0", "-1"),
    b"set": ("SMEMBERS",),
    b"hash": ("HGETALL",),
    b"zset": ("ZRANGE", "0", "-1", "WITHSCORES"),
}


def normalise(kind: bytes, value: Reply) -> object:
    if kind == b"zset":
        return [
            (member.text, float(score.text)) for member, score in zip(value.items[::2], value.items[1::2], strict=True)
        ]
    return value.unordered(pairs=kind == b"hash") if kind in (b"set", b"hash") else value


def contents(server: Server) -> Contents:
    found: Contents = {}
    with server.connect() as connection:
        for name in connection.fields("INFO", "keyspace"):
            connection.ok("SELECT", db := int(name.removeprefix("db")))
            for key in (item.text for item in connection.call("KEYS", "*").items):
                kind = connection.call("TYPE", key).text
                command, *words = READERS[kind]
                value = normalise(kind, connection.call(command, key, *words))
                found[db, key] = (kind, connection.call("PEXPIRETIME", key), value)
    return found


def write_mix(server: Server, seed: int, count: int) -> None:
    """Runs random commands of every family, in one of three databases."""
    # Valkey, unlike Redis, refuses hexadecimal scores.
    requests = [words for words in mixed_workload(seed, count) if not any(b"0x" in word[:4].lower() for word in words)]
    with server.connect() as connection:
        connection.ok("SELECT", seed % 3)
        for start in range(0, len(requests), 100):
            connection.send(*(batch := requests[start : start + 100]))
            for _ in batch:
                connection.read()


def wait_for_snapshots(server: Server) -> None:
    names = ("rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled")
    with server.connect() as connection:
        wait_until("no snapshot runs", lambda: all(connection.fields("INFO", "persistence")[n] == "0" for n in names))


def wait_for_replica(replica: Server, primary: Server) -> None:
    def place(server: Server) -> tuple[str, ...]:
        with server.connect() as connection:
            fields = connection.fields("INFO", "replication")
        return fields["master_replid"], fields["master_repl_offset"], fields.get("master_link_status", "up")

    wait_until("the replica catches up", lambda: place(replica) == place(primary))
