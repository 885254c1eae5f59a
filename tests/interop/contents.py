"""Reads everything that a server holds, in a form that is equal for equal data."""

from collections.abc import Set

from differential.workload import mixed_workload
from servers import Server, wait_until
from wire import Connection, Reply

Contents = dict[tuple[int, bytes], tuple[bytes, Reply, object]]

# By type: the command that reads a value, and the words after the key.
READERS: dict[bytes, tuple[str, ...]] = {
    b"string": ("GET",),
    b"list": ("LRANGE", "0", "-1"),
    b"set": ("SMEMBERS",),
    b"hash": ("HGETALL",),
    b"zset": ("ZRANGE", "0", "-1", "WITHSCORES"),
    b"stream": ("XRANGE", "-", "+"),
    b"MBbloom--": ("DUMP",),
}
RELATIVE = (b"EX", b"PX")
# Only Valkey holds later ones, which we read as this.
LATEST_FIELD_DEADLINE = 2**46 - 1
# Words that make data which needs an RDB version after 11, or records that Valkey cannot replay.
BEYOND_VALKEY = {b"HEXPIRE", b"HPEXPIRE", b"HEXPIREAT", b"HPEXPIREAT", b"HGETEX", b"HSETEX"}
BEYOND_VALKEY |= {b"DIFF", b"DIFF1", b"ANDOR", b"ONE", b"AGGREGATE"}
BEYOND_VALKEY |= {
    b"XNACK",
    b"XDELEX",
    b"XACKDEL",
    b"XCFGSET",
    b"XIDMPRECORD",
    b"IDMP",
    b"IDMPAUTO",
    b"DELREF",
    b"ACKED",
}


def normalise(kind: bytes, value: Reply) -> object:
    if kind == b"zset":
        return [
            (member.text, float(score.text)) for member, score in zip(value.items[::2], value.items[1::2], strict=True)
        ]
    return value.unordered(pairs=kind == b"hash") if kind in (b"set", b"hash") else value


def named(reply: Reply) -> dict[bytes, Reply]:
    return {name.text: value for name, value in zip(reply.items[::2], reply.items[1::2], strict=True)}


def stream_state(connection: Connection, key: bytes) -> object:
    """The counts and groups. Redis replicates neither every delivery count nor every idle consumer."""
    stream = named(connection.call("XINFO", "STREAM", key, "FULL", "COUNT", 0))
    groups = [
        (group[b"name"], group[b"last-delivered-id"], [pending.items[:2] for pending in group[b"pending"].items])
        for group in map(named, stream[b"groups"].items)
    ]
    return groups, [stream[name] for name in (b"last-generated-id", b"max-deleted-entry-id", b"entries-added")]


def contents(server: Server) -> Contents:
    found: Contents = {}
    with server.connect() as connection:
        for name in connection.fields("INFO", "keyspace"):
            connection.ok("SELECT", db := int(name.removeprefix("db")))
            for key in (item.text for item in connection.call("KEYS", "*").items):
                kind = connection.call("TYPE", key).text
                command, *words = READERS[kind]
                value = normalise(kind, connection.call(command, key, *words))
                if kind == b"hash":
                    names = sorted(name.text for name in connection.call("HKEYS", key).items)
                    deadlines = connection.call("HPEXPIRETIME", key, "FIELDS", len(names), *names).items
                    value = (value, [min(int(deadline.text), LATEST_FIELD_DEADLINE) for deadline in deadlines])
                elif kind == b"stream":
                    value = (value, stream_state(connection, key))
                found[db, key] = (kind, connection.call("PEXPIRETIME", key), value)
    return found


def write_mix(
    server: Server, seed: int, count: int, reader: str = "redis", favoured: str = "", without: Set[bytes] = frozenset()
) -> None:
    """Runs random commands of every family, in one of three databases. `reader` must be able to load the result."""
    # Valkey, unlike Redis, refuses hexadecimal scores.
    requests = [
        words for words in mixed_workload(seed, count, favoured) if not any(b"0x" in word[:4].lower() for word in words)
    ]
    # Redis rewrites only the last of MSETEX's relative deadlines, and then refuses its own record.
    requests = [words for words in requests if words[0].upper() != b"MSETEX" or sum(map(words.count, RELATIVE)) < 2]
    unwanted = BEYOND_VALKEY | without if reader == "valkey" else without
    requests = [words for words in requests if not unwanted & set(map(bytes.upper, words))]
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
