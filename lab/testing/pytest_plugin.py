"""The fixtures, and `pytest --lab-notebooks`: a stricter nbval, and the tests of a course's checks."""

import re
from collections.abc import Generator
from typing import Any

import pytest
import redis

from lab import settings
from lab.course import catalog
from lab.errors import LabError
from lab.servers import binaries, server
from lab.servers.binaries import Release
from lab.testing import fixtures, outputs

_CELL_TIMEOUT = 120.0
_NBVALS_CELL_TIMEOUT = 2000
_HEADER = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--lab-notebooks",
        action="store_true",
        help="run notebooks with nbval, and fail on whatever nbval alone would let through",
    )
    parser.addini(
        "lab_unsolved", "notebooks with no outputs, whose exercises are stubs", type="linelist"
    )
    parser.addini(
        "lab_outputs_from",
        'the server that gave the stored outputs, such as "redis 7.2"; no other\'s are compared',
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(fixtures)
    option = config.option
    if not option.lab_notebooks:
        return
    if not hasattr(option, "nbval"):
        raise pytest.UsageError("--lab-notebooks needs nbval. Install pubsub-lab's `test` extra.")
    from lab.testing import known_verdicts, nbval_guard, workers

    config.pluginmanager.register(workers.Workers(config))
    settings.pin_courses()
    try:
        catalog.lessons()
        release, backend = server.choose()
        if backend == "process":
            release.fetch()  # now, and not within some cell's time
    except LabError as error:
        raise pytest.UsageError(str(error)) from error
    excuse = "--nbval-lax is given" if option.nbval_lax else _not_its_outputs(config, release)
    config.stash[_HEADER] = [
        f"lab.server(): {release if backend == 'process' else f'{release.package} in Docker'}, "
        f"with redis-py {redis.__version__}",
        f"notebooks: outputs are NOT compared, since {excuse}"
        if excuse
        else "notebooks: outputs are compared with the stored ones, ports and passwords aside",
    ]
    config.pluginmanager.register(known_verdicts)
    option.nbval, option.nbval_lax = True, bool(excuse)
    option.nbval_current_env = not option.nbval_kernel_name
    if option.nbval_cell_timeout == _NBVALS_CELL_TIMEOUT:
        option.nbval_cell_timeout = _CELL_TIMEOUT
    if getattr(option, "dist", "no") not in ("no", "loadfile"):
        option.dist = "loadscope"  # a notebook's cells must stay with one kernel
    config.pluginmanager.register(nbval_guard)


def pytest_report_header(config: pytest.Config) -> list[str]:
    return config.stash.get(_HEADER, [])


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    """-q hides the header, and a pass means less when nothing was compared."""
    if config.option.verbose < 0 and _HEADER in config.stash and config.option.nbval_lax:
        terminalreporter.write_line(config.stash[_HEADER][-1])


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Keeps the lab's passwords out of a failure's report."""
    report, config = (yield), item.config
    if report.failed and outputs.PASSWORD.search(f"{report.longrepr}{report.sections}"):
        data = _masked(config.hook.pytest_report_to_serializable(config=config, report=report))
        report = config.hook.pytest_report_from_serializable(config=config, data=data)
    return report


def _masked(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _masked(value) for key, value in data.items()}
    if type(data) in (list, tuple):
        return type(data)(map(_masked, data))
    return outputs.PASSWORD.sub("PASSWORD", data) if isinstance(data, str) else data


def _not_its_outputs(config: pytest.Config, running: Release) -> str:
    """Why the stored outputs are not this server's, if the project says so."""
    if not (said := config.getini("lab_outputs_from").strip()):
        return ""
    engines = "|".join(binaries.ENGINES)
    if not (parts := re.fullmatch(rf"({engines})(?: +(\d+(?:\.\d+){{0,2}}))?", said.lower())):
        raise pytest.UsageError(
            f'lab_outputs_from takes a server such as "valkey" or "redis 7.2", not {said!r}.'
        )
    engine, series = parts.groups()
    if engine == running.package and (not series or binaries.is_in_series(running.version, series)):
        return ""
    return f"lab_outputs_from says that they are from {said}"
