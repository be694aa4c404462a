"""How often a live view is painted, on a clock that only its pauses move."""

import threading
from types import SimpleNamespace

import pytest

from lab.views import base


def test_a_few_changes_are_painted_at_once_and_a_flood_ten_times_a_second(monkeypatch):
    clock, painted, changed = SimpleNamespace(now=100.0), [], threading.Event()
    clock.monotonic = lambda: clock.now
    me, sleep = threading.current_thread(), base.time.sleep

    def pause(seconds):
        if threading.current_thread() is me:
            clock.now += seconds
        else:  # a view that an earlier test left
            sleep(0.1)

    clock.sleep = pause
    monkeypatch.setattr(base, "time", clock)
    monkeypatch.setattr(base, "in_background", lambda _, work: work())

    def paint():
        painted.append(clock.now - 100)
        changed.set()

    base.keep_painted(paint, changed, lambda: len(painted) > 50)
    assert painted == pytest.approx([0] * 5 + [n / 10 for n in range(1, 48)], abs=1e-6)
