"""The console as a terminal in the notebook."""

import functools
from collections.abc import Mapping
from typing import Any

from lab.errors import LabError
from lab.instruments.console import Console, Entry
from lab.resp.printed import on_the_wire
from lab.views.base import LiveView, keep_painted
from lab.views.markup import BLUE, GREY, card, clipped, code

ROWS = 100
ROW_LIMIT = 8000


class ConsoleView(Console, LiveView):
    """One connection. `send` a line from Python, or display it and type."""

    _rendered: Mapping[Entry, list[str]] = {}

    def rows(self) -> list[list[str]]:
        """The latest entries, each as its kind, its text, and its bytes made visible."""
        entries, dropped = self.transcript()
        self._rendered = rendered = {
            entry: self._rendered.get(entry) or self._render(entry) for entry in entries[-ROWS:]
        }
        rows = list(rendered.values())
        if left_out := dropped + len(entries) - len(rows):
            note = f"({left_out:,} earlier entries are not shown)"
            rows.insert(0, ["note", note, note])
        return rows

    def __repr__(self) -> str:
        return "\n".join([f"{self.name} ({self.status()})", *(text for _, text, _ in self.rows())])

    def static(self) -> dict[str, Any]:
        lines = "".join(
            f'<div style="padding-left:6px;border-left:3px solid '
            f'{BLUE if kind == "push" else "transparent"}">{code(text)}</div>'
            for kind, text, _ in self.rows()
        )
        return {"text/html": card(f"{self.name} ({self.status()})", lines, GREY)}

    def make_widget(self) -> Any:
        from lab.views.remote import Terminal

        terminal = Terminal(self._obey, title=self.name)
        keep_painted(functools.partial(self._paint, terminal), self.changed, lambda: self.closed)
        return terminal

    def _paint(self, terminal: Any) -> None:
        self.wait_for_reply(0.02)  # so that one paint shows a command and its reply
        terminal.screen = {"status": self.status(), "rows": self.rows(), "closed": self.closed}

    def _obey(self, request: dict[str, str]) -> None:
        try:
            if request["action"] == "send":
                # A short wait keeps quick typing in order, yet lets a command block.
                self.send(request["line"], timeout=0.5)
            elif request["action"] == "login":
                self.login()
            else:
                self.reconnect()
        except (LabError, OSError) as error:
            self.note(str(error))

    def _render(self, entry: Entry) -> list[str]:
        text = f"> {entry.content}" if entry.kind == "sent" else str(entry.content)
        wire = on_the_wire(entry.raw) or text
        hidden = (form.replace(self.server.password, "<password>") for form in (text, wire))
        return [entry.kind, *(clipped(form, ROW_LIMIT) for form in hidden)]
