"""The gate before a machine goes down: every repair step, and the hand-over. `case.step` tells them apart."""

from draino_py.core.lifecycle.breaker import UID_LENGTH
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import pods, quorum, stops, turns
from draino_py.core.lifecycle.gates.stops import Rule
from draino_py.core.lifecycle.waits import CHECK_FAILED, CHECKING, DELETE, Reason, Wait, unchecked
from draino_py.core.objects.outcome import Leftovers
from draino_py.core.objects.record import Order
from draino_py.core.text import some
from draino_py.core.values.durations import format_duration

RESUME = "kubectl draino resume --repairs"
MAX_REPAIRED = Reason("max-repaired", "The repair breaker is open", RESUME, "DrainoRepairBreakerOpen")
UNREACHABLE = Reason(
    "unreachable", "Nothing can run on the node, or confirm that it is empty", DELETE, routine=True
)
PODS_LEFT = Reason(
    "pods-left",
    "A workload pod is still there",
    "kubectl draino retry NODE",
    "DrainoPodsLeftOnDrainedNode",
    True,
)
VOLUMES = Reason("volumes", "A volume is still attached", routine=True)
# While a node waits for one of these, its pods and volumes must be watched.
EMPTYING = (CHECK_FAILED, CHECKING, PODS_LEFT, VOLUMES)


def why_not_take_down(case: Case, fleet: Fleet) -> Wait | None:
    return stops.first_wait(RULES, case, fleet)


def booked_out(case: Case, fleet: Fleet) -> Wait | None:
    """Someone may have their hands in the machine from the booked time on, whoever has the node."""
    if not case.node.is_booked_out(fleet.now):
        return None
    return next((each.wait for each in case.causes if each.order is Order.REQUEST), None)


def too_many_repaired(case: Case, fleet: Fleet) -> Wait | None:
    """A node whose repair has begun may go on."""
    if case.is_planned or (case.record and case.record.repair_began):
        return None
    for scope in fleet.scopes(case.node):
        limit = scope.repair_limit()
        if limit and scope.is_breaker_open and case.node.uid[:UID_LENGTH] not in scope.repaired:
            span = format_duration(scope.limits.max_repaired_within)
            cause = (
                f"faults sent too many nodes into repair within {span} ({limit.flag} allows {limit.allowed})"
            )
            return Wait(
                MAX_REPAIRED,
                f"the repair breaker is open, as {cause}; check the detector, and run `{RESUME}`",
            )
    return None


def unreachable(case: Case, fleet: Fleet) -> Wait | None:
    if not case.is_dead or (case.step and not case.step.on_node):
        return None
    what = f"{_title(case)} runs on the node, and" if case.step else _title(case)
    return Wait(UNREACHABLE, f"{what} waits until the node is reachable", case.causes[0].gives_up_at)


def not_empty(case: Case, fleet: Fleet) -> Wait | None:
    """A dead node's pods cannot go until a step has fenced it."""
    if case.keeps_its_pods:  # The look is for its system pods.
        return pods.pods_unknown(case, fleet)
    return None if case.is_dead else why_not_empty(fleet.entry(case.node).leftovers, _title(case))


def why_not_empty(leftovers: Leftovers | None, what: str) -> Wait | None:
    leftovers = leftovers or Leftovers()
    if leftovers.ready:
        return None
    if leftovers.pods:
        return Wait(PODS_LEFT, f"{what} waits for {some(sorted(leftovers.pods))} to go")
    if leftovers.volumes and not leftovers.failure:
        return Wait(VOLUMES, f"{what} waits for {some(leftovers.volumes)} to be detached", leftovers.until)
    return unchecked(leftovers.failure, what, f"{what} waits for a check of its pods and volumes")


def _title(case: Case) -> str:
    return f"the step {case.step.name}" if case.step else "the hand-over"


RULES: tuple[Rule, ...] = (
    *stops.STOPS,
    booked_out,
    turns.roll_says_no,
    turns.may_be_broken,
    turns.asked_for_first,
    stops.not_triggered_yet,
    stops.too_many_unhealthy,
    stops.opted_out,
    stops.step_cannot_run,
    too_many_repaired,
    unreachable,
    quorum.needs_it,
    stops.outside_the_windows,
    stops.an_earlier_job_is_left,
    turns.not_in_its_run,
    quorum.size_not_noted,
    # Last, as a look at the node's pods is costly and soon out of date.
    not_empty,
)
