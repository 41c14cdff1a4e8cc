"""`kubectl draino plan -f`, for a NodeRoll."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from draino_py.cli.plugin.output import Output, relative
from draino_py.cli.plugin.planning import Row
from draino_py.cli.plugin.session import Session
from draino_py.cli.plugin.trial import Trial
from draino_py.cluster.budgets import all_budgets
from draino_py.cluster.client.api import together
from draino_py.cluster.client.errors import Forbidden
from draino_py.cluster.deployments import deployment_of
from draino_py.cluster.pause import pause_switch
from draino_py.cluster.pods import pods_by_node
from draino_py.cluster.repairs import missing_for_roll
from draino_py.cluster.versions import server_version
from draino_py.core.drain.asks import Look
from draino_py.core.drain.loads import Load, loads_of
from draino_py.core.drain.surge import surge_obstacle
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.forecast import cache_of
from draino_py.core.lifecycle.lease_notes import HAS_PROMETHEUS
from draino_py.core.objects.node import Node
from draino_py.core.objects.node_roll import NodeRoll
from draino_py.core.objects.pod import BudgetIndex, Pod
from draino_py.core.objects.turn import Result
from draino_py.core.policy.node_roll import Roll
from draino_py.core.policy.settings import Config, pause_name
from draino_py.core.rolls import lookahead
from draino_py.core.rolls.candidates import proposal
from draino_py.core.rolls.limits import why_past_the_api_server
from draino_py.core.rolls.lookahead import Place
from draino_py.core.rolls.members import Members
from draino_py.core.rolls.preview import work_of
from draino_py.core.rolls.resources import NO_PROMETHEUS, Resources
from draino_py.core.rolls.usage import Usage
from draino_py.core.text import count, plain, some
from draino_py.core.values.times import format_time
from draino_py.operator.runtime.wakeup import now

NO_CRD = "NodeRolls or their runs cannot be listed; if a CRD is missing, apply manifests/"


@dataclass(frozen=True, slots=True)
class Ahead:
    """A roll's waiting nodes in their order, each with the turn that it would get."""

    usage: Usage
    turns: list[tuple[Place, Case]]
    pods_by_node: Mapping[str, Sequence[Pod]]


async def look_ahead(
    session: Session, resource: NodeRoll, stored: Resources, config: Config, nodes: Sequence[Node]
) -> Ahead:
    pauses = await pause_switch(session.api, session.namespace, pause_name(config.owner)).fetch()
    moment, looks, loads = now(), dict[str, Look](), dict[str, Load]()
    budgets = {str(each): each for each in await all_budgets(session.api).fetch()}
    state = ClusterState(pause=next(iter(pauses), None), look=looks.get, load=loads.get, budgets=budgets)
    usage = lookahead.as_if_applied(resource, cache_of(nodes, config, {}, moment), stored, state, moment)
    on_node = await pods_by_node(session.api, config.protected_keys) if usage.members.waiting else {}
    loads |= loads_of(on_node, usage.members.waiting, budgets)
    turns = [(each, proposal(usage, each.node, each.stage)) for each in lookahead.in_turn(usage)]
    looks |= lookahead.looks_at(on_node, (case for _, case in turns))
    return Ahead(usage, turns, on_node)


async def plan_roll(session: Session, tried: NodeRoll, trial: Trial, nodes: Sequence[Node]) -> Row:
    """As if it were applied now, so the nodes that have had this revision are left out."""
    stored = await session.roll_resources(trial.config.owner)
    resource = replace(old, spec=tried.spec) if (old := stored.objects.get(tried.name)) else tried
    resource = replace(resource, generation=resource.generation + (old is None or old.spec != tried.spec))
    ahead = await look_ahead(session, resource, stored, trial.config, nodes)
    usage, on_node, cases = ahead.usage, ahead.pods_by_node, [case for _, case in ahead.turns]
    roll, members, budgets = usage.roll, usage.members, usage.fleet.state.budgets or {}
    index, names = BudgetIndex(budgets.values()), {each.name for each in nodes}
    blockers = [
        *await _of_the_installation(session, roll, trial, has_crd=stored.runs is not None),
        *(
            []
            if members.counted
            else ["spec.nodeSelector selects no node; see `kubectl get nodes --show-labels`"]
        ),
        *_of_the_stages(members),
        *([f"the label filter leaves out {some(sorted(members.excluded), 5)}"] if members.excluded else []),
        *(f"spec.nodeNames has {each}, which is no node" for each in roll.node_names if each not in names),
        *lookahead.obstacles(cases, usage, on_node, index, await _surged(session, cases, on_node, index)),
    ]
    # Behind a control-plane node, the API server may be newer by the time that a worker goes.
    if cases and roll.spec.expect:
        skew = why_past_the_api_server(await server_version(session.api), cases[0].node, roll.spec)
        blockers += [skew.detail] if skew else []
    estimate = lookahead.estimate(ahead.turns, usage)
    blockers += [] if estimate.ends_at else ["its windows would be over before its last turn; add one"]
    return {
        "name": roll.name,
        "revision": roll.revision,
        "done": usage.run.counts[Result.DONE],
        "order": [
            {"node": each.node, "stage": each.stage.stage.name, "group": each.group or None}
            | {
                "drain": not case.keeps_its_pods,
                "steps": [step.name for step in case.turn.steps] if case.turn else [],
                "work": work_of(case),
            }
            for each, case in ahead.turns
        ],
        "prepare": roll.spec.prepare and roll.spec.prepare.cron_job,
        "nextRunAt": usage.next_run_at if roll.every else None,
        "estimate": {"endsAt": estimate.ends_at, "windows": estimate.windows},
        "blockers": blockers,
    }


