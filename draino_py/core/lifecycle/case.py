"""All that follows from one node alone. It holds until the node or its policy changes, or a time comes."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from draino_py.core.lifecycle import causes, health, orders, turns
from draino_py.core.lifecycle.adoption import legacy_record
from draino_py.core.lifecycle.causes import Cause
from draino_py.core.lifecycle.health import Diagnosis
from draino_py.core.lifecycle.turns import Progress
from draino_py.core.lifecycle.upcoming import Upcoming, upcoming
from draino_py.core.lifecycle.waits import Wait
from draino_py.core.objects.attempts import Ending
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Order, Record
from draino_py.core.objects.turn import Delay, Turn
from draino_py.core.policy.repair import RepairStep, Verify
from draino_py.core.policy.settings import PodPolicy, Policy
from draino_py.core.values.keys import RETRY_ANNOTATION
from draino_py.core.values.times import LATEST


@dataclass(frozen=True, slots=True)
class Case:
    node: Node
    # Ours, with whatever is new added. The planner writes it if no handler does.
    record: Record | None
    # As it applies to the node's causes.
    policy: Policy
    selected: bool
    diagnosis: Diagnosis
    # For a node in service, the order under which it would be cordoned.
    order: Order
    # The cause whose order it is comes first.
    causes: tuple[Cause, ...]
    # Why a node with a record is not yet healthy, whatever else keeps it out.
    unhealed: Wait | None
    # What planetlabs/draino's marks on it say.
    inherited: Record | None
    examined_at: datetime
    until: datetime
    # Of the turn on its record, or of the one that a roll proposes.
    progress: Progress | None = None
    # With a proposed turn: since when its pods have made the roll skip it.
    proposed_delay: Delay | None = None
    # The drains whose time is still to come.
    upcoming: tuple[Upcoming, ...] = ()

    @property
    def turn(self) -> Progress | None:
        """Only while the node is under its turn's order."""
        return self.progress if self.order is Order.TURN else None

    @property
    def delay(self) -> Delay | None:
        if self.record and not self.record.is_in_service:
            return self.record.delay
        booking = self.node.booking
        if booking and booking.noticed_at and self.node.is_booked_out(self.examined_at):
            return Delay(booking.noticed_at, noticed_at=booking.noticed_at)
        return self.record.delay if self.record else self.proposed_delay

    @property
    def retries_its_drain(self) -> bool:
        """Whether a failed drain is queued again by itself."""
        failures = self.record.failures if self.record else 0
        return bool(
            self.turn or failures <= self.policy.drain_retries or self.node.is_switched_on(RETRY_ANNOTATION)
        )

    @property
    def words(self) -> str:
        turn = self.progress.turn if self.progress else self.record and self.record.next_turn
        planned = f"the roll {turn.roll}" if turn else "a roll" if self.order is Order.TURN else "a request"
        past = health.describe_faults(self.node, self.record.faults) or planned if self.record else ""
        coming = ", ".join(each.words for each in self.upcoming)
        return ", ".join(filter(None, (each.words for each in self.causes))) or past or coming

    @property
    def since(self) -> datetime:
        return min((each.since for each in self.causes), default=self.examined_at)

    @property
    def rank(self) -> int:
        return min((each.rank for each in self.causes if each.since <= self.examined_at), default=1)

    @property
    def is_triggered(self) -> bool:
        return self.selected and any(each.takes_out for each in self.causes)

    @property
    def is_planned(self) -> bool:
        """No breaker counts planned work, and its events are Normal."""
        return self.order is not Order.FAULT or bool(self.upcoming and not (self.causes or self.record))

    @property
    def is_avoided(self) -> bool:
        """Whether new pods should go elsewhere, as it has a `dueAt` or has given notice of a booking."""
        booking, is_out = self.node.booking, self.record and not self.record.is_in_service
        is_due = any(each.lead is not None for each in self.diagnosis.active) or any(
            each.wait.until and not each.booking for each in self.upcoming
        )
        has_given_notice = booking and booking.noticed_at and not booking.is_over(self.examined_at)
        return self.selected and not is_out and bool(is_due or has_given_notice)

    @property
    def look_rules(self) -> PodPolicy:
        """A roll may read the look at a node that awaits its booking, and must see all that holds a turn."""
        is_booked = self.node.booking and not (self.record or self.causes)
        return replace(self.policy.pods, waits_for_all=True) if is_booked else self.policy.pods

    @property
    def urgent(self) -> bool:
        return any(each.urgent for each in self.causes)

    @property
    def is_spaced(self) -> bool:
        """Whether its drain waits for the buffer, and counts for it. A roll has limits of its own."""
        return not self.turn or "drain_buffer" in self.policy.chosen

    @property
    def step(self) -> RepairStep | None:
        return self.causes[0].step if self.causes else None

    @property
    def may_go_down(self) -> bool:
        """Whether a step, a hand-over or a person's reboot may follow its drain."""
        is_repairable = self.order is Order.FAULT and (self.policy.repair_steps or self.policy.hands_over)
        return bool(self.turn or is_repairable)

    @property
    def is_dead(self) -> bool:
        return causes.is_dead(self.node, self.record)

    @property
    def needs_room(self) -> bool:
        """An urgent fault waits for no placeholder: its own pending pods call the autoscaler."""
        return not self.urgent if self.policy.reserve_capacity else self.policy.require_capacity

    @property
    def skip(self) -> str:
        """Why it is neither drained nor given a step."""
        if self.policy.problem:
            return ""  # It waits instead, and keeps its place.
        if self.policy.skip_drain:
            return f"{self.policy.spell('skip_drain')} is set"
        if not self.selected:
            return "the label filter no longer selects the node"
        return min((each.skip for each in self.causes), default="")

    @property
    def keeps_its_pods(self) -> bool:
        return bool(self.turn and not self.turn.spec.drain)

    @property
    def why_no_drain(self) -> str:
        return self.skip or ("its roll has `drain: false`" if self.keeps_its_pods else "")

    @property
    def check(self) -> Verify | None:
        """The check that it must still pass."""
        record, verify = self.record, self.policy.verify
        if not (record and self.turn and self.turn.turn.started and verify):
            return health.check_owed(record, self.policy) if record else None
        has_passed = record.check_result is Ending.SUCCEEDED and record.attempts[-1].source == verify.cron_job
        return None if has_passed or record.is_in_service else verify


