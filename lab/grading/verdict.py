"""The result of a check."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from lab.probes.timeline import Timeline

Status = Literal["passed", "wrong", "not attempted", "crashed", "timed out"]


@dataclass(frozen=True, repr=False)
class Verdict:
    """`mistake` is a short, stable name for what went wrong, by which progress counts it."""

    exercise: str
    status: Status
    message: str
    mistake: str = ""
    timeline: Timeline | None = None

    def adding(self, remark: str) -> Self:
        return replace(self, message=f"{self.message}\n\n{remark}") if remark else self

    def saying(self, lines: list[str]) -> Self:
        """Add lines to the prose, which ends at the first blank line."""
        prose, gap, details = self.message.partition("\n\n")
        return replace(self, message="\n".join([prose, *lines]) + gap + details)

    def __repr__(self) -> str:
        return f"{self.exercise}: {self.status}\n{self.message}"


class Failed(Exception):
    """Ends a check with a verdict other than a pass."""

    def __init__(
        self, status: Status, mistake: str, message: str, timeline: Timeline | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.mistake = mistake
        self.timeline = timeline
