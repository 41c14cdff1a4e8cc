"""The `k8s-spot-rescheduler` program, and its flags."""

import sys
from collections.abc import Iterable

from draino_py.cli.draino_flags import parse_config
from draino_py.cli.flags import Command, parse_or_exit
from draino_py.cli.logs import configure_logging
from draino_py.core.errors import UsageError
from draino_py.core.policy.amounts import parse_count
from draino_py.core.policy.flags import Flag, flags_of
from draino_py.core.policy.settings import PodPolicy
from draino_py.core.policy.values import parse_namespace
from draino_py.core.rescheduler.rescheduling import Rules
from draino_py.core.values.durations import parse_duration
from draino_py.core.values.selectors import parse_selector
from draino_py.operator.rescheduler.settings import Settings
from draino_py.operator.runtime.settings import Election

# glog's level from which the original says what it considers.
DEBUG_VERBOSITY = 4


RESCHEDULER = Command(
    "k8s-spot-rescheduler",
    "Moves pods from on-demand nodes to spot nodes, so that the autoscaler can remove the dear ones.",
    (
        *flags_of(Rules, Settings),
        Flag(
            "pod-eviction-timeout",
            "How long a pod has to go, and to be replaced.",
            "DURATION",
            parse_duration,
            "2m",
        ),
        Flag("max-graceful-termination", "The most grace that a pod gets.", "DURATION", parse_duration, "2m"),
        Flag("delete-non-replicated-pods", "Also evict pods that have no controller."),
        Flag("pod-selector", "Move only these; the rest neither move nor block.", "SELECTOR", parse_selector),
        Flag("namespace", "Namespace of the leader lock.", "NAME", parse_namespace, "kube-system"),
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
    pods = PodPolicy(
        max_grace_period=values["max_graceful_termination"],
        eviction_headroom=values["pod_eviction_timeout"] - values["max_graceful_termination"],
        evict_statefulset_pods=True,
        evict_emptydir_pods=True,
        evict_unreplicated_pods=values["delete_non_replicated_pods"],
        pod_selector=values["pod_selector"],
    )
    election = Election(RESCHEDULER.name, values["namespace"])
    return parsed.build(
        Settings, rules=parsed.build(Rules, pods=pods), election=election, parse_draino_config=parse_config
    )


def main() -> None:
    settings = parse_or_exit(RESCHEDULER.name, lambda: parse_settings(sys.argv[1:]))
    configure_logging(settings.verbosity >= DEBUG_VERBOSITY)

    from draino_py.operator.rescheduler.run import run  # Slow to import.

    sys.exit(run(settings))
