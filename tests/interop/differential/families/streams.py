"""Every ID lies in the future, so that one that a server chooses does not depend on its clock."""

from itertools import pairwise

from differential import judges
from differential.draw import YEAR_2100, Draw, Words
from differential.generator import Generator, Request, Step, request
from wire import Reply

FIRST_MILLIS = YEAR_2100 * 1000
LAST = 2**64 - 1
# Far longer than a run, and shorter than the idle time that XCLAIM gives.
LONG_IDLE = 10_000_000
CLOCK_FIELDS = (b"idle", b"inactive", b"seen-time", b"active-time")


def entry_id(d: Draw) -> Words:
    if d.chance(0.04):
        return d.one(0, "0-1", "-", "+", "$", "1-", "1--1", "x", "", f"{LAST + 1}", f" {FIRST_MILLIS}", "(", "1-2-3")
    if d.chance(0.002):
        return d.pick(f"{LAST}-{LAST}", f"{FIRST_MILLIS}-{LAST}")
    millis = FIRST_MILLIS + d.pick(0, 0, 0, 0, 0, 0, 1, 2)
    return millis if d.chance(0.1) else f"{millis}-{d.between(0, min(d.members, 30))}"


def bound(d: Draw, end: str) -> Words:
    return end if d.chance(0.5) else f"{d.pick('', '', '(')}{entry_id(d)}"


def group(d: Draw) -> Words:
    return [d.key(), d.pick("g", "g", "g", "h", "STREAMS")]


def consumer(d: Draw) -> Words:
    return d.pick("a", "b", "c", "")


def policy(d: Draw) -> Words:
    return d.maybe(d.pick("KEEPREF", "DELREF", "acked"))


def trim(d: Draw) -> Words:
    length = d.integer(0, d.members)
    operator = d.pick("~", "~", "=", None)
    limit = d.maybe("LIMIT", d.count(), chance=0.3 if operator == "~" else 0.03)
    return [d.one(["MAXLEN", operator or (), length], ["MINID", operator or (), entry_id(d)]), limit, policy(d)]


def counted_ids(d: Draw) -> Words:
    ids = d.few(lambda: entry_id(d))
    return ["IDS", d.miscount(len(ids)), ids]


def idle(d: Draw) -> Words:
    return d.one(0, 0, 0, -1, LONG_IDLE, LONG_IDLE, "x")


def xadd(d: Draw) -> Words:
    sender = d.maybe(d.one(["IDMP", consumer(d), d.member()], ["IDMPAUTO", consumer(d)]), chance=0.1)
    wanted = "*" if d.chance(0.9) else d.one(entry_id(d), f"{FIRST_MILLIS + d.between(-1, 1)}-*")
    fields = ["f", d.value()] if d.chance(0.6) else d.few(lambda: [d.member(), d.value()])
    return [d.key(), d.maybe("NOMKSTREAM", chance=0.1), sender, d.maybe(trim(d), chance=0.1), wanted, fields]


def in_the_future(add: Request) -> Step:
    return [request("XADD", add.words[1], FIRST_MILLIS, "f", "v"), add] if b"*" in add.words[2:] else [add]


def streams(d: Draw, *special: str) -> Words:
    # No key comes twice: its second reading could claim what the first has just delivered, where Redis does not.
    keys = list(dict.fromkeys(d.key() for _ in range(d.pick(1, 1, 1, 2, 3))))
    options = d.options(["COUNT", d.count()], ["BLOCK", d.pick(0, 5, -1)])
    return [options, "STREAMS", keys, [d.one(entry_id(d), *special) for _ in keys]]


def xreadgroup(d: Draw) -> Words:
    options = d.options("NOACK", ["CLAIM", idle(d)], chance=0.2)
    return ["GROUP", d.pick("g", "g", "h", "STREAMS"), consumer(d), options, streams(d, ">", ">", ">", ">", "0")]


def xclaim(d: Draw) -> Words:
    times: list[Words] = [["IDLE", d.pick(0, -5, 2 * LONG_IDLE)], ["TIME", d.pick(1, 5000, -1, FIRST_MILLIS)]]
    options = d.options(*times, ["RETRYCOUNT", d.integer()], "FORCE", "JUSTID", ["LASTID", entry_id(d)], chance=0.2)
    return [group(d), consumer(d), idle(d), d.few(lambda: entry_id(d)), options]


def xpending(d: Draw) -> Words:
    listing = [d.maybe("IDLE", idle(d)), bound(d, "-"), bound(d, "+"), d.integer(0, 50), d.maybe(consumer(d))]
    return [group(d), d.maybe(listing, chance=0.7)]


def unless_timed(step: Request) -> Step:
    """Drops a garbled request in which a short time may have become the least idle time."""
    words = [word.upper() for word in step.words]
    position = 4 if words[0].endswith(b"CLAIM") else None
    suspects = [word for at, word in enumerate(words) if at == position or words[at - 1] in (b"IDLE", b"CLAIM")]
    if any(word.isdigit() and 0 < int(word) < LONG_IDLE for word in suspects):
        return []
    return [request("MULTI"), step, request("EXEC", judge=step.judge)] if b"BLOCK" in words else [step]


