"""`kubectl draino plan`."""

import sys
from contextlib import suppress

from draino_py.cli.plugin.output import Output
from draino_py.cli.plugin.planning import (
    VERBS,
    Row,
    describe,
    nodes_table,
    plan_cluster,
    start_of,
    waits_for,
    with_capacity_for_the_queue,
)
from draino_py.cli.plugin.roll_plan import plan_roll, roll_lines
from draino_py.cli.plugin.session import Session
from draino_py.cli.plugin.status import limits, limits_table
from draino_py.cli.plugin.trial import Trial, trial_of
from draino_py.cluster.client.errors import Forbidden
from draino_py.cluster.nodes import all_nodes
from draino_py.cluster.repairs import missing_sources
from draino_py.core.lifecycle.forecast import assume, in_order
from draino_py.core.lifecycle.plan import NodeStatus
from draino_py.core.lifecycle.stages import Stage
from draino_py.core.policy.triggers import unreported_warnings
from draino_py.core.text import plain, some
from draino_py.operator.runtime.wakeup import now


async def plan(session: Session) -> None:
    trial, output, moment = await trial_of(session), session.output, now()
    before, config, rolls = trial.before, trial.config, trial.rolls
    nodes = await all_nodes(session.api).fetch()
    for assumption in session.parsed.values["assume"]:
        nodes = assume(nodes, assumption, config, moment)
    lease = await session.lease(dry_run=False)
    found = await plan_cluster(session, config, nodes, lease.annotations if lease else {})
    found = await with_capacity_for_the_queue(session, found)

    actions: dict[str, list[str]] = {}
    for write in found.taken:
        if write.action in VERBS:
            actions.setdefault(write.node.name, []).append(VERBS[write.action])
    statuses, index = in_order(found.plan.statuses), found.cache.index
    let_go = actions.keys() - {status.node.name for status in statuses}
    statuses += [NodeStatus(index.nodes[name], Stage.HEALTHY) for name in sorted(let_go)]
    # This plan has not read the rolls, so it would show every turn as halted. `status` shows them.
    in_turns = {name for name, case in found.plan.cases.items() if case.turn}
    rows: list[Row] = [
        row | {"actions": actions.get(row["name"], [])}
        for row in await describe(session, found, statuses, progress=False)
        if row["name"] not in in_turns
    ]

    triggers = (rule for policy in config.policies for rule in policy.triggers)
    warnings = unreported_warnings(triggers, index.reported_types())
    warnings += [
        f"policy {pool.name} is a dry run, and is shown as if it were not"
        for pool in config.pools
        if pool.dry_run
    ]
    warnings += await _missing_jobs(session, trial)
    for warning in warnings:
        print(f"warning: {plain(warning)}", file=sys.stderr)
    cells = [
        (
            row,
            (
                ", ".join(row["actions"]),
                row["state"],
                plain(row["cause"], 60),
                start_of(row, found.fleet.now),
                waits_for(row),
            ),
        )
        for row in rows
    ]
    table = nodes_table(output, found, ("AT ONCE", "THEN", "CAUSE", "START", "WAITS FOR"), cells)
    quiet = [f"It would do nothing: none of the {len(index.selected)} selected nodes has a fault."]
    changes = [
        {"node": name, "from": old or None, "to": new.name or None}
        for name, new in sorted(index.selected.items())
        if (old := before.policy_for(index.nodes[name].labels).name) != new.name
    ]
    data = {
        "policyChanges": changes,
        "selectedNodes": len(index.selected),
        "limits": list(limits(found)),
        "nodes": rows,
        "warnings": warnings,
    }
    moves = (
        _changes_table(output, changes)
        if session.parsed.values["filename"] and (changes or not rolls)
        else []
    )
    planned = [await plan_roll(session, each, trial, nodes) for each in rolls]
    moves += [line for each in planned for line in roll_lines(output, each)]
    moves = [f"It starts from the settings of {trial.source}.", "", *moves] if trial.source else moves
    quiet = ["No node has a fault."] if rolls else quiet
    output.show(
        data | {"rolls": planned}, [*moves, *(table if rows else quiet), "", *limits_table(output, found)]
    )


async def _missing_jobs(session: Session, trial: Trial) -> list[str]:
    known, warnings = dict(trial.cron_jobs), []
    for pool in trial.config.pools:
        with suppress(Forbidden):
            missing = await missing_sources(
                session.api, pool.repair_steps, pool.verify, trial.config.repair_namespace, known
            )
            warnings += [f"policy {pool.name}: {each}" for each in missing]
    return warnings


def _changes_table(output: Output, changes: list[dict[str, str | None]]) -> list[str]:
    nodes: dict[tuple[str, str], list[str]] = {}
    for each in changes:
        nodes.setdefault((each["from"] or "<flags>", each["to"] or "<flags>"), []).append(str(each["node"]))
    rows = [(*move, some(names)) for move, names in nodes.items()]
    return [
        *(
            output.table(("FROM POLICY", "TO POLICY", "NODES"), rows)
            if rows
            else ["No node would change policy."]
        ),
        "",
    ]
