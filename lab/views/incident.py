"""An incident's brief and live health."""

import html
from typing import Any

from lab.outages.outage import Outage
from lab.views.base import Html, LiveView, live_page
from lab.views.feedback import inline
from lab.views.markup import AMBER, GREEN, GREY, RED, card, table


class OutageView(Outage, LiveView):
    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.text(self.scenario.brief)}"

    def static(self) -> dict[str, Any]:
        return {"text/html": card(self._heading(), self._brief(), AMBER)}

    def make_widget(self) -> Any:
        return live_page(self._live, self.changed, lambda: self.stopped)

    def _heading(self) -> str:
        return f"{self.id}: {self.scenario.title}"

    def _brief(self) -> str:
        return f"<div>{inline(self.text(self.scenario.brief))}</div>"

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
        where = inline(
            f"Its services are in `{self.folder.parent.name}/{self.folder.name}/`: {files}."
        )
        colour = GREEN if all(well for _, well in health.values()) else RED
        return card(
            self._heading(),
            f"{self._brief()}<div>{where}</div>{table(('Health', 'In the last few seconds'), rows)}",
            colour,
        )


def prose(heading: str, lines: list[str]) -> Html:
    body = "".join(f"<div>{inline(line)}</div>" for line in lines)
    return Html("\n".join([heading, *lines]), card(heading, body, GREY))
