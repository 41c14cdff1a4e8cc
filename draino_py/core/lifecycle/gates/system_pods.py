"""Ready is not working: after a step, a node is back only when its static pods and DaemonSets are."""

from collections.abc import Iterable
from datetime import datetime

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.waits import CANCEL, Reason, Wait, unchecked
from draino_py.core.objects.attempts import Kind
from draino_py.core.objects.record import Order, Record
from draino_py.core.objects.system_pods import Absence, SystemPod, SystemPodsNow, merged
from draino_py.core.objects.turn import Turn
from draino_py.core.text import plain, some
from draino_py.core.values.times import format_time

SYSTEM_PODS = Reason(
    "system-pods",
    "A static pod or a DaemonSet that was ready before its step is not ready",
    "kubectl draino hold NODE && kubectl uncordon NODE",
    routine=True,
)
SOAK_PODS = Reason(
    "soak-pods", "It is a canary, and one of its static pods or DaemonSets has stopped being ready", CANCEL
)
WHY_ABSENT = {
    Absence.DESELECTED: " (which no longer selects the node)",
    Absence.UNWANTED: " (which is deleted, or keeps off the node)",
}


def noted(record: Record, case: Case, pods: tuple[SystemPod, ...], now: datetime) -> Record:
    """The record with the pods that must be ready again, if the machine is going to be worked on."""
    if not (case.may_go_down and (not case.turn or case.turn.spec.wait_for_system_pods)):
        return record
    known = record.system_pods or record.soak_pods or (case.turn and case.turn.turn.owed_pods) or ()
    owed = tuple(each for each in pods if not each.unready_since or _may_be_restarting(each, case, now))
    broken = _excused(case.turn.turn, pods) if case.turn and not case.turn.turn.started else ()
    return record.replace(system_pods=merged(known, (*owed, *broken), case.node.boot_id))


def _excused(turn: Turn, pods: Iterable[SystemPod]) -> tuple[SystemPod, ...]:
    """Noted in every turn, as any may become a canary's. None is, if an earlier turn may have broken it."""
    if turn.owed_pods is not None:
        return ()
    return tuple(each.replace(was_broken=True) for each in pods if each.unready_since)


def _may_be_restarting(pod: SystemPod, case: Case, now: datetime) -> bool:
    """A canary is not let off a pod that happens to be starting."""
    if not (case.turn and case.turn.turn.canary and pod.unready_since) or case.turn.turn.started:
        return False
    return now - pod.unready_since < case.turn.spec.wait_for_system_pods


def may_be_coming_back(case: Case) -> bool:
    """Whether the node is up, and no step is left to run."""
    if (
        not case.record
        or case.node.is_down
        or (case.record.running and case.record.running.kind is Kind.STEP)
    ):
        return False
    return all(each.order is Order.REQUEST for each in case.causes)


def are_back(case: Case, fleet: Fleet) -> bool:
    """They are looked at before the check and after it, as one may break meanwhile."""
    is_owed = case.record and case.record.owes_system_pods and not (case.check or case.record.running)
    return bool(is_owed) and may_be_coming_back(case) and not not_back(case, fleet)


def as_back(record: Record) -> Record:
    is_kept = record.turn and record.turn.canary and record.turn.read().wait_for_system_pods
    return record.replace(system_pods=(), soak_pods=record.system_pods if is_kept else ())


def are_watched(case: Case, fleet: Fleet) -> bool:
    """The stored record counts, so that the watch lasts until its answer has been written."""
    if not (record := case.node.own_record):
        return False
    if turn := record.next_turn:  # Its roll's `prepare`.
        return bool(turn.canary and turn.read().wait_for_system_pods)
    is_a_canarys = bool(record.soak_pods and record.turn and record.order is Order.TURN)
    return (record.owes_system_pods or is_a_canarys) and may_be_coming_back(case)


def why_soak_goes_on(case: Case, fleet: Fleet, pods: tuple[SystemPod, ...]) -> Wait | None:
    if isinstance(late := not_ready(case, fleet, pods), Wait):
        return late
    detail = f"it is a canary, and its soak begins again when {some(late, 5)} is ready"
    return Wait(SOAK_PODS, plain(detail, 1000)) if late else None


def ready_now(case: Case, fleet: Fleet) -> SystemPodsNow | Wait:
    now = fleet.state.system_pods.get(case.node.name)
    if now is None or now.failure:
        return unchecked(now.failure if now else "", "its pods", "its system pods are being looked at")
    return now


def not_ready(case: Case, fleet: Fleet, before: tuple[SystemPod, ...]) -> list[str] | Wait:
    """For a canary. Its patch may have added a pod, or be the reason why a DaemonSet has left it."""
    if isinstance(now := ready_now(case, fleet), Wait):
        return now
    late = [title + WHY_ABSENT.get(why, "") for title, why in _lacking(before, now, case).items()]
    since = None if case.record and case.record.next_turn else case.node.canary_since
    new = (title for title, made in now.unscheduled.items() if since and made >= since.replace(microsecond=0))
    return late + sorted({*map(str, now.unready), *new}.difference(map(str, before), now.ready))


def ready_since(case: Case, fleet: Fleet, before: tuple[SystemPod, ...]) -> list[tuple[datetime, str]]:
    """When each became ready, by the node's clock, and its title."""
    now, broken = fleet.state.system_pods[case.node.name], {str(each) for each in before if each.was_broken}
    return [(at, title) for title, at in now.ready_since.items() if title not in broken]


def _lacking(before: tuple[SystemPod, ...], now: SystemPodsNow, case: Case) -> dict[str, Absence]:
    late = (str(each) for each in before if not (each.was_broken or now.has(each, case.node.boot_id)))
    return {title: now.absent.get(title, Absence.MISSING) for title in late}


def not_back(case: Case, fleet: Fleet) -> Wait | None:
    if not (case.record and case.record.owes_system_pods) or (
        case.turn and not case.turn.spec.wait_for_system_pods
    ):
        return None
    if isinstance(now := ready_now(case, fleet), Wait):
        return now
    lacking = _lacking(case.record.system_pods, now, case)
    if not (late := [title for title, why in lacking.items() if why is Absence.MISSING]):
        return None
    deadline = _deadline(case, case.record)
    until = f", until {format_time(deadline)}" if deadline and deadline > fleet.now else ""
    return Wait(SYSTEM_PODS, plain(f"it waits for {some(late, 5)} to be ready again{until}", 1000), deadline)


def _deadline(case: Case, record: Record) -> datetime | None:
    """Only a turn fails. A repaired node stays out and alerts, as a further step might do harm."""
    if not case.turn or case.turn.turn.failure or case.turn.turn.cancelled:
        return None
    ready, last = case.node.condition("Ready"), record.attempts[-1] if record.attempts else None
    moments = (
        record.queued_at,
        record.worked_at,
        last.ended_at if last else None,
        ready.since if ready else None,
    )
    return max(filter(None, moments)) + case.turn.spec.wait_for_system_pods
