"""Polling against push, with a slider for the interval."""

import html
from typing import Any

from lab.errors import LabError
from lab.instruments.polling import Measurement, race
from lab.servers.server import Server
from lab.views.base import LiveView, control_row
from lab.views.charts import Panel, bar_chart
from lab.views.markup import AMBER, GREEN, counted
from lab.views.picture import Picture

INTERVALS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_FIRST_INTERVALS = (0.01, 0.1, 0.5)


class PollingRace(LiveView):
    """`push` is the subscriber's measurement, and `polls` the pollers', quickest first."""

    def __init__(self, server: Server) -> None:
        if not isinstance(server, Server):
            raise LabError(f"polling() takes what lab.server() gave, not {type(server).__name__}.")
        self._server = server
        self._intervals = set(_FIRST_INTERVALS)
        self._measure()

    def __repr__(self) -> str:
        return "\n".join(
            f"{_label(each):>13}: {each.delay * 1000:6.1f} ms late, "
            + counted(each.wasted, "wasted request")
            for each in (*self.polls, self.push)
        )

    def static(self) -> dict[str, Any]:
        return self._picture.static()

    def make_widget(self) -> Any:
        import ipywidgets

        slider = ipywidgets.SelectionSlider(
            options=[(f"{interval * 1000:g} ms", interval) for interval in INTERVALS],
            value=0.1,
            description="Ask every",
            continuous_update=False,
            style={"description_width": "initial"},
        )
        status, image = ipywidgets.HTML(), ipywidgets.HTML(self._picture.page())

        def measure(change: Any) -> None:
            status.value = "Measuring…"
            self._intervals.add(change.new)
            try:
                self._measure()
            except (LabError, OSError) as error:
                status.value = html.escape(str(error))
                return
            image.value, status.value = self._picture.page(), ""

        slider.observe(measure, "value")
        return ipywidgets.VBox([control_row(slider, status), image])

    def _measure(self) -> None:
        """Every bar comes from one race, so that all of them met the same load."""
        self.push, *self.polls = race(self._server, sorted(self._intervals))
        self._picture = self._draw()

    def _draw(self) -> Picture:
        runs = [*self.polls, self.push]
        labels, colours = [*map(_label, runs)], [AMBER] * len(self.polls) + [GREEN]
        delays = [(run.delay * 1000, f"{run.delay * 1000:.1f}") for run in runs]
        wasted = [(run.wasted, f"{run.wasted:,}") for run in runs]
        panels = [
            Panel("How late an order was noticed", delays, "mean of six orders, in milliseconds"),
            Panel("Requests that found nothing new", wasted, "requests"),
        ]
        return Picture(bar_chart(labels, colours, panels), repr(self))


def _label(run: Measurement) -> str:
    return "push" if run.interval is None else f"every {run.interval * 1000:g} ms"
