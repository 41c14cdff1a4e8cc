"""The real Helm, with a home of its own."""

import json
import os
import subprocess

import yaml

from draino_py.sandbox.binaries import fetch
from draino_py.sandbox.children import isolated_environment
from tests.story import BROKEN, MANIFESTS, ROOT

CHART = MANIFESTS / "helm" / "draino"
OLD_CHART = ROOT / "tests" / "helm" / "old_chart"
OLD_VALUES = ROOT / "tests" / "helm" / "old_values.yaml"


class Refused(Exception):
    pass


class Helm:
    def __init__(self, home, kubeconfig=None, version="3"):
        self._program = fetch("kubernetes-helm", version, "helm")["helm"]
        inherited = isolated_environment(home).items()
        self._env = {name: value for name, value in inherited if not name.startswith(("HELM_", "XDG_"))}
        self._env["KUBECONFIG"] = str(kubeconfig or home / "none")

    def __call__(self, *args, **values):
        command = [self._program, *args, *(["--values=-"] if values else [])]
        done = subprocess.run(
            command, input=json.dumps(values), capture_output=True, text=True, env=self._env
        )
        if done.returncode:
            raise Refused(done.stderr + done.stdout)
        return done

    def shell(self, script, kubectl, **variables):
        """Runs commands from the docs, with this Helm and that kubectl."""
        path = os.pathsep.join([str(self._program.parent), str(kubectl.parent), self._env["PATH"]])
        env = self._env | variables | {"PATH": path}
        done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, env=env)
        if done.returncode:
            raise Refused(done.stderr + done.stdout)

    def render(self, *args, release="draino", namespace="kube-system", **values):
        values = values if args else {"conditions": [BROKEN], **values}
        done = self("template", release, CHART, f"--namespace={namespace}", *args, **values)
        assert done.stderr == ""
        return list(filter(None, yaml.safe_load_all(done.stdout)))


def one(objects, kind, name="draino"):
    [found] = (each for each in objects if (each["kind"], each["metadata"]["name"]) == (kind, name))
    return found


def container(objects, name="draino"):
    [found] = one(objects, "Deployment", name)["spec"]["template"]["spec"]["containers"]
    return found
