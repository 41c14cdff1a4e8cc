"""The real operator as a child process, seen from outside: its endpoints, logs and exit status."""

import json
import secrets
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Self

from prometheus_client.parser import text_string_to_metric_families

from draino_py.sandbox.api import UNREACHABLE, Json
from draino_py.sandbox.children import isolated_environment, spawn
from draino_py.sandbox.errors import SandboxError
from draino_py.sandbox.ports import release_port, reserve_port
from draino_py.sandbox.waiting import wait_for


class OperatorProcess:
    """Adds `--listen` on a free port, unless `args` or `env` set it, and `--kubeconfig`, unless that is None.

    Its home and its log are beside the kubeconfig, or in `directory`.
    """

    _process: subprocess.Popen[bytes]

    def __init__(
        self,
        args: Sequence[str],
        kubeconfig: Path | None,
        env: Mapping[str, str] | None = None,
        command: Sequence[str | Path] | None = None,
        directory: Path | None = None,
        listen_flag: str = "--listen",
    ) -> None:
        directory = directory or (kubeconfig.parent if kubeconfig else None)
        if directory is None:
            raise ValueError("without a kubeconfig, pass a directory for the operator's home")
        self.home = directory / f"operator-{secrets.token_hex(4)}"
        self.home.mkdir()
        self._log = self.home / "output.log"
        self._env = isolated_environment(self.home) | dict(env or {})
        self._command = list(command or [sys.executable, "-m", "draino_py"])
        if kubeconfig:
            self._command.append(f"--kubeconfig={kubeconfig}")
        self._args, self._listen_flag = list(args), listen_flag

    def start(self) -> Self:
        words = [word for arg in self._args for word in arg.split("=", 1)]
        chosen = words[words.index("--listen") + 1] if "--listen" in words else self._env.get("DRAINO_LISTEN")
        self._reserved = None if chosen else reserve_port()
        self.address = chosen or f"127.0.0.1:{self._reserved}"
        listen = [] if chosen else [f"{self._listen_flag}={self.address}"]
        self._process = spawn([*self._command, *listen, *self._args], self._log, self._env)
        return self

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def port(self) -> int:
        return int(self.address.rpartition(":")[2])

    @property
    def returncode(self) -> int | None:
        return self._process.poll()

    def wait_ready(self, timeout: float = 60) -> Self:
        def ready() -> bool:
            if self.returncode is not None:
                raise SandboxError(f"the operator exited with status {self.returncode}:\n{self.output()}")
            with suppress(*UNREACHABLE):
                return self.get("/readyz")[0] == 200
            return False

        try:
            wait_for(ready, "/readyz", timeout)
        except TimeoutError:
            raise SandboxError(f"the operator was not ready in {timeout:g}s:\n{self.output()}") from None
        return self

    def get(self, path: str) -> tuple[int, str]:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=10)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def metric(self, name: str, /, **labels: str) -> float | None:
        """The sum of the samples that have these labels, or None if there is none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def logs(self) -> list[Json]:
        lines = self.output().split("\n")[:-1]  # the last may be half written
        return [json.loads(line) for line in lines if line.startswith("{")]

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def wait(self, timeout: float = 30) -> int:
        status = self._process.wait(timeout)
        if self._reserved:
            release_port(self._reserved)
            self._reserved = None
        return status

    def stop(self, timeout: float = 30) -> int:
        self.signal(signal.SIGTERM)
        try:
            return self.wait(timeout)
        finally:
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        self.wait()
