"""Each YAML block and command of the README and the task pages is checked by the program that reads it."""

import re
import shlex
import subprocess

import yaml

from draino_py.cli.draino_flags import parse_settings
from draino_py.cli.plugin.main import parse
from draino_py.cli.plugin.policy_files import read_files
from draino_py.core.policy.settings import Policy
from draino_py.core.policy.windows import parse_window
from tests.helm.chart import Helm
from tests.story import ROOT

NAMES = (
    "getting-started",
    "install",
    "repair",
    "patching",
    "maintenance",
    "workloads",
    "runbooks",
    "migrating",
)
TASK_PAGES = [(ROOT / f"docs/{name}.md").read_text() for name in NAMES]
TEXT = "\n".join([(ROOT / "README.md").read_text(), *TASK_PAGES])
BLOCKS = re.findall(r"(?s)```yaml\n(.*?)```", TEXT)
LINES = [line for block in re.findall(r"(?s)```sh\n(.*?)```", TEXT) for line in block.splitlines()]
# In a sentence, a command may be named without its arguments.
IN_TABLES = re.findall(r"(?m)\| `(kubectl [^`]+)`", TEXT)
COMMANDS = [
    shlex.split(each.removesuffix("&"), comments=True)
    for line in dict.fromkeys(LINES + IN_TABLES)
    for each in line.split(" && ")
    if not line.startswith("#")
]


def commands(*start):
    found = [words[len(start) :] for words in COMMANDS if tuple(words[: len(start)]) == start]
    assert found
    return found


def test_the_task_pages_stay_short():
    assert sum(len(page.split()) for page in TASK_PAGES) < 9000


def test_no_command_goes_unchecked():
    others = {" ".join(each) for each in COMMANDS if each[0] not in ("kubectl", "draino", "make", "helm")}
    assert others == {"IMAGE=registry.example.com/draino-py:0.3.0", "docker push $IMAGE", "pip install ."}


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
    assert len({parse_window(each) for each in windows}) >= 5


def test_the_server_and_our_reader_take_each_yaml_block(plane, policies, tmp_path):
    plane.kubectl("apply", "--dry-run=server", "-f-", input="---\n".join(BLOCKS))
    (tmp_path / "all.yaml").write_text("---\n".join(BLOCKS))
    ours = [each for each in BLOCKS if yaml.safe_load(each)["apiVersion"].startswith("draino.dev")]
    assert len(read_files(str(tmp_path / "all.yaml"), Policy(()))) == len(ours) > 0


def test_kubectl_and_helm_take_their_commands(plane, tmp_path):
    def in_the_checkout(words):
        return [ROOT / each if each.startswith(("manifests/", "docs/")) else each for each in words]

    for words in (each for each in commands("kubectl") if each[0] != "draino"):
        plane.kubectl(*words, "--help")  # An unknown command or flag is still an error.
        assert all(each.exists() for each in in_the_checkout(words) if not isinstance(each, str))
    for verb, *words in commands("helm"):
        rendered = ["template", *in_the_checkout(words)]
        Helm(tmp_path)(*([verb, *words, "--help"] if verb == "uninstall" else rendered))
