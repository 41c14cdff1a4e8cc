"""The manual stays short, has no broken link, and explains each state."""

import re

import pytest

from draino_py.core.lifecycle.stages import Stage
from tests.story import ROOT

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_text_that_is_not_generated_stays_short():
    texts = (re.sub(r"(?s)<!-- (\w+) -->.*?<!-- /\1 -->", "", path.read_text()) for path in MANUAL)
    assert sum(len(text.split()) for text in texts) < 16000


def test_every_state_is_explained():
    page = (ROOT / "docs/reference/states.md").read_text().partition("## Why a node waits")[0]
    assert [state for state in Stage if f"| {state} |" not in page] == []


@pytest.mark.parametrize("path", [*MANUAL, ROOT / "CHANGELOG.md"], ids=lambda path: path.name)
def test_every_link_leads_to_a_page_and_a_heading(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        page = (path.parent / target) if target else path
        assert page.exists(), target
        headings = [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-")
            for each in re.findall("(?m)^#+ (.*)", page.read_text() if anchor else "")
        ]
        assert not anchor or anchor in headings, f"{target}#{anchor}"
