"""Checkboxes that build notify-keyspace-events, beside a console and a live feed."""

import html
from typing import Any

from lab.errors import LabError
from lab.probes.link import Link
from lab.probes.recorder import subscriptions
from lab.views.base import LiveView, SideBySide
from lab.views.markup import code
from lab.views.pane import Pane
from lab.views.server import NotebookServer

_FLAGS = {
    "K": "keyspace channels",
    "E": "keyevent channels",
    "g": "DEL, EXPIRE",
    "$": "strings",
    "l": "lists",
    "h": "hashes",
    "x": "expired",
    "e": "evicted",
    "n": "new keys",
    "m": "missed reads",
}


class KeyEvents(LiveView):
    def __init__(self, server: NotebookServer, flags: str) -> None:
        self._server, self._flags = server, flags
        self._configure(flags)
        self.feed = Pane(server, subscriptions(patterns="__key*"), "feed")
        self.console = server.console(name="shop")
        self._both = SideBySide([self.console, self.feed])

    def __repr__(self) -> str:
        self.feed.catch_up()
        return repr(self._both)

    def static(self) -> dict[str, Any]:
        return self._both.static()

    def make_widget(self) -> Any:
        import ipywidgets

        boxes = {
            flag: ipywidgets.Checkbox(
                flag in self._flags,
                description=f"{flag}: {meaning}",
                indent=False,
                layout={"width": "165px"},
            )
            for flag, meaning in _FLAGS.items()
        }
        command = ipywidgets.HTML()

        def configure(_: object = None) -> None:
            flags = "".join(flag for flag, box in boxes.items() if box.value)
            try:
                self._configure(flags)
                command.value = code(f'CONFIG SET notify-keyspace-events "{flags}"')
            except (LabError, OSError) as error:
                command.value = html.escape(str(error))

        for box in boxes.values():
            box.observe(configure, "value")
        configure()
        row = ipywidgets.HBox(list(boxes.values()), layout={"flex_flow": "wrap"})
        return ipywidgets.VBox([row, command, self._both.widget])

    def _configure(self, flags: str) -> None:
        with Link(self._server) as link:
            link.call("CONFIG", "SET", "notify-keyspace-events", flags)
