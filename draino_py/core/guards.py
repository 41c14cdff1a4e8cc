"""The rules that make a node wait. Each is a small function that returns its reason, or None."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime

from draino_py.core.diagnosis import Diagnosis
from draino_py.core.holds import Hold, HoldReason
from draino_py.core.node import Node
from draino_py.core.policy import Policy
from draino_py.core.record import Record


@dataclass(frozen=True, slots=True)
class Case:
    """One node, as the guards see it."""

    node: Node
    record: Record | None
    diagnosis: Diagnosis
    selected: bool


@dataclass(slots=True)
class Scene:
    """Everything else that the guards see. The planner adds to it as it hands out slots."""

    policy: Policy
    now: datetime


Guard = Callable[[Case, Scene], Hold | None]


def being_removed(case: Case, scene: Scene) -> Hold | None:
    """A second drain would fight the first, and an uncordon would undo it."""
    if case.node.leaving:
        return Hold(HoldReason.LEAVING, f"something else is already removing the node: {case.node.leaving}")
    return None


# These also halt a drain that is under way.
HALTING: tuple[Guard, ...] = (being_removed,)
BEFORE_CORDON: tuple[Guard, ...] = (*HALTING,)
BEFORE_DRAIN: tuple[Guard, ...] = (*HALTING,)
BEFORE_UNCORDON: tuple[Guard, ...] = (being_removed,)


def first_hold(guards: Iterable[Guard], case: Case, scene: Scene) -> Hold | None:
    return next((hold for guard in guards if (hold := guard(case, scene))), None)
