"""The spec of a NodeRoll: which nodes, in which stages, and what each node's turn consists of."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, field
from datetime import timedelta
from enum import StrEnum
from functools import lru_cache
from hashlib import sha256
from itertools import chain
from typing import Any

import msgspec

from draino_py.core.errors import UsageError
from draino_py.core.policy.amounts import Amount, parse_amount, parse_count
from draino_py.core.policy.expectations import Expect, read_expect
from draino_py.core.policy.fields import MOST_ITEMS, read_fields, read_items
from draino_py.core.policy.flags import duration, flags_of, option, repeated, switch
from draino_py.core.policy.node_selector import read_selector
from draino_py.core.policy.repair import RepairStep, Verify, read_steps, read_verify
from draino_py.core.policy.trigger_spec import read_trigger
from draino_py.core.policy.triggers import Trigger
from draino_py.core.policy.values import one_of, parse_name, parse_object_name
from draino_py.core.policy.windows import Window, parse_window
from draino_py.core.text import plain, quoted, short_digest
from draino_py.core.values.durations import parse_duration
from draino_py.core.values.labels import is_qualified_name
from draino_py.core.values.selectors import Selector

MOST_ROLLS = 32
MOST_STAGES = 16
LONGEST_REVISION = 128
# `every: 1m` is more likely meant as a month than as a minute.
SHORTEST_INTERVAL = timedelta(hours=1)
# The stages of the nodes that no stage selects. No stage of the user's can have such a name.
THE_REST, CONTROL_PLANE = "(rest)", "(control plane)"
# The rolls of `kubectl draino drain`.
COMMAND_PREFIX = "drain-"
# A trigger's fields that say how a fault is treated. A node that asks has no fault.
FOR_FAULTS_ONLY = ("urgent", "maxBlockingTime", "clearedBy", "dueAt", "lead")
# A template that gives one of these no item must not thereby roll every node.
NARROWING = ("nodeNames", "onlyIf")


class Until(StrEnum):
    REPAIRED = "Repaired"
    REBOOTED = "Rebooted"
    REPLACED = "Replaced"
    DELETED = "Deleted"
    CANCELLED = "Cancelled"

    @property
    def returns(self) -> bool:
        """Whether the node is meant to come back by itself."""
        return self in (Until.REPAIRED, Until.REBOOTED)


def _parse_until(text: str) -> Until:
    return Until(one_of(*Until)(text))


def parse_max_unavailable(text: str) -> Amount:
    if not (amount := parse_amount(text)).of(1):
        raise UsageError("with 0 no node would ever go; write 1 or more, or a share such as 10%")
    return amount


def _parse_positive(text: str) -> int:
    if not (number := parse_count(text)):
        raise UsageError("write 1 or more")
    return number


def _parse_revision(text: str) -> str:
    if len(text) > LONGEST_REVISION or not text.isprintable():
        raise UsageError(f'write one line of at most {LONGEST_REVISION} characters, such as "2027-01"')
    return text


def _parse_interval(text: str) -> timedelta:
    if (interval := parse_duration(text)) < SHORTEST_INTERVAL:
        raise UsageError("write 1h or more, such as 168h for a week")
    return interval


def _parse_label_key(text: str) -> str:
    if not is_qualified_name(text):
        raise UsageError(
            f"{quoted(text)} is not a label's key; write one such as topology.kubernetes.io/zone"
        )
    return text


@dataclass(frozen=True, slots=True)
class TurnSpec:
    """One node's turn. The node's record keeps these fields, so that the turn can end without its roll."""

    until: Until = option("|".join(Until), _parse_until, "What ends a node's turn.")
    windows: tuple[Window, ...] = repeated(
        "windows",
        "WINDOW",
        parse_window,
        "Cordon nodes and start steps only inside one of these. Default: the windows of the node's policy.",
    )
    pause_after_return: timedelta = duration("0s", "How long a node keeps its slot after its other gates.")
    wait_for_workloads: timedelta = duration(
        "10m",
        "A node that is back keeps its slot until the workloads that it evicted are ready. "
        "After this long they hold the whole roll, and alert. With 0s nothing waits for them.",
    )
    wait_for_system_pods: timedelta = duration(
        "10m",
        "After its last step, a node has failed if its static pods and DaemonSets are not ready in this "
        "time. With 0s nothing waits for them.",
    )
    max_pod_delay: timedelta | None = duration(
        None, "The longest that a node waits for pods that ask for time. Default: no limit."
    )
    drain: bool = switch("With false, a node is cordoned and keeps its pods. Default: true.", default=True)
    steps: tuple[RepairStep, ...] = ()
    prepare: Verify | None = None
    expect: Expect | None = None
    verify: Verify | None = None
    before_drain: Verify | None = None
    after_return: Verify | None = None
    only_if: tuple[Trigger, ...] = ()

    @property
    def expect_digest(self) -> str:
        return short_digest(astuple(self.expect)) if self.expect else ""

    @property
    def cron_jobs_on_the_node(self) -> tuple[str, ...]:
        checks = (each.cron_job for each in (self.verify, self.prepare) if each)
        return (*(each.source for each in self.steps if each.on_node), *checks)

    @property
    def digest(self) -> str:
        """Identifies what is done to the machine. A step's name and its timeout are not part of that."""
        return _digest(self.until, tuple((each.source, each.on_node, each.reboots) for each in self.steps))