def unless_vast(step: Request) -> Step:
    """Redis allocates room for XAUTOCLAIM's whole COUNT, so its reply to a vast one depends on the machine."""
    counts = [word for before, word in pairwise(step.words) if before.upper() == b"COUNT" and word.isdigit()]
    return [] if any(10**6 < int(count) < 2**59 for count in counts) else unless_timed(step)


def timeless(reply: Reply) -> Reply:
    """Hides what depends on the clock, but not whether a time is set or long ago, and the shape of Redis's tree."""
    items, kinds = list(map(timeless, reply.items)), "".join(item.kind[0] for item in reply.items)
    places = {"$$::": [2], "$::": [1], "$*::": [2]}.get(kinds, [])
    places += [at + 1 for at, item in enumerate(items[:-1]) if item.text in CLOCK_FIELDS and kinds[at + 1] == ":"]
    for at in places:
        items[at] = Reply(":", b"%d" % (-1 if (time := int(items[at].text)) < 0 else time >= LONG_IDLE))
    if items[4:] and items[4].text == b"radix-tree-nodes":
        del items[5]
    return reply._replace(items=tuple(items))


def apart_from_time(outcome: judges.Outcome) -> bool:
    want, got = timeless(outcome.want), timeless(outcome.got)
    # Redis may keep an emptied block, and until its next sweep each producer that it refused for want of an ID.
    for at, (name, theirs, ours) in enumerate(zip(want.items, want.items[1:], got.items[1:], strict=False), start=1):
        most = {b"radix-tree-keys": 1, b"pids-tracked": 4}.get(name.text)
        if most and theirs.kind == ours.kind == ":" and 0 < int(theirs.text) - int(ours.text) <= most:
            want = want._replace(items=(*want.items[:at], ours, *want.items[at + 1 :]))
    return want == got


def position(d: Draw, *more: Words) -> Words:
    return [group(d), d.one(0, 0, "$", entry_id(d)), d.options(["ENTRIESREAD", d.integer(-1, 10)], *more)]


GENERATORS = [
    Generator("xadd", xadd, weight=8, surround=in_the_future),
    Generator("xtrim", lambda d: [d.key(), trim(d)], weight=0.7),
    Generator("xlen xinfo|groups", lambda d: d.key()),
    Generator("xrange", lambda d: [d.key(), bound(d, "-"), bound(d, "+"), d.maybe("COUNT", d.count())]),
    Generator("xrevrange", lambda d: [d.key(), bound(d, "+"), bound(d, "-"), d.maybe("COUNT", d.count())]),
    Generator("xread", lambda d: streams(d, "0", "$", "+"), surround=unless_timed),
    Generator("xreadgroup", xreadgroup, apart_from_time, weight=4, surround=unless_timed),
    Generator("xdel", lambda d: [d.key(), d.few(lambda: entry_id(d))], weight=0.5),
    Generator("xdelex", lambda d: [d.key(), policy(d), counted_ids(d)], weight=0.5),
    Generator("xackdel", lambda d: [group(d), policy(d), counted_ids(d)], weight=0.5),
    Generator("xack", lambda d: [group(d), d.few(lambda: entry_id(d))]),
    Generator(
        "xnack",
        lambda d: [
            [group(d), d.pick("SILENT", "FAIL", "fatal")],
            [counted_ids(d), d.options(["RETRYCOUNT", d.count()], "FORCE")],
        ],
    ),
    Generator("xclaim", xclaim, surround=unless_timed),
    Generator(
        "xautoclaim",
        lambda d: [group(d), consumer(d), idle(d), bound(d, "-"), d.options(["COUNT", d.count()], "JUSTID")],
        surround=unless_vast,
    ),
    Generator("xpending", xpending, apart_from_time, weight=2, surround=unless_timed),
    Generator("xgroup|create", lambda d: position(d, "MKSTREAM"), weight=1.5),
    Generator("xgroup|setid", position, weight=0.3),
    Generator("xgroup|destroy", group, weight=0.15),
    Generator("xgroup|createconsumer xgroup|delconsumer", lambda d: [group(d), consumer(d)], weight=0.3),
    Generator("xinfo|consumers", group, apart_from_time),
    Generator("xinfo|stream", lambda d: [d.key(), d.maybe("FULL", d.maybe("COUNT", d.count()))], apart_from_time),
    Generator(
        "xsetid",
        lambda d: [d.key(), entry_id(d), d.options(["ENTRIESADDED", d.integer(0, 50)], ["MAXDELETEDID", entry_id(d)])],
        weight=0.3,
    ),
    Generator(
        "xcfgset",
        lambda d: [d.key(), d.options(["IDMP-DURATION", d.integer(0, 3)], ["IDMP-MAXSIZE", d.count()], chance=0.6)],
        weight=0.2,
    ),
    Generator(
        "xidmprecord",
        lambda d: [d.key(), consumer(d), d.member(), f"{FIRST_MILLIS}-{d.between(0, 5)}"],
        weight=0.3,
        garble=False,
    ),
]
