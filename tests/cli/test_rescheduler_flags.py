import pytest

from draino_py.cli.rescheduler import parse_settings
from draino_py.core.errors import UsageError


@pytest.mark.parametrize(
    "line",
    [
        "--logtostderr=false",
        "--alsologtostderr",
        "--alsologtostderr=true",
        "--stderrthreshold=INFO",
        "--stderrthreshold 2",
        "--vmodule=rescheduler=4,nodes*=2",
        "--log_dir /var/log",
        "--log_dir=",
        "--log_backtrace_at=rescheduler.go:100",
    ],
)
def test_glogs_flags_are_accepted_and_change_nothing(line):
    assert parse_settings(line.split()) == parse_settings([])


def test_one_dash_is_refused_as_the_original_did_but_with_the_right_form():
    with pytest.raises(UsageError, match="did you mean --alsologtostderr"):
        parse_settings(["-alsologtostderr"])
