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

from draino_py.core import drain_report, guards
from draino_py.core.diagnosis import diagnose
from draino_py.core.draft import Draft
from draino_py.core.drain_report import some
from draino_py.core.guards import Case, first_hold
from draino_py.core.hand_over import Vacancy, hand_over_stamps, why_not_vacant, without_hand_over
from draino_py.core.health import RECOVERING, with_faults
from draino_py.core.holds import Hold, HoldReason
from draino_py.core.ledger import Ledger
from draino_py.core.legacy import legacy_record
from draino_py.core.marks import shows
from draino_py.core.moments import doubling, format_exact_moment, format_moment
from draino_py.core.node import (
    CONDITIONS_ANNOTATION,
    RETRY_ANNOTATION,
    RETRY_ONCE_ANNOTATION,
    Node,
)
from draino_py.core.outcome import Outcome
from draino_py.core.queue import Queue, reason_to_skip, skipped
from draino_py.core.record import RECORD_ANNOTATION, Phase, Record, UnreadableRecord
from draino_py.core.scene import Scene, Surroundings
from draino_py.core.schedule import Entry
from draino_py.core.steps import Action, Plan, State

FIRST_RETRY = timedelta(seconds=5)
LONGEST_RETRY = timedelta(minutes=30)


def plan(ledger: Ledger, surroundings: Surroundings, now: datetime, most_steps: int = sys.maxsize) -> Plan:
    return _Planner(ledger, surroundings, now, most_steps).run()


