"""The namespace calls that Python 3.11 lacks."""

import ctypes
import os

MOUNT, UTS, IPC, USER, PID, NET = 0x20000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
# Root on a node is this user on the host, so a kubelet cannot change the host's sysctls or cgroups.
FIRST_ID = 200_000

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def unshare(kinds):
    _check(_libc.unshare(kinds))


def enter(path):
    """Moves this thread, and the threads and processes that it starts from now on."""
    with open(path) as namespace:
        _check(_libc.setns(namespace.fileno(), 0))
