"""Which pods a drain leaves on the node. Each rule gives its reason, and names the flag that overrides it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from draino_py.core.pod import Controller, Pod
from draino_py.core.policy import PodPolicy
from draino_py.core.text import plain

MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
SAFE_TO_EVICT_ANNOTATION = "cluster-autoscaler.kubernetes.io/safe-to-evict"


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
    return pod.controller is not None and pod.controller.is_builtin("DaemonSet")


def mirror(pod: Pod, policy: PodPolicy) -> Left | None:
    return Left("a mirror pod") if is_mirror(pod) else None


def unsafe_to_evict(pod: Pod, policy: PodPolicy) -> Left | None:
    if pod.annotations.get(SAFE_TO_EVICT_ANNOTATION) == "false":
        return Left(f"annotated {SAFE_TO_EVICT_ANNOTATION}=false")
    return None


def protected(pod: Pod, policy: PodPolicy) -> Left | None:
    for key, value in policy.protected_annotations:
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
        return Left("has an emptyDir volume (use --evict-emptydir-pods)")
    return None


def unreplicated(pod: Pod, policy: PodPolicy) -> Left | None:
    if pod.controller is None and not pod.finished and not policy.evict_unreplicated_pods:
        return Left("unreplicated (use --evict-unreplicated-pods)")
    return None


RULES: tuple[Callable[[Pod, PodPolicy], Left | None], ...] = (
    mirror,
    unsafe_to_evict,
    protected,
    in_protected_namespace,
    not_selected,
    uses_empty_dir,
    unreplicated,
)


def judge(pod: Pod, policy: PodPolicy, exists: Mapping[Controller, bool]) -> Left | Undecided | None:
    """None means that the pod is to be evicted."""
    left = next((verdict for rule in RULES if (verdict := rule(pod, policy))), None)
    controller = pod.controller
    if controller is None or not _controller_keeps(controller, policy):
        return left
    if controller not in exists:
        return left or Undecided(controller)
    if exists[controller]:
        return left or Left(f"controlled by a {controller.kind} (use --evict-{controller.kind.lower()}-pods)")
    return left


def _controller_keeps(controller: Controller, policy: PodPolicy) -> bool:
    return (controller.is_builtin("DaemonSet") and not policy.evict_daemonset_pods) or (
        controller.is_builtin("StatefulSet") and not policy.evict_statefulset_pods
    )


def grace_seconds(pod: Pod, policy: PodPolicy) -> int:
    most = policy.max_grace_period.total_seconds()
    # Rounding a fraction of a second down to 0 would turn the eviction into a forced deletion.
    return min(pod.grace_seconds, max(int(most), 1) if most else 0)
