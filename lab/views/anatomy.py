"""Frames laid side by side, each line of bytes beside its meaning."""

import html
from collections.abc import Iterator, Mapping
from typing import Any

from lab.errors import LabError
from lab.instruments.console import Reply
from lab.resp.frames import Frame
from lab.resp.printed import escaped
from lab.views.base import View
from lab.views.markup import BLUE, GREY, card, clipped, code, columns, counted, table

_AGGREGATES = {"*": "array", ">": "push", "~": "set", "%": "map"}
_SCALARS = {"+": "simple string", "-": "error", ":": "integer", ",": "double", "#": "boolean"}


class Anatomy(View):
    def __init__(self, replies: Mapping[str, Reply]) -> None:
        if not replies or not all(isinstance(reply, Reply) for reply in replies.values()):
            raise LabError('frames() takes replies, as in frames(pong=console.send("PING")).')
        self._lines = {
            name: [line for frame in reply.frames for line in _lines(frame)] or [("", reply.note)]
            for name, reply in replies.items()
        }

    def __repr__(self) -> str:
        return "\n\n".join(
            "\n".join([name, *(f"  {data:23} {meaning}" for data, meaning in lines)])
            for name, lines in self._lines.items()
        )

    def static(self) -> dict[str, Any]:
        cards = []
        for name, ((head, kind), *rest) in self._lines.items():
            first = f'<b style="border:2px solid {BLUE};padding:0 3px">{code(head[:1])}</b>'
            rows = [(first + code(head[1:]), f"<b>{html.escape(kind)}</b>")]
            rows += [(code(data), html.escape(meaning)) for data, meaning in rest]
            colour = BLUE if head.startswith(">") else GREY
            cards.append(card(name, table(("Bytes", "Meaning"), rows), colour))
        return {"text/html": columns(cards)}


def _lines(frame: Frame) -> Iterator[tuple[str, str]]:
    if isinstance(frame.body, tuple):
        head = frame.raw[: frame.raw.index(b"\n") + 1]
        yield escaped(head), f"{_AGGREGATES[frame.kind]} of {int(head[1:])}"
        for item in frame.body:
            yield from _lines(item)
        return
    if frame.body is None:
        meaning = "nil"
    else:
        meaning = _SCALARS.get(frame.kind) or f"string of {counted(len(frame.body), 'byte')}"
    yield clipped(escaped(frame.raw), 200), meaning
