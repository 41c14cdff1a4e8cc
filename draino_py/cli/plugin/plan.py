"""`kubectl draino plan`."""

import sys

from draino_py.cli.draino_flags import build_policy
from draino_py.cli.plugin.session import Session
from draino_py.cli.plugin.status import limits, limits_table
from draino_py.cli.plugin.survey import (
    VERBS,
    Row,
    describe,
    start_of,
    survey,
    waits_for,
    with_room_for_the_queue,
)
from draino_py.cluster.nodes import all_nodes
from draino_py.core import lease_notes
from draino_py.core.conditions import unreported_warnings
from draino_py.core.forecast import assume, in_order
from draino_py.core.steps import Standing, State
from draino_py.core.text import plain
from draino_py.operator.alarm import now


async def plan(session: Session) -> None:
    policy, output, moment = build_policy(session.parsed), session.output, now()
    nodes = await all_nodes(session.api).fetch()
    for assumption in session.parsed.values["assume"]:
        nodes = assume(nodes, assumption, policy, moment)
    lease = await session.lease(dry_run=False)
    last_start = lease_notes.read_last_start(lease.annotations) if lease else None
    found = await survey(session, policy, nodes, last_start, pretend=True)
    found = await with_room_for_the_queue(session, found)

    actions: dict[str, list[str]] = {}
    for step in found.taken:
        if step.action in VERBS:
            actions.setdefault(step.node.name, []).append(VERBS[step.action])
    standings, fleet = in_order(found.plan.standings), found.ledger.fleet
    let_go = actions.keys() - {standing.node.name for standing in standings}
    standings += [Standing(fleet.nodes[name], State.HEALTHY) for name in sorted(let_go)]
    rows: list[Row] = [
        row | {"actions": actions.get(row["name"], [])}
        for row in await describe(session, found, standings, progress=False)
    ]

    warnings = unreported_warnings(policy.conditions, fleet.reported_types())
    for warning in warnings:
        print(f"warning: {plain(warning)}", file=sys.stderr)
    cells = [
        (
            row["name"],
            ", ".join(row["actions"]),
            row["state"],
            plain(row["cause"], 60),
            start_of(row, found.scene.now),
            waits_for(row),
        )
        for row in rows
    ]
    table = output.table(("NODE", "AT ONCE", "THEN", "CAUSE", "START", "WAITS FOR"), cells)
    quiet = [f"It would do nothing: none of the {found.scene.selected} selected nodes offends."]
    data = {
        "selectedNodes": found.scene.selected,
        "limits": list(limits(found)),
        "nodes": rows,
        "warnings": warnings,
    }
    output.show(data, [*(table if rows else quiet), "", *limits_table(output, found)])
