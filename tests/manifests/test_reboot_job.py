"""The shipped reboot's script, on a made-up host. Shell functions stand in for what would reboot it."""

import subprocess

import pytest
import yaml

from tests.story import MANIFESTS

STAND_INS = 'kill() { echo "kill $*"; }; chroot() { shift; echo "$*"; }; sleep() { :; }\n'


@pytest.mark.parametrize(
    ("boot_id", "has_logind", "expected"),
    [
        ("this", True, "busctl call org.freedesktop.login1"),
        ("this", False, "kill -39 1"),
        (None, False, "kill -39 1"),
        ("earlier", True, None),
        ("earlier", False, None),
    ],
)
def test_it_asks_logind_if_there_is_one_and_does_nothing_in_another_boot(
    tmp_path, boot_id, has_logind, expected
):
    cron_job = next(yaml.safe_load_all((MANIFESTS / "repair/examples/reboot.yaml").read_text()))
    *shell, script = cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["command"]
    (random := tmp_path / "proc/sys/kernel/random").mkdir(parents=True)
    (random / "boot_id").write_text("this\n")
    if has_logind:
        (tmp_path / "run/systemd/seats").mkdir(parents=True)
    env = {"PATH": "/usr/bin:/bin"} | ({"BOOT_ID": boot_id} if boot_id else {})
    command = [*shell, STAND_INS + script.replace("/host", str(tmp_path))]
    asked = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [each[: len(expected or "")] for each in asked] == ([expected] if expected else [])
