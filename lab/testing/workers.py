"""Gives each of pytest-xdist's workers a session of its own, as Jupyter gives each kernel.

Linux may share the processors out by session, and every server and service has its own. Workers in
one session would split a single share, and their checks would starve while the answers ran on.
"""

import contextlib
import os
import signal

import psutil
import pytest


class Workers:
    def __init__(self, config: pytest.Config) -> None:
        self._plugins = config.pluginmanager
        if hasattr(config, "workerinput"):
            with contextlib.suppress(PermissionError):  # it leads a group already
                os.setsid()

    def pytest_keyboard_interrupt(self) -> None:
        """The terminal's Ctrl+C reaches only the first process, which passes it on."""
        for worker in psutil.Process().children() if self._plugins.hasplugin("dsession") else ():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(worker.pid, signal.SIGINT)
