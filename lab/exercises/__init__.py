"""Hints and checks: one module for each lesson, found here by its `exercises` variable."""

import difflib
import functools
import importlib
import pkgutil

from lab.errors import LabError
from lab.grading.exercise import Exercise


@functools.cache
def catalog() -> dict[str, Exercise]:
    """Every exercise by name, in the order of the course."""
    modules = (
        importlib.import_module(f"{__name__}.{module.name}")
        for module in pkgutil.iter_modules(__path__)
        if module.name.startswith("lesson")
    )
    return {exercise.name: exercise for module in modules for exercise in module.exercises.all}


def find(answer: object) -> Exercise:
    """The exercise that a function, a class or a name stands for."""
    name = answer if isinstance(answer, str) else getattr(answer, "__name__", None)
    if name is None:
        raise LabError(
            f"Pass the function itself, with no parentheses after its name. This is a "
            f"{type(answer).__name__}."
        )
    if name not in catalog():
        nearest = difflib.get_close_matches(name, catalog(), n=1)
        guess = f" Did you mean {nearest[0]}?" if nearest else ""
        raise LabError(f"No exercise is called {name!r}. Keep the name that the stub has.{guess}")
    return catalog()[name]
