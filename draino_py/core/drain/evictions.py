"""The eviction requests of one drain: which pod may be asked now, and what the answers were."""

from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime

from draino_py.core.drain.attempts import GOING, Answer, Attempt, Result
from draino_py.core.objects.pod import Budget, BudgetIndex, Pod

BY_BUDGET = (Result.BUDGET, Result.OVERLAPPING_BUDGETS)


class Evictions:
    def __init__(self) -> None:
        self.attempts: dict[str, Attempt] = {}
        # The version of each budget that a request has already drawn on.
        self._spent: dict[str, str] = {}
        # For each pod, the budgets as they were when it was last asked.
        self._asked_under: dict[str, Hashable] = {}

    def answer(self, pod: Pod) -> Answer | None:
        attempt = self.attempts.get(pod.uid)
        return attempt.answer if attempt else None

    def was(self, pod: Pod, *results: Result) -> bool:
        return pod.uid in self.attempts and self.attempts[pod.uid].was(*results)

    def accepted(self, pod: Pod) -> bool:
        return self.was(pod, *GOING)

    @property
    def in_flight(self) -> bool:
        return any(attempt.in_flight for attempt in self.attempts.values())

    def next_retry(self, pods: Sequence[Pod], now: datetime) -> datetime | None:
        attempts = (self.attempts[pod.uid] for pod in pods if pod.uid in self.attempts)
        retries = (each.retry_at for each in attempts if each.retry_at and not each.in_flight)
        return min((moment for moment in retries if moment > now), default=None)

    def choose(self, pods: Sequence[Pod], budgets: BudgetIndex, now: datetime) -> Iterator[Pod]:
        """Pods under one budget go one request at a time: the API server sleeps on concurrent ones."""
        under: dict[Budget, list[Pod]] = {}
        for pod in pods:
            covering = [] if pod.finished else budgets.covering(pod)
            if len(covering) == 1:
                under.setdefault(covering[0], []).append(pod)
            elif self._claim(pod, covering, now):
                yield pod
        for budget, covered in under.items():
            if any(pod.uid in self.attempts and self.attempts[pod.uid].in_flight for pod in covered):
                continue
            opened = budget.disruptions_allowed > 0 and self._spent.get(str(budget)) != budget.version
            for pod in sorted(covered, key=lambda pod: self.answer(pod) is not None):
                if self._claim(pod, [budget], now, opened=opened):
                    self._spent[str(budget)] = budget.version
                    yield pod
                    break

    def _claim(self, pod: Pod, covering: Sequence[Budget], now: datetime, *, opened: bool = False) -> bool:
        """A budget's refusal says nothing once the pod is under other budgets, or other rules apply to it."""
        attempt = self.attempts.setdefault(pod.uid, Attempt())
        terms = frozenset((str(each), each.uid, each.generation, each.spares(pod)) for each in covering)
        if (
            attempt.was(*BY_BUDGET)
            and not attempt.in_flight
            and (opened or terms != self._asked_under[pod.uid])
        ):
            attempt.retry_at = None
        if attempt.claim(now):
            self._asked_under[pod.uid] = terms
            return True
        return False
