"""draino's flags. To add one, declare it here and give the settings or the policy a field of its name."""

from collections.abc import Iterable, Mapping
from datetime import timedelta

from draino_py.cli.flags import Command, Flag, Parsed
from draino_py.cli.values import (
    duration_flag,
    parse_address,
    parse_annotation,
    parse_drained_annotation,
    parse_drained_label,
    parse_namespace,
    parse_optional_expression,
    parse_optional_text,
    parse_token_name,
    parse_webhook_url,
)
from draino_py.core.amounts import parse_amount, parse_count, parse_label_amount
from draino_py.core.conditions import parse_condition
from draino_py.core.durations import format_duration, parse_duration
from draino_py.core.errors import UsageError
from draino_py.core.labels import (
    LabelFilter,
    parse_node_label,
    require_labels,
)
from draino_py.core.policy import PodPolicy, Policy
from draino_py.core.selectors import parse_selector
from draino_py.core.text import nearest, quoted
from draino_py.core.windows import parse_window
from draino_py.operator.settings import Election, Settings

_ELECTION_JITTER = 1.2  # client-go's JitterFactor.

# What decides the fate of nodes and pods. These are published for others to read: no secret belongs here.
POLICY_FLAGS = (
    Flag(
        "node-label",
        "Look after only nodes with this label; all must match. `KEY=` asks only that the key exists.",
        "KEY=VALUE",
        parse_node_label,
        repeatable=True,
    ),
    Flag(
        "node-label-expr",
        "Look after only nodes for which this is true, such as `metadata.labels['pool'] == 'gpu'`.",
        "EXPRESSION",
        parse_optional_expression,
    ),
    duration_flag(
        "drain-buffer", "10m", "Least time between the starts of two drains. Cordons do not wait for it."
    ),
    Flag("skip-drain", "Cordon, and evict nothing."),
    duration_flag("max-grace-period", "8m", "A pod gets the smaller of this and its own grace period."),
    duration_flag(
        "eviction-headroom", "30s", "A wave of evictions fails after the max grace period plus this."
    ),
    Flag("evict-daemonset-pods", "Also evict pods of a DaemonSet that still exists."),
    Flag("evict-statefulset-pods", "Also evict pods of a StatefulSet that still exists."),
    Flag("evict-emptydir-pods", "Also evict pods with an `emptyDir` volume, whose data is then lost."),
    Flag("evict-unreplicated-pods", "Also evict pods that have no controller."),
    Flag(
        "honor-safe-to-evict",
        "Also evict pods that cluster-autoscaler's annotations call safe, or whose `emptyDir` is in memory.",
    ),
    Flag(
        "protected-pod-annotation",
        "Never evict pods with this annotation.",
        "KEY[=VALUE]",
        parse_annotation,
        repeatable=True,
        field="protected_annotations",
    ),
    Flag(
        "max-cordoned",
        "Most nodes in hand at once, until they heal or are deleted.",
        "AMOUNT",
        parse_amount,
        "20%",
    ),
    Flag(
        "max-cordoned-per",
        "The same within each value of a label.",
        "LABEL=AMOUNT",
        parse_label_amount,
        repeatable=True,
    ),
    Flag(
        "max-unhealthy", "Start no cordon or drain while more nodes than this offend.", "AMOUNT", parse_amount
    ),
    Flag("max-concurrent-drains", "Most drains under way at once.", "N", parse_count),
    Flag("max-pending-pods", "Start no drain while more pods than this are unschedulable.", "N", parse_count),
    duration_flag("min-node-age", "0s", "Leave younger nodes alone."),
    duration_flag("drain-delay", "0s", "Least time from a node's cordon to its drain."),
    duration_flag("heal-delay", "0s", "Least time that a node stays recovering before it counts as healed."),
    Flag(
        "heal-after-reboot",
        "This condition counts as clear only once the node has a new `bootID`.",
        "TYPE",
        str.strip,
        repeatable=True,
    ),
    Flag("skip-uncordon", "Only a person puts a node back in service."),
    Flag(
        "drain-window",
        "Start drains only inside one, such as `Mon-Fri 22:00-06:00 Europe/Berlin`.",
        "WINDOW",
        parse_window,
        repeatable=True,
        field="drain_windows",
    ),
    Flag(
        "urgent-condition",
        "Such a node goes first, and ignores windows, the delay and the buffer.",
        "TYPE",
        str.strip,
        repeatable=True,
        field="urgent_conditions",
    ),
    Flag("pod-selector", "Evict only pods that match this label selector.", "SELECTOR", parse_selector),
    Flag(
        "protected-namespace",
        "Never evict pods in this namespace.",
        "NAME",
        parse_namespace,
        repeatable=True,
        field="protected_namespaces",
    ),
    Flag(
        "blocking-pod-selector",
        "Wait for such pods to finish before the drain.",
        "SELECTOR",
        parse_selector,
        field="blocking_selector",
    ),
    Flag(
        "max-blocking-time", "Evict them after all, this long after the cordon.", "DURATION", parse_duration
    ),
    Flag(
        "surge-deployments",
        "Move a Deployment's only replica by a rollout, if its budget can never allow an eviction.",
    ),
    Flag("require-capacity", "Hold a drain until its pods fit on other nodes."),
    Flag("drain-retries", "How often to queue a failed drain again.", "N", parse_count, "0"),
    Flag("exclude-from-load-balancers", "Take the node out of external load balancers with the cordon."),
    Flag(
        "drained-label",
        "Set this once the node is really empty.",
        "KEY=VALUE",
        parse_drained_label,
        repeatable=True,
        field="drained_labels",
    ),
    Flag(
        "drained-annotation",
        "The same, as an annotation.",
        "KEY=VALUE",
        parse_drained_annotation,
        repeatable=True,
        field="drained_annotations",
    ),
    Flag(
        "leader-election-token-name",
        "Name of the leader lock. Give instances with different settings different names.",
        "NAME",
        parse_token_name,
        "draino",
        field="owner",
    ),
)

