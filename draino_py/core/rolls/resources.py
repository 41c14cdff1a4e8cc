"""What the cluster says of rolls: the NodeRolls that one instance carries out, and the runs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from draino_py.core.objects.node_roll import Begun, NodeRoll
from draino_py.core.objects.run import JobSelector, NodeRollRun
from draino_py.core.policy.node_roll import MOST_ROLLS, Roll, read_roll
from draino_py.core.policy.pauses import pause_in
from draino_py.core.text import plain
from draino_py.core.values.keys import (
    INSTANCE_LABEL,
    REQUESTED_BY_ANNOTATION,
    instance_mark,
)

# The reasons of the condition Failed that only the leader can find.
INVALID, REPAIR_NOT_READY, RUN_NOT_READY = "InvalidSpec", "RepairNotReady", "RunNotReady"
NO_PROMETHEUS = "spec.waitForAlerts: the operator has no Prometheus to ask; start it with --prometheus-url"
NO_RUNS = "the cluster or the operator's role lacks NodeRollRuns; run `kubectl apply -f manifests/`"


@dataclass(frozen=True, slots=True)
class Resources:
    # Every NodeRoll by name, and this instance's as they were read, oldest first.
    objects: Mapping[str, NodeRoll] = field(default_factory=dict)
    rolls: tuple[Roll, ...] = ()
    # By name. None if the cluster or the role lacks them.
    runs: Mapping[str, NodeRollRun] | None = None
    # Why the rolls or the runs cannot be read just now. The fields above are then the last that was seen.
    failure: str = ""
    # The names of the rolls whose CronJobs have not been looked for yet.
    unchecked: frozenset[str] = frozenset()
    # By the name of the roll, the digests of its steps' CronJobs. Only the leader reads them.
    templates: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Likewise, what its Jobs ask of the node that they run on.
    job_selectors: Mapping[str, tuple[JobSelector, ...]] = field(default_factory=dict)
    # Read only while a roll expects a kubelet's version.
    server_version: str = ""
    # By UID, the turns that 0.2.0 listed on the Lease.
    old_turns: Mapping[str, Begun] = field(default_factory=dict)

    @property
    def are_known(self) -> bool:
        return self.runs is not None and not self.failure


def is_ours(resource: NodeRoll, owner: str) -> bool:
    """Without the label, a roll goes to the first instance that has a node of it."""
    if label := resource.labels.get(INSTANCE_LABEL):
        return label == instance_mark(owner)
    return resource.status.instance in ("", owner)


def roll_of(resource: NodeRoll) -> Roll:
    roll, pause = read_roll(resource.name, resource.spec), pause_of(resource)
    return roll if pause is None else replace(roll, paused=True, pause=pause)


def pause_of(resource: NodeRoll) -> str | None:
    return pause_in(resource.annotations, resource.status.pause)


def requested_by(resource: NodeRoll) -> str:
    return plain(resource.annotations.get(REQUESTED_BY_ANNOTATION, ""), 300)


def is_complete(resource: NodeRoll) -> bool:
    status = resource.status
    return bool(status.completed_at and status.observed_generation == resource.generation)


def own_rolls(resources: Iterable[NodeRoll], owner: str) -> tuple[Roll, ...]:
    rolls, active = [], 0
    for resource in sorted(resources, key=lambda each: (each.created, each.name)):
        if is_ours(resource, owner):
            roll = roll_of(resource)
            active += roll.repeats or not is_complete(resource)
            if active > MOST_ROLLS and not is_complete(resource):
                roll = replace(
                    roll, problem=f"over {MOST_ROLLS} rolls are under way; let some end, or delete some"
                )
            rolls.append(roll)
    return tuple(rolls)


def as_reported(
    objects: Mapping[str, NodeRoll], runs: Mapping[str, NodeRollRun] | None, owner: str
) -> Resources:
    """For the plugin, with the problems that the leader has found in each roll."""
    rolls = own_rolls(objects.values(), owner)
    return Resources(objects, tuple(_with_problems(each, objects[each.name]) for each in rolls), runs)


def _with_problems(roll: Roll, resource: NodeRoll) -> Roll:
    failed = resource.status.condition("Failed")
    if not failed or failed.observed_generation != resource.generation:
        return roll
    if failed.reason == REPAIR_NOT_READY:
        return replace(roll, repair_problem=failed.message)
    return replace(roll, problem=failed.message) if failed.reason == INVALID else roll
