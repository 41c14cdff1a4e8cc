"""How the rescheduler runs. Light to import."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from draino_py.core.policy import Policy
from draino_py.core.rescheduling import Rules
from draino_py.operator.settings import Address, Election


@dataclass(frozen=True, slots=True)
class Settings:
    rules: Rules
    election: Election
    listen_address: Address
    # The namespace and name of draino's pause ConfigMap.
    pause: tuple[str, str]
    kubeconfig: str | None
    running_in_cluster: bool
    dry_run: bool
    verbosity: int
    # Reads the arguments that draino publishes on its Lease.
    parse_draino_policy: Callable[[Iterable[str]], Policy]
