"""A flag in place of a plain argument, as blog posts write it."""

import pytest

from draino_py.cli.draino_flags import parse_settings
from draino_py.cli.plugin import main as plugin
from draino_py.core.errors import UsageError

PROGRAMS = {
    "draino": lambda argv: parse_settings(argv, {}),
    "kubectl draino plan": lambda argv: plugin.parse(["plan", *argv]),
}


def refusal(parse, line):
    with pytest.raises(UsageError) as error:
        parse(line.split())
    return str(error.value)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(
    ("line", "right"),
    [
        ("--node-conditions=KernelDeadlock", "KernelDeadlock"),
        ("--node-condition KernelDeadlock", "KernelDeadlock"),
        ("--conditions=A,Ready=Unknown,10m,B", "A Ready=Unknown,10m B"),
        ("--condition=A", "A"),
        ("-conditions=A", "A"),
        ("--nodeConditions=A", "A"),
        ("--conditions --dry-run", "CONDITION..."),
    ],
)
def test_conditions_are_said_to_be_plain_arguments(program, line, right):
    advice = f"conditions are plain arguments, so write: {program} {right}"
    assert refusal(PROGRAMS[program], line).endswith(advice)


def test_so_are_nodes():
    assert refusal(plugin.parse, "explain --node=a").endswith("write: kubectl draino explain a")


@pytest.mark.parametrize(
    ("slip", "flag"), [("--urgent-conditions=A", "--urgent-condition"), ("--node-labels=a=b", "--node-label")]
)
def test_a_slip_for_a_real_flag_still_names_that_flag(slip, flag):
    assert f"did you mean {flag}=" in refusal(PROGRAMS["draino"], slip)
