"""Questions, help, the map and the incident desk, operated in real JupyterLab."""

import re

import pytest
from browser import Notebook, chromium, jupyterlab, pages
from playwright.sync_api import expect

from lab.course import catalog
from lab.learner import progress

KEY = "00_start_here/get-a-channel"
PATTERNS = 'def pager_patterns(): return ["payments:*", "orders:*:failed"]  # my own'


@pytest.fixture
def notebook():
    chromium()
    with jupyterlab() as (_, link), pages(viewport={"width": 1366, "height": 768}) as new_page:
        (page := new_page()).goto(link)
        yield Notebook(page)


def press(card, name):
    card.get_by_role("button", name=name).click()


def test_a_prediction_is_missed_by_keyboard_and_put_right_in_the_review(notebook):
    notebook.run_all()
    expect(notebook.card("The result")).to_contain_text("Lock in a prediction")
    assert progress.read().questions == {}

    keys, asked = notebook.page.keyboard, notebook.card("Your prediction")
    asked.get_by_label("as for a missing key").focus()
    for key in ("ArrowDown", "Tab", "Enter"):
        keys.press(key)
    expect(asked).to_contain_text("You said: A WRONGTYPE error")
    result = notebook.card("The result")
    expect(result).to_contain_text("But a channel is not a type of key.")
    expect(result).to_contain_text("What happened: GET returned None.")

    review = notebook.card("1 question to review")
    review.get_by_role("link", name="Back to 00").click()
    expect(notebook.panel.get_by_role("blockquote")).to_be_in_viewport()
    review = notebook.card("From lesson 00")
    review.get_by_label("as for a missing key").check()
    press(review, "Lock it in")
    expect(review).to_contain_text("Nothing to review")
    guess = progress.read().questions[KEY]
    assert (guess.first, guess.right, guess.reviewed) == ("A `WRONGTYPE` error", False, True)


@pytest.mark.long
def test_help_is_asked_for_and_outlives_the_kernel(notebook):
    wrong = "def announce(client, text): return 0"
    verdict = notebook.answer("announce", wrong)
    verdict.get_by_role("button", name="Show hint 1").dblclick()
    expect(verdict).to_contain_text("Hint 1 of 3:")
    press(verdict, "Show the solution")
    press(verdict, "Not now")
    expect(verdict.get_by_role("button", name="Show hint 2")).to_be_visible()
    standing = progress.load()["announce"]
    assert (standing.hints, standing.solution_seen) == (1, False)

    notebook.confirm("Kernel", "Restart Kernel…", "Restart")
    expect(notebook.cell("lab.check(announce)")).to_contain_text("Not live")
    verdict = notebook.answer("announce", wrong)
    expect(verdict.get_by_role("button", name="Show hint 2")).to_be_visible()
    expect(verdict).to_contain_text("Hint 1 of 3:")
    press(verdict, "Show the solution")
    press(verdict, "Show it")
    expect(verdict).to_contain_text("Why it is written this way")

    verdict = notebook.answer("announce", "def announce(c, t): return c.publish('shop:news', t)")
    press(verdict, "Compare yours with ours")
    expect(verdict).to_contain_text(re.compile(r"Yours.*c\.publish.*Ours.*client\.publish", re.S))


@pytest.mark.long
def test_the_map_is_current_without_being_run_and_a_lesson_resets(notebook, workspace):
    press(notebook.card("Your route"), "On call")
    notebook.follow("Continue: 03", "03_subscribe_and_publish")
    notebook.answer("pager_patterns", PATTERNS)
    end = notebook.card("This lesson")
    expect(end).to_contain_text("1 of 3 exercises passed")
    expect(end.get_by_role("link", name="Next: 06")).to_be_visible()
    press(end, "Reset this lesson")
    press(end, "Reset it")
    expect(notebook.panel).not_to_contain_text("my own")
    assert any("my own" in path.read_text() for path in workspace.glob("backups/03*"))
    notebook.card("Reset this lesson").get_by_role("link", name="Course map").click()
    home = Notebook(notebook.page)
    expect(home.card("Your route")).to_contain_text("✔ pager_patterns")
    home.open("solutions/01_why_pubsub")
    expect(home.panel.get_by_text("Your prediction").first).to_be_attached()
    expect(home.panel.locator(".pubsub-card")).to_have_count(0)


@pytest.mark.long
def test_an_incident_goes_from_its_card_to_a_pass(notebook):
    page = notebook.page
    notebook.open("14_incident_room")
    press(notebook.card("incidents solved"), "Open: Thank you")
    situation = notebook.card("Your pager says")
    expect(situation.get_by_role("img", name="mailer: orders: unwell")).to_be_visible()
    expect(situation.get_by_text("Your pager says")).to_be_in_viewport()
    notebook.type("server", "PUBSUB NUMPAT")
    expect(notebook.console("server")).to_contain_text("(integer) 1")
    press(repair := notebook.card("Your repair"), "Show hint 1")
    expect(repair).to_contain_text("Hint 1 of 3:")
    press(repair, "Check my repair")
    expect(repair).to_contain_text("each order once (failed)")

    situation.get_by_role("link", name="Edit mailer.py").click()
    page.locator(".jp-FileEditor .cm-line", has_text="psubscribe").click()
    for key in ("End", "Shift+Home", "Backspace", "ControlOrMeta+s"):
        page.keyboard.press(key)
    expect(page.locator(".lm-TabBar-tab.jp-mod-dirty", has_text="mailer.py")).to_have_count(0)
    page.locator(".lm-TabBar-tab", has_text="14_incident_room").click()
    press(situation, "Restart mailer")
    expect(situation).to_contain_text("you restarted mailer")
    press(repair, "Check my repair")
    expect(repair).to_contain_text(re.compile(r"passed.*Cause:.*Time taken: \d+:\d\d", re.S))
    press(notebook.card("All incidents"), "All incidents")
    solved = f"1 of {len(catalog.incidents_to_solve())} incidents solved"
    expect(notebook.card(solved)).to_contain_text("jasmine · easy · ✔ solved")


@pytest.mark.long
def test_the_cards_work_in_an_editor_without_the_courses_additions(tmp_path):
    chromium()
    bare = [f"--LabApp.extra_labextensions_path={tmp_path}"]
    with jupyterlab(flags=bare) as (_, link), pages() as new_page:
        (page := new_page()).goto(link)
        notebook = Notebook(page)
        expect(notebook.panel.locator(".pubsub-card")).to_have_count(0)
        notebook.run_all()
        (asked := notebook.card("Your prediction")).get_by_label("as for a missing key").check()
        press(asked, "Lock it in")
        expect(notebook.card("The result")).to_contain_text("✔ Right")
        notebook.menu("File", "Save Notebook")
        expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
        notebook.card("This lesson").get_by_role("link", name="Next: 01").click()
        expect(Notebook(page, "01_why_pubsub").panel.locator("h1")).to_contain_text("01. Why")
