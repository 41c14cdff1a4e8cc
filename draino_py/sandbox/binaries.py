"""Finds the programs that the sandbox runs: fetched once from conda-forge, or else on PATH."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from draino_py.sandbox import installer
from draino_py.sandbox.errors import SandboxError

DEFAULT_KUBERNETES = "1.34.3"


def cache_directory() -> Path:
    if chosen := os.environ.get("DRAINO_SANDBOX_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "draino-sandbox"


def kubernetes_version(chosen: str | None = None) -> str:
    version = chosen or os.environ.get("DRAINO_SANDBOX_KUBERNETES") or DEFAULT_KUBERNETES
    if not re.fullmatch(r"v?\d+\.\d+(\.\d+)?", version):
        raise SandboxError(f"{version!r} is not a Kubernetes version; write 1.29 or {DEFAULT_KUBERNETES}")
    return version.removeprefix("v")


def control_plane_programs(version: str) -> dict[str, Path]:
    return {
        **fetch("kubernetes-server", version, "kube-apiserver", "kube-controller-manager", "kube-scheduler"),
        **fetch("kubernetes-client", version, "kubectl"),
        **fetch("etcd", "3.4.16", "etcd"),
    }


def fetch(package: str, version: str, *programs: str) -> dict[str, Path]:
    """Paths of a conda-forge package's programs. A partial version means its newest release."""
    prefix = cache_directory() / f"{package}-{version}"
    complete = prefix / ".complete"
    if not complete.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{prefix}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                if not _install(f"{package}={version}", prefix, lock.fileno()):
                    return _on_path(programs, f"conda-forge has no {package} {version} for this platform")
                complete.touch()
    return {name: prefix / "bin" / name for name in programs}


def _install(spec: str, prefix: Path, lock: int) -> bool:
    """False if there is no such build."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", installer.__name__, spec, prefix],
        stdout=subprocess.PIPE,
        text=True,
        pass_fds=[lock],  # If we are killed, nobody else writes the prefix until it has ended.
        start_new_session=True,  # Ctrl-C reaches only us, and we stop it.
    )
    if done.returncode not in (0, installer.NO_SUCH_BUILD):
        why = done.stdout.strip() or f"the installer ended with status {done.returncode}"
        raise SandboxError(f"cannot fetch {spec} from conda-forge: {why}")
    return done.returncode == 0


def _on_path(programs: tuple[str, ...], why: str) -> dict[str, Path]:
    found = {name: Path(path) for name in programs if (path := shutil.which(name))}
    if missing := [name for name in programs if name not in found]:
        raise SandboxError(f"{why}, and PATH lacks {', '.join(missing)}")
    print(f"{why}: using {', '.join(map(str, found.values()))}", file=sys.stderr)
    return found
