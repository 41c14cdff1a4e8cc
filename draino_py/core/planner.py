"""A node's life, in one place: what is true now goes in, and steps and a wake-up time come out.

    healthy -> suspect -> held -> scheduled -> draining -> drained
                                     ^  |         |
                                     |  skipped   +------> failed -> scheduled, on retry
    once cordoned: -> recovering -> healed: uncordon, clear our marks

It is level-triggered, so a missed or repeated event does no harm, and it changes nothing itself.
"""

import sys
from dataclasses import replace
from datetime import datetime, timedelta

from draino_py.core import guards
from draino_py.core.diagnosis import diagnose
from draino_py.core.durations import format_duration
from draino_py.core.guards import Case, first_hold
from draino_py.core.hand_over import cordon_stamps, hand_over_stamps, without_hand_over
from draino_py.core.holds import Hold, HoldReason
from draino_py.core.ledger import Ledger
from draino_py.core.legacy import legacy_record
from draino_py.core.marks import shows
from draino_py.core.moments import LATEST, doubling, format_exact_moment, format_moment
from draino_py.core.node import (
    CONDITIONS_ANNOTATION,
    FIELD_MANAGER,
    RETRY_ANNOTATION,
    RETRY_ONCE_ANNOTATION,
    Node,
)
from draino_py.core.record import RECORD_ANNOTATION, Phase, Record, UnreadableRecord
from draino_py.core.room import RoomQuestion
from draino_py.core.scene import Scene, Surroundings
from draino_py.core.schedule import Entry
from draino_py.core.steps import Action, Plan, Standing, State, Step
from draino_py.core.windows import next_open

FIRST_RETRY = timedelta(seconds=5)
LONGEST_RETRY = timedelta(minutes=30)


def plan(ledger: Ledger, surroundings: Surroundings, now: datetime, most_steps: int = sys.maxsize) -> Plan:
    return _Planner(ledger, surroundings, now, most_steps).run()


