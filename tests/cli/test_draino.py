"""The program as a process, up to the point where it would need a cluster."""

import re
import subprocess
import sys

import pytest

from draino_py.cli.draino_flags import DRAINO


def draino(*argv, python=(), **environ):
    command = [sys.executable, *python, "-m", "draino_py", *argv]
    return subprocess.run(command, env=environ, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("argv", "environ", "message"),
    [
        (["Ready=False,5"], {}, '"Ready=False,5"'),
        (["Ready=Maybe"], {}, '"Ready=Maybe"'),
        (["A"], {"DRAINO_DRAIN_BUFFER": "ten"}, 'DRAINO_DRAIN_BUFFER: "ten"'),
        (["A", "--node-label-expr=example.com/gpu=true"], {}, "--node-label=example.com/gpu=true"),
        (["A", "--node-label-expr=\"metadata.labels.a == 'b'\""], {}, "--node-label-expr: the outer quotes"),
        (["A", "--node-label-expr=" + "(" * 10_000 + "true" + ")" * 10_000], {}, "limit is 64"),
        (["A", "--\x1b[2J\n" + "x" * 5000], {}, r"--\x1b[2J\n"),
    ],
)
def test_bad_usage_exits_2_with_one_short_line(argv, environ, message):
    done = draino(*argv, **environ)
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert message in line
    assert len(line) < 300


def test_help_lists_every_flag_and_imports_nothing_heavy():
    done = draino("--help", python=["-X", "importtime"], DRAINO_DRAIN_BUFFER="ten")
    assert done.returncode == 0
    for flag in DRAINO.flags:
        assert f"{flag.form}  (${DRAINO.variable(flag)})" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "draino_py.cli.flags" in imported
    assert not imported & {"kopf", "kubernetes", "aiohttp", "lark", "re2"}


def test_version():
    done = draino("--version")
    assert done.returncode == 0
    assert re.fullmatch(r"draino \d+\.\d+\S*\n", done.stdout)
