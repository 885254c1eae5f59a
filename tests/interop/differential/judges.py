"""Decides whether two replies agree. A judge is asked only when they are not identical."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from differential.draw import YEAR_2100
from wire import Reply

CLOCK_SLACK_SECONDS = 120


class Outcome(NamedTuple):
    request: tuple[bytes, ...]
    want: Reply
    got: Reply
    before: Reply  # the subject's reply to the previous request


Judge = Callable[[Outcome], bool]


def exact(outcome: Outcome) -> bool:
    return outcome.want == outcome.got


def ignored(_: Outcome) -> bool:
    return True


def same_type(outcome: Outcome) -> bool:
    """For a reply that describes the server or the connection. Errors must still be identical."""
    return outcome.want.kind == outcome.got.kind != "-"


def unordered(outcome: Outcome) -> bool:
    return outcome.want.unordered() == outcome.got.unordered()


def unordered_pairs(outcome: Outcome) -> bool:
    return outcome.want.unordered(pairs=True) == outcome.got.unordered(pairs=True)


def scores(outcome: Outcome) -> bool:
    """Redis does not always print the shortest digits of a double, so long ones are compared as numbers."""

    def agree(want: Reply, got: Reply) -> bool:
        if want.kind != got.kind or len(want.items) != len(got.items):
            return False
        if want.text == got.text:
            return all(map(agree, want.items, got.items))
        try:
            digits = want.text.partition(b"e")[0].replace(b".", b"").strip(b"-0")
            return want.kind in "$," and len(digits) >= 16 and float(want.text) == float(got.text)
        except ValueError:
            return False

    return agree(outcome.want, outcome.got)


def collated(outcome: Outcome) -> bool:
    """Redis sorts text only as far as its first zero byte, and leaves the order of the resulting ties open."""

    def heads(reply: Reply) -> list[tuple[str, bytes]]:
        return [(item.kind, item.text.partition(b"\0")[0]) for item in reply.items]

    request, want, got, _ = outcome
    return b"ALPHA" in request and want.kind == got.kind == "*" and heads(want) == heads(got)


def encoding(outcome: Outcome) -> bool:
    """We call every string that reads as an integer `int`. Redis does not if a float increment wrote it."""
    as_text = b"raw" if len(outcome.request[-1]) > 20 else b"embstr"
    return (outcome.want.text, outcome.got.text) == (as_text, b"int")


def clock(per_second: int) -> Judge:
    """For a time that depends on when each server ran a command. Deadlines that were given as instants do not."""

    def judge(outcome: Outcome) -> bool:
        if not outcome.want.kind == outcome.got.kind == ":":
            return False
        want, got = int(outcome.want.text), int(outcome.got.text)
        is_instant = outcome.request[0].lower().endswith(b"time") and want >= YEAR_2100 * per_second
        return min(want, got) > 0 and not is_instant and abs(want - got) <= CLOCK_SLACK_SECONDS * per_second

    return judge


def each(judge: Judge) -> Judge:
    """For an array whose items are judged one by one."""

    def judge_items(outcome: Outcome) -> bool:
        _, want, got, _ = outcome
        if not want.kind == got.kind == "*" or len(want.items) != len(got.items):
            return False
        return all(a == b or judge(outcome._replace(want=a, got=b)) for a, b in zip(want.items, got.items, strict=True))

    return judge_items


def scan_page(pairs: bool) -> Judge:
    """Cursors are each server's own, so items are compared only where one call made the whole walk."""

    def judge(outcome: Outcome) -> bool:
        request, want, got, _ = outcome
        if not all([item.kind for item in page.items] == ["$", "*"] for page in (want, got)):
            return False
        cursor = request[1 if request[0].lower() == b"scan" else 2]
        if (cursor, want.items[0].text) != (b"0", b"0") or (got.items[0].text != b"0" and b"100000" not in request):
            return True
        paired = pairs and b"novalues" not in map(bytes.lower, request[3:])
        pages = [Reply("*", items=(page.items[0], page.items[1].unordered(paired))) for page in (want, got)]
        return scores(outcome._replace(want=pages[0], got=pages[1]))

    return judge


def leaves(reply: Reply) -> list[bytes]:
    return [text for item in reply.items for text in leaves(item)] if reply.kind in "*~%" else [reply.text]


def random_pick(pairs: bool) -> Judge:
    """The previous request listed the collection. Picks must come from it, with no repeat unless asked for."""

    def judge(outcome: Outcome) -> bool:
        request, want, got, before = outcome
        if want.kind == "-" or want.shape() != got.shape():
            return False
        whole, picks = leaves(before), leaves(got)
        names = whole[::2] if pairs else whole
        if len(request) == 4:  # WITHVALUES or WITHSCORES
            if not set(zip(picks[::2], picks[1::2], strict=True)) <= set(zip(names, whole[1::2], strict=True)):
                return False
            picks = picks[::2]
        may_repeat = len(request) > 2 and request[2].startswith(b"-")
        return set(picks) <= set(names) and (may_repeat or max(Counter(picks).values()) == 1)

    return judge
