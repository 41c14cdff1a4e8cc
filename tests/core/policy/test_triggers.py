import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from draino_py.core.errors import UsageError
from draino_py.core.policy.triggers import parse_condition, unreported_warnings

REPORTED = {"Ready", "KernelDeadlock", "DiskPressure"}


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("KernelDeadlock", "KernelDeadlock=True,0s"),
        ("ec2-host-retirement", "ec2-host-retirement=True,0s"),
        ("Ready=Unknown,10m", "Ready=Unknown,10m0s"),
        ("Ready=false", "Ready=False,0s"),
        ("ready=false,5m", "ready=False,5m0s"),
        (" Ready = FALSE, 5m ", "Ready=False,5m0s"),
    ],
)
def test_conditions_are_read(text, rule):
    assert str(parse_condition(text)) == rule


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Ready=False,5", 'condition "Ready=False,5": "5" has no unit'),
        ("Ready=False,", "not a duration"),
        ("Ready=Maybe", 'condition "Ready=Maybe": the status must be True, False or Unknown'),
        ("Ready=", "status must be"),
        ("=True", "type is missing"),
        ("KernelDeadlock,5m", "no comma or semicolon; write KernelDeadlock or Ready=False,5m"),
        ("A;B", "no comma or semicolon"),
        ("'KernelDeadlock'", "dash or a quote"),
        ("\N{EN DASH}dry-run", "dash or a quote"),
        ("Re\u200bady", "invisible"),
        ("x" * 317, "over 316"),
    ],
)
def test_bad_conditions_are_refused(text, message):
    with pytest.raises(UsageError, match=message):
        parse_condition(text)


@pytest.mark.parametrize(
    ("type_", "advice"),
    [
        ("ready", 'case-sensitive, and nodes report "Ready"'),
        ("NotReady", "write Ready=False"),
        ("KernalDeadlock", 'the nearest that one does is "KernelDeadlock"'),
        ("GpuXid", "nodes report DiskPressure, KernelDeadlock, Ready"),
    ],
)
def test_a_type_that_no_node_reports_gets_one_warning(type_, advice):
    rules = [parse_condition(text) for text in (type_, f"{type_}=Unknown", "DiskPressure")]
    [warning] = unreported_warnings(rules, REPORTED)
    assert f'"{type_}"' in warning
    assert advice in warning


@settings(derandomize=True, database=None, max_examples=300, deadline=2000)
@given(st.text() | st.lists(st.sampled_from([*"=,; \n-", "Ready", "=false", ",5m", "\udcff"])).map("".join))
def test_any_text_gives_a_rule_that_reads_back_or_a_usage_error(text):
    try:
        outcome = parse_condition(text)
    except UsageError as error:
        outcome = str(error)
    assert outcome.isprintable() if isinstance(outcome, str) else parse_condition(str(outcome)) == outcome
