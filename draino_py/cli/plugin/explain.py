"""`kubectl draino explain NODE`."""

from dataclasses import replace
from datetime import datetime

from draino_py.cli.plugin.output import ended_with, relative
from draino_py.cli.plugin.planning import (
    Forecast,
    Row,
    describe,
    load_snapshot,
    plan_instance,
    policy_of,
    start_of,
    waits_for,
)
from draino_py.cli.plugin.session import Instance, Session
from draino_py.cluster.budgets import all_budgets, unready_pods
from draino_py.cluster.client.errors import Forbidden
from draino_py.cluster.nodes import all_nodes
from draino_py.cluster.pods import judged_pods
from draino_py.core.drain import obstacles
from draino_py.core.drain.asks import asks_of
from draino_py.core.drain.pod_rules import Left
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.causes import ROLL
from draino_py.core.lifecycle.gates.pods import DELETE_POD
from draino_py.core.lifecycle.health import fires_at
from draino_py.core.lifecycle.plan import NodeStatus
from draino_py.core.lifecycle.stages import Stage
from draino_py.core.lifecycle.waits import CANCEL, DELETE, EXPLAIN, RAISE_LIMIT, Wait
from draino_py.core.objects.node import Node
from draino_py.core.objects.outcome import Blocker, Obstacle
from draino_py.core.objects.pod import Pod
from draino_py.core.placement import Fit
from draino_py.core.placement.capacity import landings
from draino_py.core.policy.triggers import Trigger
from draino_py.core.rolls.candidates import proposal, why_skipped
from draino_py.core.rolls.limits import ROLL_STOPPED
from draino_py.core.values.durations import format_duration

CONSEQUENCES = {
    CANCEL: "calls off its drain or its turn. A roll then goes on without the node",
    DELETE: "removes the node for good",
    DELETE_POD: "loses the pod's work, so ask its owner first",
    RAISE_LIMIT: "changes the flag. With Helm or GitOps, change it in git",
}


async def explain(session: Session) -> None:
    node, instance, output = await session.node(), await session.instance(), session.output
    found, row = await look_at(session, instance, node)
    config, now = found.cache.config, found.fleet.now
    policy = found.case(node).policy
    selected = node.name in found.cache.index.selected
    owner = node.owner
    conditions = [_condition(found.cache.index.nodes[node.name], rule, now) for rule in policy.triggers]
    pods = await pod_rows(session, found, found.case(node))
    heading = [
        ("Node", node.name),
        ("Selected", f"{'yes' if selected else 'no'} (label filter: {config.node_filter})"),
        ("Policy", policy_of(row) if config.reads_policies else ""),
        ("Cordoned", _cordon(node)),
        (
            "State",
            f"taken out by the instance {owner}" if owner not in (None, config.owner) else row["state"],
        ),
        ("On hold", node.hold),
        ("Cause", row["cause"]),
        ("Waits for", waits_for(row, with_outcome=False)),
        *(("Later", each.wait.detail) for each in found.case(node).upcoming[row["state"] is Stage.BOOKED :]),
        ("To end it", _to_end_it(row)),
        ("Outcome", row["outcome"] and row["outcome"]["summary"]),
        *(("Tried", _tried(each, now)) for each in row["attempts"]),
        ("Fenced", "yes, with the out-of-service taint" if row["fenced"] else ""),
        ("Start", start_of(row, now)),
        ("Note", "a dry run, shown as if it had started just now" if instance.dry_run else ""),
        ("Note", "" if instance.leader else "no leader, so nothing happens; try `kubectl draino doctor`"),
    ]
    condition_cells = [
        (
            each["rule"],
            each["status"],
            relative(each["since"], now),
            "fires" if each["offends"] else each["verdict"],
        )
        for each in conditions
    ]
    pod_cells = [(each["name"], each["action"], *_landing_and_why(each)) for each in pods]
    last_lines = _last_lines(found, node, row)
    output.show(
        {
            "node": row,
            "selected": selected,
            "cordoned": node.unschedulable,
            "owner": owner,
            "conditions": conditions,
            "pods": pods,
            "lastLines": list(last_lines),
        },
        [
            *output.fields((name, value) for name, value in heading if value),
            *(line for text, what in last_lines.items() for line in ended_with(what, text)),
            "",
            *output.table(("TRIGGER", "THE NODE REPORTS", "SINCE", "VERDICT"), condition_cells),
            "",
            *(output.table(("POD", "ACTION", "LANDS ON", "WHY"), pod_cells) if pods else ["It has no pods."]),
        ],
    )


async def look_at(session: Session, instance: Instance, node: Node) -> tuple[Forecast, Row]:
    others = [each for each in await all_nodes(session.api).fetch() if each.name != node.name]
    found = await plan_instance(session, instance, [*others, node])
    status = next(
        (each for each in found.plan.statuses if each.node.name == node.name),
        NodeStatus(node, Stage.HEALTHY, _its_turn(found, node)),
    )
    [row] = await describe(session, found, [status], progress=not instance.dry_run)
    return found, row


