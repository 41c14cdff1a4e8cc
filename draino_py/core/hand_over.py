"""When a drained node may be passed to whatever reboots or replaces it, and the marks that say so."""

from collections.abc import Iterable
from dataclasses import dataclass

from draino_py.core.drain_report import some
from draino_py.core.holds import Hold, HoldReason
from draino_py.core.node import Node
from draino_py.core.pod import Pod
from draino_py.core.pod_rules import is_daemon, is_mirror
from draino_py.core.policy import Policy
from draino_py.core.record import Stamp, StampKind

LOAD_BALANCER_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers"


@dataclass(frozen=True, slots=True)
class Vacancy:
    """What is still on a drained node."""

    pods: frozenset[str] = frozenset()
    volumes: tuple[str, ...] = ()
    # No pod is left, and the volumes are detached or have had their time.
    ready: bool = False
    # Why the pods or the volumes cannot be listed.
    failure: str = ""


def is_workload(pod: Pod) -> bool:
    return not (pod.finished or is_mirror(pod) or (is_daemon(pod) and not pod.deletion_due))


def occupants(pods: Iterable[Pod]) -> list[Pod]:
    """The pods that keep a node from being really empty."""
    return list(filter(is_workload, pods))


def why_not_vacant(vacancy: Vacancy | None) -> Hold | None:
    if vacancy and vacancy.ready:
        return None
    if vacancy and vacancy.failure:
        return Hold(HoldReason.CHECK_FAILED, f"the check for the hand-over keeps failing: {vacancy.failure}")
    if vacancy and vacancy.pods:
        return Hold(HoldReason.PODS_LEFT, f"the hand-over waits for {some(sorted(vacancy.pods))} to go")
    if vacancy and vacancy.volumes:
        return Hold(HoldReason.VOLUMES, f"the hand-over waits for {some(vacancy.volumes)} to be detached")
    return Hold(HoldReason.CHECKING, "the hand-over waits for a check of its pods and volumes")


def cordon_stamps(node: Node, earlier: tuple[Stamp, ...], policy: Policy) -> tuple[Stamp, ...]:
    """A label that the node had before the cordon is not ours to set, or to remove."""
    if not policy.exclude_from_load_balancers:
        return ()
    if LOAD_BALANCER_LABEL in node.labels:
        return without_hand_over(earlier)
    return (Stamp(StampKind.LABEL, LOAD_BALANCER_LABEL, "true"),)


def hand_over_stamps(node: Node, policy: Policy) -> tuple[Stamp, ...]:
    wanted = (
        (StampKind.LABEL, policy.drained_labels, node.labels),
        (StampKind.ANNOTATION, policy.drained_annotations, node.annotations),
    )
    return tuple(
        Stamp(kind, key, value, present.get(key))
        for kind, pairs, present in wanted
        for key, value in dict(pairs).items()
        if present.get(key) != value
    )


def without_hand_over(stamps: tuple[Stamp, ...]) -> tuple[Stamp, ...]:
    return tuple(stamp for stamp in stamps if stamp.key == LOAD_BALANCER_LABEL)
