"""In real JupyterLab: work outlives a shutdown and a reset, and nothing dead looks alive."""

import json
import os
import sys
import urllib.error
import urllib.request

import psutil
import pytest
from browser import Notebook, chromium, jupyterlab, pages
from playwright.sync_api import expect
from support import command, run

import lab
from lab.course import catalog
from lab.learner import progress
from lab.views.base import WIDGET

pytestmark = pytest.mark.long

LESSON = "03_subscribe_and_publish"
BANNER = ".pubsub-not-live[role=status]"  # each still has such a notice, and each card a status
FIRST_CELL = "warehouse = server.console"
ANSWER = 'def pager_patterns(): return ["payments:*", "orders:*:failed"]'
NEVER_IDLE = """{  // as on a busy machine, where the cells below the first screen come late
  const ask = requestIdleCallback, idle = new Promise((resolve) => (window.becomeIdle = resolve));
  window.requestIdleCallback = (...request) => (idle.then(() => ask(...request)), 1);
}"""


@pytest.fixture
def new_page():
    chromium()
    with pages() as opener:
        yield opener


def begin(page, link):
    """Open lesson 03, and run its first cell."""
    page.goto(link)
    (notebook := Notebook(page)).open(LESSON)
    notebook.run(FIRST_CELL)
    expect(notebook.console("warehouse")).to_contain_text("2 subscriptions")
    return notebook


def wait(page, condition):
    """The page's requests go on only while Playwright is being called."""
    lab.wait_until(lambda: page.wait_for_timeout(20) or condition(), 120)


def expect_stills(notebook, text):
    expect(notebook.cell(FIRST_CELL)).to_contain_text("Not live")
    expect(notebook.cell(FIRST_CELL).locator(".jp-OutputArea")).to_contain_text(text)
    expect(notebook.panel.locator(".pubsub-console")).to_have_count(0)
    expect(notebook.panel).not_to_contain_text("model not found")


def carry_on(notebook):
    notebook.panel.locator(BANNER).get_by_role("button", name="Carry on").click()
    expect(notebook.panel.locator(".pubsub-not-live")).to_have_count(0)
    notebook.type("checkout", "PUBLISH orders:paid again")
    expect(notebook.console("warehouse")).to_contain_text('3) "again"')


def test_after_a_shutdown_the_course_opens_where_it_was_and_carries_on(new_page, workspace):
    file = workspace / f"{LESSON}.ipynb"
    with jupyterlab() as (process, link):
        notebook = begin(page := new_page(), link)
        notebook.type("checkout", "PUBLISH orders:paid yesterday")
        wait(page, lambda: "yesterday" in file.read_text())
        expect(notebook.answer("pager_patterns", ANSWER)).to_contain_text("passed")
        notebook.confirm("File", "Shut Down", "Shut Down")
        process.wait(60)
    assert "orders:*:failed" in file.read_text() and WIDGET not in file.read_text()
    assert ANSWER in (workspace / "answers/pager_patterns.py").read_text()

    with jupyterlab() as (_, link):
        (page := new_page()).add_init_script(NEVER_IDLE)
        page.goto(link)
        notebook = Notebook(page, LESSON)
        page.wait_for_timeout(11_000)  # JupyterLab gives up a scroll that has waited 10 s
        page.evaluate("becomeIdle()")
        expect(notebook.panel.locator(".jp-mod-active", has_text=ANSWER)).to_be_in_viewport()
        expect_stills(notebook, "yesterday")
        carry_on(notebook)


def test_a_link_to_a_cell_comes_before_the_learners_place(new_page, workspace):
    command("setup")
    stored = json.loads((file := workspace / f"{LESSON}.ipynb").read_text())
    stored["metadata"]["pubsub_lab_place"] = stored["cells"][4]["id"]
    file.write_text(json.dumps(stored))
    *_, question = (it for it in catalog.lesson(LESSON).questions.values() if it.observe)
    progress.guess(question.key, "0", right=False)
    with jupyterlab() as (_, link):
        (page := new_page()).goto(link.replace(LESSON, "00_start_here"))
        (notebook := Notebook(page)).follow("Back to 03", LESSON)
        expect(notebook.panel.locator(".jp-Cell").last).to_be_attached()
        asked = notebook.panel.locator(".jp-Cell.jp-mod-active", has_text="Predict.")
        expect(asked).to_be_in_viewport()


def test_a_solution_opens_at_its_top(new_page):
    with jupyterlab() as (_, link):
        (page := new_page()).goto(link.replace("00_start_here", "solutions/00_start_here"))
        panel = Notebook(page).panel
        expect(panel.locator(".jp-Cell", has_text="If you are given a code")).to_be_attached()
        expect(panel.locator(".jp-Cell.jp-mod-active h1")).to_be_in_viewport()


