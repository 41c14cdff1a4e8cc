"""What a Job that ends, a boot, and the cloud do to a machine."""

from draino_py.core.objects.attempts import Kind
from tests.simulator.settings import ASKS, LABELS, TYPES
from tests.simulator.specs import step_of


def heal(world, name):
    for type_, status in {"Ready": "True", **dict.fromkeys(TYPES, "False")}.items():
        world.set_condition(name, type_, status)


def replace_node(world, name):
    world.create(name, labels=LABELS[name])
    heal(world, name)


def reboot(world, name):
    if not (node := world.nodes.get(name)):
        return
    world.edit(name, boot_id=f"boot {world.version}")
    world.set_condition(name, ASKS, "False" if node.condition(ASKS) else None)
    if world.detector_asks_again:
        _later(world, node, 3, lambda: world.set_condition(name, ASKS, "True"))
    if world.driver_uncordons:
        _later(world, node, 1, lambda: world.set_cordon(name, False))


def finish(world, job, *, succeeded, heals):
    node, step = world.nodes.get(job.name), step_of(job.attempt.source)
    is_there = node and node.uid == job.uid
    is_a_rolls_check = job.attempt.source.endswith((".verify", ".after"))
    succeeded = succeeded and not (
        is_there and is_a_rolls_check and node.versions.kernel.endswith("fails-checks")
    )
    job.has_run = True
    if succeeded and is_there and job.attempt.kind is Kind.STEP:
        if job.attempt.reboots:
            reboot(world, job.name)
        if step and step.name == "reboot":
            _boot_into(world, node, step.revision)
        elif heals and not step and not (job.attempt.fences and node.unreachable):
            heal(world, job.name)
    has_nothing_to_do = job.attempt.kind is Kind.PREPARE and job.name in world.up_to_date
    job.output = "E: it failed" if not succeeded else "done" * has_nothing_to_do
    job.succeeded = succeeded


def _boot_into(world, node, revision):
    def harm():
        if "breaks" in revision:
            world.set_condition(node.name, TYPES[0], "True")
        elif "kills" in revision:
            world.set_condition(node.name, "Ready", "Unknown")
            if world.cloud_replaces:
                _later(world, node, 40, lambda: replace_node(world, node.name))

    world.edit(node.name, versions=node.versions.replace(kernel=revision))
    _later(world, node, 25, harm) if revision.endswith("later") else harm()


def _later(world, node, seconds, deed):
    world.later(seconds, lambda: deed() if world.is_there(node) else None)
