"""The rules that only a turn has, and when a turn ends before its first step."""

from collections.abc import Container

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.causes import ROLL
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import pods, stops
from draino_py.core.lifecycle.health import NOT_READY
from draino_py.core.lifecycle.node_index import NodeIndex
from draino_py.core.lifecycle.permits import ROLL_UNKNOWN
from draino_py.core.lifecycle.waits import (
    CANCEL,
    CHECKING,
    DRAIN_FAILED,
    RAISE_LIMIT,
    Reason,
    Wait,
    unchecked,
)
from draino_py.core.objects.attempts import Kind
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Order, Phase
from draino_py.core.objects.turn import Turn
from draino_py.core.policy.node_roll import Until
from draino_py.core.text import some
from draino_py.core.values.keys import OS_LABEL

HALTED = Reason("roll-halted", "It is cordoned in its turn, and its roll does not let it go on", CANCEL)
SUCCESSOR_STARTS = Reason(
    "successor-starts", "The new node in a canary's place is still starting", routine=True
)
LAST_NODE = Reason("last-node", "No other node could take its pods", CANCEL)
NOT_YET = Reason("not-yet", "Its last turn ended before its first step, and it is tried again later", CANCEL)
NO_DRAIN = Reason("skip-drain", "Its roll cannot drain it, as drains are off", RAISE_LIMIT)
CHOOSING = Wait(CHECKING, "the pods of its roll's next nodes are being counted")
UNTRIED = Wait(ROLL, "its next step has changed, and a canary must try it first")


def roll_says_no(case: Case, fleet: Fleet) -> Wait | None:
    if not case.turn:
        return None
    turn, spec, permit = case.turn.turn, case.turn.spec, fleet.permit(case.turn.turn)
    wait = permit.no or permit.too_new(case.node, spec)
    wait = wait or (UNTRIED if turn.untried else stops.outside_the_windows(case, fleet))
    if turn.started:
        is_halted = wait and wait.reason is not CHECKING and case.record and not case.record.is_in_service
        return (
            Wait(HALTED, f"its turn has begun, but {wait.detail}", wait.until) if wait and is_halted else wait
        )
    if not wait and turn.digest != permit.digest(case.node, turn):
        return Wait(ROLL, f"the steps of roll {turn.roll} have changed")
    if not wait and spec.only_if and not case.node.asks_since(spec.only_if):
        return Wait(ROLL, f"it no longer shows the onlyIf of roll {turn.roll}")
    return wait or (permit.out_of_order(case) if case.record and case.turn.may_end else None)


def why_not_prepare(case: Case, fleet: Fleet, turn: Turn) -> Wait | None:
    """It disturbs nothing, so it needs no window, no slot and no quorum."""
    rules = (*stops.STOPS, stops.repair_not_ready, stops.too_many_unhealthy)
    return stops.first_wait(rules, case, fleet) or fleet.permit(turn).no


def roll_is_at_its_limit(case: Case, fleet: Fleet) -> Wait | None:
    return fleet.permit(case.turn.turn).limit(case) if case.turn else None


def would_outlast_the_window(case: Case, fleet: Fleet) -> Wait | None:
    return fleet.permit(case.turn.turn).too_late(case) if case.turn and not case.record else None


def roll_is_choosing(case: Case, fleet: Fleet) -> Wait | None:
    return CHOOSING if case.turn and not case.record and fleet.permit(case.turn.turn).is_choosing() else None


def an_alert_fires(case: Case, fleet: Fleet) -> Wait | None:
    return fleet.permit(case.turn.turn).alert if case.turn else None


def an_alert_fires_after_a_delay(case: Case, fleet: Fleet) -> Wait | None:
    """Alerts are asked again only after a wait for pods, so that no alert that the turn causes holds it."""
    return an_alert_fires(case, fleet) if case.delay and case.turn and case.turn.may_end else None


def not_in_its_run(case: Case, fleet: Fleet) -> Wait | None:
    if case.turn and case.node.uid not in fleet.permit(case.turn.turn).recorded:
        return Wait(CHECKING, "its turn is being stored in its NodeRollRun")
    return None


def stepless_and_not_in_its_run(case: Case, fleet: Fleet) -> Wait | None:
    """With no step of ours to come, the drain is the last thing that can wait for the run."""
    return None if case.step else not_in_its_run(case, fleet)


def may_be_broken(case: Case, fleet: Fleet) -> Wait | None:
    """A fault that began before a step must not be blamed on the step."""
    if not case.turn:
        return None
    if case.node.is_down and not case.turn.turn.started:
        return Wait(NOT_READY, "its first step waits until it is ready")
    return next((each.wait for each in case.causes if each.order is Order.FAULT), None)