class _Planner:
    def __init__(self, ledger: Ledger, surroundings: Surroundings, now: datetime, most_steps: int) -> None:
        self.most_steps = most_steps
        self.fleet, self.schedule, self.policy, self.now = ledger.fleet, ledger.schedule, ledger.policy, now
        self.scene = Scene(ledger, surroundings, now)
        self.plan = Plan(healthy=self.fleet.count_healthy())
        self.stepped: set[str] = set()
        # Until every old node is taken over, neither the queue's order nor the last start is known.
        self.adopting = False
        self.offenders: list[Case] = []
        self.queue: list[tuple[Case, Record]] = []
        self.kept: list[tuple[Node, Record]] = []
        last_start = self.schedule.last_start
        self.next_start = max(now, last_start + self.policy.drain_buffer) if last_start else now

    def run(self) -> Plan:
        cases = [case for node in self.fleet.noteworthy() if (case := self.examine(node))]
        for case in cases:
            if case.record:
                self.tend(case, case.record, self.schedule.entries[case.node.name])
            else:
                self.consider(case)
        self.start_drains()
        self.admit_offenders()
        # In a storm the cordons go first; the condition only repeats what the record says.
        is_cordoning = any(step.action is Action.CORDON for step in self.plan.steps)
        for node, record in self.kept if not is_cordoning else ():
            if len(self.plan.steps) < self.most_steps and not shows(node, record):
                self.step(Action.SHOW, node, record)
        self.plan.offending = frozenset(self.scene.offending)
        del self.plan.steps[self.most_steps :]
        return self.plan

    def examine(self, node: Node) -> Case | None:
        """None for a node that is not ours to touch."""
        selected = node.name in self.fleet.selected
        entry = self.schedule.entries.get(node.name)
        record = entry.record if entry else None
        diagnosis = diagnose(node, record, self.policy, self.now)
        if selected and diagnosis.offending:
            self.scene.offending.add(node.name)
        self.wake_at(diagnosis.changes_at)
        match node.record:
            case Record(owner=owner, uid=node.uid) | UnreadableRecord(owner=str(owner)) if (
                owner != self.policy.owner
            ):
                return None
            case UnreadableRecord(problem=problem, owner=owner):
                if selected or owner:
                    self.stand(node, State.HELD, _unreadable(problem))
                    if node.unschedulable:
                        self.scene.in_hand.add(node)
                return None
        if record is None and not selected:
            return None
        return Case(node, record, diagnosis, selected)

    def consider(self, case: Case) -> None:
        """A node that we have no record of."""
        node, diagnosis = case.node, case.diagnosis
        # Marks beside the record of another UID were copied from an older node.
        marks_are_its_own = node.record is None
        if marks_are_its_own and node.unschedulable:
            if record := legacy_record(node, diagnosis, self.policy, self.now):
                refused = self.step(Action.ADOPT, node, record)
                self.adopting |= refused is None
                self.scene.in_hand.add(node)
                self.stand(node, State(record.phase), refused)
                return
        elif marks_are_its_own and CONDITIONS_ANNOTATION in node.annotations and not diagnosis.offending:
            self.release(node, Action.RELEASE, "it is schedulable, so its marks are stale")
        if diagnosis.offending:
            self.offenders.append(case)
        elif diagnosis.offends_at:
            self.stand(node, State.SUSPECT, guards.not_offending_yet(case, self.scene))

    def tend(self, case: Case, record: Record, entry: Entry) -> None:
        """A node that we have in hand."""
        node, healed_at = case.node, case.diagnosis.healed_at
        if not node.unschedulable:
            if case.selected and case.diagnosis.offending:
                self.offenders.append(case)
            else:
                self.release(node, Action.RELEASE, "someone uncordoned it")
            return
        if record.cordoned_by and (
            entry.seen_schedulable or not node.is_cordoned_only_by(record.cordoned_by)
        ):
            disowned = replace(record, cordoned_by=None)
            self.stand(node, State(record.phase), self.step(Action.DISOWN, node, disowned))
            return
        if entry.outcome:
            self.finish(node, record, entry)
        elif healed_at:
            self.heal(case, record, healed_at)
        else:
            self.advance(case, record)

    def finish(self, node: Node, record: Record, entry: Entry) -> None:
        assert entry.outcome
        if entry.outcome.succeeded:
            ended = replace(record, phase=Phase.DRAINED, ended_at=self.now, note="")
        else:
            ended = replace(record, phase=Phase.FAILED, ended_at=self.now, note=entry.outcome.summary)
            ended = replace(ended, failures=record.failures + 1)
        self.stand(node, State.DRAINING, self.step(Action.FINISH, node, ended, entry.outcome.summary))

    def heal(self, case: Case, record: Record, healed_at: datetime) -> None:
        node = case.node
        hold: Hold | None
        if self.now < healed_at:
            detail = f"its conditions are clear, and it counts as healed at {format_moment(healed_at)}"
            hold = Hold(HoldReason.HEALING, detail, healed_at)
        elif record.cordoned_by:
            hold = first_hold(guards.BEFORE_UNCORDON, case, self.scene)
        else:
            hold = None
        if hold is None and record.cordoned_by:
            hold = self.release(node, Action.UNCORDON, "it has healed")
        elif hold is None:
            hold = self.release(node, Action.RELEASE, "it has healed, and the cordon is someone else's")
        elif record.phase is Phase.DRAINING:
            self.halt(node, record, "the node is recovering")
        elif hold.reason is HoldReason.SKIP_UNCORDON and record.handed_over_at:
            stamps = without_hand_over(record.stamps)
            self.step(Action.TAKE_BACK, node, replace(record, stamps=stamps, handed_over_at=None))
        else:
            self.kept.append((node, record))
        self.stand(node, State.RECOVERING, hold)

    def advance(self, case: Case, record: Record) -> None:
        """A cordoned node that is still unwell."""
        node = case.node
        self.kept.append((node, record))
        skip = self.reason_to_skip(case)
        match record.phase:
            case Phase.SCHEDULED | Phase.DRAINING | Phase.SKIPPED if skip:
                if (record.phase, record.note) != (Phase.SKIPPED, skip):
                    self.step(Action.SKIP, node, _skipped(record, skip, self.now), skip)
                self.stand(node, State.SKIPPED, Hold(HoldReason.SKIPPED, skip))
            case Phase.SKIPPED | Phase.SCHEDULED:
                self.queue.append((case, record))
            case Phase.DRAINING:
                if hold := first_hold(guards.DURING_DRAIN, case, self.scene):
                    self.halt(node, record, hold.detail)
                    self.stand(node, State.SCHEDULED, hold, record.queued_at)
                else:
                    self.plan.draining.append((node, record))
                    self.stand(node, State.DRAINING)
            case Phase.FAILED if not skip and (due := self.retry_due(node, record)):
                self.retry(case, record, due)
            case Phase.DRAINED if not skip and self.policy.hands_over and not record.handed_over_at:
                self.stand(node, State.DRAINED, self.hand_over(case, record))
            case _:
                self.stand(node, State(record.phase))

    def reason_to_skip(self, case: Case) -> str:
        if self.policy.skip_drain:
            return "--skip-drain is set"
        if not case.selected:
            return "the label filter no longer selects the node"
        if case.diagnosis.offends_at is None:
            return "the condition that it was cordoned for is no longer listed"
        return ""

    def hand_over(self, case: Case, record: Record) -> Hold | None:
        node = case.node
        if (hold := first_hold(guards.BEFORE_HAND_OVER, case, self.scene)) or node.unreachable:
            return hold
        self.plan.vacating.append(node)
        if not (vacancy := self.schedule.entries[node.name].vacancy):
            return None
        stamps = record.stamps + hand_over_stamps(node, self.policy)
        return self.step(
            Action.HAND_OVER, node, replace(record, stamps=stamps, handed_over_at=self.now), vacancy
        )

    def retry_due(self, node: Node, record: Record) -> datetime | None:
        if node.annotations.get(RETRY_ONCE_ANNOTATION) == format_exact_moment(record.queued_at):
            return self.now
        if record.failures > self.policy.drain_retries and not node.is_switched_on(RETRY_ANNOTATION):
            return None
        return (record.ended_at or record.queued_at) + doubling(FIRST_RETRY, record.failures, LONGEST_RETRY)

    def retry(self, case: Case, record: Record, due: datetime) -> None:
        if self.now < due:
            hold = Hold(HoldReason.RETRY, f"it will be queued again at {format_moment(due)}", due)
            self.stand(case.node, State.FAILED, hold)
        elif halted := first_hold(guards.HALTING, case, self.scene):
            self.stand(case.node, State.FAILED, halted)
        else:
            self.queue.append((case, replace(record, queued_at=self.now)))

    def start_drains(self) -> None:
        starting = {name for name, entry in self.schedule.entries.items() if entry.starting}
        if starting:
            self.next_start = max(self.next_start, self.now + self.policy.drain_buffer)
        emptying, unsure = frozenset(self.scene.emptying), list[str]()
        may_start = not self.adopting
        for case, record in sorted(self.queue, key=_place_in_queue):
            node = case.node
            if node.name in starting:
                self.stand(node, State.DRAINING)
                continue
            hold = first_hold(guards.BEFORE_DRAIN, case, self.scene) or self.refusal(Action.START, node)
            turn = None if hold else self.take_turn(case)
            expected = self.expected_start(case, turn, hold)
            if record.phase is not Phase.SCHEDULED:
                queued = replace(record, phase=Phase.SCHEDULED, expected_at=expected, ended_at=None, note="")
                hold = self.step(Action.SCHEDULE, node, queued) or hold
            elif turn == self.now and (hold := guards.room_unknown(case, self.scene)):
                unsure += [node.name] if may_start else []
                may_start = False  # It keeps its turn meanwhile.
            elif turn == self.now and may_start:
                room = self.scene.surroundings.rooms.get(node.name)
                started = replace(record, phase=Phase.DRAINING, started_at=self.now, expected_at=self.now)
                self.step(Action.START, node, started, room.unknown if room else "")
            elif turn and turn > self.now:
                buffer = format_duration(self.policy.drain_buffer)
                hold = Hold(HoldReason.BUFFER, f"drains start --drain-buffer={buffer} apart", turn)
            if hold and hold.reason is HoldReason.NO_ROOM:
                unsure.append(node.name)
            if turn == self.now:
                self.scene.start_drain(node)
            self.stand(
                node, State.SCHEDULED, hold, record.queued_at, expected if turn or _ends(hold) else None
            )
        self.plan.has_queue = bool(self.queue)
        if unsure:
            self.plan.room_question = RoomQuestion(
                frozenset(unsure), emptying, frozenset(self.scene.offending)
            )

    def admit_offenders(self) -> None:
        self.offenders.sort(
            key=lambda case: (not case.diagnosis.urgent, case.diagnosis.offends_at, case.node.name)
        )
        for case in self.offenders:
            node = case.node
            action = Action.SCHEDULE if node.unschedulable else Action.CORDON
            if hold := first_hold(guards.BEFORE_CORDON, case, self.scene):
                if case.record:
                    self.release(node, Action.RELEASE, "someone uncordoned it")
            elif not (hold := self.refusal(action, node)):
                self.scene.in_hand.add(node)
                why = "someone uncordoned it while it still offends" if case.record else ""
                if len(self.plan.steps) < self.most_steps:
                    self.step(action, node, self.new_record(case), why)
            state = State.HELD if hold else State.SCHEDULED
            self.stand(node, state, hold, case.diagnosis.offends_at)

    def new_record(self, case: Case) -> Record:
        old = case.record
        keeps_place = old is not None and old.phase in (Phase.SCHEDULED, Phase.DRAINING)
        record = Record(
            owner=self.policy.owner,
            uid=case.node.uid,
            phase=Phase.SCHEDULED,
            conditions=case.diagnosis.offences,
            cordoned_by=None if case.node.unschedulable else FIELD_MANAGER,
            offending_since=case.diagnosis.offends_at or self.now,
            cordoned_at=self.now,
            queued_at=old.queued_at if old and keeps_place else self.now,
            expected_at=self.now,
            started_at=old.started_at if old else None,
            stamps=cordon_stamps(case.node, old.stamps if old else (), self.policy),
        )
        if skip := self.reason_to_skip(case):
            return _skipped(record, skip, self.now)
        hold = first_hold(guards.BEFORE_DRAIN, replace(case, record=record), self.scene)
        return replace(
            record, expected_at=self.expected_start(case, None if hold else self.take_turn(case), hold)
        )

    def take_turn(self, case: Case) -> datetime:
        turn = self.now if case.diagnosis.urgent else self.next_start
        self.next_start = max(self.next_start, min(turn + self.policy.drain_buffer, LATEST))
        return turn

    def expected_start(self, case: Case, turn: datetime | None, hold: Hold | None) -> datetime:
        """A forecast: for a node that is held, the earliest that it could be."""
        earliest = turn or _ends(hold) or self.now
        if case.diagnosis.urgent:
            return earliest
        return next_open(self.policy.drain_windows, turn or max(earliest, self.next_start))

    def halt(self, node: Node, record: Record, why: str) -> None:
        self.step(Action.HALT, node, replace(record, phase=Phase.SCHEDULED), why)

    def release(self, node: Node, action: Action, why: str) -> Hold | None:
        """The condition goes first: while the record stays, a successor knows that there is more to do."""
        if shows(node, None) or self.refusal(Action.SHOW, node):
            return self.step(action, node, None, why)
        return self.step(Action.SHOW, node, None)

    def step(self, action: Action, node: Node, record: Record | None, why: str = "") -> Hold | None:
        """Ask for the write, unless one is in flight. Returns the hold if it was refused lately."""
        if hold := self.refusal(action, node):
            return hold
        entry = self.schedule.entries.get(node.name)
        if node.name not in self.stepped and not (entry and entry.writing):
            self.stepped.add(node.name)
            self.plan.steps.append(Step(action, node, record, why))
        return None

    def refusal(self, action: Action, node: Node) -> Hold | None:
        entry = self.schedule.entries.get(node.name)
        refusal = entry.refusals.get(action) if entry else None
        if refusal is None or refusal.until <= self.now:
            return None
        self.wake_at(refusal.until)
        return Hold(HoldReason.REFUSED, f"the API server refused a write: {refusal.message}", refusal.until)

    def stand(
        self,
        node: Node,
        state: State,
        hold: Hold | None = None,
        waiting_since: datetime | None = None,
        expected_start: datetime | None = None,
    ) -> None:
        self.plan.standings.append(Standing(node, state, hold, waiting_since, expected_start))
        self.wake_at(_ends(hold))

    def wake_at(self, moment: datetime | None) -> None:
        if moment and moment > self.now:
            self.plan.wake_at = min(moment, self.plan.wake_at or moment)


def _place_in_queue(queued: tuple[Case, Record]) -> tuple[bool, datetime, datetime, str]:
    case, record = queued
    return not case.diagnosis.urgent, record.queued_at, record.offending_since, case.node.name


def _ends(hold: Hold | None) -> datetime | None:
    return hold.until if hold else None


def _skipped(record: Record, why: str, now: datetime) -> Record:
    return replace(record, phase=Phase.SKIPPED, ended_at=now, note=why)


def _unreadable(problem: str) -> Hold:
    fix = (
        f"run the release that wrote it, or remove it with `kubectl annotate node NODE {RECORD_ANNOTATION}-`"
    )
    return Hold(
        HoldReason.UNREADABLE, f"the annotation {RECORD_ANNOTATION} is unreadable, as {problem}; {fix}"
    )