@lru_cache(maxsize=64)  # Each plan asks for that of every turn.
def _digest(until: Until, steps: tuple[tuple[str, bool, bool], ...]) -> str:
    return short_digest([until, steps])


@dataclass(frozen=True, slots=True)
class RollStage:
    name: str = option("NAME", parse_name, "Names the stage in the status and the report.")
    count: int | None = option("N", _parse_positive, "Take only this many of the nodes that it selects.")
    max_unavailable: Amount | None = option(
        "AMOUNT", parse_max_unavailable, "In place of the roll's. A percentage is of this stage's nodes."
    )
    soak: timedelta = duration("0s", "How long each of its nodes must stay healthy before the next stage.")
    one_at_a_time: str | None = option(
        "KEY", _parse_label_key, "A label, such as the zone. Nodes with two values are never out together."
    )
    allow_unfinished: Amount | None = option(
        "AMOUNT", parse_amount, "How many nodes that must wait the next stage may leave behind. Default: 0."
    )
    selector: Selector = Selector()
    # The fields of its TurnSpec, as the user wrote them.
    spec: Mapping[str, Any] = field(default_factory=dict)
    turn: TurnSpec = TurnSpec()

    @property
    def has_canaries(self) -> bool:
        return bool(self.count or self.soak)

    def cron_job(self, check: str) -> str:
        """That of its `verify`, its `afterReturn` or its `prepare`. Empty if it has none."""
        return str(self.spec.get(check, {}).get("cronJob", ""))


@dataclass(frozen=True, slots=True)
class Roll:
    name: str
    revision: str = option("TEXT", _parse_revision, "Change it to roll the nodes again.", "")
    node_names: tuple[str, ...] = repeated(
        "node-names", "OBJECT", parse_object_name, "Narrows `nodeSelector` to these nodes."
    )
    max_unavailable: Amount = option(
        "AMOUNT", parse_max_unavailable, "Most of the roll's nodes that are out or not ready at once.", "1"
    )
    stop_after_failures: int = option("N", _parse_positive, "Stop once this many nodes have failed.", "1")
    every: timedelta | None = option(
        "DURATION", _parse_interval, "A new run is due this long after the last began. At least 1h."
    )
    paused: bool = switch("Start no cordon, eviction or step. Nodes still return.")
    # From `kubectl draino pause`: who paused it, and why.
    pause: str | None = None
    selector: Selector = Selector()
    spec: TurnSpec = TurnSpec()
    # The user's, and then THE_REST and CONTROL_PLANE.
    stages: tuple[RollStage, ...] = ()
    wait_for_alerts: tuple[Mapping[str, str], ...] = ()
    # Why it takes no node: its spec is wrong, or its Jobs cannot be made.
    problem: str = ""
    repair_problem: str = ""

    @property
    def is_standing(self) -> bool:
        return bool(self.spec.only_if)

    @property
    def repeats(self) -> bool:
        """Whether one revision has many runs."""
        return self.is_standing or bool(self.every)

    @property
    def all_steps(self) -> tuple[RepairStep, ...]:
        """The roll's, and then those of each stage that has its own."""
        own = (each.turn.steps for each in self.stages if each.turn.steps != self.spec.steps)
        return tuple(chain(self.spec.steps, *own))

    def selects(self, name: str, labels: Mapping[str, str]) -> bool:
        return self.selector.matches(labels) and (not self.node_names or name in self.node_names)

    def jobs(self) -> dict[str, tuple[RepairStep, ...] | Verify]:
        """What it runs, by the field that names it."""
        own = {
            "spec.steps": self.spec.steps,
            "spec.verify": self.spec.verify,
            "spec.prepare": self.spec.prepare,
        }
        for number, stage in enumerate(self.stages):
            spec = stage.turn
            for name, gate, shared in (
                ("steps", spec.steps, self.spec.steps),
                ("beforeDrain", spec.before_drain, self.spec.before_drain),
                ("afterReturn", spec.after_return, self.spec.after_return),
            ):
                own[f"spec.{name}" if gate == shared else f"spec.stages[{number}].{name}"] = gate
        return {path: each for path, each in own.items() if each}


