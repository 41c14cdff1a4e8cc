"""`kubectl draino explain NODE`."""

from datetime import datetime

from draino_py.cli.plugin.output import relative
from draino_py.cli.plugin.session import Session
from draino_py.cli.plugin.survey import (
    Row,
    Survey,
    describe,
    load_snapshot,
    start_of,
    survey_instance,
    waits_for,
)
from draino_py.cluster.errors import Forbidden
from draino_py.cluster.nodes import all_nodes
from draino_py.cluster.pods import all_budgets, unready_pods
from draino_py.core import obstacles
from draino_py.core.capacity import landings
from draino_py.core.conditions import ConditionRule
from draino_py.core.durations import format_duration
from draino_py.core.node import REQUESTED, Node
from draino_py.core.outcome import Blocker, Obstacle
from draino_py.core.placement import Fit
from draino_py.core.pod import Pod
from draino_py.core.pod_rules import Left
from draino_py.core.room import RoomQuestion
from draino_py.core.steps import Standing, State


async def explain(session: Session) -> None:
    node, instance, output = await session.node(), await session.instance(), session.output
    others = [each for each in await all_nodes(session.api).fetch() if each.name != node.name]
    found = await survey_instance(session, instance, [*others, node])
    policy, now = found.ledger.policy, found.scene.now
    standing = next(
        (each for each in found.plan.standings if each.node.name == node.name), Standing(node, State.HEALTHY)
    )
    [row] = await describe(session, found, [standing], progress=not instance.dry_run)
    selected = node.name in found.ledger.fleet.selected
    owner = node.owner
    rules = [rule for rule in policy.rules if rule != REQUESTED or node.condition(rule.type)]
    conditions = [_condition(found.ledger.fleet.nodes[node.name], rule, now) for rule in rules]
    pods = await _pods(session, found, node)
    heading = [
        ("Node", node.name),
        ("Selected", f"{'yes' if selected else 'no'} (label filter: {policy.node_filter})"),
        ("Cordoned", _cordon(node)),
        (
            "State",
            f"in the hands of the instance {owner}" if owner not in (None, policy.owner) else row["state"],
        ),
        ("On hold", node.hold),
        ("Cause", row["cause"]),
        ("Waits for", waits_for(row)),
        ("Start", start_of(row, now)),
        ("Note", "a dry run, shown as if it had started just now" if instance.dry_run else ""),
        ("Note", "" if instance.leader else "no leader, so nothing happens; try `kubectl draino doctor`"),
    ]
    condition_cells = [
        (each["rule"], each["status"], relative(each["since"], now), each["verdict"]) for each in conditions
    ]
    pod_cells = [(each["name"], each["action"], *_landing_and_why(each)) for each in pods]
    output.show(
        {
            "node": row,
            "selected": selected,
            "cordoned": node.unschedulable,
            "owner": owner,
            "conditions": conditions,
            "pods": pods,
        },
        [
            *output.fields((name, value) for name, value in heading if value),
            "",
            *output.table(("CONDITION", "STATUS", "SINCE", "VERDICT"), condition_cells),
            "",
            *(output.table(("POD", "ACTION", "LANDS ON", "WHY"), pod_cells) if pods else ["It has no pods."]),
        ],
    )


def _cordon(node: Node) -> str:
    if not node.unschedulable:
        return "no"
    if node.own_record and node.own_record.cordoned_by:
        return "yes, by draino"
    return f"yes, by {', '.join(node.cordon_managers) or 'someone else'}"


def _condition(node: Node, rule: ConditionRule, now: datetime) -> Row:
    condition = node.condition(rule.type)
    present = condition is not None and condition.status == rule.status
    offends = condition is not None and present and condition.since + rule.duration <= now
    verdict = (
        "offends" if offends else f"not yet for {format_duration(rule.duration)}" if present else "clear"
    )
    return {
        "rule": str(rule),
        "status": (condition.status or None) if condition else None,
        "since": condition.since if condition else None,
        "offends": offends,
        "verdict": verdict if condition else "not reported",
    }


async def _pods(session: Session, found: Survey, node: Node) -> list[Row]:
    policy = found.ledger.policy
    judged = await session.judged_pods(node.name, policy.pods)
    if all(left for _, left in judged):
        return [_pod(pod, left, None, None) for pod, left in judged]
    budgets = await all_budgets(session.api).fetch()
    try:
        question = RoomQuestion(frozenset([node.name]), frozenset(found.scene.emptying), found.plan.offending)
        placed = landings(await load_snapshot(session, policy), question, policy.pods)[node.name]
        places: dict[str, Row] = {
            each.tenant.pod.uid: {
                "fits": {Fit.YES: True, Fit.NO: False}.get(each.fit),
                "node": each.node or None,
                "reason": each.reason,
            }
            for each in placed
        }
    except Forbidden as error:
        places = {
            pod.uid: {"fits": None, "node": None, "reason": str(error)} for pod, left in judged if not left
        }
    # What the leader has met comes first; the rest is a forecast.
    progress = found.progress(node)
    met = {each.pod: each for each in progress.obstacles} if progress else {}
    short = [each for each in budgets if each.is_short and any(each.covers(pod) for pod, _ in judged)]
    unready = {budget: await unready_pods(session.api, budget) for budget in short}
    return [
        _pod(pod, left, met.get(str(pod)) or obstacles.foresee(pod, budgets, unready), places.get(pod.uid))
        for pod, left in judged
    ]


def _pod(pod: Pod, left: Left | None, obstacle: Obstacle | None, landing: Row | None) -> Row:
    action, why, blocking = "evict", "", list[str]()
    if left:
        action, why = "leave", left.reason
    elif obstacle:
        is_going = obstacle.kind in (Blocker.TERMINATING, Blocker.FINALIZER)
        action, why = "evict" if is_going else "blocked", obstacle.detail
        if obstacle.kind in (Blocker.BUDGET, Blocker.OVERLAPPING_BUDGETS) and obstacle.name:
            blocking = obstacle.name.split(", ")
    elif pod.controller is None:
        why = "nothing will make it again"
    return {"name": str(pod), "action": action, "why": why, "blockingBudgets": blocking, "landing": landing}


def _landing_and_why(pod: Row) -> tuple[str, str]:
    landing = pod["landing"]
    if landing is None or landing["fits"]:
        return (landing["node"] if landing else ""), pod["why"]
    why = "; ".join(filter(None, [pod["why"], landing["reason"]]))
    return ("unknown" if landing["fits"] is None else "nowhere"), why