def _last_lines(found: Forecast, node: Node, row: Row) -> dict[str, str]:
    """By the text, the Job that ended with it. A node that is back in service has only its run's row."""
    rows = (usage.row(node.name) for usage in found.roll_plan.usages.values())
    outputs = {each.output: "The Job that failed" for each in rows if each.stops and each.output}
    return outputs | {each["output"]: f"The Job {each['job']}" for each in row["attempts"] if each["output"]}


def _its_turn(found: Forecast, node: Node) -> Wait | None:
    for name, usage in found.roll_plan.usages.items():
        if node.name in usage.members.waiting:
            if own := why_skipped(proposal(usage, node.name, usage.members.stages_for(node)[-1]), usage):
                return replace(own, detail=f"its turn in the roll {name}: {own.detail}")
            behind = f": {waits_for}" if (waits_for := found.roll_plan.statuses[name].waits_for) else ""
            return Wait(ROLL, f"its turn in the roll {name}{behind}")
        if (row := usage.row(node.name)).stops:
            return Wait(ROLL_STOPPED, f"it has failed in the roll {name}: {row.note}")
    return None


def _to_end_it(row: Row) -> str:
    """Nothing for a wait that ends by itself, or that this command is the answer to."""
    wait = row["waitsFor"]
    if not (wait and wait["command"]) or wait["until"] or wait["reason"].command == EXPLAIN:
        return ""
    namespace, _, pod = next(iter(row["heldBy"]), "default/POD").partition("/")
    command = wait["command"].replace(DELETE_POD, f"kubectl -n {namespace} delete pod {pod}")
    return " ".join(filter(None, [f"`{command}`", CONSEQUENCES.get(wait["reason"].command)]))


def _tried(attempt: Row, now: datetime) -> str:
    ending = ": ".join(filter(None, [attempt["result"] or "under way", attempt["note"]]))
    return f"{attempt['name']}, {relative(attempt['startedAt'], now)}, {ending}"


def _cordon(node: Node) -> str:
    if not node.unschedulable:
        return "no"
    if node.own_record and node.own_record.cordoned_by:
        return "yes, by draino"
    return f"yes, by {', '.join(node.cordon_managers) or 'someone else'}"


def _condition(node: Node, rule: Trigger, now: datetime) -> Row:
    condition = node.condition(rule.type)
    due = fires_at(rule, node)
    offends = due is not None and due <= now
    verdict = "offends" if offends else f"not yet for {format_duration(rule.duration)}" if due else "clear"
    if rule.lead is not None and node.shows(rule) and not offends:
        verdict = f"fires {relative(due, now)}" if due else "is no time"
    return {
        "rule": str(rule) if rule == rule.fault and not rule.sign else rule.title,
        "status": (condition.status or None) if condition else None,
        "since": condition.since if condition else None,
        "offends": offends,
        "verdict": verdict if condition or rule.sign else "not reported",
    }


async def pod_rows(session: Session, found: Forecast, case: Case) -> list[Row]:
    node, policy = case.node, case.policy
    judged = await judged_pods(session.api, node.name, policy.pods)
    if all(left for _, left in judged):
        return [_pod(pod, left, None, None) for pod, left in judged]
    budgets = await all_budgets(session.api).fetch()
    try:
        snapshot = await load_snapshot(session, found.cache.config)
        placed = landings(snapshot, found.capacity_query(node), policy.pods)[node.name]
        places: dict[str, Row] = {
            each.info.pod.uid: {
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
    asks = asks_of((pod for pod, _ in judged), policy.pods)
    asked = {
        each.uid: Obstacle(each.pod, Blocker.BLOCKING_POD, f"it {each.words}")
        for each in asks
        if each.until > found.fleet.now
    }
    short = [each for each in budgets if each.is_short and any(each.covers(pod) for pod, _ in judged)]
    unready = {budget: await unready_pods(session.api, budget) for budget in short}
    return [
        _pod(
            pod,
            left,
            asked.get(pod.uid) or met.get(str(pod)) or obstacles.foresee(pod, budgets, unready),
            places.get(pod.uid),
        )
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
    elif pod.tolerates_cordon:
        why = "it tolerates the cordon, so it may come back"
    return {"name": str(pod), "action": action, "why": why, "blockingBudgets": blocking, "landing": landing}


def _landing_and_why(pod: Row) -> tuple[str, str]:
    landing = pod["landing"]
    if landing is None or landing["fits"]:
        return (landing["node"] if landing else ""), pod["why"]
    why = "; ".join(filter(None, [pod["why"], landing["reason"]]))
    return ("unknown" if landing["fits"] is None else "nowhere"), why
