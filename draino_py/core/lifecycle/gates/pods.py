"""The rules of `why_not_take_out` that read a node's pods: the blocking ones, and those that ask for time."""

from draino_py.core.drain.asks import Wish
from draino_py.core.drain.delays import Hold
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.waits import EXPLAIN, Reason, Wait, unchecked
from draino_py.core.text import count, plain, some
from draino_py.core.values.times import LATEST, format_time

DELETE_POD = "kubectl delete pod POD"
BLOCKING_PODS = Reason("blocking-pods", "A pod must finish first", DELETE_POD)
POD_DELAY = Reason("pod-delay", "A pod asks for time", DELETE_POD, "DrainoPodHoldsNode")
PODS_STAY = Reason("pods-stay", "Its roll needs it empty, and a drain would leave a pod", EXPLAIN)
HOLDS = (BLOCKING_PODS, POD_DELAY)
# While a node waits for one of these, its pods must be watched.
OF_PODS = (*HOLDS, PODS_STAY)


def hold_on(case: Case, fleet: Fleet) -> Hold | None:
    return fleet.hold(case)


def needs_a_look(case: Case) -> bool:
    rules = case.policy.pods
    return bool(
        case.may_go_down or rules.blocking_pod_selectors or rules.max_pod_delay is None or rules.max_pod_delay
    )


def pods_unknown(case: Case, fleet: Fleet) -> Wait | None:
    """Asked late, as a look costs a request."""
    look = fleet.state.look(case.node.name)
    if needs_a_look(case) and (look is None or look.failure):
        return unchecked(look.failure if look else "", "its pods", "its pods are being looked at")
    return None


def pods_unknown_since_they_asked(case: Case, fleet: Fleet) -> Wait | None:
    return pods_unknown(case, fleet) if case.delay else None


def pods_ask_for_time(case: Case, fleet: Fleet) -> Wait | None:
    if not (hold := hold_on(case, fleet)):
        return None
    first, policy, until = hold.asks[0], case.policy, hold.until if hold.until < LATEST else None
    if blocking := [each.pod for each in hold.asks if each.wish is Wish.FINISH]:
        detail = f"{policy.spell('blocking_pod_selectors')} waits for {some(sorted(blocking))} to finish"
        if until and case.record:
            detail += f", until {policy.spell('max_blocking_time')} ends at {format_time(until)}"
        return Wait(BLOCKING_PODS, detail, until if case.record else None)
    others = sorted({each.pod for each in hold.asks} - {first.pod})
    parts = [f"the pod {first.pod} {first.words}"]
    parts += [f"{count(len(others), 'other pod')} too ({some(others, 5)})"] if others else []
    parts += ["their windows and the node's never overlap"] if hold.never_overlaps else []
    if until and case.delay:
        limit = f", by {policy.spell('max_pod_delay')}" if until == hold.deadline else ""
        parts.append(f"the wait ends at {format_time(until)}{limit}")
    return Wait(POD_DELAY, plain("; ".join(parts), 1000), until)


def pods_are_not_ready_to_go(case: Case, fleet: Fleet) -> Wait | None:
    """A brief notice is no reason to skip a node: it runs from the cordon."""
    hold = hold_on(case, fleet)
    return pods_ask_for_time(case, fleet) if hold and not hold.is_brief else None


def pods_would_stay(case: Case, fleet: Fleet) -> Wait | None:
    """The node would lose its other pods, and then never get its step."""
    look, record = fleet.state.look(case.node.name), case.record
    if not (look and look.staying and case.turn) or (record and record.started_at):
        return None
    hold = hold_on(case, fleet)
    # A pod that holds the node is expected to finish by itself.
    finishing = {each.pod for each in hold.asks if each.wish in (Wish.FINISH, Wish.HOLD)} if hold else set()
    staying = [f"{pod}: {why}" for pod, why in look.staying if pod not in finishing]
    if staying and (case.step or case.policy.hands_over) and not case.keeps_its_pods:
        return Wait(
            PODS_STAY, plain(f"its roll needs it empty, and a drain would leave {some(staying, 3)}", 1000)
        )
    return None
