"""How every story ends: the trouble stops, the rolls are seen through, and a person answers every alert."""

import re
from dataclasses import replace
from datetime import timedelta

from draino_py.core.lifecycle.stages import Stage
from draino_py.core.objects.node import NO_VERSIONS
from draino_py.core.values.keys import (
    DRAIN_AT_ANNOTATION,
    DRAIN_CONDITION,
    HOLD_ANNOTATION,
    INCIDENTS_ANNOTATION,
    RETRY_ANNOTATION,
)
from tests.simulator import effects, roll_moves
from tests.simulator.settings import LABELS, NAMES
from tests.simulator.specs import ROLLS

# Others put these on the nodes, and a node's past outlives its incident.
MAY_STAY = {HOLD_ANNOTATION, RETRY_ANNOTATION, INCIDENTS_ANNOTATION, "draino/rolls", "example.com/note"}


def settle(world, heals):
    def work():
        if job := world.jobs.next_to_finish():
            effects.finish(world, job, succeeded=True, heals=heals)
        return job

    # A roll's windows open and close for ever.
    world.settle(timedelta(days=3), work)


def calm_down(world, heals):
    """Every node is then in service, or has raised an alert."""
    world.jobs.refusal = world.jobs.obstacle = ""
    world.is_calm, world.detector_asks_again, world.driver_uncordons = True, False, False
    world.pods.closed_budgets.clear()
    world.surround(pause=None, pending_pods=0)
    settle(world, heals)
    for status in world.plan.statuses:
        # A short daily window can outlast the days that `settle` allows.
        has_an_end = status.wait and (status.wait.reason.alert or status.wait.reason == "drain-window")
        assert has_an_end, f"a node stays {status.state}, and raises no alert"
    for name in world.rolls.resources:
        is_at_an_end = world.rolls.state_of(name)[0] in ("Complete", "Failed")
        assert is_at_an_end or world.rolls.waits_for(name), "a roll stays, and does not say why"


def clear_the_way(world):
    limits = replace(world.first_config.limits, max_unhealthy=None)
    world.pods.asks.clear()
    world.pods.unready.clear()
    world.rolls.firing = []
    world.reconfigure(replace(world.first_config, limits=limits))
    for name in list(world.nodes):
        notes = {
            key: each for key, each in world.nodes[name].annotations.items() if key != DRAIN_AT_ANNOTATION
        }
        world.edit(name, leaving="", request=None, versions=NO_VERSIONS, annotations=notes)
        world.annotate(name, HOLD_ANNOTATION, "false")
        effects.heal(world, name)


def see_the_rolls_through(world):
    """With nothing in its way, a roll comes to an end or to a failed node."""

    def unfinished():
        return [
            name
            for name in world.rolls.resources
            if world.rolls.state_of(name)[0] not in ("Complete", "Failed")
            if all(row["result"] != "failed" for row in world.rolls.report(name))
        ]

    for name in list(world.rolls.resources):
        roll_moves.mend(world, name)
    for name in set(NAMES) - world.nodes.keys():
        effects.replace_node(world, name)
    clear_the_way(world)
    for _ in range(4 * len(NAMES)):
        settle(world, heals=True)
        if not (names := unfinished()):
            return
        for node in list(world.nodes.values()):
            do_a_persons_part(world, node, names)
        world.resume_repairs()
        if not any(node.unschedulable for node in world.nodes.values()):
            for name in list(world.rolls.resources):
                world.rolls.retry_roll(name)  # A deleted node keeps its slot until then, in every roll.
    raise AssertionError(
        f"a roll never ends, though nothing is in its way\n{world.rolls.waits_for(names[0])}"
    )


def do_a_persons_part(world, node, rolls):
    effects.heal(world, node.name)
    for roll in rolls:  # `clear_the_way` or another roll has changed a canary's kernel.
        if re.search(
            f"(canary {node.name} has|^{node.name} is a canary).*its roll expects",
            world.rolls.waits_for(roll),
        ):
            world.rolls.cancel(node.name, roll)
    rows = ((roll, row) for roll in rolls for row in world.rolls.report(roll) if row["node"] == node.name)
    roll = next((roll for roll, row in rows if row["result"] == "current"), None)
    until = roll and world.rolls.resources[roll].spec["until"]
    if not (node.unschedulable or (node.own_record and node.own_record.fenced)):
        return
    if until == "Rebooted" and world.waits_for(node) == "quarantined":
        effects.reboot(world, node.name)  # Only that clears some faults.
        world.rolls.retry(node.name)
    elif until in ("Replaced", "Deleted"):
        effects.replace_node(world, node.name)
    elif until == "Cancelled":
        world.rolls.cancel(node.name, roll)
    elif until == "Rebooted":
        effects.reboot(world, node.name)
    else:  # It is out for something else, so the cloud's new one is the shortest way.
        effects.replace_node(world, node.name)


def answer_the_alerts(world):
    """The commands that the waits name bring every node back, and nothing of ours is left."""
    for name in list(world.rolls.resources):
        world.rolls.delete(name)
    for name in set(NAMES) - world.nodes.keys():
        effects.replace_node(world, name)
    clear_the_way(world)
    for _ in range(2 * len(NAMES)):
        world.run()
        for status in world.plan.statuses:
            name = status.node.name
            if not (status.wait and status.wait.reason == "roll-halted"):  # A canary would fail.
                world.edit(name, boot_id=f"at {world.now}")
            world.occupied.discard(status.node.uid)
            for roll in ROLLS:
                world.rolls.cancel(name, roll)
            if status.wait and status.wait.reason == "not-listed":
                world.annotate(name, HOLD_ANNOTATION, "true")
                world.set_cordon(name, False)
                world.run()
                world.annotate(name, HOLD_ANNOTATION, "false")
            elif status.state is Stage.QUARANTINED and status.node.record.past is None:
                world.rolls.retry(name)
            elif (status.wait and status.wait.reason in ("quarantined", "skip-uncordon", "drain-failed")) or (
                status.wait and status.wait.reason == "skipped"
            ):
                world.set_cordon(name, False)
        world.resume_repairs()
        settle(world, heals=True)
        if not world.plan.statuses:
            break
    for status in world.plan.statuses:
        raise AssertionError(f"a healthy node stays {status.state}, for {status.wait and status.wait.reason}")
    assert not world.jobs.present, "a Job or a remediation is left over"
    for name, node in world.nodes.items():
        marks = [*node.labels.keys() - LABELS[name].keys(), *node.annotations.keys() - MAY_STAY, *node.taints]
        # docs/reference/guarantees.md gives this limit.
        has_condition = node.condition(DRAIN_CONDITION) and world.refused_conditions[node.uid] < 3
        is_clean = not (node.own_record or has_condition or world.cordoned_by_us(node))
        assert is_clean and (not marks or node.uid in world.copies), f"a mark is left over: {marks}"
