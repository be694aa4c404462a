"""What was sent, who got it, and where the faults fell."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal

Mark = Literal["received", "lost", "duplicated", "stale"]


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

    def marks(self, row: str) -> list[Mark]:
        copies, stale = Counter(self.rows[row]), set(self.stale.get(row, ()))
        by_count: tuple[Mark, ...] = ("lost", "received", "duplicated")
        return ["stale" if each in stale else by_count[min(copies[each], 2)] for each in self.sent]

    def counts(self, row: str) -> dict[str, int]:
        """`duplicated` counts the extra copies."""
        copies, marks = Counter(self.rows[row]), self.marks(row)
        return {
            "sent": len(self.sent),
            "received": marks.count("received") + marks.count("duplicated"),
            "lost": marks.count("lost"),
            "duplicated": sum(max(0, copies[each] - 1) for each in self.sent),
            "stale": marks.count("stale"),
        }

    def tally(self, row: str) -> str:
        counts = self.counts(row).items()
        return ", ".join(
            f"{n} {what}" for what, n in counts if what != "stale" or row in self.stale
        )

    def __str__(self) -> str:
        return "\n".join(f"{row}: {self.tally(row)}" for row in self.rows)
