"""How far one node's turn has come. It follows from the node, its record, and its roll if there is one."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from draino_py.core.lifecycle.health import describe_faults
from draino_py.core.lifecycle.ladder import Work, has_done, has_rebooted
from draino_py.core.lifecycle.rolls.members import group_of
from draino_py.core.lifecycle.waits import CANCEL, Reason, Wait
from draino_py.core.objects.attempts import Ending, Kind, RepairAttempt
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Phase, Record
from draino_py.core.objects.turn import Turn
from draino_py.core.policy.node_roll import THE_REST, Recipe, Roll, RollStage, Until
from draino_py.core.policy.repair import RepairStep
from draino_py.core.policy.settings import Policy
from draino_py.core.policy.triggers import Trigger
from draino_py.core.text import plain
from draino_py.core.values.durations import format_duration
from draino_py.core.values.times import EARLIEST

# Under `until: Rebooted` no step has a timeout that would tell when a node has failed to come back.
REBOOT_PATIENCE = timedelta(minutes=30)
STILL_ASKS = Reason("still-asks", "After its turn it still shows its roll's `onlyIf`", CANCEL, routine=True)


@dataclass(frozen=True, slots=True)
class Progress:
    turn: Turn
    recipe: Recipe
    # None once the roll is deleted or cannot be used. It may be at a later revision.
    roll: Roll | None
    # The steps that have yet to work.
    steps: tuple[RepairStep, ...]
    # A step has begun, or the awaited reboot has happened; and all of that is over.
    has_touched: bool = False
    has_worked: bool = False
    # It is cancelled, or no longer needed.
    is_dropped: bool = False
    failure: str = ""
    still_asks: Wait | None = None
    gives_up_at: datetime | None = None

    @property
    def is_superseded(self) -> bool:
        """Whether its roll has moved on to another revision."""
        return bool(self.roll and self.roll.is_open and self.roll.revision != self.turn.revision)


def new_turn(node: Node, roll: Roll, stage: RollStage, now: datetime) -> Turn:
    where = roll.name, roll.revision, roll.since or now, stage.name
    return Turn(*where, now, dict(stage.recipe), roll.by, node.versions, group_of(node, stage))


def stage_of(turn: Turn, roll: Roll) -> RollStage:
    stages = {each.name: each for each in roll.stages}
    return stages.get(turn.stage) or stages[THE_REST]


def with_turn_news(record: Record, node: Node, roll: Roll | None, now: datetime) -> Record:
    """An edit of the roll applies to a turn under way, apart from the steps once those have begun."""
    if (turn := record.turn) is None:
        return record
    has_touched = _has_touched(node, record, turn)
    if roll and roll.is_open and (roll.revision == turn.revision or not has_touched):
        stage = stage_of(turn, roll)
        is_settled = record.planned_step or _has_rebooted(node, turn) or not _begins_alike(turn, stage)
        kept = ("until", "steps") if is_settled else ()
        recipe = {key: each for key, each in stage.recipe.items() if key not in kept}
        recipe |= {key: turn.recipe[key] for key in kept if key in turn.recipe}
        turn = turn.replace(revision=roll.revision, round=roll.since, recipe=recipe)
    if not has_touched:
        awaits_a_reboot = turn.recipe["until"] == Until.REBOOTED and record.phase is Phase.DRAINED
        boot_id = (node.boot_id if turn.boot_id is None else turn.boot_id) if awaits_a_reboot else None
        turn = turn.replace(known_faults=len(record.faults), boot_id=boot_id)
    if _has_rebooted(node, turn) and not record.worked_at:
        record = record.replace(worked_at=now)
    return record if turn == record.turn else record.replace(turn=turn)


def _begins_alike(turn: Turn, stage: RollStage) -> bool:
    """Or the count of the steps that have worked would skip others."""
    if not (done := turn.steps_done) or turn.recipe == stage.recipe:
        return True
    old, new = turn.read(), turn.replace(recipe=dict(stage.recipe)).read()
    return (old.until, old.steps[:done]) == (new.until, new.steps[:done])


def without_downtime_triggers(node: Node, record: Record | None, policy: Policy) -> Policy:
    """A node that its roll takes down stops being ready, and that is no fault."""
    if not (record and record.turn) or (record.last_step and not record.planned_step):
        return policy
    is_left_to_others = record.turn.recipe["until"] != Until.REPAIRED and record.phase is Phase.DRAINED
    if not ((record.running and record.running is record.planned_step) or (is_left_to_others and node.turn)):
        return policy
    return replace(policy, triggers=tuple(each for each in policy.triggers if not _is_about_downtime(each)))


def _is_about_downtime(trigger: Trigger) -> bool:
    is_its_taint = trigger.type.startswith(
        ("taint:node.kubernetes.io/unreach", "taint:node.kubernetes.io/not-r")
    )
    return trigger.type == "Ready" or trigger.status == "Unknown" or is_its_taint


def offered(turn: Turn, roll: Roll, policy: Policy) -> Progress:
    """Of a turn that the node does not have yet."""
    recipe = turn.read()
    return Progress(turn, recipe, roll, _steps(recipe, policy))


def progress_of(
    node: Node, record: Record, policy: Policy, roll: Roll | None, faults: tuple[Trigger, ...], now: datetime
) -> Progress | None:
    if (turn := record.turn) is None:
        return None
    recipe, has_touched = turn.read(), _has_touched(node, record, turn)
    steps = _steps(recipe, policy)[turn.steps_done :]
    has_worked = _has_rebooted(node, turn) or bool(
        recipe.until is Until.REPAIRED and turn.steps_done and not steps
    )
    asks = node.asks_since(recipe.only_if) is not None
    is_dropped = node.turn is None or bool(
        not has_touched
        and ((recipe.only_if and not asks) or (roll is None and not (record.started_at or node.old_roll)))
    )
    # Its detector needs time to see that the node has had what it asked for.
    is_due_to_stop = (record.running and record.running is record.planned_step) or (
        _has_rebooted(node, turn) and not (record.attempts or record.is_in_service)
    )
    still_asks = None
    if asks and is_due_to_stop and recipe.until.returns and not is_dropped:
        shown = describe_faults(node, tuple(each for each in recipe.only_if if node.asks_since([each])))
        still_asks = Wait(STILL_ASKS, f"it still has {shown}")
    failure = _failure(node, record, turn, faults if has_worked else ()) if has_touched else ""
    gives_up_at, why = _patience(node, record, still_asks) if turn.boot_id is not None else (None, "")
    if gives_up_at and now >= gives_up_at and not is_dropped:
        failure = failure or why
    return Progress(
        turn,
        recipe,
        roll,
        steps,
        has_touched,
        has_worked,
        is_dropped,
        plain(failure, 500),
        still_asks,
        gives_up_at if gives_up_at and now < gives_up_at else None,
    )


def _steps(recipe: Recipe, policy: Policy) -> tuple[RepairStep, ...]:
    return recipe.steps or (policy.repair_steps[:1] if recipe.until is Until.REPAIRED else ())


def _has_rebooted(node: Node, turn: Turn) -> bool:
    return turn.boot_id is not None and node.boot_id not in ("", turn.boot_id)


def _has_touched(node: Node, record: Record, turn: Turn) -> bool:
    return bool(turn.steps_done or record.planned_step or _has_rebooted(node, turn))


def _failure(node: Node, record: Record, turn: Turn, lasting: tuple[Trigger, ...]) -> str:
    """No other step is tried, even after a cancel: one that replaces nodes would let a bad patch go on."""
    last, step = record.attempts[-1] if record.attempts else None, record.last_step
    if last and last.has_failed and _fails_the_turn(last, node, record):
        return f"{last.title} of its roll has failed: {last.note}"
    if step and not step.planned and step.started_at > (turn.returned_at or EARLIEST):
        return ""  # A fault's own repair has begun, and decides until the node returns.
    if faults := record.faults[turn.known_faults :] + (lasting if record.planned_step else ()):
        return f"since its roll began work on it, it has had {describe_faults(node, faults)}"
    return ""


def _fails_the_turn(failed: RepairAttempt, node: Node, record: Record) -> bool:
    if failed.kind is Kind.STEP:
        return failed.planned
    # After a cancel, a check belongs to the policy's ladder if that has begun or a person has retried.
    is_the_ladders = not record.planned_step and any(
        each.kind in (Kind.STEP, Kind.RETRY) for each in record.attempts
    )
    return node.turn is not None or (failed.kind is Kind.CHECK and not is_the_ladders)


def _patience(node: Node, record: Record, still_asks: Wait | None) -> tuple[datetime | None, str]:
    span = format_duration(REBOOT_PATIENCE)
    if (ready := node.condition("Ready")) and node.is_down and not record.is_in_service:
        since = max(ready.since, record.ended_at or record.queued_at, record.queued_at)
        return since + REBOOT_PATIENCE, f"it went down for its roll, and was not ready again in {span}"
    if still_asks and record.worked_at:
        return record.worked_at + REBOOT_PATIENCE, f"{span} after its reboot {still_asks.detail}"
    return None, ""


def after_its_step(
    node: Node, record: Record, attempt: RepairAttempt, work: Work, progress: Progress | None
) -> Record:
    """The record with an attempt that has ended."""
    record, turn = record.with_attempt(attempt), record.turn
    if not (turn and progress and attempt.kind is Kind.STEP and attempt.result is Ending.SUCCEEDED):
        return record
    # A fault's step serves the roll too, unless it is from before this revision.
    is_wanted = progress.steps and attempt.started_at >= turn.round
    if attempt.planned or (is_wanted and has_done(progress.steps[0], attempt, work, node)):
        turn = turn.replace(steps_done=turn.steps_done + 1)
    return record.replace(turn=turn if attempt.planned else turn.replace(known_faults=len(record.faults)))


def retried(node: Node, record: Record, progress: Progress, now: datetime) -> Turn:
    """A new revision begins again. Otherwise no reboot is repeated, even one that came too late."""
    turn, step = progress.turn, record.planned_step
    if progress.is_superseded and progress.roll and node.turn:
        turn = new_turn(node, progress.roll, stage_of(turn, progress.roll), now).replace(
            before=turn.before, workloads=turn.workloads, clock=turn.clock
        )
    elif step and step.result is not Ending.SUCCEEDED and step.reboots and has_rebooted(node, step):
        turn = turn.replace(steps_done=turn.steps_done + 1)
    return turn.replace(known_faults=len(record.faults))
