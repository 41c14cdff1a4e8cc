"""Each YAML block and command of the README and the task pages is checked by the program that reads it."""

import re
import shlex
import subprocess

import pytest
import yaml

from draino_py.cli.draino_flags import parse_settings
from draino_py.cli.plugin.main import parse
from draino_py.cli.plugin.policy_files import read_files
from draino_py.core.policy.settings import Policy
from draino_py.core.policy.windows import parse_window
from tests.helm.chart import CHART, Helm
from tests.story import ROOT

PAGES = [ROOT / "README.md", ROOT / "docs/runbooks.md", *sorted((ROOT / "docs/tasks").glob("*.md"))]
TEXT = "\n".join(each.read_text() for each in PAGES)
BLOCKS = re.findall(r"(?s)```yaml\n(.*?)```", TEXT)
LINES = [line for block in re.findall(r"(?s)```sh\n(.*?)```", TEXT) for line in block.splitlines()]
# In a sentence, a command may be named without its arguments.
IN_TABLES = re.findall(r"(?m)\| `(kubectl [^`]+)`", TEXT)
COMMANDS = [
    shlex.split(each.removesuffix("&"), comments=True)
    for line in dict.fromkeys(LINES + IN_TABLES)
    for each in re.split(r" && | \| ", line)
    # test_releases.py runs the scripts that mend a Helm release.
    if not (line.startswith("#") or '"$' in line)
]


def commands(*start):
    found = [words[len(start) :] for words in COMMANDS if tuple(words[: len(start)]) == start]
    assert found
    return found


def test_no_command_goes_unchecked():
    others = {" ".join(each) for each in COMMANDS if each[0] not in ("kubectl", "draino", "make", "helm")}
    assert others == {"REGISTRY=registry.example.com/platform", "pipx install dist/*.whl"}


def test_our_programs_and_make_take_their_commands():
    for words in commands("kubectl", "draino"):
        parse(
            [
                each.replace("NODE", "node")
                .replace("ROLL", "roll")
                .replace("POD", "pod")
                .replace("NAMESPACE", "shop")
                for each in words
            ]
        )
    for words in commands("draino"):
        parse_settings(words, {})
    for words in commands("make"):
        subprocess.run(
            ["make", "--dry-run", "BUILDER=any", *words], cwd=ROOT, check=True, capture_output=True
        )


def test_each_window_parses():
    windows = re.findall(r'[`"]([A-Za-z\d#,-]+ [\d:apm]+-[\d:apm]+[^`"]*)[`"]', TEXT)
    assert len({parse_window(each) for each in windows}) >= 4


@pytest.mark.parametrize("block", BLOCKS, ids=range(len(BLOCKS)))
def test_the_chart_the_server_and_our_reader_take_each_yaml_block(plane, policies, tmp_path, block):
    if "kind" in (values := yaml.safe_load(block)):
        plane.kubectl("apply", "--dry-run=server", "-f-", input=block)
        return
    rendered = Helm(tmp_path).render(**values | {"conditions": []})
    ours = [each for each in rendered if each["apiVersion"].startswith("draino.dev")]
    (tmp_path / "ours.yaml").write_text(yaml.dump_all(ours))
    plane.kubectl("apply", "--dry-run=server", "-f", tmp_path / "ours.yaml")
    assert len(read_files(str(tmp_path / "ours.yaml"), Policy(()))) == len(ours) > 0


def test_kubectl_and_helm_take_their_commands(plane, tmp_path):
    def in_the_checkout(words):
        return [ROOT / each if each.startswith(("manifests/", "docs/")) else each for each in words]

    for words in (each for each in commands("kubectl") if each[0] != "draino"):
        plane.kubectl(*words, "--help")  # An unknown command or flag is still an error.
        assert all(each.exists() for each in in_the_checkout(words) if not isinstance(each, str))
    (tmp_path / "values.yaml").write_text("{}")
    real = {"oci://$REGISTRY/draino": CHART, "values.yaml": tmp_path / "values.yaml", "RELEASE": "draino"}
    for verb, *words in commands("helm"):
        rendered = ["template", *(real.get(each, each) for each in words)]
        Helm(tmp_path)(*([verb, *words, "--help"] if verb == "uninstall" else rendered))
