"""Hints that stay open, the course map's way on, and the desk."""

import re

import pytest
from kernel import kernel
from support import script

import lab
from lab.course import catalog, estimate
from lab.grading.verdict import Verdict
from lab.learner import progress
from lab.testing import edit
from lab.testing.answers import define


def pass_(*names):
    for name in names:
        progress.record(Verdict(name, "passed"))


def test_a_new_process_shows_the_open_hints_and_opens_no_more():
    lab.hint("route"), lab.hint("route")
    with script("import lab; print(len(lab.hint('route').shown))") as later:
        assert later.stdout.read() == "2\n"
    stub = define("def route(pubsub, handlers): raise NotImplementedError", "route")
    assert "Hint 2 of 3" in lab.check(stub).page() and progress.load()["route"].hints == 2


def test_run_all_opens_no_hint_and_asking_twice_does(tmp_path):
    with kernel(tmp_path) as running:
        for _ in range(3):
            running.run_cell("first", "import lab")
            running.run_cell("help", "lab.hint('route')")
        assert progress.load()["route"].hints == 1
        running.run_cell("help", "lab.hint('route')")
        assert progress.load()["route"].hints == 2


def test_two_cells_that_ask_open_two_hints_in_any_number_of_kernels(tmp_path):
    for _ in range(2):
        with kernel(tmp_path) as running:
            for cell in ("one", "two", "one", "two"):
                running.run_cell(cell, "lab.hint('route')")
        assert progress.load()["route"].hints == 2


def test_buttons_that_are_pressed_during_a_check_spoil_nothing():
    with lab.incident("jasmine") as incident:
        situation, _, repair = incident.widget.children
        for ticket in "12":
            repair._take({"action": "check", "about": "0", "ticket": ticket})
        lab.wait_until(lambda: incident.checking)
        situation._take({"action": "restart", "about": "mailer", "ticket": "3"})
        lab.wait_until(lambda: "A check is running" in situation.value)
        repair._in_order.submit(int).result()
        assert progress.load()["incident jasmine"].attempts == 1


def test_hints_go_on_opening_when_progress_is_damaged(workspace):
    workspace.mkdir()
    progress.path().write_text("{")
    assert [len(lab.hint("route").shown) for _ in range(2)] == [1, 2]


def test_comparing_after_a_pass_is_not_giving_up():
    mine = "def announce(c, text): return c.publish('shop:news', text)  # <b>"
    page = (verdict := lab.check(define(mine, "announce"))).widget
    verdict.obey({"action": "compare"})
    assert re.search("Yours.*c.publish.*Ours", page.value, re.S)
    assert not progress.load()["announce"].solution_seen


def test_continue_follows_the_route_from_the_lesson_worked_on_last():
    def onward():
        return re.search(r"Continue: (\d+)", lab.progress().widget.value)[1]

    assert onward() == "00"
    assert repr(lab.wrap_up("01")).endswith("(needs Docker)")
    pass_("pager_patterns")
    assert onward() == "03"
    lab.progress().obey({"action": "route", "about": "Essentials"})
    assert onward() == "06" and "Next: 06" in repr(lab.wrap_up("03"))
    pass_(*(catalog.lesson(number).exercises[0].name for number in ("06", "09", "12")))
    assert onward() == "01"
    pass_(catalog.lesson("01").exercises[0].name)
    assert "finished this route" in lab.progress().widget.value


def test_the_map_gives_the_time_of_each_lesson_and_of_the_chosen_route():
    (course_map := lab.progress()).obey({"action": "route", "about": "Essentials"})
    page, route = course_map.widget.value, catalog.courses()[0].routes["Essentials"]
    cores = sum(estimate.of(catalog.lesson(name)).core for name in route.lessons)
    assert f"An estimated {estimate.in_words(cores)}." in page
    assert all(f">{it.core} / {it.whole}<" in page for it in map(estimate.of, catalog.lessons()))


def test_an_end_card_leads_to_the_desk_if_its_incidents_open_elsewhere():
    assert 'at the desk in <a href="14_' in lab.wrap_up("15").page()
    assert not any("desk" in lab.wrap_up(number).page() for number in ("03", "14"))


def test_the_desk_follows_code_and_keeps_the_time_of_an_earlier_day():
    desk = lab.desk()
    with pytest.raises(lab.LabError, match="No incident is running"):
        desk.incident  # noqa: B018
    with lab.incident("jasmine") as first:
        assert desk.incident is first and "jasmine · easy · ◐ in progress" in repr(desk)
    (first.folder / ".seconds").write_text("600")
    with lab.incident("jasmine") as second:
        edit("mailer", r".*psubscribe.*\n", "")(second)
        assert re.match(r"1[01]:\d\d ", second.check().post_mortem["Time taken"])
    assert "jasmine · easy · ✔ solved" in repr(desk)
    desk.close()


@pytest.mark.long
@pytest.mark.parametrize("name", catalog.incidents_to_solve())
def test_each_incident_opens_at_the_desk_with_a_console_and_shows_as_unwell(name):
    with lab.incident(name) as incident:
        situation, consoles, _ = incident.widget.children
        lab.wait_until(
            lambda: ": unwell from" in situation.value or ", unwell from" in situation.value, 30
        )
        assert all("RESP2" in each.screen["status"] for each in consoles.children)
        assert re.findall('aria-label="Restart (\\w+)', situation.value) == list(
            incident.task.files()
        )
