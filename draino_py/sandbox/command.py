"""How the sandbox's commands end: after cleaning up, and with a line instead of a traceback."""

import signal
import sys
from collections.abc import Callable

from draino_py.sandbox.errors import SandboxError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_command(name: str, body: Callable[[], None], interrupted_status: int) -> int:
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt)
    try:
        body()
    except KeyboardInterrupt:
        print("\nStopped and cleaned up.", file=sys.stderr)
        return interrupted_status
    except (SandboxError, TimeoutError) as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 1
    return 0


def _interrupt(*_: object) -> None:
    # An impatient second Ctrl-C must not cut the clean-up short.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
