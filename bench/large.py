"""The rows of large replies, and of commands whose work grows with a collection."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from measures import Cpu, Load, Measure, Pause, Rig, cpu_nanoseconds, fill
from rows import LOG_OFF, M, Row
from servers import Server, wait_until

SIZE = 200_000
NINE_DIGITS = 10**9


@dataclass(frozen=True)
class Restore:
    """The CPU time of restoring a key's own dump under another name."""

    unit: ClassVar[str] = "ns/request"
    needs_fresh_server: ClassVar[bool] = False
    key: str

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float:
        with server.connect() as connection:
            payload, before = connection.call("DUMP", self.key).text, cpu_nanoseconds(server)
            for _ in range(3):
                connection.ok("RESTORE", "copy", 0, payload, "REPLACE")
            return (cpu_nanoseconds(server) - before) / 3


@dataclass(frozen=True)
class Deletion:
    """The CPU time of deleting a key, until its memory is free."""

    unit: ClassVar[str] = "ns/request"
    needs_fresh_server: ClassVar[bool] = False
    load: Load

    def __call__(self, rig: Rig, server: Server, repeat: int) -> float:
        with server.connect() as connection:
            connection.call("DEL", "copy")
            rig.run(server, self.load)
            before = cpu_nanoseconds(server)
            connection.call("DEL", "copy")
            wait_until("it is freed", lambda: connection.fields("INFO", "memory")["lazyfree_pending_objects"] == "0")
            return cpu_nanoseconds(server) - before


def filled(template: str, keys: int = SIZE) -> Load:
    """The elements are numbered, and come in order."""
    return Load(template, keys, keys, range=NINE_DIGITS, depth=200, connections=4, in_order=True)


def alone(template: str, requests: int, keys: int = NINE_DIGITS) -> Load:
    return Load(template, requests, keys, range=NINE_DIGITS, depth=1, connections=1)


HASH, SET, LIST = filled("HSET hash field:{k} {v}"), filled("SADD set member:{k}"), filled("RPUSH list item:{k}")
SORTED_SET, STREAM = filled("ZADD zset {r} member:{k}"), filled("XADD stream * field {v}")
# Each has over a third of the members of its namesake, and as many others.
OTHERS = [
    Load(template, SIZE, 2 * SIZE, range=NINE_DIGITS, depth=200, connections=4)
    for template in ("SADD set2 member:{k}", "ZADD zset2 {r} member:{k}")
]
DATA = [HASH, SET, LIST, SORTED_SET, STREAM, *OTHERS]


def row(name: str, measure: Measure) -> Row:
    return Row(f"large: {name}", measure, DATA, LOG_OFF, ratio=2)


def repeated(name: str, template: str, requests: int = 10, before: Sequence[Load] = ()) -> Row:
    """Whatever an earlier row left under the name `copy` is deleted first."""
    return row(name, Cpu(alone(template, requests), [alone("DEL copy", 1), *before]))


def on_copy(name: str, original: Load, command: str, requests: int = 1) -> Row:
    """For a command that uses up its collection."""
    verb, _, elements = original.template.split(" ", 2)
    return repeated(name, command, requests, [filled(f"{verb} copy {elements}")])


def batch(command: str, element: str, count: int) -> str:
    return command + f" {element}" * count


def pause(name: str, template: str) -> Row:
    return Row(f"pause, filling {name} to 4M", Pause(fill(template, 4 * M)), directives=LOG_OFF, at_most=5)


ROWS = [
    repeated("HGETALL of 200,000", "HGETALL hash"),
    repeated("SMEMBERS of 200,000", "SMEMBERS set"),
    repeated("LRANGE of 200,000", "LRANGE list 0 -1", 30),
    repeated("ZRANGE of 200,000", "ZRANGE zset 0 -1 WITHSCORES"),
    repeated("XRANGE of 200,000", "XRANGE stream - +"),
    repeated("SINTER of 200,000", "SINTER set set2"),
    repeated("SUNION of 200,000", "SUNION set set2", 5),
    repeated("SUNIONSTORE of 200,000", "SUNIONSTORE copy set set2", 5),
    repeated("ZUNIONSTORE of 200,000", "ZUNIONSTORE copy 2 zset zset2", 3),
    repeated("LREM in 200,000", "LREM list 0 item:missing00000", 30),
    repeated("COPY and HSET of 200,000", "COPY hash copy REPLACE ; HSET copy field value", 5),
    repeated("DUMP of a hash of 200,000", "DUMP hash", 5),
    row("RESTORE of a hash of 200,000", Restore("hash")),
    row("RESTORE of a sorted set of 200,000", Restore("zset")),
    repeated("HSET of 10,000 and DEL", batch("HSET copy", "f:{r} {v}", 10_000) + " ; DEL copy", 60),
    on_copy("SADD of 1,000 to 200,000", SET, batch("SADD copy", "member:{k}", 1000), 300),
    on_copy("ZADD of 1,000 to 200,000", SORTED_SET, batch("ZADD copy", "{r} member:{k}", 1000), 200),
    on_copy("SPOP of 1,000 from 200,000", SET, "SPOP copy 1000", 150),
    on_copy("ZREMRANGEBYRANK of 1,000 from 200,000", SORTED_SET, "ZREMRANGEBYRANK copy 0 999", 150),
    on_copy("ZREMRANGEBYSCORE of a third of 200,000", SORTED_SET, f"ZREMRANGEBYSCORE copy 0 {NINE_DIGITS // 3}"),
    on_copy("LTRIM of 200,000 to 100", LIST, "LTRIM copy 0 99"),
    row("DEL of a sorted set of 200,000", Deletion(filled("ZADD copy {r} member:{k}"))),
    pause("a hash", "HSET big field:{k} {v}"),
    pause("a sorted set", "ZADD big {r} member:{k}"),
]
