"""Keeps the table in docs/flags.md true. Run this file with Python to write the table again."""

import re
from pathlib import Path

from draino_py.cli.draino_flags import DRAINO

PAGE = Path(__file__).parents[2] / "docs" / "flags.md"


def page_with_current_table():
    before, _, after = re.split(r"<!-- /?flags -->", PAGE.read_text(encoding="utf-8"))
    return f"{before}<!-- flags -->\n{DRAINO.reference()}\n<!-- /flags -->{after}"


def test_the_reference_matches_the_declarations():
    assert PAGE.read_text(encoding="utf-8") == page_with_current_table(), f"run: python {__file__}"


if __name__ == "__main__":
    PAGE.write_text(page_with_current_table(), encoding="utf-8")
