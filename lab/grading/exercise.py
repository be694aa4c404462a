"""An exercise, and the grading of one answer to it."""

import ast
import inspect
import textwrap
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lab.grading.trial import Trial
from lab.grading.verdict import Failed, Verdict
from lab.servers.server import Server

Check = Callable[[Trial], str]

_one_at_a_time = threading.Lock()

# Called with every verdict. The notebook tests listen here.
observers: list[Callable[[Verdict], object]] = []


@dataclass(frozen=True)
class Exercise:
    """`name` is what the learner's function is called. `check` returns the praise for a pass."""

    name: str
    lesson: str
    hints: tuple[str, str, str]
    check: Check

    def grade(self, answer: Callable[..., Any]) -> Verdict:
        verdict = self._refuse(answer) or self._try(answer)
        for observer in observers:
            observer(verdict)
        return verdict

    def _refuse(self, answer: Callable[..., Any]) -> Verdict | None:
        if not _has_bare_except(answer):
            return None
        message = (
            "Your code has a bare `except:`, so it was not run. That catches even the request to "
            "stop, and neither a deadline nor Ctrl+C could end it.\n"
            "Think: Name what you expect to go wrong, or write `except Exception:`."
        )
        return Verdict(self.name, "wrong", message, "bare except")

    def _try(self, answer: Callable[..., Any]) -> Verdict:
        with _one_at_a_time, Server(backend="process") as server:
            trial = Trial(answer, server)
            try:
                verdict = Verdict(self.name, "passed", self.check(trial))
            except Failed as failure:
                verdict = Verdict(
                    self.name, failure.status, str(failure), failure.mistake, failure.timeline
                )
            finally:
                remark = trial.close()
                server.kill()  # a polite stop would wait for the server's next timer tick
        return verdict.adding(remark if verdict.status in ("passed", "timed out") else "")


@dataclass
class Exercises:
    """A lesson's exercises, in order. Each is declared by decorating its check with `add`."""

    lesson: str
    all: list[Exercise] = field(default_factory=list)

    def add(self, name: str, nudge: str, method: str, outline: str) -> Callable[[Check], Check]:
        def register(check: Check) -> Check:
            self.all.append(Exercise(name, self.lesson, (nudge, method, outline), check))
            return check

        return register


def _has_bare_except(answer: Callable[..., Any]) -> bool:
    """Whether the answer, where its source can be had, swallows every exception somewhere."""
    parts = vars(answer).values() if inspect.isclass(answer) else [answer]
    for function in filter(inspect.isfunction, parts):
        try:
            tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
        except (OSError, SyntaxError):
            continue
        for node in ast.walk(tree):
            bare = isinstance(node, ast.ExceptHandler) and node.type is None
            if bare and not any(isinstance(inner, ast.Raise) for inner in ast.walk(node)):
                return True
    return False
