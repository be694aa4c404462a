"""The parts of the incident desk: cards to choose from, health over time, and each service."""

import html
from collections.abc import Iterable, Mapping

from lab.incidents.history import History
from lab.incidents.incident import Incident
from lab.incidents.running import WINDOW
from lab.views.base import Html
from lab.views.card import button, link
from lab.views.markup import AMBER, BLUE, GREEN, GREY, MONO, RED, card, paragraphs

LOG_LINES = 5
_LEAST_SPAN = 60  # seconds
_MOST_EVENTS = 6
_STATES = {"solved": ("✔", GREEN), "in progress": ("◐", AMBER), "new": ("○", BLUE)}


def clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"


def grid(parts: Iterable[str], least: int) -> str:
    layout = f"repeat(auto-fill,minmax(min({least}em,100%),1fr))"
    return f'<div style="display:grid;grid-template-columns:{layout};gap:4px 8px">{"".join(parts)}</div>'


def summary(task: Incident, state: str) -> str:
    return f"{task.id} · {task.difficulty} · {_STATES[state][0]} {state}"


def choice(task: Incident, state: str, live: bool, when: str = "") -> str:
    """The brief names the cast, which differs from copy to copy, so a stored card leaves it out."""
    body = paragraphs([("", summary(task, state)), *[("", when)] * bool(when)])
    if live:
        verb = "Open" if state == "new" else "Resume"
        body += paragraphs([("", task.text(task.brief))])
        body += button(verb, "open", task.id, main=state != "solved", label=f"{verb}: {task.title}")
    return card(task.title, body, _STATES[state][1])


def health(history: History) -> str:
    """Unwell is a thick bar and well a thin one, so that colour is not the only sign."""
    if not history.changes:
        return "<div><b>Health:</b> taking the first readings…</div>"
    span, events = max(_LEAST_SPAN, history.now), list(enumerate(history.events, start=1))

    def at(when: float) -> str:
        return f"position:absolute;left:{100 * when / span:.2f}%"

    marks = "".join(
        f'<span style="{at(when)};top:0;bottom:0;border-left:2px solid"></span>'
        for _, (when, _) in events
    )
    numbers = "".join(f'<b style="{at(when)};bottom:0">{n}</b>' for n, (when, _) in events)
    cells = [
        "<b>Health</b>",
        f'<div aria-hidden="true" style="position:relative">{numbers}</div>',
        "<b>In the last few seconds</b>",
    ]
    for row in list(history.changes):
        spans = history.spans(row)
        bars = "".join(
            f'<span style="{at(start)};width:{100 * (end - start) / span:.2f}%;min-width:4px;'
            + (
                f"top:42%;bottom:42%;background:{GREEN}"
                if well
                else f"top:12%;bottom:12%;background:{RED}"
            )
            + '"></span>'
            for start, end, well in spans
        )
        told = ", ".join(f"{'well' if ok else 'unwell'} from {clock(t)}" for t, _, ok in spans[-4:])
        state, well = history.latest.get(row, ("not measured now", True))
        cells += [
            f"<div>{html.escape(row)}</div>",
            f'<div role="img" aria-label="{html.escape(row)}: {told}" '
            f'style="position:relative;background:#8881">{bars}{marks}</div>',
            f"<div>{html.escape(state)}</div>" if well else f"<b>⚠ {html.escape(state)}</b>",
        ]
    shown = events if len(events) <= _MOST_EVENTS else [events[0], *events[1 - _MOST_EVENTS :]]
    legend = " ".join(
        f"<b>Mark {n},</b> at {clock(t)}: {html.escape(what)}." for n, (t, what) in shown
    )
    layout = "display:grid;grid-template-columns:auto minmax(8em,1fr) 14em;gap:0 1em;margin-top:6px"
    return (
        f'<div style="{layout}">{"".join(cells)}</div>'
        f"<div>Time runs to the right, and it is now {clock(history.now)}. "
        "A bar is thick while something is wrong, and pauses for a check. "
        f"It looks back {WINDOW:g} s, so a repair takes that long to show. {legend}</div>"
    )


def service(name: str, running: bool, lines: list[str], path: str | None) -> str:
    """`path` is that of its file in the workspace, if it is there."""
    controls = link(f"Edit {path.rpartition('/')[2]}", path, look="button") if path else ""
    controls += button("Restart", "restart", name, label=f"Restart {name}")
    heading = name if running else f"{name} (stopped)"
    return card(heading, f" &nbsp; {controls}{log(lines)}", GREY if running else RED)


def log(lines: list[str]) -> str:
    text = html.escape("\n".join(lines[-LOG_LINES:]) or "(it has printed nothing)")
    return f'<pre style="{MONO};min-height:{LOG_LINES * 1.3}em;line-height:1.3;font-size:0.9em">{text}</pre>'


def post_mortem(name: str, parts: Mapping[str, str]) -> Html:
    heading = f"Post-mortem of {name}"
    text = "\n".join([heading, *(f"{label}: {said}" for label, said in parts.items())])
    return Html(text, card(heading, paragraphs(parts.items()), GREY))
