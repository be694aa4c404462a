"""What was sent, who got it, and where the faults fell."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, repeat
from typing import Literal, get_args

Mark = Literal["lost", "received", "duplicated", "stale"]
MARKS: tuple[Mark, ...] = get_args(Mark)
_LOST, _RECEIVED, _DUPLICATED, _STALE = range(len(MARKS))


@dataclass
class Row:
    """One subscriber's result. `codes` has a byte for each message sent: its place in `MARKS`.

    In `counts`, "duplicated" is the extra copies. `strays` came, though they were never sent.
    """

    name: str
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

    def results(self, names: Iterable[str]) -> Iterator[Row]:
        places = dict(zip(self.sent, count(), strict=False))
        return (self._result(name, self._copies(self.rows[name], places)) for name in names)

    def _copies(self, got: list[Hashable], places: dict[Hashable, int]) -> list[int]:
        """Of each message sent. Most come in order, which spares a look-up among a million."""
        order = [*self.sent, object()]
        if len(places) < len(order) - 1:  # an id was sent twice
            return list(map(Counter(got).__getitem__, order[:-1]))
        copies, at = [0] * len(order), -1
        for each in got:
            at = at + 1 if each == order[at + 1] else places.get(each, -1)
            copies[at] += 1
        return copies[:-1]  # the last counted the strays

    def _result(self, name: str, copies: list[int]) -> Row:
        sent, arrived = self.sent, sum(copies)
        codes = bytes(map({0: _LOST, 1: _RECEIVED}.get, copies, repeat(_DUPLICATED)))
        extra, strays = arrived - len(codes) + codes.count(_LOST), len(self.rows[name]) - arrived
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
        return Row(name, codes, counts, strays, ", ".join(told))

    def marks(self, row: str) -> list[Mark]:
        return [MARKS[code] for code in next(self.results([row])).codes]

    def counts(self, row: str) -> dict[str, int]:
        return next(self.results([row])).counts

    def __str__(self) -> str:
        return "\n".join(f"{it.name}: {it.tally}" for it in self.results(self.rows))
