"""The part of a canvas that a chart fills, with its scales and the numbers along its edges."""

import math
from dataclasses import dataclass

from lab.views.canvas import PLAIN, SMALL, Canvas, Point

FOOT = 42  # the room under a chart for its numbers and their label


@dataclass
class Axes:
    """`across` holds the values at the left and right edges, and `up` at the bottom and top."""

    canvas: Canvas
    left: float
    top: float
    right: float
    bottom: float
    across: tuple[float, float]
    up: tuple[float, float] = (0, 1)

    def x(self, value: float) -> float:
        low, high = self.across
        return self.left + (self.right - self.left) * (value - low) / (high - low)

    def y(self, value: float) -> float:
        low, high = self.up
        return self.bottom - (self.bottom - self.top) * (value - low) / (high - low)

    def at(self, x: float, y: float) -> Point:
        return self.x(x), self.y(y)

    def left_edge(self, labels: list[tuple[float, str]]) -> None:
        """Each label comes with its height on the canvas."""
        self.canvas.rule((self.left, self.top), (self.left, self.bottom))
        for y, label in labels:
            self.canvas.rule((self.left - 4, y), (self.left, y))
            self.canvas.text(self.left - 8, y, label, align="r")

    def left_scale(self) -> None:
        self.left_edge([(self.y(it), _number(it)) for it in _ticks(*self.up, most=7, whole=True)])

    def bottom_scale(
        self, label: str, whole: bool = False, within: tuple[float, float] | None = None
    ) -> None:
        low, high = within or self.across
        self.canvas.rule((self.left, self.bottom), (self.right, self.bottom))
        most = min(10, (self.right - self.left) / (SMALL.width(_number(round(high))) + 20))
        for value in _ticks(low, high, most, whole):
            self.canvas.rule((x := self.x(value), self.bottom), (x, self.bottom + 4))
            self.canvas.text(x, self.bottom + 14, _number(value), align="m")
        self.canvas.text((self.left + self.right) / 2, self.bottom + 31, label, PLAIN, "m")


def _ticks(low: float, high: float, most: float, whole: bool) -> list[float]:
    """Round numbers from `low` to `high`, which split it into at most `most` steps."""
    least = max((high - low) / most, 1 if whole else 1e-6)
    power = 10 ** math.floor(math.log10(least))
    step = next(power * n for n in (1, 2, 5, 10) if power * n >= least)
    return [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _number(value: float) -> str:
    return f"{value:,.10g}"
