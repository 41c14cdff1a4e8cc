"""Why a pod that should go is still there: the same words during a drain, after it, and in `explain`."""

from collections.abc import Iterable, Mapping, Sequence

from draino_py.core.drain.attempts import Answer
from draino_py.core.objects.outcome import Blocker, Obstacle
from draino_py.core.objects.pod import Budget, Pod
from draino_py.core.text import some


def foresee(pod: Pod, budgets: Iterable[Budget], unready: Mapping[Budget, Sequence[str]]) -> Obstacle | None:
    """What an eviction would meet now, as far as the objects show it."""
    covering = [budget for budget in budgets if budget.covers(pod)]
    if pod.finished:
        return None
    if pod.deletion_due:
        return terminating(pod)
    if len(covering) > 1:
        return overlapping(pod, covering)
    if covering and (budget := covering[0]).refuses(pod):
        why = "it can never allow an eviction" if budget.never_allows else "it allows none just now"
        return blocked(pod, budget, why, unready.get(budget, ()))
    return None


def terminating(pod: Pod) -> Obstacle:
    if names := ", ".join(pod.finalizers):
        return Obstacle(str(pod), Blocker.FINALIZER, f"terminating, and held by the finalizer {names}", names)
    return Obstacle(str(pod), Blocker.TERMINATING, "still terminating")


def overlapping(pod: Pod, budgets: Sequence[Budget]) -> Obstacle:
    names = ", ".join(sorted(map(str, budgets)))
    detail = (
        f"under more than one disruption budget{f' ({names})' if names else ''}, "
        "so no eviction can succeed until only one selects it"
    )
    return Obstacle(str(pod), Blocker.OVERLAPPING_BUDGETS, detail, names)


def blocked(pod: Pod, budget: Budget | None, message: str, unready: Sequence[str] = ()) -> Obstacle:
    """`unready` describes the budget's pods that do not count as healthy."""
    if budget is None:
        return Obstacle(str(pod), Blocker.BUDGET, f"blocked by a disruption budget: {message}")
    if budget.sync_failure:
        why = f", which {sync_failure(budget)}"
    elif not pod.ready and not budget.evicts_unready_pods:
        why = ", though the pod is not ready; `unhealthyPodEvictionPolicy: AlwaysAllow` would let it go"
    elif unready and budget.is_short:
        why = f", which waits for {some(unready, 2)}"
    else:
        why = f": {message}" if message else ""
    return Obstacle(str(pod), Blocker.BUDGET, f"blocked by the disruption budget {budget}{why}", str(budget))


def sync_failure(budget: Budget) -> str:
    return f"can never allow an eviction, as it cannot count its pods (SyncFailed: {budget.sync_failure})"


def refused(pod: Pod, what: str, answer: Answer) -> Obstacle:
    kind = (
        Blocker.PERMISSION if answer.permission else Blocker.WEBHOOK if answer.webhook else Blocker.API_SERVER
    )
    return Obstacle(str(pod), kind, refusal(what, answer), answer.permission or answer.webhook)


def refusal(what: str, answer: Answer) -> str:
    """`what` starts the sentence, as in `its eviction was refused`."""
    advice = (
        f" for want of the permission `{answer.permission}`; apply the role again"
        if answer.permission
        else ""
    )
    return f"{what}{advice}: {answer.message}"
