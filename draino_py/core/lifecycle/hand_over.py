"""When a drained node may be passed to whatever reboots or replaces it, and the marks that say so."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from draino_py.core.lifecycle.waits import Wait, WaitReason
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Stamp, StampKind
from draino_py.core.policy.settings import Policy
from draino_py.core.text import some
from draino_py.core.values.keys import LOAD_BALANCER_LABEL


@dataclass(frozen=True, slots=True)
class Leftovers:
    """What is still on a drained node."""

    # The workload pods, each with the reason that it stays.
    pods: Mapping[str, str] = field(default_factory=dict)
    volumes: tuple[str, ...] = ()
    # No pod is left, and the volumes are detached or have had their time.
    ready: bool = False
    # Why the pods or the volumes cannot be listed.
    failure: str = ""


def why_not_empty(leftovers: Leftovers | None, what: str = "the hand-over") -> Wait | None:
    if leftovers and leftovers.ready:
        return None
    if leftovers and leftovers.failure:
        return Wait(WaitReason.CHECK_FAILED, f"the check for {what} keeps failing: {leftovers.failure}")
    if leftovers and leftovers.pods:
        return Wait(WaitReason.PODS_LEFT, f"{what} waits for {some(sorted(leftovers.pods))} to go")
    if leftovers and leftovers.volumes:
        return Wait(WaitReason.VOLUMES, f"{what} waits for {some(leftovers.volumes)} to be detached")
    return Wait(WaitReason.CHECKING, f"{what} waits for a check of its pods and volumes")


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
