"""The requests that a drain asks its caller to make."""

from dataclasses import dataclass, field
from datetime import datetime

from draino_py.core.drain.attempts import Attempt
from draino_py.core.objects.outcome import Outcome
from draino_py.core.objects.pod import Budget, Controller, Pod


@dataclass(frozen=True, slots=True)
class Surge:
    """A pod whose Deployment should be looked at: a budget refuses it, or it is the only replica."""

    pod: Pod
    replica_set: Controller
    budget: Budget | None = None


@dataclass(slots=True)
class Moves:
    evict: list[Pod] = field(default_factory=list)
    look_up: list[Controller] = field(default_factory=list)
    surge: list[Surge] = field(default_factory=list)
    # The pods whose workloads' replicas should be listed.
    count: list[Pod] = field(default_factory=list)
    # The budgets whose unready pods should be listed.
    examine: list[Budget] = field(default_factory=list)
    wake_at: datetime | None = None
    outcome: Outcome | None = None

    def wake_by(self, moment: datetime | None) -> None:
        if moment:
            self.wake_at = min(moment, self.wake_at or moment)

    def claim(self, attempt: Attempt, now: datetime) -> bool:
        if not (claimed := attempt.claim(now)) and not attempt.in_flight:
            self.wake_by(attempt.retry_at)
        return claimed
