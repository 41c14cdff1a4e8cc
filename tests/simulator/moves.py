"""All that can happen in a story. Each move takes its details from `dice`, and returns what it was about."""

from dataclasses import replace
from datetime import timedelta

from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.cluster_state import Pause
from draino_py.core.objects.node import Request
from draino_py.core.policy.amounts import Amount
from draino_py.core.values import keys
from draino_py.core.values.times import format_time
from tests.simulator.effects import finish, reboot
from tests.simulator.settings import LABELS, NAMES, TYPES
from tests.simulator.world import Replica

# Each move, with how often it is drawn.
WEIGHTS = {}


def move(weight):
    return lambda function: WEIGHTS.update({function: weight}) or function


def pick(world, dice):
    """More often a node that is out, as that is where things go wrong."""
    out = [name for name, node in world.nodes.items() if node.own_record]
    return dice.choice(out if out and dice.random() < 0.7 else NAMES)


# The machines.


@move(5)
def a_node_breaks(world, dice):
    world.set_condition(name := dice.choice(NAMES), type_ := dice.choice(TYPES), "True")
    return name, type_


@move(2)
def a_node_heals(world, dice):
    name, types = pick(world, dice), dice.choice([TYPES, TYPES, TYPES[:1], TYPES[1:]])
    for type_ in types:
        world.set_condition(name, type_, dice.choice(["False", "False", None]))
    return name, *types


@move(1.5)
def a_node_falls_silent(world, dice):
    name, types = pick(world, dice), dice.choice([("Ready", *TYPES), ("Ready",), ("Ready",), TYPES[:1]])
    for type_ in types:
        world.set_condition(name, type_, "Unknown")
    return name, *types


@move(1)
def a_broken_node_dies(world, dice):
    world.set_condition(name := dice.choice(NAMES), TYPES[0], "True")
    world.run()
    for type_ in ("Ready", *TYPES):
        world.set_condition(name, type_, "Unknown")
    return name


@move(1)
def a_kubelet_reports(world, dice):
    report = dice.choice([("True", ""), ("True", ""), ("False", ""), ("False", "container runtime is down")])
    world.set_condition(name := pick(world, dice), "Ready", *report)
    return name, *report


@move(1)
def a_node_reboots(world, dice):
    reboot(world, name := pick(world, dice))
    return name


@move(0.3)
def a_node_is_deleted(world, dice):
    world.delete(name := pick(world, dice))
    return name


@move(0.7)
def a_name_is_reused(world, dice):
    name = pick(world, dice)
    world.create(name, labels=LABELS[name], copy_marks=dice.random() < 0.3)
    world.set_condition(name, TYPES[0], dice.choice(["True", "False"]))
    return name


@move(6)
def time_passes(world, dice):
    world.pass_time(seconds := dice.choice((1, 5, 30, 60, 110, 600)))
    return f"{seconds}s"


@move(9)
def a_drain_ends(world, dice):
    if world.draining:
        (node, record), luck = dice.choice(world.draining), dice.random()
        world.end_drain(node, record, succeeded=luck > 0.15, leaves_a_pod=luck < 0.3)
        return node.name, "failed" if luck <= 0.15 else "a pod is left" if luck < 0.3 else "empty"
    return None


@move(12)
def a_job_moves_on(world, dice):
    jobs = [job for job in world.jobs.present.values() if job.succeeded is None and world.jobs.can_start(job)]
    if not jobs:
        return None
    job, luck = dice.choice(jobs), dice.random()
    if job.has_run:
        finish(world, job, succeeded=luck > 0.25, heals=luck > 0.55)
    job.has_run = True
    world.reconcile()
    return job.name, job.attempt.name, {None: "starts", True: "succeeds", False: "fails"}[job.succeeded]


@move(1)
def jobs_are_refused_or_cannot_start(world, dice):
    jobs = world.jobs
    jobs.refusal, jobs.obstacle = dice.choice([("", ""), ("", ""), ("over a quota", ""), ("", "no image")])
    world.reconcile()
    return jobs.refusal or jobs.obstacle or "no longer"


# People, and other tools.


@move(1.5)
def someone_cordons_or_uncordons(world, dice):
    name, deeds = pick(world, dice), dice.choice([[True], [False], [False], [False, True]])
    for on in deeds:
        world.set_cordon(name, on)
    return name, *("cordon" if on else "uncordon" for on in deeds)


@move(1)
def someone_annotates(world, dice):
    name, key = (
        pick(world, dice),
        dice.choice([keys.RETRY_ANNOTATION, keys.HOLD_ANNOTATION, "example.com/note"]),
    )
    world.annotate(name, key, value := dice.choice(["true", "false"]))
    return name, f"{key}={value}"


@move(0.7)
def someone_requests_or_cancels_a_drain(world, dice):
    node = world.nodes.get(name := pick(world, dice))
    if node and node.request:
        world.rolls.cancel(name)
        return name, "cancel"
    world.edit(name, request=Request(world.now, "by someone"))
    return name, "request"


def someone_books_a_drain(world, dice):
    """Or moves the booking, mistypes it, or cancels it."""
    node = world.nodes.get(name := dice.choice([pick(world, dice), dice.choice(NAMES)]))
    if node and node.booking and dice.random() < 0.5:
        world.rolls.cancel(name)
        return name, "cancel"
    ahead = dice.choice([1, 20, 50, 200, 1000, 4000, None])
    at = format_time(world.now + timedelta(seconds=ahead)) if ahead else "tomorrow"
    world.annotate(name, keys.DRAIN_AT_ANNOTATION, at)
    return name, f"in {ahead}s" if ahead else at


