"""How the process runs, as opposed to what it decides. Light to import: no Kopf, no client."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import urlsplit

from draino_py.core.errors import UsageError
from draino_py.core.policy.flags import duration, option, repeated, switch
from draino_py.core.policy.settings import Config
from draino_py.core.policy.values import parse_namespace, parse_optional_text
from draino_py.core.text import quoted

_ADDRESS = re.compile(r"(?:\[([\w:.%]{1,64})\]|([\w.-]{0,253})):([0-9]{1,5})", re.ASCII)


@dataclass(frozen=True, slots=True)
class Address:
    host: str  # Empty for every interface.
    port: int


def parse_address(text: str) -> Address:
    match = _ADDRESS.fullmatch(text.strip())
    if not match or int(match[3]) > 65535:
        raise UsageError(f"{quoted(text)} is not an address; write :10002, 127.0.0.1:10002 or [::1]:10002")
    return Address(match[1] or match[2], int(match[3]))


def parse_url(text: str) -> str | None:
    with suppress(ValueError):
        url = urlsplit(text.strip())
        if not text.strip() or (url.scheme in ("http", "https") and url.hostname and url.port != 0):
            return text.strip() or None
    # Not echoed: it is a secret.
    raise UsageError("the value is not a URL; write one such as https://example.com/path")


def parse_header(text: str) -> tuple[str, str]:
    if not (header := re.fullmatch(r"([A-Za-z0-9_-]+)=([ -~]+)", text.strip())):
        # Not echoed: it may be a secret.
        raise UsageError(
            "the value is not a header; write NAME=VALUE in ASCII, such as X-Scope-OrgID=platform"
        )
    return header[1], header[2]


@dataclass(frozen=True, slots=True)
class Election:
    name: str
    namespace: str = option(
        "NAME", parse_namespace, "Namespace of the leader lock and the pause.", "kube-system"
    )
    lease_duration: timedelta = duration(
        "15s", "How long a standby waits for a silent leader.", "leader-election-lease-duration"
    )
    renew_deadline: timedelta = duration(
        "10s", "How long the leader tries to renew its lock.", "leader-election-renew-deadline"
    )
    retry_period: timedelta = duration(
        "2s", "Time between tries to take or renew it.", "leader-election-retry-period"
    )


@dataclass(frozen=True, slots=True, repr=False)  # The URL may hold a password.
class Prometheus:
    prometheus_url: str | None = option("URL", parse_url, "Where a roll's `waitForAlerts` asks for alerts.")
    prometheus_token_file: str | None = option("PATH", parse_optional_text, "A bearer token for Prometheus.")
    prometheus_headers: tuple[tuple[str, str], ...] = repeated(
        "prometheus-header",
        "NAME=VALUE",
        parse_header,
        "A header for Prometheus, such as Mimir's `X-Scope-OrgID`.",
    )
    prometheus_ca_file: str | None = option(
        "PATH", parse_optional_text, "The authority that signed Prometheus' certificate, in PEM."
    )


@dataclass(frozen=True, slots=True, repr=False)  # The webhook's URL is a secret.
class Settings:
    config: Config
    # The arguments that give `config` again when parsed. They hold no secret.
    policy_arguments: tuple[str, ...]
    election: Election
    prometheus: Prometheus
    dry_run: bool = switch("Emit the events, once a node, and change no node or pod.")
    debug: bool = switch("Log at debug level, in readable lines instead of JSON.", short="d")
    listen: Address = option(
        "HOST:PORT",
        parse_address,
        "Serve metrics and health here. An empty host is every interface.",
        ":10002",
    )
    kubeconfig: str | None = option("PATH", parse_optional_text, "Kubeconfig file. Not needed in a cluster.")
    master: str | None = option("URL", parse_optional_text, "The API server, in place of the configured one.")
    webhook_url: str | None = option(
        "URL", parse_url, "Post cordons, waits, drains and uncordons here, as JSON."
    )
