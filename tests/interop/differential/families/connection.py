from differential import judges
from differential.draw import Draw, Words
from differential.generator import Generator, Request, Step


def unless_nul(naming: Request) -> Step:
    """Redis checks a name only up to its first zero byte. We refuse that byte like any other special one."""
    return [] if any(b"\0" in word for word in naming.words) else [naming]


def hello(d: Draw) -> Words:
    options = d.options(["AUTH", "default", "secret"], ["SETNAME", d.member()], d.maybe("other", chance=0.3))
    return d.maybe(d.pick(2, 3, d.integer()), options, chance=0.9)


GENERATORS = [
    Generator("ping", lambda d: d.maybe(d.value()), weight=0.2),
    Generator("echo", lambda d: d.value(), weight=0.2),
    Generator("select", lambda d: d.database(), weight=0.3),
    # Logins never fail here, since Redis drops the WRONGPASS reply when earlier replies are still unsent.
    Generator("hello", hello, judges.same_type, weight=0.1, garble=False, surround=unless_nul),
    Generator("auth", lambda d: [d.maybe("default"), d.value()], weight=0.1, garble=False),
    Generator("reset", lambda d: [], weight=0.02),
    Generator("client|getname", lambda d: [], weight=0.1),
    Generator("client|setname", lambda d: d.value(), weight=0.1, surround=unless_nul),
    Generator(
        "client|setinfo", lambda d: [d.pick("LIB-NAME", "lib-ver", "other"), d.value()], weight=0.1, surround=unless_nul
    ),
    Generator("client|id client|info", lambda d: [], judges.same_type, weight=0.05),
    Generator(
        "client|list",
        lambda d: d.one([], ["TYPE", d.pick("normal", "replica", "other")], ["ID", d.few(d.integer)]),
        judges.same_type,
        weight=0.1,
    ),
]