class _Planner:
    def __init__(self, ledger: Ledger, surroundings: Surroundings, now: datetime, most_steps: int) -> None:
        self.fleet, self.schedule, self.policy, self.now = ledger.fleet, ledger.schedule, ledger.policy, now
        self.scene, self.draft = Scene(ledger, surroundings, now), Draft(ledger, now, most_steps)
        self.plan, self.queue = self.draft.plan, Queue(self.draft, self.scene)
        # The nodes that stay in hand, and so should show it in their condition.
        self.kept: list[tuple[Node, Record]] = []

    def run(self) -> Plan:
        cases = [case for node in self.fleet.noteworthy() if (case := self.examine(node))]
        for case in cases:
            if case.record:
                self.tend(case, case.record, self.schedule.entries[case.node.name])
            else:
                self.consider(case)
        self.queue.start_drains()
        self.queue.admit_offenders()
        # In a storm the cordons go first; the condition only repeats what the record says.
        is_cordoning = any(step.action is Action.CORDON for step in self.plan.steps)
        for node, record in self.kept if not is_cordoning else ():
            if self.draft.has_room and not shows(node, record):
                self.draft.step(Action.SHOW, node, record)
        self.plan.offending, self.plan.unhealthy = frozenset(self.scene.offending), len(self.scene.unhealthy)
        return self.plan

    def examine(self, node: Node) -> Case | None:
        """None for a node that is not ours to touch."""
        selected = node.name in self.fleet.selected
        entry = self.schedule.entries.get(node.name)
        record = entry.record if entry else None
        diagnosis = diagnose(node, record, self.policy, self.now)
        if selected and diagnosis.offending:
            self.scene.offending.add(node.name)
        if selected and diagnosis.faulty:
            self.scene.unhealthy.add(node.name)
        self.draft.wake_at(diagnosis.changes_at)
        if node.owner not in (None, self.policy.owner):
            return None
        if isinstance(node.record, UnreadableRecord):
            if selected or node.owner:
                self.draft.stand(node, State.HELD, _unreadable(node.record.problem))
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
                refused = self.draft.step(Action.ADOPT, node, record)
                self.queue.adopting |= not self.draft.was_refused(Action.ADOPT, node)
                self.scene.in_hand.add(node)
                self.draft.stand(node, State(record.phase), refused)
                return
        elif marks_are_its_own and CONDITIONS_ANNOTATION in node.annotations and not diagnosis.offending:
            self.draft.release(node, Action.RELEASE, "it is schedulable, so its marks are stale")
        if diagnosis.offending:
            self.queue.offenders.append(case)
        elif diagnosis.offends_at:
            self.draft.stand(node, State.SUSPECT, guards.not_offending_yet(case, self.scene))

    def tend(self, case: Case, record: Record, entry: Entry) -> None:
        """A node that we have in hand."""
        node, unhealed = case.node, case.diagnosis.unhealed
        if not node.unschedulable:
            if case.selected and case.diagnosis.offending:
                self.queue.offenders.append(case)
            else:
                self.draft.release(node, Action.RELEASE, "someone uncordoned it")
            return
        if record.cordoned_by and (
            entry.seen_schedulable or not node.is_cordoned_only_by(record.cordoned_by)
        ):
            disowned = replace(record, cordoned_by=None)
            self.draft.stand(node, State(record.phase), self.draft.step(Action.DISOWN, node, disowned))
            return
        if record.phase is Phase.DRAINED and (record.outcome is None or record.outcome.pods_left):
            self.plan.occupied.append(node)
        if (amended := self.amended(case, record, entry)) != record:
            self.draft.step(Action.AMEND, node, amended)
        is_recovering = unhealed is None or unhealed.reason in RECOVERING
        if entry.outcome and not (is_recovering and entry.is_refused):
            self.finish(node, record, entry.outcome)
        elif is_recovering:
            self.heal(case, record)
        else:
            self.advance(case, record, entry)

    def amended(self, case: Case, record: Record, entry: Entry) -> Record:
        record = with_faults(record, case.node, case.diagnosis.offences, self.policy)
        vacancy = entry.vacancy
        if (
            record.phase is Phase.DRAINED
            and vacancy
            and not vacancy.failure
            and (record.outcome or vacancy.pods)
        ):
            return replace(record, outcome=(record.outcome or Outcome(True)).with_pods(vacancy.pods))
        return record

    def finish(self, node: Node, record: Record, outcome: Outcome) -> None:
        summary = drain_report.summary(outcome, self.policy.pods)
        ended = replace(record, phase=Phase.DRAINED, ended_at=self.now, note="", outcome=outcome.abridged())
        if not outcome.succeeded:
            ended = replace(ended, phase=Phase.FAILED, note=summary, failures=record.failures + 1)
        elif self.policy.hands_over:
            summary += drain_report.hand_over_note(outcome, node.unreachable)
        self.draft.stand(node, State.DRAINING, self.draft.step(Action.FINISH, node, ended, summary, outcome))

    def heal(self, case: Case, record: Record) -> None:
        node, hold = case.node, case.diagnosis.unhealed
        if hold is None and record.cordoned_by:
            hold = first_hold(guards.BEFORE_UNCORDON, case, self.scene)
        if hold is None and record.cordoned_by:
            hold = self.draft.release(node, Action.UNCORDON, "it has healed")
        elif hold is None:
            hold = self.draft.release(node, Action.RELEASE, "it has healed, and the cordon is someone else's")
        elif record.phase is Phase.DRAINING:
            self.halt(node, record, "the node is recovering")
        elif hold.reason is HoldReason.SKIP_UNCORDON and record.handed_over_at:
            stamps = without_hand_over(record.stamps)
            self.draft.step(Action.TAKE_BACK, node, replace(record, stamps=stamps, handed_over_at=None))
        else:
            self.kept.append((node, record))
        self.draft.stand(node, State.RECOVERING, hold)

    def advance(self, case: Case, record: Record, entry: Entry) -> None:
        """A cordoned node that is still unwell."""
        node = case.node
        self.kept.append((node, record))
        skip = reason_to_skip(case, self.policy)
        match record.phase:
            case Phase.SCHEDULED | Phase.DRAINING | Phase.SKIPPED if skip:
                if record.phase is not Phase.SKIPPED or record.note not in (skip, ""):
                    self.draft.step(Action.SKIP, node, skipped(record, skip, self.now), skip)
                self.draft.stand(node, State.SKIPPED, Hold(HoldReason.SKIPPED, skip))
            case Phase.SKIPPED | Phase.SCHEDULED:
                self.queue.waiting.append((case, record))
            case Phase.DRAINING:
                if hold := first_hold(guards.DURING_DRAIN, case, self.scene):
                    self.halt(node, record, hold.detail)
                    self.draft.stand(node, State.SCHEDULED, hold, record.queued_at)
                elif entry.is_refused:  # It no longer counts as a drain, so it needs a new turn.
                    refused = self.halt(node, record, "a write to the node was refused")
                    self.draft.stand(node, State.SCHEDULED, refused, record.queued_at)
                else:
                    self.plan.draining.append((node, record))
                    self.draft.stand(node, State.DRAINING)
            case Phase.FAILED if not skip and (due := self.retry_due(node, record)):
                self.retry(case, record, due)
            case Phase.DRAINED if not skip and self.policy.hands_over and not record.handed_over_at:
                self.draft.stand(node, State.DRAINED, self.hand_over(case, record, entry.vacancy))
            case _:
                unhealed = case.diagnosis.unhealed
                is_news = unhealed is not None and unhealed.reason is not HoldReason.FAULT
                self.draft.stand(node, State(record.phase), unhealed if is_news else None)

    def hand_over(self, case: Case, record: Record, vacancy: Vacancy | None) -> Hold | None:
        node = case.node
        if hold := first_hold(guards.BEFORE_HAND_OVER, case, self.scene):
            return hold
        self.plan.vacating.append(node)
        if hold := why_not_vacant(vacancy):
            return hold
        attached = (
            f", though still attached to {some(vacancy.volumes)}" if vacancy and vacancy.volumes else ""
        )
        record = replace(
            record, stamps=record.stamps + hand_over_stamps(node, self.policy), handed_over_at=self.now
        )
        return self.draft.step(Action.HAND_OVER, node, record, f"it is empty{attached}")

    def retry_due(self, node: Node, record: Record) -> datetime | None:
        if node.annotations.get(RETRY_ONCE_ANNOTATION) == format_exact_moment(record.queued_at):
            return self.now
        if record.failures > self.policy.drain_retries and not node.is_switched_on(RETRY_ANNOTATION):
            return None
        return (record.ended_at or record.queued_at) + doubling(FIRST_RETRY, record.failures, LONGEST_RETRY)

    def retry(self, case: Case, record: Record, due: datetime) -> None:
        if self.now < due:
            hold = Hold(HoldReason.RETRY, f"it will be queued again at {format_moment(due)}", due)
            self.draft.stand(case.node, State.FAILED, hold)
        elif halted := first_hold(guards.HALTING, case, self.scene):
            self.draft.stand(case.node, State.FAILED, halted)
        else:
            self.queue.waiting.append((case, replace(record, queued_at=self.now)))

    def halt(self, node: Node, record: Record, why: str) -> Hold | None:
        return self.draft.step(Action.HALT, node, replace(record, phase=Phase.SCHEDULED), why)


def _unreadable(problem: str) -> Hold:
    fix = (
        f"run the release that wrote it, or remove it with `kubectl annotate node NODE {RECORD_ANNOTATION}-`"
    )
    return Hold(
        HoldReason.UNREADABLE, f"the annotation {RECORD_ANNOTATION} is unreadable, as {problem}; {fix}"
    )
