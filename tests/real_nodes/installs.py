"""The two ways in which a user installs the operator, from the files of a release."""

import json
import os
from pathlib import Path

from draino_py.sandbox.waiting import wait_for
from tests.helm.chart import Helm
from tests.story import BROKEN, MANIFESTS, holder, is_ready

FOLDER = Path(os.environ["REAL_NODES_FOLDER"])
RELEASE = FOLDER / "release"
OPERATOR = (RELEASE / "image.txt").read_text().strip()
CHART = f"oci://{OPERATOR.rpartition('/')[0]}/draino"
GRACE_SECONDS = 10
CONDITIONS = [BROKEN, "Ready=Unknown,2s"]
FLAGS = ["--drain-buffer=0s", f"--max-grace-period={GRACE_SECONDS}s", "--surge-deployments"]
REPAIR_FLAGS = ["--policies", "--history"]


class Manifests:
    def __init__(self, plane, folder):
        self._kubectl = plane.kubectl

    def apply_as_shipped(self):
        self._kubectl("apply", "-f", RELEASE / "install.yaml")

    def apply(self, *flags):
        if self._kubectl("-n", "kube-system", "get", "deployment/draino", check=False).returncode:
            self.apply_as_shipped()
        self._kubectl("apply", "-f", MANIFESTS / "surge")
        container = {"name": "draino", "command": ["/draino", *FLAGS, *flags, *CONDITIONS]}
        patch = json.dumps({"spec": {"template": {"spec": {"containers": [container]}}}})
        self._kubectl("-n", "kube-system", "patch", "deployment/draino", "--patch", patch)

    def apply_with_repairs(self):
        for folder in ("policies", "repair", "history"):
            self._kubectl("apply", "-f", MANIFESTS / folder)
        self.apply(*REPAIR_FLAGS)


class Chart:
    def __init__(self, plane, folder):
        self._helm, self._kubectl = Helm(folder, plane.kubeconfig), plane.kubectl

    def apply_as_shipped(self):
        self._upgrade()

    def apply_updates(self, **roll):
        """The rest is as in `apply_with_repairs`: a canary that loses a trigger would hold the roll."""
        self._upgrade(conditions=CONDITIONS, updates={"enabled": True, "roll": roll}, extraArgs=REPAIR_FLAGS)

    def apply(self):
        self._upgrade(conditions=CONDITIONS, extraArgs=FLAGS)

    def apply_with_repairs(self):
        self._upgrade(conditions=CONDITIONS, extraArgs=FLAGS + REPAIR_FLAGS, rbac={"extraRoles": ["repair"]})

    def _upgrade(self, **values):
        values["networkPolicy"] = {"enabled": True}  # The API server checks it; no plugin here enforces it.
        self._helm("upgrade", "--install", "draino", CHART, "-n", "kube-system", "--plain-http", **values)


INSTALLS = {"manifests": Manifests, "chart": Chart}


def operator_pods(cluster):
    pods = cluster.api.get("/api/v1/namespaces/kube-system/pods")["items"]
    return [pod for pod in pods if pod["spec"]["containers"][0]["name"] == "draino"]


def await_operator(cluster, lease="draino"):
    """Returns the leader's pod, once the rollout is over."""
    cluster.plane.kubectl("-n", "kube-system", "rollout", "status", "deployment/draino", "--timeout=120s")

    def leader():
        pods, identity = operator_pods(cluster), holder(cluster, lease) or ""
        leaders = [pod for pod in pods if identity.startswith(pod["metadata"]["name"])]
        return len(pods) == 2 and all(map(is_ready, pods)) and leaders

    return wait_for(leader, "a leader and a standby", 90)[0]


def operator_logs(cluster):
    names = (pod["metadata"]["name"] for pod in operator_pods(cluster))
    return "\n".join(
        cluster.plane.kubectl("-nkube-system", "logs", name, check=False).stdout for name in names
    )
