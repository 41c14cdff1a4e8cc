"""The stages from a node's cordon to the end of its drain."""

from dataclasses import replace
from datetime import datetime, timedelta

from draino_py.core.drain import report
from draino_py.core.drain.asks import MOST_WORKLOADS, Look
from draino_py.core.lifecycle import turns
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.causes import Before
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import budgets, giving_way, pods, system_pods, take_out
from draino_py.core.lifecycle.gates.take_out import why_not_take_out
from draino_py.core.lifecycle.plan import Decision, Task, writes
from draino_py.core.lifecycle.waits import CHECK_FAILED, CHECKING, RAISE_LIMIT, Reason, Wait
from draino_py.core.lifecycle.writes import Action, Write
from draino_py.core.objects.outcome import MOST_PODS_STORED, Blocker, Outcome
from draino_py.core.objects.record import Phase, Record
from draino_py.core.objects.turn import Blocked, Delay
from draino_py.core.policy.windows import next_open
from draino_py.core.values.durations import format_duration
from draino_py.core.values.times import LATEST, doubling, format_time

FIRST_RETRY = timedelta(seconds=5)
LONGEST_RETRY = timedelta(minutes=30)
MOST_PODS_NAMED = 5

SKIPPED = Reason("skipped", "It is cordoned, and will not be drained", RAISE_LIMIT, routine=True)
RETRY = Reason("retry-backoff", "Its failed drain will be queued again", routine=True)
# With any other wait the drain is not about to start, and the room that placeholders keep would stand idle.
PASSING_WAITS = (
    *(take_out.NO_CAPACITY, take_out.RESERVING, take_out.BUFFER, take_out.CONCURRENT_DRAINS),
    *(take_out.PENDING_PODS, CHECKING, CHECK_FAILED),
)


def scheduled(case: Case, fleet: Fleet) -> Decision:
    record, now = case.record, fleet.now
    assert record
    if case.why_no_drain:
        return skip(case, fleet, record)
    if fleet.entry(case.node).starting:
        return Decision(tasks=Task.KEEP_ROOM)
    if refusal := fleet.refusal(case.node, Action.START):  # It takes no start from the others.
        return Decision(wait=refusal)
    place = place_in_queue(case, fleet)
    wait = place.wait or why_not_take_out(case, fleet, Before.START)
    if wait and wait.reason in pods.OF_PODS:
        return _await_pods(replace(place, wait=wait, tasks=Task.LOOK), case, fleet, record)
    looks = Task.LOOK if pods.needs_a_look(case) and (place.starts_at == now or record.delay) else Task.NONE
    looks |= Task.COUNT_REPLICAS if looks and case.turn and case.turn.spec.wait_for_workloads else Task.NONE
    if wait is None:
        capacity = fleet.state.capacity.get(case.node.name)
        started = record.replace(
            phase=Phase.DRAINING,
            started_at=now,
            expected_at=now,
            policy=case.policy.name,
            is_unspaced=not case.is_spaced,
        )
        if look := fleet.state.look(case.node.name):
            started = _with_its_pods(started, look, case, fleet)
        write = Write(Action.START, case.node, started, capacity.unknown if capacity else "")
        # The start may have to wait for another write, and must not lose its look meanwhile.
        return replace(place, write=write, tasks=Task.KEEP_ROOM | looks)
    is_next = place.starts_at == now and fleet.is_first(case) and case.needs_room
    tasks = Task.FIND_ROOM if is_next or wait.reason is take_out.NO_CAPACITY else Task.NONE
    expected = place.expected_start if place.starts_at or wait.until else None
    return _with_placeholders(
        replace(place, wait=wait, tasks=tasks | looks, expected_start=expected), case, fleet, record
    )


def _with_its_pods(record: Record, look: Look, case: Case, fleet: Fleet) -> Record:
    """Notes what must be ready again afterwards. A second drain keeps the first one's counts."""
    present = look.static_pods if case.node.is_down else look.system_pods
    record = system_pods.noted(record, case, present, fleet.now)
    if not (turn := record.turn):
        return record
    counted = fleet.state.counted(case.node.name)
    found = (*look.workloads, *(counted if isinstance(counted, tuple) else ()), *turn.workloads)
    workloads = tuple({each.uid: each for each in found}.values())[:MOST_WORKLOADS]
    return record.replace(turn=budgets.noted(turn, case, fleet).replace(workloads=workloads))


def started_delay(case: Case, fleet: Fleet) -> Delay | None:
    """With its clock started, and its notices given once they are due."""
    delay, hold = case.delay, pods.hold_on(case, fleet)
    if hold is None:
        return delay
    delay = delay or Delay(fleet.now, tuple(dict.fromkeys(each.pod for each in hold.asks))[:MOST_PODS_NAMED])
    is_due = hold.notice_is_due and case.record and not (case.record.is_in_service or delay.noticed_at)
    return delay.replace(noticed_at=fleet.now) if is_due else delay


def _await_pods(decision: Decision, case: Case, fleet: Fleet, record: Record) -> Decision:
    delayed = record.replace(delay=started_delay(case, fleet))
    expected = decision.expected_start if decision.wait and decision.wait.until else None
    write = Write(Action.AMEND, case.node, delayed) if delayed != record else None
    return replace(decision, write=write, expected_start=expected)


