"""Answers to the exercises, right and wrong: one module for each lesson, with a dict ANSWERS."""

import importlib
import pkgutil
from dataclasses import dataclass


@dataclass(frozen=True)
class Right:
    """A right answer that is written differently from the solution."""

    source: str


class Wrong:
    """The solution with a mistake in it, made by replacing text: old, new, old, new...

    With one text only, that is the whole answer. The verdict must name `mistake` and hold `says`.
    """

    def __init__(self, mistake, says, *texts):
        self.mistake, self.says, self.texts = mistake, says, texts

    def source(self, solution):
        if len(self.texts) == 1:
            return self.texts[0]
        for old, new in zip(self.texts[::2], self.texts[1::2], strict=True):
            assert old in solution, f"The solution no longer holds {old!r}"
            solution = solution.replace(old, new)
        return solution


def every():
    names = (module.name for module in pkgutil.iter_modules(__path__))
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    return {name: answers for module in modules for name, answers in module.ANSWERS.items()}
