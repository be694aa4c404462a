"""The site: one build of the whole course, read as files and in Chromium, and small ones."""

import functools
import http.server
import json
import re
import shutil
import threading
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from browser import pages
from filelock import FileLock
from lxml import html
from playwright.sync_api import expect
from support import ROOT, command

from lab import settings
from lab.authoring import build, new, site
from lab.classroom import kit, wheels
from lab.classroom.edition import Edition
from lab.course import catalog, notebook
from lab.course.lesson import numbered
from lab.errors import LabError
from lab.servers import binaries
from lab.servers.lifetime import PASSWORD_PREFIX
from lab.views.markup import markdown

MARKUP = "<img src=x onerror=alert(1)> <script>alert(2)</script> {raw}`x` $a$ --b"
PLAIN = ("{eu}", "(a)=", "+++", "% lost")  # each means something to MyST, and nothing to Jupyter
PROSE = f"""\
---
Ruled: twice
---

{MARKUP} <kbd>Ctrl</kbd> <!-- Unsaid --> <details><summary>Why?</summary><p>Tucked</p></details>

![A badge](https://example.org/badge.png)

{(2 * chr(10)).join(PLAIN)}

```{{r}}
fenced
```

# What's `PING` 2.0?

[Here](#What's-PING-2.0?) and [shards](04_sharded_channels.ipynb)
"""


@pytest.fixture(scope="session")
def whole(tmp_path_factory, worker_id):
    """Built by the first worker that needs it, for them all. No test may change it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "host" / "o curso é aqui"
    with FileLock(folder.parent.with_suffix(".lock")):
        if not folder.exists():
            address = "https://example.org/course"
            made = command("site", folder, "--repository", address, env={"LAB_COURSES": ""})
            assert made.returncode == 0, made.stderr
    return folder


@pytest.fixture
def no_manual(tmp_path, monkeypatch):
    """As in an installed package. The manual takes most of a small site's time."""
    monkeypatch.setattr(site.sources, "DOCS", tmp_path / "no docs")


def read(file):
    return html.fromstring(file.read_text("utf-8"))


def letters(text):
    return re.sub(r"\W|_", "", text)


def rendered(text):
    return letters(html.fromstring(markdown(text)).text_content())


def shown(file, unfolded):
    article = read(file).find(".//article")
    for part in [] if unfolded else article.xpath(".//details/*[not(self::summary)]"):
        part.drop_tree()
    return letters(article.text_content())


def shown_of(folder, lesson):
    return shown(folder / f"{lesson.name}.html", unfolded=True)


@functools.cache
def everything(folder, unfolded):
    return " ".join(shown(it, unfolded) for it in folder.rglob("*.html"))


def contents(folder):
    return {it.relative_to(folder): it.read_bytes() for it in folder.rglob("*") if it.is_file()}


def solutions(lesson):
    for cell in lesson.cells:
        if "solution" in cell.tags:
            yield letters(cell.text)
        elif "why" in cell.tags:
            yield rendered(cell.text)
        elif "hints" in cell.tags:
            yield rendered(numbered(cell)[2])


def dead_links(folder):
    trees = {it: read(it) for it in folder.rglob("*.html")}
    ids = {file: {"", *tree.xpath("//@id")} for file, tree in trees.items()}
    dead = []
    for file, tree in trees.items():
        for element, _, link, _ in tree.iterlinks():
            to = urlsplit(link)
            if to.scheme == "data" or (to.scheme == "https" and element.tag == "a"):
                continue
            target = (file.parent / unquote(to.path)).resolve() if to.path else file
            there = not to.netloc and target.is_file() and target.is_relative_to(folder)
            if not (there and unquote(to.fragment) in ids.get(target, {""})):
                dead.append((file.name, link))
    return dead


