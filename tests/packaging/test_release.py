"""What `make release` refuses, and its workflow. `make test-nodes` makes a release and installs it."""

import re
import subprocess
import sys

import pytest

from draino_py.sandbox.binaries import fetch
from tests.story import ROOT


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("--registry=", "give a host and a path"),
        ("--registry=platform", "give a host and a path"),
        ("--registry=https://registry.invalid/platform", "with no scheme"),
        ("--registry=registry.invalid/Platform", "in lower case"),
        ("--registry=registry.invalid/platform:1", "or tag"),
        ("--platforms=amd64", "write linux/amd64"),
        ("--tag=v0.0.1", "pyproject.toml has the version"),
        ("--output=manifests", "move it, or set OUTPUT"),
        ("--builder=", "Found no working docker"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_built(mistake, words, tmp_path):
    good = [
        "--registry=127.0.0.1:1/a",
        "--platforms=linux/amd64",
        "--builder=false",
        f"--output={tmp_path}/o",
    ]
    command = [sys.executable, "hack/release.py", *good, mistake]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr


@pytest.mark.parametrize("path", sorted((ROOT / "requirements").iterdir()), ids=lambda path: path.name)
def test_every_requirement_has_a_hash(path):
    requirements = path.read_text().replace("\\\n", "").splitlines()
    assert requirements
    assert [each for each in requirements if not re.search(r"==.*--hash=sha256:", each)] == []


@pytest.mark.sandbox
def test_actionlint_accepts_the_workflow():
    program = fetch("actionlint", "1", "actionlint")["actionlint"]
    done = subprocess.run([program, ROOT / ".github/workflows/release.yaml"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
