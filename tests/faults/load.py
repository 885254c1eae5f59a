"""Paced writers that record every acknowledged write."""

import threading
import time
from collections import Counter
from dataclasses import dataclass
from itertools import cycle, pairwise
from typing import Literal, Self

from .client import Client, Unacknowledged
from .cluster import Cluster
from .slots import tags_in

PAUSE = 0.002
MAX_WRITES = 200_000
WARM_UP = 2.0
Kind = Literal["SADD", "INCR", "MSET"]
KINDS: tuple[Kind, ...] = ("SADD", "INCR", "MSET")


@dataclass(frozen=True)
class Ack:
    at: float
    kind: Kind
    tag: str
    value: int
    """The unique number written, or for INCR the number returned."""


class Writer(threading.Thread):
    """Sends SADD, INCR and a two-key MSET for each of its tags in turn, one at a time."""

    def __init__(self, client: Client, tags: list[str], stop: threading.Event) -> None:
        super().__init__(daemon=True)
        self.client = client
        self.acks: list[Ack] = []
        self.began = self.ended = 0.0
        self._tags = tags
        self._stopping = stop

    def run(self) -> None:
        self.began = time.monotonic()
        steps = cycle([(kind, tag) for tag in self._tags for kind in KINDS])
        for number, (kind, tag) in zip(range(MAX_WRITES), steps, strict=False):
            if self._stopping.wait(PAUSE):
                break
            try:
                value = self._write(kind, tag, number)
            except Unacknowledged:
                continue
            self.acks.append(Ack(time.monotonic(), kind, tag, value))
        self.ended = time.monotonic()
        self.client.close()

    def _write(self, kind: Kind, tag: str, number: int) -> int:
        if kind == "INCR":
            return int(self.client.call("INCR", f"{tag}counter"))
        if kind == "SADD":
            self.client.call("SADD", f"{tag}set", number)
        else:
            self.client.call("MSET", f"{tag}a{number}", number, f"{tag}b{number}", number)
        return number


class Load:
    """One writer per list of tags. No two writers may share a tag."""

    def __init__(self, cluster: Cluster, tag_lists: list[list[str]], timeout: float) -> None:
        self._stop = threading.Event()
        self.writers = [Writer(cluster.client(timeout), tags, self._stop) for tags in tag_lists]

    @classmethod
    def per_shard(cls, cluster: Cluster) -> Self:
        """Two writers per shard, in shard order."""
        tags = [tag for slots in cluster.ranges for tag in tags_in(slots, "w", 2)]
        return cls(cluster, [[tag] for tag in tags], cluster.settings.client_timeout)

    def __enter__(self) -> Self:
        for writer in self.writers:
            writer.start()
        time.sleep(WARM_UP)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._stop.set()
        for writer in self.writers:
            writer.join()
        if failure is None and not all(writer.ended and writer.acks for writer in self.writers):
            raise RuntimeError("a writer crashed or was never acknowledged")

    def on_shards(self, *shards: int) -> list[Writer]:
        """The writers of a `per_shard` load that write to these shards."""
        return [writer for index, writer in enumerate(self.writers) if index // 2 in shards]

    def flowing(self) -> bool:
        recently = time.monotonic() - 0.1
        return all(writer.acks and writer.acks[-1].at > recently for writer in self.writers)

    def events(self) -> dict[str, int]:
        return dict(sum((writer.client.events for writer in self.writers), Counter()))


def longest_gap(writers: list[Writer]) -> float:
    """The longest time, in seconds, that any of these writers went without an acknowledgement."""
    timelines = ([w.began, *(ack.at for ack in w.acks), w.ended] for w in writers)
    return round(max(b - a for times in timelines for a, b in pairwise(times)), 3)
