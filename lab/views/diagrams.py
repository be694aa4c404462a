"""Diagrams of who is connected to whom."""

import itertools
import math
from collections.abc import Mapping, Sequence

from lab.errors import LabError
from lab.instruments.recorder import Recorder
from lab.views.markup import AMBER, BLUE, GREEN, GREY, counted, readable
from lab.views.picture import Picture, box, new_figure

_MOST_SERVICES = 20
_MOST_ROWS = 20


def wiring(services: Sequence[str]) -> Picture:
    """The links that `services` need to reach one another: directly, and through a broker."""
    if not 1 <= len(services) <= _MOST_SERVICES:
        raise LabError(f"wiring() draws from 1 to {_MOST_SERVICES} services, not {len(services)}.")
    for service in services:
        if not (isinstance(service, str) and service.strip()):
            raise LabError(f'Give each service a name, as in wiring("a", "b"), not {service!r}.')
    turns = (math.tau * index / len(services) for index in range(len(services)))
    places = [(math.sin(turn), math.cos(turn)) for turn in turns]
    pairs = list(itertools.combinations(places, 2))
    spokes = [(place, (0.0, 0.0)) for place in places]
    figure = new_figure(3.2)
    mesh, hub = figure.subplots(1, 2)
    for axes, links, title in (mesh, pairs, "Each to each"), (hub, spokes, "Through a broker"):
        for start, end in links:
            axes.plot(*zip(start, end, strict=True), color=GREY, lw=1)
        for service, place in zip(services, places, strict=True):
            box(axes, *place, _short(service), BLUE, in_layout=False)
        axes.set_title(f"{title}: {counted(len(links), 'link')}", fontsize=10, fontweight="bold")
        axes.set(xlim=(-1.4, 1.4), ylim=(-1.2, 1.2))
        axes.axis("off")
    box(hub, 0, 0, "broker", GREEN, fontweight="bold")
    direct = counted(len(pairs), "direct link")
    caption = f"{counted(len(services), 'service')}: {direct}, or {len(spokes)} to a broker."
    return Picture(figure, caption)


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
            matched = readable(message.channel if message.pattern is None else message.pattern, 30)
            paths.append((readable(message.channel, 30), (name, f"{by} {matched}"), name))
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

    def height(item: object, column: Sequence[object]) -> float:
        return -(column.index(item) + 0.5) / len(column)

    figure = new_figure(0.7 + 0.5 * max(len(channels), len(matches), len(panes)))
    axes = figure.subplots()
    for channel, match, name in paths:
        middle = height(match, matches)
        levels = (height(channel, channels), middle, middle, height(name, list(panes)))
        axes.plot((0.2, 0.72, 1.38, 1.8), levels, color=GREY, lw=1.2)
    for channel in channels:
        box(axes, 0.2, height(channel, channels), channel, GREEN, ha="right")
    for match in matches:
        box(axes, 1.05, height(match, matches), match[1], AMBER)
    for name in panes:
        box(
            axes, 1.8, height(name, list(panes)), f"{_short(name)}: {copies[name]}", BLUE, ha="left"
        )
    for x, title in (0, "Published on"), (1.05, "Matched by"), (2.0, "Copies received"):
        axes.text(x, 0.04, title, ha="center", fontsize=10, fontweight="bold")
    axes.set(xlim=(-0.35, 2.35), ylim=(-1, 0.15))
    axes.axis("off")
    if notes:
        figure.supxlabel(" ".join(notes), fontsize=9)
    totals = ", ".join(f"{name} {copies[name]}" for name in panes)
    return Picture(figure, " ".join([f"Copies received: {totals}.", *notes]))


def _short(name: str) -> str:
    return name if len(name) <= 24 else f"{name[:23]}…"
