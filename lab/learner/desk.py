"""The incident desk: a card for each incident, and the one that is open."""

import functools
import threading
from typing import Any

from lab.course import catalog
from lab.errors import LabError
from lab.incidents.incident import Incident
from lab.learner import on_call, progress
from lab.learner.following import Following
from lab.learner.on_call import OnCall
from lab.views import incident as parts
from lab.views.base import LiveView, stack
from lab.views.card import button
from lab.views.markup import card, section


class Desk(LiveView):
    """Runs one incident at a time, whether a button or code starts it."""

    def __init__(self) -> None:
        self._running: OnCall | None = None
        self._turn = threading.Lock()
        self._cards = _Cards(self)

    @property
    def incident(self) -> OnCall:
        """The one that is running."""
        if not self._running or self._running.stopped:
            raise LabError("No incident is running. Open one at the desk, or with lab.incident().")
        return self._running

    def open(self, task: Incident) -> OnCall:
        with self._turn:
            self.close()  # first, so that two never run at once
            self._running = running = OnCall(task)
            self._show(running if running.to_solve else None)
        return running

    def close(self) -> None:
        if self._running:
            self._running.stop()
        self._show(None)

    def __repr__(self) -> str:
        return repr(self._cards)

    def static(self) -> dict[str, Any]:
        return self._shown()[-1].static()

    def make_widget(self) -> Any:
        return stack(self._shown())

    def _show(self, incident: OnCall | None) -> None:
        self._cards.open = incident
        self._cards.repaint()
        if "widget" in vars(self):
            self.widget.children = [view.widget for view in self._shown()]

    def _shown(self) -> list[LiveView]:
        return [self._cards, self._cards.open] if self._cards.open else [self._cards]


class _Cards(Following):
    """While an incident is open, only the way back to them."""

    def __init__(self, desk: Desk) -> None:
        self._desk, self._opening = desk, ""
        self.open: OnCall | None = None

    def on_open(self, name: str) -> None:
        if self.open:  # by an earlier press
            return
        task = on_call.choose(name, None)
        try:
            self._opening = task.title
            self.repaint()
            self._desk.open(task)
        finally:
            self._opening = ""

    def on_close(self) -> None:
        if self.open:
            self.open.require_no_check()
        self._desk.close()

    def __repr__(self) -> str:
        return "\n".join(f"{parts.summary(*each)}: {each[0].title}" for each in self._states())

    def draw(self, live: bool) -> str:
        if live and self._opening:
            return section(card(self._opening, "<div>Starting the shop…</div>"), live)
        if live and self.open:
            back = button("← All incidents", "close") + "This stops the shop, and keeps your work."
            return section(back, live)
        states = self._states()
        solved = sum(state == "solved" for _, state in states)
        first, later = [], []
        for task, state in states:
            if lesson := on_call.later_lesson(task.id):
                later.append(parts.choice(task, state, live, f"After lesson {lesson.number}"))
            else:
                first.append(parts.choice(task, state, live))
        cards = parts.grid(first, 18)
        if later:
            about = "“Surprise me” leaves them until you have solved those above." * live
            title = f'<div style="margin-top:1em"><b>These draw on later lessons.</b> {about}</div>'
            cards += section(title, live)
            cards += parts.grid(later, 18)
        quickest = button("Surprise me", "open", on_call.SURPRISE)
        if any(state == "in progress" for _, state in states):
            last = on_call.choose(on_call.SURPRISE, None)
            quickest = button(f"Carry on with “{last.title}”", "open", last.id, main=True)
        split = f" in the whole course: this lesson has {len(first)}, and later ones {len(later)}."
        heading = f"<b>{solved} of {len(states)} incidents solved</b>{split * bool(later)}"
        heading += f" &nbsp; {quickest * live}"
        return section(f"<div>{heading}</div>", live) + cards

    def _states(self) -> list[tuple[Incident, str]]:
        solved, begun = progress.passed(), {name for name, _ in on_call.begun()}
        tasks = [on_call.choose(name, None) for name in catalog.incidents_to_solve()]
        tasks.sort(key=lambda task: Incident.DIFFICULTIES.index(task.difficulty))
        return [
            (it, "solved" if it.name in solved else "in progress" if it.id in begun else "new")
            for it in tasks
        ]


the_desk = functools.cache(Desk)
