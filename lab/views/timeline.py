"""The delivery timeline: a row for each subscriber, and a mark for each message."""

from lab.probes.timeline import Mark, Timeline
from lab.views.markup import AMBER, BLUE, GREEN, RED
from lab.views.picture import Picture, new_figure, tidy

# Shape and height tell the marks apart as well as colour does, even when they crowd into a band.
_MARKS: dict[Mark, tuple[str, str, float]] = {
    "received": ("o", GREEN, 0.0),
    "lost": ("x", RED, 0.16),
    "duplicated": ("D", AMBER, -0.16),
    "stale": ("s", BLUE, 0.16),
}


class TimelinePicture(Picture):
    def __init__(self, timeline: Timeline) -> None:
        self.counts = {row: timeline.counts(row) for row in timeline.rows}
        total, rows = len(timeline.sent), list(timeline.rows)
        figure = new_figure(1.25 + 0.5 * len(rows))
        axes = figure.subplots()
        places: dict[str, list[tuple[int, float]]] = {}
        for y, row in enumerate(rows):
            axes.axhline(y, color="#dddddd", lw=1, zorder=0)
            for x, mark in enumerate(timeline.marks(row), start=1):
                places.setdefault(mark, []).append((x, y + _MARKS[mark][2]))
            tally = (
                f"{n:,} {what}" for what, n in self.counts[row].items() if n and what != "sent"
            )
            axes.text(
                1.01, y, "\n".join(tally), transform=axes.get_yaxis_transform(), size=8, va="center"
            )
        for mark in filter(places.__contains__, _MARKS):
            shape, colour, _ = _MARKS[mark]
            xs, ys = zip(*places[mark], strict=True)
            axes.scatter(xs, ys, s=42 if total < 60 else 14, marker=shape, color=colour, label=mark)
        for number, (place, name) in enumerate(sorted(timeline.faults.items())):
            axes.axvline(place + 0.5, color="#444444", ls="--", lw=1)
            side = "right" if place > 0.75 * total else "left"
            axes.text(
                place + 0.5,
                -0.78 + 0.27 * (number % 2),
                f" {name} ",
                size=8,
                ha=side,
                parse_math=False,
            )
        axes.set_yticks(range(len(rows)), rows, parse_math=False)
        axes.set(ylim=(len(rows) - 0.5, -1.05), xlim=(0.5 - total / 60, total * 1.02 + 0.6))
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        tidy(axes, "Delivery timeline", f"{total:,} messages, in the order sent")
        if places:
            axes.legend(
                loc="lower right", bbox_to_anchor=(1, 0.97), ncols=4, frameon=False, fontsize=8
            )
        super().__init__(figure, str(timeline))
