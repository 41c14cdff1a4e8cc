"""The drain-schedule store: delayed drains by node name.

It indexes the records on the nodes, and what this process has under way. Clouds reuse names,
so every entry remembers its node's UID.
"""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from heapq import nsmallest

from draino_py.core.lifecycle.breaker import Ledger
from draino_py.core.lifecycle.waits import PODS, Wait
from draino_py.core.lifecycle.writes import ASIDES, BESIDE_THE_RECORD, Action, Write
from draino_py.core.objects.attempts import Past
from draino_py.core.objects.node import Node
from draino_py.core.objects.outcome import Leftovers, Outcome
from draino_py.core.objects.record import Phase, Record
from draino_py.core.objects.stored import read_stored
from draino_py.core.objects.turn import Clock
from draino_py.core.values.keys import INCIDENTS_ANNOTATION
from draino_py.core.values.times import doubling

FIRST_BACKOFF = timedelta(seconds=1)
LONGEST_BACKOFF = timedelta(minutes=5)
MOST_BOOKINGS_WATCHED = 200


@dataclass(frozen=True, slots=True)
class Refusal:
    count: int
    until: datetime
    message: str


@dataclass(slots=True)
class Entry:
    uid: str
    record: Record | None = None
    # Once we have seen the node schedulable, a later cordon is someone else's.
    seen_schedulable: bool = False
    # The end of the drain, until it is on record.
    outcome: Outcome | None = None
    # What a watch shows of a drained node's pods and volumes.
    leftovers: Leftovers | None = None
    # The write in flight. Until it has surely landed or surely failed, the node keeps its slot.
    writing: Write | None = None
    refusals: dict[Action, Refusal] = field(default_factory=dict)
    # Its turn's waits. They go onto the record with the next write that is made anyway.
    clock: Clock | None = None

    @property
    def has_slot(self) -> bool:
        coming = (
            self.writing.record if self.writing and self.writing.action not in BESIDE_THE_RECORD else None
        )
        return any(each and not each.is_in_service for each in (self.record, coming))

    @property
    def is_refused(self) -> bool:
        """Whether the record is stuck in a phase that the node has left."""
        return not self.refusals.keys() <= ASIDES

    @property
    def is_cordoning(self) -> bool:
        return self.writing is not None and self.writing.action is Action.CORDON

    @property
    def starting(self) -> Record | None:
        return self.writing.record if self.writing and self.writing.action is Action.START else None


