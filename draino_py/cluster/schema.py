"""The fields that we read of each kind of object. msgspec skips all others without building them."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field

from draino_py.core.objects.node import Taint
from draino_py.core.placement.needs import HostPort, Toleration
from draino_py.core.values.selectors import Requirement, Selector

Strings = dict[str, str]


class Part(Struct, frozen=True, gc=False, rename="camel"):
    pass


class OwnerReference(Part, frozen=True):
    kind: str
    name: str
    uid: str
    api_version: str = ""
    controller: bool | None = None


class ManagedSpec(Part, frozen=True):
    unschedulable: Part | None = field(default=None, name="f:unschedulable")
    node_name: Part | None = field(default=None, name="f:nodeName")


class ManagedFields(Part, frozen=True):
    spec: ManagedSpec = field(default=ManagedSpec(), name="f:spec")


class FieldManager(Part, frozen=True):
    manager: str = ""
    fields_v1: ManagedFields = ManagedFields()


class Metadata(Part, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int = 0
    labels: Strings = {}
    annotations: Strings = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[OwnerReference, ...] = ()
    managed_fields: tuple[FieldManager, ...] = ()


class Object(Part, frozen=True):
    metadata: Metadata


class Loose(Object, frozen=True):
    """An object of which little is read, and seldom."""

    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}
    data: Strings = {}


class Condition(Part, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    # Text, since any detector may write a time that Python cannot hold.
    last_transition_time: str | None = None


class Status(Part, frozen=True):
    conditions: tuple[Condition, ...] | None = None

    def condition(self, type_: str) -> Condition:
        return next((each for each in self.conditions or () if each.type == type_), Condition())


class LabelSelector(Part, frozen=True):
    match_labels: Strings = {}
    match_expressions: tuple[Requirement, ...] = ()


def exactly(labels: Strings) -> tuple[Requirement, ...]:
    return tuple(Requirement(key, "In", (value,)) for key, value in labels.items())


def selector(raw: LabelSelector | None) -> Selector | None:
    return None if raw is None else Selector(exactly(raw.match_labels) + raw.match_expressions)


class NodeSpec(Part, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeSystemInfo(Part, frozen=True):
    boot_id: str = field(default="", name="bootID")
    kernel_version: str = ""
    kubelet_version: str = ""
    os_image: str = ""
    container_runtime_version: str = ""


class NodeStatus(Status, frozen=True):
    allocatable: Strings = {}
    node_info: NodeSystemInfo = NodeSystemInfo()


class Node(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = field(default_factory=NodeStatus)


class Resources(Part, frozen=True):
    requests: Strings | None = None


class Container(Part, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[HostPort, ...] = ()
    restart_policy: str = ""


class NodeSelectorTerm(Part, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Part, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] | None = None


class NodeAffinity(Part, frozen=True):
    required: NodeSelector = field(
        default=NodeSelector(), name="requiredDuringSchedulingIgnoredDuringExecution"
    )


class PodAffinityTerm(Part, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class PodAffinity(Part, frozen=True):
    required: tuple[PodAffinityTerm, ...] = field(
        default=(), name="requiredDuringSchedulingIgnoredDuringExecution"
    )


class Affinity(Part, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(Part, frozen=True):
    topology_key: str
    max_skew: int
    when_unsatisfiable: str
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class PodSpec(Part, frozen=True):
    node_name: str = ""
    priority: int = 0
    termination_grace_period_seconds: int = 30
    active_deadline_seconds: int = 0
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    # The key that a volume has says what type it is.
    volumes: tuple[dict[str, Any], ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    node_selector: Strings = {}
    affinity: Affinity = Affinity()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    resources: Resources = Resources()
    overhead: Strings = {}
    preemption_policy: str = ""
    scheduler_name: str = "default-scheduler"
    resource_claims: tuple[Part, ...] = ()
    scheduling_gates: tuple[Part, ...] = ()
    scheduling_group: Part | None = None
    # What Kubernetes 1.35 has in place of schedulingGroup.
    workload_ref: Part | None = None


class Terminated(Part, frozen=True):
    exit_code: int = 0
    reason: str = ""
    message: str = ""


class Running(Part, frozen=True):
    started_at: str | None = None


class ContainerState(Part, frozen=True):
    running: Running = Running()
    waiting: Condition = Condition()
    terminated: Terminated = Terminated()


class ContainerStatus(Part, frozen=True):
    name: str = ""
    container_id: str = field(default="", name="containerID")
    state: ContainerState = ContainerState()
    resources: Resources = Resources()
    allocated_resources: Strings | None = None


class PodStatus(Status, frozen=True):
    phase: str = ""
    reason: str = ""
    start_time: str | None = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    extended_resource_claim_status: dict[str, Any] | None = None


class Pod(Object, frozen=True):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = PodStatus()


class JobPodSpec(Part, frozen=True):
    restart_policy: str = ""


class JobTemplate(Part, frozen=True):
    spec: JobPodSpec = JobPodSpec()


class JobSpec(Part, frozen=True):
    template: JobTemplate = JobTemplate()
    backoff_limit: int = 6
    completions: int | None = None
    suspend: bool = False


class JobStatus(Status, frozen=True):
    succeeded: int = 0
    failed: int = 0


class Job(Object, frozen=True):
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()


class BudgetSpec(Part, frozen=True):
    selector: LabelSelector | None = None
    unhealthy_pod_eviction_policy: str = ""


class BudgetStatus(Status, frozen=True):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    expected_pods: int = 0
    desired_healthy: int = 0
    current_healthy: int = 0


class Budget(Object, frozen=True):
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()
