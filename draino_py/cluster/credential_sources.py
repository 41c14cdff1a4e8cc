"""Credentials that change while we run: token files, and the output of exec plugins."""

import asyncio
import base64
import json
import math
import os
import re
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from draino_py.cluster.kubeconfig import CredentialsError, Section, read_file
from draino_py.core.text import plain

TOKEN_FILE_SECONDS = 60.0
EXEC_TIMEOUT_SECONDS = 60.0
# Renewing a little early keeps a credential from expiring on its way to the server.
_EXPIRY_MARGIN_SECONDS = 10.0
_EXEC_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_SHARED_CLUSTER_FIELDS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")


@dataclass(frozen=True, slots=True)
class Credential:
    authorization: str = field(default="", repr=False)  # The header's value.
    certificate: bytes = field(default=b"", repr=False)  # Set only if it may be replaced.
    good_until: float = field(default=math.inf, compare=False)  # On the monotonic clock.


class Source:
    """The credential in force. However many threads and loops ask at once, it is fetched once."""

    def __init__(self, fetch: Callable[[], Credential], first: Credential | None = None) -> None:
        self._fetch = fetch
        self._current = first
        self._pending: Future[Credential] | None = None
        self._lock = threading.Lock()

    async def get(self, refused: Credential | None = None) -> Credential:
        with self._lock:
            current = self._current
            if current and current is not refused and time.monotonic() < current.good_until:
                return current
            if self._pending is None:
                self._pending = Future()
                # A running future cannot be cancelled, so one waiter that gives up does not fail the rest.
                self._pending.set_running_or_notify_cancel()
                threading.Thread(target=self._renew, args=[self._pending], daemon=True).start()
            pending = self._pending
        return await asyncio.wrap_future(pending)

    def _renew(self, pending: Future[Credential]) -> None:
        try:
            credential = self._fetch()
        except Exception as error:
            with self._lock:
                self._pending = None
            pending.set_exception(error)
        else:
            with self._lock:
                self._current, self._pending = credential, None
            pending.set_result(credential)


def bearer(token: str, origin: str) -> str:
    token = token.strip()
    if not re.fullmatch(r"[ -~]+", token):
        raise CredentialsError(f"{origin}: the token must be one line of ASCII text, and not empty")
    return f"Bearer {token}"


class TokenFile:
    def __init__(self, path: Path, role: str) -> None:
        self._path = path
        self._role = role
        self._last = ""

    def __call__(self) -> Credential:
        try:
            token = read_file(self._path, self._role).decode("utf-8-sig", errors="replace")
            self._last = bearer(token, str(self._path))
        except CredentialsError:
            if not self._last:  # Otherwise it may be in mid-rotation, and the old token still good.
                raise
        return Credential(self._last, good_until=time.monotonic() + TOKEN_FILE_SECONDS)


