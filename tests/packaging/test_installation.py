"""Each way of installing gives a program that drains a node, with no help from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.operator_process import OperatorProcess
from draino_py.sandbox.waiting import wait_for

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.timeout(600)


def run(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def copy(name, destination):
    if (ROOT / name).is_dir():
        shutil.copytree(ROOT / name, destination, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, destination)


def pip_install(requirement, directory):
    run(sys.executable, "-m", "venv", "venv", cwd=directory)
    install = [directory / "venv/bin/pip", "install", "--no-compile"]
    run(*install, "--requirement", ROOT / "requirements/runtime.txt", cwd=directory)
    run(*install, requirement, cwd=directory)
    return directory / "venv/bin/draino"


def stages():
    """Each stage's instructions, its parent's first, as pairs of keyword and arguments."""
    found = {}
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines():
        if line.startswith("FROM "):
            parent, _, name = line.removeprefix("FROM ").partition(" AS ")
            stage = found[name] = list(found.get(parent, ()))
        elif found and line and not line.startswith("#"):
            stage.append(line.split(" ", 1))
    return found


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree, so that uncommitted changes are tested too."""
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore", "draino_py"):
        copy(name, tmp_path / "source" / name)
    return tmp_path / "source"


@pytest.fixture
def assert_drains(plane, cluster, tmp_path):
    def check(program):
        node = cluster.add_node("node", labels={"pool": "web"})
        cluster.create(builders.deployment("web", 2))
        wait_for(lambda: len(cluster.pods(node=node)) == 2)
        token = plane.service_account_token("kube-system", "draino")
        kubeconfig = plane.write_kubeconfig(tmp_path / "kubeconfig", token)
        # The expression shows that the grammar was packaged too.
        args = ["--node-label-expr=metadata.labels.pool == 'web'", "KernelDeadlock"]

        with OperatorProcess(args, kubeconfig, env={"PYTHONPATH": ""}, command=[program]) as operator:
            operator.wait_ready()
            cluster.set_condition(node, "KernelDeadlock")
            wait_for(lambda: cluster.events(node, "DrainSucceeded"))

        assert cluster.pods(node=node) == []

    return check


def test_installed_from_a_wheel_it_drains_a_node(source, tmp_path, assert_drains):
    run(sys.executable, "-m", "build", cwd=source)
    (wheel,) = source.glob("dist/*.whl")
    program = pip_install(wheel, tmp_path)
    shutil.rmtree(source)

    assert_drains(program)


@pytest.mark.long
def test_installed_from_a_git_url_it_drains_a_node(source, tmp_path, assert_drains):
    plain_git = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Snapshot"]):
        run("git", *command, cwd=source, env=plain_git)
    program = pip_install(f"git+{source.as_uri()}", tmp_path)
    shutil.rmtree(source)

    assert_drains(program)


@pytest.mark.long  # `make test-nodes` builds and runs the image itself.
def test_installed_by_the_steps_of_the_dockerfile_it_drains_a_node(tmp_path, assert_drains):
    workdir = tmp_path / "src"
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for keyword, arguments in stages()["build"]:
        if keyword == "COPY":
            *names, target = arguments.split()
            for name in names:
                assert f"!{Path(name).parts[0]}" in (ROOT / ".dockerignore").read_text().split()
                copy(name, workdir / target / (Path(name).name if target.endswith("/") else ""))
        elif keyword == "RUN":
            run("sh", "-c", arguments.replace("/opt/", f"{tmp_path}/opt/"), cwd=workdir, env=env)
    shutil.rmtree(workdir)
    shutil.rmtree(tmp_path / "opt/build")
    (tmp_path / "draino").symlink_to(tmp_path / "opt/draino/bin/draino")

    assert list(tmp_path.glob("opt/draino/lib/*/site-packages/draino_py/__pycache__/*.pyc"))
    assert_drains(tmp_path / "draino")


def test_the_default_image_has_no_entry_point():
    default = dict(list(stages().values())[-1])
    assert (default.get("ENTRYPOINT"), default["CMD"], default["USER"]) == (None, '["/draino"]', "100:101")


def test_the_reschedulers_image_runs_it_with_only_args():
    image = dict(stages()["rescheduler"])
    [entry] = json.loads(image["ENTRYPOINT"])
    assert f"ln -s /opt/draino/bin/k8s-spot-rescheduler {entry} " in image["RUN"]
    assert (image.get("CMD"), image["USER"]) == (None, "100:101")


def test_hadolint_accepts_the_dockerfile():
    run(Path(sys.executable).with_name("hadolint"), "Dockerfile", cwd=ROOT)
