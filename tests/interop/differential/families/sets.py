from differential import judges
from differential.generator import Generator, Request, Step, after_listing, request

after_members = after_listing("SMEMBERS", judge=judges.unordered)


def around_pop(pop: Request) -> Step:
    """The servers pop different members, so only the number left is compared before the set is deleted."""
    key = pop.words[1:2]
    return [*after_members(pop), request("SCARD", key), request("DEL", key)]


GENERATORS = [
    Generator("sadd", lambda d: [d.key(), d.many(d.member)], weight=8),
    Generator("srem smismember", lambda d: [d.key(), d.many(d.member)]),
    Generator("sismember", lambda d: [d.key(), d.member()]),
    Generator("scard", lambda d: d.key()),
    Generator("smembers", lambda d: d.key(), judges.unordered),
    Generator("smove", lambda d: [d.key(), d.key(), d.member()]),
    Generator("sdiff sinter sunion", lambda d: d.few(d.key), judges.unordered),
    Generator("sdiffstore sinterstore sunionstore", lambda d: [d.key(), d.few(d.key)], weight=0.5),
    Generator("sintercard", lambda d: [d.counted_keys(), d.options(["LIMIT", d.count()], chance=0.5)]),
    Generator("sscan", lambda d: [d.key(), d.scan_options()], judges.scan_page(pairs=False)),
    Generator(
        "srandmember",
        lambda d: [d.key(), d.maybe(d.index(), chance=0.8)],
        judges.random_pick(pairs=False),
        surround=after_members,
    ),
    Generator(
        "spop",
        lambda d: [d.key(), d.maybe(d.count(), chance=0.7)],
        judges.random_pick(pairs=False),
        weight=0.4,
        surround=around_pop,
    ),
]
