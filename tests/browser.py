"""Real JupyterLab, started as a learner starts it, in headless Chromium."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from lab.servers.ports import Port
from lab.waiting import eventually

PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


def chromium():
    lightest_first = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    for name in (os.environ.get("CHROMIUM"), *lightest_first):
        if name and (path := shutil.which(name)):
            return path
    return pytest.skip("Chromium is not on PATH. Install it, or set CHROMIUM.")


def wait_until_serving(port):
    """Jupyter prints its link a moment before it listens."""

    def answers():
        with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/api"):
            return True
        return False

    assert eventually(answers, 120)


@contextlib.contextmanager
def jupyterlab(start=(sys.executable, "-m", "lab"), browser=False, flags=(), **options):
    """Yields the process, and the link that it printed."""
    with contextlib.closing(Port()) as port, tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch) / "log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*start, *["--no-browser"] * (not browser), f"--port={port.number}", *flags],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **options,
            )
        try:

            def link():
                return re.search(r"http://127\.0\.0\.1:\d+/\S*token=\w{20,}", log.read_text())

            eventually(lambda: link() or process.poll() is not None, 600)
            assert link(), log.read_text()
            wait_until_serving(port.number)
            yield process, link()[0]
        finally:
            process.terminate()
            process.wait(60)


@contextlib.contextmanager
def pages(**options):
    """Yields a function that opens a page in a browser profile of its own."""
    path = chromium()
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=path, args=flags)

        def new_page():
            page = browser.new_page(**{"viewport": {"width": 1280, "height": 1000}, **options})
            page.set_default_timeout(PATIENCE_MS)
            return page

        try:
            yield new_page
        finally:
            browser.close()


class Notebook:
    """The notebook in front, operated with the mouse and the keyboard."""

    def __init__(self, page, lesson="00_start_here"):
        self.page = page
        self._wait_for(lesson)

    def open(self, lesson):
        """By name, since the file browser's rows move when a folder such as answers/ appears."""
        self.menu("File", "Open from Path…")
        self.page.locator(".jp-Dialog input").fill(f"{lesson}.ipynb")
        self.page.keyboard.press("Enter")
        self._wait_for(Path(lesson).name)

    def follow(self, link, lesson):
        self.panel.get_by_role("link", name=link).first.click()
        self._wait_for(lesson)

    def follow_relative(self, link):
        """JupyterLab takes a link over only once it has resolved it, and may still be scrolling."""
        anchor = self.panel.get_by_role("link", name=link)
        expect(anchor).to_have_attribute("href", re.compile("/files/"))
        anchor.dispatch_event("click")

    def menu(self, name, item):
        self.page.locator(".lm-MenuBar-item").get_by_text(name, exact=True).click()
        self.page.locator(".lm-Menu-itemLabel").get_by_text(item, exact=True).click()

    def run_all(self):
        self.menu("Run", "Run All Cells")
        expect(
            self.panel.locator(".jp-InputPrompt").filter(has_text=re.compile(r"\[\d"))
        ).not_to_have_count(0)
        # Only the cells in view have a prompt on the page, so the last must be among them.
        scroller = self.panel.locator(".jp-WindowedPanel-outer")
        scroller.evaluate("e => e.scrollTop = e.scrollHeight")
        expect(self.panel.locator(".jp-InputPrompt", has_text="[*]")).to_have_count(0)
        expect(self.page.locator("#jp-main-statusbar")).to_contain_text("(ipykernel) | Idle")
        scroller.evaluate("e => e.scrollTop = 0")

    def cell(self, text):
        cell = self.panel.locator(".jp-CodeCell").filter(has_text=text).first
        cell.scroll_into_view_if_needed()
        return cell

    def answer(self, name, source):
        """Replace an exercise's cell, run it, and return its output area."""
        return self.run(f"lab.check({name})", f"{source}\n\nlab.check({name})")

    def edit(self, old, new):
        """Replace the whole of the cell that holds the text `old`."""
        self.cell(old).locator(".cm-content").click()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(new)

    def run(self, old, new=None):
        """Run the cell that holds `old`, perhaps with new code, and return its output area."""
        self.edit(old, new) if new else self.cell(old).locator(".cm-content").click()
        self.page.keyboard.press("Control+Enter")
        return self.panel.locator(".jp-CodeCell.jp-mod-active .jp-OutputArea")

    def confirm(self, menu, item, button):
        self.menu(menu, item)
        self.page.locator(".jp-Dialog button", has_text=button).click()

    def console(self, name):
        return self.panel.locator(f'.pubsub-console[data-name="{name}"]').first

    def type(self, console, line):
        self.console(console).locator(".line").fill(line)
        self.console(console).locator(".line").press("Enter")

    def send(self, console, line):
        """As `type`, but in one step, so that no reload or change of focus can come in between."""
        self.console(console).locator(".line").evaluate(
            "(box, value) => Object.assign(box, { value })"
            ".dispatchEvent(new KeyboardEvent('keydown', { key: 'Enter' }))",
            line,
        )

    def card(self, text):
        card = self.panel.locator(".pubsub-card").filter(has_text=text).first
        card.scroll_into_view_if_needed()
        return card

    def errors(self):
        return self.panel.locator('[data-mime-type="application/vnd.jupyter.stderr"]')

    def _wait_for(self, lesson):
        tab = self.page.locator(".lm-TabBar-tab.jp-mod-current", has_text=lesson)
        self.panel = self.page.locator(f"#{tab.get_attribute('data-id')}")
        expect(self.panel.locator(".jp-Toolbar-kernelName")).to_contain_text("Python 3")
        expect(self.page.locator("#jp-main-statusbar")).to_contain_text("(ipykernel) | Idle")
