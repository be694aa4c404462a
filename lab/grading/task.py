"""What an exercise and an incident both are: a name, some hints, and requirements to meet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lab.grading.verdict import Failed, Result, Verdict
from lab.servers.topology import Single, Topology


@dataclass(frozen=True)
class Requirement:
    """`scenario` tries it, and raises `Failed` if it is not met. It may return a line of praise."""

    name: str
    scenario: Callable[[Any], str | None]


class Task:
    """`name` is its key in a learner's progress, and `label` what the course map calls it."""

    name: str
    label: str
    requirements: list[Requirement]
    hints: Sequence[str] = ()
    topology: Topology = Single()
    giving_up: str  # the call that shows the answer

    def explain(self, trial: Any, error: Exception) -> Failed:
        """What it means that a scenario ended with this."""
        if isinstance(error, Failed):
            return error
        raise error

    def judge(self, trial: object) -> Verdict:
        """Run each scenario in turn on `trial`, up to the first that fails."""
        results: dict[str, Result] = {each.name: "not reached" for each in self.requirements}
        praise = []
        for requirement in self.requirements:
            try:
                praise.append(requirement.scenario(trial))
            except Exception as error:
                failure = self.explain(trial, error)
                verdict = Verdict(self.name, failure.status, results, **failure.findings)
                results[requirement.name] = "failed" if verdict.is_attempt else "not reached"
                return verdict
            results[requirement.name] = "met"
        return Verdict(self.name, "passed", results, praise=" ".join(filter(None, praise)))
