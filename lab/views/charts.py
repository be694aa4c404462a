"""Bar charts for a lesson's own measurements."""

import contextlib
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lab.views.arguments import named, refusal
from lab.views.axes import FOOT, Axes
from lab.views.canvas import BOLD, SMALL, WIDTH, Canvas
from lab.views.markup import BLUE
from lab.views.picture import Picture

MOST_PANELS, MOST_BARS = 4, 50
_ROW, _GAP = 31, 14


class Panel(NamedTuple):
    """Each bar is a length and its text. A panel that has a `unit` shows its scale."""

    title: str
    bars: Sequence[tuple[float, str]]
    unit: str = ""


def bars(panels: Mapping[str, Mapping[str, float]]) -> Picture:
    """A panel for each title, side by side. They share their labels, and each has its own scale."""
    measured = {
        title: {label: _number(value) for label, value in named(values, "bars", MOST_BARS).items()}
        for title, values in named(panels, "panels", MOST_PANELS).items()
    }
    labels = list(dict.fromkeys(label for values in measured.values() for label in values))
    drawn, lines = [], []
    for title, values in measured.items():
        scale = max(map(abs, values.values())) or 1
        sizes = [values.get(label, 0) / scale for label in labels]
        texts = [_text(values[label]) if label in values else "no value" for label in labels]
        drawn.append(Panel(title, list(zip(sizes, texts, strict=True))))
        lines.append(f"{title}: " + ", ".join(map(" ".join, zip(labels, texts, strict=True))))
    return Picture(bar_chart(labels, [BLUE] * len(labels), drawn), "\n".join(lines))


def bar_chart(labels: Sequence[str], colours: Sequence[str], panels: Sequence[Panel]) -> Canvas:
    labels = [SMALL.fit(label, 260 if len(panels) < 3 else 180) for label in labels]
    margin = SMALL.width(*labels) + 14
    room = (WIDTH - margin) / len(panels) - _GAP
    titles = [_wrapped(panel.title, room) for panel in panels]
    top = 12 + BOLD.line * max(map(len, titles))
    bottom = top + _ROW * len(labels) + 8
    canvas = Canvas(bottom + (FOOT if any(panel.unit for panel in panels) else 6))
    ys = [top + 4 + _ROW * (row + 0.5) for row in range(len(labels))]
    for number, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        left = margin + number * (room + _GAP)
        canvas.text(left, top - 6 - BOLD.line * len(title) / 2, "\n".join(title), BOLD)
        axes = Axes(canvas, left, top, left + room, bottom, _span(panel, room))
        for y, colour, (size, text) in zip(ys, colours, panel.bars, strict=True):
            start, end = sorted((axes.x(0), axes.x(size)))
            end = max(end, start + 1.5 * bool(size))  # the least bar still shows
            canvas.rectangle(start, y - 0.4 * _ROW, end, y + 0.4 * _ROW, colour)
            canvas.text(end + 5, y, text)
        axes.left_edge([(y, "" if number else it) for y, it in zip(ys, labels, strict=True)])
        if panel.unit:
            axes.bottom_scale(panel.unit, whole=axes.across[1] > 1)
    return canvas


def _span(panel: Panel, room: float) -> tuple[float, float]:
    """From zero, or the lowest value, to where the text after the longest bar ends."""
    sizes, texts = zip(*panel.bars, strict=True)
    low, high = min(0, *sizes), max(0, *sizes)
    return low, low + (high - low or 1) * room / max(10, room - SMALL.width(*texts) - 6)


def _wrapped(title: str, room: float) -> list[str]:
    """In up to three lines, the fewest that fit."""
    for letters in range(min(len(title), int(room / 5)), 3, -1):
        if (
            BOLD.width(
                *(lines := textwrap.wrap(title[:500], letters, max_lines=3, placeholder="…"))
            )
            <= room
        ):
            return lines or [""]
    return [BOLD.fit(title, room)]


def _number(value: Any) -> float:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(value):
            return float(value)
    raise refusal("The length of a bar is a finite number", value)


def _text(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"
