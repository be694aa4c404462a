"""Options for the whole suite, notebooks included."""

import math
import signal
import zlib

import pytest
from xdist.scheduler import LoadScopeScheduling

from lab.servers import docker_engine
from lab.testing.known_verdicts import Case

# A job in the background inherits a deafness to Ctrl+C, and would pass it to the programs under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the long suites too")
    parser.addoption("--no-skips", action="store_true", help="fail any test that would be skipped")


def pytest_collection_modifyitems(config, items):
    if trouble := docker_engine.trouble():
        for item in filter(lambda item: item.get_closest_marker("docker"), items):
            item.add_marker(pytest.mark.skip(trouble))
    if config.args_source != config.ArgsSource.ARGS:  # known answers and repairs run when named
        for item in filter(lambda item: isinstance(item, Case), items):
            item.add_marker(pytest.mark.long)
    if not config.option.long:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]
    items.sort(key=place)


def place(item):
    """Long tests go first, and mixed, so that a browser's runs beside one that mostly waits."""
    return zlib.crc32(item.nodeid.encode()) if item.get_closest_marker("long") else math.inf


class ByNotebook(LoadScopeScheduling):
    """A notebook's cells stay together. Any other test goes to whichever worker is free."""

    def _split_scope(self, nodeid):
        return file if (file := nodeid.partition("::")[0]).endswith(".ipynb") else nodeid


def pytest_xdist_make_scheduler(config, log):
    return ByNotebook(config, log)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return refuse_skip(item.config, (yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return refuse_skip(collector.config, (yield))


def refuse_skip(config, report):
    if report.skipped and config.option.no_skips:
        report.outcome, report.longrepr = "failed", f"Skips are not allowed: {report.longrepr}"
    return report
