"""Polling against push, with a slider for the interval."""

import html
from typing import Any

from lab.errors import LabError
from lab.probes.polling import Measurement, race
from lab.servers.server import Server
from lab.views.base import LiveView
from lab.views.markup import AMBER, GREEN
from lab.views.picture import Picture, new_figure, tidy

_FIRST_INTERVALS = (0.01, 0.1, 0.5)


class PollingRace(LiveView):
    """`push` is the subscriber's measurement, and `polls` the pollers', quickest first."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self.push, *self.polls = race(server, _FIRST_INTERVALS)
        self._picture = self._draw()

    def __repr__(self) -> str:
        return "\n".join(
            f"{_label(each):>13}: {each.delay * 1000:6.1f} ms late, {each.wasted:3} wasted requests"
            for each in (*self.polls, self.push)
        )

    def static(self) -> dict[str, Any]:
        return self._picture.static()

    def make_widget(self) -> Any:
        import ipywidgets

        slider = ipywidgets.SelectionSlider(
            options=[(f"{ms} ms", ms / 1000) for ms in (2, 5, 10, 20, 50, 100, 200, 500, 1000)],
            value=0.1,
            description="Ask every",
            continuous_update=False,
        )
        status, image = ipywidgets.HTML(), self._picture.as_widget()

        def measure(change: Any) -> None:
            status.value = "Measuring…"
            try:
                self.push, poll = race(self._server, [change.new])
            except (LabError, OSError) as error:
                status.value = html.escape(str(error))
                return
            others = [each for each in self.polls if each.interval != poll.interval]
            self.polls = sorted([*others, poll], key=lambda each: each.interval or 0)
            self._picture = self._draw()
            image.value, status.value = self._picture.png, ""

        slider.observe(measure, "value")
        return ipywidgets.VBox([ipywidgets.HBox([slider, status]), image])

    def _draw(self) -> Picture:
        runs = [*self.polls, self.push]
        labels, colours = [*map(_label, runs)], [AMBER] * len(self.polls) + [GREEN]
        figure = new_figure(0.9 + 0.35 * len(runs))
        late, waste = figure.subplots(1, 2, sharey=True)
        delays = late.barh(labels, [run.delay * 1000 for run in runs], color=colours)
        late.bar_label(delays, fmt="%.1f", padding=3, fontsize=8)
        wasted = waste.barh(labels, [run.wasted for run in runs], color=colours)
        waste.bar_label(wasted, padding=3, fontsize=8)
        tidy(late, "How late an order was noticed", "mean of six orders, in milliseconds")
        tidy(waste, "Requests that found nothing new", "requests")
        late.invert_yaxis()
        for axes in (late, waste):
            axes.margins(x=0.15)
        return Picture(figure, repr(self))


def _label(run: Measurement) -> str:
    return "push" if run.interval is None else f"every {run.interval * 1000:g} ms"
