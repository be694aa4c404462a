"""An incident's brief and live health."""

import html
from collections.abc import Mapping
from typing import Any

from lab.incidents.running import RunningIncident
from lab.views.base import Html, LiveView, live_page
from lab.views.markup import AMBER, GREEN, GREY, RED, card, paragraphs, table


class IncidentView(RunningIncident, LiveView):
    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.task.text(self.task.brief)}"

    def static(self) -> dict[str, Any]:
        return {"text/html": card(self._heading(), self._brief(), AMBER)}

    def make_widget(self) -> Any:
        return live_page(self._live, self.changed, lambda: self.stopped)

    def _heading(self) -> str:
        return f"{self.id}: {self.task.title}"

    def _brief(self) -> str:
        return paragraphs([("", self.task.text(self.task.brief))])

    def _live(self) -> str:
        if self.stopped:
            return card(self._heading(), "<div>This incident has stopped.</div>", GREY)
        health = self.health()
        rows = (
            (
                html.escape(name),
                html.escape(state)
                if well
                else f'<b style="color:{RED}">⚠ {html.escape(state)}</b>',
            )
            for name, (state, well) in health.items()
        )
        files = ", ".join(sorted(path.name for path in self.folder.glob("*.py")))
        where = f"Its services are in `{self.folder.parent.name}/{self.folder.name}/`: {files}."
        body = paragraphs([("", where)]) + table(("Health", "In the last few seconds"), rows)
        colour = GREEN if all(well for _, well in health.values()) else RED
        return card(self._heading(), self._brief() + body, colour)


def post_mortem(name: str, parts: Mapping[str, str]) -> Html:
    heading = f"Post-mortem of {name}"
    text = "\n".join([heading, *(f"{label}: {said}" for label, said in parts.items())])
    return Html(text, card(heading, paragraphs(parts.items()), GREY))
