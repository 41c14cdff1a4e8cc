"""Draws a story from a seed, plays it to its end, and shrinks one that fails."""

from dataclasses import dataclass, replace
from datetime import timedelta
from random import Random

from draino_py.core.lifecycle.stages import Stage
from draino_py.core.objects.node import NO_VERSIONS
from draino_py.core.values.keys import (
    DRAIN_CONDITION,
    HOLD_ANNOTATION,
    INCIDENTS_ANNOTATION,
    RETRY_ANNOTATION,
)
from tests.simulator import effects, moves, roll_moves
from tests.simulator.gates import Gates
from tests.simulator.guarantees import Guarantees
from tests.simulator.history import History
from tests.simulator.limits import Limits
from tests.simulator.settings import LABELS, NAMES, draw_config, for_rolls
from tests.simulator.six_rules import SixRules
from tests.simulator.world import World

# Others put these on the nodes, and a node's past outlives its incident.
MAY_STAY = {HOLD_ANNOTATION, RETRY_ANNOTATION, INCIDENTS_ANNOTATION, "draino/rolls", "example.com/note"}


@dataclass(frozen=True)
class Story:
    seed: int
    # Whether all that follows from a move arrives before the next.
    is_calm: bool
    is_of_rolls: bool
    # Each with the seed of its details.
    moves: tuple


OF_REPAIRS = dict.fromkeys(
    (
        moves.a_broken_node_dies,
        moves.someone_cordons_or_uncordons,
        moves.a_drain_ends,
        moves.a_job_moves_on,
        moves.jobs_are_refused_or_cannot_start,
        moves.the_watch_on_jobs_falls_silent,
        moves.time_passes,
        moves.a_node_heals,
    ),
    4,
)
# Faults would crowd out every roll.
OF_ROLLS = (
    {each: 1.5 if each.__module__ == roll_moves.__name__ else 0.08 for each in moves.WEIGHTS}
    | dict.fromkeys(moves.DELAYS, 0.25)
    | {
        roll_moves.the_work_goes_on: 5,
        moves.someone_requests_or_cancels_a_drain: 0.7,
        moves.a_node_reboots: 0.5,
    }
)


def draw(seed):
    dice = Random(f"moves {seed}")
    is_calm = dice.random() < 0.65
    usual = moves.WEIGHTS | ({} if is_calm else moves.DELAYS)
    theme = dice.choice([{}, OF_REPAIRS, OF_ROLLS, OF_ROLLS])
    # Each story favours some moves, so that long chains of them are not rare.
    weights = [weight * dice.choice([0.2, 1, 1, 3]) * theme.get(each, 1) for each, weight in usual.items()]
    length = (40 if theme is OF_ROLLS else 70) * (1 if is_calm else 2)
    drawn = dice.choices(list(usual), weights, k=length)
    drawn[0] = roll_moves.a_roll_is_applied if theme is OF_ROLLS else drawn[0]
    return Story(seed, is_calm, theme is OF_ROLLS, tuple((each, dice.getrandbits(32)) for each in drawn))


def watched(config, field_managers=True):
    world = World(config, field_managers)
    history = History(world)
    limits = Limits(world, history)
    world.watchers = [Guarantees(world), Gates(world), history, limits, SixRules(world, history, limits)]
    for name in NAMES:
        effects.replace_node(world, name)
    world.pass_time(0)
    return world


def config_of(story):
    config = draw_config(Random(f"settings {story.seed}"))
    return for_rolls(config) if story.is_of_rolls else config


class Narrator:
    def __init__(self):
        self.lines = []

    def on_job(self, job):
        self.lines.append(f"    {job.name}: a Job of {job.attempt.source}")

    def on_landed(self, landed):
        attempt = landed.after.own_record and landed.after.record.attempts[-1:]
        about = f" ({attempt[0].name}: {attempt[0].result or 'under way'})" if attempt else ""
        self.lines.append(f"    {landed.after.name}: {landed.action.name}{about} {landed.request.write.why}")


