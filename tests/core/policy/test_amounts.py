import pytest

from draino_py.core.errors import UsageError
from draino_py.core.policy.amounts import parse_amount, parse_count, parse_label_amount


@pytest.mark.parametrize(
    ("text", "total", "allowed"),
    [
        ("20%", 3, 1),
        ("20%", 500, 100),
        ("20%", 501, 101),
        ("7%", 100, 7),
        ("0.1%", 5000, 5),
        ("0%", 9, 0),
        ("100%", 9, 9),
        (" 3 ", 1, 3),
        ("20%", 0, 0),
    ],
)
def test_a_percentage_is_rounded_up_exactly(text, total, allowed):
    assert parse_amount(text).of(total) == allowed


@pytest.mark.parametrize("text", ["", "-1", "0.2", "101%", "%", "ten", "1e3", "\N{FULLWIDTH DIGIT ONE}"])
def test_a_bad_amount_is_refused(text):
    with pytest.raises(UsageError, match="is not an amount"):
        parse_amount(text)


@pytest.mark.parametrize(
    ("parse", "text"), [(parse_count, "10%"), (parse_label_amount, "10%"), (parse_label_amount, "a b=1")]
)
def test_the_other_forms_show_a_right_one(parse, text):
    with pytest.raises(UsageError, match="; write "):
        parse(text)
