"""A drill's report: as a table in a terminal, as JUnit, and as a card with a timeline."""

import functools
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree import ElementTree

from lab.course.lesson import Lesson
from lab.grading.drill import Outcome, Report
from lab.grading.drill.program import clean
from lab.views import lanes
from lab.views.base import View
from lab.views.markup import (
    AMBER,
    GREEN,
    RED,
    card,
    code,
    folded,
    inline,
    paragraphs,
    strong,
    table,
)
from lab.views.picture import Picture

_HEADER = ("Fault", "Result", "Lost", "Duplicated", "Recovered in", "Gap announced", "Lesson")
_COLOURS = (GREEN, RED, AMBER)  # by exit code


class DrillView(Report, View):
    """`lessons` are searched for the one that explains each fault."""

    def __init__(self, report: Report, lessons: Iterable[Lesson]) -> None:
        super().__init__(**vars(report))
        self._lessons = {
            fault: f"{it.number} {it.title.partition(':')[0]}"
            for it in lessons
            for fault in it.explains
        }

    def __repr__(self) -> str:
        rows = [_HEADER, *map(self._row, self.outcomes)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        parts = [f"{name}\n{textwrap.indent(_details(it), '  ')}" for name, it in self._troubles()]
        parts += ["\n".join(lines)] * bool(self._tried)  # last, where a log's reader looks
        return "\n\n".join([*parts, *self._remarks(), self._headline])

    def static(self) -> dict[str, Any]:
        return {"text/html": card(self._headline, self._body, _COLOURS[self.exit_code])}

    def junit(self) -> bytes:
        """A test for each fault: a failure if it was not survived, an error if it was not placed."""
        untried = len(self.outcomes) - len(self._tried)
        counts = {"tests": len(self.outcomes), "failures": len(self.failed), "errors": untried}
        root = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(
            root, "testsuite", {name: str(n) for name, n in counts.items()}, name="drill"
        )
        for name, outcome in self.outcomes.items():
            case = ElementTree.SubElement(suite, "testcase", classname="drill", name=name)
            if outcome.marks:
                case.set("time", f"{outcome.marks[-1][0] - outcome.marks[0][0]:.1f}")
            if not outcome.survived:
                kind = "failure" if name in self.failed else "error"
                message = _clean(outcome.verdict.happened).partition("\n")[0]
                found = ElementTree.SubElement(
                    case, kind, message=message, type=outcome.verdict.mistake
                )
                found.text = _details(outcome)
            facts = [*zip(_HEADER, self._row(name), strict=True), ("Server", self.server)]
            lines = [f"{label}: {text}" for label, text in facts] + list(outcome.verdict.remarks)
            ElementTree.SubElement(case, "system-out").text = "\n".join(lines)
        ElementTree.indent(root)
        return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))

    @property
    def _tried(self) -> dict[str, Outcome]:
        return {name: it for name, it in self.outcomes.items() if it.verdict.is_attempt}

    @property
    def _headline(self) -> str:
        if not self._tried:
            return "○ The drill could not be run."
        total, untried = len(self.outcomes), len(self.outcomes) - len(self._tried)
        score = f"survived {len(self._tried) - len(self.failed)} of {total} faults"
        if total == 1:
            score = f"{'did not survive' if self.failed else 'survived'} the fault"
        rest = f" {untried} could not be tried." * bool(untried)
        return f"{'✔✘○'[self.exit_code]} It {score}, on {self.server}.{rest}"

    @functools.cached_property
    def _body(self) -> str:
        body = ""
        if self._tried:
            rows = (
                [inline(name), strong(result, _colour(self.outcomes[name])), *map(inline, rest)]
                for name, result, *rest in map(self._row, self.outcomes)
            )
            cells = (
                [f'<span style="white-space:nowrap">{it}</span>' for it in row] for row in rows
            )
            body = f'<div style="overflow-x:auto">{table(_HEADER, cells)}</div>'
            body += f"<div>{_timeline(self._tried).page()}</div>"
        for faults, outcome in self._troubles():
            errors = outcome.verdict.traceback
            body += f'<div style="margin-top:8px">{strong(faults, _colour(outcome))}</div>'
            body += paragraphs(_lines(outcome))
            body += folded("The end of its standard error", code(errors)) * bool(errors)
        return body + paragraphs(("", remark) for remark in self._remarks())

    def _row(self, name: str) -> tuple[str, ...]:
        it, lesson = self.outcomes[name], self._lessons.get(name, "-")
        if not it.verdict.is_attempt:
            return name, "○ not tried", "-", "-", "-", "-", lesson
        unended = "-" if it.recovered_in is None else "no gap"
        return (
            name,
            "✔ survived" if it.survived else f"✘ {it.verdict.mistake}",
            str(it.lost),
            str(it.duplicated),
            "never" if it.recovered_in is None else f"{it.recovered_in:.1f} s",
            {True: "yes", False: "no", None: unended}[it.announced],
            lesson,
        )

    def _troubles(self) -> Iterator[tuple[str, Outcome]]:
        """Each failure under its fault's name. Those that kept a fault from being placed come once."""
        alike: dict[str, list[str]] = {}
        for name, it in self.outcomes.items():
            if not it.survived:
                alike.setdefault(name if name in self.failed else it.verdict.mistake, []).append(
                    name
                )
        for names in alike.values():
            outcome = self.outcomes[names[0]]
            title = ", ".join(names) if self._tried else "Before any fault"
            yield f"{title}: {outcome.verdict.mistake or 'trouble in the lab'}", outcome

    def _remarks(self) -> list[str]:
        remarks = [remark for it in self.outcomes.values() for remark in it.verdict.remarks]
        untried = [it.verdict for it in self.outcomes.values() if not it.verdict.is_attempt]
        if self._tried and any(it.mistake not in ("", "no server") for it in untried):
            remarks.append(
                "Each fault has its own copy of the program. If copies cannot run side by side, "
                "take the faults one at a time: `--one-at-a-time`."
            )
        return list(dict.fromkeys(remarks))


