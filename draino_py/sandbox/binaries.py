"""Finds the programs that the sandbox runs: fetched once from conda-forge, or else on PATH."""

import asyncio
import fcntl
import os
import re
import shutil
import sys
from pathlib import Path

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
                if not asyncio.run(_install(f"{package}={version}", prefix)):
                    return _on_path(programs, f"conda-forge has no {package} {version} for this platform")
                complete.touch()
    return {name: prefix / "bin" / name for name in programs}


async def _install(spec: str, prefix: Path) -> bool:
    """False if there is no such build."""
    try:
        from rattler import Gateway, VirtualPackage, exceptions, install, solve
    except ImportError:
        raise SandboxError("the sandbox needs its extra: pip install 'draino-py[sandbox]'") from None

    downloads = prefix.parent / "downloads"
    try:
        records = await solve(
            ["conda-forge"],
            [spec],
            gateway=Gateway(cache_dir=downloads / "index"),
            virtual_packages=VirtualPackage.detect(),
        )
        print(f"Fetching {spec} from conda-forge into {prefix.parent}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        await install(records, prefix, cache_dir=downloads / "packages", show_progress=True)
    except exceptions.SolverError:
        return False
    except Exception as error:  # rattler's errors share no base class
        raise SandboxError(f"cannot fetch {spec} from conda-forge: {error}") from error
    return True


def _on_path(programs: tuple[str, ...], why: str) -> dict[str, Path]:
    found = {name: Path(path) for name in programs if (path := shutil.which(name))}
    if missing := [name for name in programs if name not in found]:
        raise SandboxError(f"{why}, and PATH lacks {', '.join(missing)}")
    print(f"{why}: using {', '.join(map(str, found.values()))}", file=sys.stderr)
    return found
