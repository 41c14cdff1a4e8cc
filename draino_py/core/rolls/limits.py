"""A roll's own reasons to start no turn: its stop, its limits and its alerts."""

from collections.abc import Iterable
from datetime import timedelta

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.waits import CANCEL, CHECKING, RETRY, Reason, Wait
from draino_py.core.objects.node import Node
from draino_py.core.policy.expectations import release_of
from draino_py.core.policy.node_roll import TurnSpec
from draino_py.core.rolls.members import StageMembers
from draino_py.core.rolls.usage import Usage
from draino_py.core.text import plain, some

EDIT_ROLL = "kubectl edit noderoll ROLL"
ROLL_STOPPED = Reason(
    "roll-stopped", "A node of its roll has failed", RETRY, "DrainoRollStopped", routine=True
)
MAX_UNAVAILABLE = Reason(
    "max-unavailable", "Its roll has as many nodes out as it may", CANCEL, "DrainoRollStuck", routine=True
)
STAGE = Reason(
    "stage", "Its roll must first finish a stage or a zone", CANCEL, "DrainoRollStuck", routine=True
)
ALERT = Reason(
    "alert", "An alert of `waitForAlerts` fires, or Prometheus is silent", EDIT_ROLL, "DrainoRollStuck", True
)
VERSION_SKEW = Reason(
    "version-skew",
    "Its roll would make its kubelet newer than the API server",
    EDIT_ROLL,
    "DrainoRollStuck",
    True,
)
# An older answer of Prometheus counts as none.
ALERTS_TRUSTED_FOR = timedelta(seconds=15)


def why_stopped(usage: Usage) -> str:
    """The rest of a sentence that begins with the roll."""
    if failure := usage.run.spec.failure:
        return f"has stopped: {failure}; `kubectl draino retry noderoll/{usage.roll.name}` goes on"
    first, *others = usage.failures()
    more = f" (and at {some([each.name for each in others], 5)})" if others else ""
    what = f"noderoll/{usage.roll.name}" if first.deleted_at else first.name
    node = usage.fleet.index.nodes.get(first.name)
    when = " once it is ready" if node and node.is_down and not first.deleted_at else ""
    return f"has stopped at {first.name}{more}: {first.note}; `kubectl draino retry {what}` goes on{when}"


def why_over_a_limit(case: Case, own: Usage, every: Iterable[Usage]) -> Wait | None:
    """Also another roll's that the node is part of, so that overlapping rolls keep each other's limits."""
    assert case.progress
    node, turn = case.node, case.progress.turn
    stage = own.members.stage_named(turn.stage, is_canary=bool(turn.canary))
    if others := sorted(name for name, its, _ in own.under_way() if its is not stage and name != node.name):
        return Wait(STAGE, f"{some(others, 5)} must first be back, as one stage goes at a time")
    if others := out_in_other_groups(own, stage, turn.group, node.name):
        return Wait(
            STAGE, f"{some(others, 5)} must first be back, as one {stage.stage.one_at_a_time} goes at a time"
        )
    for usage in (own, *(each for each in every if each is not own and _overlaps(each, node.name))):
        its_stage = stage if usage is own else usage.members.stages_for(node)[-1]
        if len(out := usage.unavailable(node.name)) >= (allowed := usage.allowed(its_stage)):
            limit = its_stage.stage.max_unavailable or usage.roll.max_unavailable
            whose = "" if usage is own else f"roll {usage.roll.name}'s "
            names = some(sorted(out), 5)
            detail = f"{whose}maxUnavailable={limit} allows {allowed}, with {names} out or not ready"
            if others := sorted((out & usage.members.counted) - usage.turns().keys()):
                detail += (
                    f"; `kubectl draino cancel {others[0]} --roll={usage.roll.name}` takes it out of the roll"
                )
            return Wait(MAX_UNAVAILABLE, detail)
    return None


def _overlaps(usage: Usage, node: str) -> bool:
    """A roll that was paused before it took any node has no claim yet."""
    has_started = usage.run.has_begun or usage.turns() or not usage.is_paused
    return node in usage.members.counted and usage.is_unfinished and bool(has_started)


def out_in_other_groups(usage: Usage, stage: StageMembers, group: str, apart_from: str = "") -> list[str]:
    if not (label := stage.stage.one_at_a_time):
        return []
    nodes = filter(None, map(usage.fleet.index.nodes.get, usage.unavailable(apart_from)))
    groups = {
        each.name: each.labels.get(label, "")
        for each in nodes
        if label in each.labels or each.name in stage.own
    }
    groups |= {name: its_group for name, its, its_group in usage.under_way() if its is stage}
    return sorted(name for name, its_group in groups.items() if its_group != group and name != apart_from)


def why_past_the_api_server(server_version: str, node: Node, spec: TurnSpec) -> Wait | None:
    """Kubernetes supports no kubelet of a newer minor version. A control-plane node upgrades both."""
    if not (wanted := spec.expect and spec.expect.kubelet_version) or node.is_quorum_member:
        return None
    if not (server := release_of(server_version)):
        return Wait(CHECKING, "the API server is being asked for its version")
    if release_of(wanted)[:2] <= server[:2]:
        return None
    detail = f"the kubelet {wanted} would be newer than the API server, which is {plain(server_version, 100)}"
    return Wait(VERSION_SKEW, f"{detail}; upgrade the control plane first")


def why_alerted(usage: Usage) -> Wait | None:
    fleet, matchers = usage.fleet, usage.roll.wait_for_alerts
    if not matchers:
        return None
    if (alerts := fleet.state.alerts) and alerts.failure:
        return Wait(ALERT, f"Prometheus gives no answer: {alerts.failure}")
    firing = alerts.firing if alerts else ()
    matching = (each for each in firing for wanted in matchers if wanted.items() <= each.items())
    if names := sorted({plain(each.get("alertname", "?"), 100) for each in matching}):
        return Wait(ALERT, f"waitForAlerts matches {some(names, 5)}")
    if not alerts or alerts.asked_at < max(usage.members.last_ended, fleet.now - ALERTS_TRUSTED_FOR):
        return Wait(CHECKING, "Prometheus is being asked for alerts")
    return None