@move(0.3)
def someone_deletes_a_job(world, dice):
    if jobs := [key for key, job in world.jobs.present.items() if job.attempt in running(world, job)]:
        job = world.jobs.present.pop(dice.choice(jobs))
        world.tell("job_deleted", job)
        world.reconcile()
        return job.name, job.attempt.name
    return None


def running(world, job):
    """The attempt, once its record says that its Job was seen. The gap before is a known limit."""
    record = (node := world.nodes.get(job.name)) and node.own_record
    is_seen = record and record.running and record.running.created
    return [job.attempt] if is_seen and record.running.started_at == job.attempt.started_at else []


@move(0.2)
def go_draino_leaves_a_node(world, dice):
    node = world.nodes.get(name := dice.choice(NAMES))
    if node and not (node.record or node.unschedulable):
        world.set_condition(name, TYPES[0], dice.choice(["True", "False"]))
        world.edit(
            name, unschedulable=True, annotations={**node.annotations, keys.CONDITIONS_ANNOTATION: TYPES[0]}
        )
        world.set_cordon(name, dice.random() < 0.7)
    return name


@move(0.5)
def an_autoscaler_comes_or_goes(world, dice):
    world.edit(name := pick(world, dice), leaving=(sign := dice.choice(["", "", "it has a taint"])))
    return name, sign


@move(1)
def the_surroundings_change(world, dice):
    pause, pending = dice.choice([None, None, Pause("pause")]), dice.choice([0, 0, 0, 1, None])
    world.surround(pause=pause, pending_pods=pending)
    return "paused" if pause else "not paused", f"{pending} pending"


@move(0.3)
def someone_resumes_repairs(world, dice):
    world.run()
    world.resume_repairs()


@move(1.2)
def the_policy_is_edited(world, dice):
    if not (pools := world.first_config.pools):
        return None
    renamed = tuple(replace(step, name=f"new-{step.name}") for step in pools[0].repair_steps)
    edits = [{}, {}, None, {"problem": "a typo"}, {"repair_problem": "no CronJob"}, {"pause": "by someone"}]
    edit = dice.choice([*edits, {"repair_steps": renamed}, {"skip_drain": True}])
    world.reconfigure(replace(world.config, pools=() if edit is None else (replace(pools[0], **edit),)))
    return "deleted" if edit is None else list(edit) or "restored"


@move(0.2)
def the_limit_is_changed(world, dice):
    limit = dice.choice("13")
    world.reconfigure(replace(world.config, limits=replace(world.config.limits, max_cordoned=Amount(limit))))
    world.standby = Replica(NodeCache(world.config))
    world.end_term(crash=True, fail_over=False)
    return limit


# The operator's own troubles. These matter in the stories where things do not arrive by themselves.


@move(1)
def the_term_ends(world, dice):
    world.end_term(crash=(crash := dice.random() < 0.6), fail_over=dice.random() < 0.5)
    return "by a crash" if crash else None


@move(0.7)
def the_watch_on_jobs_falls_silent(world, dice):
    """Often just as a pod starts, and before a stop."""
    world.jobs.fall_silent()
    world.reconcile()
    if dice.random() < 0.5 and (about := a_job_moves_on(world, dice)):
        world.surround(pause=Pause("pause"))
        return *about, "paused"
    return None


def the_watch_delivers(world, dice):
    if not world.leader.fresh:
        world.relist()
    elif world.leader.inbox:
        world.deliver(dice.choice(list(world.leader.inbox)))


def a_watch_catches_up(world, dice):
    replica = dice.choice([world.leader, world.leader, world.standby])
    (world.deliver_all if replica.fresh else world.relist)(replica)


def the_watch_breaks(world, dice):
    world.lose_watch()


def a_write_moves_on(world, dice):
    if world.requests:
        request = dice.choice(world.requests)
        (world.answer if request.served else world.serve)(request)


def a_write_goes_wrong(world, dice):
    if sent := [request for request in world.requests if request.sent]:
        request = dice.choice(sent)
        is_lost = request.served or dice.random() < 0.5
        world.answer(request, lost=True) if is_lost else world.refuse(request)
        return request.write.node.name, request.write.action.name, "no answer" if is_lost else "refused"
    return None


def a_task_moves_on(world, dice):
    if dice.random() < 0.5:
        world.look_at_pods()
    elif world.leader.fresh and world.jobs.catch_up():
        world.reconcile()


def a_write_of_a_roll_moves_on(world, dice):
    world.rolls.move_on(dice)


def a_write_of_a_roll_goes_wrong(world, dice):
    return world.rolls.go_wrong(dice)


def everything_arrives(world, dice):
    world.run()


DELAYS = {
    the_watch_delivers: 8,
    a_watch_catches_up: 6,
    the_watch_breaks: 1,
    a_write_moves_on: 30,
    a_write_goes_wrong: 4,
    a_task_moves_on: 8,
    a_write_of_a_roll_moves_on: 12,
    a_write_of_a_roll_goes_wrong: 2,
    the_term_ends: 2,
    everything_arrives: 8,
}