def test_a_reload_stays_live_and_a_restart_or_a_killed_server_says_so(new_page, workspace):
    with jupyterlab() as (process, link):
        notebook = begin(page := new_page(), link)
        notebook.type("checkout", "PUBLISH orders:paid kept-7")
        wait(page, lambda: "kept-7" in (workspace / f"{LESSON}.ipynb").read_text())
        page.reload()
        notebook = Notebook(page, LESSON)
        notebook.type("checkout", "PUBLISH orders:paid reloaded")
        expect(notebook.console("warehouse")).to_contain_text('3) "reloaded"')
        expect(notebook.panel.locator(".pubsub-not-live")).to_have_count(0)

        notebook.confirm("Kernel", "Restart Kernel…", "Restart")
        expect_stills(notebook, "kept-7")
        carry_on(notebook)

        family = psutil.Process(process.pid).children()
        for each in (process, *family):
            each.kill()
        expect_stills(notebook, "order 1001")


def test_carrying_on_counts_no_attempt_and_goes_on_after_a_cell_that_fails(new_page, workspace):
    with jupyterlab() as (_, link):
        notebook = begin(new_page(), link)
        (flag := workspace / "flag").touch()
        notebook.run("orders:packed", "open('flag').close()")
        wrong = "def pager_patterns(): return ['*']"
        expect(notebook.answer("pager_patterns", wrong)).to_contain_text("wrong")
        flag.unlink()
        notebook.confirm("Kernel", "Restart Kernel…", "Restart")
        banner = notebook.panel.locator(BANNER)
        banner.get_by_role("button", name="Carry on").click()
        expect(banner).to_contain_text("carry on with the rest")
        expect(banner).to_contain_text("A cell failed")
        carry_on(notebook)
        expect(notebook.cell(wrong).locator(".jp-OutputArea")).to_contain_text("wrong")
    assert progress.load()["pager_patterns"].attempts == 1


def test_widgets_stay_live_through_a_rename_and_another_tabs_save(new_page, workspace):
    with jupyterlab() as (_, link):
        notebook = begin(page := new_page(), link)
        wait(page, lambda: "2 subscriptions" in (workspace / f"{LESSON}.ipynb").read_text())
        (other_page := new_page()).goto(link.replace("00_start_here", LESSON))
        # An edit is saved once. A run is saved twice, and the second reload would drop our typing.
        Notebook(other_page, LESSON).edit("orders:packed", "'from the other tab'")
        expect(notebook.panel).to_contain_text("from the other tab")
        other_page.close()
        notebook.send("checkout", "PUBLISH orders:paid shared")
        expect(notebook.console("warehouse")).to_contain_text('3) "shared"')

        notebook.menu("File", "Rename Notebook…")
        page.locator(".jp-Dialog input").fill("mine.ipynb")
        page.keyboard.press("Enter")
        notebook = Notebook(page, "mine.ipynb")
        notebook.send("checkout", "PUBLISH orders:paid renamed")
        expect(notebook.console("warehouse")).to_contain_text('3) "renamed"')
        expect(notebook.panel.locator(".pubsub-not-live")).to_have_count(0)


def test_a_notebook_that_an_earlier_release_saved_shows_no_dead_widget(new_page, workspace):
    command("setup")
    stored = json.loads((file := workspace / f"{LESSON}.ipynb").read_text())
    view = {"version_major": 2, "version_minor": 0, "model_id": "gone"}
    data = {WIDGET: view, "text/plain": "", "text/html": "<b>long ago</b>"}
    output = {"output_type": "display_data", "data": data, "metadata": {}}
    stored["cells"][1] |= {"execution_count": 1, "outputs": [output]}
    file.write_text(json.dumps(stored))
    trust = "from nbformat.sign import TrustNotebookApp; TrustNotebookApp.launch_instance()"
    assert run(sys.executable, "-c", trust, file).returncode == 0
    with jupyterlab() as (_, link):
        (page := new_page()).goto(link)
        expect_stills(notebook := Notebook(page, LESSON), "long ago")
        carry_on(notebook)


def test_code_is_kept_when_the_tab_closes_as_it_runs(new_page, workspace):
    with jupyterlab() as (_, link):
        notebook = begin(page := new_page(), link)
        output = notebook.run(FIRST_CELL, "print('mi' + 'ne'); __import__('time').sleep(60)")
        expect(output).to_contain_text("mine")
        page.close()
        lab.wait_until(lambda: "'mi' + 'ne'" in (workspace / f"{LESSON}.ipynb").read_text())
        history = (workspace / f"history/{LESSON}.py").read_text()
        assert "'mi' + 'ne'" in history and FIRST_CELL not in history


