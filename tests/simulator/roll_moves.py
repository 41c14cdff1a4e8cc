"""What people, tenants and the cloud do around a roll. See moves.py."""

from tests.simulator import effects, pods, specs
from tests.simulator.history import is_sick
from tests.simulator.moves import move, pick
from tests.simulator.settings import ASKS, NAMES


def pick_roll(world, dice):
    """Its name and its spec, or two Nones."""
    rolls = world.rolls.resources
    return (name := dice.choice(sorted(rolls)), rolls[name].spec) if rolls else (None, None)


def pick_patched(world, dice):
    """More often the node that last had a Job, which may be soaking."""
    return world.jobs.ever[-1].name if world.jobs.ever and dice.random() < 0.6 else pick(world, dice)


@move(3)
def the_work_goes_on(world, dice):
    """Drains and Jobs end well, as they mostly do."""
    done = []
    for _ in range(dice.choice([1, 1, 2, 3, 6])):
        world.run() if world.is_calm or dice.random() < 0.5 else None
        if job := world.jobs.next_to_finish():
            effects.finish(world, job, succeeded=True, heals=True)
            world.reconcile()
            done.append(f"{job.attempt.source} on {job.name}")
        elif world.draining:
            node, record = world.draining[0]
            world.end_drain(node, record, succeeded=True)
            done.append(f"the drain of {node.name}")
        else:
            world.pass_time(seconds := dice.choice([10, 30, 210]))
            done.append(f"{seconds}s")
    return done


@move(0.8)
def a_roll_is_applied(world, dice):
    """A new one, or a new revision of one that is there."""
    name = specs.ROLLS[bool(world.applied) and dice.random() < 0.25]
    spec = specs.draw_roll(dice, name, len(world.applied))
    spec = specs.with_more_fields(dice, name, spec) if world.has_more_fields else spec
    world.applied.append((name, spec))
    for node in NAMES if "onlyIf" in spec else ():
        world.set_condition(node, ASKS, "True")
    world.rolls.apply(name, spec)
    return name, specs.in_short(spec)


def weeks_pass(world, dice):
    """Only a story whose rolls may have `every` draws this."""
    for _ in range(dice.choice([0, 3, 8])):
        the_work_goes_on(world, dice)
    world.pass_time(specs.EVERY_HOURS * 3600)


@move(0.15)
def a_revision_comes_back(world, dice):
    if world.applied:
        name, spec = dice.choice(world.applied)
        world.rolls.apply(name, spec)
        return name, spec["revision"]
    return None


@move(0.5)
def a_roll_is_edited(world, dice):
    name, spec = pick_roll(world, dice)
    if name:
        edit = dice.choice([{"paused": True}, {"paused": True}, {"maxUnavailable": 2}, *specs.TYPOS, "steps"])
        new = specs.with_new_steps(spec, world.version) if edit == "steps" else spec | edit
        world.rolls.apply(name, new)
        return name, edit
    return None


@move(0.8)
def a_roll_is_mended(world, dice):
    """It loses its typo and its pause, or is created again."""
    name = dice.choice(world.applied)[0] if world.applied else None
    if name:
        mend(world, name)
    return name


def mend(world, name):
    last = world.last_specs[name]
    first = next(spec for each, spec in world.applied if (each, spec["revision"]) == (name, last["revision"]))
    spec = first | ({"steps": last["steps"]} if "steps" in last else {})
    if name not in world.rolls.resources or spec != last:
        world.rolls.apply(name, spec)


@move(0.3)
def a_roll_is_deleted_or_replaced(world, dice):
    name, spec = pick_roll(world, dice)
    if name:
        world.rolls.delete(name)
        if is_replaced := dice.random() < 0.6:
            world.run() if dice.random() < 0.5 else None
            world.rolls.apply(name, spec)
        return name, "replaced" if is_replaced else "deleted"
    return None


@move(0.04)
def a_run_is_deleted(world, dice):
    name, _ = pick_roll(world, dice)
    return name if name and world.rolls.delete_run(name) else None


@move(0.4)
def someone_cancels(world, dice):
    name, (roll, _) = pick(world, dice), pick_roll(world, dice)
    if name not in world.nodes:
        return None
    jobs, has_a_fault = len(world.jobs.ever), is_sick(world.nodes[name])
    if world.rolls.cancel(name, roll) and world.is_calm:
        world.run()
        made = [job for job in world.jobs.ever[jobs:] if job.name == name]
        # A broken node goes to its policy, whose steps are then due.
        world.tell("cancel_had_its_effect", [job for job in made if job.attempt.planned or not has_a_fault])
    return name, roll


@move(1)
def someone_retries(world, dice):
    roll, _ = pick_roll(world, dice)
    if roll and dice.random() < 0.4:
        world.rolls.retry_roll(roll)
        return roll
    world.rolls.retry(name := pick_patched(world, dice))
    return name


@move(0.5)
def nodes_ask_for_a_reboot(world, dice):
    names = dice.choice([NAMES, NAMES, [dice.choice(NAMES)]])
    status = "True" if len(names) > 1 else dice.choice(["True", "False"])
    for name in names:
        world.set_condition(name, ASKS, status)
    return *names, status


@move(0.4)
def an_alert_or_a_workload_changes(world, dice):
    world.rolls.firing = dice.choice([[], [{"alertname": "Down", "severity": "critical"}]])
    world.pods.unready = set(dice.choice([(), (), NAMES]))
    world.reconcile()
    return world.rolls.firing, sorted(world.pods.unready)


@move(1)
def a_pod_asks_for_time(world, dice):
    world.pods.ask(name := pick(world, dice), ask := dice.choice(pods.ASKS))
    return name, ask


@move(0.8)
def a_pod_finishes(world, dice):
    if world.pods.asks:
        world.pods.ask(name := dice.choice(sorted(world.pods.asks)), None)
        return name
    return None


@move(0.4)
def a_budget_closes_or_opens(world, dice):
    closed = world.pods.closed_budgets
    closed.clear() if closed else closed.add(pick(world, dice))
    world.reconcile()
    return sorted(closed) or "all are open"


@move(0.3)
def the_cloud_reclaims_a_node(world, dice):
    world.delete(name := pick_patched(world, dice))
    if is_replaced := dice.random() < 0.8:
        world.run() if world.is_calm else None
        effects.replace_node(world, name)
    return name, "and replaces it" if is_replaced else "for good"


@move(0.2)
def a_node_is_down_for_a_while(world, dice):
    world.set_condition(name := pick_patched(world, dice), "Ready", "Unknown")
    world.later(seconds := dice.choice([10, 250]), lambda: world.set_condition(name, "Ready", "True"))
    return name, f"{seconds}s"
