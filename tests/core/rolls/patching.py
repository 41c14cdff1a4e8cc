"""A small simulated fleet under a roll with steps, whose Jobs end at once."""

from datetime import timedelta

from draino_py.core.objects.system_pods import SystemPod
from draino_py.core.policy.amounts import Amount
from draino_py.core.policy.settings import Limits
from tests.core.builders import BROKEN, config
from tests.simulator.effects import finish
from tests.simulator.world import World

CANARY = {"name": "canary", "count": 1, "soak": "1h"}
PAST_THE_SOAK = 3700


def settings(**fields):
    return config(BROKEN, limits=Limits(Amount("5")), drain_buffer=timedelta(), **fields)


def fleet(names="abcdef", staging="", **fields):
    world = World(settings(**fields))
    for name in names:
        world.create(name, labels={"env": "staging"} if name in staging else {})
    world.pass_time(5)
    return world


def cni(node):
    return SystemPod("kube-system", "cni", "apps", containers=node.boot_id)


def steps(*names):
    return [{"name": name, "cronJob": name} for name in names]


def start(world, **fields):
    """Applies the roll, and ends no Job."""
    spec = {"nodeSelector": {}, "until": "Repaired", "steps": steps("old"), "revision": "1"} | fields
    world.rolls.apply("roll", {key: value for key, value in spec.items() if value is not None})
    world.settle(timedelta(seconds=30))


def apply(world, fails=False, **fields):
    start(world, **fields)
    return play(world, fails=fails)


def running(world):
    return [f"{job.name}:{job.attempt.source}" for job in world.jobs.present.values()]


def play(world, seconds=0, fails=False):
    """Returns the Jobs that this call saw to their end, each as node:CronJob."""
    world.pass_time(seconds)
    ended = []
    for _ in range(30):
        world.settle(timedelta(seconds=30))
        if not (jobs := [each for each in world.jobs.ever if each.succeeded is None]):
            return ended
        for job in jobs:
            finish(world, job, succeeded=not fails, heals=False)
            ended.append(f"{job.name}:{job.attempt.source}")
        world.reconcile()
    raise AssertionError("the Jobs never end")


def state(world):
    return world.rolls.state_of("roll")[1]
