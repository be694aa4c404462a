"""What was sent, who got it, and where the faults fell."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import repeat
from typing import Literal, get_args

Mark = Literal["lost", "received", "duplicated", "stale"]
MARKS: tuple[Mark, ...] = get_args(Mark)
_LOST, _RECEIVED, _DUPLICATED, _STALE = range(len(MARKS))


@dataclass
class Row:
    """One subscriber's result. `codes` has a byte for each message sent: its place in `MARKS`.

    In `counts`, "duplicated" is the extra copies. `strays` came, though they were never sent.
    """

    codes: bytes
    counts: dict[str, int]
    strays: int
    tally: str


@dataclass
class Timeline:
    """`rows` holds what each subscriber got, and `stale` the messages that found it out of date.

    A fault's place is the number of messages sent before it.
    """

    sent: list[Hashable] = field(default_factory=list)
    rows: dict[str, list[Hashable]] = field(default_factory=dict)
    faults: dict[int, str] = field(default_factory=dict)
    stale: dict[str, list[Hashable]] = field(default_factory=dict)

    def fault(self, name: str) -> None:
        self.faults[len(self.sent)] = name

    def row(self, name: str) -> Row:
        """There may be a million messages, so `map` does the looping."""
        sent, got = self.sent, self.rows[name]
        if len(distinct := set(got)) == len(got):
            codes, extra = bytes(map(distinct.__contains__, sent)), 0
        else:
            copies = list(map(Counter(got).get, sent, repeat(0)))
            codes = bytes(map({0: _LOST, 1: _RECEIVED}.get, copies, repeat(_DUPLICATED)))
            extra = sum(copies) - len(codes) + codes.count(_LOST)
        strays = len(got) - extra - len(codes) + codes.count(_LOST)
        if stale := set(self.stale.get(name, ())):
            codes = bytes(_STALE if it in stale else n for it, n in zip(sent, codes, strict=False))
        counts = {
            "sent": len(codes),
            "received": codes.count(_RECEIVED) + codes.count(_DUPLICATED),
            "lost": codes.count(_LOST),
            "duplicated": extra,
            "stale": codes.count(_STALE),
        }
        told = (
            f"{n} {what}" for what, n in counts.items() if what != "stale" or name in self.stale
        )
        return Row(codes, counts, strays, ", ".join(told))

    def marks(self, row: str) -> list[Mark]:
        return [MARKS[code] for code in self.row(row).codes]

    def counts(self, row: str) -> dict[str, int]:
        return self.row(row).counts

    def __str__(self) -> str:
        return "\n".join(f"{name}: {self.row(name).tally}" for name in self.rows)
