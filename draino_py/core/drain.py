"""One drain, as decisions: which pod goes when, and when the drain is over.

The caller shows it the node's pods and the budgets as they are now, makes the requests that it asks
for, and reports each answer.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import IntEnum, StrEnum

from draino_py.core import drain_report
from draino_py.core.moments import doubling
from draino_py.core.pod import Budget, Controller, Pod
from draino_py.core.pod_rules import Left, Undecided, grace_seconds, is_daemon, judge
from draino_py.core.policy import PodPolicy
from draino_py.core.steps import Outcome

SYSTEM_CRITICAL_PRIORITY = 2_000_000_000
FIRST_RETRY = timedelta(seconds=1)
# Also the net under the watch on budgets.
SLOW_RETRY = timedelta(seconds=15)


class Wave(IntEnum):
    """Later waves serve the earlier ones, so they stay until those have gone."""

    ORDINARY = 0
    CRITICAL = 1
    DAEMON = 2
    SELF = 3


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


@dataclass(slots=True)
class Moves:
    evict: list[Pod] = field(default_factory=list)
    look_up: list[Controller] = field(default_factory=list)
    wake_at: datetime | None = None
    outcome: Outcome | None = None

    def wake_by(self, moment: datetime) -> None:
        self.wake_at = min(moment, self.wake_at or moment)


@dataclass(slots=True)
class _Attempt:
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
            self.failures += 1
            self.retry_at = now + max(answer.retry_after, doubling(FIRST_RETRY, self.failures, SLOW_RETRY))

    def is_due(self, now: datetime) -> bool:
        return not self.in_flight and (self.retry_at is None or self.retry_at <= now)

    def was(self, *results: Result) -> bool:
        return self.answer is not None and self.answer.result in results


class Drain:
    def __init__(
        self, policy: PodPolicy, own_pod: str | None = None, resumed_from: datetime | None = None
    ) -> None:
        """`resumed_from` is when the drain started, if another process started it."""
        self.policy = policy
        self._own_pod = own_pod
        self._resumed_from = resumed_from
        self._exists: dict[Controller, bool] = {}
        self._lookups: dict[Controller, _Attempt] = {}
        self._evictions: dict[str, _Attempt] = {}
        self._is_replacement: dict[str, bool] = {}
        self._disturbed: set[Controller] = set()
        # The version of each budget that a request has already drawn on.
        self._spent: dict[str, str] = {}
        self._deadlines: dict[Wave, datetime] = {}
        self.evicted: dict[str, Pod] = {}

    def resume(self) -> None:
        """After a break in which no request could be made, the pods get their full time again."""
        self._deadlines.clear()
        for attempt in (*self._evictions.values(), *self._lookups.values()):
            attempt.in_flight = False

    def answered(self, pod: Pod, answer: Answer, now: datetime) -> None:
        self._evictions[pod.uid].settle(answer, now)
        if answer.result is Result.EVICTED:
            self.evicted[pod.uid] = pod

    def looked_up(self, controller: Controller, exists: bool | Answer, now: datetime) -> None:
        if isinstance(exists, Answer):
            self._lookups[controller].settle(exists, now)
        else:
            self._exists[controller] = exists

    def decide(self, pods: Iterable[Pod], budgets: Collection[Budget], now: datetime) -> Moves:
        moves = Moves()
        left: dict[str, Left] = {}
        undecided: dict[str, Controller] = {}
        waves: dict[Wave, list[Pod]] = {}
        for pod in pods:
            match self._verdict(pod):
                case Left() as verdict:
                    left[str(pod)] = verdict
                    continue
                case Undecided(controller):
                    undecided[pod.uid] = controller
                    if self._claim(self._lookups.setdefault(controller, _Attempt()), moves, now):
                        moves.look_up.append(controller)
            waves.setdefault(self._wave(pod), []).append(pod)
        if not waves:
            # The watch may show a pod gone before the answer to its eviction is in.
            if not any(attempt.in_flight for attempt in self._evictions.values()):
                moves.outcome = Outcome(True, drain_report.success(len(self.evicted), left))
            return moves
        wave = min(waves)
        deadline = self._deadlines.setdefault(wave, now + self.policy.deadline)
        asked = all(
            pod.uid in self._evictions or pod.uid in undecided or self._is_going(pod) for pod in waves[wave]
        )
        if deadline <= now and asked:
            stuck = {str(pod): self._obstacle(pod, budgets, undecided.get(pod.uid)) for pod in waves[wave]}
            later = sum(len(others) for other, others in waves.items() if other > wave)
            return Moves(outcome=Outcome(False, drain_report.failure(self.policy, stuck, later, left)))
        if deadline > now:
            moves.wake_by(deadline)
        ready = [pod for pod in waves[wave] if pod.uid not in undecided and not self._is_going(pod)]
        self._choose_evictions(ready, budgets, moves, now)
        return moves

    def _verdict(self, pod: Pod) -> Left | Undecided | None:
        if pod.uid not in self._is_replacement:
            came_back = (
                self._resumed_from is not None and pod.created > self._resumed_from and pod.tolerates_cordon
            )
            self._is_replacement[pod.uid] = pod.controller is not None and (
                came_back or pod.controller in self._disturbed
            )
        if pod.uid in self._evictions and self._is_going(pod):
            return None
        verdict = judge(pod, self.policy, self._exists)
        if verdict is None and self._is_replacement[pod.uid]:
            return Left("came back in place of an evicted pod")
        return verdict

    def _wave(self, pod: Pod) -> Wave:
        if str(pod) == self._own_pod:
            return Wave.SELF
        if is_daemon(pod):
            return Wave.DAEMON
        return Wave.CRITICAL if pod.priority >= SYSTEM_CRITICAL_PRIORITY else Wave.ORDINARY

    def _is_going(self, pod: Pod) -> bool:
        if pod.deletion_due and pod.deletion_grace_seconds <= max(grace_seconds(pod, self.policy), 1):
            return True
        return pod.uid in self._evictions and self._evictions[pod.uid].was(*GOING)

    def _choose_evictions(
        self, pods: list[Pod], budgets: Collection[Budget], moves: Moves, now: datetime
    ) -> None:
        """Pods under one budget go one request at a time: the API server sleeps on concurrent ones."""
        under: dict[Budget, list[Pod]] = {}
        for pod in pods:
            covering = [budget for budget in budgets if budget.covers(pod)]
            if len(covering) == 1:
                under.setdefault(covering[0], []).append(pod)
            elif self._claim(self._evictions.setdefault(pod.uid, _Attempt()), moves, now):
                self._evict(pod, moves)
        for budget, covered in under.items():
            attempts = [(pod, self._evictions.get(pod.uid) or _Attempt()) for pod in covered]
            if any(attempt.in_flight for _, attempt in attempts):
                continue
            opened = budget.disruptions_allowed > 0 and self._spent.get(str(budget)) != budget.version
            for pod, attempt in sorted(attempts, key=lambda pair: pair[1].answer is not None):
                if opened and attempt.was(Result.BUDGET):
                    attempt.retry_at = None
                if self._claim(attempt, moves, now):
                    self._evictions[pod.uid] = attempt
                    self._spent[str(budget)] = budget.version
                    self._evict(pod, moves)
                    break

    def _claim(self, attempt: _Attempt, moves: Moves, now: datetime) -> bool:
        if attempt.is_due(now):
            attempt.in_flight = True
            return True
        if not attempt.in_flight and attempt.retry_at:
            moves.wake_by(attempt.retry_at)
        return False

    def _evict(self, pod: Pod, moves: Moves) -> None:
        moves.evict.append(pod)
        if pod.controller:
            self._disturbed.add(pod.controller)

    def _obstacle(self, pod: Pod, budgets: Collection[Budget], undecided: Controller | None) -> str:
        if undecided:
            answer = self._lookups[undecided].answer
            return f"its {undecided.kind} could not be read: {answer.message if answer else 'no answer'}"
        if self._is_going(pod):
            return drain_report.still_terminating(pod)
        answer = self._evictions[pod.uid].answer
        covering = [budget for budget in budgets if budget.covers(pod)]
        match answer:
            case None:
                return "its eviction got no answer"
            case Answer(Result.BUDGET, message):
                return drain_report.blocked(pod, covering, message)
            case Answer(Result.OVERLAPPING_BUDGETS):
                return drain_report.overlapping(covering)
        return f"its eviction was refused: {answer.message}"
