"""One drain, as decisions: which pod goes when, and when the drain is over.

The caller shows it the node's pods and the budgets as they are now, makes the requests that it asks
for, and reports each answer.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum

from draino_py.core import drain_report
from draino_py.core.attempts import GOING, Answer, Attempt, Result
from draino_py.core.hand_over import occupants
from draino_py.core.moments import EARLIEST, format_exact_moment
from draino_py.core.pod import Budget, Controller, Pod
from draino_py.core.pod_rules import Left, Undecided, grace_seconds, is_daemon, judge
from draino_py.core.policy import PodPolicy
from draino_py.core.steps import Outcome
from draino_py.core.surge import Deployment, surge_obstacle

SYSTEM_CRITICAL_PRIORITY = 2_000_000_000


class Wave(IntEnum):
    """Later waves serve the earlier ones, so they stay until those have gone."""

    ORDINARY = 0
    CRITICAL = 1
    DAEMON = 2
    SELF = 3


@dataclass(frozen=True, slots=True)
class Brief:
    """What a drain needs to know besides the pod rules."""

    started_at: datetime = EARLIEST
    # Whether another process started it, so that what was evicted is not known.
    resumed: bool = False
    own_pod: str | None = None
    blocking_ends: datetime = EARLIEST
    hands_over: bool = False
    # If set, the UIDs of the only pods that concern this drain.
    only: frozenset[str] | None = None


FRESH = Brief()


@dataclass(frozen=True, slots=True)
class Surge:
    """A pod that a budget refuses, whose Deployment should be looked at."""

    pod: Pod
    replica_set: Controller
    budget: Budget


@dataclass(slots=True)
class _Sorting:
    present: list[Pod] = field(default_factory=list)
    left: dict[str, Left] = field(default_factory=dict)
    unfinished: list[str] = field(default_factory=list)
    unconfirmed: list[str] = field(default_factory=list)
    undecided: dict[str, Controller] = field(default_factory=dict)
    waves: dict[Wave, list[Pod]] = field(default_factory=dict)


@dataclass(slots=True)
class Moves:
    evict: list[Pod] = field(default_factory=list)
    look_up: list[Controller] = field(default_factory=list)
    surge: list[Surge] = field(default_factory=list)
    wake_at: datetime | None = None
    outcome: Outcome | None = None

    def wake_by(self, moment: datetime) -> None:
        self.wake_at = min(moment, self.wake_at or moment)


class Drain:
    def __init__(self, policy: PodPolicy, brief: Brief = FRESH) -> None:
        self.policy, self._brief = policy, brief
        # Whether nothing can confirm a deletion. The caller keeps it current.
        self.unreachable = False
        self.evicted: dict[str, Pod] = {}
        self._exists: dict[Controller, bool] = {}
        # The requests about a controller: whether it exists, or what a surge could do.
        self._inquiries: dict[Controller, Attempt] = {}
        self._surged: dict[Controller, Deployment] = {}
        self._evictions: dict[str, Attempt] = {}
        self._is_replacement: dict[str, bool] = {}
        # For each controller, its pods that we may have caused to go.
        self._disturbed: dict[Controller | None, set[str]] = {}
        # The version of each budget that a request has already drawn on.
        self._spent: dict[str, str] = {}
        self._wave_under_way: Wave | None = None
        self._deadline = EARLIEST

    @property
    def surge_mark(self) -> str:
        """Left on a surged Deployment, so that a successor does not surge it again."""
        return format_exact_moment(self._brief.started_at)

    def resume(self) -> None:
        """After a break in which no request could be made, the pods get their full time again."""
        self._wave_under_way = None
        for attempt in (*self._evictions.values(), *self._inquiries.values()):
            attempt.in_flight = False

    def answered(self, pod: Pod, answer: Answer, now: datetime) -> None:
        self._evictions[pod.uid].settle(answer, now)
        if answer.result is Result.EVICTED:
            self.evicted[pod.uid] = pod
        elif answer.result not in (*GOING, Result.ERROR):
            self._disturbed[pod.controller].discard(pod.uid)

    def looked_up(self, controller: Controller, exists: bool | Answer, now: datetime) -> None:
        if isinstance(exists, Answer):
            self._inquiries[controller].settle(exists, now)
        else:
            self._exists[controller] = exists

    def should_surge(self, surge: Surge, deployment: Deployment | None, now: datetime) -> bool:
        """If so, the caller restarts the Deployment and reports that with `surged`."""
        if deployment and deployment.restarted_at == self.surge_mark:
            self.surged(surge, deployment)
            return False
        note = ""
        if deployment and surge.budget.never_allows:
            if not (obstacle := surge_obstacle(deployment, surge.pod)):
                return True
            note = f"the Deployment {deployment} was not surged, as {obstacle}"
        # Looked at again at the slow retry: a rollout ends, a pause is lifted.
        self._inquiries[surge.replica_set].settle(Answer(Result.BUDGET, note), now)
        return False

    def surged(self, surge: Surge, deployment: Deployment) -> None:
        self._surged[surge.replica_set] = deployment

    def surge_failed(self, surge: Surge, answer: Answer, now: datetime) -> None:
        self._inquiries[surge.replica_set].settle(answer, now)

    def decide(self, pods: Iterable[Pod], budgets: Collection[Budget], now: datetime) -> Moves:
        moves, sorting = Moves(), _Sorting()
        for pod in pods:
            if self._brief.only is None or pod.uid in self._brief.only:
                self._sort(pod, sorting, moves, now)
        if not sorting.waves:
            # The watch may show a pod gone before the answer to its eviction is in.
            if not any(attempt.in_flight for attempt in self._evictions.values()):
                moves.outcome = Outcome(True, self._success(sorting))
            return moves
        wave = min(sorting.waves)
        due = sorting.waves[wave]
        if self._wave_under_way is not wave:
            self._wave_under_way, self._deadline = wave, now + self.policy.deadline
        deadline = self._deadline
        ready = [
            pod for pod in due if pod.uid not in sorting.undecided and self._awaits_eviction(pod, budgets)
        ]
        if sorting.unfinished:
            ready = []
            moves.wake_by(self._brief.blocking_ends)
        if deadline > now:
            moves.wake_by(deadline)
        elif all(pod.uid in self._evictions for pod in ready):
            stuck = {str(pod): self._obstacle(pod, budgets, sorting) for pod in due}
            later = sum(len(others) for other, others in sorting.waves.items() if other > wave)
            return Moves(
                outcome=Outcome(False, drain_report.failure(self.policy, stuck, later, sorting.left))
            )
        self._choose_evictions(ready, budgets, moves, now)
        if self.policy.surge_deployments:
            self._choose_surges(ready, budgets, moves, now)
        return moves

    def _sort(self, pod: Pod, sorting: _Sorting, moves: Moves, now: datetime) -> None:
        sorting.present.append(pod)
        if self._must_finish(pod, now):
            sorting.unfinished.append(str(pod))
        match self._verdict(pod):
            case Left() as verdict:
                sorting.left[str(pod)] = verdict
                return
            case Undecided(controller):
                sorting.undecided[pod.uid] = controller
                if self._claim(self._inquiries.setdefault(controller, Attempt()), moves, now):
                    moves.look_up.append(controller)
            case None if self.unreachable and pod.deletion_due:
                if pod.deletion_due <= now:
                    sorting.unconfirmed.append(str(pod))
                    return
                moves.wake_by(pod.deletion_due)
        sorting.waves.setdefault(self._wave(pod), []).append(pod)

    def _success(self, sorting: _Sorting) -> str:
        surged = sorted(map(str, self._surged.values()))
        notes = drain_report.success_notes(surged, sorted(sorting.unconfirmed))
        if self._brief.hands_over:
            notes += drain_report.hand_over_note(
                sorted(map(str, occupants(sorting.present))), self.unreachable
            )
        return drain_report.success(len(self.evicted), notes, sorting.left)

    def _verdict(self, pod: Pod) -> Left | Undecided | None:
        if pod.uid not in self._is_replacement:
            came_back = self._brief.resumed and pod.created > self._brief.started_at and pod.tolerates_cordon
            self._is_replacement[pod.uid] = pod.controller is not None and (
                came_back or bool(self._disturbed.get(pod.controller))
            )
        if pod.uid in self._evictions and self._is_going(pod):
            return None
        verdict = judge(pod, self.policy, self._exists)
        if verdict is None and self._is_replacement[pod.uid]:
            return Left("came back in place of an evicted pod")
        return verdict

    def _must_finish(self, pod: Pod, now: datetime) -> bool:
        """The planner halts the drain for such a pod; this covers the moment until it has seen it."""
        selector = self.policy.blocking_selector
        return bool(
            selector and not pod.finished and now < self._brief.blocking_ends and selector.matches(pod.labels)
        )

    def _awaits_eviction(self, pod: Pod, budgets: Collection[Budget]) -> bool:
        if pod.controller in self._surged and not pod.deletion_due:
            # The rollout removes it, unless someone has since lifted the budget to let it go.
            return not any(budget.covers(pod) and budget.desired_healthy for budget in budgets)
        return not self._is_going(pod)

    def _choose_surges(
        self, pods: list[Pod], budgets: Collection[Budget], moves: Moves, now: datetime
    ) -> None:
        for pod in pods:
            owner, attempt = pod.controller, self._evictions.get(pod.uid)
            if not (owner and owner.is_builtin("ReplicaSet") and attempt and attempt.was(Result.BUDGET)):
                continue
            budget = next((budget for budget in budgets if budget.covers(pod)), None)
            if not budget or owner in self._surged:
                continue
            if self._claim(self._inquiries.setdefault(owner, Attempt()), moves, now):
                moves.surge.append(Surge(pod, owner, budget))

    def _wave(self, pod: Pod) -> Wave:
        if str(pod) == self._brief.own_pod:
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
            elif self._claim(self._evictions.setdefault(pod.uid, Attempt()), moves, now):
                self._evict(pod, moves)
        for budget, covered in under.items():
            attempts = [(pod, self._evictions.get(pod.uid) or Attempt()) for pod in covered]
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

    def _claim(self, attempt: Attempt, moves: Moves, now: datetime) -> bool:
        if attempt.is_due(now):
            attempt.in_flight = True
            return True
        if not attempt.in_flight and attempt.retry_at:
            moves.wake_by(attempt.retry_at)
        return False

    def _evict(self, pod: Pod, moves: Moves) -> None:
        moves.evict.append(pod)
        self._disturbed.setdefault(pod.controller, set()).add(pod.uid)

    def _obstacle(self, pod: Pod, budgets: Collection[Budget], sorting: _Sorting) -> str:
        if undecided := sorting.undecided.get(pod.uid):
            answer = self._inquiries[undecided].answer
            return f"its {undecided.kind} could not be read: {answer.message if answer else 'no answer'}"
        if self._is_going(pod):
            return drain_report.still_terminating(pod)
        if sorting.unfinished:
            return f"waits for {drain_report.some(sorting.unfinished)} to finish (--blocking-pod-selector)"
        if pod.controller and (deployment := self._surged.get(pod.controller)):
            return f"the Deployment {deployment} was surged, but the replacement did not become available"
        answer = self._evictions[pod.uid].answer
        covering = [budget for budget in budgets if budget.covers(pod)]
        match answer:
            case None:
                return "its eviction got no answer"
            case Answer(Result.BUDGET, message):
                return drain_report.blocked(pod, covering, message) + self._surge_note(pod.controller)
            case Answer(Result.OVERLAPPING_BUDGETS):
                return drain_report.overlapping(covering)
        return f"its eviction was refused: {answer.message}"

    def _surge_note(self, controller: Controller | None) -> str:
        answer = self._inquiries[controller].answer if controller and controller in self._inquiries else None
        if answer is None or not answer.message:
            return ""
        return (
            f"; {answer.message}"
            if answer.result is Result.BUDGET
            else f"; the surge failed: {answer.message}"
        )
