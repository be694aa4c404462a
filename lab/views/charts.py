"""Bar charts for a lesson's own measurements."""

from collections.abc import Mapping

from lab.views.markup import BLUE
from lab.views.picture import Picture, new_figure, tidy


def bars(panels: Mapping[str, Mapping[str, float]]) -> Picture:
    """A panel for each title, side by side. All of them have the first one's labels."""
    labels = list(next(iter(panels.values())))
    figure = new_figure(0.7 + 0.32 * len(labels))
    row, lines = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], []
    for axes, (title, values) in zip(row, panels.items(), strict=True):
        sizes = [values.get(label, 0) for label in labels]
        texts = [f"{size:,.0f}" if size >= 100 else f"{size:.3g}" for size in sizes]
        axes.bar_label(axes.barh(range(len(labels)), sizes, color=BLUE), texts, padding=3, size=8)
        axes.set_yticks(range(len(labels)), labels, parse_math=False)
        axes.set(xlim=(0, max(sizes) * 1.25 or 1), xticks=[])
        tidy(axes, title)
        axes.spines["bottom"].set_visible(False)
        lines.append(f"{title}: " + ", ".join(map(" ".join, zip(labels, texts, strict=True))))
    row[0].invert_yaxis()
    return Picture(figure, "\n".join(lines))
