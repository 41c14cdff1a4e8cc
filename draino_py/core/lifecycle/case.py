"""All that follows from one node alone. It holds until the node or its policy changes, or a time comes."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from draino_py.core.lifecycle import causes, health
from draino_py.core.lifecycle.adoption import legacy_record
from draino_py.core.lifecycle.causes import Cause
from draino_py.core.lifecycle.health import Diagnosis
from draino_py.core.lifecycle.rolls.progress import (
    Progress,
    offered,
    progress_of,
    with_turn_news,
    without_downtime_triggers,
)
from draino_py.core.lifecycle.waits import Wait
from draino_py.core.objects.attempts import Ending
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Phase, Record
from draino_py.core.objects.turn import Turn
from draino_py.core.policy.node_roll import Roll
from draino_py.core.policy.repair import RepairStep, Verify
from draino_py.core.policy.settings import Policy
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
    # The first is the one that decides what comes after the drain.
    causes: tuple[Cause, ...]
    # Why a node with a record is not yet healthy, whatever else keeps it out.
    unhealed: Wait | None
    # What planetlabs/draino's marks on it say.
    inherited: Record | None
    examined_at: datetime
    until: datetime
    # Of its turn in a roll, or of the one that it is being offered.
    progress: Progress | None = None

    @property
    def is_only_a_turn(self) -> bool:
        """A roll's own pause and windows must not hold up a fault or a request."""
        return self.progress is not None and not (self.diagnosis.faults or self.node.request)

    @property
    def has_a_step_only_for_its_roll(self) -> bool:
        """It has a fault or a request too, but neither calls for the step that comes next."""
        is_the_rolls = self.step and self.is_planned and not self.is_only_a_turn
        return bool(is_the_rolls) and all(each.step != self.step for each in self.causes[1:])

    @property
    def turn_failure(self) -> str:
        """Why its turn can go on only after a person has acted."""
        record = self.record
        if not (record and self.progress and self.node.turn):
            return ""
        has_failed = record.phase is Phase.FAILED and self.causes and not self.retries_its_drain
        return (
            record.quarantine
            or self.progress.failure
            or (record.note or "its drain failed" if has_failed else "")
        )

    @property
    def retries_its_drain(self) -> bool:
        """Whether a failed drain is queued again by itself."""
        failures = self.record.failures if self.record else 0
        return failures <= self.policy.drain_retries or self.node.is_switched_on(RETRY_ANNOTATION)

    @property
    def words(self) -> str:
        planned = f"the roll {self.progress.turn.roll}" if self.progress else "a request"
        past = health.describe_faults(self.node, self.record.faults) or planned if self.record else ""
        return ", ".join(filter(None, (each.words for each in self.causes))) or past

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
        return self.causes[0].is_planned if self.causes else bool(self.record and not self.record.faults)

    @property
    def urgent(self) -> bool:
        return any(each.urgent for each in self.causes)

    @property
    def step(self) -> RepairStep | None:
        return self.causes[0].step if self.causes else None

    @property
    def is_dead(self) -> bool:
        return causes.is_dead(self.node, self.record)

    @property
    def needs_room(self) -> bool:
        """An urgent fault waits for no placeholder: its own pending pods call the autoscaler."""
        return not self.urgent if self.policy.reserve_capacity else self.policy.require_capacity

    @property
    def skip(self) -> str:
        """Why it is not drained."""
        if self.policy.problem:
            return ""  # It waits instead, and keeps its place.
        if self.policy.skip_drain:
            return f"{self.policy.spell('skip_drain')} is set"
        if not self.selected:
            return "the label filter no longer selects the node"
        return min((each.skip for each in self.causes), default="")

    @property
    def check(self) -> Verify | None:
        """The check that it must still pass. A mere request needs none."""
        record = self.record
        if not record or record.is_in_service or record.check_result is Ending.SUCCEEDED:
            return None
        was_rolled = self.progress and self.progress.has_touched
        if not (was_rolled or record.last_step or record.check or (record.cordoned_by and record.faults)):
            return None
        # A step is owed its check, even if its policy is gone.
        owed = record.check.verify if record.check and record.policy != self.policy.name else None
        return self.policy.verify or owed


