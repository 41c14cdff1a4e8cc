"""How the process runs, as opposed to what it decides. Light to import: no Kopf, no client."""

from dataclasses import dataclass, field
from datetime import timedelta

from draino_py.core.policy import Policy


@dataclass(frozen=True, slots=True)
class Address:
    host: str  # Empty for every interface.
    port: int


@dataclass(frozen=True, slots=True)
class Election:
    namespace: str
    name: str
    lease_duration: timedelta
    renew_deadline: timedelta
    retry_period: timedelta


@dataclass(frozen=True, slots=True)
class Settings:
    policy: Policy
    # The arguments that give `policy` again when parsed; they hold no secret.
    policy_arguments: tuple[str, ...]
    election: Election
    listen: Address
    kubeconfig: str | None
    master: str | None
    dry_run: bool
    debug: bool
    webhook_url: str | None = field(default=None, repr=False)  # It is a secret.
