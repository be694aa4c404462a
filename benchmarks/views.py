"""The rows of speed.py for what is drawn: pictures, the board, and the result of a click."""

import contextlib
import functools
import importlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
import zipfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.manager import run_kernel

import lab
from benchmarks.rows import compare, report, row
from lab import settings
from lab.classroom.room.records import Laptops
from lab.course import catalog
from lab.learner import progress
from lab.learner.progress import Guess, Record, Standing
from lab.learner.room.report import predictions


def as_launched() -> dict[str, str]:
    """The environment, less what start.py takes out of it."""
    return {name: it for name, it in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def in_new_kernel(set_up: str, cell: str) -> float:
    """From sending the cell to having its PNG."""
    client: Any
    with run_kernel(env=as_launched(), stderr=subprocess.DEVNULL) as client:
        assert client.execute_interactive(f"import lab\n{set_up}")["content"]["status"] == "ok"
        outputs: list[Any] = []
        began = time.perf_counter()
        client.execute_interactive(cell, output_hook=outputs.append, timeout=120)
        took = time.perf_counter() - began
    assert any("image/png" in it["content"].get("data", ()) for it in outputs), outputs
    return took


@row
def picture() -> None:
    cell = 'lab.show.wiring("checkout", "warehouse", "mailer", "dashboard", "catalog", "support")'
    uncompiled = "import sys; sys.pycache_prefix = '/nowhere'; sys.dont_write_bytecode = True"
    ready = f"it = {cell}"
    runs = [
        (in_new_kernel(uncompiled, cell), in_new_kernel("", cell), in_new_kernel(ready, "it"))
        for _ in range(5)
    ]
    cold, warm, least = map(statistics.median, zip(*runs, strict=True))
    figures = f"{cold:.2f} s with no bytecode, then {warm:.2f} s; showing one already drawn, {least:.3f} s"
    report("The first picture in a kernel", figures, "0.2 s", cold <= 0.2)


def tenfold(what: str, seconds: Any, count: int, baseline: int) -> None:
    """Medians of alternating runs: at a size that costs nothing, at `count`, and at ten times that."""
    runs = [[seconds(size) for size in (baseline, count, 10 * count)] for _ in range(3)]
    least, small, large = map(statistics.median, zip(*runs, strict=True))
    figures = (
        f"{small:.2f} s, against {least:.2f} s with {baseline}; "
        f"ten times as many, {large:.2f} s: {large / small:.1f}×"
    )
    report(what, figures, "0.5 s; at most 10×", small <= 0.5 and large <= 10 * small)


@row
def timeline() -> None:
    def seconds(name: str, count: int) -> float:
        set_up = f"""
def ids(numbers): return [{name} for n in numbers]
sent, got = ids(range({count})), {{
    "all but one": ids(n for n in range({count}) if n != 777),
    "cut off": ids(range({count} // 2)),
    "flaky": ids(n for n in range({count}) if n % 97),
    "repeats": ids(n for n in range({count}) for _ in range(1 + (n % 50 == 0))),
    "none": [],
}}"""
        return in_new_kernel(set_up, f"lab.show.timeline(sent, got, {{{count // 2}: 'cut'}})")

    for kind, name in ("numbers", "n"), ("text", "f'order-{n}'"), ("bytes", "b'order-%d' % n"):
        what = f"A timeline of 100,000 messages and five subscribers, with {kind} as ids"
        tenfold(what, functools.partial(seconds, name), 100_000, baseline=10)


def whole_course() -> Record:
    """The progress of one who has tried every task and prediction."""
    now, record = datetime.now(UTC).isoformat(timespec="seconds"), Record()
    for number, task in enumerate(it for tasks in catalog.tasks().values() for it in tasks):
        passed, failed_on = (now, "") if number % 4 else ("", task.requirements[0].name)
        record.exercises[task.name] = Standing(
            3, now, now, passed, {"timed out": 2}, 1, False, failed_on
        )
    for key, question in predictions().items():
        answer = "1" if question.is_number else question.right.text
        record.questions[key] = Guess(answer, True, now, answer)
    return record


def fill_class(folder: Path, count: int) -> None:
    """As laptops in a room, and as packs that each hold every lesson and an answer to every task."""
    record, laptops = whole_course(), Laptops(folder)
    (folder / "packs").mkdir(parents=True)
    with zipfile.ZipFile(pack := folder / "pack.zip", "w", zipfile.ZIP_DEFLATED) as contents:
        contents.writestr("progress.json", json.dumps(progress.to_json(record), indent=1))
        for lesson in catalog.lessons():
            contents.write(lesson.solution, lesson.solution.name)
        for name in catalog.exercises():
            contents.writestr(f"answers/{name}.py", lab.solution(name).code)
    for number in range(count):
        laptops.save(str(number), record, f"Learner {number}")
        os.link(pack, folder / "packs" / f"Learner {number}.zip")  # 3,000 copies would be gigabytes


@row
def board() -> None:
    def command(*arguments: str) -> float:
        began = time.perf_counter()
        line = [sys.executable, "-m", "lab", "class", "board", *arguments]
        subprocess.run(line, env=as_launched(), stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    def page(folder: Path) -> float:
        """The first request to a room that has just opened, so every record is read."""
        line = [sys.executable, "-m", "lab", "class", "room", f"--folder={folder}"]
        with subprocess.Popen(line, env=as_launched(), stdout=subprocess.PIPE, text=True) as room:
            try:
                links = (re.search(r"(http:\S+)\?token=(\w+)", it) for it in room.stdout or ())
                address, token = next(filter(None, links)).groups()
                urllib.request.urlopen(address).close()
                began, headers = time.perf_counter(), {"Authorization": f"Bearer {token}"}
                request = urllib.request.Request(f"{address}board", headers=headers)
                with urllib.request.urlopen(request) as reply:
                    assert b"Learner 0" in reply.read()
                return time.perf_counter() - began
            finally:
                room.terminate()

    with tempfile.TemporaryDirectory() as scratch:
        classes = {count: Path(scratch, str(count)) for count in (1, 300, 3000)}
        for count, folder in classes.items():
            fill_class(folder, count)
        ways: dict[str, Callable[[Path], float]] = {
            "`class board` for a room": lambda it: command(f"--folder={it}"),
            "`class board` for packs": lambda it: command(f"--folder={scratch}", f"{it}/packs"),
            "`class board --csv`": lambda it: command(f"--folder={it}", f"--csv={it}/board.csv"),
            "The projector's first page": page,
        }
        for what, way in ways.items():
            what = f"{what}, with 300 learners"
            tenfold(what, lambda count, way=way: way(classes[count]), 300, baseline=1)


CELLS = """
import ipywidgets, lab
from lab.learner import progress
server, label = lab.server(), ipywidgets.Label("0")
bare, reset = ipywidgets.Button(description="bare"), ipywidgets.Button(description="reset")
bare.on_click(lambda _: setattr(label, "value", str(int(label.value) + 1)))
ipywidgets.HBox([bare, label.add_class("count"), reset])

typed, other = server.console(name="typed"), server.console(name="other")
other.send("SUBSCRIBE other")
for n in range(60):  # a full screen is the slowest to draw
    typed.send(f"PUBLISH other {n}")
lab.show.side_by_side(typed, other, lab.watch(server, "pane"))

lab.ask(LESSON, QUESTION)

hints = lab.hint(EXERCISE)
@reset.on_click
def close_hints(_):
    with progress.changing(EXERCISE) as standing:
        standing.hints = 1
    hints.repaint()
hints

lab.show.explore(lambda n=0: f"text {n}.", n=list(range(99)))

lab.show.explore(lambda n=0: lab.show.bars({"bars": {"a": n, "b": 50}}), n=list(range(99)))
"""

# Each action gives the script that starts it, and one that is true once its result is on the page.
TIMER = """async ([start, done, n]) => {
  const all = (selector) => [...document.querySelectorAll(`.jp-NotebookPanel:not(.lm-mod-hidden) ${selector}`)];
  const find = (selector, text) => all(selector).find((it) => it.textContent.includes(text));
  const key = (on, key) => on.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  const type = (line) => key(Object.assign(all(".line")[0], { value: line }), "Enter");
  const [begin, ended] = [eval(`() => { ${start} }`), eval(`() => ${done}`)];
  await new Promise((resolve) => setTimeout(resolve, 150 + 100 * Math.random()));
  if (ended()) throw new Error(`Already true: ${done}`);
  return new Promise((resolve, reject) => {
    setTimeout(() => reject(new Error(`Never true: ${done}`)), 20000);
    const began = performance.now();
    const watcher = new MutationObserver(() => {
      if (!ended()) return;
      watcher.disconnect();
      document.body.offsetHeight; // lays the page out
      resolve((performance.now() - began) / 1000);
    });
    watcher.observe(document.body, { subtree: true, childList: true, characterData: true });
    begin();
  });
}"""
BARE = "find('button', 'bare').click()", "find('.count', n)"
LOCK_IN = "all('[type=radio]')[0].checked = true; find('button', 'Lock it in').click()"
ACTIONS = {
    "A console line to its reply": [("type(`ECHO e${n}.`)", "find('.reply', `e${n}.`)")],
    "A line to another console": [("type(`PUBLISH other o${n}.`)", "find('.push', `o${n}.`)")],
    "A line to a pane": [("type(`PUBLISH pane p${n}.`)", "find('td', `p${n}.`)")],
    "A prediction's button": [
        (LOCK_IN, "find('button', 'Change my')"),
        ("find('button', 'Change my').click()", "find('button', 'Lock it in')"),
    ],
    "A hint's button": [
        ("find('button', 'Show hint 2').click()", "find('b', 'Hint 2 of')"),
        ("find('button', 'reset').click()", "find('button', 'Show hint 2')"),
    ],
    "A slider to its text": [
        ("key(all('.noUi-handle')[0], 'ArrowRight')", "find('code', `text ${n}.`)")
    ],
    "A slider to a new picture": [
        ("key(all('.noUi-handle')[1], 'ArrowRight')", "all(`img[alt*='a ${n},']`).length")
    ],
}


@contextlib.contextmanager
def notebook_of_views() -> Iterator[Any]:
    """A page of real JupyterLab, for a learner with a whole course's progress to save."""
    sys.path.append(str(settings.MATERIAL / "tests"))
    browser, record = importlib.import_module("browser"), whole_course()
    question = next(it for it in predictions().values() if not it.is_number)
    del record.questions[question.key]
    names = {
        "LESSON": question.lesson,
        "QUESTION": question.name,
        "EXERCISE": next(iter(catalog.exercises())),
    }
    sources = [
        "\n".join(f"{name} = {it!r}" for name, it in names.items()),
        *CELLS.strip().split("\n\n"),
    ]
    hidden = {"jupyter": {"source_hidden": True}}
    cells = [nbformat.v4.new_code_cell(it, metadata=hidden) for it in sources]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    with tempfile.TemporaryDirectory() as folder:
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), f"{folder}/v.ipynb")
        Path(folder, "progress.json").write_text(json.dumps(progress.to_json(record)))
        environment = as_launched() | {"LAB_WORKSPACE": folder, "LAB_PROGRESS": "on"}
        with (
            browser.jupyterlab(env=environment) as (_, link),
            browser.pages(viewport={"width": 1600, "height": 1600}) as new_page,
        ):
            (page := new_page()).goto(link)
            notebook = browser.Notebook(page, "")
            notebook.open("v")
            notebook.menu("Run", "Run All Cells")
            browser.expect(notebook.panel.locator("img[alt^=bars]")).to_be_visible()
            page.wait_for_timeout(3000)  # for the page to settle
            yield page


@row
def click() -> None:
    with notebook_of_views() as page:

        def timer(*steps: tuple[str, str]) -> Any:
            """Times the first step. Any other undoes it."""
            counter = iter(range(1, 10_000))

            def run() -> float:
                number = next(counter)
                return float([page.evaluate(TIMER, [*it, number]) for it in steps][0])

            return run

        bare = timer(BARE)
        for what, steps in ACTIONS.items():
            compare(f"{what}, against a bare button", timer(*steps), bare, 1.5, runs=21)
