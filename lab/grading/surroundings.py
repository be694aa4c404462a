"""While a check runs, keeps an answer's threads from flooding, ending or pausing the notebook."""

import builtins
import contextlib
import logging
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from lab.grading.own_code import is_learners

MOST_OUTPUT = 10_000  # characters
# These would log every fault that a check injects. The notebook tests silence "", which is all.
silenced = {"redis", "websockets", "asyncio", "psycopg"}


class Refused(BaseException):
    """The answer made a call that a check cannot allow. `except Exception` does not stop it."""


class Surroundings(contextlib.ExitStack):
    """`is_answer` says whether the calling thread is the answer's. All others see no change."""

    def __init__(
        self, is_answer: Callable[[], bool], on_refusal: Callable[[Refused], object]
    ) -> None:
        super().__init__()
        self.printed, self.complained = 0, False
        self.never_awaited = ""  # the place of the first call that lacked its `await`
        self._is_answer, self._on_refusal = is_answer, on_refusal
        shell = (ipython := sys.modules.get("IPython")) and ipython.get_ipython()
        for owner, name in (
            (builtins, "exit"),
            (builtins, "quit"),
            (os, "_exit"),
            (shell, "ask_exit"),
        ):
            self.patch(owner, name, self._exit)
        self.patch(builtins, "input", self._input)
        self.patch(warnings, "_warn_unawaited_coroutine", self._not_awaited)
        for stream in {id(each): each for each in (sys.stdout, sys.stderr)}.values():
            self.patch(stream, "write", self._write)
        for logger in map(logging.getLogger, silenced):
            self.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)

    def patch(
        self,
        owner: object,
        name: str,
        instead: Callable[..., Any],
        until: contextlib.ExitStack | None = None,
    ) -> None:
        """In the answer's threads, call `instead` with the original and its arguments.

        It lasts to the end of the check, or `until` that stack closes.
        """
        if (original := getattr(owner, name, None)) is None:
            return

        def choose(*args: Any, **options: Any) -> Any:
            if self._is_answer():
                return instead(original, *args, **options)
            return original(*args, **options)

        if name in vars(owner):
            (until or self).callback(setattr, owner, name, original)
        else:
            (until or self).callback(delattr, owner, name)
        setattr(owner, name, choose)

    def about_output(self) -> str:
        if self.printed > MOST_OUTPUT:
            return f"Your code printed {self.printed:,} characters. Only the first {MOST_OUTPUT:,} are shown."
        return "The lines above are what your code logged during the check." * self.complained

    def _write(self, write: Callable[[str], int], text: str) -> int:
        room, self.printed = MOST_OUTPUT - self.printed, self.printed + len(text)
        self.complained |= getattr(write, "__self__", None) is sys.stderr
        if room > 0:
            write(text[:room])
        return len(text)

    def _exit(self, *_: object, **__: object) -> NoReturn:
        self._refuse("`exit()` would end the whole program. To leave a function, use `return`.")

    def _input(self, *_: object) -> NoReturn:
        self._refuse("`input()` waits for a person, and nobody can answer during a check.")

    def _refuse(self, why: str) -> NoReturn:
        self._on_refusal(refusal := Refused(why))  # in case the answer swallows it
        raise refusal

    def _not_awaited(self, _: object, coroutine: Any) -> None:
        frame = sys._getframe(2)
        if not self.never_awaited and is_learners(frame.f_code.co_filename):
            self.never_awaited = f"line {frame.f_lineno}, in `{frame.f_code.co_name}`"
