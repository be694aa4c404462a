"""The terminal widget. Its whole screen is one synced trait, so it survives a page reload."""

from pathlib import Path

import anywidget
import traitlets

_HERE = Path(__file__).parent


class Terminal(anywidget.AnyWidget):
    _esm = (_HERE / "terminal.js").read_text(encoding="utf-8")
    _css = (_HERE / "terminal.css").read_text(encoding="utf-8")

    title = traitlets.Unicode().tag(sync=True)
    chat = traitlets.Bool().tag(sync=True)  # a chat window has no use for the console's controls
    screen = traitlets.Dict().tag(sync=True)