def _colour(outcome: Outcome) -> str:
    return GREEN if outcome.survived else RED if outcome.verdict.is_attempt else AMBER


def _clean(text: str) -> str:
    return clean(text.encode(errors="backslashreplace"))


def _lines(outcome: Outcome) -> list[tuple[str, str]]:
    it = outcome.verdict
    lines = ("Situation", it.situation), ("What happened", it.happened), ("Think", it.advice)
    return [(label, _clean(text)) for label, text in lines if text]


def _details(outcome: Outcome) -> str:
    lines = [f"{label}: {text}" for label, text in _lines(outcome)]
    if errors := outcome.verdict.traceback:
        lines += ["The end of its standard error:", textwrap.indent(errors, "  | ", bool)]
    return "\n".join(lines)


def _timeline(outcomes: dict[str, Outcome]) -> Picture:
    drawn, times = [], [0.0]
    for name, outcome in outcomes.items():
        marks: dict[str, list[float]] = {}
        for at, mark in [*outcome.marks, *((at, "resync") for at in outcome.resyncs if at > 0)]:
            marks.setdefault(mark, []).append(at)
            times.append(at)
        times += [at for start, length in outcome.spells for at in (start, start + length)]
        drawn.append(lanes.Lane(name, marks, spells=outcome.spells))
    margin = (max(times) - min(times) or 1) / 20
    across = min(times) - margin, max(times) + margin
    axes = lanes.draw("Each message, by when it was sent", drawn, across, {0: ""}, crowded=True)
    longest = max((length for it in outcomes.values() for _, length in it.spells), default=0)
    shaded = " (shaded while it lasted)" * (longest > margin / 5)
    axes.bottom_scale(f"seconds since the fault began{shaded}")
    lines = (f"{name}: {it.lost} lost, {it.duplicated} duplicated" for name, it in outcomes.items())
    return Picture(axes.canvas, "\n".join(lines))
