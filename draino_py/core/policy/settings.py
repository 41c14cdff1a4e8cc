"""What the user asked for: the instance's identity, the fleet's limits, and a pool's policy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from draino_py.core.policy.amounts import (
    Amount,
    parse_amount,
    parse_count,
    parse_label_amount,
    parse_repair_limit,
)
from draino_py.core.policy.flags import Flag, duration, flags_of, option, repeated, switch
from draino_py.core.policy.repair import RepairStep, Verify
from draino_py.core.policy.triggers import Trigger
from draino_py.core.policy.values import (
    parse_annotation,
    parse_drained_annotation,
    parse_drained_label,
    parse_image,
    parse_namespace,
    parse_timeout,
    parse_token_name,
)
from draino_py.core.policy.windows import Window, parse_window
from draino_py.core.values.labels import EVERY_NODE, LabelFilter
from draino_py.core.values.selectors import Selector, parse_selector
from draino_py.core.values.times import LATEST

REPAIR_NAMESPACE = "draino-repair"


@dataclass(frozen=True, slots=True)
class PodPolicy:
    """Which pods a drain evicts, and how long it gives them."""

    max_grace_period: timedelta = duration(
        "8m",
        "A pod gets the smaller of this and its own grace period. "
        "Unless you set it, planned work cuts no grace period short.",
    )
    eviction_headroom: timedelta = duration(
        "30s", "A wave of evictions fails after the max grace period plus this."
    )
    evict_daemonset_pods: bool = switch("Also evict pods of a DaemonSet that still exists.")
    evict_statefulset_pods: bool = switch(
        "Also evict pods of a StatefulSet that still exists. "
        "Unless you set it, planned work and repairs evict them, and a plain fault does not."
    )
    evict_emptydir_pods: bool = switch("Also evict pods with an `emptyDir` volume, whose data is lost.")
    evict_unreplicated_pods: bool = switch("Also evict pods that have no controller.")
    honor_safe_to_evict: bool = switch("Also evict pods that are safe by cluster-autoscaler's rules.")
    # A value of None protects any pod that has the key.
    protected_pod_annotations: tuple[tuple[str, str | None], ...] = repeated(
        "protected-pod-annotation", "KEY[=VALUE]", parse_annotation, "Never evict pods with this annotation."
    )
    protected_namespaces: tuple[str, ...] = repeated(
        "protected-namespace", "NAME", parse_namespace, "Never evict pods in this namespace."
    )
    pod_selector: Selector | None = option("SELECTOR", parse_selector, "Evict only pods that match this.")
    blocking_pod_selectors: tuple[Selector, ...] = repeated(
        "blocking-pod-selector", "SELECTOR", parse_selector, "Wait for such pods to finish before the drain."
    )
    max_blocking_time: timedelta | None = duration(
        None, "Evict blocking pods after all, this long after the cordon."
    )
    # None, for planned work, is no limit.
    max_pod_delay: timedelta | None = duration(
        "10m", "The longest that a fault's drain waits for pods that ask for time."
    )
    surge_deployments: bool = switch(
        "Move a lone replica by a rollout, if its budget can never allow an eviction. "
        "Planned work does so for any lone replica."
    )
    # For planned work: `max_grace_period` cuts no pod's grace period short.
    gives_own_grace: bool = False
    # For planned work: a workload's last ready replica waits for another.
    keeps_a_replica: bool = False
    # For a roll: a pod that would stay may ask for time too, and `safe-to-evict: "false"` is a hold.
    waits_for_all: bool = False
    # Where the pods of repair Jobs are. A drain lets those finish.
    repair_namespace: str = REPAIR_NAMESPACE

    def blocking_ends(self, cordoned_at: datetime) -> datetime:
        return LATEST if self.max_blocking_time is None else cordoned_at + self.max_blocking_time

    @property
    def protected_keys(self) -> list[str]:
        return [key for key, _ in self.protected_pod_annotations]

    @property
    def deadline(self) -> timedelta:
        return self.max_grace_period + self.eviction_headroom


@dataclass(frozen=True, slots=True)
class Limits:
    """How much may be out of service at once."""

    max_cordoned: Amount | None = option(
        "AMOUNT", parse_amount, "Most nodes taken out at once, until they heal or are deleted.", "20%"
    )
    max_cordoned_per: tuple[tuple[str, Amount], ...] = repeated(
        "max-cordoned-per",
        "LABEL=AMOUNT",
        parse_label_amount,
        "Most nodes taken out for each value of a label.",
    )
    max_unhealthy: Amount | None = option(
        "AMOUNT", parse_amount, "Start no cordon or drain while more nodes than this are unhealthy."
    )
    max_concurrent_drains: int | None = option("N", parse_count, "Most drains under way at once.")
    max_pending_pods: int | None = option(
        "N", parse_count, "Start no drain while more pods than this are unschedulable."
    )
    max_repaired: Amount | None = option(
        "AMOUNT",
        parse_repair_limit,
        "Once faults have sent this many nodes into repair, start no other until `kubectl draino resume "
        "--repairs`. A percentage comes to at least 3.",
        "20%",
    )
    max_repaired_within: timedelta = duration("24h", "How long a repair counts for that limit.")

    def groups_of(self, labels: Mapping[str, str]) -> set[tuple[str, str | None]]:
        """For each label that has a limit, the node's value. Nodes without the label are one group."""
        return {(label, labels.get(label)) for label, _ in self.max_cordoned_per}


