"""One replica of the operator, behind a proxy of its own, through all its restarts and tokens."""

import json
import signal
import sys
from contextlib import suppress
from datetime import UTC, datetime

from draino_py.sandbox import builders
from draino_py.sandbox.operator_process import OperatorProcess
from tests.chaos.history import OLD

SYSTEM = "/api/v1/namespaces/kube-system"


class Replica:
    def __init__(self, name, plane, proxy, flags, directory, old_source=None):
        self.name, self.proxy = name, proxy
        self._plane, self._flags, self._directory = plane, flags, directory
        self._token_file = directory / f"token-{name}"
        self._kubeconfig = plane.write_kubeconfig(directory / f"kubeconfig-{name}", "", proxy.url)
        config = json.loads(self._kubeconfig.read_text())
        config["users"][0]["user"] = {"tokenFile": str(self._token_file)}
        self._kubeconfig.write_text(json.dumps(config))
        self.processes: list[OperatorProcess] = []
        self._tokens, self._old_source = 0, old_source
        self._pod = None
        # Killed, stopping or frozen by us.
        self.out = False
        self.freezes, self._signalled = [], None

    @property
    def process(self):
        return self.processes[-1]

    def start(self):
        # -P keeps the working directory's package from hiding the old one.
        command = [sys.executable, "-P", "-m", "draino_py"]
        env = {"PYTHONPATH": str(self._old_source)} if self._old_source else {}
        self.processes.append(OperatorProcess(self._flags, self._kubeconfig, env, command))
        self.rotate_token()
        self.process.start()
        (self._directory / f"{self._label}.log").symlink_to(f"{self.process.home.name}/output.log")
        self.out = False

    def rotate_token(self):
        """A token is bound to a pod, whose name shows in the audit log and whose deletion revokes it."""
        api, self._tokens = self._plane.api, self._tokens + 1
        old, self._pod = self._pod, f"{self._label}-{self._tokens}"
        api.create(
            f"{SYSTEM}/pods", builders.pod(self._pod, serviceAccountName="draino", schedulerName="none")
        )
        bound = {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": self._pod}}
        issued = api.create(
            f"{SYSTEM}/serviceaccounts/draino/token", {"spec": {**bound, "expirationSeconds": 24 * 3600}}
        )
        draft = self._token_file.with_suffix(".new")
        draft.write_text(issued["status"]["token"])
        draft.replace(self._token_file)
        if old:
            api.delete(f"{SYSTEM}/pods/{old}")

    def signal(self, number):
        before, self._signalled = self._signalled, datetime.now(UTC)
        if number == signal.SIGCONT:
            self.freezes.append((self._label, before, self._signalled))
        self.process.signal(number)
        self.out = number != signal.SIGCONT

    def restart(self):
        self.process.kill()
        self.start()

    def upgrade(self):
        self._old_source = None
        self.restart()

    def says_it_leads(self):
        turns = [
            line["msg"] for line in self.process.logs() if line["msg"].startswith(("Leading", "Lost the"))
        ]
        return turns[-1:] == ["Leading"]

    def close(self):
        with suppress(IndexError, AttributeError):  # It never started.
            self.process.kill()

    @property
    def _label(self):
        return f"{OLD if self._old_source else ''}{self.name}{len(self.processes)}"
