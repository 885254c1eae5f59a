"""Runs the case files in `cases/` against two servers, in RESP2 and RESP3, and compares their replies.

Both servers are erased before every case (keys, scripts, functions, keyspace events).

A case is a `# name: what it checks` line, then one command per line in redis-cli quoting.
`##` starts a comment line. Prefixes, separated by spaces, go before the command:
  2>    use connection 2 (1 to 9; default 1)
  ~     order is unspecified; ~~ also keeps flat field/value pairs together
  ?     value varies: compare types, lengths, error codes and negative integers only
  ??    compare the outermost type only
  *     follow a SCAN-family cursor to its end and compare the distinct items
  x50   run 50 times, with %d in the arguments replaced by 0 to 49
  =     keep the reply; a later argument @saved stands for it
  &     send without waiting for the reply
In place of a command:
  <            read one reply or pushed message
  @quiet       wait briefly; nothing may arrive on this connection
  @blocked N   the same, once the server has N blocked clients
  @sleep MS    pause
  @raw "..."   send these bytes as they are, without waiting
A case passes if it matches in both protocols and leaves no reply unread.
"""

import re
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from servers import wait_until
from wire import Address, Connection, Reply

PREFIX = re.compile(rb"([1-9]>|~~?|\?\??|[*=&]|x[1-9]\d*)\s+")
WORD = re.compile(rb"""(?:"((?:\\.|[^"\\])*)"|'((?:\\'|[^'])*+)'|([^\s"']+))(?:\s+|$)""")
ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"a": b"\a"}
RESETS = ([b"SCRIPT", b"FLUSH"], [b"FUNCTION", b"FLUSH"], [b"CONFIG", b"SET", b"notify-keyspace-events", b""])
QUIET_SECONDS = 0.06
MAX_SCAN_PAGES = 50_000
TIMEOUT_SECONDS = 10


@dataclass
class Step:
    where: str
    flags: set[str]
    args: list[bytes]
    connection: int
    repeat: int


@dataclass
class Case:
    name: str
    steps: list[Step] = field(default_factory=list)


def unescape(match: re.Match[bytes]) -> bytes:
    return bytes([int(match[1], 16)]) if match[1] else ESCAPES.get(match[2], match[2])


def parse_step(line: bytes, where: str) -> Step:
    step = Step(f"{where} {line.decode(errors='replace')[:90]}", set(), [], 1, 0)
    while match := PREFIX.match(line):
        flag, line = match[1].decode(), line[match.end() :]
        step.flags.add(flag)
        step.connection = int(flag[0]) if flag.endswith(">") else step.connection
        step.repeat = int(flag[1:]) if flag.startswith("x") else step.repeat
    while line:
        if not (match := WORD.match(line)):
            raise ValueError(f"{where}: bad quoting")
        if match[1] is not None:
            step.args.append(re.sub(rb"\\x([0-9a-fA-F]{2})|\\(.)", unescape, match[1]))
        else:
            step.args.append(match[3] or match[2].replace(b"\\'", b"'"))
        line = line[match.end() :]
    if step.args[0][:1] == b"@" and not re.fullmatch(rb"(?s)@quiet|@(sleep|blocked) \d+|@raw .+", b" ".join(step.args)):
        raise ValueError(f"{where}: bad directive")
    return step


def load(path: Path) -> list[Case]:
    cases: list[Case] = []
    for number, line in enumerate(map(bytes.strip, path.read_bytes().splitlines()), 1):
        if header := re.match(rb"# ([\w-]+): ", line):
            cases.append(Case(f"{path.stem}/{header[1].decode()}"))
        elif line and not line.startswith(b"##"):
            if not cases or line.startswith(b"#"):
                raise ValueError(f"{path}:{number}: expected '# name: what it checks'")
            cases[-1].steps.append(parse_step(line, f"{path.name}:{number}"))
    return cases


def finish(conn: Connection) -> None:
    """Half-closes, so that the server forgets this client before the next case starts."""
    with suppress(OSError):
        conn.socket.shutdown(socket.SHUT_WR)
    if unread := conn.unread(0.2):
        raise ValueError(f"unread reply {unread[:80]!r}")


