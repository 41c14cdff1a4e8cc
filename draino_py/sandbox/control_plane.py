"""Starts and stops etcd, the API server, the controllers, the scheduler and the simulated kubelet."""

import json
import secrets
import shutil
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Self

from draino_py.sandbox.api import UNREACHABLE, Api, ApiFailure, Json
from draino_py.sandbox.audit import DEFAULT_POLICY, read_events
from draino_py.sandbox.binaries import control_plane_programs, kubernetes_version
from draino_py.sandbox.children import isolated_environment, spawn
from draino_py.sandbox.errors import SandboxError
from draino_py.sandbox.ports import release_port, reserve_port
from draino_py.sandbox.waiting import wait_for

_QPS = 2000


class ControlPlane:
    """Runs for the length of a `with` block. `audit` is a switch, or an audit policy of your own.

    With `kubelet_namespace`, the simulated kubelet looks after the pods of that namespace alone.
    """

    api: Api
    _address = "127.0.0.1"

    def __init__(
        self, version: str | None = None, audit: bool | Json = True, kubelet_namespace: str = ""
    ) -> None:
        self._kubelet_namespace = kubelet_namespace
        self._wants_controllers = True
        self.version = kubernetes_version(version)
        self.admin_token = secrets.token_hex(16)
        self._audit_policy = DEFAULT_POLICY if audit is True else audit
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        self._programs = control_plane_programs(self.version)
        with ExitStack() as cleanup:
            self.directory = Path(tempfile.mkdtemp(prefix="draino-sandbox-"))
            cleanup.callback(shutil.rmtree, self.directory, ignore_errors=True)
            self._port, self._etcd_port, self._peer_port = ports = self._reserve_ports()
            for port in ports:
                cleanup.callback(release_port, port)
            cleanup.callback(lambda: self._stop(*reversed(self._children)))

            self.url = f"https://{self._address}:{self._port}"
            # The API server makes these itself; the certificate file holds its authority too.
            self.ca_file = self.serving_cert_file = self.directory / "apiserver.crt"
            self.serving_key_file = self.directory / "apiserver.key"
            self.kubeconfig = self.write_kubeconfig(self.directory / "kubeconfig", self.admin_token)
            self.kubectl_path = self._programs["kubectl"]
            self._audit_log = self.directory / "audit.log"
            self._audit_log.touch()

            self._start_etcd()
            self.start_api_server()
            cleanup.callback(self.api.close)
            self._start_kubelet()
            self._await("the controllers", lambda: self.api.get("/api/v1/serviceaccounts")["items"])
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def kubectl(
        self, *args: str | Path, input: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [self.kubectl_path, f"--kubeconfig={self.kubeconfig}", *args],
            input=input or "",
            capture_output=True,
            text=True,
            env=isolated_environment(self.directory),
        )
        if check and done.returncode:
            raise SandboxError(f"kubectl {' '.join(map(str, args))} failed: {done.stderr.strip()}")
        return done

    def service_account_token(self, namespace: str, name: str) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return str(self.api.create(path, {"spec": {"expirationSeconds": 24 * 3600}})["status"]["token"])

    def write_kubeconfig(self, path: Path, token: str, server: str | None = None) -> Path:
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))
        return path

    def audit_offset(self) -> int:
        return self._audit_log.stat().st_size

    def audit_events(self, since_offset: int = 0) -> list[Json]:
        return read_events(self._audit_log, since_offset)

    def stop_api_server(self) -> None:
        """Kill it. Its Go clients go too, or they would back off for many seconds after its return."""
        self._stop("kube-scheduler", "kube-controller-manager", "kube-apiserver")

    def start_api_server(self) -> None:
        if "kube-apiserver" in self._children:
            return
        self._run("kube-apiserver", *self._api_server_flags())
        if not hasattr(self, "api"):
            self.api = wait_for(self._first_client, "the API server's certificate", 120)
        self._await("the API server", lambda: self.api.get("/readyz"))
        if self._wants_controllers:
            self._start_controllers()

    def stop_controllers(self) -> None:
        """Go on without the controller-manager and the scheduler, until `start_controllers`."""
        self._wants_controllers = False
        self._stop("kube-scheduler", "kube-controller-manager")

    def start_controllers(self) -> None:
        if not self._wants_controllers:
            self._wants_controllers = True
            self._start_controllers()

    def compact(self) -> None:
        """Drop etcd's history: once the API server restarts, older resource versions get 410 Gone."""
        written = self.etcd("put", {"key": "c2FuZGJveA=="})  # a new revision, so that all others are old
        self.etcd("compaction", {"revision": written["header"]["revision"], "physical": True})

    def check_running(self) -> None:
        """Raise, quoting its log, if any part has died."""
        for name, child in self._children.items():
            if child.poll() is not None:
                log = (self.directory / f"{name}.log").read_text(errors="replace")
                raise SandboxError(f"{name} exited with status {child.returncode}:\n{log[-2000:]}")

    def _reserve_ports(self) -> list[int]:
        return [reserve_port() for _ in range(3)]

    def _start_kubelet(self) -> None:
        kubelet = [sys.executable, "-m", "draino_py.sandbox.kubelet", self.url, str(self.ca_file)]
        self._spawn("kubelet", [*kubelet, self._kubelet_namespace], SANDBOX_TOKEN=self.admin_token)

    def _start_etcd(self) -> None:
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        self._run(
            "etcd",
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            f"--quota-backend-bytes={8 << 30}",
            "--unsafe-no-fsync",
            "--heartbeat-interval=20",
            "--election-timeout=100",
        )
        self._await("etcd", lambda: self.etcd("range", {"key": "AA=="}))

    def _api_server_flags(self) -> list[str]:
        tokens = self._write("tokens.csv", f"{self.admin_token},admin,admin,system:masters\n")
        flags = [
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            f"--cert-dir={self.directory}",
            f"--secure-port={self._port}",
            f"--bind-address={self._address}",
            f"--advertise-address={self._address}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            # Signing tokens with the serving key saves a dependency on a tool that makes keys.
            f"--service-account-key-file={self.serving_key_file}",
            f"--service-account-signing-key-file={self.serving_key_file}",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--allow-privileged",
            *self._flags_for_nodes("kube-apiserver"),
        ]
        if self._audit_policy:
            flags += [
                f"--audit-policy-file={self._write('audit-policy.json', json.dumps(self._audit_policy))}",
                f"--audit-log-path={self._audit_log}",
                "--audit-log-maxsize=100000",  # rotation would spoil offsets
            ]
        return flags

    def _flags_for_nodes(self, program: str) -> list[str]:
        """The nodes are the caller's, so nothing else may write to them."""
        return {
            "kube-apiserver": ["--disable-admission-plugins=TaintNodesByCondition"],
            "kube-controller-manager": ["--controllers=*,-nodelifecycle,-ttl"],
        }[program]

    def _first_client(self) -> Api | None:
        self.check_running()
        try:
            return Api(self.url, self.ca_file, self.admin_token) if self.serving_key_file.exists() else None
        except ssl.SSLError:
            return None

    def _start_controllers(self) -> None:
        self._run(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            *self._flags_for_nodes("kube-controller-manager"),
            "--leader-elect=false",
            "--secure-port=0",
            f"--kube-api-qps={_QPS}",
            f"--kube-api-burst={_QPS}",
            f"--flex-volume-plugin-dir={self.directory / 'volume-plugins'}",
        )
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": _QPS, "burst": _QPS},
            "leaderElection": {"leaderElect": False},
        }
        config_file = self._write("scheduler.json", json.dumps(config))
        self._run("kube-scheduler", f"--config={config_file}", "--secure-port=0")

    def etcd(self, call: str, body: Json) -> Json:
        """One call of etcd's key-value API, whose keys and values are in base64."""
        with closing(HTTPConnection("127.0.0.1", self._etcd_port, timeout=30)) as connection:
            connection.request("POST", f"/v3/kv/{call}", json.dumps(body))
            response = connection.getresponse()
            if response.status != 200:
                raise ApiFailure(response.status, {"message": response.read().decode()})
            return dict(json.load(response))

    def _write(self, name: str, text: str) -> Path:
        path = self.directory / name
        path.write_text(text)
        return path

    def _run(self, program: str, *flags: str) -> None:
        # etcd 3.4 asks for the variable on Arm. Rarer garbage collection saves the others much CPU.
        self._spawn(
            program, [str(self._programs[program]), *flags], ETCD_UNSUPPORTED_ARCH="arm64", GOGC="200"
        )

    def _spawn(self, name: str, command: list[str], **env: str) -> None:
        log = self.directory / f"{name}.log"
        self._children[name] = spawn(command, log, isolated_environment(self.directory) | env)

    def _stop(self, *names: str) -> None:
        for name in names:
            if child := self._children.pop(name, None):
                child.kill()
                child.wait()

    def _await(self, what: str, probe: Callable[[], object]) -> None:
        def answers() -> object:
            self.check_running()
            try:
                return probe()
            except (ApiFailure, *UNREACHABLE):
                return None

        wait_for(answers, f"{what} to start", 120)
