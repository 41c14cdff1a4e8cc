"""Who goes when: hands out the slots under the limits, and the turns a buffer apart."""

from dataclasses import replace
from datetime import datetime

from draino_py.core import guards
from draino_py.core.draft import Draft
from draino_py.core.durations import format_duration
from draino_py.core.guards import Case, first_hold
from draino_py.core.hand_over import cordon_stamps
from draino_py.core.health import with_faults
from draino_py.core.holds import Hold, HoldReason
from draino_py.core.moments import LATEST
from draino_py.core.node import (
    FIELD_MANAGER,
)
from draino_py.core.policy import Policy
from draino_py.core.record import Phase, Record
from draino_py.core.room import RoomQuestion
from draino_py.core.scene import Scene
from draino_py.core.steps import Action, State
from draino_py.core.windows import next_open


class Queue:
    def __init__(self, draft: Draft, scene: Scene) -> None:
        self.draft, self.plan, self.schedule = draft, draft.plan, draft.schedule
        self.scene, self.policy, self.now = scene, scene.policy, scene.now
        # The nodes that wait for a slot, and those in hand that wait for a turn.
        self.offenders: list[Case] = []
        self.waiting: list[tuple[Case, Record]] = []
        # Until every old node is taken over, neither the order nor the last start is known.
        self.adopting = False
        last_start = self.schedule.last_start
        self.next_start = max(self.now, last_start + self.policy.drain_buffer) if last_start else self.now

    def start_drains(self) -> None:
        starting = {name for name, entry in self.schedule.entries.items() if entry.starting}
        if starting:
            self.next_start = max(self.next_start, self.now + self.policy.drain_buffer)
        emptying, unsure = frozenset(self.scene.emptying), list[str]()
        may_start = not self.adopting
        for case, record in sorted(self.waiting, key=_place_in_queue):
            node = case.node
            if node.name in starting:
                self.draft.stand(node, State.DRAINING)
                continue
            hold = first_hold(guards.BEFORE_DRAIN, case, self.scene) or self.draft.refusal(Action.START, node)
            cannot_queue = record.phase is not Phase.SCHEDULED and self.draft.was_refused(
                Action.SCHEDULE, node
            )
            turn = None if hold or cannot_queue else self.take_turn(case)
            expected = self.expected_start(case, turn, hold)
            if record.phase is not Phase.SCHEDULED:
                queued = replace(
                    record, phase=Phase.SCHEDULED, expected_at=expected, ended_at=None, note="", outcome=None
                )
                hold = self.draft.step(Action.SCHEDULE, node, queued) or hold
            elif turn == self.now and (hold := guards.room_unknown(case, self.scene)):
                unsure += [node.name] if may_start else []
                may_start = False  # It keeps its turn meanwhile.
            elif turn == self.now and may_start:
                room = self.scene.surroundings.rooms.get(node.name)
                started = replace(record, phase=Phase.DRAINING, started_at=self.now, expected_at=self.now)
                self.draft.step(Action.START, node, started, room.unknown if room else "")
            elif turn and turn > self.now:
                buffer = format_duration(self.policy.drain_buffer)
                hold = Hold(HoldReason.BUFFER, f"drains start --drain-buffer={buffer} apart", turn)
            if hold and hold.reason is HoldReason.NO_ROOM:
                unsure.append(node.name)
            if turn == self.now:
                self.scene.start_drain(node)
            self.draft.stand(
                node, State.SCHEDULED, hold, record.queued_at, expected if turn or _ends(hold) else None
            )
        self.plan.has_queue = bool(self.waiting)
        if unsure:
            self.plan.room_question = RoomQuestion(
                frozenset(unsure), emptying, frozenset(self.scene.offending)
            )

    def admit_offenders(self) -> None:
        self.offenders.sort(key=lambda case: (_rank(case), case.diagnosis.offends_at, case.node.name))
        for case in self.offenders:
            node = case.node
            action = Action.SCHEDULE if node.unschedulable else Action.CORDON
            if hold := first_hold(guards.BEFORE_CORDON, case, self.scene):
                if case.record:
                    self.draft.release(node, Action.RELEASE, "someone uncordoned it")
            elif not (hold := self.draft.refusal(action, node)):
                self.scene.in_hand.add(node)
                why = "someone uncordoned it while it still offends" if case.record else ""
                if self.draft.has_room:
                    self.draft.step(action, node, self.new_record(case), why)
            state = State.HELD if hold else State.SCHEDULED
            self.draft.stand(node, state, hold, case.diagnosis.offends_at)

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
        record = with_faults(record, case.node, (), self.policy)
        if skip := reason_to_skip(case, self.policy):
            return skipped(record, skip, self.now)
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


def reason_to_skip(case: Case, policy: Policy) -> str:
    if policy.skip_drain:
        return "--skip-drain is set"
    if not case.selected:
        return "the label filter no longer selects the node"
    if case.diagnosis.offends_at is None and not case.diagnosis.uncleared:
        return "the condition that it was cordoned for is no longer listed"
    return ""


def skipped(record: Record, why: str, now: datetime) -> Record:
    return replace(record, phase=Phase.SKIPPED, ended_at=now, note=why)


def _rank(case: Case) -> int:
    """Urgent faults, then other faults, then requests."""
    is_request = case.diagnosis.offending and not case.diagnosis.faulty
    return 0 if case.diagnosis.urgent else 2 if is_request else 1


def _place_in_queue(queued: tuple[Case, Record]) -> tuple[int, datetime, datetime, str]:
    case, record = queued
    return _rank(case), record.queued_at, record.offending_since, case.node.name


def _ends(hold: Hold | None) -> datetime | None:
    return hold.until if hold else None
