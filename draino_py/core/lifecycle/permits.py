"""A roll's yes or no. The state machine starts nothing for a turn without it, and knows no more of rolls."""

from collections.abc import Callable, Container
from dataclasses import dataclass

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.waits import DOCTOR, Reason, Wait
from draino_py.core.objects.node import Node
from draino_py.core.objects.turn import Turn
from draino_py.core.policy.node_roll import TurnSpec
from draino_py.core.policy.windows import Window

ROLL_UNKNOWN = Reason("roll-unknown", "The NodeRolls or their runs cannot be read", DOCTOR, routine=True)


@dataclass(frozen=True, slots=True)
class Permit:
    """What a roll says now of the turns of one run."""

    # Why no cordon, eviction or step may start.
    no: Wait | None = None
    # If empty, the windows of the node's policy apply.
    windows: tuple[Window, ...] = ()
    # The `digest` of the steps that the roll has now for that node.
    digest: Callable[[Node, Turn], str] = lambda node, turn: ""
    # The UIDs of the nodes whose turn the run has stored, so that their deletion cannot go unnoticed.
    recorded: Container[str] = ()
    # Why one more cordon would exceed a roll's own limits.
    limit: Callable[[Case], Wait | None] = lambda case: None
    alert: Wait | None = None
    # Why the node may not yet get the versions that its turn expects.
    too_new: Callable[[Node, TurnSpec], Wait | None] = lambda node, spec: None
    # Why the roll would no longer give this turn, which has had no step.
    out_of_order: Callable[[Case], Wait | None] = lambda case: None
    # Why a new turn of this node would not end inside its window.
    too_late: Callable[[Case], Wait | None] = lambda case: None
    # Whether it knows too little of its waiting nodes to say which goes next.
    is_choosing: Callable[[], bool] = lambda: False
    # The roll's `draino/retried-workloads`. None if the roll is not known.
    retried: str | None = None
    is_deleted: bool = False
    # Whether another node could use the slot of one that only waits for its pods.
    is_slot_wanted: Callable[[Case], bool] = lambda case: False


UNKNOWN = Permit(Wait(ROLL_UNKNOWN, "its roll has not been read"))
