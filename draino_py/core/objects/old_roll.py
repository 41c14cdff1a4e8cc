"""Reads `draino/roll`, in which 0.1.0 kept a roll on each of its nodes, as a result and a turn."""

from typing import Literal

from draino_py.core.errors import UsageError
from draino_py.core.objects.attempts import Ending
from draino_py.core.objects.record import Order, Phase, Record
from draino_py.core.objects.stored import Stored, Time, read_stored
from draino_py.core.objects.turn import Result, Turn, TurnResult
from draino_py.core.policy.node_roll import THE_REST, command_roll_name, parse_max_unavailable
from draino_py.core.values.selectors import parse_selector
from draino_py.core.values.times import format_exact_time

# In place of a selector, for a roll of one node.
BY_NAME = "metadata.name="
_RESULTS = {"done": Result.DONE, "cancelled": Result.WITHDRAWN}


class OldRoll(Stored, frozen=True):
    owner: str
    uid: str
    started_at: Time
    selector: str
    max_unavailable: str
    until: Literal["cancelled", "rebooted", "repaired"]
    turn: Literal["waiting", "current", "done", "cancelled"]
    by: str = ""
    boot_id: str = ""

    @property
    def name(self) -> str:
        """Of the NodeRoll that takes it over."""
        is_one_node = self.selector.startswith(BY_NAME)
        return command_roll_name(
            self.owner, self.selector if is_one_node else parse_selector(self.selector).canonical
        )

    @property
    def revision(self) -> str:
        return format_exact_time(self.started_at)

    @property
    def is_finished(self) -> bool:
        return self.turn in _RESULTS

    def result(self, record: Record | None) -> TurnResult:
        started_at = record.cordoned_at if record and record.planned_step else None
        result = _RESULTS.get(self.turn, Result.WAITING)
        return TurnResult(result, self.revision, self.started_at, THE_REST, started_at)

    def with_turn(self, record: Record) -> Record:
        step = record.planned_step
        if record.turn or not (self.turn == "current" or step):
            return record
        turn = Turn(
            self.name,
            self.revision,
            self.started_at,
            THE_REST,
            record.cordoned_at,
            {"until": self.until.title()},
            self.by,
            steps_done=int(bool(step and step.result is Ending.SUCCEEDED)),
            boot_id=self.boot_id if self.until == "rebooted" and record.phase is Phase.DRAINED else None,
            started=bool(step and step.result),
        )
        return record.replace(turn=turn, order=Order.TURN)


def decode_old_roll(text: str, uid: str) -> OldRoll | None:
    """One that is damaged asks for nothing."""
    if not (roll := read_stored(text, OldRoll)) or roll.uid != uid:
        return None
    try:
        return roll if roll.name and parse_max_unavailable(roll.max_unavailable) else None
    except UsageError:
        return None
