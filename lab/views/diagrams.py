"""Diagrams of who is connected to whom."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from lab.errors import LabError
from lab.instruments.recorder import Recorder
from lab.views.canvas import BOLD, PLAIN, WIDTH, Canvas, Font, Point, box_size
from lab.views.markup import AMBER, BLUE, GREEN, GREY, counted, readable
from lab.views.picture import Picture

_MOST_SERVICES = 20
_MOST_ROWS = 20


def wiring(services: Sequence[str]) -> Picture:
    """The links that `services` need to reach one another: directly, and through a broker."""
    if not 1 <= len(services) <= _MOST_SERVICES:
        raise LabError(f"wiring() draws from 1 to {_MOST_SERVICES} services, not {len(services)}.")
    for service in services:
        if not (isinstance(service, str) and service.strip()):
            raise LabError(f'Give each service a name, as in wiring("a", "b"), not {service!r}.')
    names, count = [PLAIN.fit(service, 200) for service in services], len(services)
    widest, pairs = box_size("\n".join(names))[0], math.comb(count, 2)
    width = WIDTH / 2 if widest <= 110 else WIDTH  # long names need the whole width for each
    height = 70 + max(220, 15 * count)
    corners = (0, 0), (width, 0) if width < WIDTH else (0, height)
    canvas = Canvas(corners[1][1] + height)
    for (left, top), brokered in zip(corners, (False, True), strict=True):
        hub = left + width / 2, top + height / 2 + 14
        places = _ring(
            count, hub, min(width - widest - 24, 2.5 * widest + 100) / 2, height / 2 - 35
        )
        links = [(it, hub) for it in places] if brokered else [*itertools.combinations(places, 2)]
        canvas.lines(links, GREY, 1.3)
        for name, place in zip(names, places, strict=True):
            canvas.box(*place, name, BLUE)
        title = "Through a broker" if brokered else "Each to each"
        canvas.text(hub[0], top + 13, f"{title}: {counted(len(links), 'link')}", BOLD, "m")
    canvas.box(*hub, "broker", GREEN, Font(12, bold=True))
    direct = counted(pairs, "direct link")
    return Picture(canvas, f"{counted(count, 'service')}: {direct}, or {count} to a broker.")


def _ring(count: int, centre: Point, across: float, down: float) -> list[Point]:
    """Clockwise round an ellipse, in even steps of height, so that wide boxes keep apart."""
    heights = (4 * min(n, count - n) / count - 1 for n in range(count))
    return [
        (
            centre[0] + math.copysign(across * math.sqrt(1 - y * y), count / 2 - n),
            centre[1] + down * y,
        )
        for n, y in enumerate(heights)
    ]


def deliveries(panes: Mapping[str, Recorder]) -> Picture:
    """Each message's path: from a channel, by a subscription, to a subscriber."""
    if not panes or not all(isinstance(pane, Recorder) for pane in panes.values()):
        raise LabError("deliveries() takes panes from lab.watch(), as in deliveries(pager=pager).")
    paths: list[tuple[str, tuple[str, str], str]] = []
    for name, pane in panes.items():
        pane.catch_up()
        for message in pane.messages:
            classic = ("SUBSCRIBE", message.channel) in pane.subscriptions
            exact = "SUBSCRIBE" if classic else "SSUBSCRIBE"
            by = exact if message.pattern is None else "PSUBSCRIBE"
            matched = readable(message.channel if message.pattern is None else message.pattern)
            paths.append((readable(message.channel), (name, f"{by} {matched}"), name))
    distinct = list(dict.fromkeys(paths))
    paths = distinct[:_MOST_ROWS]
    channels = list(dict.fromkeys(path[0] for path in paths))
    matches = list(dict.fromkeys(path[1] for path in paths))
    copies = {name: pane.received for name, pane in panes.items()}
    notes = (
        [f"{counted(more, 'more path')} not drawn."] if (more := len(distinct[_MOST_ROWS:])) else []
    )
    if forgotten := sum(pane.received - len(pane.messages) for pane in panes.values()):
        notes.append(f"{counted(forgotten, 'earlier message')} counted, but not traced.")
    columns: list[tuple[str, str, dict[Any, str]]] = [
        ("Published on", GREEN, {it: PLAIN.fit(it, 190) for it in channels}),
        ("Matched by", AMBER, {it: PLAIN.fit(it[1], 270) for it in matches}),
        ("Copies received", BLUE, {it: f"{PLAIN.fit(it, 130)}: {copies[it]}" for it in panes}),
    ]
    canvas = _flow(columns, paths, " ".join(notes))
    totals = ", ".join(f"{name} {copies[name]}" for name in panes)
    return Picture(canvas, " ".join([f"Copies received: {totals}.", *notes]))


def _flow(
    columns: Sequence[tuple[str, str, dict[Any, str]]], paths: Sequence[Sequence[Any]], note: str
) -> Canvas:
    """Each column is a title, a colour and its boxes' texts. A path names one box in each."""
    height = 46 * max(len(boxes) for _, _, boxes in columns)
    canvas = Canvas(40 + height + 20 * bool(note))
    widths = [PLAIN.width(*boxes.values()) + 12 for _, _, boxes in columns]
    rooms = [max(width, 124) for width in widths]
    gap = (WIDTH - sum(rooms)) / len(columns)
    xs = [gap * (n + 0.5) + sum(rooms[:n]) + room / 2 for n, room in enumerate(rooms)]
    ys = [
        {key: 32 + height * (row + 0.5) / len(boxes) for row, key in enumerate(boxes)}
        for _, _, boxes in columns
    ]
    lines = (
        [
            (xs[n] + side * widths[n], ys[n][key])
            for n, key in enumerate(path)
            for side in (-0.5, 0.5)
        ]
        for path in paths
    )
    canvas.lines(([(xs[0], it[0][1]), *it[1:-1], (xs[-1], it[-1][1])] for it in lines), GREY)
    for x, heights, (title, colour, boxes) in zip(xs, ys, columns, strict=True):
        canvas.text(x, 15, title, BOLD, "m")
        for key, text in boxes.items():
            canvas.box(x, heights[key], text, colour)
    canvas.text(WIDTH / 2, 46 + height, note, PLAIN, "m")
    return canvas
