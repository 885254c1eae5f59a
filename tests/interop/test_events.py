"""Random commands publish the same keyspace events, and invalidate the same cached keys, as on Redis."""

from collections import Counter

import pytest

from differential.workload import mixed_workload
from servers import Server

# Their effects depend on chance, so the two servers' data would part.
RANDOM = {b"SPOP"}


def heard(server, requests):
    """For each request, the events on the keys that it changed, and the keys that were invalidated."""
    with server.connect() as writer, server.connect() as listener:
        writer.ok("CONFIG", "SET", "notify-keyspace-events", "Kg$lshzt")
        listener.call("HELLO", 3)
        listener.ok("CLIENT", "TRACKING", "ON", "BCAST")
        listener.call("PSUBSCRIBE", "*")
        for words in requests:
            writer.call(*words)
            listener.send(["PING"])
            events, invalidated = Counter(), set()
            while (message := listener.read()).kind == ">":
                if message.items[0].text == b"invalidate":
                    invalidated |= {key.text for key in message.items[1].items}
                else:
                    events[message.items[2].text, message.items[3].text] += 1
            yield words, set(events), invalidated


@pytest.mark.parametrize("seed", range(4))
def test_events_match_redis(slotwise: Server, redis_server: Server, seed):
    requests = [words for words in mixed_workload(seed, 2500) if words[0].upper() not in RANDOM]
    differing = {}
    for ours, theirs in zip(heard(slotwise, requests), heard(redis_server, requests), strict=True):
        if ours[1] != theirs[1] or not ours[2] >= {key.partition(b"__:")[2] for key, _ in ours[1]}:
            differing.setdefault(ours[0][0].upper(), (ours, theirs))
    assert not differing, "\n".join(f"{ours}\n    Redis: {theirs[1:]}" for ours, theirs in differing.values())


def test_a_client_that_turns_to_broadcasts_hears_of_a_key_once(slotwise):
    with slotwise.connect() as reader, slotwise.connect() as writer:
        reader.call("HELLO", 3)
        writer.ok("CLIENT", "TRACKING", "ON")
        reader.ok("CLIENT", "TRACKING", "ON")
        reader.call("GET", "key")
        reader.ok("CLIENT", "TRACKING", "OFF")
        reader.ok("CLIENT", "TRACKING", "ON", "BCAST")
        writer.ok("SET", "key", 1)
        assert reader.call("PING").kind == ">"
        assert reader.read().text == b"PONG"
