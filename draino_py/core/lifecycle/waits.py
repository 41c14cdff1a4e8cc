"""Why a node waits. Every wait ends: at its `until`, or by the command that its reason names."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

# By name. A reason is declared beside the rule that gives it, and the metrics and the manual read it here.
REASONS: dict[str, "Reason"] = {}


class Reason(str):
    """With no `command`, each wait has a deadline. With one, `alert` fires if nobody runs it.

    A routine reason is the ordinary course of things, or has an event of its own, so it gets no DrainHeld.
    """

    meaning: str
    command: str
    alert: str
    is_routine: bool

    def __new__(
        cls, name: str, meaning: str, command: str = "", alert: str = "", routine: bool = False
    ) -> Self:
        self = REASONS[name] = super().__new__(cls, name)
        self.meaning, self.command, self.is_routine = meaning, command, routine
        self.alert = alert or (command and ("DrainoNodeStuck" if routine else "DrainoNodeHeldTooLong"))
        return self


@dataclass(frozen=True, slots=True)
class Wait:
    reason: Reason
    detail: str
    # When it ends by itself, if that is known.
    until: datetime | None = None


DOCTOR, DELETE = "kubectl draino doctor", "kubectl delete node NODE"
EDIT_POLICY, EXPLAIN = "kubectl edit drainpolicy POLICY", "kubectl draino explain NODE"
CANCEL, RETRY = "kubectl draino cancel NODE", "kubectl draino retry NODE"
RAISE_LIMIT = "kubectl -n kube-system edit deployment draino"

CHECKING = Reason("checking", "The leader is looking something up", DOCTOR, routine=True)
CHECK_FAILED = Reason("check-failed", "A request that it needs keeps failing", DOCTOR)
REFUSED = Reason("write-refused", "The API server refused a write to the node", DOCTOR, routine=True)
DRAIN_FAILED = Reason("drain-failed", "Its drain has failed", RETRY, "DrainoDrainFailed", routine=True)
PODS = Reason("pods", "Its drain waits for pods to go", routine=True)


def unchecked(failure: str, what: str, detail: str) -> Wait:
    """For a rule that cannot tell yet."""
    if failure:
        return Wait(CHECK_FAILED, f"the check for {what} keeps failing: {failure}")
    return Wait(CHECKING, detail)
