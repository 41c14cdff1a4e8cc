"""The DrainPolicy resource: a pool's policy, over the one from the command line."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, TypeVar

from draino_py.core.policy.fields import read_fields, read_items
from draino_py.core.policy.flags import flags_of, option, switch
from draino_py.core.policy.node_selector import read_selector
from draino_py.core.policy.repair import read_steps, read_verify
from draino_py.core.policy.settings import NO_LIMITS, POOL_FLAGS, Config, Policy
from draino_py.core.policy.trigger_spec import read_trigger
from draino_py.core.policy.triggers import Trigger
from draino_py.core.text import plain, quoted
from draino_py.core.values.selectors import Selector, parse_selector
from draino_py.core.values.times import LATEST

GROUP = "draino.dev"
API_VERSION = f"{GROUP}/v1alpha1"
MOST_POLICIES = 64
MOST_TRIGGERS = 32

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class PoolSpec:
    """The plain fields that have no flag for a pool."""

    priority: int = option("INTEGER", int, "A node takes the highest, and then the first by name.", "0")
    dry_run: bool = switch("Emit the events, and take no node out. `--dry-run` cannot be switched off.")
    blocking_pod_selector: Selector | None = option(
        "SELECTOR", parse_selector, "One more for `blockingPodSelectors`. Either field replaces the flag's."
    )


@dataclass(frozen=True, slots=True)
class DrainPolicy:
    name: str
    spec: Mapping[str, Any]
    uid: str = ""
    generation: int = 0
    created: datetime = LATEST
    pause: str | None = None
    status: Mapping[str, Any] = field(default_factory=dict)


def with_policies(config: Config, resources: Iterable[DrainPolicy]) -> Config:
    pools = []
    for count, resource in enumerate(sorted(resources, key=lambda each: (each.created, each.name)), 1):
        pool = read_policy(resource, config.policy, config.limits.max_repaired_within)
        if count > MOST_POLICIES:
            pool = replace(pool, problem=f"there are over {MOST_POLICIES} policies; merge or delete some")
        pools.append(pool)
    return replace(config, pools=tuple(sorted(pools, key=lambda pool: (-pool.priority, pool.name))))


# By a policy's name and the type of the condition in its status.
Problems = Mapping[tuple[str, str], str]
READY, REPAIR_READY = "Ready", "RepairReady"


def with_problems(config: Config, problems: Problems) -> Config:
    """Adds what only the cluster can show."""
    pools = (
        replace(
            pool,
            problem=pool.problem or problems.get((pool.name, READY), ""),
            repair_problem=problems.get((pool.name, REPAIR_READY), ""),
        )
        for pool in config.pools
    )
    return replace(config, pools=tuple(pools))


def reported_problems(resources: Iterable[DrainPolicy]) -> Problems:
    """What the leader says of each policy as it is now."""
    return {
        (each.name, condition["type"]): condition["message"]
        for each in resources
        for condition in each.status.get("conditions", ())
        if condition["status"] == "False" and condition.get("observedGeneration") == each.generation
    }


def read_policy(
    resource: DrainPolicy, base: Policy, repairs_count_for: timedelta = NO_LIMITS.max_repaired_within
) -> Policy:
    """Never raises. A policy with a `problem` still claims its nodes, so that they get no laxer one."""
    problems: list[str] = []
    flags = (*POOL_FLAGS.values(), *flags_of(PoolSpec))
    values = read_fields(
        flags, resource.spec, "spec", problems, ("nodeSelector", "triggers", "repair", "verify")
    )
    if "triggers" in values:
        values["triggers"] = _triggers(values["triggers"], problems)
    if "repair" in values:
        repair = read_fields((), values["repair"], "spec.repair", problems, ("steps",))
        values["repair_steps"] = read_steps(repair.get("steps", []), "spec.repair.steps", problems)
    if "verify" in values:
        values["verify"] = read_verify(values["verify"], "spec.verify", problems)
    spellings = {}
    if "blocking_pod_selector" in values:
        if "blocking_pod_selectors" not in values:
            spellings["blocking_pod_selectors"] = f"policy {resource.name}'s blockingPodSelector"
        selectors = (values["blocking_pod_selector"], *values.get("blocking_pod_selectors", ()))
        values["blocking_pod_selectors"] = tuple(filter(None, selectors))
    policy = replace(
        _overlaid(base, values),
        name=resource.name,
        selector=read_selector(values.get("nodeSelector"), "spec.nodeSelector", problems),
        pods=_overlaid(base.pods, values),
        limits=_overlaid(replace(NO_LIMITS, max_repaired_within=repairs_count_for), values),
        given=frozenset(values.keys() & POOL_FLAGS.keys()),
        chosen=base.chosen | (values.keys() & POOL_FLAGS.keys()),
        pause=resource.pause,
        spellings=spellings,
    )
    problems = problems or _contradictions(policy)
    return replace(policy, problem=plain("; ".join(problems), 1000))


def _overlaid(settings: T, values: Mapping[str, Any]) -> T:
    own = {key: value for key, value in values.items() if hasattr(settings, key)}
    return replace(settings, **own)  # type: ignore[type-var]


def _triggers(raw: object, problems: list[str]) -> tuple[Trigger, ...]:
    items = read_items(raw, "spec.triggers", problems, MOST_TRIGGERS)
    triggers = [trigger for path, item in items if (trigger := read_trigger(item, path, problems))]
    for name, times in Counter(each.name for each in triggers if each.name).items():
        if times > 1:
            problems.append(f"spec.triggers: {times} have the name {name}; give each its own")
    due = {each.type for each in triggers if each.lead is not None}
    for each in (each for each in triggers if each.lead is None and each.type in due):
        problems.append(f"spec.triggers: {each.words} is a trigger with dueAt and without; drop one")
    return tuple(triggers)


def _contradictions(policy: Policy) -> list[str]:
    problems = [
        f"spec.{POOL_FLAGS[key].spec_name}: no trigger has the condition {quoted(type_)}; add one"
        for key in sorted(policy.given & {"urgent_conditions", "heal_after_reboot"})
        for type_ in getattr(policy, key)
        if all(trigger.type != type_ for trigger in policy.triggers)
    ]
    if "max_blocking_time" in policy.given and not policy.pods.blocking_pod_selectors:
        problems.append("spec.maxBlockingTime: it has no pods to wait for; add blockingPodSelector")
    if "max_repaired_within" in policy.given and not policy.limits.max_repaired:
        problems.append("spec.maxRepairedWithin: it has no limit to count for; add maxRepaired")
    return problems