@pytest.mark.parametrize("place", ["a cell", "a terminal"])
def test_a_reset_keeps_the_screen_and_ends_on_the_fresh_lesson(new_page, workspace, place):
    with jupyterlab() as (_, link):
        notebook = begin(page := new_page(), link)
        expect(notebook.answer("pager_patterns", ANSWER)).to_contain_text("passed")
        notebook.edit("def order_channel", "typed, and never run")
        if place == "a cell":
            notebook.run("last_night = ", "!pubsub-lab reset 03")
        else:
            assert command("reset", "03").returncode == 0
        expect(notebook.panel.locator(".jp-OutputArea-output")).to_have_count(0)
        expect(notebook.cell("lab.check(pager_patterns)")).to_contain_text("NotImplementedError")
        backups = [file.read_text() for file in (workspace / "backups").iterdir()]
        assert any("orders:*:failed" in each and "never run" in each for each in backups)

        notebook.run(FIRST_CELL, "'after the reset'")
        wait(page, lambda: "after the reset" in (workspace / f"{LESSON}.ipynb").read_text())
        assert "never run" not in (workspace / f"{LESSON}.ipynb").read_text()
        expect(page.locator(".jp-Dialog")).to_have_count(0)


def test_a_save_that_comes_after_a_reset_goes_to_the_backups(workspace):
    with jupyterlab() as (_, link):
        address = link.replace("/lab/tree/", "/api/contents/")
        model = json.load(urllib.request.urlopen(f"{address}&hash=1"))

        def save(text, based_on):
            model["content"]["cells"][1]["source"] = text
            body = {"type": "notebook", "content": model["content"], "based_on": based_on}
            request = urllib.request.Request(address, json.dumps(body).encode(), method="PUT")
            return json.load(urllib.request.urlopen(request))

        saved = save("first", model["hash"])
        command("reset", "00")
        late = save("second", saved["hash"])
    assert "too_late" not in saved and '"second"' in (workspace / late["backup"]).read_text()
    name = "00_start_here.ipynb"
    assert (workspace / name).read_bytes() == catalog.lesson(name).notebook.read_bytes()


def test_a_console_publishes_to_a_cell_that_is_listening(new_page):
    listen = """with server.client().pubsub() as p:
    p.subscribe("mine")
    for m in p.listen():
        print(m["type"], m["data"])
        if m["data"] == b"stop": break"""
    with jupyterlab() as (_, link):
        notebook = begin(new_page(), link)
        notebook.run("orders:packed", listen)
        output = notebook.cell("p.listen()").locator(".jp-OutputArea")
        expect(output).to_contain_text("subscribe 1")
        for word in ("hello", "stop"):
            notebook.type("checkout", f"PUBLISH mine {word}")
            expect(output).to_contain_text(f"message b'{word}'")
        notebook.type("checkout", "ECHO last")
        sent = notebook.console("checkout").locator(".sent")
        expect(sent).to_contain_text(["order 1001", "hello", "stop", "last"])
        expect(sent).to_have_count(4)  # none of them again, now that the cell has ended

        line = notebook.console("checkout").locator(".line")
        line.fill("half typed")
        for key, shown in ("Down", "half typed"), ("Up", "ECHO last"), ("Down", "half typed"):
            line.press(f"Arrow{key}")
            expect(line).to_have_value(shown)


def test_the_browser_is_given_a_link_that_works_once_and_holds_no_token(tmp_path):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" >"{tmp_path}/link"\n')
    browser.chmod(0o755)
    options = {"env": os.environ | {"BROWSER": str(browser)}, "browser": True}
    with jupyterlab(**options) as (_, link):
        lab.wait_until(lambda: (tmp_path / "link").exists() and (tmp_path / "link").read_text())
        given = (tmp_path / "link").read_text().strip()
        assert link.partition("token=")[2] not in given
        assert urllib.request.urlopen(given).url == link
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(given)


def test_carrying_on_leaves_the_keyboard_with_a_console_that_is_being_typed_in(new_page, workspace):
    command("setup")
    stored = json.loads((file := workspace / f"{LESSON}.ipynb").read_text())
    first, later, *_ = (cell for cell in stored["cells"] if cell["cell_type"] == "code")
    first["execution_count"], later["execution_count"] = 1, 2
    later["source"] = "import os\nlab.wait_until(lambda: os.path.exists('go'), 600)"
    stored["metadata"]["pubsub_lab_place"] = first["id"]
    file.write_text(json.dumps(stored))
    with jupyterlab() as (_, link):
        (page := new_page()).goto(link)
        banner = (notebook := Notebook(page, LESSON)).panel.locator(BANNER)
        banner.get_by_role("button", name="Carry on").click()
        notebook.console("checkout").locator(".line").click()
        page.keyboard.type("PUBLISH orders:paid ")
        (workspace / "go").touch()
        expect(banner).to_have_count(0)
        page.keyboard.type("whole\n", delay=200)
        expect(notebook.console("warehouse")).to_contain_text('3) "whole"')
