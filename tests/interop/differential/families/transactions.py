from differential.generator import Generator, Request, Step, request


def transaction(outline: Request) -> Step:
    """Watches one key, may change another, and queues a few commands, of which some fail or are refused."""
    watched, changed, written, value, meddling, queued, ending = outline.words[1:]
    return [
        request("WATCH", watched),
        request(meddling, changed),
        request("MULTI"),
        request("APPEND", written, value),
        request(queued, written),
        request("LPUSH", changed, value),
        request(ending),
    ]


GENERATORS = [
    Generator(
        "multi",
        lambda d: [
            [d.key(), d.key(), d.key(), d.value()],
            d.pick("DEL", "INCR", "TYPE", "PERSIST"),
            d.pick("GET", "INCR", "DEL", "SET", "NOSUCH", "WATCH", "TYPE"),
            d.pick("EXEC", "EXEC", "EXEC", "DISCARD"),
        ],
        garble=False,
        surround=transaction,
    ),
    Generator("watch", lambda d: d.few(d.key), weight=0.1, surround=lambda watch: [watch, request("UNWATCH")]),
    Generator("exec discard unwatch", lambda d: [], weight=0.05),
]