NO_LIMITS = Limits(max_cordoned=None, max_repaired=None)


@dataclass(frozen=True, slots=True)
class Policy:
    """How the nodes of one pool are treated. The one without a name comes from the command line."""

    triggers: tuple[Trigger, ...]
    pods: PodPolicy = PodPolicy()
    drain_buffer: timedelta = duration(
        "10m", "Least time between the starts of two drains. It applies to a roll only if you set it."
    )
    skip_drain: bool = switch("Cordon, and evict nothing.")
    min_node_age: timedelta = duration("0s", "Leave younger nodes alone.")
    drain_delay: timedelta = duration("0s", "Least time from a node's cordon to its drain.")
    drain_windows: tuple[Window, ...] = repeated(
        "drain-window",
        "WINDOW",
        parse_window,
        "Start drains and repair steps only inside one, such as `Mon-Fri 22:00-06:00 Europe/Berlin`.",
    )
    urgent_conditions: tuple[str, ...] = repeated(
        "urgent-condition", "TYPE", str.strip, "It goes first, and ignores windows, the delay and the buffer."
    )
    require_capacity: bool = switch("Start a drain only once its pods fit on other nodes.")
    reserve_capacity: bool = switch(
        "The same, and if they do not fit, make placeholder pods so that an autoscaler adds room."
    )
    reserve_timeout: timedelta = option(
        "DURATION", parse_timeout, "How long placeholders wait for room, and rest after that.", "15m"
    )
    avoid_waiting_nodes: bool = switch("Taint a faulty node `PreferNoSchedule` while it waits for a limit.")
    pod_events: bool = switch("Put an event on each pod that is evicted, or that blocks a drain.")
    drain_retries: int = option("N", parse_count, "How often to queue a failed drain again.", "0")
    heal_delay: timedelta = duration("0s", "Least time that a node's conditions must be clear.")
    heal_after_reboot: tuple[str, ...] = repeated(
        "heal-after-reboot", "TYPE", str.strip, "It counts as clear only once the node has a new `bootID`."
    )
    skip_uncordon: bool = switch("Only a person puts a node back in service.")
    exclude_from_load_balancers: bool = switch("Take the node out of load balancers with the cordon.")
    drained_labels: tuple[tuple[str, str], ...] = repeated(
        "drained-label", "KEY=VALUE", parse_drained_label, "Set this label once the node is really empty."
    )
    drained_annotations: tuple[tuple[str, str], ...] = repeated(
        "drained-annotation",
        "KEY=VALUE",
        parse_drained_annotation,
        "The same as a drained label, as an annotation.",
    )
    quarantine_after: int | None = option(
        "N", parse_count, "Keep a node out for a person the Nth time that a fault takes it out. 0 is never."
    )
    quarantine_within: timedelta = duration("24h", "How long a node's earlier faults and repairs count.")

    # The rest comes from a DrainPolicy alone.
    repair_steps: tuple[RepairStep, ...] = ()
    verify: Verify | None = None
    # For a dry run, which has neither: the names of the steps, and of the check's CronJob.
    rehearsed_steps: tuple[str, ...] = ()
    rehearsed_check: str = ""
    # What its steps or its check lack. They wait, and its drains go on.
    repair_problem: str = ""
    name: str = ""
    selector: Selector = Selector()
    priority: int = 0
    # Within its own nodes, and under the fleet's.
    limits: Limits = NO_LIMITS
    dry_run: bool = False
    # The settings that it does not take from the flags.
    given: frozenset[str] = frozenset()
    # The settings that the user chose, there or by a flag. The default of some depends on the work.
    chosen: frozenset[str] = frozenset()
    # Why it cannot be used, and who paused it. Either makes its nodes wait.
    problem: str = ""
    pause: str | None = None
    # The settings that came from somewhere else, such as a roll, each as the user wrote it there.
    spellings: Mapping[str, str] = field(default_factory=dict)

    def spell(self, key: str) -> str:
        """A setting's name where the user would change it."""
        flag = POOL_FLAGS[key]
        usual = f"policy {self.name}'s {flag.spec_name}" if key in self.given else f"--{flag.name}"
        return self.spellings.get(key, usual)

    def lists(self, fault: Trigger) -> bool:
        """Whatever its duration."""
        return any((each.type, each.status) == (fault.type, fault.status) for each in self.triggers)

    @property
    def capacity_setting(self) -> str:
        """The one that makes drains wait for room, if either does."""
        if self.reserve_capacity:
            return self.spell("reserve_capacity")
        return self.spell("require_capacity") if self.require_capacity else ""

    @property
    def hands_over(self) -> bool:
        """Not beside repair steps, or two tools would work on the node."""
        return bool(self.drained_labels or self.drained_annotations) and not self.repair_steps


