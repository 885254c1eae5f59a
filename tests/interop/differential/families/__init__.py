"""A module of generators for each family of commands."""

from differential.families import (
    connection,
    derived,
    hashes,
    keys,
    lists,
    payloads,
    scripts,
    server,
    sets,
    sorted_sets,
    streams,
    strings,
    transactions,
    waiting,
)

# By the type of key that they work on.
TYPED = {
    "string": [*strings.GENERATORS, *derived.STRINGS],
    "hash": hashes.GENERATORS,
    "list": [*lists.GENERATORS, *waiting.LISTS],
    "set": sets.GENERATORS,
    "zset": [*sorted_sets.GENERATORS, *waiting.SORTED_SETS, *derived.SORTED_SETS],
    "stream": streams.GENERATORS,
}
UNTYPED = [
    *keys.GENERATORS,
    *payloads.GENERATORS,
    *connection.GENERATORS,
    *server.GENERATORS,
    *transactions.GENERATORS,
    *scripts.GENERATORS,
    *waiting.GENERATORS,
    *derived.GENERATORS,
]

# The commands that have no generator, as glob patterns, and why.
EXEMPT = {
    "*|help": "the text is our own",
    "bf.*": "Redis has them only with a module; test_bloom.py checks them",
    "cluster|*": "replies describe one cluster, and the comparison runs on single servers",
    "sentinel|*": "only a cluster node answers it",
    "readonly": "only a cluster node has it",
    "readwrite": "only a cluster node has it",
    "client|kill": "it would end the run's connection",
    "client|reply": "it would leave requests without replies",
    "function|dump": "payloads differ in version; test_scripts.py restores each server's on the other",
    "function|restore": "test_scripts.py restores each server's payload on the other",
    "script|debug": "Redis refuses it in a pipeline",
    "quit": "it would end the run's connection",
    "*save": "test_durability.py checks the files",
    "bgrewriteaof": "test_durability.py checks the files",
    "*sync": "test_durability.py replicates with Redis both ways",
    "repl*": "test_durability.py replicates with Redis both ways",
    "slaveof": "it would make the server a replica",
    "role": "offsets differ between servers",
    "wait*": "it would wait for replicas that the run does not have",
    "*subscribe": "messages come unasked; the written cases and test_events.py compare them",
    "client|tracking": "messages come unasked; the written cases and test_events.py compare them",
    "client|pause": "it would stall the run",
    "delifeq": "Redis lacks it; test_compat.py compares it with Valkey's",
    "lolwut": "the text is our own",
    "acl|*": "it would change who the run is; test_acl.py compares it",
    "failover": "test_durability.py changes places with Redis both ways",
    "module|*": "Redis has a module built in",
    "shutdown": "it would end the run",
    "command|count": "the servers have different sets of commands",
    "command|list": "the servers have different sets of commands",
    "command|info": "test_command_table.py compares it for every command",
    "command|docs": "test_command_table.py compares it for every command",
}
