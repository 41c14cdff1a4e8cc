"""The state machine: the stages of a node's life, and every move between them. No I/O, and no other state.

A stage is never stored. It follows from the node and its record, so a missed or repeated event does no harm.
Each stage has one handler, in handlers/. The manual's diagram is drawn from MOVES, and the simulator fails
on any move that is not there.
"""

from dataclasses import dataclass
from enum import StrEnum

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.writes import Action
from draino_py.core.objects.attempts import Kind, RepairAttempt
from draino_py.core.objects.record import UnreadableRecord


class Stage(StrEnum):
    HEALTHY = "healthy"
    SUSPECT = "suspect"
    BOOKED = "booked"
    HELD = "held"
    FOUND = "found"
    PREPARING = "preparing"
    SCHEDULED = "scheduled"
    DRAINING = "draining"
    DRAINED = "drained"
    FAILED = "failed"
    SKIPPED = "skipped"
    REPAIRING = "repairing"
    PATCHING = "patching"
    RECOVERING = "recovering"
    VERIFYING = "verifying"
    QUARANTINED = "quarantined"
    SETTLING = "settling"
    SOAKING = "soaking"
    UNCORDONED = "uncordoned"


def stage(case: Case) -> Stage:
    if (record := case.record) is None:
        if case.inherited:
            return Stage.FOUND
        if case.is_triggered or isinstance(case.node.record, UnreadableRecord):
            return Stage.HELD
        return Stage.SUSPECT if case.causes else Stage.BOOKED if case.upcoming else Stage.HEALTHY
    if record.is_in_service:
        return Stage(record.phase)
    if not case.node.unschedulable:
        return Stage.UNCORDONED
    if record.quarantine:
        return Stage.QUARANTINED
    if attempt := record.running:
        return stage_of(attempt)
    return Stage(record.phase) if case.causes else Stage.RECOVERING


def stage_of(running: RepairAttempt) -> Stage:
    if running.kind is not Kind.STEP:
        return Stage.VERIFYING
    return Stage.PATCHING if running.planned else Stage.REPAIRING


@dataclass(frozen=True, slots=True)
class Move:
    sources: tuple[Stage, ...]
    targets: tuple[Stage, ...]
    # None if the cluster or the clock makes the move, and not a write of ours.
    action: Action | None
    when: str
    # The diagram draws only the usual ones, from their first source to their first target.
    is_usual: bool = False


_S = Stage
WELL = (_S.HEALTHY, _S.BOOKED)
IN_SERVICE = (*WELL, _S.SUSPECT, _S.HELD)
QUEUED = (_S.SCHEDULED, _S.SKIPPED)
AFTER_THE_DRAIN = (_S.DRAINED, _S.FAILED, _S.SKIPPED)
FOR_A_CAUSE = (_S.DRAINED, _S.SCHEDULED, _S.DRAINING, _S.FAILED, _S.SKIPPED)
AT_REST = (*FOR_A_CAUSE, _S.RECOVERING)
IN_A_STEP = (_S.REPAIRING, _S.PATCHING)
AT_WORK = (*IN_A_STEP, _S.VERIFYING)
BACK = (_S.SETTLING, _S.SOAKING)
OUT = (*AT_REST, *AT_WORK, _S.QUARANTINED)