def test_every_link_leads_somewhere_and_none_was_lost(whole):
    assert dead_links(whole) == []
    written = {f"docs/{it.stem}": it.read_text() for it in (ROOT / "docs").glob("*.md")}
    for lesson in catalog.lessons():
        cells = (it for it in notebook.cells(lesson.notebook) if it["cell_type"] == "markdown")
        written[lesson.name] = "\n".join(map(notebook.text, cells))
    for name, text in written.items():
        links = read(whole / f"{name}.html").xpath(
            "//article//a[@class='reference external']/@href"
        )
        text = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", text)
        for target in re.findall(r"\]\((?:[./\w]*/)?([\w-]+)\.(?:md|ipynb|yaml)", text):
            assert any(f"{target}.html" in it for it in links), (name, target)
    assert "../recipes/index.html" in read(whole / "docs/recipes.html").xpath("//article//@href")
    assert "https://example.org/course" in read(whole / "index.html").xpath("//article//@href")


def test_the_lessons_follow_one_another_and_lead_to_the_cheat_sheet(whole):
    names = ["index", *(it.name for it in catalog.lessons()), "docs/cheat-sheet"]
    onward = [read(whole / f"{it}.html").xpath("//a[@class='next-page']/@href") for it in names]
    assert onward[:-1] == [[f"{it}.html"] for it in names[1:]]
    listed = read(whole / "index.html").xpath("//*[@class='sidebar-tree']//a/@href")
    assert [it for it in listed if "#" in it] == []


def test_no_page_shows_an_answer_until_it_is_unfolded(whole):
    folded, unfolded = everything(whole, False), everything(whole, True)
    secrets = [it for lesson in catalog.lessons() for it in solutions(lesson)]
    secrets += [letters(it.read_text()) for it in settings.RECIPES.glob("*.py")]
    for question in (it for lesson in catalog.lessons() for it in lesson.questions.values()):
        secrets.append(rendered(question.why or question.right.reply))
    assert [it for it in secrets if it not in unfolded] == []
    assert [it for it in secrets if it in folded] == []
    incidents = [catalog.incidents()[it](seed=0) for it in catalog.incidents_to_solve()]
    absent = [rendered(it.post_mortem.cause) for it in incidents] + ["withlabclaim", "LABPROGRESS"]
    lessons = " ".join(shown_of(whole, it) for it in catalog.lessons())
    assert [it for it in absent if it in lessons] == []


def test_a_lesson_shows_what_it_asks_and_no_result_of_an_experiment(whole):
    for lesson in catalog.lessons():
        page = shown(file := whole / f"{lesson.name}.html", unfolded=False)
        asked = [letters(it.text) for it in lesson.cells if "stub" in it.tags]
        for question in lesson.questions.values():
            asked.append(rendered(question.stem))
            asked += [rendered(it.text) for it in question.options if not question.is_number]
        assert [it for it in asked if it not in page] == []
        assert not [it for it in lesson.exercises if letters(f"{it.name}: passed") in page]
        folds = read(file).xpath("//details[starts-with(summary, 'Show the result')]")
        assert len(folds) == sum(bool(it.observe) for it in lesson.questions.values())
        for fold in folds:
            experiment = fold.getprevious()
            assert experiment.find_class("cell_input") and not experiment.find_class("cell_output")
            assert len(fold.find_class("output")) >= 2  # the experiment's, and the answer


def test_all_that_builds_on_a_result_is_folded_with_it(whole):
    for lesson in catalog.lessons():
        article = read(whole / f"{lesson.name}.html").find(".//article")
        for fold in article.xpath(".//details[starts-with(summary, 'Show the result')]"):
            assert fold.getparent().tag == "section" and not fold.xpath(".//section")
            assert "Predict." not in fold.text_content() and "Hint 1" not in fold.text_content()
            if (after := fold.getnext()) is not None and after.tag != "section":
                assert after.text_content().strip().startswith("Predict.")


