"""Incidents as the learner meets them: chosen, kept in the workspace, and noted in their progress."""

import contextlib
import os
import random
from pathlib import Path

from lab import settings
from lab.course import catalog
from lab.errors import LabError
from lab.incidents.incident import Incident
from lab.learner import coach
from lab.servers.supervised import Supervised
from lab.views.base import View
from lab.views.incident import IncidentView, post_mortem
from lab.views.server import NotebookServer
from lab.views.verdict import VerdictView

SURPRISE = "surprise me"


class OnCall(IncidentView):
    """Its folder holds the learner's repairs, so starting it again with the same seed resumes it."""

    def __init__(self, task: Incident) -> None:
        with contextlib.ExitStack() as undo:
            home = _home()
            if not settings.records_progress():
                undo.callback((scratch := Supervised()).stop)  # its folder goes with the kernel
                home = scratch.folder / home.name
            super().__init__(
                task, home / f"{task.id}-{task.seed}", NotebookServer, settings.engine()
            )
            self._leftovers = undo.pop_all()
        self.folder.touch()

    def check(self) -> VerdictView:
        """Restart the services, replay the trigger with fresh traffic, and judge what arrives."""
        return coach.report(self.judge(), counts=self.id in catalog.incidents_to_solve())

    def hint(self) -> View:
        """One more hint each time."""
        return coach.hint(self.task)

    def post_mortem(self) -> View:
        """The answer, for when you give up. A passed check shows it too."""
        coach.note_help(self.task, solution=True)
        return post_mortem(self.id, self.task.explanation())

    def stop(self) -> None:
        super().stop()
        self._leftovers.close()


def choose(wanted: str, seed: int | None) -> Incident:
    """With no seed, the copy that was worked on last, if there is one."""
    known, to_solve = catalog.incidents(), catalog.incidents_to_solve()
    begun = _begun() if settings.records_progress() else []
    if wanted == SURPRISE:
        solved = coach.passed()
        unsolved = [name for name in to_solve if known[name](seed=0).name not in solved]
        wanted = next(
            (it for it, _ in begun if it in unsolved), random.choice(unsolved or to_solve)
        )
    if not isinstance(wanted, str) or wanted not in known:
        raise LabError(
            f"There is no incident {wanted!r}. Try {SURPRISE!r}, or: {', '.join(to_solve)}."
        )
    if seed is None:
        seed = next((it for name, it in begun if name == wanted), random.randrange(1000, 10_000))
    if type(seed) is not int or seed < 0:
        raise LabError(f"seed= is a whole number, such as 7, not {seed!r}.")
    return known[wanted](seed)


def _home() -> Path:
    return settings.workspace() / "incidents"


def _begun() -> list[tuple[str, int]]:
    """The id and seed of each incident that has a folder, the one worked on last first."""
    folders = sorted(_home().glob("*-*/"), key=os.path.getmtime, reverse=True)
    names = (folder.name.rpartition("-") for folder in folders)
    return [(name, int(seed)) for name, _, seed in names if seed.isdecimal()]
