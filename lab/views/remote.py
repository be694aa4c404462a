"""The lab's own widgets. What each shows is synced, so it survives a reload."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import anywidget
import traitlets


def _beside(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


class Remote(anywidget.AnyWidget):
    """Calls `obey` with each request from the page, in order, even while a cell is running.

    A widget's messages wait for the running cell. But ipykernel first shows each one to its comm,
    on another thread, to ask where it should go, and the request is taken then. In a kernel that
    does not ask, it is taken on delivery, and until then the page shows it as waiting.
    """

    def __init__(self, obey: Callable[[dict[str, str]], object], **traits: Any) -> None:
        super().__init__(**traits)
        self._obey, self._in_order = obey, ThreadPoolExecutor(1, "lab: widget")
        self._tickets, self._taking = set[str](), threading.Lock()
        self.on_msg(lambda _, request, __: self._take(request))
        self.comm._reply_subshell_for = self._overhear

    def _overhear(self, data: dict[str, Any], subshell: str | None) -> str | None:
        if data.get("method") == "custom":
            self._take(data["content"])
        return subshell

    def _take(self, request: dict[str, str]) -> None:
        with self._taking:
            if "action" in request and request["ticket"] not in self._tickets:
                self._tickets.add(request["ticket"])
                self._in_order.submit(self._carry_out, request)

    def _carry_out(self, request: dict[str, str]) -> None:
        # The page is told a moment later, so that a quick result does not queue behind the news.
        threading.Timer(0.05, self.send, [{"taken": request["ticket"]}]).start()
        self._obey(request)


class Terminal(Remote):
    _esm, _css = _beside("terminal.js"), _beside("terminal.css")

    title = traitlets.Unicode().tag(sync=True)
    chat = traitlets.Bool().tag(sync=True)  # a chat window has no use for the console's controls
    screen = traitlets.Dict().tag(sync=True)


class CardWidget(Remote):
    _esm, _css = _beside("card.js"), _beside("card.css")

    value = traitlets.Unicode().tag(sync=True)


class Labels(anywidget.AnyWidget):
    _esm = _beside("labels.js")
