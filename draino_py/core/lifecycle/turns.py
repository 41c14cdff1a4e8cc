"""How far one node's turn has come. It follows from the node and its record, without the roll."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import takewhile

from draino_py.core.lifecycle.health import describe_faults
from draino_py.core.lifecycle.waits import CANCEL, Reason, Wait
from draino_py.core.objects.attempts import Ending, Kind
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Order, Phase, Record
from draino_py.core.objects.turn import NO_PATCH, Result, Turn, TurnResult
from draino_py.core.policy.node_roll import TurnSpec, Until
from draino_py.core.policy.repair import RepairStep, Verify
from draino_py.core.policy.settings import Policy
from draino_py.core.policy.triggers import Trigger
from draino_py.core.values.durations import format_duration

BEFORE_DRAIN, AFTER_RETURN = "before-drain", "after-return"
# How long a node may stay down while no step with a timeout of its own is running.
REBOOT_TIMEOUT = timedelta(minutes=30)
STILL_ASKS = Reason("still-asks", "After its turn it still shows its roll's `onlyIf`", CANCEL, routine=True)
NOT_AS_EXPECTED = Reason(
    "not-as-expected", "After its turn it lacks a version of its roll's `expect`", CANCEL, routine=True
)


@dataclass(frozen=True, slots=True)
class Progress:
    turn: Turn
    spec: TurnSpec
    # The steps that have yet to work.
    steps: tuple[RepairStep, ...]
    # Every step has worked, or the awaited reboot has happened.
    has_worked: bool = False
    # It has no step and is drained, so a person or another tool may be working on it.
    is_left_to_others: bool = False
    # It has failed, and no step of its policy has repaired it since.
    is_stuck: bool = False
    still_asks: Wait | None = None
    fails_at: datetime | None = None

    @property
    def may_end(self) -> bool:
        """Whether nothing has happened to the machine yet, so that the turn can simply be called off."""
        return not (self.turn.started or self.is_left_to_others)

    @property
    def is_over(self) -> bool:
        """Whether it will start no further step."""
        return bool(self.has_worked or self.turn.failure or self.turn.cancelled)


def progress_of(turn: Turn, node: Node, record: Record | None, policy: Policy) -> Progress:
    """Without a record, the turn is one that a roll proposes."""
    spec = turn.read()
    all_steps = spec.steps or (policy.repair_steps[:1] if spec.until is Until.REPAIRED else ())
    steps = all_steps[turn.steps_done :]
    if record is None or record.phase is Phase.PREPARING:
        return Progress(turn, spec, steps)
    is_empty = record.phase is Phase.DRAINED and bool(record.handed_over_at or not policy.hands_over)
    is_left_to_others = spec.until is not Until.REPAIRED and not steps and (is_empty or bool(all_steps))
    still_asks = _still_asks(turn, spec, node, record)
    return Progress(
        turn,
        spec,
        steps,
        has_worked=turn.rebooted or bool(spec.until is Until.REPAIRED and turn.steps_done and not steps),
        is_left_to_others=is_left_to_others,
        is_stuck=bool(turn.failure) and not _is_repaired(turn, record),
        still_asks=still_asks,
        fails_at=_fails_at(turn, spec, node, record, still_asks)
        if turn.started or is_left_to_others
        else None,
    )


def after_return_due(turn: Turn, record: Record) -> Verify | None:
    """The first that has not run since the node's return."""
    since = takewhile(lambda each: (each.kind, each.name) == (Kind.GATE, AFTER_RETURN), record.attempts[::-1])
    ended = {each.source for each in since if each.result}
    return next((each for each in turn.after_return if each.cron_job not in ended), None)


def _is_repaired(turn: Turn, record: Record) -> bool:
    step = record.last_step
    has_worked = step and not step.planned and step.result is Ending.SUCCEEDED
    return bool(step and has_worked and turn.failed_at and step.started_at >= turn.failed_at)