def place_in_queue(case: Case, fleet: Fleet) -> Decision:
    """A node that a rule holds takes no start from the others. It shows the earliest that it could have."""
    wait, start = why_not_take_out(case, fleet, Before.QUEUE), fleet.next_start(case)
    earliest = max(start, wait.until) if wait and wait.until else start
    expected = next_open(fleet.windows(case), earliest)
    return Decision(
        wait=wait, starts_at=None if wait else start, expected_start=expected if expected < LATEST else None
    )


def _with_placeholders(decision: Decision, case: Case, fleet: Fleet, record: Record) -> Decision:
    wait, policy, now = decision.wait, case.policy, fleet.now
    if not (policy.reserve_capacity and case.needs_room and wait and wait.reason in PASSING_WAITS):
        return decision
    if record.reserved_at is None:
        if record.reserve_again_at and now < record.reserve_again_at:
            return replace(decision, wake_at=record.reserve_again_at)
        if wait.reason is not take_out.NO_CAPACITY or (policy.name, case.is_planned) in fleet.reserving:
            return decision
        reserved = record.replace(reserved_at=now, reserve_again_at=None)
        return replace(decision, write=Write(Action.RESERVE, case.node, reserved, wait.detail))
    capacity, deadline = fleet.state.capacity.get(case.node.name), record.reserved_at + policy.reserve_timeout
    if now < deadline or (capacity and not (capacity.unplaced or capacity.shortage)):
        return replace(decision, tasks=decision.tasks | Task.FIND_ROOM | Task.KEEP_ROOM, wake_at=deadline)
    why = f"after {policy.spell('reserve_timeout')}={format_duration(policy.reserve_timeout)}: {wait.detail}"
    rested = record.replace(reserved_at=None, reserve_again_at=now + policy.reserve_timeout)
    return replace(decision, write=Write(Action.GIVE_UP_RESERVING, case.node, rested, why))


def draining(case: Case, fleet: Fleet) -> Decision:
    record, entry = case.record, fleet.entry(case.node)
    assert record
    if entry.outcome:
        return finish(case, fleet, record, entry.outcome)
    if case.why_no_drain:
        return skip(case, fleet, record)
    if wait := why_not_take_out(case, fleet, Before.EVICTING):
        delayed = record.replace(delay=started_delay(case, fleet)) if wait.reason in pods.HOLDS else record
        return replace(halt(case, delayed, wait.detail), wait=wait)
    if entry.is_refused:  # It no longer counts as a drain, so it needs a new start.
        return halt(case, record, "a write to the node was refused")
    if outcome := giving_way.given_way(case, fleet):
        return finish(case, fleet, record, outcome)
    return Decision(tasks=Task.EVICT | Task.KEEP_ROOM, wake_at=giving_way.next_look(case, fleet))


def halt(case: Case, record: Record, why: str) -> Decision:
    return writes(case, Action.HALT, record.replace(phase=Phase.SCHEDULED), why)


def finish(case: Case, fleet: Fleet, record: Record, outcome: Outcome) -> Decision:
    summary = report.summary(outcome, case.policy.pods)
    ended = record.replace(phase=Phase.DRAINED, ended_at=fleet.now, note="", outcome=outcome.abridged())
    if not outcome.succeeded:
        ended = ended.replace(phase=Phase.FAILED, note=summary, failures=record.failures + 1)
    elif case.policy.hands_over:
        summary += report.hand_over_note(outcome, case.is_dead)
    if record.turn:
        ended = ended.replace(turn=record.turn.replace(blocked=_blocked(outcome)))
        ended = turns.updated(ended, case.node, case.policy, fleet.now)
    return Decision(Write(Action.FINISH, case.node, ended, summary, outcome))


def _blocked(outcome: Outcome) -> Blocked | None:
    if outcome.succeeded:
        return None
    stuck = outcome.stuck[:MOST_PODS_STORED]
    are_budgets = all(each.kind is Blocker.BUDGET and each.name for each in stuck)
    budgets = tuple(dict.fromkeys(each.name for each in stuck)) if are_budgets else ()
    return Blocked(tuple(each.pod for each in stuck), budgets)


def skip(case: Case, fleet: Fleet, record: Record) -> Decision:
    is_news = record.phase is not Phase.SKIPPED or record.note not in (case.why_no_drain, "")
    write = (
        Write(Action.SKIP, case.node, skipped(record, case.why_no_drain, fleet.now), case.why_no_drain)
        if is_news
        else None
    )
    return Decision(write, Wait(SKIPPED, case.why_no_drain))


def skipped(record: Record, why: str, now: datetime) -> Record:
    return record.replace(phase=Phase.SKIPPED, ended_at=now, note=why)


def queue_again(case: Case, fleet: Fleet, record: Record) -> Decision | None:
    """For a drain that is over. None if it is to stay so."""
    if case.why_no_drain:
        return None
    if record.phase is not Phase.SKIPPED:
        if not (case.node.is_asked_to_retry or (record.phase is Phase.FAILED and case.retries_its_drain)):
            return None
        due = (record.ended_at or record.queued_at) + doubling(FIRST_RETRY, record.failures, LONGEST_RETRY)
        if fleet.now < due and not case.node.is_asked_to_retry:
            return Decision(wait=Wait(RETRY, f"it will be queued again at {format_time(due)}", due))
        if wait := why_not_take_out(case, fleet, Before.EVICTING):
            return Decision(wait=wait)
        record = record.replace(queued_at=fleet.now)
    place = place_in_queue(case, fleet)
    return replace(
        place, write=Write(Action.SCHEDULE, case.node, record.requeued(place.expected_start or fleet.now))
    )
