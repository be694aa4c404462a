"""Waiting with a deadline, and the lab's own background threads."""

import threading
import time
from collections.abc import Callable

# How long to wait for something that is sure to happen. Only a fault ever uses it up.
PATIENCE = 10.0


def eventually(condition: Callable[[], object], timeout: float = PATIENCE) -> bool:
    """Poll until `condition()` is true. Return False if `timeout` seconds pass first."""
    began = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - began) >= timeout:
            return False
        time.sleep(min(0.001 + waited / 32, 0.02))
    return True


def in_background(name: str, target: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, name=f"lab: {name}", daemon=True)
    thread.start()
    return thread