def asked_for_first(case: Case, fleet: Fleet) -> Wait | None:
    """A first step that is on the record gives way to a request, until its pod has started."""
    if not case.turn or case.turn.turn.started:
        return None
    return next((each.wait for each in case.causes if each.order is Order.REQUEST), None)


def turn_cannot_work(case: Case, fleet: Fleet) -> Wait | None:
    if not case.turn:
        return None
    if case.skip:
        return Wait(NO_DRAIN, case.skip)
    if case.turn.spec.until is Until.REPAIRED and not (case.turn.steps or case.turn.turn.steps_done):
        return Wait(stops.REPAIR_NOT_READY, case.causes[0].wait.detail)
    return None


def no_other_node(case: Case, fleet: Fleet) -> Wait | None:
    if has_an_equal(case.node, fleet.index, fleet.whole.taken_out.groups[None]):
        return None
    why = "no other node is ready, schedulable and untainted, so its pods would have nowhere to go"
    return Wait(LAST_NODE, why)


def has_an_equal(node: Node, index: NodeIndex, taken_out: Container[str] = ()) -> bool:
    """A node with a further taint, such as the control plane's, or another OS cannot take its pods."""
    own, system = node.barring_taints, node.labels.get(OS_LABEL)
    others = (index.nodes[name] for name in index.serving if name != node.name and name not in taken_out)
    return any(each.labels.get(OS_LABEL) == system and each.barring_taints <= own for each in others)


def replicas_unknown(case: Case, fleet: Fleet) -> Wait | None:
    look = fleet.state.look(case.node.name)
    if not (case.turn and case.turn.spec.wait_for_workloads and look and look.workloads):
        return None
    if isinstance(counted := fleet.state.counted(case.node.name), tuple):
        return None
    return unchecked(counted or "", "its workloads", "the replicas of its workloads are being counted")


def may_run_empty(case: Case, fleet: Fleet) -> bool:
    """Whether the node may be cordoned only to wait for its pods. A slot must stay free for a fault."""
    hold = pods.hold_on(case, fleet)
    if not (case.turn and hold and hold.needs_a_cordon):
        return False
    for scope in fleet.scopes(case.node):
        own = case.node not in scope.taken_out
        if any(each.used + own >= each.allowed for each in scope.cordon_limits(scope.taken_out, case.node)):
            return False
    return not fleet.permit(case.turn.turn).is_slot_wanted(case)


def before_drain_said_no(case: Case, fleet: Fleet) -> Wait | None:
    last = case.record.attempts[-1] if case.record and case.record.attempts else None
    if last and last.kind is Kind.GATE and last.has_failed:
        return Wait(NOT_YET, f"beforeDrain says not yet: {last.note}")
    return None


def drain_got_stuck(case: Case, fleet: Fleet) -> Wait | None:
    record = case.record
    if record and record.phase is Phase.FAILED:
        return Wait(DRAIN_FAILED, f"its drain failed: {record.note}")
    needs_it_empty = case.step or case.policy.hands_over
    if record and record.phase is Phase.DRAINED and record.outcome and record.outcome.left and needs_it_empty:
        left = [f"{each.pod}: {each.reason}" for each in record.outcome.left]
        return Wait(DRAIN_FAILED, f"its roll needs it empty, and its drain left {some(left, 3)}")
    return None


def pods_hold_it(case: Case, fleet: Fleet) -> Wait | None:
    if not (case.record and case.record.phase is Phase.SCHEDULED):
        return None
    if wait := pods.pods_would_stay(case, fleet):
        return wait
    if wait := pods.pods_are_not_ready_to_go(case, fleet):
        return None if may_run_empty(case, fleet) else wait
    return None if pods.hold_on(case, fleet) else an_alert_fires_after_a_delay(case, fleet)


def why_turn_ends(case: Case, fleet: Fleet) -> Wait | None:
    """Why a turn that has not touched its machine gives up its slot. What passes by itself is waited out."""
    if not (case.turn and case.turn.may_end):
        return None
    waits = (rule(case, fleet) for rule in ENDS_A_TURN)
    passing = (CHECKING, ROLL_UNKNOWN, SUCCESSOR_STARTS)
    return next((each for each in waits if each and each.reason not in passing), None)


ENDS_A_TURN = (
    drain_got_stuck,
    before_drain_said_no,
    roll_says_no,
    stops.paused,
    turn_cannot_work,
    stops.opted_out,
    stops.step_cannot_run,
    pods_hold_it,
)
