"""Keeps the tables of flags in docs/ true. Run this file with Python to write them again."""

import re
from pathlib import Path

import pytest

from draino_py.cli.draino_flags import DRAINO
from draino_py.cli.rescheduler import RESCHEDULER

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {DOCS / "flags.md": DRAINO, DOCS / "rescheduler.md": RESCHEDULER}


def with_current_table(page):
    before, _, after = re.split(r"<!-- /?flags -->", page.read_text(encoding="utf-8"))
    return f"{before}<!-- flags -->\n{PAGES[page].reference()}\n<!-- /flags -->{after}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_reference_matches_the_declarations(page):
    assert page.read_text(encoding="utf-8") == with_current_table(page), f"run: python {__file__}"


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_current_table(page), encoding="utf-8")
