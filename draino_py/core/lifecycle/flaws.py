"""What is no fault of a canary, but may be its patch's doing, or would hide a fault."""

from collections.abc import Iterable

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.turns import is_about_downtime
from draino_py.core.objects.node import UNKNOWN_SUFFIX, Condition, Node
from draino_py.core.policy.settings import Policy
from draino_py.core.policy.triggers import Trigger
from draino_py.core.text import plain, short_digest
from draino_py.core.values.keys import REMOVAL_TAINTS

# How the keys begin with which autoscalers and clouds announce that a healthy node will go.
NOTICES_OF_REMOVAL = (
    *REMOVAL_TAINTS,
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
    "node.cloudprovider.kubernetes.io/shutdown",
)


def is_being_removed(node: Node) -> bool:
    """Its pods and its machine may then stop before it is deleted."""
    return bool(node.leaving) or any(each.key.startswith(NOTICES_OF_REMOVAL) for each in node.taints)


def watched_conditions(case: Case) -> list[Condition]:
    types = {each.type for each in case.policy.triggers if each.lead is None}
    return [each for each in case.node.conditions if each.type in types]


def watched_by(policy: Policy) -> tuple[str, ...]:
    """What its triggers look at. A canary that goes down fails under any policy."""
    own = (each for each in policy.triggers if each.lead is None and not is_about_downtime(each))
    return tuple(sorted(set(map(_key, own))))


def _key(trigger: Trigger) -> str:
    narrowed = (
        f" with its reason and message ({short_digest(trigger.patterns)[:6]})" if trigger.patterns else ""
    )
    return f"{trigger.type}={trigger.status}{narrowed}"


def no_longer_watched(before: Iterable[str], case: Case) -> str:
    """A typo in a policy, or a new label, can take a node's triggers away."""
    now = watched_by(case.policy)
    # A trigger without patterns covers one that had some.
    lost = (each for each in before if each not in now and each.partition(" ")[0] not in now)
    return plain(min(lost, default=""), 300)


def new_flaws(before: Iterable[str] | None, case: Case) -> list[str]:
    """A trigger's condition that has turned Unknown counts, as the patch may have broken its detector."""
    if before is None:
        return []
    watched = {each.type + UNKNOWN_SUFFIX for each in watched_conditions(case)}
    return sorted(
        each
        for each in case.node.flaws.difference(before)
        if each in watched or not each.endswith(UNKNOWN_SUFFIX)
    )


def suspect_flaw(before: Iterable[str] | None, case: Case) -> str:
    return next(
        (title(each) for each in new_flaws(before, case) if not each.startswith(NOTICES_OF_REMOVAL)), ""
    )


def title(flaw: str) -> str:
    what = f"condition {flaw}" if flaw.endswith(UNKNOWN_SUFFIX) else f"taint {flaw.partition('=')[0]}"
    return plain(f"new {what}", 400)
