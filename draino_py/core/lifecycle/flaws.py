"""What is no fault of a canary, but may be its patch's doing, or would hide a fault."""

from collections.abc import Iterable

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.turns import is_about_downtime
from draino_py.core.objects.node import Condition
from draino_py.core.policy.settings import Policy
from draino_py.core.text import plain
from draino_py.core.values.keys import REMOVAL_TAINTS

# How the keys begin with which autoscalers and clouds announce that a healthy node will go.
NOTICES_OF_REMOVAL = (
    *REMOVAL_TAINTS,
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
    "node.cloudprovider.kubernetes.io/shutdown",
)


def watched_conditions(case: Case) -> list[Condition]:
    types = {each.type for each in case.policy.triggers if each.lead is None}
    return [each for each in case.node.conditions if each.type in types]


def watched_by(policy: Policy) -> tuple[str, ...]:
    """What its triggers look at. A canary that goes down fails under any policy."""
    own = (each for each in policy.triggers if each.lead is None and not is_about_downtime(each))
    return tuple(sorted({each.type for each in own}))


def no_longer_watched(before: Iterable[str], case: Case) -> str:
    """A typo in a policy's selector, or a new label, can take a node's triggers away."""
    return plain(min(set(before).difference(watched_by(case.policy)), default=""), 300)


def new_flaws(before: Iterable[str] | None, case: Case) -> list[str]:
    """A trigger's condition that has turned Unknown counts, as the patch may have broken its detector."""
    if before is None:
        return []
    unknown = (f"{each.type}=Unknown" for each in watched_conditions(case) if each.status == "Unknown")
    return sorted({*(each.key for each in case.node.barring_taints), *unknown}.difference(before))


def suspect_flaw(before: Iterable[str] | None, case: Case) -> str:
    return next(
        (title(each) for each in new_flaws(before, case) if not each.startswith(NOTICES_OF_REMOVAL)), ""
    )


def title(flaw: str) -> str:
    return plain(f"new {'condition' if '=' in flaw else 'taint'} {flaw}", 400)