def _still_asks(turn: Turn, spec: TurnSpec, node: Node, record: Record) -> Wait | None:
    """The node's detector and its kubelet need time to report what the turn has changed."""
    is_due = (record.running and record.running is record.planned_step) or (
        turn.rebooted and record.worked_at and not (record.check_result or record.is_in_service)
    )
    if not (is_due and spec.until.returns) or turn.cancelled or turn.failure:
        return None
    if shown := tuple(each for each in spec.only_if if node.asks_since([each])):
        return Wait(STILL_ASKS, f"it still has {describe_faults(node, shown)}")
    return Wait(NOT_AS_EXPECTED, f"it {lacks}") if (lacks := node.lacks(spec.expect)) else None


def _fails_at(turn: Turn, spec: TurnSpec, node: Node, record: Record, asks: Wait | None) -> datetime | None:
    if turn.failure or turn.cancelled or record.order is not Order.TURN or not spec.until.returns:
        return None
    if record.running:
        return None
    if node.is_down and (ready := node.condition("Ready")):
        if record.phase is Phase.SETTLING:
            return record.queued_at
        last_attempt = record.attempts[-1].ended_at if record.attempts else None
        return (
            max(filter(None, (ready.since, record.queued_at, record.ended_at, last_attempt))) + REBOOT_TIMEOUT
        )
    return record.worked_at + REBOOT_TIMEOUT if asks and record.worked_at else None


def updated(record: Record, node: Node, policy: Policy, now: datetime) -> Record:
    """The record with the reboot and the failures that the node shows, apart from its faults."""
    if (turn := record.turn) is None or record.phase is Phase.PREPARING:
        return record
    if turn.read().until is Until.REBOOTED and not turn.rebooted:
        if record.phase is not Phase.DRAINED:  # A reboot counts only on an empty node.
            turn = turn.replace(boot_id=None)
        elif turn.boot_id is None:
            turn = turn.replace(boot_id=node.boot_id)
        elif node.boot_id not in ("", turn.boot_id):
            turn, record = turn.replace(started=True, rebooted=True), record.replace(worked_at=now)
    progress, last = progress_of(turn, node, record, policy), record.attempts[-1] if record.attempts else None
    is_awaiting_a_reboot = turn.boot_id is not None and progress.is_left_to_others
    if turn.canary and is_awaiting_a_reboot and not (turn.started or turn.cancelled):
        turn = turn.replace(started=True, had_no_step=True)  # Nobody can tell when another tool patches it.
    elif turn.had_no_step and turn.read().until is not Until.REBOOTED:
        # A later run has taken it over. A person's request still comes before that run's first step.
        if record.planned_step or turn.steps_done or turn.failure:
            turn = turn.replace(had_no_step=False)
        elif node.request:
            turn = turn.replace(started=False, had_no_step=False)
    is_a_failure = (
        last and last.planned and last.has_failed and (last.kind, last.name) != (Kind.GATE, BEFORE_DRAIN)
    )
    if last and is_a_failure and not progress.is_stuck:
        turn = turn.replace(started=True).failed(
            f"{last.title} of its roll has failed: {last.note}", now, last.output
        )
    elif progress.fails_at and now >= progress.fails_at:
        turn = turn.replace(started=True).failed(_why_it_timed_out(progress, node, record), now)
    elif _has_only_checks_left(progress, record) and (lacks := node.lacks(progress.spec.expect)):
        turn = turn.failed(f"after its steps it {lacks}", now)
    is_in_a_step = record.running and record.running is record.planned_step
    if turn.failure or record.order is Order.FAULT or (is_in_a_step and last and last.reboots):
        turn = turn.replace(worked_in=None, checked_as=None)
    elif is_in_a_step:
        turn = turn.replace(checked_as=None)
    elif (
        turn.canary
        and (turn.steps_done or turn.rebooted)
        and progress.spec.until.returns
        and not turn.cancelled
    ):
        turn = _as_a_steady_canary(turn, node, record, now)
    return record if turn == record.turn else record.replace(turn=turn)


def _has_only_checks_left(progress: Progress, record: Record) -> bool:
    is_held = progress.still_asks or progress.turn.failure or progress.turn.cancelled or record.running
    return progress.has_worked and record.order is Order.TURN and not is_held


