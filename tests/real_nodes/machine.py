"""A node's machine: `python -m tests.real_nodes.machine DISK USER_NAMESPACE`. Killing it cuts the power.

Each boot has its own mounts, PIDs and boot ID. As under systemd, SIGRTMIN+5 to PID 1 reboots it.
"""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

from draino_py.sandbox.waiting import wait_for
from tests.real_nodes import namespaces

REBOOT = signal.SIGRTMIN + 5
PR_SET_PDEATHSIG, PR_SET_DUMPABLE = 1, 4
# The rest of its root is the host's Debian, which it cannot change.
OWN_FOLDERS = {
    "lib": "/var/lib",
    "log": "/var/log",
    "cache": "/var/cache",
    "apt": "/etc/apt",
    "sbin": "/usr/local/sbin",
}


def die_with_parent():
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def run(*command):
    subprocess.run(command, check=True)


def start_service(*command):
    """Restarts it as systemd would."""
    subprocess.Popen(["sh", "-c", 'while :; do "$@"; sleep 1; done', "sh", *command])


def init(disk):
    """PID 1 of one boot."""
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1)  # Or no pod could enter its namespaces.
    signal.signal(REBOOT, lambda *_: os._exit(0))
    namespaces.unshare(namespaces.MOUNT | namespaces.UTS | namespaces.IPC)
    socket.sethostname(disk.name)
    run("mount", "--make-rprivate", "/")
    run("mount", "--make-rshared", "/")
    run("mount", "-t", "proc", "proc", "/proc")
    run("mount", "-t", "tmpfs", "tmpfs", "/run")
    for name, target in OWN_FOLDERS.items():
        (disk / name).mkdir(exist_ok=True)
        run("mount", "--bind", disk / name, target)
    if not (disk / "os-release").exists():
        (disk / "os-release").write_text(Path("/etc/os-release").read_text())
    run("mount", "--bind", disk / "os-release", "/etc/os-release")
    Path("/run/boot_id").write_text(f"{uuid.uuid4()}\n")
    run("mount", "--bind", "/run/boot_id", "/proc/sys/kernel/random/boot_id")

    start_service("containerd", f"--config={disk}/containerd.toml")
    # Its socket exists a moment before it accepts, and a client that is refused gives up.
    wait_for(
        lambda: subprocess.run(["ctr", "version"], capture_output=True).returncode == 0, "containerd", 120
    )
    if not (disk / "imported").exists():
        for archive in (disk / "images").glob("*.tar"):
            run("ctr", "--namespace=k8s.io", "images", "import", archive)
        (disk / "imported").touch()
    start_service("kubelet", *(disk / "kubelet.flags").read_text().splitlines())
    while True:
        os.wait()


def main(disk, user_namespace):
    os.chdir(disk)
    namespaces.enter(user_namespace)
    os.setgroups([])
    os.setgid(0)
    os.setuid(0)
    die_with_parent()  # A change of user clears it.
    while True:
        if not (firmware := os.fork()):  # A process can make only one PID namespace.
            die_with_parent()
            namespaces.unshare(namespaces.PID)
            if not os.fork():
                die_with_parent()
                init(disk)
            os._exit(1 if os.wait()[1] else 0)
        if os.waitpid(firmware, 0)[1]:
            sys.exit("the node failed to boot")
        time.sleep(2)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
