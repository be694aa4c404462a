"""What speed.py's rows are made of."""

import statistics
import subprocess
from collections.abc import Callable
from typing import Any

from lab import settings

ROOT = settings.MATERIAL
ROWS: dict[str, Callable[[], None]] = {}
QUIET: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def row(measure: Callable[[], None]) -> Callable[[], None]:
    ROWS[measure.__name__] = measure
    return measure


def report(what: str, figures: str, target: str, met: bool) -> None:
    print(f"| {what} | {figures} | {target} | {'met' if met else 'missed'} |", flush=True)


def compare(
    what: str, ours: Callable[[], float], baseline: Callable[[], float], most: float, runs: int
) -> None:
    """Medians of alternating runs."""
    pairs = [(ours(), baseline()) for _ in range(runs)]
    mine, theirs = (statistics.median(times) for times in zip(*pairs, strict=True))
    figures = f"{mine:.3g} s against {theirs:.3g} s: {mine / theirs:.2f}×"
    report(what, figures, f"at most {most}×", mine / theirs <= most)
