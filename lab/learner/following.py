"""Cards that show the learner's progress, and are drawn again whenever any kernel changes it."""

import functools
import threading
import time
from collections import deque
from typing import Any

from lab.files import version
from lab.learner import progress
from lab.views.card import Card
from lab.waiting import in_background

_LOOK_EVERY = 0.5
_displayed = deque[Card](
    maxlen=200
)  # each run of a cell makes another, and the oldest are long gone


class Following(Card):
    def make_widget(self) -> Any:
        _start_following()
        widget = super().make_widget()
        _displayed.append(self)
        return widget


@functools.cache
def _start_following() -> threading.Thread:
    def follow(shown: object) -> None:
        while True:
            changed_here = progress.changed.wait(_LOOK_EVERY)
            time.sleep(0.05)  # the card that was clicked is drawn first
            progress.changed.clear()
            if shown != (shown := version(progress.path())) or changed_here:
                for card in list(_displayed)[::-1]:
                    card.repaint()

    return in_background("cards", follow, version(progress.path()))