def examine(
    node: Node,
    record: Record | None,
    policy: Policy,
    owner: str,
    selected: bool,
    now: datetime,
    roll: Roll | None = None,
    offer: Turn | None = None,
) -> Case:
    """`roll` is that of the record's turn, or of the offer."""
    policy = without_downtime_triggers(node, record and with_turn_news(record, node, roll, now), policy)
    found = health.diagnose(node, record, policy, now)
    if record and not policy.problem:  # Its triggers may have lost their patterns.
        record = _with_news(health.with_faults(record, node, found.firing, policy), node, policy)
    progress = offered(offer, roll, policy) if offer and roll else None
    if record:
        record = with_turn_news(record, node, roll, now)
        progress = progress_of(node, record, policy, roll, found.faults, now)
    turn = causes.turn(node, record, progress, found) if progress else None
    every = (turn, causes.fault(node, record, policy, found, now), causes.request(node, now))
    live = [each for each in every if each]
    # One that has something to do with the drained node leads, and a turn's step then serves a fault too.
    working = [each for each in live if each.step or each.quarantine]
    ordered = working + sorted(
        (each for each in live if each not in working), key=lambda each: (each.since > now, each.rank)
    )
    unhealed = health.why_not_healed(node, record, policy, now) if record else None
    unhealed = (progress.still_asks if progress else None) or unhealed
    inherited = legacy_record(node, found, owner, now) if node.unschedulable and not node.record else None
    changes = (
        found.changes_at,
        unhealed.until if unhealed else None,
        progress.gives_up_at if progress else None,
        *(each.gives_up_at for each in ordered),
    )
    until = min(filter(None, changes), default=LATEST)
    policy = _for_its_causes(policy, ordered, found, node.is_dead)
    case = Case(
        node, record, policy, selected, found, tuple(ordered), unhealed, inherited, now, until, progress
    )
    return replace(case, policy=_for_its_turn(case, progress)) if progress else case


def _with_news(record: Record, node: Node, policy: Policy) -> Record:
    if record.check_result is Ending.SUCCEEDED and health.why_still_faulty(node, record, policy):
        record = record.with_attempt(record.attempts[-1].replace(result=Ending.OUTDATED))
    return record


def _for_its_causes(policy: Policy, live: list[Cause], found: Diagnosis, is_dead: bool) -> Policy:
    """A plain fault keeps draino's rules. Of the triggers' own `maxBlockingTime`, the shortest counts."""
    pods, given = policy.pods, policy.given
    empties = any(each.empties for each in live) if live else bool(policy.repair_steps)
    if empties and "evict_statefulset_pods" not in policy.chosen:
        pods = replace(pods, evict_statefulset_pods=True)
    if any(each.is_planned for each in live) and not found.faults:
        pods = replace(pods, gives_own_grace="max_grace_period" not in policy.chosen, max_pod_delay=None)
    if is_dead or any(each.urgent for each in live):
        pods = replace(pods, max_pod_delay=timedelta())
    if own := [each.max_blocking_time for each in found.active if each.max_blocking_time is not None]:
        usual = [pods.max_blocking_time] if len(own) < len(found.active) else []
        shortest = min(each for each in (*own, *usual) if each is not None)
        pods, given = replace(pods, max_blocking_time=shortest), given | {"max_blocking_time"}
    return policy if pods is policy.pods else replace(policy, pods=pods, given=given)


def _for_its_turn(case: Case, progress: Progress) -> Policy:
    policy, recipe, name = case.policy, progress.recipe, progress.turn.roll
    if recipe.verify:
        policy = replace(policy, verify=recipe.verify)
    if progress.roll and progress.roll.repair_problem and not case.diagnosis.faults:
        policy = replace(policy, repair_problem=progress.roll.repair_problem)
    if not case.is_only_a_turn:
        return policy
    delay = timedelta() if case.node.is_dead else recipe.max_pod_delay
    spellings = {"max_pod_delay": f"roll {name}'s maxPodDelay"}
    return replace(
        policy,
        drain_windows=recipe.windows or policy.drain_windows,
        pods=replace(policy.pods, max_pod_delay=delay, waits_for_all=True),
        spellings={**policy.spellings, **spellings}
        | ({"drain_windows": f"roll {name}'s window"} if recipe.windows else {}),
    )
