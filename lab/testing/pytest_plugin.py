"""`pytest --lab-notebooks`: nbval with the course's settings, and its gaps closed; and the courses' checks."""

from pathlib import Path

import pytest

from lab import settings
from lab.course import catalog
from lab.errors import LabError

_CELL_TIMEOUT = 120.0
_NBVALS_CELL_TIMEOUT = 2000


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--lab-notebooks",
        action="store_true",
        help="run notebooks with nbval, and fail on whatever nbval alone would let through",
    )
    parser.addini(
        "lab_unsolved", "notebooks with no outputs, whose exercises are stubs", type="linelist"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    if not option.lab_notebooks:
        return
    if not hasattr(option, "nbval"):
        raise pytest.UsageError("--lab-notebooks needs nbval. Install pubsub-lab's `test` extra.")
    from lab.testing import known_verdicts
    from lab.testing.nbval_guard import NbvalGuard

    settings.pin_courses()
    try:
        catalog.lessons()
    except LabError as error:
        raise pytest.UsageError(str(error)) from error
    config.pluginmanager.register(known_verdicts)
    option.nbval = True
    option.nbval_lax |= settings.engine() != "valkey"  # the stored outputs are Valkey's
    option.nbval_current_env = not option.nbval_kernel_name
    option.nbval_sanitize_with = option.nbval_sanitize_with or Path(__file__).with_name(
        "sanitise.cfg"
    )
    if option.nbval_cell_timeout == _NBVALS_CELL_TIMEOUT:
        option.nbval_cell_timeout = _CELL_TIMEOUT
    if getattr(option, "dist", "no") not in ("no", "loadfile"):
        option.dist = "loadscope"  # a notebook's cells must stay with one kernel
    config.pluginmanager.register(NbvalGuard())
