"""Bar charts for a lesson's own measurements."""

import contextlib
import math
import textwrap
from collections.abc import Mapping
from typing import Any

from lab.views.arguments import axis_label, named, refusal
from lab.views.markup import BLUE
from lab.views.picture import Picture, new_figure, tidy

MOST_PANELS, MOST_BARS = 4, 50


def bars(panels: Mapping[str, Mapping[str, float]]) -> Picture:
    """A panel for each title, side by side. They share their labels, and each has its own scale."""
    measured = {
        title: {label: _number(value) for label, value in named(values, "bars", MOST_BARS).items()}
        for title, values in named(panels, "panels", MOST_PANELS).items()
    }
    labels = list(dict.fromkeys(label for values in measured.values() for label in values))
    titles = [textwrap.wrap(title, 68 // len(measured), max_lines=3) for title in measured]
    figure = new_figure(0.55 + 0.15 * max(1, *map(len, titles)) + 0.32 * len(labels))
    row, lines = figure.subplots(1, len(measured), sharey=True, squeeze=False)[0], []
    for axes, wrapped, (title, values) in zip(row, titles, measured.items(), strict=True):
        scale = max(map(abs, values.values())) or 1
        sizes = [values.get(label, 0) / scale for label in labels]
        texts = [_text(values[label]) if label in values else "no value" for label in labels]
        axes.bar_label(axes.barh(range(len(labels)), sizes, color=BLUE), texts, padding=3, size=8)
        axes.set_yticks(range(len(labels)), list(map(axis_label, labels)), parse_math=False)
        axes.set(xlim=(min(sizes) - 0.3 if min(sizes) < 0 else 0, 1.25), xticks=[])
        tidy(axes, "\n".join(wrapped))
        axes.spines["bottom"].set_visible(False)
        lines.append(f"{title}: " + ", ".join(map(" ".join, zip(labels, texts, strict=True))))
    row[0].invert_yaxis()
    return Picture(figure, "\n".join(lines))


def _number(value: Any) -> float:
    with contextlib.suppress(TypeError, OverflowError):
        if math.isfinite(value):
            return float(value)
    raise refusal("The length of a bar is a finite number", value)


def _text(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"