def examine(
    whole: Node,
    record: Record | None,
    policy: Policy,
    owner: str,
    selected: bool,
    now: datetime,
    proposed: Turn | None = None,
) -> Case:
    node, coming = upcoming(whole, record, policy, now)
    if record and record.is_booked != (is_booked := not record.is_in_service and node.is_booked_out(now)):
        record = record.replace(is_booked=is_booked)
    record = record and turns.updated(record, node, policy, now)
    policy = turns.without_downtime_triggers(node, record, policy)
    found = health.diagnose(node, record, policy, now)
    if record and not policy.problem:  # Its triggers may have lost their patterns.
        record = _with_faults(record, node, found, policy)
    if record and not policy.problem and record.is_announced != (only := _is_announced(record, policy)):
        record = record.replace(is_announced=only)
    if record:
        record = turns.with_faults(record, node, found.faults, now)
        record = orders.with_its_order(record, node, found, policy, now)
    turn = record.turn if record else proposed
    is_out = record and not record.is_in_service
    has_a_turn = bool(turn or record)  # A canary's soak counts.
    order = record.order if record and is_out else orders.first_order(node, found, has_a_turn, now)
    progress = turns.progress_of(turn, node, record, policy) if turn else None
    every = (
        causes.turn(node, record, progress, now) if progress and order is Order.TURN else None,
        causes.fault(node, record, policy, found, now),
        causes.request(node, now),
    )
    live = sorted(
        filter(None, every), key=lambda each: (each.order is not order, each.since > now, each.rank)
    )
    unhealed = health.why_not_healed(node, record, policy, now) if record else None
    unhealed = (progress.still_asks if progress else None) or unhealed
    inherited = legacy_record(node, found, owner, now) if node.unschedulable and not node.record else None
    booking = node.booking
    changes = (
        booking.until if booking and not is_out and booking.until and booking.until > now else None,
        found.changes_at,
        unhealed.until if unhealed else None,
        progress.fails_at if progress else None,
        *(each.gives_up_at for each in live),
        *(each.at for each in coming),
    )
    until = min(filter(None, changes), default=LATEST)
    # Notice of a booking goes to the pods that its drain will evict.
    booked = causes.request(node, booking.at or LATEST) if booking and not (is_out or turn) else None
    ruling = live or ([booked] if booked else [])
    policy = settings_for(policy, node, ruling, found, progress if order is Order.TURN else None)
    return Case(
        whole,
        record,
        policy,
        selected,
        found,
        order,
        tuple(live),
        unhealed,
        inherited,
        now,
        until,
        progress,
        upcoming=tuple(coming) if selected else (),
    )


def _with_faults(record: Record, node: Node, found: Diagnosis, policy: Policy) -> Record:
    record = health.with_faults(record, node, found.firing, policy)
    if record.check_result is Ending.SUCCEEDED and health.why_still_faulty(node, record, policy):
        record = record.with_attempt(record.attempts[-1].replace(result=Ending.OUTDATED))
    return record


def settings_for(
    policy: Policy, node: Node, live: list[Cause], found: Diagnosis, turn: Progress | None
) -> Policy:
    """Resolves a node's settings: the policy's over the flags', then the causes', and last the turn's.

    A plain fault keeps draino's rules. Of the triggers' own `maxBlockingTime`, the shortest counts.
    """
    pods, given = policy.pods, policy.given
    empties = any(each.empties for each in live) if live else bool(policy.repair_steps)
    if empties and "evict_statefulset_pods" not in policy.chosen:
        pods = replace(pods, evict_statefulset_pods=True)
    if any(each.order is not Order.FAULT for each in live) and not found.faults:
        pods = replace(
            pods,
            gives_own_grace="max_grace_period" not in policy.chosen,
            max_pod_delay=None,
            keeps_a_replica=True,
        )
    if turn:
        pods = replace(pods, max_pod_delay=turn.spec.max_pod_delay, waits_for_all=True)
        spellings = {**policy.spellings, "max_pod_delay": f"roll {turn.turn.roll}'s maxPodDelay"}
        policy = replace(policy, verify=turn.spec.verify or policy.verify, spellings=spellings)
    if node.is_dead or any(each.urgent for each in live):
        pods = replace(pods, max_pod_delay=timedelta())
    if own := [each.max_blocking_time for each in found.active if each.max_blocking_time is not None]:
        usual = [pods.max_blocking_time] if len(own) < len(found.active) else []
        shortest = min(each for each in (*own, *usual) if each is not None)
        pods, given = replace(pods, max_blocking_time=shortest), given | {"max_blocking_time"}
    return policy if pods is policy.pods else replace(policy, pods=pods, given=given)


def _is_announced(record: Record, policy: Policy) -> bool:
    due = {each.type for each in policy.triggers if each.lead is not None}
    others = (each for each in record.faults if each.type not in due)
    return any(each.type in due for each in record.faults) and all(map(turns.is_about_downtime, others))
