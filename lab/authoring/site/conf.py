"""Sphinx's settings, and the last touches to each page. Sphinx runs a copy of this file."""

import functools
import gc
import posixpath
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import nh3
from docutils import nodes
from lxml import html
from sphinx.application import Sphinx
from sphinx.search.en import SearchEnglish

project = html_title = "Pub/Sub Lab"
extensions = ["myst_nb"]
nb_execution_mode = "off"
nb_merge_streams = True
highlight_language = "text"
smartquotes = False
myst_all_links_external = True  # _relink resolves them, with those in outputs
myst_enable_extensions = ["strikethrough"]
myst_disable_syntax = ["myst_role", "myst_line_comment", "myst_target", "myst_block_break"]

html_theme = "furo"
html_static_path = ["theme"]
html_css_files = ["course.css"]
html_show_search_summary = False  # an excerpt could quote a folded answer
html_copy_source = html_use_index = html_show_copyright = False
pygments_style = "a11y-high-contrast-light"
pygments_dark_style = "a11y-dark"

_SPOILER = '<details class="fold"><summary>Show this page, which gives away some answers</summary>'
_SCROLLS = re.compile("table-wrapper|text_html|overflow-x")
_MAY_FETCH = re.compile(r"(?i)url|image|\\")
_STILL = nh3.Cleaner(  # no script, control, frame, comment or style sheet
    tags={*nh3.ALLOWED_TAGS, "section"},
    attributes={**nh3.ALLOWED_ATTRIBUTES, "*": {"class", "id", "open", "role", "style", "title"}},
    url_schemes={*nh3.ALLOWED_URL_SCHEMES, "data"},
    attribute_filter=lambda _, key, it: None if key == "style" and _MAY_FETCH.search(it) else it,
    link_rel=None,
)


class _English(SearchEnglish):
    stem = functools.cache(SearchEnglish.stem)  # Sphinx forgets its stems after each page


def setup(app: Sphinx) -> None:
    gc.disable()  # it would search the pages' trees again and again, in a process that soon ends
    app.add_search_language(_English)
    app.connect("doctree-read", _bare_raw_cells)
    app.connect("doctree-read", _one_title, priority=400)  # before the contents are collected
    app.connect("html-page-context", _finish, priority=600)  # after the theme's own


def _one_title(_: Sphinx, tree: nodes.document) -> None:
    """A second top heading would be listed as a page of its own."""
    sections = [it for it in tree.children if isinstance(it, nodes.section)]
    for later in sections[1:]:
        tree.remove(later)
        sections[0].append(later)


def _bare_raw_cells(_: Sphinx, tree: nodes.document) -> None:
    """One raw cell opens a fold and another closes it, so neither may get a <div> around it."""
    for raw in tree.findall(nodes.raw):
        if isinstance(raw.parent, nodes.section):
            raw["classes"] = []


def _finish(app: Sphinx, page: str, _: str, context: dict[str, Any], __: object) -> None:
    levelled = 'role="heading" aria-level="2"'  # which a screen reader needs
    context["furo_navigation_tree"] = context["furo_navigation_tree"].replace(
        'role="heading"', levelled
    )
    if "body" not in context:
        return
    body = html.fragment_fromstring(_STILL.clean(context["body"]), create_parent="div")
    for picture in body.findall(".//img"):
        if not re.match(r"data:|(\.\./)*_images/", picture.get("src", "")):
            words = picture.get("alt")  # of another host's picture, or a missing one
            picture.text = f"(Picture: {words})" if words else ""
            picture.drop_tag()
    for table in body.xpath(".//table[contains(@class, 'docutils')]"):
        _label(table)
    for link in body.xpath(
        ".//a[@href and not(contains(@class, 'internal') or @class='headerlink')]"
    ):
        _relink(link, page, app.env.found_docs)
    taken = set(body.xpath(".//@id"))
    for heading in body.iter("h1", "h2", "h3", "h4", "h5", "h6"):
        if (anchor := _anchor(heading.text_content())) not in taken:
            heading.set("id", anchor)
            taken.add(anchor)
    for box in body.iter("pre", "div"):
        if box.tag == "pre" or _SCROLLS.search(box.get("class", "") + box.get("style", "")):
            box.set("tabindex", "0")  # so that a keyboard can scroll it
    if app.env.metadata[page].get("spoils") and (title := body.find(".//h1")) is not None:
        (fold := html.fragment_fromstring(_SPOILER)).extend(list(title.itersiblings()))
        title.addnext(fold)
    context["body"] = html.tostring(body, encoding="unicode")


def _label(table: html.HtmlElement) -> None:
    """A phone has no room for columns of prose, so it shows each row as a labelled list."""
    table.classes.add("stacked")
    labels = [it.text_content() for it in table.findall("thead/tr/th")]
    for row in table.findall("tbody/tr"):
        for cell, label in zip(row, labels, strict=False):
            if label and cell.text_content():
                cell.set("data-label", label)


def _relink(link: html.HtmlElement, page: str, pages: Collection[str]) -> None:
    """A link to a file of the course leads to its page or, if it has none, becomes its words."""
    address = urlsplit(link.get("href"))
    if address.scheme in ("http", "https", "mailto"):
        return
    path, kind = posixpath.splitext(unquote(address.path).rstrip("/"))
    here = posixpath.dirname(page)
    name = posixpath.normpath(posixpath.join("/", here, path))[1:] if path else page
    name = name.replace("README", "index")
    names = [posixpath.basename(path)] if kind == ".ipynb" else [name, f"{name}/index"]
    if address.scheme or address.netloc or not (found := [it for it in names if it in pages]):
        link.drop_tag()
        return
    anchor = "" if address.fragment.startswith("cell-id=") else _anchor(unquote(address.fragment))
    target = posixpath.relpath(f"/{found[0]}.html", f"/{here}")
    link.set("href", quote(target) + f"#{anchor}" * bool(anchor))


def _anchor(heading: str) -> str:
    """GitHub's name for a heading. Given Jupyter's name for it, this returns the same."""
    return re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-"))
