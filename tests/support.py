"""Helpers that several test files share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent


def command(*arguments, env=(), **options):
    """Run pubsub-lab."""
    return run(sys.executable, "-m", "lab", *arguments, env=env, **options)


def run(*arguments, env=(), timeout=600, **options):
    environment = os.environ | dict(env)
    return subprocess.run(
        arguments, capture_output=True, text=True, env=environment, timeout=timeout, **options
    )


def script(source, **options):
    """Start a Python process that talks through pipes."""
    return subprocess.Popen(
        [sys.executable, "-u", "-c", textwrap.dedent(source)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        **options,
    )


def alive(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if is_alive(process)]