async def _surged(
    session: Session, cases: Sequence[Case], on_node: Mapping[str, Sequence[Pod]], budgets: BudgetIndex
) -> set[str]:
    """The UIDs of the pods that a surge would move past a budget that can never open."""

    async def can_surge(pod: Pod) -> bool:
        if not (pod.controller and pod.controller.is_builtin("ReplicaSet")):
            return False
        try:
            deployment = await deployment_of(session.api, pod.controller)
        except Forbidden:  # The operator's role may well allow what the caller's does not.
            return True
        return bool(deployment and not surge_obstacle(deployment, pod))

    pods = [
        pod
        for case in cases
        if case.policy.pods.surge_deployments
        for pod in on_node.get(case.node.name, ())
        if any(each.never_allows and each.expected_pods == 1 for each in budgets.covering(pod))
    ]
    return {pod.uid for pod, can in zip(pods, await together(map(can_surge, pods)), strict=True) if can}


def _of_the_stages(members: Members) -> Iterator[str]:
    for at, each in enumerate(list(members.stages.values())[:-2]):
        stage, where = each.stage, f"spec.stages[{at}] ({each.stage.name})"
        if not each.selected:
            effect = "the roll would stop there" if stage.has_canaries else "it would be left out"
            yield f"{where} selects no node, so {effect}"
        elif stage.one_at_a_time and list(each.queues) == [""]:
            yield f"{where}: no node has the label {stage.one_at_a_time}, so all would go as one group"


async def _of_the_installation(session: Session, roll: Roll, trial: Trial, *, has_crd: bool) -> list[str]:
    found = []
    if trial.operator:  # It is installed with the roll, and so are the CRDs.
        is_dry_run, has_prometheus = (trial.operator.values[each] for each in ("dry_run", "prometheus_url"))
    else:
        instance = await session.find_instance()
        found += [] if has_crd else [NO_CRD]
        found += [] if instance and instance.leader else ["no operator runs; try `kubectl draino doctor`"]
        is_dry_run = instance and instance.leader and instance.dry_run
        has_prometheus = not instance or instance.lease.annotations.get(HAS_PROMETHEUS)
    if is_dry_run:
        found.append("the operator runs with --dry-run, and takes no node; drop that flag")
    elif roll.wait_for_alerts and not has_prometheus:
        found.append(NO_PROMETHEUS)
    try:
        return found + await missing_for_roll(
            session.api, roll, trial.config.repair_namespace, trial.cron_jobs
        )
    except Forbidden as error:
        return [*found, f"its CronJobs cannot be checked: {error}"]


def roll_lines(output: Output, row: Row) -> list[str]:
    order, estimate = row["order"], row["estimate"]
    cells = [
        (at, each["node"], each["stage"], each["group"], ", ".join(each["work"]))
        for at, each in enumerate(order, 1)
    ]
    windows = f", in {count(estimate['windows'], 'window')}" if estimate["windows"] else ""
    lines = [plain(f"Roll {row['name']}: {count(len(order), 'node')} to go, and {row['done']} done.")]
    lines += output.table(("TURN", "NODE", "STAGE", "GROUP", "WORK"), cells) if order else []
    if order and row["prepare"]:
        lines.append(f"The CronJob {row['prepare']} runs first, and may find that a node needs no turn.")
    if order and (end := estimate["endsAt"]):
        ends = f"{format_time(end)} ({relative(end, now())}){windows}"
        lines.append(f"If each Job takes its whole timeout and each drain five minutes, it ends by {ends}.")
    if row["nextRunAt"]:
        lines.append(f"The next run is due at {format_time(row['nextRunAt'])}.")
    blockers = [f"Blocked: {plain(each)}" for each in row["blockers"]]
    return [*lines, *(blockers or ["Nothing that can be seen now would block it."]), ""]
