"""The rules of `why_not_take_out` and `why_not_take_down` that only a roll's turn has."""

from datetime import timedelta

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates.stops import DRAIN_WINDOW, REPAIR_NOT_READY
from draino_py.core.lifecycle.rolls.use import RollUse
from draino_py.core.lifecycle.waits import CANCEL, CHECKING, RAISE_LIMIT, RETRY, Reason, Wait
from draino_py.core.objects.turn import Result
from draino_py.core.policy.node_roll import Until
from draino_py.core.policy.windows import next_open
from draino_py.core.text import plain, some
from draino_py.core.values.times import format_time

EDIT_ROLL = "kubectl edit noderoll ROLL"
ROLL_PAUSED = Reason("roll-paused", "Its roll is paused", EDIT_ROLL, routine=True)
ROLL_STOPPED = Reason(
    "roll-stopped", "A node of its roll has failed", RETRY, "DrainoRollStopped", routine=True
)
ROLL_UNKNOWN = Reason("roll-unknown", "The NodeRolls cannot be read", "kubectl draino doctor", routine=True)
MAX_UNAVAILABLE = Reason(
    "max-unavailable", "Its roll has as many nodes out as it may", CANCEL, "DrainoRollStuck", routine=True
)
ALERT = Reason(
    "alert", "An alert of `waitForAlerts` fires, or Prometheus is silent", EDIT_ROLL, "DrainoRollStuck", True
)
LAST_NODE = Reason("last-node", "No other node could take its pods", CANCEL)
NOT_YET = Reason("not-yet", "Its `beforeDrain` Job has said no, or a person has cancelled its turn", CANCEL)
NO_DRAIN = Reason("skip-drain", "Its roll cannot drain it, as drains are off", RAISE_LIMIT)

# An older answer of Prometheus counts as none.
ALERTS_TRUSTED_FOR = timedelta(seconds=15)
# How long `kubectl draino cancel` keeps a standing roll off a node that goes on asking.
CANCEL_LASTS = timedelta(hours=24)


def roll_is_paused(case: Case, fleet: Fleet) -> Wait | None:
    return _paused(case) if case.is_only_a_turn else None


def roll_is_unknown(case: Case, fleet: Fleet) -> Wait | None:
    return _unknown(fleet) if case.is_only_a_turn else None


def roll_has_stopped(case: Case, fleet: Fleet) -> Wait | None:
    return _has_stopped(case, fleet) if case.is_only_a_turn else None


def its_step_must_wait(case: Case, fleet: Fleet) -> Wait | None:
    """What holds a roll holds up no fault or request, but it still holds the roll's own step."""
    if not (case.progress and case.has_a_step_only_for_its_roll):
        return None
    opens, name = next_open(case.progress.recipe.windows, fleet.now), case.progress.turn.roll
    closed = Wait(DRAIN_WINDOW, f"outside roll {name}'s window until {format_time(opens)}", opens)
    return (
        _unknown(fleet)
        or _paused(case)
        or _has_stopped(case, fleet)
        or (closed if fleet.now < opens else None)
    )


def _paused(case: Case) -> Wait | None:
    roll = case.progress.roll if case.progress else None
    return Wait(ROLL_PAUSED, f"roll {roll.name} has `paused: true`") if roll and roll.paused else None


def _unknown(fleet: Fleet) -> Wait | None:
    """It may have been paused or deleted meanwhile."""
    failure = fleet.state.failures.get("noderolls")
    return Wait(ROLL_UNKNOWN, f"the NodeRolls cannot be read: {failure}") if failure else None


def _has_stopped(case: Case, fleet: Fleet) -> Wait | None:
    """A node whose steps have begun, or that a person has retried, goes on."""
    use, record = fleet.use_of(case), case.record
    if not (use and use.is_stopped) or case.node.name in use.failed:
        return None
    return None if record and record.attempts and not record.is_in_service else stopped(use)


def stopped(use: RollUse) -> Wait:
    (name, why), *others = sorted(use.failures.items())
    more = f" (and at {some([each for each, _ in others], 5)})" if others else ""
    return Wait(ROLL_STOPPED, f"it has stopped at {name}{more}: {why}; `kubectl draino retry {name}` goes on")


def turn_cannot_work(case: Case, fleet: Fleet) -> Wait | None:
    if not case.progress:
        return None
    if case.skip:
        return Wait(NO_DRAIN, case.skip)
    if case.progress.recipe.until is Until.REPAIRED and not case.progress.steps:
        return Wait(REPAIR_NOT_READY, case.causes[0].wait.detail)
    return None


def tried_too_lately(case: Case, fleet: Fleet) -> Wait | None:
    memo = case.node.memos.get(case.progress.turn.roll) if case.progress and not case.record else None
    if not (memo and case.progress and memo.revision == case.progress.turn.revision):
        return None
    due = memo.ended_at + CANCEL_LASTS if memo.result is Result.WITHDRAWN and memo.ended_at else memo.retry_at
    if due and fleet.now < due:
        return Wait(NOT_YET, f"{plain(memo.note, 500)}; it is tried again at {format_time(due)}", due)
    return None


def a_roll_is_at_its_limit(case: Case, fleet: Fleet) -> Wait | None:
    """Also another roll that the node is part of, so that overlapping rolls keep each other's limits."""
    node, own = case.node, fleet.use_of(case)
    for use in fleet.rolls.values() if own and case.progress else ():
        members, unavailable = use.members, use.unavailable - {node.name}
        if use is not own and not (
            node.name in members.counted and members.roll.is_open and use.is_under_way
        ):
            continue
        named = members.stages.get(case.progress.turn.stage) if use is own and case.progress else None
        stage = named or members.stages_for(node)[-1]
        if len(unavailable) >= (allowed := use.allowed(stage)):
            limit = stage.stage.max_unavailable or members.roll.max_unavailable
            whose = "" if use is own else f"roll {members.roll.name}'s "
            out = some(sorted(unavailable), 5)
            detail = f"{whose}maxUnavailable={limit} allows {allowed}, with {out} out or not ready"
            if others := sorted(use.out - use.turns.keys() - {node.name}):
                detail += f"; `kubectl draino cancel {others[0]}` takes it out of the roll"
            return Wait(MAX_UNAVAILABLE, detail)
    return None


def no_other_node(case: Case, fleet: Fleet) -> Wait | None:
    taken_out = fleet.whole.taken_out.groups[None]
    if any(name != case.node.name and name not in taken_out for name in fleet.index.serving):
        return None
    return Wait(LAST_NODE, "no other node is ready and schedulable, so its pods would have nowhere to go")


def an_alert_fires(case: Case, fleet: Fleet) -> Wait | None:
    """Asked only before a turn, so that no alert that the turn causes can hold it."""
    use, alerts = fleet.use_of(case), fleet.state.alerts
    if not (use and (matchers := use.members.roll.wait_for_alerts)):
        return None
    if alerts and alerts.failure:
        return Wait(ALERT, f"Prometheus gives no answer: {alerts.failure}")
    matching = (
        each
        for each in (alerts.firing if alerts else ())
        for wanted in matchers
        if wanted.items() <= each.items()
    )
    if names := sorted({plain(each.get("alertname", "?"), 100) for each in matching}):
        return Wait(ALERT, f"waitForAlerts matches {some(names, 5)}")
    if not alerts or alerts.asked_at < max(use.members.last_ended, fleet.now - ALERTS_TRUSTED_FOR):
        return Wait(CHECKING, "Prometheus is being asked for alerts")
    return None
