"""The `k8s-spot-rescheduler` program, and its flags."""

import sys
from collections.abc import Iterable
from datetime import timedelta

from draino_py.cli.draino_flags import parse_policy
from draino_py.cli.flags import Command, Flag
from draino_py.cli.logs import configure_logging
from draino_py.cli.program import parse_or_exit
from draino_py.cli.values import (
    duration_flag,
    parse_address,
    parse_namespace,
    parse_optional_text,
    parse_token_name,
)
from draino_py.core.amounts import parse_count
from draino_py.core.errors import UsageError
from draino_py.core.labels import parse_node_label, require_labels
from draino_py.core.policy import PodPolicy
from draino_py.core.rescheduling import NodeType, Rules
from draino_py.core.selectors import parse_selector
from draino_py.core.text import quoted
from draino_py.operator.rescheduler.settings import Settings
from draino_py.operator.settings import Election

# glog's level from which the original says what it considers.
DEBUG_VERBOSITY = 4


def _parse_node_type(text: str) -> NodeType:
    return NodeType(text.strip(), require_labels([parse_node_label(text if "=" in text else f"{text}=")]))


def _parse_pause(text: str) -> tuple[str, str]:
    namespace, slash, name = text.partition("/")
    if not slash:
        raise UsageError(f"{quoted(text)} has no namespace; write kube-system/draino-pause")
    return parse_namespace(namespace), parse_token_name(name)


RESCHEDULER = Command(
    "k8s-spot-rescheduler",
    "Moves pods from on-demand nodes to spot nodes, so that the autoscaler can remove the dear ones.",
    (
        Flag(
            "on-demand-node-label",
            "The nodes to empty.",
            "KEY[=VALUE]",
            _parse_node_type,
            "kubernetes.io/role=worker",
            field="on_demand",
        ),
        Flag(
            "spot-node-label",
            "The nodes to fill.",
            "KEY[=VALUE]",
            _parse_node_type,
            "kubernetes.io/role=spot-worker",
            field="spot",
        ),
        duration_flag("housekeeping-interval", "10s", "How often it looks.", "interval"),
        duration_flag("node-drain-delay", "10m", "Pause after a drain.", "drain_delay"),
        duration_flag(
            "pod-eviction-timeout", "2m", "How long it retries a pod's eviction, and waits for it to go."
        ),
        duration_flag(
            "max-graceful-termination",
            "2m",
            "A pod gets the smaller of this and its own grace period.",
            "max_grace_period",
        ),
        Flag(
            "delete-non-replicated-pods",
            "Also evict pods that have no controller.",
            field="evict_unreplicated_pods",
        ),
        Flag(
            "pod-selector",
            "Move only these pods; the rest neither move nor block.",
            "SELECTOR",
            parse_selector,
        ),
        Flag("dry-run", "Say what it would move where, and change no node or pod."),
        Flag(
            "listen-address",
            "Address of `/metrics`, `/healthz` and `/readyz`.",
            "HOST:PORT",
            parse_address,
            "localhost:9235",
        ),
        Flag("namespace", "Namespace of the leader lock.", "NAME", parse_namespace, "kube-system"),
        Flag(
            "draino-pause",
            "Stand down while this ConfigMap exists.",
            "NAMESPACE/NAME",
            _parse_pause,
            "kube-system/draino-pause",
            field="pause",
        ),
        Flag("kubeconfig", "Kubeconfig file to use. Not needed in a cluster.", "PATH", parse_optional_text),
        Flag("running-in-cluster", "If false, never use the pod's service account.", default="true"),
        Flag("logtostderr", "Accepted and ignored: it always logs there."),
        Flag("alsologtostderr", "Accepted and ignored."),
        Flag("stderrthreshold", "Accepted and ignored.", "SEVERITY"),
        Flag("vmodule", "Accepted and ignored.", "PATTERN=N,..."),
        Flag("log_dir", "Accepted and ignored: it writes no files.", "PATH"),
        Flag("log_backtrace_at", "Accepted and ignored.", "FILE:LINE"),
        Flag("kube-api-content-type", "Accepted and ignored: it always speaks JSON.", "TYPE"),
        Flag(
            "v",
            f"From {DEBUG_VERBOSITY} up, log at debug level in readable lines.",
            "LEVEL",
            parse_count,
            "0",
            short="v",
            field="verbosity",
        ),
    ),
    pflag=True,
)


def parse_settings(argv: Iterable[str]) -> Settings:
    parsed = RESCHEDULER.parse(argv, {})
    values = parsed.values
    if not values["interval"]:
        raise UsageError("--housekeeping-interval must be more than 0, such as 10s")
    if values["on_demand"].labels == values["spot"].labels:
        raise UsageError(
            "--on-demand-node-label and --spot-node-label are the same; write two different labels"
        )
    headroom = values["pod_eviction_timeout"] - values["max_grace_period"]
    pods = parsed.build(
        PodPolicy, eviction_headroom=headroom, evict_statefulset_pods=True, evict_emptydir_pods=True
    )
    election = Election(
        values["namespace"], RESCHEDULER.name, *(timedelta(seconds=each) for each in (15, 10, 2))
    )
    return parsed.build(
        Settings, rules=parsed.build(Rules, pods=pods), election=election, parse_draino_policy=parse_policy
    )


def main() -> None:
    settings = parse_or_exit(RESCHEDULER.name, lambda: parse_settings(sys.argv[1:]))
    configure_logging(settings.verbosity >= DEBUG_VERBOSITY)

    from draino_py.operator.rescheduler.run import run  # Slow to import.

    sys.exit(run(settings))
