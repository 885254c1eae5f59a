"""Random arguments. Pools are small, so that commands meet each other's keys, fields and members."""

import random
from collections.abc import Callable, Sequence
from typing import TypeVar

from wire import Word

T = TypeVar("T")
# Lists nest freely and are flattened into one request.
Words = Word | Sequence["Words"]

I64_MAX = 2**63 - 1
I64_MIN = -(2**63)
LAST_SECOND = I64_MAX // 1000
KINDS = ("string", "hash", "list", "set", "zset", "stream")
# Deadlines are past, or so far off that no run reaches them. Absolute ones start in 2100, after every relative one.
YEAR_2100 = 4_102_444_800

EDGE_INTEGERS: tuple[Word, ...] = (
    *(0, 1, -1, 127, 128, 4095, -4097, 32767, -32769, 2**31, -(2**31) - 1, 2**32, 2**53 + 1),
    *(I64_MAX // 2 + 1, I64_MAX - 1, I64_MAX, I64_MIN, I64_MIN + 1),
)
NOT_INTEGERS: tuple[Word, ...] = (I64_MAX + 1, I64_MIN - 1, 2**64, "", "+1", "01", "-0", " 1", "1 ", "1.0", "1e3", "x")
EDGE_FLOATS = (
    *("inf", "-inf", "+inf", "Infinity", "nan", "-0", "0.0", "-0.0", ".5", "5.", "1e3", "1E-7", "0.00001", "0x10"),
    *(
        "1e15",
        "1e17",
        "1e21",
        "1e22",
        "1e308",
        "-1e308",
        "1e309",
        "1e-320",
        "1e-400",
        "1e5000",
        "1e4932",
        "9007199254740993",
    ),
    *("4611686018427387904", "9223372036854775807", "3.0000000000000004", " 1", "1 ", "", "1e", "1.2.3", "+2", "1_0"),
)
ODD_BYTES = (b"", b" ", b"\x00", b"a\x00b", b"\r\n", b"\xff\xfe", "é".encode(), b"*", b"[a]", b"-", b"+", b"A", b"aa")
PATTERNS = ("*", "m*", "*1", "m?", "?", "[a-m]*", "[^m]*", "*:[01]", "s*:?", "*[", "\\*", "", "**", "m[3-1]", "[\\[]*")


class Draw:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.random = self.rng.random
        self.kind = ""  # the type that the current command works on
        self.miscount_share = 0.05
        self.keys_of_a_kind = self.pick(1, 2, 4)
        self.members = self.pick(4, 12, 12, 40, 700)
        # Some runs keep to integers or to short values, or the compact encodings would never last.
        self.integer_share = self.pick(0.1, 0.3, 0.97, 1.0)
        self.long_share = self.pick(0.0, 0.01, 0.1)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def between(self, low: int, high: int) -> int:
        return low + int(self.random() * (high - low + 1))

    def pick(self, *choices: T) -> T:
        return choices[int(self.random() * len(choices))]

    def one(self, *choices: Words) -> Words:
        return self.pick(*choices)

    def maybe(self, *words: Words, chance: float = 0.4) -> Words:
        return words if self.chance(chance) else ()

    def options(self, *options: Words, chance: float = 0.3) -> Words:
        """Some of the options, in any order, and now and then one of them twice."""
        chosen = [option for option in options if self.chance(chance)]
        if chosen and self.chance(0.05):
            chosen.append(self.pick(*chosen))
        self.rng.shuffle(chosen)
        return chosen

    def few(self, make: Callable[[], Words]) -> list[Words]:
        return [make() for _ in range(self.pick(1, 1, 2, 2, 3, 4))]

    def many(self, make: Callable[[], Words]) -> list[Words]:
        """Usually a few; sometimes enough to pass a size threshold."""
        if self.chance(0.9):
            return self.few(make)
        return [make() for _ in range(self.between(5, self.members + 5 if self.chance(0.2) else 20))]

    def key(self) -> Word:
        """Mostly a key that the current command's own family writes; otherwise any, for WRONGTYPE."""
        if self.chance(0.02):
            return self.pick(*ODD_BYTES, b"missing", b"{tag}k", b"k" * 300)
        kind = self.kind if self.kind and self.chance(0.95) else self.pick(*KINDS)
        return f"{kind}:{self.between(0, self.keys_of_a_kind)}"

    def counted_keys(self) -> Words:
        keys = self.few(self.key)
        return [self.miscount(len(keys)), keys]

    def miscount(self, count: int) -> Word:
        return self.pick(count - 1, count + 1, self.integer()) if self.chance(self.miscount_share) else count

    def member(self) -> Word:
        """A field, a member or an element."""
        if self.chance(self.integer_share):
            return self.pick(*EDGE_INTEGERS) if self.chance(0.05) else self.between(-2, self.members)
        if self.chance(self.long_share):
            return self.long_text()
        return self.pick(*ODD_BYTES, *NOT_INTEGERS) if self.chance(0.08) else f"m{self.between(0, self.members)}"

    def long_text(self) -> str:
        """Lengths lie on both sides of those at which an encoding changes."""
        length = self.pick(1000, 4100, 9000) if self.chance(0.05) else self.pick(20, 44, 45, 63, 64, 65, 127, 128, 256)
        return (self.pick("ab", "abc", "x") * length)[:length]

    def value(self) -> Word:
        return self.pick(self.member, self.member, self.integer, self.decimal, self.text)()

    def text(self) -> str:
        return "".join(self.rng.choices("abc", k=self.between(0, 12)))

    def integer(self, low: int = -10, high: int = 10) -> Word:
        if self.chance(0.9):
            return self.between(low, high)
        return self.pick(*EDGE_INTEGERS) if self.chance(0.7) else self.pick(*NOT_INTEGERS)

    def index(self) -> Word:
        return self.integer(-6, 6) if self.chance(0.7) else self.integer(-self.members, self.members)

    def count(self) -> Word:
        return self.integer(0, 4) if self.chance(0.85) else self.index()

    def decimal(self) -> Word:
        if self.chance(0.12):
            return self.pick(*EDGE_FLOATS)
        return self.between(-4, 8) if self.chance(0.6) else f"{self.between(-400, 800) / self.pick(4, 10, 100)}"

    def pattern(self) -> Word:
        if self.chance(0.7):
            return self.pick(*PATTERNS)
        return "".join(self.rng.choices("**??[]^-\\ms:01", k=self.between(1, 6)))

    def scan_options(self, *more: Words) -> Words:
        """A cursor and options. The count is large, so that one call is a whole walk."""
        cursor = 0 if self.chance(0.95) else self.integer()
        return [cursor, "COUNT", 100_000, self.options(["MATCH", self.pattern()], *more)]

    def duration(self, per_second: int) -> Word:
        """No two are alike, since which of two equal durations ends later depends on the clock."""
        if self.chance(0.85):
            return self.between(1_000, 2_000_000) * 1_000 * per_second
        last = LAST_SECOND * per_second
        edges: list[Word] = [0, -1, -1000, I64_MAX, I64_MIN, last, -last, -last - per_second, "", "1.5"]
        return self.pick(*edges)

    def instant(self, per_second: int) -> Word:
        if self.chance(0.8):
            return (YEAR_2100 + self.between(0, 3)) * per_second + self.pick(0, 1, 499, 500) % per_second
        last = LAST_SECOND * per_second
        edges: list[Word] = [0, 1, -1, 10**9, 2**48, last, last + per_second, I64_MIN, "x"]
        return self.pick(*edges)

    def expiry(self, *more: Words) -> Words:
        """One option that sets a deadline, or one of `more`."""
        relative: list[Words] = [["EX", self.duration(1)], ["PX", self.duration(1000)]]
        return self.one(*relative, ["EXAT", self.instant(1)], ["PXAT", self.instant(1000)], *more)

    def database(self) -> Word:
        if self.chance(0.85):
            return self.between(0, 1)
        return self.pick(15, 16) if self.chance(0.5) else self.integer()

    def junk(self) -> Word:
        """Something to put where it does not belong."""
        keywords = ("NX", "xx", "COUNT", "LIMIT", "WITHSCORES", "withvalues", "GET", "EX", "LEFT", "MIN", "REV", "bad")
        choices: list[Word] = [self.pick(*keywords), self.pick(*EDGE_INTEGERS), self.value(), self.key()]
        return self.pick(*choices)