def test_no_paragraph_of_a_lesson_is_lost(whole):
    for lesson in catalog.lessons():
        cells = (it for it in notebook.cells(lesson.notebook) if it["cell_type"] == "markdown")
        paragraphs = (part for it in cells for part in markdown(notebook.text(it)).split("\n"))
        words = [letters(html.fromstring(it).text_content()) for it in paragraphs if "<p>" in it]
        page = shown_of(whole, lesson)
        assert words and [it for it in words if it not in page] == []


def test_nothing_looks_alive_or_comes_from_this_machine(whole):
    for file in whole.rglob("*.html"):
        article = read(file).find(".//article")
        assert not article.xpath(".//button | .//input | .//script | .//img[not(@alt != '')]")
    private = [str(ROOT), str(whole.parent), "site-packages", "jupyter.widget"]
    pattern = "|".join([*map(re.escape, private), f"{PASSWORD_PREFIX}[0-9a-f]{{8}}"]).encode()
    assert [name for name, it in contents(whole).items() if re.search(pattern, it)] == []


@pytest.fixture
def hosted(whole):
    """Its address on a plain static host, under a sub-path."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=whole.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as host:
        threading.Thread(target=host.serve_forever).start()
        yield f"http://127.0.0.1:{host.server_port}/{whole.as_uri().rpartition('/')[2]}"
        host.shutdown()


def recorded(page, home):
    """The list of errors, and of requests for anything outside `home`, which are not sent."""
    trouble = []
    page.route(lambda it: not it.startswith(home), lambda it: it.abort())
    page.on("request", lambda it: it.url.startswith((home, "data:")) or trouble.append(it.url))
    page.on("response", lambda it: it.status < 400 or trouble.append(it.url))
    page.on("pageerror", lambda it: trouble.append(it))
    return trouble


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")


@pytest.mark.long
def test_search_works_with_or_without_a_server_and_quotes_nothing(whole, hosted):
    with pages() as new_page:
        for home in whole.as_uri(), hosted:
            trouble = recorded(page := new_page(), home)
            page.goto(f"{home}/docs/cheat-sheet.html")
            page.get_by_placeholder("Search").fill("pager_patterns")
            page.keyboard.press("Enter")
            expect(page.locator(".search-summary")).to_contain_text("Search finished")
            page.wait_for_load_state("networkidle")
            found = page.locator("#search-results li")
            assert found.all_inner_texts() == found.locator("a").all_inner_texts()
            found.get_by_text("03. Subscribe and publish").first.click()
            solution = page.locator("details", has_text='"orders:*:failed", "payments:*"')
            expect(solution.locator("pre")).to_be_hidden()
            solution.get_by_text("Show our solution").click()
            expect(solution.get_by_text("pager_patterns: passed")).to_be_visible()
            assert trouble == []


@pytest.mark.long
def test_every_page_fits_a_phone_and_asks_no_other_host(whole):
    with pages(viewport={"width": 375, "height": 700}) as new_page:
        trouble = recorded(page := new_page(), whole.as_uri())
        for file in whole.rglob("*.html"):
            page.goto(file.as_uri())
            unfold(page)
            if page.evaluate("document.documentElement.scrollWidth") > 375:
                trouble.append(f"{file.name} is too wide")
            boxes = page.locator(".table-wrapper, .cell_output pre")
            if boxes.evaluate_all("all => all.some(it => it.scrollWidth > it.clientWidth)"):
                trouble.append(f"{file.name} has a table or an output that scrolls")
        assert trouble == []


@pytest.mark.long
@pytest.mark.parametrize(("scheme", "width"), [("light", 1366), ("dark", 375)])
def test_axe_finds_nothing_serious(whole, scheme, width):
    found = []
    with pages(color_scheme=scheme, viewport={"width": width, "height": 900}) as new_page:
        page = new_page()
        for name in "index", "00_start_here", "18_drill_your_own", "docs/cheat-sheet":
            page.goto((whole / f"{name}.html").as_uri())
            unfold(page)
            report = Axe().run(page).response
            assert "color-contrast" in [rule["id"] for rule in report["passes"]]
            serious = (it for it in report["violations"] if it["impact"] in ("serious", "critical"))
            found += [(name, it["id"], it["nodes"][0]["html"][:200]) for it in serious]
    assert found == []


def test_the_same_site_is_not_built_twice(whole, monkeypatch):
    monkeypatch.setattr(site, "_run_sphinx", None)
    assert not site.make(whole, catalog.lessons(), True, "https://example.org/course")


def test_a_failed_build_leaves_the_earlier_site(whole, tmp_path, monkeypatch, no_manual):
    before = contents(folder := shutil.copytree(whole, tmp_path / "site"))
    sound = site.sources.files
    monkeypatch.setattr(site.sources, "files", lambda *it: sound(*it) | {"00_a.ipynb": b"{"})
    with pytest.raises(LabError, match="Sphinx failed"):
        site.make(folder, catalog.lessons()[:1], False)
    assert contents(folder) == before


def test_the_next_build_mends_one_that_stopped_among_the_pages(tmp_path, monkeypatch):
    def publish(*names):
        shutil.rmtree(built := tmp_path / "built", ignore_errors=True)
        built.mkdir()
        for name in names:
            (built / name).write_text(name)
        site.folder.replace(tmp_path / "site", built, "".join(names))

    def stop_at_c(file, target, move=Path.replace):
        if file.name == "c":
            raise KeyboardInterrupt
        return move(file, target)

    publish("a")
    monkeypatch.setattr(Path, "replace", stop_at_c)
    with pytest.raises(KeyboardInterrupt):
        publish("b", "c")
    assert (tmp_path / "site" / "b").exists() and not site.folder.holds(tmp_path / "site", "bc")
    publish("d")
    assert [it.name for it in (tmp_path / "site").glob("[!.]*")] == ["d"]


@pytest.fixture
def own_lesson(tmp_path, monkeypatch):
    """Of an instructor's course, with markup in its prose and in an output. Nothing is executed."""
    file = new.write(tmp_path / "own") / "lesson.py"
    more = f"# %% [markdown]\n'''\n{PROSE}'''\n\n# %%\nlab.solution('x')\n\n# %%\n1\n"
    file.write_text(f"{file.read_text()}\n{more}")
    monkeypatch.setenv("LAB_COURSES", str(tmp_path / "own"))
    monkeypatch.setattr(build, "_execute", lambda *_: None)
    build.build(lesson := catalog.lesson(file.parent.name))
    stored = json.loads(lesson.solution.read_bytes())
    alive = '<button>Go</button><script src="https://example.org/a.js"></script></details>'
    alive += '<p style="background:URL(https://example.org/a.png)">Styled</p>'
    kinds = {"text/html": alive, "text/markdown": "**Marked**", "application/json": [1, 2]}
    kinds["image/svg+xml"] = '<svg xmlns="http://www.w3.org/2000/svg"/>'
    stored["cells"][-2]["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "Psst"}]
    stored["cells"][-1]["outputs"] = [
        {"output_type": "stream", "name": "stdout", "text": f"payload {MARKUP}"},
        *(
            {"output_type": "display_data", "metadata": {}, "data": dict([it])}
            for it in kinds.items()
        ),
    ]
    lesson.solution.write_text(json.dumps(stored))
    return lesson


def test_an_authors_markup_reads_as_in_jupyter_and_does_nothing(tmp_path, own_lesson, no_manual):
    site.make(folder := tmp_path / "site", [own_lesson], True)
    assert dead_links(folder) == []
    page = read(file := folder / f"{own_lesson.name}.html").find(".//article")
    assert not page.xpath(".//script | .//button | .//@onerror") and len(page.findall(".//h1")) == 1
    assert [it.partition(";")[0] for it in page.xpath(".//@src")] == ["data:image/svg+xml"]
    wanted = (f"payload {MARKUP}", "{raw}x $a$ --b", "A badge", "Ruled: twice", "fenced", *PLAIN)
    assert [it for it in wanted if it not in page.text_content()] == []
    assert page.xpath(".//kbd[.='Ctrl']") and page.xpath(".//strong[.='Marked']")
    assert page.xpath(".//p[.='Styled' and not(@style)]") and "Unsaid" not in file.read_text()
    assert f"{own_lesson.name}.html#whats-ping-20" in page.xpath(".//@href")
    for secret in *solutions(own_lesson), "Psst", "Tucked":
        assert secret in shown(file, unfolded=True) and secret not in shown(file, unfolded=False)


@pytest.mark.long
def test_an_edition_replaces_the_whole_course_and_keeps_only_its_own(whole, tmp_path, own_lesson):
    folder = shutil.copytree(whole, tmp_path / "site")
    for name in "CNAME", ".git/HEAD":
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("the host's")
    made = command("site", folder, "--lessons", f"03,{own_lesson.number}", "--no-solutions")
    assert made.returncode == 0, made.stderr
    assert [it.name[:2] for it in sorted(folder.glob("[0-9]*"))] == ["00", "03", own_lesson.number]
    assert (folder / "CNAME").read_text() == (folder / ".git/HEAD").read_text() == "the host's"
    assert not (folder / "recipes").exists() and not (folder / "docs/teaching.html").exists()
    assert dead_links(folder) == []
    text = everything(folder, unfolded=True)
    ours = (it for lesson in catalog.lessons() if lesson != own_lesson for it in solutions(lesson))
    assert [it for it in ours if it in text] == [] and "Hint2" in text
    assert not [it for it in contents(folder).values() if b"04_sharded" in it]
    assert not [it for it in [*solutions(own_lesson), "Psst"] if it in shown_of(folder, own_lesson)]


@pytest.mark.long
def test_a_kit_holds_the_site_of_its_edition(tmp_path, own_lesson, monkeypatch):
    monkeypatch.setattr(wheels, "gather", lambda *_: None)
    monkeypatch.setattr(binaries, "mirror", lambda *_: None)
    (tmp_path / "kit" / "kit").mkdir(parents=True)
    (folder := tmp_path / "kit" / "solutions-html").mkdir()
    (folder / "09_reconnects.html").write_text("from an older kit")
    kit.make(folder.parent, Edition.of([own_lesson.name], True), [wheels.Target.here()])
    assert [it.stem for it in sorted(folder.glob("[0-9]*"))] == ["00_start_here", own_lesson.name]
    assert dead_links(folder) == []
    assert "(solutions-html/index.html)" in (folder.parent / "README.md").read_text()
    assert not site.make(folder, Edition.of([own_lesson.name], True).chosen, True)
    kit.make(folder.parent, Edition.of([own_lesson.name], False), [wheels.Target.here()])
    assert not folder.exists()


def test_a_place_that_holds_anything_else_is_refused(whole, tmp_path, own_lesson):
    for name in "mine/index.html", "file", "site/docs/notes.txt":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("mine")
    shutil.copytree(whole, tmp_path / "site", dirs_exist_ok=True)
    before = contents(tmp_path)
    for place, cause in {
        tmp_path / "mine": "other files, such as index.html",
        tmp_path / "site": "other files, such as docs/notes.txt",
        tmp_path / "file": "is a file",
        tmp_path / "file" / "site": "is a file",
        Path("/dev/null"): "is a file",
        tmp_path / "own" / "site": "outside the course's own",
        ROOT: "outside the course's own",
        ROOT / "docs": "outside the course's own",
    }.items():
        with pytest.raises(LabError, match=cause):
            site.make(place, [own_lesson], True)
    assert contents(tmp_path) == before


def test_a_lesson_that_was_never_built_is_named(tmp_path, own_lesson):
    own_lesson.solution.unlink()
    with pytest.raises(LabError, match=f"build {own_lesson.name}"):
        site.make(tmp_path / "site", [own_lesson], True)
    assert not (tmp_path / "site").exists()
