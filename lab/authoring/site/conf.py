"""Sphinx's settings, and the last touches to each page. Sphinx runs a copy of this file."""

import posixpath
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from bs4 import BeautifulSoup, Tag
from sphinx.application import Sphinx

project = html_title = "Pub/Sub Lab"
extensions = ["myst_nb"]
nb_execution_mode = "off"
highlight_language = "text"
smartquotes = False
myst_all_links_external = True  # _relink resolves them, with those in outputs
myst_enable_extensions = ["attrs_block", "strikethrough"]
myst_disable_syntax = ["html_block", "html_inline", "myst_role", "myst_line_comment"]

html_theme = "furo"
html_static_path = ["theme"]
html_css_files = ["course.css"]
html_show_search_summary = False  # an excerpt could quote a folded answer
html_copy_source = html_use_index = html_show_copyright = False
pygments_style = "a11y-high-contrast-light"
pygments_dark_style = "a11y-dark"

_SPOILER = "This page gives away parts of exercises. Show it"


def setup(app: Sphinx) -> None:
    app.connect("html-page-context", _finish)


def _finish(app: Sphinx, page: str, _: str, context: dict[str, Any], __: object) -> None:
    if "body" not in context:
        return
    body = BeautifulSoup(context["body"], "html.parser")
    for picture in body.select("img"):
        if not re.match(r"data:|(\.\./)*_images/", str(picture.get("src"))):
            picture.replace_with(str(picture.get("alt", "")))  # another host's, or a missing one
    for link in body.select("a[href]:not(.internal, .headerlink)"):
        _relink(link, page, app.env.found_docs)
    for heading in body.select("h1, h2, h3, h4, h5, h6"):
        if not body.find(id=(anchor := _anchor(heading.get_text()))):
            heading["id"] = anchor
    for box in body.select("pre, .table-wrapper, .output.text_html"):
        box["tabindex"] = "0"  # so that a keyboard can scroll it
    if app.env.metadata[page].get("spoils") and body.h1:
        fold = body.new_tag("details", attrs={"class": "fold"})
        fold.extend([body.new_tag("summary", string=_SPOILER), *body.h1.next_siblings])
        body.h1.insert_after(fold)
    context["body"] = str(body)


def _relink(link: Tag, page: str, pages: Collection[str]) -> None:
    """A link to a file of the course leads to its page or, if it has none, becomes its words."""
    address = urlsplit(str(link["href"]))
    if address.scheme in ("http", "https", "mailto"):
        return
    path, kind = posixpath.splitext(unquote(address.path).rstrip("/"))
    here = posixpath.dirname(page)
    name = posixpath.normpath(f"/{here}/{path}")[1:].replace("README", "index") if path else page
    names = [posixpath.basename(path)] if kind == ".ipynb" else [name, f"{name}/index"]
    if address.scheme or address.netloc or not (found := [it for it in names if it in pages]):
        link.unwrap()
        return
    anchor = "" if address.fragment.startswith("cell-id=") else _anchor(unquote(address.fragment))
    target = posixpath.relpath(f"/{found[0]}.html", f"/{here}")
    link["href"] = quote(target) + f"#{anchor}" * bool(anchor)


def _anchor(heading: str) -> str:
    """GitHub's name for a heading. Given Jupyter's name for it, this returns the same."""
    return re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-"))
