"""The rules that more than one gate has."""

from collections.abc import Callable, Iterable

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.waits import (
    DELETE,
    DOCTOR,
    EDIT_POLICY,
    EXPLAIN,
    RAISE_LIMIT,
    Reason,
    Wait,
    unchecked,
)
from draino_py.core.policy.windows import next_open
from draino_py.core.text import plain
from draino_py.core.values.keys import NO_REMEDIATION_LABEL
from draino_py.core.values.times import LATEST, format_time

Rule = Callable[[Case, Fleet], Wait | None]

LEAVING = Reason("being-removed", "An autoscaler is removing the node, or it is being deleted", DELETE)
PAUSED = Reason("paused", "The operator or the node's policy is paused", "kubectl draino resume")
HOLD = Reason("hold", "The node is on hold", "kubectl draino release NODE")
POLICY_NOT_READY = Reason("policy-not-ready", "Its policy cannot be used", EDIT_POLICY)
POLICY_DRY_RUN = Reason("policy-dry-run", "Its policy has become a dry run", EDIT_POLICY)
DURATION = Reason("condition-duration", "Its condition has not lasted long enough", routine=True)
MAX_UNHEALTHY = Reason(
    "max-unhealthy",
    "More nodes are unhealthy than `--max-unhealthy` allows",
    RAISE_LIMIT,
    "DrainoBreakerOpen",
)
DRAIN_WINDOW = Reason("drain-window", "No window is open")
WINDOWS_PAST = Reason("windows-past", "Its windows are dates that have all passed", EXPLAIN)
REPAIR_NOT_READY = Reason("repair-not-ready", "A step or a check cannot start", DOCTOR)
EXCLUDED = Reason(
    "excluded-from-remediation",
    "The node has opted out of repairs",
    f"kubectl label node NODE {NO_REMEDIATION_LABEL}-",
)


def first_wait(rules: Iterable[Rule], case: Case, fleet: Fleet) -> Wait | None:
    for rule in rules:
        if wait := rule(case, fleet):
            return wait
    return None


def being_removed(case: Case, fleet: Fleet) -> Wait | None:
    """A second drain would fight the first, and an uncordon would undo it."""
    if case.node.leaving:
        return Wait(LEAVING, f"something else is already removing the node: {case.node.leaving}")
    return None


def paused(case: Case, fleet: Fleet) -> Wait | None:
    if pause := fleet.state.pause:
        return Wait(PAUSED, f"paused while the ConfigMap {pause.name} exists{pause.explanation}")
    if case.policy.pause is not None:
        return Wait(PAUSED, f"policy {case.policy.name} is paused: {plain(case.policy.pause, 300)}")
    if case.policy.dry_run:  # The node goes no further, but still returns when it heals.
        return Wait(POLICY_DRY_RUN, f"policy {case.policy.name} is now a dry run")
    return None


def policy_not_ready(case: Case, fleet: Fleet) -> Wait | None:
    if problem := case.policy.problem:
        return Wait(POLICY_NOT_READY, f"policy {case.policy.name} cannot be used: {problem}")
    return None


def held_by_hand(case: Case, fleet: Fleet) -> Wait | None:
    return Wait(HOLD, f"the node has the annotation {case.node.hold}") if case.node.hold else None


STOPS: tuple[Rule, ...] = (being_removed, paused, policy_not_ready, held_by_hand)


def not_triggered_yet(case: Case, fleet: Fleet) -> Wait | None:
    if (due := case.since) > fleet.now:
        return Wait(DURATION, f"its condition will have lasted long enough at {format_time(due)}", due)
    return None


def too_many_unhealthy(case: Case, fleet: Fleet) -> Wait | None:
    """When so many nodes are unhealthy, the detector or the cluster is at fault."""
    for scope in fleet.scopes(case.node):
        if (limit := scope.unhealthy_limit()) and limit.used > limit.allowed:
            detail = (
                f"{limit.used} of {limit.size} nodes are unhealthy, and {limit.flag} allows {limit.allowed}"
            )
            return Wait(MAX_UNHEALTHY, detail)
    return None


def outside_the_windows(case: Case, fleet: Fleet) -> Wait | None:
    windows = fleet.windows(case)
    if fleet.now >= (opens := next_open(windows, fleet.now)):
        return None
    is_the_rolls = case.turn and windows is not case.policy.drain_windows
    setting = (
        f"roll {case.turn.turn.roll}'s window"
        if case.turn and is_the_rolls
        else case.policy.spell("drain_windows")
    )
    listed = " and ".join(f"{setting}='{window.text}'" for window in windows)
    if opens == LATEST:
        return Wait(WINDOWS_PAST, f"{listed} never opens again; add a window")
    return Wait(DRAIN_WINDOW, f"outside {listed} until {format_time(opens)}", opens)


def repair_not_ready(case: Case, fleet: Fleet) -> Wait | None:
    if problem := case.policy.repair_problem:
        return Wait(REPAIR_NOT_READY, f"policy {case.policy.name} cannot repair or check: {problem}")
    return None


def opted_out(case: Case, fleet: Fleet) -> Wait | None:
    if case.step and case.node.labels.get(NO_REMEDIATION_LABEL) == "true":
        return Wait(EXCLUDED, f"the node has the label {NO_REMEDIATION_LABEL}=true")
    return None


def step_cannot_run(case: Case, fleet: Fleet) -> Wait | None:
    return repair_not_ready(case, fleet) if case.step else None


def an_earlier_job_is_left(case: Case, fleet: Fleet) -> Wait | None:
    """It could still act on the node. The collector deletes it."""
    if (failure := fleet.state.strays.get(case.node.name)) is None:
        return None
    return unchecked(failure, "its Jobs", "an earlier Job for it is being deleted")
