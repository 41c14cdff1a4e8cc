"""`kubectl draino status`."""

import asyncio
from collections.abc import Iterable, Iterator
from datetime import datetime

from draino_py.cli.plugin.output import Output, due, relative
from draino_py.cli.plugin.planning import (
    Forecast,
    Row,
    describe,
    nodes_table,
    plan_instance,
    start_of,
    waits_for,
)
from draino_py.cli.plugin.roll import roll_row
from draino_py.cli.plugin.session import Session
from draino_py.cluster.nodes import all_nodes, following
from draino_py.core.lifecycle.breaker import FLEET
from draino_py.core.lifecycle.forecast import in_order
from draino_py.core.objects.node import Node
from draino_py.core.rolls.resources import is_ours
from draino_py.core.text import plain, some

WATCH_SECONDS = 2
RESUME = "`kubectl draino resume --repairs` closes it"


async def status(session: Session) -> None:
    await session.instance()  # Fails before the long listing.
    if not session.parsed.values["watch"]:
        await _show(session, await all_nodes(session.api, may_lag=True).fetch(), None)
        return
    shown = None
    async with following(session.api) as current_nodes:
        while True:
            shown = await _show(session, await current_nodes(), shown)
            await asyncio.sleep(WATCH_SECONDS)


async def _show(session: Session, nodes: Iterable[Node], shown: object) -> object:
    """Returns what it showed, apart from forecasts that move with the clock."""
    instance = await session.instance()
    found = await plan_instance(session, instance, nodes)
    pause, output, now = found.fleet.state.pause, session.output, found.fleet.now
    rows = await describe(session, found, in_order(found.plan.statuses), progress=not instance.dry_run)
    on_hold = sorted(name for name, node in found.cache.index.nodes.items() if node.hold)
    others = await session.other_instances()
    own = {name: each for name, each in found.rolls.items() if is_ours(each, session.owner)}
    current = {name: found.roll_plan.statuses.get(name, each.status) for name, each in sorted(own.items())}
    rolls = [roll_row(own[name], each) for name, each in current.items() if not each.completed_at]
    breakers = sorted(found.plan.open_breakers)
    data = {
        "instance": session.owner,
        "dryRun": instance.dry_run,
        "leader": instance.leader,
        "pause": {"by": pause.by, "reason": pause.reason, "since": pause.since} if pause else None,
        "openBreakers": breakers,
        "onHold": on_hold,
        "otherInstances": None if others is None else [each.to_json() for each in others],
        "policy": instance.arguments,
        "policies": list(policies(found)),
        "rolls": rolls,
        "selectedNodes": len(found.cache.index.selected),
        "limits": list(limits(found)),
        "nodes": rows,
    }
    gist = {**data, "nodes": [(row["name"], row["state"], waits_for(row | {"drain": None})) for row in rows]}
    gist["rolls"] = [{**row, "startedAt": None, "expectedEnd": None} for row in rolls]
    if gist == shown and not output.is_terminal:
        return gist
    leader = instance.leader or "none, so nothing happens; try `kubectl draino doctor`"
    heading = [
        (
            "Leader",
            leader + (" (a dry run, shown as if it had started just now)" if instance.dry_run else ""),
        ),
        ("Paused", f"{relative(pause.since, now)}{pause.explanation}" if pause else "no"),
        *([("Repairs", f"stopped by the breaker of {_owners(breakers)}; {RESUME}")] if breakers else []),
        *([("On hold", some(on_hold))] if on_hold else []),
        ("Flags", " ".join(instance.arguments)),
        *([("Not shown", f"the nodes of {some(list(map(str, others)))}")] if others else []),
    ]
    cells = [
        (row, (row["state"], plain(row["cause"], 60), start_of(row, now), waits_for(row))) for row in rows
    ]
    table = nodes_table(output, found, ("STATE", "CAUSE", "START", "WAITS FOR"), cells)
    if session.parsed.values["watch"]:
        output.clear()
    quiet = [f"None of the {len(found.cache.index.selected)} selected nodes has a fault."]
    output.show(
        data,
        [
            *output.fields(heading),
            "",
            *_policies_table(output, found),
            *_rolls_table(output, rolls, now),
            *limits_table(output, found),
            "",
            *(table if rows else quiet),
        ],
    )
    return gist


def _owners(breakers: Iterable[str]) -> str:
    return " and ".join("--max-repaired" if each == FLEET else f"policy {each}" for each in breakers)


def policies(found: Forecast) -> Iterator[Row]:
    for pool in found.cache.config.pools:
        counts = found.plan.pools[pool.name]
        yield {
            "name": pool.name,
            "selected": counts.selected,
            "unhealthy": counts.unhealthy,
            "outOfService": counts.out_of_service,
            "dryRun": pool.dry_run,
            "pause": pool.pause,
            "problem": pool.problem or pool.repair_problem or None,
        }


def _policies_table(output: Output, found: Forecast) -> list[str]:
    def note(row: Row) -> str:
        paused = "" if row["pause"] is None else f"paused {row['pause']}"
        return "; ".join(filter(None, [row["problem"], paused, row["dryRun"] and "dry run"]))

    rows = [
        (row["name"], row["selected"], row["unhealthy"], row["outOfService"], note(row))
        for row in policies(found)
    ]
    return [*output.table(("POLICY", "NODES", "UNHEALTHY", "OUT", "NOTE"), rows), ""] if rows else []


def _rolls_table(output: Output, rolls: list[Row], now: datetime) -> list[str]:
    rows = [
        (
            row["name"],
            row["stage"],
            row["until"],
            f"{row['done']}, and {row['gone']} deleted" if row["gone"] else row["done"],
            some(row["current"], 3),
            row["left"],
            due(row["expectedEnd"], now),
            row["problem"] or (row["waitsFor"] and row["waitsFor"]["detail"]),
        )
        for row in rolls
    ]
    return (
        [*output.table(("ROLL", "STAGE", "UNTIL", "DONE", "CURRENT", "LEFT", "ENDS", "WAITS FOR"), rows), ""]
        if rows
        else []
    )


def limits(found: Forecast) -> Iterator[Row]:
    for limit in found.fleet.all_limits():
        group = limit.group and ("<none>" if limit.group[1] is None else limit.group[1])
        yield {"flag": limit.flag, "group": group, "used": limit.used, "allowed": limit.allowed}


def limits_table(output: Output, found: Forecast) -> list[str]:
    rows = [
        (row["flag"] + (f" in {row['group']}" if row["group"] else ""), row["used"], row["allowed"])
        for row in limits(found)
    ]
    return output.table(("LIMIT", "USED", "ALLOWED"), rows)
