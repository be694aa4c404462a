"""An exercise: a task whose answer is a function or a class, tried on fresh servers."""

import contextlib
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from types import ModuleType
from typing import Any

from lab.errors import LabError
from lab.grading import causes
from lab.grading.task import Requirement, Task
from lab.grading.trial import Trial
from lab.grading.verdict import Failed, Verdict
from lab.servers.topology import Topology

Scenario = Callable[[Trial], str | None]

_one_at_a_time = threading.Lock()
_declared: dict[str, list["Exercise"]] = defaultdict(list)


class Exercise(Task):
    """`name` is what the learner's function is called. Its hints are in its lesson's text."""

    def __init__(self, name: str, topology: Topology = Task.topology) -> None:
        if not (isinstance(name, str) and name.isidentifier()):
            raise LabError(f"An exercise has the name of its function or class, not {name!r}.")
        self.name = self.label = name
        self.topology, self.requirements = topology, []
        self.giving_up = f"lab.solution({name})"
        _declared[sys._getframe(1).f_globals["__name__"]].append(self)

    @staticmethod
    def declared_in(module: ModuleType) -> list["Exercise"]:
        """Every one that the module made, even if a namesake then took over its variable."""
        return _declared[module.__name__]

    def requirement(self, name: str) -> Callable[[Scenario], Scenario]:
        """Decorates the scenario that tries a requirement. They run in the order written."""
        if not isinstance(name, str) or any(each.name == name for each in self.requirements):
            raise LabError('Give each requirement a name of its own: @....requirement("a name").')

        def add(scenario: Scenario) -> Scenario:
            self.requirements.append(Requirement(name, scenario))
            return scenario

        return add

    def grade(self, answer: Callable[..., Any]) -> Verdict:
        with _one_at_a_time, contextlib.ExitStack() as stack:
            try:
                stack.callback((broker := self.topology.start()).stop)
            except (LabError, OSError) as error:
                return Verdict(self.name, "not checked", **causes.in_the_lab(str(error)).findings)
            trial = Trial(answer, broker)
            try:
                verdict = self.judge(trial)
            finally:
                remark = trial.close()
        verdict = verdict.adding(remark if verdict.status in ("passed", "timed out") else "")
        return verdict.adding(trial.runner.surroundings.about_output())

    def explain(self, trial: Trial, error: Exception) -> Failed:
        return trial.explain(error)
