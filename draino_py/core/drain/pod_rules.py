"""Which pods a drain leaves on the node. Each rule gives its reason, and names the flag that overrides it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from draino_py.core.objects.pod import Controller, Pod
from draino_py.core.policy.settings import PodPolicy
from draino_py.core.text import plain
from draino_py.core.values.keys import (
    EVICT_AFTER_ANNOTATION,
    HOLD_ANNOTATION,
    NOTICE_ANNOTATION,
    WINDOW_ANNOTATION,
)

MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
SAFE_TO_EVICT_ANNOTATION = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_VOLUMES_ANNOTATION = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
# A pod may ask for any number, and the end of its grace period must still be a date.
LONGEST_GRACE_SECONDS = 365 * 24 * 3600
DO_NOT_DISRUPT_ANNOTATION = "karpenter.sh/do-not-disrupt"
CLUSTER_API_LABEL = "cluster.x-k8s.io/drain"
# Besides the protected ones.
READ_ANNOTATIONS = (
    *(MIRROR_ANNOTATION, SAFE_TO_EVICT_ANNOTATION, SAFE_VOLUMES_ANNOTATION, DO_NOT_DISRUPT_ANNOTATION),
    *(HOLD_ANNOTATION, WINDOW_ANNOTATION, NOTICE_ANNOTATION, EVICT_AFTER_ANNOTATION),
)


@dataclass(frozen=True, slots=True)
class Left:
    reason: str


@dataclass(frozen=True, slots=True)
class Undecided:
    """The pod stays only if this controller still exists, and nobody has looked yet."""

    controller: Controller


def is_mirror(pod: Pod) -> bool:
    return MIRROR_ANNOTATION in pod.annotations


def is_daemon(pod: Pod) -> bool:
    """Of any API group: OpenKruise has a DaemonSet too."""
    return pod.controller is not None and pod.controller.kind == "DaemonSet"


def is_skipped(pod: Pod) -> bool:
    return pod.labels.get(CLUSTER_API_LABEL) == "skip"


def is_workload(pod: Pod) -> bool:
    """Whether it keeps a node from being really empty. A repair's pod that cannot be killed does not."""
    if (pod.step_ends and pod.deletion_due) or is_skipped(pod):
        return False
    return not (pod.finished or is_mirror(pod) or (is_daemon(pod) and not pod.deletion_due))


def is_marked_safe(pod: Pod) -> bool:
    return pod.annotations.get(SAFE_TO_EVICT_ANNOTATION) == "true"


def has_only_safe_volumes(pod: Pod) -> bool:
    """By cluster-autoscaler's rules, under which an emptyDir in memory is no local storage."""
    safe = {name.strip() for name in pod.annotations.get(SAFE_VOLUMES_ANNOTATION, "").split(",")}
    return is_marked_safe(pod) or safe.issuperset(pod.scratch_disks)


def _unless_safe(reason: str, flag: str, is_safe: bool, policy: PodPolicy) -> Left | None:
    if is_safe and policy.honor_safe_to_evict:
        return None
    return Left(f"{reason} (use {flag}{' or --honor-safe-to-evict' if is_safe else ''})")


def mirror(pod: Pod, policy: PodPolicy) -> Left | None:
    return Left("a mirror pod") if is_mirror(pod) else None


def skips_drains(pod: Pod, policy: PodPolicy) -> Left | None:
    return Left(f"labelled {CLUSTER_API_LABEL}=skip") if is_skipped(pod) else None


def repairs_a_node(pod: Pod, policy: PodPolicy) -> Left | None:
    """Evicting it would fail its step, or run it twice. Once it has finished, it stays for its log."""
    return (
        Left("the pod of a step or a check")
        if pod.step_ends and pod.namespace == policy.repair_namespace
        else None
    )


def unsafe_to_evict(pod: Pod, policy: PodPolicy) -> Left | None:
    if pod.annotations.get(SAFE_TO_EVICT_ANNOTATION) == "false" and not policy.waits_for_all:
        return Left(f"annotated {SAFE_TO_EVICT_ANNOTATION}=false")
    return None


def protected(pod: Pod, policy: PodPolicy) -> Left | None:
    for key, value in policy.protected_pod_annotations:
        if key in pod.annotations and value in (None, pod.annotations[key]):
            return Left(f"protected by --protected-pod-annotation={plain(key)}")
    return None


def in_protected_namespace(pod: Pod, policy: PodPolicy) -> Left | None:
    if pod.namespace in policy.protected_namespaces:
        return Left(f"protected by --protected-namespace={pod.namespace}")
    return None


def not_selected(pod: Pod, policy: PodPolicy) -> Left | None:
    if policy.pod_selector and not policy.pod_selector.matches(pod.labels):
        return Left("does not match --pod-selector")
    return None


def uses_empty_dir(pod: Pod, policy: PodPolicy) -> Left | None:
    if pod.has_empty_dir and not policy.evict_emptydir_pods:
        return _unless_safe(
            "has an emptyDir volume", "--evict-emptydir-pods", has_only_safe_volumes(pod), policy
        )
    return None


def unreplicated(pod: Pod, policy: PodPolicy) -> Left | None:
    if pod.controller is None and not pod.finished and not policy.evict_unreplicated_pods:
        return _unless_safe("unreplicated", "--evict-unreplicated-pods", is_marked_safe(pod), policy)
    return None


RULES: tuple[Callable[[Pod, PodPolicy], Left | None], ...] = (
    mirror,
    skips_drains,
    repairs_a_node,
    unsafe_to_evict,
    protected,
    in_protected_namespace,
    not_selected,
    uses_empty_dir,
    unreplicated,
)


def judge(pod: Pod, policy: PodPolicy, exists: Mapping[Controller, bool] | None) -> Left | Undecided | None:
    """None means that the pod is to be evicted. Without `exists`, every controller is taken to exist."""
    left = next((verdict for rule in RULES if (verdict := rule(pod, policy))), None)
    controller = pod.controller
    if left or controller is None or not (kept := _kept_by(controller, pod, policy)):
        return left
    # The role lets us look up only the built-in kinds, and a finished pod is not worth a request.
    if exists is None or controller.group != "apps" or pod.finished:
        return kept
    if controller not in exists:
        return Undecided(controller)
    return kept if exists[controller] else None


def _kept_by(controller: Controller, pod: Pod, policy: PodPolicy) -> Left | None:
    if is_daemon(pod) and not policy.evict_daemonset_pods:
        return Left("controlled by a DaemonSet (use --evict-daemonset-pods)")
    if controller.is_builtin("StatefulSet") and not policy.evict_statefulset_pods:
        return _unless_safe(
            "controlled by a StatefulSet", "--evict-statefulset-pods", is_marked_safe(pod), policy
        )
    return None


def reasons_to_stay(pods: Iterable[Pod], policy: PodPolicy) -> dict[str, str]:
    """The workload pods on a node whose drain has ended, each with why it is there."""
    verdicts = {str(pod): judge(pod, policy, None) for pod in pods if is_workload(pod)}
    return {
        name: each.reason if isinstance(each, Left) else "it came after the drain"
        for name, each in verdicts.items()
    }


def grace_seconds(pod: Pod, policy: PodPolicy) -> int:
    if policy.gives_own_grace:
        return min(pod.grace_seconds, LONGEST_GRACE_SECONDS)
    most = policy.max_grace_period.total_seconds()
    # Rounding a fraction of a second down to 0 would turn the eviction into a forced deletion.
    return min(pod.grace_seconds, max(int(most), 1) if most else 0)
