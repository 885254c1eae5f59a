from differential import judges
from differential.draw import Draw, Words
from differential.generator import Generator

# Version 11, and a checksum of zero, which is not checked.
FOOTER = b"\x0b\x00" + bytes(8)
SOUND = (
    b"\x00\x05hello",
    b"\x00\xc1\x39\x30",
    b"\x01\x01\x01a",
    b"\x02\x02\x012\x011",
    b"\x04\x01\x01f\x01v",
    b"\x05\x01\x01m" + bytes(6) + b"\xf8\x3f",
)
DAMAGED = (b"\x02\x00", b"\x02\x02\x01a\x01a", b"\x05\x01\x01m" + bytes(6) + b"\xf8\x7f")


def restore(d: Draw) -> Words:
    payload = d.pick(*SOUND, *SOUND, *DAMAGED) + d.pick(*[FOOTER] * 8, b"\x63\x00" + bytes(8), b"\x0b\x0012345678")
    lifetimes: list[list[Words]] = [[0], [-1], [100_000_000], [d.pick(1, 4_102_444_800_000), "ABSTTL"]]
    lifetime = d.pick(*lifetimes)
    usage = d.options(["IDLETIME", d.between(-1, 50)], ["FREQ", d.pick(-1, 5, 256)], chance=0.15)
    return [d.key(), lifetime[0], payload, lifetime[1:], d.maybe("REPLACE"), usage]


GENERATORS = [
    Generator("dump", lambda d: d.key(), judges.same_type),
    Generator("restore", restore, weight=0.5, timed=True),
]
