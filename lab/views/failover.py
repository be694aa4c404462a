"""A failover as a card: buttons that set one off, the live drawing, and its steps to go back to."""

import base64
import html
import threading
from collections.abc import Sequence
from typing import Any

from lab.errors import LabError
from lab.instruments import failover
from lab.instruments.failover import CHECKOUT, FAULTS, HABITS, Moment, Take
from lab.views import trouble
from lab.views.base import Html, View
from lab.views.card import Card, button
from lab.views.failover_drawing import drawing
from lab.views.markup import AMBER, GREEN, RED, card, strong
from lab.waiting import in_background

_BUTTONS = {failover.PLANNED: "Fail over", failover.CRASH: "Crash the primary"}


class FailoverTheatre(Card):
    """Each run has servers of its own, which stop when it ends. Nothing runs in between."""

    def __init__(self) -> None:
        self._busy = threading.Lock()
        self._step: int | None = None  # the moment on show, if it is not the latest
        self.take = Take("", failover.ASKS)
        self._habit = self.take.habit
        failover.perform(self.take, lambda: None)

    def run(self, fault: str = failover.PLANNED, checkout: str = failover.ASKS) -> View:
        """What the buttons do. Returns the finished picture; `take.lost` has its counts."""
        for name, given, known in ("fault", fault, FAULTS), ("checkout", checkout, HABITS):
            if given not in known:
                raise LabError(f"{name}= is {' or '.join(map(repr, known))}, not {given!r}.")
        self._busy.acquire()
        take = self._perform(Take(fault, checkout))
        return Html(_summary(take), _still(take, take.moments[-1]))

    def on_habit(self, habit: str) -> None:
        self._habit = habit

    def on_run(self, fault: str) -> None:
        def run() -> None:
            try:
                self._perform(Take(fault, self._habit))
            except Exception as error:
                self.trouble = trouble.sentence(error)
                self.repaint()

        if self._busy.acquire(blocking=False):
            in_background("failover", run)

    def on_step(self, index: str) -> None:
        self._step = min(int(index), len(self.take.steps) - 1)

    def _perform(self, take: Take) -> Take:
        def show() -> None:
            self.take, self._step, self._habit = take, None, take.habit
            self.repaint()

        try:
            failover.perform(take, show)
        finally:
            self._busy.release()
            self.repaint()
        return take

    def __repr__(self) -> str:
        return _summary(self.take)

    def draw(self, live: bool) -> str:
        take, busy = self.take, self._busy.locked()
        moments = take.steps
        moment = moments[-1] if self._step is None else moments[self._step]
        if not live:
            return _still(take, moment)
        off: dict[str, Any] = {"disabled": "true" * busy}
        habits = "".join(
            button(habit, "habit", habit, pressed=str(habit == self._habit).lower(), **off)
            for habit in HABITS
        )
        faults = "".join(
            button(text, "run", fault, main=True, **off) for fault, text in _BUTTONS.items()
        )
        steps = "".join(
            button(
                f"{each.at:.1f} s: {_step_name(each, moments[:n])}",
                "step",
                str(n),
                pressed=str(each is moment).lower(),
                **off,
            )
            for n, each in enumerate(moments)
        )
        headline, colour = _headline(take, moment)
        body = (
            f'<div role="group" aria-label="The checkout\'s way">Checkout: {habits}'
            f'<span style="white-space:nowrap;margin-left:1em">Then: {faults}</span></div>'
            f'<div aria-live="polite" style="min-height:3em">{strong(headline, colour)} '
            f"{html.escape(_change(take, moment))}</div>"
            + drawing(take, moment, _summary(take), moving=busy)
            + f'<div role="group" aria-label="Steps">Go back to: {steps}</div>' * bool(take.fault)
        )
        return card("A failover, live", body, colour)


def _still(take: Take, moment: Moment) -> str:
    """As an image, since a notebook that is not trusted loses any <svg>."""
    image = base64.b64encode(drawing(take, moment, "", on_white=True).encode()).decode()
    steps = "".join(
        f"<li>{each.at:.1f} s. {html.escape(_change(take, each))}</li>" for each in take.steps[1:]
    )
    body = (
        f'<div><img src="data:image/svg+xml;base64,{image}" style="max-width:100%" '
        f'alt="{html.escape(_summary(take))}"></div>'
    )
    return card("A failover", body + f"<ul>{steps}</ul>" * bool(steps))


def _summary(take: Take) -> str:
    if not take.fault:
        return "A is the primary, B is its replica, and every client is on A."
    losses = ", ".join(f"{row} {count}" for row, count in take.lost.items())
    return f"{len(take.orders)} orders. Lost with no error to the checkout: {losses}."


def _headline(take: Take, moment: Moment) -> tuple[str, str]:
    if len(moment.primaries) == 2:
        return "Two primaries. Each takes orders, and neither passes them to the other.", RED
    if not moment.primaries:
        return "No primary. Sentinel waits two seconds, to be sure that A has gone.", AMBER
    if moment.attached.get(CHECKOUT) in moment.primaries:
        return f"One primary, {moment.primaries[0]}, and the checkout is on it.", GREEN
    if CHECKOUT in moment.attached:
        return "The checkout is on a replica. Its PUBLISH succeeds, and stays there.", RED
    return "The checkout cannot reach a primary, and its calls raise errors.", AMBER


def _step_name(moment: Moment, earlier: Sequence[Moment]) -> str:
    if not earlier or _stage(earlier[-1]) != _stage(moment):
        return _stage(moment)
    return "links change"


def _stage(moment: Moment) -> str:
    if "B" not in moment.primaries:
        return "calm" if moment.primaries else "A down"
    if moment.named == "A":
        return "B promoted"
    return "A demoted" if moment.roles["A"].startswith("replica") else "B announced"


def _change(take: Take, moment: Moment) -> str:
    """What is new since the step before."""
    if not (earlier := [step for step in take.steps if step.at < moment.at]):
        return "" if take.fault else "Press Fail over."
    before = earlier[-1]
    news = [
        f"{node} is {'down' if role == 'down' else f'now a {role}'}."
        for node, role in moment.roles.items()
        if role != before.roles[node]
    ]
    news += [f"Sentinel announces {moment.named}."] * (moment.named != before.named)
    moves: dict[str, list[str]] = {}
    for name in (CHECKOUT, *failover.SUBSCRIBERS):
        if (node := moment.attached.get(name)) != before.attached.get(name):
            moves.setdefault(f"Now on {node}" if node else "Cut off", []).append(name)
    return " ".join(news + [f"{where}: {', '.join(names)}." for where, names in moves.items()])
