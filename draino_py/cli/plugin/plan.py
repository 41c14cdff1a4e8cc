"""`kubectl draino plan`."""

import sys

from draino_py.cli.draino_flags import build_config
from draino_py.cli.plugin.planning import (
    VERBS,
    Row,
    describe,
    plan_cluster,
    start_of,
    waits_for,
    with_capacity_for_the_queue,
)
from draino_py.cli.plugin.session import Session
from draino_py.cli.plugin.status import limits, limits_table
from draino_py.cluster.nodes import all_nodes
from draino_py.core.lifecycle import lease_notes
from draino_py.core.lifecycle.forecast import assume, in_order
from draino_py.core.lifecycle.steps import NodeStatus, State
from draino_py.core.policy.triggers import unreported_warnings
from draino_py.core.text import plain
from draino_py.operator.runtime.wakeup import now


async def plan(session: Session) -> None:
    config, output, moment = build_config(session.parsed), session.output, now()
    nodes = await all_nodes(session.api).fetch()
    for assumption in session.parsed.values["assume"]:
        nodes = assume(nodes, assumption, config.policy, moment)
    lease = await session.lease(dry_run=False)
    last_start = lease_notes.read_last_start(lease.annotations) if lease else None
    found = await plan_cluster(session, config, nodes, last_start, pretend=True)
    found = await with_capacity_for_the_queue(session, found)

    actions: dict[str, list[str]] = {}
    for step in found.taken:
        if step.action in VERBS:
            actions.setdefault(step.node.name, []).append(VERBS[step.action])
    statuses, index = in_order(found.plan.statuses), found.cache.index
    let_go = actions.keys() - {status.node.name for status in statuses}
    statuses += [NodeStatus(index.nodes[name], State.HEALTHY) for name in sorted(let_go)]
    rows: list[Row] = [
        row | {"actions": actions.get(row["name"], [])}
        for row in await describe(session, found, statuses, progress=False)
    ]

    warnings = unreported_warnings(config.policy.triggers, index.reported_types())
    for warning in warnings:
        print(f"warning: {plain(warning)}", file=sys.stderr)
    cells = [
        (
            row["name"],
            ", ".join(row["actions"]),
            row["state"],
            plain(row["cause"], 60),
            start_of(row, found.usage.now),
            waits_for(row),
        )
        for row in rows
    ]
    table = output.table(("NODE", "AT ONCE", "THEN", "CAUSE", "START", "WAITS FOR"), cells)
    quiet = [f"It would do nothing: none of the {len(index.selected)} selected nodes offends."]
    data = {
        "selectedNodes": len(index.selected),
        "limits": list(limits(found)),
        "nodes": rows,
        "warnings": warnings,
    }
    output.show(data, [*(table if rows else quiet), "", *limits_table(output, found)])
