"""Waiting with a deadline, and the lab's own background threads."""

import threading
import time
from collections.abc import Callable

# How long to wait for something that is sure to happen. Only a fault ever uses it up.
PATIENCE = 10.0


def eventually(condition: Callable[[], object], timeout: float = PATIENCE) -> bool:
    """Poll until `condition()` is true. Return False if `timeout` seconds pass first."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 1.3, 0.02)
    return True


def in_background(name: str, target: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, name=f"lab: {name}", daemon=True)
    thread.start()
    return thread
