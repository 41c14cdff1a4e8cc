"""A node's record can be written by its kubelet, so it alone never decides which Job is made."""

from collections.abc import Iterable, Iterator

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.waits import Reason, Wait
from draino_py.core.objects.attempts import Kind, RepairAttempt
from draino_py.core.policy.repair import RepairStep, Verify
from draino_py.core.text import plain

NOT_LISTED = Reason(
    "not-listed",
    "Its record names a step or a check that no policy and no run of its roll lists",
    "kubectl draino hold NODE && kubectl uncordon NODE",
)


def listings(jobs: Iterable[RepairStep | Verify | None]) -> Iterator[str]:
    """What a policy or a roll allows, as a run stores it."""
    for each in jobs:
        if isinstance(each, Verify):
            yield f"check {each.cron_job}"
        elif each and (its := each.template):
            yield f"template {its.api_version} {its.kind} {its.namespace}/{its.name}"
        elif each:
            yield f"step {each.source} {each.run_on}"


def _listing_of(attempt: RepairAttempt) -> str:
    if attempt.template_kind:
        return f"template {attempt.api_version} {attempt.template_kind} {attempt.namespace}/{attempt.source}"
    if attempt.kind is not Kind.STEP:
        return f"check {attempt.source}"
    return f"step {attempt.source} {'Node' if attempt.on_node else 'Elsewhere'}"


def why_not_listed(case: Case, fleet: Fleet, attempt: RepairAttempt) -> Wait | None:
    """A check may be any policy's, as a node is owed its check after it has changed its pool."""
    own = fleet.index.policy_of(case.node).repair_steps
    if (wanted := _listing_of(attempt)) in listings([*own, *(each.verify for each in fleet.config.policies)]):
        return None
    turn = case.record and (case.record.turn or case.record.next_turn)
    if turn and wanted in fleet.listed_by(turn.roll):
        return None
    by = f"no policy and no run of the roll {turn.roll}" if turn else "no policy"
    return Wait(NOT_LISTED, plain(f"{attempt.title} would run {attempt.source}, which {by} lists"))
