"""axe, on the outputs of lessons and of an open incident, in both themes."""

import json

import pytest
from axe_playwright_python.sync_playwright import Axe
from browser import Notebook, chromium, jupyterlab, pages
from playwright.sync_api import expect

from lab.course import catalog

pytestmark = pytest.mark.long

# Between them these have every kind of view.
LESSONS = ("00", "01", "03", "06", "08", "10", "14", "15", "17", "18")


def faults(notebook):
    found, scroller = [], notebook.panel.locator(".jp-WindowedPanel-outer")
    # axe judges the contrast of only what is in view, and JupyterLab's body has no height.
    notebook.page.add_style_tag(content="body { height: 100vh }")
    for theme in ("Dark", "Light"):
        notebook.page.evaluate(
            "theme => jupyterapp.commands.execute('apputils:change-theme', {theme})",
            f"JupyterLab {theme}",
        )
        expect(notebook.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {theme}"
        )
        expect(notebook.page.locator("#jupyterlab-splash")).to_have_count(0)
        while hidden := scroller.evaluate("e => e.scrollHeight - e.clientHeight"):
            height = notebook.page.viewport_size["height"] + hidden + 400
            notebook.page.set_viewport_size({"width": 1366, "height": height})
            notebook.page.wait_for_function(
                "([e, least]) => e.clientHeight > least",
                arg=[scroller.element_handle(), height - 300],
            )
        ours = f"#{notebook.panel.get_attribute('id')} .jp-OutputArea-output"
        report = Axe().run(notebook.page, context=ours, options={"iframes": False}).response
        judged = {rule["id"]: len(rule["nodes"]) for rule in report["passes"]}
        assert judged["color-contrast"] > 50 and judged["button-name"]
        for rule in report["violations"]:
            if rule["impact"] in ("serious", "critical"):
                found += [
                    (theme, rule["id"], node["html"][:120], node["failureSummary"][:200])
                    for node in rule["nodes"][:3]
                ]
    return found


@pytest.mark.parametrize("number", LESSONS)
def test_axe_finds_nothing_serious(number, workspace):
    chromium()
    settings = workspace / ".jupyter/lab/user-settings/@jupyterlab/notebook-extension"
    settings.mkdir(parents=True)
    all_in_view = {"windowingMode": "none", "scrollPastEnd": False}
    (settings / "tracker.jupyterlab-settings").write_text(json.dumps(all_in_view))
    with (
        jupyterlab(flags=["--LabApp.expose_app_in_browser=True"]) as (_, link),
        pages(viewport={"width": 1366, "height": 768}) as new_page,
    ):
        (page := new_page()).goto(link)
        notebook = Notebook(page)
        notebook.open(catalog.lesson(number).name)
        notebook.run_all()
        expect(notebook.errors()).to_have_count(0)
        for form in notebook.panel.locator(".pubsub-card form:has([type=radio])").all()[:1]:
            form.get_by_role("radio").first.check()
            form.get_by_role("button").click()
            expect(
                notebook.panel.locator(".pubsub-card", has_text="You said").first
            ).to_be_visible()
        for hint in notebook.panel.get_by_role("button", name="Show hint 1").all()[:1]:
            hint.click()
            expect(notebook.panel).to_contain_text("Hint 1 of")
        if number == "14":
            assert faults(notebook) == []
            notebook.panel.get_by_role("button", name="Open: Thank you").click()
            expect(notebook.panel.get_by_role("img", name="unwell")).to_be_visible()
        assert faults(notebook) == []
