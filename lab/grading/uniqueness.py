"""Whether another process, running the same answer, may make up the same name.

Waiting for a repeat would judge by luck. Instead the answer makes many names for the same input
while the clock stands still, and the bits that vary among them are counted. A digest varies in
every bit even if only a counter went in, so it is judged by what went in.
"""

import contextlib
import hashlib
import math
import os
import re
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from lab.grading.trial import Trial, brief

_SAMPLES = 100
_CLOCK_BITS = 13  # beside a clock, a name has only those of the same second to differ from
_HASHES = sorted(name for name in hashlib.algorithms_guaranteed if "shake" not in name)
_TOKENS = (
    r"(?i)(?=[\d-]*[a-f])[\da-f]{8}(?:-[\da-f]{4}){3}",  # a UUID
    r"(?i)(?=\d*[a-f])[\da-f]{16,}",
    r"(?a)(?=[\w-]*[a-z][\d_-]*[A-Z])(?=[\w-]*[A-Z][\d_-]*[a-z])[\w-]{20,}",  # base 64
)


def expect_unrepeatable(trial: Trial, what: str, make: Callable[[], str], bits: int) -> None:
    """`make` calls the answer, and returns its id or key (`what`), which needs this many bits."""
    now = time.time_ns()
    with mock.patch.multiple(time, time=lambda: now / 1e9, time_ns=lambda: now):
        names = shown = [make() for _ in range(_SAMPLES)]
        happened = f"Yours vary too little for that: {brief(names[:3])}."
        if not _may_repeat(names, now, bits):
            with _blank_hashes(trial) as hashed:
                names, inputs = [], list[str]()
                while len(names) < _SAMPLES and (not names or inputs[0]):
                    names.append(make())
                    inputs.append(b" ".join(hashed).decode("latin-1"))
                    hashed.clear()
            if not (inputs[0] and _may_repeat(list(map(str.__add__, inputs, names)), now, bits)):
                return
            happened = f"{brief(shown[0])} holds a hash of what varies little: {brief(inputs[:2])}."
    trial.given("Other processes run the same code, at the same moment, a great many times.")
    advice = "Counters, clocks and short random numbers all repeat. A whole random UUID does not."
    trial.wrong(f"{what} may repeat", f"No two {what}s are ever the same.", happened, advice)


def _may_repeat(names: list[str], now: int, bits: int) -> bool:
    has_clock = all(str(now)[:6] in name for name in names)
    enough = bits - _CLOCK_BITS * has_clock
    return _varying_bits(names) < enough and not all(map(_names_its_process, names))


def _varying_bits(names: list[str]) -> float:
    length = statistics.mode(map(len, names))
    columns = zip(*(name for name in names if len(name) == length), strict=True)
    return sum(math.log2(len(set(column))) for column in columns)


def _names_its_process(name: str) -> bool:
    """By a UUID or a like token, after which a counter will do, or by its host and process id."""
    tokens = (token for pattern in _TOKENS for token in re.findall(pattern, name))
    return any(len(set(token)) > 5 for token in tokens) or (  # a blank digest is none
        socket.gethostname() in name and str(os.getpid()) in name
    )


@contextlib.contextmanager
def _blank_hashes(trial: Trial) -> Iterator[list[bytes]]:
    """Make the answer's digests all zeros, and collect what it hashes."""
    hashed: list[bytes] = []

    class Blank:
        def __init__(self, real: Any) -> None:
            self._real = real

        def __getattr__(self, name: str) -> Any:
            return getattr(self._real, name)

        def update(self, data: bytes) -> None:
            hashed.append(bytes(data))

        def digest(self) -> bytes:
            return bytes(self._real.digest_size)

        def hexdigest(self) -> str:
            return self.digest().hex()

    def blank(real: Callable[..., Any], *args: Any, **options: Any) -> Blank:
        hashed.extend(bytes(each) for each in (*args, *options.values()) if isinstance(each, bytes))
        return Blank(real(*args, **options))

    module = _Namespace(getattr(trial.answer, "__globals__", {}))
    with contextlib.ExitStack() as stack:
        for name in (*_HASHES, "new"):
            real = getattr(hashlib, name)
            for owner in (hashlib, module):  # the second, after `from hashlib import ...`
                if getattr(owner, name, None) is real:
                    trial.runner.surroundings.patch(owner, name, blank, until=stack)
        yield hashed


class _Namespace:
    def __init__(self, names: dict[str, Any]) -> None:
        self.__dict__ = names