def play(story, lines=None, findings=None):
    """Raises AssertionError if a promise is broken. Returns the moves of the table that were made."""
    dice = Random(f"surroundings {story.seed}")
    world = watched(config_of(story), field_managers=dice.random() < 0.7)
    world.is_calm, world.findings = story.is_calm, findings
    world.detector_asks_again, world.driver_uncordons = dice.random() < 0.25, dice.random() < 0.12
    world.cloud_replaces = dice.random() < 0.6
    world.jobs.remediator_uncordons = dice.random() < 0.5
    guarantees, narrator = world.watchers[0], Narrator()
    if lines is not None:
        narrator.lines = lines
        world.watchers.insert(0, narrator)
    for move, seed in story.moves:
        line = len(narrator.lines)
        narrator.lines.append(move.__name__.replace("_", " "))
        about = move(world, Random(seed))
        narrator.lines[line] += f": {about}" if about else ""
        if story.is_calm:
            world.run()
        guarantees.after_each_move()
    narrator.lines.append("the disturbance is over")
    calm_down(world, heals=dice.random() < 0.5)
    narrator.lines.append("a person answers every alert")
    answer_the_alerts(world)
    guarantees.after_each_move()
    return guarantees.moves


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
        assert status.wait and status.wait.reason.alert, f"a node stays {status.state}, and raises no alert"
    for name in world.rolls.resources:
        is_at_an_end = world.rolls.state_of(name)[0] in ("Complete", "Failed")
        assert is_at_an_end or world.rolls.waits_for(name), "a roll stays, and does not say why"


def answer_the_alerts(world):
    """The commands that the waits name bring every node back, and nothing of ours is left."""
    limits = replace(world.first_config.limits, max_unhealthy=None)
    world.reconfigure(replace(world.first_config, limits=limits))
    world.pods.asks.clear()
    for name in list(world.rolls.resources):
        world.rolls.delete(name)
    for name in list(world.nodes):
        world.edit(name, leaving="", request=None, versions=NO_VERSIONS)
        world.annotate(name, HOLD_ANNOTATION, "false")
        effects.heal(world, name)
    for _ in range(2 * len(NAMES)):
        world.run()
        for status in world.plan.statuses:
            world.edit(name := status.node.name, boot_id=f"at {world.now}")
            world.occupied.discard(status.node.uid)
            world.rolls.cancel(name)
            if status.state is Stage.QUARANTINED and status.node.record.past is None:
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
        is_clean = not (node.own_record or node.condition(DRAIN_CONDITION) or world.cordoned_by_us(node))
        assert is_clean and (not marks or node.uid in world.copies), f"a mark is left over: {marks}"


def first_line(error):
    return str(error).partition("\n")[0] or "a write is not for the node that was planned on"


def failure(story):
    try:
        play(story)
    except AssertionError as error:
        return first_line(error)
    return None


def all_findings(story):
    """It goes on past a broken rule of rolls, so that a common finding hides no other."""
    findings = []
    try:
        play(story, findings=findings)
    except AssertionError as error:
        findings.append(first_line(error))
    return list(dict.fromkeys(findings))


def shrink(story, wanted):
    """Drops ever shorter runs of moves, for as long as the story still fails in the same way."""
    length = len(story.moves)
    while length:
        length, start = length // 2, 0
        while length and start < len(story.moves):
            shorter = replace(story, moves=story.moves[:start] + story.moves[start + length :])
            story, start = (shorter, start) if wanted in all_findings(shorter) else (story, start + length)
    return story


class Until(list):
    """Ends a story at one finding, and lets it go on past the others."""

    def __init__(self, wanted):
        self.wanted = wanted

    def append(self, finding):
        assert finding != self.wanted, finding


def tell(story, finding=None):
    """For one that fails."""
    finding = finding or failure(story)
    story, lines = shrink(story, finding), []
    try:
        play(story, lines, Until(finding))
    except AssertionError as error:
        lines.append(f"FAILS: {error}")
    policies = config_of(story).pools
    steps = [step.name for policy in policies for step in policy.repair_steps]
    return "\n".join([f"Seed {story.seed}, with the steps {steps}:", *lines])
