"""Random stories keep every promise, reach every move, and would notice a fault."""

import re
import subprocess
import sys

import pytest

from draino_py.core.lifecycle.stages import MOVES
from tests.simulator import stories
from tests.simulator.planted import FAULTS
from tests.story import ROOT

# The last two make moves that are rare.
SEEDS = (*range(100), 111, 507)


def test_every_story_keeps_every_promise_and_together_they_make_every_move():
    made = set()
    for story in map(stories.draw, SEEDS):
        try:
            made |= stories.play(story).keys()
        except AssertionError:
            pytest.fail(stories.tell(story), pytrace=False)
    assert [each.when for each in MOVES if each not in made] == []


def simulate(*arguments):
    command = [sys.executable, "-m", "tests.simulator", "--seconds=120", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found(name):
    result = simulate("--plant", name, "--no-shrink", f"--seed={FAULTS[name].seed}")
    assert re.search(f"FAILS: .*({FAULTS[name].finding})", result.stdout), result


def test_a_failure_is_shrunk_to_a_short_story():
    lines = simulate("--plant", "limit-is-off-by-one").stdout.splitlines()
    assert "passes a limit" in lines[-1]
    assert 1 <= sum(not line.startswith(" ") for line in lines[1:-1]) <= 6, lines
