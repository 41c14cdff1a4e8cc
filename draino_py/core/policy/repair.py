"""The steps and the checks of a DrainPolicy or a NodeRoll."""

from dataclasses import dataclass
from datetime import timedelta

from draino_py.core.policy.fields import read_fields, read_items
from draino_py.core.policy.flags import duration, flags_of, option, switch
from draino_py.core.policy.values import (
    one_of,
    parse_api_version,
    parse_name,
    parse_namespace,
    parse_object_name,
    parse_template_kind,
)

MOST_STEPS = 8
SHORTEST_TIMEOUT = timedelta(seconds=1)


@dataclass(frozen=True, slots=True)
class Template:
    api_version: str = option("GROUP/VERSION", parse_api_version, "The template's apiVersion.")
    kind: str = option("KIND", parse_template_kind, "Its kind, which ends in Template.")
    namespace: str = option("NAME", parse_namespace, "Its namespace.")
    name: str = option("OBJECT", parse_object_name, "Its name.")


@dataclass(frozen=True, slots=True)
class Verify:
    cron_job: str = option("OBJECT", parse_object_name, "A suspended CronJob in `--repair-namespace`.")
    timeout: timedelta = duration("10m", "After this the check has failed.")


@dataclass(frozen=True, slots=True)
class RepairStep:
    name: str = option("NAME", parse_name, "Names it in events and reports.")
    cron_job: str | None = option("OBJECT", parse_object_name, "A suspended CronJob in `--repair-namespace`.")
    run_on: str = option("Node|Elsewhere", one_of("Node", "Elsewhere"), "Where its Job runs.", "Elsewhere")
    reboots: bool = switch("It has worked only once the node has a new `bootID` and is ready.")
    fences: bool = switch("Its success proves that the machine was switched off.")
    timeout: timedelta = duration("10m", "After this the step has failed.")
    template: Template | None = None

    @property
    def source(self) -> str:
        return self.template.name if self.template else self.cron_job or ""

    @property
    def on_node(self) -> bool:
        return self.run_on == "Node"


def read_steps(raw: object, where: str, problems: list[str]) -> tuple[RepairStep, ...]:
    steps: list[RepairStep] = []
    for path, item in read_items(raw, where, problems, MOST_STEPS):
        values = read_fields(flags_of(RepairStep), item, path, problems, ("template",), required=("name",))
        if "template" in values:
            flags = flags_of(Template)
            names = [flag.spec_name for flag in flags]
            values["template"] = Template(
                **read_fields(flags, values["template"], f"{path}.template", problems, required=names)
            )
        step = RepairStep(**values)
        if contradiction := _contradiction(step, steps):
            problems.append(f"{path}: {contradiction}")
        steps.append(step)
    return tuple(steps)


def _contradiction(step: RepairStep, earlier: list[RepairStep]) -> str:
    if bool(step.cron_job) == bool(step.template):
        return "set exactly one of cronJob and template"
    if step.on_node and (step.fences or step.template):
        return "a template, and a step that fences, cannot have runOn: Node"
    if any(each.name == step.name for each in earlier):
        return "give each step a name of its own"
    return "give it a timeout of 1s or more" if step.timeout < SHORTEST_TIMEOUT else ""


def read_verify(raw: object, path: str, problems: list[str]) -> Verify:
    verify = Verify(**read_fields(flags_of(Verify), raw, path, problems, required=("cronJob",)))
    if verify.timeout < SHORTEST_TIMEOUT:
        problems.append(f"{path}: give it a timeout of 1s or more")
    return verify
