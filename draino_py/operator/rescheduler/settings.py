"""How the rescheduler runs. Light to import."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from draino_py.core.errors import UsageError
from draino_py.core.policy.flags import option, switch
from draino_py.core.policy.settings import Config
from draino_py.core.policy.values import parse_namespace, parse_optional_text, parse_token_name
from draino_py.core.rescheduler.rescheduling import Rules
from draino_py.core.text import quoted
from draino_py.operator.runtime.settings import Address, Election, parse_address


def _parse_pause(text: str) -> tuple[str, str]:
    namespace, slash, name = text.partition("/")
    if not slash:
        raise UsageError(f"{quoted(text)} has no namespace; write kube-system/draino-pause")
    return parse_namespace(namespace), parse_token_name(name)


@dataclass(frozen=True, slots=True)
class Settings:
    rules: Rules
    election: Election
    running_in_cluster: bool
    verbosity: int
    # Reads the arguments that draino publishes on its Lease.
    parse_draino_config: Callable[[Iterable[str]], Config]
    dry_run: bool = switch("Say what it would move where, and change no node or pod.")
    listen_address: Address = option(
        "HOST:PORT", parse_address, "Serve metrics and health here.", "localhost:9235"
    )
    pause: tuple[str, str] = option(
        "NAMESPACE/NAME",
        _parse_pause,
        "Wait while this ConfigMap exists.",
        "kube-system/draino-pause",
        "draino-pause",
    )
    kubeconfig: str | None = option("PATH", parse_optional_text, "Kubeconfig file. Not needed in a cluster.")
