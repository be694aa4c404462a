import re

import pytest
from support import ROOT

from lab.course import catalog

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_lesson_and_page():
    wanted = [f"lessons/{lesson.name}.ipynb" for lesson in catalog.lessons()]
    wanted += [f"docs/{page.name}" for page in PAGES[1:]]
    assert [name for name in wanted if name not in PAGES[0].read_text()] == []
