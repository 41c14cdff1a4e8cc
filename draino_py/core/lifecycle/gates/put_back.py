"""The gate before a node returns to service."""

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import stops, system_pods, take_down
from draino_py.core.lifecycle.gates.stops import Rule
from draino_py.core.lifecycle.ladder import has_rebooted, wanted_work
from draino_py.core.lifecycle.waits import DELETE, EXPLAIN, Reason, Wait, unchecked
from draino_py.core.objects.attempts import RepairAttempt
from draino_py.core.objects.record import Order
from draino_py.core.values.times import format_time

REPAIR = Reason("step", "A step or a check is due or under way", EXPLAIN, routine=True)
IN_VAIN = Reason("not-cleared", "Its step has run, and its fault is still there", routine=True)
FENCED = Reason(
    "fenced", "It keeps the out-of-service taint until it is ready and empty", DELETE, routine=True
)
REMEDIATING = Reason(
    "remediator-overdue", "A remediator is still at work after its timeout", "kubectl delete KIND NODE"
)
SKIP_UNCORDON = Reason("skip-uncordon", "`--skip-uncordon` leaves it to a person", "kubectl uncordon NODE")
# Not an obstacle: the handler starts the check.
CHECK_IS_DUE = Wait(REPAIR, "its check is due")


def why_not_return(case: Case, fleet: Fleet) -> Wait | None:
    return stops.first_wait(RULES, case, fleet)


def why_not_call_off(case: Case, fleet: Fleet) -> Wait | None:
    """The same gate for a turn that ends before its first step. It has nothing to check."""
    rules = (not_settled, stops.an_earlier_job_is_left, stops.being_removed, stops.held_by_hand)
    return stops.first_wait(rules, case, fleet)


def has_a_cause(case: Case, fleet: Fleet) -> Wait | None:
    return case.causes[0].wait if case.causes else None


def not_settled(case: Case, fleet: Fleet) -> Wait | None:
    return case.unhealed


def still_fenced(case: Case, fleet: Fleet) -> Wait | None:
    if not (case.record and case.record.fenced):
        return None
    if not case.node.has_status("Ready", "True"):
        return Wait(FENCED, "it keeps the out-of-service taint until it is ready")
    return take_down.why_not_empty(fleet.entry(case.node).leftovers, "lifting the fence")


def still_at_work(case: Case, fleet: Fleet) -> Wait | None:
    """Don't uncordon while a remediator is at work."""
    for attempt in wanted_work(case.record.without_running()) if case.record else ():
        if (work := fleet.work(case.node, attempt)).exists is None:
            return unchecked(
                work.message, "its remediator", f"the remediator of {attempt.title} is being asked"
            )
        if work.is_processing:
            detail = f"it has healed, but the remediator of {attempt.title} still says Processing=True"
            return Wait(REMEDIATING, detail)
    return None


def under_way(case: Case, attempt: RepairAttempt, *, has_worked: bool = False) -> Wait:
    """Says what the step or the check still lacks. The node alone shows that for a step that reboots it."""
    node, ends = case.node, format_time(attempt.deadline)
    is_rebooted = attempt.reboots and (attempt.rebooted or has_rebooted(node, attempt))
    if has_worked and case.unhealed:
        detail = f"{attempt.title} has run, but {case.unhealed.detail}; it fails at {ends}"
        return Wait(IN_VAIN, detail, attempt.deadline)
    lacks = "; it needs the node to reboot" if attempt.reboots else ""
    if is_rebooted and not node.has_status("Ready", "True"):
        lacks = "; the node has rebooted, and is not ready yet"
    elif is_rebooted:
        lacks = f"; the node has rebooted, but {case.unhealed.detail if case.unhealed else 'its Job goes on'}"
    return Wait(REPAIR, f"{attempt.title} is under way, until {ends}{lacks}", attempt.deadline)


def not_checked(case: Case, fleet: Fleet) -> Wait | None:
    rules = (*stops.STOPS, stops.too_many_unhealthy, stops.repair_not_ready)
    return (stops.first_wait(rules, case, fleet) or CHECK_IS_DUE) if case.check else None


def skips_uncordon(case: Case, fleet: Fleet) -> Wait | None:
    """A person who cancels a request or a turn has asked for the uncordon."""
    is_cancelled = case.order is Order.REQUEST or (case.turn and case.turn.turn.cancelled)
    if case.policy.skip_uncordon and case.record and case.record.cordoned_by and not is_cancelled:
        return Wait(
            SKIP_UNCORDON,
            f"it has healed, and {case.policy.spell('skip_uncordon')} leaves the uncordon to you",
        )
    return None


RULES: tuple[Rule, ...] = (
    has_a_cause,
    not_settled,
    still_fenced,
    still_at_work,
    stops.an_earlier_job_is_left,
    system_pods.not_back,
    not_checked,
    stops.being_removed,
    stops.policy_not_ready,
    stops.held_by_hand,
    skips_uncordon,
)
