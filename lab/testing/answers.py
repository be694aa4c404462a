"""What a lesson's answers.py is made of: answers whose verdict is known."""

import itertools
import linecache
import textwrap
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from lab.errors import LabError

_cells = itertools.count()


@dataclass(frozen=True, kw_only=True)
class Answer:
    """Its own `source`, or else the solution, with each key of `change` replaced by its value."""

    source: str = ""
    change: Mapping[str, str] = field(default_factory=dict)

    def code(self, solution: str) -> str:
        code = textwrap.dedent(self.source) or solution
        for old, new in self.change.items():
            if old not in code:
                raise LabError(f"The text to change, {old!r}, is not in the solution.")
            code = code.replace(old, new)
        return code


@dataclass(frozen=True)
class Right(Answer):
    """A right answer that is written differently from the solution."""

    source: str = ""


@dataclass(frozen=True)
class Wrong(Answer):
    """An answer that `fails` this requirement first, with a verdict that `says` these words."""

    fails: str
    _: KW_ONLY
    says: str = ""
    mistake: str = ""


def define(source: str, name: str) -> Any:
    """Run source as a notebook's cell would, and return what it calls `name`."""
    source, filename = textwrap.dedent(source), f"<cell {next(_cells)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    namespace: dict[str, Any] = {}
    exec(compile(source, filename, "exec"), namespace)
    if name not in namespace:
        raise LabError(f"This answer does not define {name}.")
    return namespace[name]