MOVES = (
    Move((*WELL, _S.HELD), (_S.SUSPECT,), None, "a condition appears", is_usual=True),
    Move((_S.SUSPECT, *WELL), (_S.HELD,), None, "a trigger fires, or a person asks", is_usual=True),
    Move((_S.HEALTHY,), (_S.BOOKED,), None, "a drain is booked", is_usual=True),
    Move((_S.BOOKED,), (_S.HELD,), None, "its time comes", is_usual=True),
    Move((_S.BOOKED,), (_S.HEALTHY,), None, "the booking is cancelled"),
    Move((_S.SUSPECT, _S.HELD), WELL, None, "the cause goes before the cordon"),
    Move(WELL, (_S.PREPARING,), Action.PREPARE, "run a roll's prepare or beforeDrain", is_usual=True),
    Move(
        (_S.PREPARING,),
        IN_SERVICE,
        Action.RELEASE,
        "prepare is over, beforeDrain says not yet, or the turn must wait",
    ),
    Move((_S.PREPARING,), QUEUED, Action.CORDON, "beforeDrain passed", is_usual=True),
    Move((_S.HELD, *WELL, _S.UNCORDONED, *BACK), QUEUED, Action.CORDON, "cordon", is_usual=True),
    Move(
        (_S.HELD, *WELL, _S.PREPARING, *BACK),
        (*QUEUED, _S.RECOVERING),
        Action.SCHEDULE,
        "queue a node that someone else cordoned",
    ),
    Move(
        (*WELL, _S.PREPARING),
        (_S.RECOVERING,),
        Action.CORDON,
        "cordon a retried node that needs only its check",
    ),
    Move(FOR_A_CAUSE, WELL, Action.UNCORDON, "its turn ends before its first step"),
    Move((_S.SCHEDULED,), (_S.VERIFYING,), Action.REPAIR, "ask beforeDrain again after a wait for pods"),
    Move(OUT, AT_REST, Action.ORDER, "a person cancels or retries its turn, or a new run takes it over"),
    Move(IN_SERVICE, (_S.FOUND,), None, "planetlabs/draino's marks are on a cordoned node"),
    Move((_S.FOUND,), IN_SERVICE, None, "someone uncordons it before it is taken over"),
    Move((_S.FOUND,), AT_REST, Action.ADOPT, "take over from planetlabs/draino"),
    Move((_S.SCHEDULED,), (_S.DRAINING,), Action.START, "start the drain", is_usual=True),
    Move((_S.SCHEDULED, _S.DRAINING), (_S.SKIPPED,), Action.SKIP, "drains are off", is_usual=True),
    Move((_S.DRAINING,), (_S.SCHEDULED,), Action.HALT, "a pause, a hold or a pod stops the drain"),
    Move((_S.DRAINING,), (_S.DRAINED,), Action.FINISH, "the pods have gone", is_usual=True),
    Move((_S.DRAINING,), (_S.FAILED,), Action.FINISH, "a pod outlasts the deadline", is_usual=True),
    Move((_S.FAILED, _S.DRAINED, _S.SKIPPED), (_S.SCHEDULED,), Action.SCHEDULE, "retry", is_usual=True),
    Move(AFTER_THE_DRAIN, (_S.REPAIRING,), Action.REPAIR, "start a repair step", is_usual=True),
    Move(AFTER_THE_DRAIN, (_S.PATCHING,), Action.REPAIR, "start a roll's step", is_usual=True),
    Move((_S.REPAIRING,), (_S.RECOVERING,), Action.END_REPAIR, "the step worked", is_usual=True),
    Move((_S.PATCHING,), (_S.RECOVERING,), Action.END_REPAIR, "the last step worked", is_usual=True),
    Move((_S.RECOVERING,), (_S.VERIFYING,), Action.REPAIR, "start the check", is_usual=True),
    Move((_S.VERIFYING,), (_S.RECOVERING,), Action.END_REPAIR, "the check passed", is_usual=True),
    Move(AT_WORK, FOR_A_CAUSE, Action.END_REPAIR, "it failed, or a cause is left", is_usual=True),
    Move(AT_WORK, AT_REST, Action.NOT_TRIED, "the step or the check could not start"),
    Move(AFTER_THE_DRAIN, (_S.QUARANTINED,), Action.QUARANTINE, "no step is left", is_usual=True),
    Move((_S.SCHEDULED,), (_S.QUARANTINED,), Action.QUARANTINE, "its turn has failed"),
    Move((_S.QUARANTINED,), AT_REST, Action.LET_OUT, "retry", is_usual=True),
    Move((_S.QUARANTINED,), AT_REST, None, "a fault or a request takes over from a failed turn"),
    Move(AT_REST, (_S.QUARANTINED,), None, "that fault or request ends before it is on the record"),
    Move(FOR_A_CAUSE, (_S.RECOVERING,), None, "every cause is over", is_usual=True),
    Move((_S.RECOVERING,), FOR_A_CAUSE, Action.AMEND, "its system pods do not come back, so its turn fails"),
    Move((_S.RECOVERING,), FOR_A_CAUSE, None, "a cause comes back"),
    Move((_S.RECOVERING,), WELL, Action.UNCORDON, "uncordon", is_usual=True),
    Move(
        AT_REST,
        (*WELL, _S.SUSPECT),
        Action.RELEASE,
        "leave the node to someone else's cordon",
    ),
    Move((_S.RECOVERING,), BACK, Action.UNCORDON, "uncordon in a roll", is_usual=True),
    Move((_S.RECOVERING, _S.UNCORDONED), BACK, Action.RELEASE, "the same, if the cordon is not ours"),
    Move((_S.SETTLING,), IN_SERVICE, Action.RELEASE, "its turn is over", is_usual=True),
    Move((_S.SETTLING,), (_S.SOAKING,), Action.RELEASE, "a canary's turn is over", is_usual=True),
    Move(IN_SERVICE, (_S.SOAKING,), Action.SOAK, "a new node or a retried canary begins its soak"),
    Move((_S.SOAKING,), IN_SERVICE, Action.RELEASE, "its soak is over", is_usual=True),
    Move(OUT, (_S.UNCORDONED,), None, "someone uncordons it"),
    Move((_S.UNCORDONED,), OUT, None, "someone cordons it again"),
    Move(
        (_S.UNCORDONED,),
        OUT,
        Action.CORDON,
        "undo an uncordon that came before the check",
    ),
    Move((_S.UNCORDONED,), IN_SERVICE, Action.RELEASE, "remove our marks"),
)
