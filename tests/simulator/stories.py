"""Draws a story from a seed, plays it to its end, and shrinks one that fails."""

from dataclasses import dataclass, replace
from random import Random

from tests.simulator import effects, endings, moves, roll_moves
from tests.simulator.bookings import Bookings
from tests.simulator.gates import Gates
from tests.simulator.guarantees import Guarantees
from tests.simulator.history import History
from tests.simulator.limits import Limits
from tests.simulator.settings import NAMES, draw_config, for_rolls, with_a_chosen_buffer
from tests.simulator.six_rules import SixRules
from tests.simulator.world import World


@dataclass(frozen=True)
class Story:
    seed: int
    # Whether all that follows from a move arrives before the next.
    is_calm: bool
    is_of_rolls: bool
    # Each with the seed of its details.
    moves: tuple
    # Without it, a story that fails in its moves is quicker to shrink.
    has_an_ending: bool = True


# From here on, every other story has bookings. The seeds below keep the stories in which they found faults.
FIRST_WITH_BOOKINGS = 10_000_000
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
    """The rolls of a negative seed have more fields, and its story is always about them."""
    dice = Random(f"moves {seed}")
    is_calm = dice.random() < 0.65
    usual = moves.WEIGHTS | ({} if is_calm else moves.DELAYS)
    usual = usual | {roll_moves.weeks_pass: 1} if seed < 0 else usual
    theme = OF_ROLLS if seed < 0 else dice.choice([{}, OF_REPAIRS, OF_ROLLS, OF_ROLLS])
    # Each story favours some moves, so that long chains of them are not rare.
    weights = [weight * dice.choice([0.2, 1, 1, 3]) * theme.get(each, 1) for each, weight in usual.items()]
    length = (40 if theme is OF_ROLLS else 70) * (1 if is_calm else 2)
    drawn = dice.choices(list(usual), weights, k=length)
    drawn[0] = roll_moves.a_roll_is_applied if theme is OF_ROLLS else drawn[0]
    story = [(each, dice.getrandbits(32)) for each in drawn]
    for _ in range(length // 8 if abs(seed) >= FIRST_WITH_BOOKINGS and seed % 2 else 0):
        story.insert(dice.randrange(len(story)), (moves.someone_books_a_drain, dice.getrandbits(32)))
    return Story(seed, is_calm, theme is OF_ROLLS, tuple(story))


def watched(config, field_managers=True):
    world = World(config, field_managers)
    history = History(world)
    limits = Limits(world, history)
    world.watchers = [Guarantees(world), Gates(world), history, limits, SixRules(world, history, limits)]
    world.watchers.append(Bookings(world))
    for name in NAMES:
        effects.replace_node(world, name)
    world.pass_time(0)
    return world


def config_of(story):
    config = draw_config(Random(f"settings {story.seed}"))
    config = config if Random(f"buffer {story.seed}").random() < 0.25 else with_a_chosen_buffer(config)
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
    world.pods.store = ("a", "d", "e") if Random(f"store {story.seed}").random() < 0.25 else ()
    if story.seed < 0:
        world.has_more_fields, world.up_to_date = True, set(dice.sample(NAMES, dice.randrange(3)))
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
    if not story.has_an_ending:
        return guarantees.moves
    narrator.lines.append("the disturbance is over")
    endings.calm_down(world, heals=dice.random() < 0.5)
    if story.is_of_rolls and dice.random() < 0.5:
        narrator.lines.append("a person clears the way for the rolls")
        endings.see_the_rolls_through(world)
    narrator.lines.append("a person answers every alert")
    endings.answer_the_alerts(world)
    guarantees.after_each_move()
    return guarantees.moves


def first_line(error):
    return str(error).partition("\n")[0] or "a write is not for the node that was planned on"


def failure(story, findings=None):
    try:
        play(story, findings=findings)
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


class Until(list):
    """Ends a story at one finding, and lets it go on past the others."""

    def __init__(self, wanted):
        self.wanted = wanted

    def append(self, finding):
        assert finding != self.wanted, finding


def shrink(story, wanted):
    """Drops ever shorter runs of moves, for as long as the story still fails in the same way."""
    if failure(shorter := replace(story, has_an_ending=False), Until(wanted)) == wanted:
        story = shorter
    length = len(story.moves)
    while length:
        length, start = length // 2, 0
        while length and start < len(story.moves):
            shorter = replace(story, moves=story.moves[:start] + story.moves[start + length :])
            is_same = failure(shorter, Until(wanted)) == wanted
            story, start = (shorter, start) if is_same else (story, start + length)
    return story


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
