"""Writes lessons/ and solutions/ from lessons/source/, and finds what is out of date."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from lab.course import kernel_guard, kernels, outline, source
from lab.errors import LabError
from lab.files import write_whole
from lab.servers import docker_engine
from lab.servers.lifetime import PASSWORD_PREFIX
from lab.views.base import WIDGET

_STAND_IN = (
    "> The outputs below came from a real Docker engine, but from a **stand-in** for the official "
    "image, made of conda-forge's build of the same server."
)


def sources(root: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((root / "lessons" / "source").glob("*.py"))}


def build(root: Path, lesson: str) -> str:
    """Write a lesson's two notebooks, and return a line that says so."""
    path = sources(root)[lesson]
    unsolved, solved = (source.notebook(path, solved=solved) for solved in (False, True))
    write_whole(root / "lessons" / f"{lesson}.ipynb", source.serialise(unsolved))
    needs_docker = outline.needs_docker(solved.cells)
    if needs_docker and (trouble := docker_engine.trouble()):
        return f"Kept the stored solution of {lesson}. {trouble}"
    _execute(lesson, solved)
    if needs_docker and docker_engine.is_stand_in(docker_engine.IMAGES["valkey"]):
        solved.cells.insert(1, new_markdown_cell(_STAND_IN, id="stand-in"))
    write_whole(root / "solutions" / f"{lesson}.ipynb", source.serialise(solved))
    return f"Built {lesson}"


def stale(root: Path) -> Iterator[str]:
    """A line for each notebook that is not what its source would give, outputs aside."""
    for folder, solved in (root / "lessons", False), (root / "solutions", True):
        for lesson, path in sources(root).items():
            built = folder / f"{lesson}.ipynb"
            if not built.exists():
                yield f"{folder.name}/{built.name} is missing"
                continue
            stored = nbformat.read(built, as_version=4)
            stored.cells = [cell for cell in stored.cells if cell.source != _STAND_IN]
            for cell in stored.cells:
                if solved and cell.cell_type == "code":
                    cell.outputs, cell.execution_count = [], None
            if stored != source.notebook(path, solved=solved):
                yield f"{folder.name}/{built.name} differs from its source"
        for built in sorted(folder.glob("*.ipynb")):
            if built.stem not in sources(root):
                yield f"{folder.name}/{built.name} has no source"


def _execute(lesson: str, notebook: NotebookNode) -> None:
    """Run the notebook on Valkey under the guard, and keep only outputs that read well stored."""
    metadata = dict(notebook.metadata)
    notebook.cells = [
        new_code_cell(kernel_guard.install_code("passed")),
        *notebook.cells,
        new_code_cell(kernel_guard.report_code(last=True)),
    ]
    client = NotebookClient(
        notebook,
        config=kernels.on_unix_sockets(),
        timeout=120,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
    )
    with tempfile.TemporaryDirectory() as scratch:
        lab = {"LAB_ENGINE": "valkey", "LAB_BACKEND": "process", "LAB_WORKSPACE": scratch}
        try:
            client.execute(cwd=scratch, env={**os.environ, **lab})
        except (CellExecutionError, CellTimeoutError) as error:
            raise LabError(
                f"{lesson} failed, and its solution was not written.\n{error}"
            ) from error
    notebook.cells, notebook.metadata = notebook.cells[1:-1], metadata
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for count, cell in enumerate(code, start=1):
        cell.execution_count = count
        for output in cell.outputs:
            output.get("data", {}).pop(WIDGET, None)
            if "execution_count" in output:
                output.execution_count = count
        if re.search(f"{PASSWORD_PREFIX}[0-9a-f]", json.dumps(cell.outputs)):
            raise LabError(f"{lesson}: {cell.source[:40]!r} shows the server's password.")
