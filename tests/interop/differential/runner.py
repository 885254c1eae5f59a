"""Runs one seed's requests on two servers, and shrinks a failure to a short replay."""

import re
import time
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from differential.draw import Draw
from differential.families.server import THRESHOLDS
from differential.generator import Request, Step, request
from differential.judges import Outcome, same_type
from differential.workload import steps
from wire import OK, Address, Connection, encode

STEPS_PER_SEED = 2_000
REQUESTS_PER_WRITE = 250
SHRINK_SECONDS = 5


class Difference(NamedTuple):
    step: int
    outcome: Outcome


def script(seed: int) -> list[Step]:
    """The first step empties the servers and sets everything that the others depend on."""
    d = Draw(seed)
    lowered = d.chance(0.6)
    chosen = {name: d.pick(*values) if lowered else values[0] for name, values in THRESHOLDS.items()}
    # If a listpack may outgrow an intset, a stored set's encoding depends on the random order of Redis's tables.
    chosen["set-max-listpack-entries"] = min(chosen["set-max-listpack-entries"], chosen["set-max-intset-entries"])
    thresholds = list(chosen.items())
    setup = [request("FLUSHALL"), request("CONFIG", "SET", thresholds), request("HELLO", 2 + seed % 2, judge=same_type)]
    setup.append(request("FUNCTION", "FLUSH"))
    return [setup, *islice(steps(d), STEPS_PER_SEED)]


def quote(word: bytes) -> str:
    """As redis-cli reads it."""
    if re.fullmatch(rb"[!#-&(-\[\]-~]+", word):
        return word.decode()
    return '"' + re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\x%02x" % byte[0][0], word).decode() + '"'


def line(each: Request) -> str:
    return " ".join(map(quote, each.words))


@dataclass
class Comparison:
    reference: Address
    subject: Address

    def first_difference(self, script: list[Step]) -> Difference | None:
        requests = [(index, each) for index, step in enumerate(script) for each in step]
        before = OK
        with Connection(self.reference) as reference, Connection(self.subject) as subject:
            for start in range(0, len(requests), REQUESTS_PER_WRITE):
                batch = requests[start : start + REQUESTS_PER_WRITE]
                data = b"".join([encode(each.words) for _, each in batch])
                reference.socket.sendall(data)
                subject.socket.sendall(data)
                found = None
                # Every reply is read, so that no request is still waiting to run when the next script starts.
                for index, each in batch:
                    want, got = reference.read(), subject.read()
                    if want != got and not found and not each.judge(outcome := Outcome(each.words, want, got, before)):
                        found = Difference(index, outcome)
                    before = got
                if found:
                    return found
        return None

    def shrink(self, script: list[Step], found: Difference) -> tuple[list[Step], Difference]:
        """Drops ever smaller runs of steps, for as long as the last step still differs."""
        script, deadline = script[: found.step + 1], time.monotonic() + SHRINK_SECONDS
        size = len(script)
        while size > 1:
            size, start = (size + 1) // 2, 1
            while start < len(script) - 1 and time.monotonic() < deadline:
                shorter = script[:start] + script[min(start + size, len(script) - 1) :]
                again = self.first_difference(shorter)
                if again and again.step == len(shorter) - 1:
                    script, found = shorter, again
                else:
                    start += size
        return script, found

    def report(self, seed: int, script: list[Step], found: Difference) -> str:
        script, found = self.shrink(script, found)
        return "\n".join(
            [
                f"seed {seed} differs; replay with redis-cli:",
                *(f"  {line(each)}" for step in script for each in step),
                f"request   {line(Request(found.outcome.request))[:400]}",
                f"reference {str(found.outcome.want)[:400]}",
                f"subject   {str(found.outcome.got)[:400]}",
            ]
        )
