"""Child processes that write to a log file and do not outlive us."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
# The kernel sends that signal when the spawning *thread* ends, so one lasting thread spawns them all.
_spawner = ThreadPoolExecutor(1, "spawner")


def isolated_environment(home: Path) -> dict[str, str]:
    """Our environment, without anything that could lead a child to a real cluster."""
    foreign = ("KUBECONFIG", "KUBERNETES_", "DRAINO_", "ETCD_")
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(foreign) and not name.lower().endswith("_proxy")
    }
    return kept | {"HOME": str(home)}


def spawn(command: Sequence[str | Path], log: Path, env: Mapping[str, str]) -> subprocess.Popen[bytes]:
    parent = os.getpid()

    def die_with_parent() -> None:
        if _prctl:
            _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)

    def start() -> subprocess.Popen[bytes]:
        with log.open("ab") as output:
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                preexec_fn=die_with_parent,
                start_new_session=True,  # Ctrl-C reaches only us, and we stop them in order
            )

    return _spawner.submit(start).result()