def _as_a_steady_canary(turn: Turn, node: Node, record: Record, now: datetime) -> Turn:
    """Fails a canary that reboots outside a step, or goes down once it has been ready after one."""
    is_in_its_check = bool(record.running and record.running.kind is Kind.CHECK)
    if turn.worked_in and node.boot_id not in ("", turn.worked_in):
        why = "it is a canary, and it rebooted after a step"
    elif (turn.checked_as or is_in_its_check) and node.lapse_since(turn.checked_as):
        is_back = record.phase is Phase.SETTLING
        why = (
            "it stopped being ready after its return"
            if is_back
            else "it is a canary, and it went down after a step"
        )
    else:
        # A machine that was switched off shows that only later.
        may_be_down = node.is_down or (
            record.planned_step and record.planned_step.fences and not is_in_its_check
        )
        checked_as = turn.checked_as or (None if may_be_down else node.uptime)
        return turn.replace(worked_in=turn.worked_in or node.boot_id, checked_as=checked_as)
    return turn.failed(why, now).replace(worked_in=None, checked_as=None)


def _why_it_timed_out(progress: Progress, node: Node, record: Record) -> str:
    span = format_duration(REBOOT_TIMEOUT)
    if record.phase is Phase.SETTLING:
        return "it stopped being ready after its return"
    if progress.still_asks and not node.is_down:
        return f"{span} after its reboot {progress.still_asks.detail}"
    return f"it went down for its roll, and was not ready again in {span}"


def with_faults(record: Record, node: Node, faults: tuple[Trigger, ...], now: datetime) -> Record:
    """A fault after the first step fails the turn."""
    turn = record.turn
    if not (faults and turn and turn.started) or turn.failure:
        return record
    if record.order is Order.FAULT or record.phase is Phase.PREPARING:
        return record
    why = f"since its roll began work on it, it has had {describe_faults(node, faults)}"
    return record.replace(turn=turn.failed(why, now))


def without_downtime_triggers(node: Node, record: Record | None, policy: Policy) -> Policy:
    """A node that its turn takes down stops being ready, and that is no fault."""
    if not (record and record.turn and record.order is Order.TURN) or record.is_in_service:
        return policy
    is_in_a_step = record.running and record.running is record.planned_step
    progress = progress_of(record.turn, node, record, policy)
    # A cancel does not prove that nobody is working on the machine.
    if not (is_in_a_step or (progress.is_left_to_others and not record.turn.failure)):
        return policy
    return replace(policy, triggers=tuple(each for each in policy.triggers if not is_about_downtime(each)))


def is_about_downtime(trigger: Trigger) -> bool:
    is_its_taint = trigger.type.startswith(
        ("taint:node.kubernetes.io/unreach", "taint:node.kubernetes.io/not-r")
    )
    return trigger.type == "Ready" or trigger.status == "Unknown" or is_its_taint


def is_ended_by_a_cancel(turn: Turn, record: Record | None) -> bool:
    """Whether a cancel is the ordinary end of this turn, so that the node is then done."""
    return turn.read().until is Until.CANCELLED and bool(record and record.phase is Phase.DRAINED)


def result_of(turn: Turn, node: Node, result: Result, note: str, now: datetime) -> TurnResult:
    spec = turn.read()
    checks = filter(None, (spec.verify, spec.prepare, *turn.after_return))
    return TurnResult(
        result,
        turn.revision,
        turn.round,
        turn.stage,
        turn.started_at,
        now,
        turn.before,
        node.versions,
        turn.clock.totals(now),
        note,
        canary=turn.canary,
        soak_seconds=turn.soak_seconds,
        flaws=turn.flaws if turn.canary else None,
        watched=turn.watched,
        repeats=turn.repeats,
        group=turn.group,
        borrowed_from=turn.borrowed_from,
        digest=NO_PATCH if turn.is_unproved and result is Result.DONE else turn.digest,
        checks=tuple(each.cron_job for each in checks) if turn.canary else None,
        steps_done=turn.steps_done,
        rebooted=turn.rebooted,
        is_stateful=turn.is_stateful,
        failed_at=turn.failed_at if turn.failure else None,
        output=turn.output if turn.failure else "",
        uptime=node.uptime if turn.canary is not False and result is Result.DONE else None,
    )