class ExecPlugin:
    """Runs a kubeconfig's credential plugin. A certificate that it gives is loaded into `tls`."""

    def __init__(
        self, config: Section, cluster: Section, tls: ssl.SSLContext, environ: Mapping[str, str]
    ) -> None:
        command, version = config.text("command"), config.text("apiVersion")
        if not command:
            raise config.error("exec has no command; name the plugin's program")
        if version not in _EXEC_VERSIONS:
            raise config.error(f"exec needs the apiVersion {' or '.join(_EXEC_VERSIONS)}; set one")
        mode = config.text("interactiveMode")
        self._interactive = mode != "Never" and all(
            stream and stream.isatty() for stream in (sys.stdin, sys.stderr)
        )
        if mode == "Always" and not self._interactive:
            raise config.error("its exec plugin needs a terminal; set interactiveMode to IfAvailable")
        spec: dict[str, object] = {"interactive": self._interactive}
        if config.switch("provideClusterInfo"):
            spec["cluster"] = _cluster_info(cluster)
        request = json.dumps({"apiVersion": version, "kind": "ExecCredential", "spec": spec}, default=str)
        added = {entry.text("name"): entry.text("value") for entry in config.sections("env")}
        self._environ = {**environ, **added, "KUBERNETES_EXEC_INFO": request}
        self._argv = [str(config.folder / command) if os.sep in command else command, *config.texts("args")]
        self._name = f"the exec plugin {command} of {config.place}"
        self._install_hint = config.text("installHint") or "install it, or correct exec.command"
        self._secrets = set(added.values())
        self._token = ""
        self._tls = tls

    def __call__(self) -> Credential:
        output = self._run()
        try:
            status = Section(self._name, fields=dict(json.loads(output))).section("status")
            expiry = status.text("expirationTimestamp")
            seconds = datetime.fromisoformat(expiry).timestamp() - time.time() if expiry else math.inf
        except (ValueError, TypeError, RecursionError):
            raise CredentialsError(f"{self._name} printed no ExecCredential; try it with kubectl") from None
        self._token = status.text("token")
        certificate = status.text("clientCertificateData").encode(errors="replace")
        if not self._token and not certificate:
            raise CredentialsError(f"{self._name} gave no token and no certificate; try it with kubectl")
        if certificate:
            key = status.text("clientKeyData").encode(errors="replace")
            load_client_certificate(self._tls, certificate, key, self._name)
        seconds = max(seconds - _EXPIRY_MARGIN_SECONDS, seconds / 2)
        return Credential(
            self._token and bearer(self._token, self._name), certificate, time.monotonic() + seconds
        )

    def _run(self) -> bytes:
        try:
            done = subprocess.run(
                self._argv,
                env=self._environ,
                stdin=None if self._interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if self._interactive else subprocess.PIPE,
                timeout=EXEC_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            problem = f"gave no answer in {EXEC_TIMEOUT_SECONDS:g}s; see whether it waits for a login"
        except OSError as error:
            problem = f"cannot be run ({error.strerror}); {' '.join(self._install_hint.split())}"
        except ValueError:
            problem = "cannot be run; remove any NUL from its args and env, and any = from a name in env"
        else:
            if done.returncode == 0:
                return done.stdout
            problem = f"exited with {done.returncode}{self._last_words(done.stderr)}; try it with kubectl"
        raise CredentialsError(f"{self._name} {problem}")

    def _last_words(self, stderr: bytes | None) -> str:
        """Its own reason, such as an expired login, less anything that could be a secret."""
        line = (stderr or b"").decode(errors="replace").strip().rpartition("\n")[2]
        for secret in (self._token, *self._secrets):
            if len(secret) >= 6:
                line = line.replace(secret, "[hidden]")
        line = plain(re.sub(r"[\w.+/=~-]{20,}", "[hidden]", line), 200)
        return line and f" ({line})"


def _cluster_info(cluster: Section) -> dict[str, object]:
    info = {key: cluster.fields.get(key) for key in _SHARED_CLUSTER_FIELDS}
    info["certificate-authority-data"] = base64.b64encode(cluster.pem("certificate-authority")).decode()
    for extension in cluster.sections("extensions"):
        if extension.text("name") == "client.authentication.k8s.io/exec":
            info["config"] = extension.fields.get("extension")
    return {key: value for key, value in info.items() if value}


def load_client_certificate(tls: ssl.SSLContext, certificate: bytes, key: bytes, origin: str) -> None:
    """OpenSSL reads these only from a path. On Linux it is in memory, as the root may be read-only."""
    pem = certificate + b"\n" + key
    try:
        if sys.platform == "linux":
            with open(os.memfd_create("client-certificate"), "wb", buffering=0) as memory:
                memory.write(pem)
                tls.load_cert_chain(f"/proc/self/fd/{memory.fileno()}", password="")
        else:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "client.pem").write_bytes(pem)
                tls.load_cert_chain(Path(folder, "client.pem"), password="")
    except OSError:
        raise CredentialsError(
            f"{origin}: cannot load the client certificate; give it and its key as PEM, with no passphrase"
        ) from None