POOL_FLAGS: Mapping[str, Flag] = {flag.key: flag for flag in flags_of(Policy, PodPolicy, Limits)}


@dataclass(frozen=True, slots=True)
class Config:
    """One instance of the operator."""

    policy: Policy
    limits: Limits = Limits()
    node_filter: LabelFilter = EVERY_NODE
    owner: str = option(
        "NAME",
        parse_token_name,
        "Name of the leader lock. Instances with different names leave each other's nodes alone.",
        "draino",
        name="leader-election-token-name",
    )
    reads_policies: bool = switch(
        "Obey the cluster's DrainPolicy resources. Conditions become optional.", name="policies"
    )
    repair_namespace: str = option(
        "NAME",
        parse_namespace,
        "Where the CronJobs of repair steps and checks are, and their Jobs.",
        REPAIR_NAMESPACE,
    )
    placeholder_image: str = option(
        "IMAGE", parse_image, "What the pods of `--reserve-capacity` run.", "registry.k8s.io/pause:3.10"
    )
    keeps_history: bool = switch("Leave a DrainReport for each incident.", name="history")
    history_for: timedelta = duration("9600h", "How long a DrainReport is kept. The default is 400 days.")
    max_reports: int = option(
        "N", parse_count, "Most DrainReports that are kept; the oldest go first.", "10000"
    )
    # The DrainPolicies, in order of precedence.
    pools: tuple[Policy, ...] = ()

    @property
    def policies(self) -> tuple[Policy, ...]:
        return (*self.pools, self.policy)

    @property
    def protected_keys(self) -> set[str]:
        return {key for each in self.policies for key in each.pods.protected_keys}

    @property
    def counts_pending_pods(self) -> bool:
        return any(
            each.max_pending_pods is not None for each in (self.limits, *(p.limits for p in self.pools))
        )

    def policy_for(self, labels: Mapping[str, str]) -> Policy:
        for pool in self.pools:
            if pool.selector.matches(labels):
                return pool
        return self.policy


def pause_name(owner: str) -> str:
    return f"{owner}-pause"