CHECKS = {
    "verify": "verify",
    "beforeDrain": "before_drain",
    "afterReturn": "after_return",
    "prepare": "prepare",
}
TURN_FIELDS = (*(each.spec_name for each in flags_of(TurnSpec)), "steps", *CHECKS, "onlyIf", "expect")
# Those that a stage may set for its own nodes.
STAGE_OVERRIDES = ("pauseAfterReturn", "beforeDrain", "afterReturn", "steps", "drain")


def command_roll_name(owner: str, selector: str) -> str:
    """The same for everyone who asks for these nodes, so that two commands make one roll."""
    return COMMAND_PREFIX + sha256(f"{owner} {selector}".encode()).hexdigest()[:10]


def read_roll(name: str, raw: object) -> Roll:
    """Never raises: a spec that is wrong gives a roll with a `problem`."""
    problems: list[str] = []
    nested = ("nodeSelector", "stages", "waitForAlerts", *TURN_FIELDS)
    values = read_fields(flags_of(Roll), raw, "spec", problems, nested)
    shared = {key: values.pop(key) for key in TURN_FIELDS if key in values}
    for key in NARROWING:
        if isinstance(raw, Mapping) and raw.get(key) == []:
            problems.append(f"spec.{key} is empty; add an item, or drop the field to roll every node")
    selector = read_selector(values.pop("nodeSelector", None), "spec.nodeSelector", problems)
    spec = read_turn_spec(shared, "spec", problems)
    stages = _stages(values.pop("stages", []), shared, spec, problems)
    problems += _contradictions(spec, stages, has_an_interval="every" in values)
    return Roll(
        name,
        selector=selector,
        spec=spec,
        stages=stages,
        wait_for_alerts=_alerts(values.pop("waitForAlerts", []), problems),
        problem=plain("; ".join(problems), 1000),
        **values,
    )


def _contradictions(spec: TurnSpec, stages: tuple[RollStage, ...], *, has_an_interval: bool) -> Iterator[str]:
    until, has_canaries = spec.until, any(each.has_canaries for each in stages)
    for key in ("verify", "afterReturn") if until and not until.returns else ():
        if any(key in each.spec for each in stages):
            yield f"{key} never runs with until: {until}; drop it, and give a stage a soak"
    if spec.prepare and until and not until.returns:
        yield f"spec.prepare: with until: {until} no node is kept; drop it"
    if spec.expect and until in (Until.DELETED, Until.CANCELLED):
        yield f"spec.expect: with until: {until} nothing is checked afterwards; drop it"
    if spec.only_if and (spec.expect or has_an_interval):
        yield "spec.onlyIf already says when a node is due; drop it, or drop every and expect"
    if until is Until.DELETED and has_canaries:
        yield "with until: Deleted no canary is left to soak; drop each stage's count and soak"
    if until is Until.REPAIRED and has_canaries and not all(each.turn.steps for each in stages):
        yield "spec.steps is missing; a canary must be given the same steps as every other node"
        return
    tried = set[str]()
    for stage in stages:
        if stage.has_canaries:
            tried.add(stage.turn.digest)
        elif tried and stage.turn.digest not in tried:
            fix = "put a stage with a count and the same steps before it"
            yield f"no canary would try the steps of the stage {stage.name}; {fix}"
            return