PROCESS_FLAGS = (
    Flag("dry-run", "Emit the events, once a node, and change no node or pod."),
    Flag("debug", "Log at debug level, in readable lines instead of JSON.", short="d"),
    Flag(
        "listen",
        "Address of `/metrics`, `/healthz` and `/readyz`. An empty host is every interface.",
        "HOST:PORT",
        parse_address,
        ":10002",
    ),
    Flag("kubeconfig", "Kubeconfig file to use. Not needed in a cluster.", "PATH", parse_optional_text),
    Flag("master", "Address of the API server, in place of the configured one.", "URL", parse_optional_text),
    Flag("webhook-url", "Post cordons, holds, drains and uncordons here, as JSON.", "URL", parse_webhook_url),
    Flag("namespace", "Namespace of the leader lock and the pause.", "NAME", parse_namespace, "kube-system"),
    duration_flag(
        "leader-election-lease-duration",
        "15s",
        "How long a standby waits for a silent leader.",
        "lease_duration",
    ),
    duration_flag(
        "leader-election-renew-deadline",
        "10s",
        "How long the leader tries to renew its lock.",
        "renew_deadline",
    ),
    duration_flag(
        "leader-election-retry-period", "2s", "Time between tries to take or renew it.", "retry_period"
    ),
)

DRAINO = Command(
    "draino",
    "Cordons and drains nodes that have any of the conditions. A condition is Type,\n"
    "meaning Type=True at once, or Type=Status,duration. For example:\n\n"
    "  draino --dry-run KernelDeadlock Ready=Unknown,10m",
    (*PROCESS_FLAGS, *POLICY_FLAGS),
    operands="CONDITION...",
    env_prefix="DRAINO_",
)


def parse_settings(argv: Iterable[str], environ: Mapping[str, str]) -> Settings:
    parsed = DRAINO.parse(argv, environ)
    policy = build_policy(parsed)
    election = parsed.build(Election, name=policy.owner)
    _check_timings(election)
    arguments = (*parsed.arguments(POLICY_FLAGS), *map(str, policy.conditions))
    return parsed.build(Settings, policy=policy, policy_arguments=arguments, election=election)


def parse_policy(arguments: Iterable[str]) -> Policy:
    return build_policy(
        Command(DRAINO.name, DRAINO.summary, POLICY_FLAGS, DRAINO.operands).parse(arguments, {})
    )


def build_policy(parsed: Parsed) -> Policy:
    """For any command that has `POLICY_FLAGS` and takes conditions as its operands."""
    if not parsed.operands:
        raise UsageError("at least one condition is required, as in: draino KernelDeadlock Ready=Unknown,10m")
    policy = parsed.build(
        Policy,
        conditions=tuple(dict.fromkeys(map(parse_condition, parsed.operands))),
        node_filter=_node_filter(parsed),
        pods=parsed.build(PodPolicy),
    )
    if policy.pods.max_blocking_time is not None and not policy.pods.blocking_selector:
        raise UsageError(
            "--max-blocking-time has no pods to wait for; add one such as --blocking-pod-selector=job-name"
        )
    listed = [rule.type for rule in policy.conditions]
    for flag, types in (
        ("urgent-condition", policy.urgent_conditions),
        ("heal-after-reboot", policy.heal_after_reboot),
    ):
        for type_ in types:
            if type_ not in listed:
                raise UsageError(
                    f"--{flag}: {quoted(type_)} is not the type of a listed condition; "
                    f"list it too, or write one such as --{flag}={nearest(type_, listed) or listed[0]}"
                )
    return policy


def _node_filter(parsed: Parsed) -> LabelFilter:
    labels = parsed.values["node_label"]
    expression: LabelFilter | None = parsed.values["node_label_expr"]
    if labels and expression:
        raise UsageError(
            "--node-label and --node-label-expr cannot be used together, as flags or as variables; "
            "add the label to the expression, as in ... && metadata.labels['pool'] == 'gpu'"
        )
    try:
        return expression or require_labels(labels)
    except UsageError as error:
        raise UsageError(f"--node-label: {error}") from None


def _check_timings(election: Election) -> None:
    lease, renew, retry = election.lease_duration, election.renew_deadline, election.retry_period
    if retry <= timedelta(0):
        raise UsageError("--leader-election-retry-period must be more than 0, such as 2s")
    if lease <= renew:
        raise UsageError(
            f"--leader-election-lease-duration ({format_duration(lease)}) must be longer than "
            f"--leader-election-renew-deadline ({format_duration(renew)}), such as 15s and 10s"
        )
    if renew <= retry * _ELECTION_JITTER:
        raise UsageError(
            f"--leader-election-renew-deadline ({format_duration(renew)}) must be over {_ELECTION_JITTER} "
            f"times --leader-election-retry-period ({format_duration(retry)}), such as 10s and 2s"
        )
