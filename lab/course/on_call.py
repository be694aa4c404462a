"""Incidents as the learner meets them: chosen, kept in the workspace, and noted in their progress."""

import os
import random
from pathlib import Path
from typing import Any

from lab import settings
from lab.course import coach
from lab.errors import LabError
from lab.grading import progress
from lab.outages.outage import SCENARIOS
from lab.outages.scenario import Scenario
from lab.servers.config import Options
from lab.servers.supervised import Supervised
from lab.views.base import View
from lab.views.feedback import VerdictView
from lab.views.incident import OutageView, prose
from lab.views.server import NotebookCluster, NotebookServer

SURPRISE = "surprise me"

_PARTS = ("Cause", "Evidence", "Repair", "Alert")


class Incident(OutageView):
    """Its folder holds the learner's repairs, so starting it again with the same seed resumes it."""

    def __init__(self, wanted: str, seed: int | None) -> None:
        kind, self._hints_shown = choose(wanted), 0
        self._scratch = None if settings.records_progress() else Supervised()  # for its folder
        home = (self._scratch.folder if self._scratch else settings.workspace()) / "incidents"
        if seed is None:
            seeds = (seed for name, seed in _begun(home) if name == kind.id)
            seed = next(seeds, random.randrange(1000, 10_000))
        if not isinstance(seed, int) or seed < 0:
            raise LabError(f"seed= is a whole number, such as 7, not {seed!r}.")
        super().__init__(kind, seed, home / f"{kind.id}-{seed}", _start_broker)
        self.folder.touch()

    def check(self) -> VerdictView:
        """Restart the services, replay the trigger with fresh traffic, and judge what arrives."""
        verdict = self.judge()
        if verdict.status == "passed" and self.scenario.post_mortem:
            verdict = verdict.saying(self._post_mortem())
        return coach.noted(verdict) if self.id in SCENARIOS else VerdictView(**vars(verdict))

    def hint(self) -> View:
        """One more hint each time."""
        hints = self.scenario.hints
        self._hints_shown = shown = min(self._hints_shown + 1, len(hints))
        coach.note_help(f"incident {self.id}", hints=shown)
        lines = [f"Hint {n + 1} of {len(hints)}: {self.text(hints[n])}" for n in range(shown)]
        return prose(f"Hints for {self.id}", lines)

    def post_mortem(self) -> View:
        """The answer, for when you give up. A passed check shows it too."""
        coach.note_help(f"incident {self.id}", solution=True)
        return prose(f"Post-mortem of {self.id}", self._post_mortem())

    def stop(self) -> None:
        super().stop()
        if self._scratch:
            self._scratch.stop()

    def _post_mortem(self) -> list[str]:
        parts = zip(_PARTS, self.scenario.post_mortem, strict=False)
        return [f"{part}: {self.text(text)}" for part, text in parts]


def choose(wanted: str) -> type[Scenario]:
    if wanted == SURPRISE:
        standings = progress.load() if settings.records_progress() else {}
        solved = {name for name, standing in standings.items() if standing.passed}
        unsolved = [each for each in SCENARIOS if f"incident {each}" not in solved]
        begun = _begun(settings.workspace() / "incidents") if settings.records_progress() else []
        open_ones = (name for name, _ in begun if name in unsolved)
        return SCENARIOS[next(open_ones, random.choice(unsolved or list(SCENARIOS)))]
    if wanted == Scenario.id:
        return Scenario
    if wanted not in SCENARIOS:
        raise LabError(
            f"There is no incident {wanted!r}. Try {SURPRISE!r}, or: {', '.join(SCENARIOS)}."
        )
    return SCENARIOS[wanted]


def _begun(home: Path) -> list[tuple[str, int]]:
    """The id and seed of each incident that has a folder, the one worked on last first."""
    folders = sorted(home.glob("*-*/"), key=os.path.getmtime, reverse=True)
    names = (folder.name.rpartition("-") for folder in folders)
    return [(name, int(seed)) for name, _, seed in names if seed.isdecimal()]


def _start_broker(on_cluster: bool, options: Options) -> Any:
    if on_cluster:
        return NotebookCluster(options=options)
    return NotebookServer(None, "process", options, settings.engine())