def read_turn_spec(raw: Mapping[str, Any], path: str, problems: list[str]) -> TurnSpec:
    values = read_fields(
        flags_of(TurnSpec), raw, path, problems, ("steps", "onlyIf", "expect", *CHECKS), ("until",)
    )
    checks: dict[str, Any] = {
        key: read_verify(values.pop(name), f"{path}.{name}", problems)
        for name, key in CHECKS.items()
        if name in values
    }
    if "expect" in values:
        values["expect"] = read_expect(values["expect"], f"{path}.expect", problems)
    steps = read_steps(values.pop("steps", []), f"{path}.steps", problems)
    only_if = _only_if(values.pop("onlyIf", []), f"{path}.onlyIf", problems)
    spec = TurnSpec(**values | checks, steps=steps, only_if=only_if)
    if steps and spec.until in (Until.REBOOTED, Until.CANCELLED):
        problems.append(f"{path}.steps: until: {spec.until} runs no step; write until: Repaired")
    if any(step.fences for step in steps):
        problems.append(f"{path}.steps: only a fault's step can fence a node; drop `fences`")
    if not spec.drain and (
        spec.until is not Until.REPAIRED or not steps or any(each.reboots for each in steps)
    ):
        problems.append(f"{path}.drain: false needs until: Repaired, and steps that do not reboot the node")
    return spec


def _only_if(raw: object, where: str, problems: list[str]) -> tuple[Trigger, ...]:
    triggers = []
    for path, item in read_items(raw, where, problems, MOST_ITEMS):
        if trigger := read_trigger(item, path, problems):
            if trigger.urgent or trigger.cleared_by or {trigger.max_blocking_time, trigger.lead} != {None}:
                problems.append(f"{path}: {', '.join(FOR_FAULTS_ONLY)} are for faults; drop them")
            if trigger.sign and trigger.duration:
                problems.append(f"{path}.for: a taint or a label has no age; drop it")
            triggers.append(trigger)
    return tuple(triggers)


def _stages(
    raw: object, shared: Mapping[str, Any], shared_turn: TurnSpec, problems: list[str]
) -> tuple[RollStage, ...]:
    stages, is_sound = [], not problems
    for path, item in read_items(raw, "spec.stages", problems, MOST_STAGES):
        nested = ("nodeSelector", *STAGE_OVERRIDES)
        values = read_fields(flags_of(RollStage), item, path, problems, nested, required=("name",))
        own = {key: values.pop(key) for key in STAGE_OVERRIDES if key in values}
        # What is wrong with the roll's own fields is said only once.
        turn = read_turn_spec({**shared, **own}, path, problems if is_sound else [])
        selector = read_selector(values.pop("nodeSelector", {}), f"{path}.nodeSelector", problems)
        stages.append(stage := RollStage(**values, selector=selector, spec={**shared, **own}, turn=turn))
        if stage.has_canaries and stage.allow_unfinished:
            problems.append(f"{path}.allowUnfinished: no canary is left behind; drop it, or count and soak")
    for name, times in Counter(each.name for each in stages).items():
        if name and times > 1:
            problems.append(f"spec.stages: {times} have the name {name}; give each its own")
    return (*stages, *(RollStage(name, spec=shared, turn=shared_turn) for name in (THE_REST, CONTROL_PLANE)))


def _alerts(raw: object, problems: list[str]) -> tuple[Mapping[str, str], ...]:
    matchers = []
    for path, item in read_items(raw, "spec.waitForAlerts", problems, MOST_ITEMS):
        try:
            matchers.append(msgspec.convert(item, dict[str, str]))
        except msgspec.ValidationError:
            problems.append(
                f'{path}: write labels and their values as text, such as {{severity: "critical"}}'
            )
    return tuple(matchers)
