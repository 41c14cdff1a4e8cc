"""What the plugin reads and writes without a cluster."""

import csv
import os
import subprocess

import pytest

from draino_py.cli.plugin.policy_files import read_files
from draino_py.cli.plugin.report import _cell
from draino_py.core.policy.settings import Policy
from tests.cli.plugin.running import COMMAND


@pytest.mark.parametrize("text", ["=1+1", " =1+1", "6.1;=1+1;", '6.1; "@SUM(A1)', "-1", "a;b;+1"])
def test_no_part_of_a_csv_cell_is_a_formula(text):
    [parts] = csv.reader([_cell(text)], delimiter=";", quoting=csv.QUOTE_NONE)
    assert [each for each in parts if each.lstrip(' "')[:1] in set("=+-@")] == []
    assert _cell(text).replace("'", "") == text


def test_an_ordinary_cell_is_left_as_it_is():
    assert _cell("6.1.0-18-amd64; retried by a@example.com") == "6.1.0-18-amd64; retried by a@example.com"


def test_help_into_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "cancel", "--help"], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_a_date_without_quotes_is_a_revision(tmp_path):
    (file := tmp_path / "roll.yaml").write_text(
        "apiVersion: draino.dev/v1alpha1\nkind: NodeRoll\nmetadata: {name: a}\n"
        "spec: {nodeSelector: {}, until: Rebooted, revision: 2027-01-05}\n"
    )
    assert read_files(str(file), Policy(()))[0].spec["revision"] == "2027-01-05"
