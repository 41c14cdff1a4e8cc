"""Keeps the generated parts of docs/ true. `make generate` writes them again."""

import re
from pathlib import Path

import pytest

from draino_py.cli.draino_flags import DRAINO
from draino_py.cli.rescheduler import RESCHEDULER
from draino_py.core.lifecycle import waits
from draino_py.core.lifecycle.stages import MOVES
from draino_py.core.rolls import planner

DOCS = Path(__file__).parents[2] / "docs"
# The planner imports every rule, and each rule declares its reason.
REASONS = planner and waits.REASONS


def diagram():
    moves = [f"  {each.sources[0]} --> {each.targets[0]}: {each.when}" for each in MOVES if each.is_usual]
    return "\n".join(["```mermaid", "stateDiagram-v2", *moves, "```"])


def moves():
    rows = [(", ".join(each.sources), ", ".join(each.targets), each.when) for each in MOVES]
    return table(("From", "To", "When"), rows)


def reasons():
    rows = [
        (f"`{name}`", each.meaning, f"`{each.command}`" if each.command else "It has a deadline", each.alert)
        for name, each in sorted(REASONS.items())
    ]
    return table(("Reason", "Meaning", "If it does not end", "Alert"), rows)


def table(head, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


PARTS = [
    ("flags.md", "flags", DRAINO.reference),
    ("rescheduler.md", "flags", RESCHEDULER.reference),
    ("states.md", "diagram", diagram),
    ("states.md", "moves", moves),
    ("states.md", "reasons", reasons),
]


def with_current_part(page, part, write):
    before, _, after = re.split(f"<!-- /?{part} -->", (DOCS / page).read_text(encoding="utf-8"))
    return f"{before}<!-- {part} -->\n{write()}\n<!-- /{part} -->{after}"


@pytest.mark.parametrize(("page", "part", "write"), PARTS)
def test_the_reference_matches_the_declarations(page, part, write):
    assert (DOCS / page).read_text(encoding="utf-8") == with_current_part(page, part, write), "make generate"


if __name__ == "__main__":
    for page, part, write in PARTS:
        (DOCS / page).write_text(with_current_part(page, part, write), encoding="utf-8")