def scan(conn: Connection, args: list[bytes], pairs: bool) -> Reply:
    found: set[Reply] = set()
    for _ in range(MAX_SCAN_PAGES):
        page = conn.call(*args)
        if page.kind != "*" or [item.kind for item in page.items] != ["$", "*"]:
            return page
        if not (cursor := page.items[0].text).isdigit() or int(cursor) >= 1 << 64:
            raise ValueError(f"cursor {cursor!r} is not an unsigned 64-bit number")
        found.update(page.items[1].unordered(pairs).items)
        if cursor == b"0":
            return Reply("*", items=tuple(sorted(found)))
        args[1 if args[0].upper() == b"SCAN" else 2] = cursor
    raise ValueError("the scan does not end")


def wait_until_blocked(observer: Connection, conn: Connection, count: str) -> None:
    """It also ends if `conn` gets a reply instead."""
    wait_until(
        f"{count} clients are blocked",
        lambda: observer.fields("INFO", "clients")["blocked_clients"] == count or conn.unread(0),
    )


def perform(conn: Connection, step: Step, args: list[bytes]) -> Reply:
    if args[0] == b"<":
        return conn.read()
    if args[0] in (b"@quiet", b"@blocked"):
        if conn.unread(QUIET_SECONDS):
            raise ValueError(f"expected silence, got {conn.read()}")
    elif args[0] == b"@sleep":
        time.sleep(int(args[1]) / 1000)
    elif args[0] == b"@raw":
        conn.socket.sendall(b"".join(args[1:]))
    elif "&" in step.flags:
        conn.send(args)
    else:
        return scan(conn, args, "~~" in step.flags) if "*" in step.flags else conn.call(*args)
    return Reply("none")


def run(case: Case, address: Address, protocol: int) -> tuple[list[Reply], str]:
    """Return one normalised reply per step, and what cut the case short, if anything."""
    replies: list[Reply] = []
    where, saved = "setup", b""
    try:
        with ExitStack() as stack:
            conns: dict[int, Connection] = {}
            for number in sorted({0} | {step.connection for step in case.steps}):  # 0 only resets
                conn = conns[number] = Connection(address, TIMEOUT_SECONDS)
                stack.enter_context(conn)
                if number and protocol == 3 and (hello := conn.call("HELLO", 3)).kind != "%":
                    raise ValueError(f"HELLO 3 gave {hello}")
            conns[0].ok("FLUSHALL")
            for reset in RESETS:  # may be refused by a server that lacks the feature
                conns[0].call(*reset)
            for step in case.steps:
                where, conn = step.where, conns[step.connection]
                if step.args[0] == b"@blocked":
                    wait_until_blocked(conns[0], conn, step.args[1].decode())
                args = [saved if arg == b"@saved" else arg for arg in step.args]
                rounds = ([arg.replace(b"%d", b"%d" % i) for arg in args] for i in range(step.repeat))
                many = tuple(perform(conn, step, each) for each in rounds)
                reply = Reply("*", items=many) if many else perform(conn, step, args)
                saved = reply.text if "=" in step.flags else saved
                if step.flags & {"~", "~~"} and "*" not in step.flags:
                    reply = reply.unordered("~~" in step.flags)
                replies.append(
                    Reply(reply.kind) if "??" in step.flags else reply.shape() if "?" in step.flags else reply
                )
            where = "end of case"
            for conn in conns.values():
                finish(conn)
    except (OSError, ValueError, RecursionError) as error:
        return replies, f"{where}: {error}"
    return replies, ""


def difference(step: Step, want: Reply, got: Reply) -> str:
    a, b = str(want), str(got)
    first = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    start = first - 40 if first > 100 else 0
    a, b = (("..." if start else "") + text[start : start + 160] for text in (a, b))
    return f"{step.where}\n      reference {a}\n      subject   {b}"


def differences(case: Case, reference: Address, subject: Address) -> list[str]:
    found = []
    for protocol in (2, 3):
        (want, want_error), (got, got_error) = (run(case, address, protocol) for address in (reference, subject))
        problems = [difference(step, a, b) for step, a, b in zip(case.steps, want, got, strict=False) if a != b]
        problems += [f"{who} failed at {e}" for who, e in (("reference", want_error), ("subject", got_error)) if e]
        found += [f"RESP{protocol} {problem}" for problem in problems]
    return found
