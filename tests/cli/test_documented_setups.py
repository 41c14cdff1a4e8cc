import re

import pytest
import yaml

from draino_py.cli.draino_flags import parse_settings
from tests.story import ROOT

COMMANDS = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "setups.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("number", range(4))
def test_a_documented_set_up_is_a_valid_command_line(number):
    program, *arguments = yaml.safe_load(COMMANDS[number])
    assert program == "/draino"
    assert parse_settings(arguments, {}).policy.conditions
