"""The rules that make a node wait. Each is a small function that returns its reason, or None."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from draino_py.core.diagnosis import Diagnosis
from draino_py.core.drain_report import count, some
from draino_py.core.durations import format_duration
from draino_py.core.holds import Hold, HoldReason
from draino_py.core.moments import format_moment
from draino_py.core.node import Node
from draino_py.core.record import Record
from draino_py.core.scene import Check, Scene, Tally
from draino_py.core.text import plain


@dataclass(frozen=True, slots=True)
class Case:
    """One node, as the guards see it."""

    node: Node
    record: Record | None
    diagnosis: Diagnosis
    selected: bool


Guard = Callable[[Case, Scene], Hold | None]


def being_removed(case: Case, scene: Scene) -> Hold | None:
    """A second drain would fight the first, and an uncordon would undo it."""
    if case.node.leaving:
        return Hold(HoldReason.LEAVING, f"something else is already removing the node: {case.node.leaving}")
    return None


def not_offending_yet(case: Case, scene: Scene) -> Hold | None:
    """Only the trouble that a node was cordoned for counts at once when it comes back."""
    due, recorded = case.diagnosis.offends_at, case.record.faults if case.record else ()
    if (
        due is None
        or due <= scene.now
        or case.diagnosis.uncleared
        or any(case.node.has_status(rule.type, rule.status) for rule in recorded)
    ):
        return None
    return Hold(
        HoldReason.DURATION, f"its condition will have lasted long enough at {format_moment(due)}", due
    )


def paused(case: Case, scene: Scene) -> Hold | None:
    if pause := scene.surroundings.pause:
        return Hold(HoldReason.PAUSED, f"paused while the ConfigMap {pause.name} exists{pause.explanation}")
    return None


def held_by_hand(case: Case, scene: Scene) -> Hold | None:
    return Hold(HoldReason.HOLD, f"the node has the annotation {case.node.hold}") if case.node.hold else None


def too_young(case: Case, scene: Scene) -> Hold | None:
    """Booting nodes report bad conditions for a while."""
    age = scene.policy.min_node_age
    old_enough = case.node.created + age
    if age and scene.now < old_enough:
        detail = f"it is younger than --min-node-age={format_duration(age)} until {format_moment(old_enough)}"
        return Hold(HoldReason.NODE_AGE, detail, old_enough)
    return None


def too_many_unhealthy(case: Case, scene: Scene) -> Hold | None:
    """When so many nodes offend, the detector or the cluster is at fault."""
    amount = scene.policy.max_unhealthy
    if amount and len(scene.unhealthy) > (limit := amount.of(scene.selected)):
        share = f"{len(scene.unhealthy)} of {scene.selected} nodes offend"
        return Hold(HoldReason.MAX_UNHEALTHY, f"{share}, and --max-unhealthy={amount} allows {limit}")
    return None


def too_many_in_hand(case: Case, scene: Scene) -> Hold | None:
    return _over_a_limit(case.node, scene, scene.in_hand, "in hand")


def too_many_taken_out(case: Case, scene: Scene) -> Hold | None:
    """More than the limit can be in hand: it was lowered, the cluster shrank, or draino left them."""
    return _over_a_limit(case.node, scene, scene.taken_out, "drained")


def _over_a_limit(node: Node, scene: Scene, tally: Tally, state: str) -> Hold | None:
    if node in tally:
        return None
    amount = scene.policy.max_cordoned
    if len(tally) >= (limit := amount.of(scene.selected)):
        detail = (
            f"--max-cordoned={amount} allows {limit} of {scene.selected} nodes, with {len(tally)} {state}"
        )
        return Hold(HoldReason.MAX_CORDONED, detail + tally.describe())
    for label, amount in scene.policy.max_cordoned_per:
        value = node.labels.get(label)
        size, used = scene.group_sizes[label, value], tally.count((label, value))
        if used >= (limit := amount.of(size)):
            group = "without the label" if value is None else f"in {plain(value)}"
            detail = f"--max-cordoned-per={label}={amount} allows {limit} of the {size} nodes {group}"
            return Hold(
                HoldReason.MAX_CORDONED_PER, f"{detail}, with {used} {state}{tally.describe((label, value))}"
            )
    return None


def cordoned_too_lately(case: Case, scene: Scene) -> Hold | None:
    delay = scene.policy.drain_delay
    if not delay or case.record is None or case.diagnosis.urgent:
        return None
    due = case.record.cordoned_at + delay
    if scene.now < due:
        detail = f"--drain-delay={format_duration(delay)} ends at {format_moment(due)}"
        return Hold(HoldReason.DRAIN_DELAY, detail, due)
    return None


def outside_the_windows(case: Case, scene: Scene) -> Hold | None:
    if scene.now < scene.window_opens and not case.diagnosis.urgent:
        windows = " and ".join(f"--drain-window='{window.text}'" for window in scene.policy.drain_windows)
        detail = f"outside {windows} until {format_moment(scene.window_opens)}"
        return Hold(HoldReason.DRAIN_WINDOW, detail, scene.window_opens)
    return None


def pods_must_finish(case: Case, scene: Scene) -> Hold | None:
    pods, rules = (scene.surroundings.blocking_pods or {}).get(case.node.name), scene.policy.pods
    if not pods or case.record is None or scene.now >= (ends := rules.blocking_ends(case.record.cordoned_at)):
        return None
    detail = f"--blocking-pod-selector waits for {some(sorted(pods))} to finish"
    if rules.max_blocking_time is None:
        return Hold(HoldReason.BLOCKING_PODS, detail)
    return Hold(
        HoldReason.BLOCKING_PODS, f"{detail}, until --max-blocking-time ends at {format_moment(ends)}", ends
    )


def blocking_pods_unknown(case: Case, scene: Scene) -> Hold | None:
    if scene.policy.pods.blocking_selector and scene.surroundings.blocking_pods is None:
        return _unchecked(scene, Check.BLOCKING_PODS, "the blocking pods have not been listed yet")
    return None


def too_many_pending_pods(case: Case, scene: Scene) -> Hold | None:
    limit, pending = scene.policy.max_pending_pods, scene.surroundings.pending_pods
    if limit is None:
        return None
    if pending is None:
        return _unchecked(scene, Check.PENDING_PODS, "the unschedulable pods have not been counted yet")
    if pending > limit:
        return Hold(
            HoldReason.PENDING_PODS, f"{count(pending, 'unschedulable pod')}, over --max-pending-pods={limit}"
        )
    return None


def too_many_drains(case: Case, scene: Scene) -> Hold | None:
    limit = scene.policy.max_concurrent_drains
    if limit is not None and len(scene.draining) >= limit:
        detail = f"{count(len(scene.draining), 'drain')} under way, and --max-concurrent-drains={limit}"
        return Hold(HoldReason.CONCURRENT_DRAINS, detail)
    return None


def no_room(case: Case, scene: Scene) -> Hold | None:
    room = scene.surroundings.rooms.get(case.node.name)
    return (
        Hold(HoldReason.NO_ROOM, f"--require-capacity finds {room.shortage}")
        if room and room.shortage
        else None
    )


def room_unknown(case: Case, scene: Scene) -> Hold | None:
    """Asked last, of a node whose turn has come: the answer is costly and does not keep."""
    room = scene.surroundings.rooms.get(case.node.name)
    if scene.policy.require_capacity and not (room and room.allows(scene.emptying, scene.now)):
        return _unchecked(scene, Check.CAPACITY, "--require-capacity is looking for room for its pods")
    return None


def _unchecked(scene: Scene, check: Check, detail: str) -> Hold:
    if failure := scene.surroundings.failures.get(check):
        return Hold(HoldReason.CHECK_FAILED, f"the check for {check} keeps failing: {failure}")
    return Hold(HoldReason.CHECKING, detail)


def unreachable(case: Case, scene: Scene) -> Hold | None:
    """Nothing can confirm that its pods have stopped."""
    if case.node.unreachable:
        return Hold(HoldReason.UNREACHABLE, "the hand-over waits until the node is reachable")
    return None


def only_people_uncordon(case: Case, scene: Scene) -> Hold | None:
    if scene.policy.skip_uncordon:
        return Hold(HoldReason.SKIP_UNCORDON, "it has healed, and --skip-uncordon leaves the uncordon to you")
    return None


HALTING: tuple[Guard, ...] = (being_removed, paused, held_by_hand, not_offending_yet)
DURING_DRAIN: tuple[Guard, ...] = (*HALTING, pods_must_finish)
BEFORE_CORDON: tuple[Guard, ...] = (*HALTING, too_young, too_many_unhealthy, too_many_in_hand)
BEFORE_DRAIN: tuple[Guard, ...] = (
    *HALTING,
    too_young,
    too_many_unhealthy,
    too_many_taken_out,
    cordoned_too_lately,
    outside_the_windows,
    blocking_pods_unknown,
    pods_must_finish,
    too_many_pending_pods,
    too_many_drains,
    no_room,
)
# It sets off a reboot or a replacement, perhaps long after the drain.
BEFORE_HAND_OVER: tuple[Guard, ...] = (*HALTING, too_many_unhealthy, unreachable)
BEFORE_UNCORDON: tuple[Guard, ...] = (being_removed, only_people_uncordon)


def first_hold(guards: Iterable[Guard], case: Case, scene: Scene) -> Hold | None:
    for guard in guards:
        if hold := guard(case, scene):
            return hold
    return None
