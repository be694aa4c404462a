"""The result of a check, as data. Only views make text of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from lab.instruments.timeline import Timeline

Status = Literal["passed", "wrong", "not attempted", "crashed", "timed out", "not checked"]
Result = Literal["met", "failed", "not reached"]


@dataclass(frozen=True, repr=False)
class Verdict:
    """`mistake` is a short, stable name for what went wrong, by which progress counts it."""

    task: str
    status: Status
    requirements: Mapping[str, Result] = field(default_factory=dict)
    praise: str = ""
    mistake: str = ""
    situation: str = ""
    expected: str = ""
    happened: str = ""
    advice: str = ""
    traceback: str = ""
    timeline: Timeline | None = None
    post_mortem: Mapping[str, str] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()

    @property
    def failed(self) -> str | None:
        """The requirement at which the check stopped."""
        return next((name for name, it in self.requirements.items() if it == "failed"), None)

    @property
    def is_attempt(self) -> bool:
        """False for a stub, and for trouble in the lab."""
        return self.status not in ("not attempted", "not checked")

    def adding(self, remark: str) -> Self:
        return replace(self, remarks=(*self.remarks, remark)) if remark else self


class Failed(Exception):
    """Ends a check. `findings` are fields of its verdict."""

    def __init__(self, status: Status, **findings: Any) -> None:
        super().__init__(status, findings)
        self.status: Status = status
        self.findings = findings
