from copy import copy

from differential import judges
from differential.draw import Draw, Words
from differential.families import hashes, keys, lists, sets, sorted_sets, strings
from differential.generator import Generator

KEYED = [generator for family in (strings, keys, hashes, lists, sets, sorted_sets) for generator in family.GENERATORS]

# Each threshold's default, then low values that a few commands pass.
THRESHOLDS = {
    "hash-max-listpack-entries": (512, 0, 3, 16),
    "hash-max-listpack-value": (64, 2, 20),
    "list-max-listpack-size": (-2, -1, 1, 4, 16),
    "set-max-intset-entries": (512, 0, 3, 16),
    "set-max-listpack-entries": (128, 0, 4, 16),
    "set-max-listpack-value": (64, 2, 20),
    "stream-node-max-bytes": (4096, 0, 60, 300),
    "stream-node-max-entries": (100, 0, 1, 3, 10),
    "zset-max-listpack-entries": (128, 0, 3, 16),
    "zset-max-listpack-value": (64, 2, 20),
}


def whole_request(d: Draw) -> Words:
    """Counts of keys are right: for a malformed one Redis guesses at the keys, and we report none."""
    generator, careful = d.pick(*KEYED), copy(d)
    careful.miscount_share = 0
    return [d.pick(*generator.names.split()).split("|"), generator.arguments(careful)]


def refused_setting(d: Draw) -> Words:
    """Only bad values: the runner sets the thresholds, once for each seed."""
    return d.few(lambda: [d.pick(*THRESHOLDS, "databases", "dir", "nothing"), d.pick("x", "1.5", "-x")])


GENERATORS = [
    Generator("dbsize", lambda d: []),
    Generator("flushall flushdb", lambda d: d.maybe(d.pick("ASYNC", "SYNC", "other")), weight=0.02),
    Generator("swapdb", lambda d: [d.database(), d.database()], weight=0.2),
    Generator("time", lambda d: [], judges.same_type, weight=0.05),
    Generator("info", lambda d: d.maybe(d.pick("server", "keyspace", "other")), judges.same_type, weight=0.05),
    Generator(
        "config|get",
        lambda d: d.few(lambda: d.pick(*THRESHOLDS, "*SET-max-*", "hash-max-zip*", "Databases", "nothing")),
        judges.unordered_pairs,
        weight=0.1,
        garble=False,
    ),
    Generator("config|set", refused_setting, weight=0.1, garble=False),
    Generator("config|resetstat", lambda d: [], weight=0.02),
    Generator("command|getkeys command|getkeysandflags", whole_request, weight=0.5, garble=False),
]
