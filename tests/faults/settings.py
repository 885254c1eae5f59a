"""What is under test, and how patient the harness is with it."""

from dataclasses import dataclass

Figures = dict[str, object]


@dataclass(frozen=True)
class Settings:
    server: list[str]
    flags: list[str]
    password: str | None
    patience: float
    client_timeout: float
    cli: list[str]
    method: str
    seconds: float
    nodes: int
    keys: int | None
