"""A plain RESP client that keeps each reply's exact type, for comparing servers."""

import select
import socket
import ssl
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, Self

Address = tuple[str, int]
Word = bytes | str | int

PATIENCE_SECONDS = 30.0
AGGREGATES = ("*", "~", ">", "%", "|")


class Reply(NamedTuple):
    kind: str  # the RESP type byte; RESP2's two nulls are "$nil" and "*nil"
    text: bytes = b""
    items: tuple["Reply", ...] = ()

    def __str__(self) -> str:
        if self.kind in (*AGGREGATES, "pair"):
            return f"{self.kind}[{', '.join(map(str, self.items))}]"
        return self.kind + (repr(self.text)[1:] if self.text or self.kind == "$" else "")

    def shape(self) -> "Reply":
        """Keeps only types, lengths, error codes and negative integers."""
        keep = self.kind == "-" or (self.kind == ":" and self.text.startswith(b"-"))
        return Reply(self.kind, self.text.split(b" ")[0] if keep else b"", tuple(item.shape() for item in self.items))

    def unordered(self, pairs: bool = False) -> "Reply":
        """Sorts the items. A map's entries stay together, as do those of a flat list of `pairs`."""
        items = self.items
        if self.kind == "%" or (pairs and not any(item.items for item in items)):
            items = tuple(Reply("pair", items=items[i : i + 2]) for i in range(0, len(items), 2))
        return Reply(self.kind, self.text, tuple(sorted(items)))


OK = Reply("+", b"OK")


def to_bytes(word: Word) -> bytes:
    return word if isinstance(word, bytes) else str(word).encode()


def encode(words: Iterable[Word]) -> bytes:
    parts = [b"$%d\r\n%b\r\n" % (len(word), word) for word in map(to_bytes, words)]
    return b"*%d\r\n%b" % (len(parts), b"".join(parts))


class Connection:
    def __init__(self, address: Address, timeout: float = PATIENCE_SECONDS, tls: ssl.SSLContext | None = None) -> None:
        self.socket = socket.create_connection(address, timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket)
        self.input = self.socket.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.input.close()
        self.socket.close()

    def send(self, *requests: Iterable[Word]) -> None:
        self.socket.sendall(b"".join(map(encode, requests)))

    def read(self) -> Reply:
        line = self.input.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError("connection closed")
        kind, rest = chr(line[0]), line[1:-2]
        if line.endswith(b"\r\n"):
            if kind in "+-:,#_(":
                return Reply(kind, rest)
            if kind in "$*" and rest == b"-1":
                return Reply(kind + "nil")
            if kind in "$=!" and rest.isdigit() and (data := self.input.read(int(rest) + 2)).endswith(b"\r\n"):
                return Reply(kind, data[:-2])
            if kind in AGGREGATES and rest.isdigit():
                count = int(rest) * (2 if kind in "%|" else 1) + (kind == "|")
                return Reply(kind, b"", tuple([self.read() for _ in range(count)]))
        raise ValueError(f"malformed reply {line[:60]!r}")

    def call(self, *words: Word) -> Reply:
        self.send(words)
        return self.read()

    def ok(self, *words: Word) -> None:
        if (reply := self.call(*words)) != OK:
            raise ValueError(f"{words} gave {reply}")

    def fields(self, *words: Word) -> dict[str, str]:
        """The `name:value` lines of a reply such as that of INFO."""
        lines = self.call(*words).text.decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def unread(self, wait_seconds: float) -> bytes:
        """What has arrived unasked by the end of the wait, or before the server closes the connection."""
        timeout = self.socket.gettimeout()
        self.socket.setblocking(False)
        data = b""
        with suppress(OSError):
            if not (data := self.input.peek()):
                select.select([self.socket], [], [], wait_seconds)
                data = self.input.peek()
        self.socket.settimeout(timeout)
        return data