class ScheduleStore:
    def __init__(self, owner: str) -> None:
        self.owner = owner
        self.entries: dict[str, Entry] = {}
        # The drains that are booked for a given time, each with its node's UID.
        self.bookings: dict[str, tuple[str, datetime]] = {}
        # By the name of the policy, as each has its own buffer.
        self.last_starts: dict[str, datetime] = {}
        self._ledger, self._past_repairs = Ledger(), dict[str, tuple[str, str, datetime]]()

    @property
    def ledger(self) -> Ledger:
        """The nodes' past repairs are added in one go, as a listing brings thousands."""
        if self._past_repairs:
            self._ledger, self._past_repairs = self._ledger.with_repairs(self._past_repairs.values()), {}
        return self._ledger

    @ledger.setter
    def ledger(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def observe(self, node: Node, now: datetime) -> None:
        """Bring the node's entry in line with the record that it carries."""
        self.bookings.pop(node.name, None)
        if node.booking and node.booking.at:
            self.bookings[node.name] = node.uid, node.booking.at
        record = node.own_record if node.owner == self.owner else None
        entry = self.entries.get(node.name)
        if entry and (entry.uid != node.uid or (record is None and entry.record and not entry.writing)):
            self._drop(node.name)
            entry = None
        if record is None:
            if entry:
                entry.record = entry.outcome = entry.clock = None
            return
        entry = self._entry(node)
        old, entry.record = entry.record, record
        if not (old and old.turn and record.turn and old.turn.started_at == record.turn.started_at):
            entry.clock = None
        if old is None or old.last_cordoned_at != record.last_cordoned_at:
            entry.seen_schedulable = False
        entry.seen_schedulable |= not node.unschedulable
        if old is None or old.started_at != record.started_at:
            entry.outcome = None
            self.note_start(record.spaced_at, now, record.policy)
        if (record.repair_began and not (old and old.repair_began)) or (record.open_breakers and not old):
            self.ledger = self.ledger.with_records([record])
        if record.phase is not Phase.DRAINING:
            entry.outcome = None

    def note_past_repair(self, node: Node) -> None:
        """Counts the repair that the node remembers, in case the Lease has lost it."""
        past = read_stored(text, Past) if (text := node.annotations.get(INCIDENTS_ANNOTATION)) else None
        if past and past.uid == node.uid and past.repaired:
            self._past_repairs[node.name] = node.uid, *past.repaired

    def observe_late(self, node: Node) -> bool:
        """An outdated version may still show that our cordon was lifted. Returns whether that is news."""
        entry, record = self.entries.get(node.name), node.record
        if node.unschedulable or not (entry and entry.record and isinstance(record, Record)):
            return False
        is_same = (entry.uid, entry.record.last_cordoned_at) == (node.uid, record.last_cordoned_at)
        if entry.seen_schedulable or not is_same:
            return False
        entry.seen_schedulable = True
        return True

    def cancel(self, name: str, uid: str) -> bool:
        """Forget the node's drain, and say whether it had one. A node that we never knew is no error."""
        if was_booked := name in self.bookings and self.bookings[name][0] == uid:
            del self.bookings[name]
        entry = self.entries.get(name)
        if entry is None or entry.uid != uid:
            return was_booked
        self._drop(name)
        return was_booked or entry.record is not None

    def next_bookings(self, now: datetime, among: Container[str]) -> set[str]:
        """The nodes whose pods are watched, so that they get notice in time."""
        coming = ((at, name) for name, (_, at) in self.bookings.items() if at > now and name in among)
        return {name for _, name in nsmallest(MOST_BOOKINGS_WATCHED, coming)}

    def note_start(self, moment: datetime | None, now: datetime, policy: str = "") -> None:
        if moment is not None:
            moment = min(moment, now)  # Another replica's clock may run ahead.
            self.last_starts[policy] = max(moment, self.last_starts.get(policy, moment))

    def note_starts(self, starts: Mapping[str, datetime], now: datetime) -> None:
        for policy, moment in starts.items():
            self.note_start(moment, now, policy)

    def last_claims(self) -> dict[str, datetime]:
        """Each policy's latest start, counting those that are being written."""
        claims = dict(self.last_starts)
        for entry in self.entries.values():
            if (record := entry.starting) and (start := record.spaced_at):
                claims[record.policy] = max(start, claims.get(record.policy, start))
        return claims

    def claimed_ledger(self) -> Ledger:
        """With the repairs that are being written."""
        writes = (entry.writing for entry in self.entries.values())
        return self.ledger.with_records(
            each.record for each in writes if each and each.begins_a_repair and each.record
        )

    def planned(self, waits: Mapping[str, Wait | None], now: datetime) -> None:
        """Takes what each node of a plan waits for."""
        for name, entry in self.entries.items():
            if entry.record and entry.record.turn:
                reason = (
                    wait.reason
                    if (wait := waits.get(name))
                    else PODS
                    if entry.record.phase is Phase.DRAINING
                    else ""
                )
                entry.clock = (entry.clock or entry.record.turn.clock).switched(reason, now)

    def note_ledger(self, ledger: Ledger) -> None:
        """Takes the last leader's."""
        self.ledger = ledger.with_records(each.record for each in self.entries.values() if each.record)

    def conclude(self, name: str, drain: Record, outcome: Outcome) -> None:
        entry = self.entries.get(name)
        if entry and entry.record and (entry.uid, entry.record.started_at) == (drain.uid, drain.started_at):
            entry.outcome = outcome

    def note_leftovers(self, node: Node, leftovers: Leftovers | None) -> None:
        if (entry := self.entries.get(node.name)) and entry.uid == node.uid:
            entry.leftovers = leftovers

    def begin(self, write: Write) -> None:
        self._entry(write.node).writing = write

    def refuse(self, write: Write, message: str, now: datetime) -> None:
        if entry := self._writer_of(write):
            count = entry.refusals[write.action].count + 1 if write.action in entry.refusals else 1
            until = now + doubling(FIRST_BACKOFF, count, LONGEST_BACKOFF)
            entry.refusals[write.action] = Refusal(count, until, message)

    def end(self, write: Write, *, landed: bool) -> None:
        if entry := self._writer_of(write):
            entry.writing = None
            if landed:
                overtaken = {write.action} if write.action in ASIDES else entry.refusals.keys() - ASIDES
                entry.refusals = {key: each for key, each in entry.refusals.items() if key not in overtaken}
            if entry.record is None and (landed or not entry.refusals):
                del self.entries[write.node.name]

    def _drop(self, name: str) -> None:
        """A start that was being written may have landed, so it counts for the buffer."""
        if (write := self.entries[name].writing) and write.begins_a_repair and write.record:
            self.ledger = self.ledger.with_records([write.record])
        if (record := self.entries.pop(name).starting) and record.started_at:
            self.note_start(record.spaced_at, record.started_at, record.policy)

    def _entry(self, node: Node) -> Entry:
        return self.entries.setdefault(node.name, Entry(node.uid))

    def _writer_of(self, write: Write) -> Entry | None:
        entry = self.entries.get(write.node.name)
        return entry if entry and entry.writing is write else None
