"""Runs a course's Python files, as modules of one package, so that they can import one another."""

import hashlib
import importlib
import os
import sys
import traceback
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from lab.errors import LabError


def load(course: Path, file: Path) -> ModuleType:
    """The module in `file`, somewhere under the folder `course`. An error names its line."""
    if not file.is_file():
        raise LabError(f"{file} is missing.")
    package = f"_course_{hashlib.sha256(os.fsencode(course)).hexdigest()[:12]}"
    if package not in sys.modules:
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(course)]
        sys.modules[package] = module_from_spec(spec)
    name = ".".join([package, *file.relative_to(course).with_suffix("").parts])
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise LabError(f"{where(error, course) or file}: {_cause(error)}") from error


def where(error: BaseException, course: Path) -> str:
    """The last place in the course's own files that an error passed through."""
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).is_relative_to(course)]
    return f"{own[-1].filename}, line {own[-1].lineno}" if own else ""


def _cause(error: Exception) -> str:
    if isinstance(error, LabError):
        return str(error)
    return f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
