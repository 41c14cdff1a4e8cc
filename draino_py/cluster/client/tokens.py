"""The credential in force: fixed, read from a token file, or printed by an exec plugin."""

import asyncio
import json
import math
import re
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path

from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode

from draino_py.cluster.client.errors import CredentialsError
from draino_py.cluster.client.kubeconfig import secret_folder
from draino_py.core.values.times import parse_time

TOKEN_FILE_SECONDS = 60.0
EXEC_TIMEOUT_SECONDS = 60.0
EXEC_EXTENSION = "client.authentication.k8s.io/exec"
# Renewing a little early keeps a credential from expiring on its way to the server.
EXPIRY_MARGIN_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class Credential:
    authorization: str = field(default="", repr=False)  # The header's value.
    certificate: str = field(default="", repr=False)  # Set only if it may be replaced.
    good_until: float = field(default=math.inf, compare=False)  # On the monotonic clock.


class TokenSource:
    """However many threads and event loops ask at once, the credential is fetched once."""

    def __init__(self, fetch: Callable[[], Credential], first: Credential | None = None) -> None:
        self._fetch, self._current = fetch, first
        self._pending: Future[Credential] | None = None
        self._lock = threading.Lock()

    async def get(self, refused: Credential | None = None) -> Credential:
        with self._lock:
            current = self._current
            if current and current is not refused and time.monotonic() < current.good_until:
                return current
            if self._pending is None or self._pending.done():
                self._pending = Future()
                # A running future cannot be cancelled, so one waiter that gives up does not fail the rest.
                self._pending.set_running_or_notify_cancel()
                threading.Thread(target=self._renew, args=[self._pending], daemon=True).start()
            pending = self._pending
        return await asyncio.wrap_future(pending)

    def _renew(self, pending: Future[Credential]) -> None:
        try:
            self._current = self._fetch()
            pending.set_result(self._current)
        except Exception as error:
            pending.set_exception(error)


def bearer(token: str, origin: str) -> str:
    if not re.fullmatch(r"[ -~]+", token.strip()):
        raise CredentialsError(f"{origin}: the token must be one line of ASCII text, and not empty")
    return f"Bearer {token.strip()}"


class TokenFile:
    """While the file cannot be read, as in mid-rotation, the last token stands."""

    def __init__(self, path: Path, last: str = "") -> None:
        self._path, self._last = path, last

    def __call__(self) -> Credential:
        try:
            self._last = bearer(self._path.read_text("utf-8-sig"), str(self._path))
        except (OSError, ValueError, CredentialsError) as error:
            if not self._last:
                raise CredentialsError(f"cannot read the token file {self._path}: {error}") from None
        return Credential(self._last, good_until=time.monotonic() + TOKEN_FILE_SECONDS)


class ExecPlugin:
    """A client certificate that the plugin prints is loaded into `tls`."""

    def __init__(self, config: ConfigNode, cluster: ConfigNode, tls: ssl.SSLContext) -> None:
        self._provider = ExecProvider(config, None, cluster)
        self._name, self._tls = f"the exec plugin {config['command']}", tls
        self._hint = " ".join(
            str(config.safe_get("installHint") or "install it, or correct exec.command").split()
        )
        self._secrets = [str(each["value"]) for each in config.value.get("env") or ()]

    def __call__(self) -> Credential:
        try:
            status = self._run()
            token, certificate = status.get("token") or "", status.get("clientCertificateData") or ""
            if certificate:
                with secret_folder() as folder:
                    Path(folder, "client.pem").write_text(f"{certificate}\n{status.get('clientKeyData')}")
                    self._tls.load_cert_chain(Path(folder, "client.pem"), password="")
        except (FileNotFoundError, PermissionError) as error:
            raise CredentialsError(f"{self._name} cannot be run ({error.strerror}); {self._hint}") from None
        except subprocess.TimeoutExpired:
            problem = f"gave no answer in {EXEC_TIMEOUT_SECONDS:g}s; does it wait for a login?"
            raise CredentialsError(f"{self._name} {problem}") from None
        except (OSError, TypeError, ValueError) as error:
            raise CredentialsError(
                f"{self._name} failed ({self._redacted(str(error))}); try it with kubectl"
            ) from None
        if not (token or certificate):
            raise CredentialsError(f"{self._name} gave no token and no certificate; try it with kubectl")
        expiry = parse_time(status.get("expirationTimestamp"))
        seconds = expiry.timestamp() - time.time() if expiry else math.inf
        good_until = time.monotonic() + max(seconds - EXPIRY_MARGIN_SECONDS, seconds / 2)
        return Credential(token and bearer(token, self._name), certificate, good_until)

    def _run(self) -> dict[str, str]:
        """The client's own `run` has no timeout, so one plugin that hung would block every later request."""
        provider, has_terminal = self._provider, bool(sys.stdin and sys.stdin.isatty())
        spec: dict[str, object] = {"interactive": has_terminal}
        if provider.cluster:
            extensions = provider.cluster.value.get("extensions") or ()
            own = [each["extension"] for each in extensions if each["name"] == EXEC_EXTENSION]
            spec["cluster"] = provider.cluster.value | ({"config": own[0]} if own else {})
        request = {"apiVersion": provider.api_version, "kind": "ExecCredential", "spec": spec}
        done = subprocess.run(
            provider.args,
            env=provider.env | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdout=subprocess.PIPE,
            stderr=None if has_terminal else subprocess.PIPE,
            errors="replace",
            timeout=EXEC_TIMEOUT_SECONDS,
        )
        if done.returncode:
            raise ValueError(f"it returned {done.returncode}. {done.stderr or ''}")
        try:
            answer = json.loads(done.stdout)
            if answer["apiVersion"] != provider.api_version:
                raise ValueError(f"it does not speak {provider.api_version}")
            return dict(answer["status"])
        except json.JSONDecodeError:
            raise ValueError("failed to decode its output as JSON") from None
        except KeyError as error:
            raise ValueError(f"missing key {error} in its output") from None

    def _redacted(self, text: str) -> str:
        """What it wrote to standard error says why, such as an expired login, but may hold a secret."""
        for secret in (each for each in self._secrets if len(each) >= 6):
            text = text.replace(secret, "[hidden]")
        return re.sub(r"[\w.+/=~-]{20,}", "[hidden]", " ".join(text.split()))[:300]
