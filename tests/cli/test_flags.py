"""What the flag machinery offers to programs other than draino."""

import pytest

from draino_py.cli.flags import Command
from draino_py.core.errors import UsageError
from draino_py.core.policy.flags import Flag

TOOL = Command(
    "tool",
    "Does things.",
    [
        Flag("in-cluster", "Use the pod's token.", default="true"),
        Flag("level", "a|b", "N", int, "0", short="v"),
    ],
    pflag=True,
)


@pytest.mark.parametrize(
    ("argv", "in_cluster", "level"),
    [
        ([], True, 0),
        (["--in-cluster=false", "-v", "2"], False, 2),
        (["--in-cluster=true", "-v=2"], True, 2),
        (["-v2"], True, 2),
        (["--level=1", "--level=3"], True, 3),
    ],
)
def test_a_pflag_command_takes_false_and_short_flags_and_reads_no_variables(argv, in_cluster, level):
    assert TOOL.parse(argv, {"LEVEL": "9", "": "9"}).values == {"in_cluster": in_cluster, "level": level}


def test_a_command_without_operands_refuses_one():
    with pytest.raises(UsageError, match='unexpected argument "extra"'):
        TOOL.parse(["extra"], {})


def test_a_command_without_variables_documents_none():
    assert "$" not in TOOL.help()
    assert TOOL.reference().splitlines()[-1] == r"| `-v`, `--level=N` | `0` | a\|b |"
