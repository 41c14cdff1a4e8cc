"""The status that a dry run gives a NodeRoll: which steps would run on which node."""

from datetime import datetime
from itertools import groupby

from draino_py.core.errors import Refused
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.objects.node_roll import NodeNote, RollStatus
from draino_py.core.policy.node_roll import Roll
from draino_py.core.rolls import lookahead
from draino_py.core.rolls.candidates import proposal
from draino_py.core.rolls.resources import INVALID, Resources
from draino_py.core.rolls.status import DRY_RUN, MOST_NODES_LISTED, unusable
from draino_py.core.text import count, some


def work_of(case: Case) -> list[str]:
    """What a proposed turn does to its node, in order."""
    steps = [each.name for each in case.turn.steps] if case.turn else []
    return ["drain"] * (not case.keeps_its_pods) + steps + ["verify"] * bool(case.policy.verify)


def preview(roll: Roll, known: Resources, nodes: NodeCache, now: datetime) -> RollStatus:
    """It reads no pods, so within a stage it goes by the nodes' names."""
    resource = known.objects[roll.name]
    if roll.problem:
        return unusable(resource, INVALID, roll.problem, now)
    try:
        usage = lookahead.as_if_applied(resource, nodes, known, ClusterState(), now)
    except Refused as error:
        return unusable(resource, DRY_RUN, f"A dry run, which would take no node: {error}", now)
    turns = []
    for each in lookahead.in_turn(usage):
        work = ", ".join(work_of(proposal(usage, each.node, each.stage)))
        turns.append((each.node, f"the stage {each.stage.stage.name} ({work})"))
    groups = (
        f"{some([name for name, _ in same], 3)} in {work}" for work, same in groupby(turns, lambda e: e[1])
    )
    message = "; ".join([f"A dry run, which would roll {count(len(turns), 'node')}", *groups])
    message += f". It would be blocked: {roll.repair_problem}" if roll.repair_problem else ""
    message += ". To let it start, drop --dry-run, or the chart's dryRun"
    notes = (NodeNote(name, "waiting", message=work) for name, work in turns[:MOST_NODES_LISTED])
    status = unusable(resource, DRY_RUN, message, now)
    return status.replace(
        nodes=tuple(notes), progress=f"0/{len(turns)}", total=len(turns), waiting=len(turns)
    )
