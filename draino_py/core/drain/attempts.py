"""The answers to a drain's requests, and when to ask again."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from draino_py.core.values.times import doubling

FIRST_RETRY = timedelta(seconds=1)
# Also the net under the watch on budgets.
SLOW_RETRY = timedelta(seconds=15)


class Result(StrEnum):
    EVICTED = "evicted"
    GONE = "gone"
    NAMESPACE_TERMINATING = "namespace-terminating"
    BUDGET = "blocked-by-budget"
    OVERLAPPING_BUDGETS = "overlapping-budgets"
    THROTTLED = "throttled"
    REFUSED = "refused"
    ERROR = "error"


GOING = frozenset({Result.EVICTED, Result.GONE, Result.NAMESPACE_TERMINATING})


@dataclass(frozen=True, slots=True)
class Answer:
    result: Result
    message: str = ""
    retry_after: timedelta = timedelta()
    # Who refused: the admission webhook or policy of this name, or RBAC for want of this permission.
    webhook: str = ""
    permission: str = ""


@dataclass(slots=True)
class Attempt:
    """The requests made so far for one pod or one controller."""

    in_flight: bool = False
    answer: Answer | None = None
    failures: int = 0
    retry_at: datetime | None = None

    def settle(self, answer: Answer, now: datetime) -> None:
        self.in_flight, self.answer = False, answer
        if answer.result is Result.BUDGET:
            self.retry_at = now + SLOW_RETRY
        elif answer.result not in GOING:
            self.back_off(now, answer.retry_after)

    def back_off(self, now: datetime, least: timedelta = timedelta()) -> None:
        self.in_flight, self.failures = False, self.failures + 1
        self.retry_at = now + max(least, doubling(FIRST_RETRY, self.failures, SLOW_RETRY))

    def claim(self, now: datetime) -> bool:
        """Whether a request is due. If so, the caller makes it and settles it."""
        if self.in_flight or (self.retry_at and now < self.retry_at):
            return False
        self.in_flight = True
        return True

    def was(self, *results: Result) -> bool:
        return self.answer is not None and self.answer.result in results
