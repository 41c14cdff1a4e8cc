"""One drain, as decisions: which pod goes when, and when the drain is over.

The caller shows it the node's pods and the budgets as they are now, makes the requests that it asks
for, and reports each answer.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import IntEnum

from msgspec.structs import replace

from draino_py.core.drain import obstacles, report
from draino_py.core.drain.asks import Ask, asks_of
from draino_py.core.drain.attempts import GOING, Answer, Attempt, Result
from draino_py.core.drain.comebacks import Comebacks
from draino_py.core.drain.delays import Hold, hold_of
from draino_py.core.drain.evictions import BY_BUDGET, Evictions
from draino_py.core.drain.last_replicas import Going, LastReplicas, Replicas, Verdict
from draino_py.core.drain.moves import Moves, Surge
from draino_py.core.drain.options import DEFAULT_OPTIONS, DrainOptions, Machine
from draino_py.core.drain.pod_rules import (
    LONGEST_GRACE_SECONDS,
    Left,
    Undecided,
    grace_seconds,
    is_daemon,
    is_workload,
    judge,
    repairs_a_node,
)
from draino_py.core.drain.surge import Deployment, surge_obstacle
from draino_py.core.objects.outcome import MOST_PODS_STORED, Blocker, LeftPod, Obstacle, Outcome, Progress
from draino_py.core.objects.pod import Budget, BudgetIndex, Controller, Pod
from draino_py.core.policy.settings import PodPolicy
from draino_py.core.values.times import EARLIEST, format_exact_time, format_time

SYSTEM_CRITICAL_PRIORITY = 2_000_000_000
# How long every pod of the first wave must be refused before the critical pods join it.
STALL = timedelta(seconds=2)
# The same, while a budget only waits for a replacement to start.
STALL_ON_A_REPLACEMENT = timedelta(seconds=20)


class Wave(IntEnum):
    """Later waves serve the earlier ones, so they stay until those have gone."""

    # The pods that the last drain could not evict. If they still cannot go, no other pod moves in vain.
    REFUSED_BEFORE = -1
    ORDINARY = 0
    CRITICAL = 1
    DAEMON = 2
    SELF = 3


@dataclass(slots=True)
class _NodePods:
    """The node's pods at one moment."""

    budgets: BudgetIndex = field(default_factory=BudgetIndex)
    left: list[tuple[Pod, Left]] = field(default_factory=list)
    hold: Hold | None = None
    repairing: list[Pod] = field(default_factory=list)
    # Evicted once, as `kubectl drain` does, and never waited for.
    finished: list[Pod] = field(default_factory=list)
    unconfirmed: list[Pod] = field(default_factory=list)
    undecided: dict[str, Controller] = field(default_factory=dict)
    # By UID, the pods whose replicas must be listed before they go.
    uncounted: dict[str, Pod] = field(default_factory=dict)
    waves: dict[Wave, list[Pod]] = field(default_factory=dict)

    @property
    def due(self) -> list[Pod]:
        return self.waves[min(self.waves)] if self.waves else []

    @property
    def to_go(self) -> list[Pod]:
        return [pod for pods in self.waves.values() for pod in pods]


class Drain:
    def __init__(
        self, policy: PodPolicy, options: DrainOptions = DEFAULT_OPTIONS, going: Going | None = None
    ) -> None:
        self.policy, self.options = policy, options
        # The caller keeps these two current.
        self.machine, self.keeps_a_replica = Machine.READY, False
        self._replicas, self._is_counting = LastReplicas(going or Going()), False
        self.asks: tuple[Ask, ...] = ()
        self._unreplaced: set[str] = set()
        self._evictions = Evictions()
        self._evicted: dict[str, str] = {}
        self._comebacks = Comebacks(options.started_at if options.resumed else None)
        self._exists: dict[Controller, bool] = {}
        # The requests about a controller (whether it exists, or what a surge could do) or a budget, by name.
        self._inquiries: dict[Controller | str, Attempt] = {}
        self._surged: dict[Controller, Deployment] = {}
        self._unready: dict[str, Sequence[str]] = {}
        self._on_node: _NodePods | None = None
        self._first_seen: dict[str, datetime] = {}
        self._seen_running: set[str] = set()
        self._wave_under_way: Wave | None = None
        self._wave_began = EARLIEST
        self._stalled_since: datetime | None = None
        self._critical_wave, self._has_storage = Wave.CRITICAL, False
        # When each pod must be gone that was given more than the max grace period.
        self._lingering: dict[str, datetime] = {}

    @property
    def surge_mark(self) -> str:
        """Left on a surged Deployment, so that a successor does not surge it again."""
        return format_exact_time(self.options.started_at)

    def resume(self) -> None:
        """After a break in which no request could be made, the pods get their full time again."""
        self._wave_under_way, self._is_counting = None, False
        for attempt in (*self._evictions.attempts.values(), *self._inquiries.values()):
            attempt.in_flight = False

    def answered(self, pod: Pod, answer: Answer, now: datetime) -> None:
        self._evictions.attempts[pod.uid].settle(answer, now)
        if answer.result is Result.EVICTED:
            self._evicted[_short(pod)] = str(pod)
        elif answer.result not in (*GOING, Result.ERROR):
            self._comebacks.spared(pod)
            self._replicas.going.pods.drop(pod.uid)

    def counted(self, found: Mapping[Controller, Replicas], now: datetime) -> None:
        self._replicas.listed(found, now)
        self._is_counting = False

    def looked_up(self, controller: Controller, exists: bool | Answer, now: datetime) -> None:
        if isinstance(exists, Answer):
            self._inquiries[controller].settle(exists, now)
        else:
            self._exists[controller] = exists

    def examined(self, budget: Budget, unready: Sequence[str], now: datetime) -> None:
        self._unready[str(budget)] = unready
        self._inquiries[str(budget)].back_off(now)

    def should_surge(self, surge: Surge, deployment: Deployment | None, now: datetime) -> bool:
        """If so, the caller restarts the Deployment and reports that with `surged`."""
        if deployment and deployment.restarted_at == self.surge_mark:
            self.surged(surge, deployment)
            return False
        note = ""
        if deployment and (surge.budget is None or surge.budget.never_allows):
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
        moves, on_node = Moves(), _NodePods(BudgetIndex(budgets))
        pods = [pod for pod in pods if self.options.only is None or pod.uid in self.options.only]
        if self._on_node is None and (resumed := self.options.resumed):
            gone = set(resumed.to_evict) - {_short(pod) for pod in pods if not pod.deletion_due}
            self._evicted = {uid: resumed.names.get(uid, "") for uid in gone}
        self._on_node = on_node
        self._has_storage |= any(pod.claims or _is_critical_workload(pod) for pod in pods)
        # The planner halts the drain for such pods. This covers the moment until it has seen them.
        self.asks = asks_of(pods, self.policy)
        on_node.hold = hold_of(self.asks, self.policy, self.options.delay, self.options.cordoned_at, now)
        for pod in pods:
            self._sort(pod, on_node, moves, now)
        self._follow_waves(on_node, moves, now)
        self._follow_long_graces(on_node, now)
        ready = [
            pod
            for pod in on_node.due
            if pod.uid not in on_node.undecided and self._awaits_eviction(pod, on_node)
        ]
        if on_node.hold:
            ready = on_node.finished = []
            moves.wake_by(on_node.hold.changes_at)
        if self.keeps_a_replica:
            ready = self._without_last_replicas(ready, on_node, moves, now)
        if deadline := self._deadline(on_node):
            if deadline > now:
                moves.wake_by(deadline)
            elif all(pod.uid in self._evictions.attempts for pod in ready):
                return Moves(outcome=self.outcome(now))
        moves.evict = list(self._evictions.choose(ready + on_node.finished, on_node.budgets, now))
        for pod in moves.evict:
            if not pod.finished:
                self._comebacks.evicting(pod)
                self._replicas.going.pods.put(pod.uid, True, now)
        moves.wake_by(self._evictions.next_retry(ready, now))
        self._inquire(ready, on_node, moves, now)
        # The watch may show a pod gone before the answer to its eviction is in.
        if not (on_node.waves or on_node.repairing or self._evictions.in_flight):
            moves.outcome = self.outcome(now)
        return moves

    def progress(self) -> Progress:
        if (on_node := self._on_node) is None:
            return self.options.resumed or Progress(self.options.started_at)
        # Pods that are merely terminating come last.
        waits = sorted(self._obstacles(on_node), key=lambda each: each.kind is Blocker.TERMINATING)
        to_evict = {
            _short(pod): str(pod)
            for pod in on_node.to_go
            if not (pod.deletion_due or _short(pod) in self._evicted)
        }
        # The drain's time begins only after a last replica's wait, which names its own end.
        is_waiting = any(each.kind is Blocker.LAST_REPLICA for each in waits)
        return Progress(
            self.options.started_at,
            self._count_evicted(),
            tuple(to_evict),
            None if is_waiting else self._deadline(on_node),
            tuple(waits[:MOST_PODS_STORED]),
            self._evicted_names() | to_evict if self.options.names_pods else {},
        )

    def outcome(self, now: datetime, problem: str = "") -> Outcome:
        """If the drain ended now."""
        on_node = self._on_node or _NodePods()
        kept = sorted(on_node.left, key=lambda pair: str(pair[0]))
        left = tuple(LeftPod(str(pod), verdict.reason) for pod, verdict in kept if is_workload(pod))
        unreplaced = report.UNREPLACED.format(node=self.options.node)
        return Outcome(
            succeeded=not (on_node.waves or problem),
            evicted=self._count_evicted(),
            seconds=round(max((now - self.options.started_at).total_seconds(), 0), 3),
            pods_left=len(left) + sum(map(is_workload, on_node.unconfirmed + on_node.to_go)),
            left=left,
            unconfirmed=tuple(
                LeftPod(
                    str(pod), unreplaced if pod.controller and pod.controller.kind == "StatefulSet" else ""
                )
                for pod in sorted(on_node.unconfirmed, key=str)
            ),
            ignored=tuple(LeftPod(str(pod), verdict.reason) for pod, verdict in kept if not is_workload(pod)),
            stuck=tuple(self._obstacles(on_node)),
            not_tried=len(on_node.to_go) - len(on_node.due),
            surged=tuple(sorted(map(str, self._surged.values()))),
            unreplaced=tuple(sorted(self._unreplaced)),
            problem=problem,
        )

    def stuck(self) -> list[tuple[Pod, Obstacle]]:
        on_node = self._on_node or _NodePods()
        return [(pod, self._obstacle(pod, on_node)) for pod in on_node.due]

    def why_refused(self, pod: Pod) -> str:
        return self._obstacle(pod, self._on_node or _NodePods()).detail

    def evicted_pods(self) -> tuple[str, ...]:
        return tuple(sorted(filter(None, self._evicted_names().values())))

    def _evicted_names(self) -> dict[str, str]:
        """Also those that earlier leaders evicted."""
        resumed = self.options.resumed or Progress(self.options.started_at)
        return {
            uid: name for uid, name in resumed.names.items() if uid not in resumed.to_evict
        } | self._evicted

    def _count_evicted(self) -> int:
        return len(self._evicted) + (self.options.resumed.evicted if self.options.resumed else 0)

    def _sort(self, pod: Pod, on_node: _NodePods, moves: Moves, now: datetime) -> None:
        self._first_seen.setdefault(pod.uid, now)
        if not pod.finished:
            self._seen_running.add(pod.uid)
        match self._verdict(pod):
            case Left() as verdict:
                on_node.left.append((pod, verdict))
                if self._is_repairing(pod, now):
                    on_node.repairing.append(pod)
                    moves.wake_by(pod.step_ends)
                return
            case Undecided(controller):
                on_node.undecided[pod.uid] = controller
                if moves.claim(self._inquiries.setdefault(controller, Attempt()), now):
                    moves.look_up.append(controller)
            # A kubelet ends a pod before it unmounts its volumes, so one that we saw running must be gone.
            case None if pod.finished and not (pod.deletion_due and pod.uid in self._seen_running):
                if not (pod.deletion_due or self._evictions.answer(pod)):
                    on_node.finished.append(pod)
                return
            case None if given_up := self._given_up_at(pod, now):
                if given_up <= now:
                    on_node.unconfirmed.append(pod)
                    return
                moves.wake_by(given_up)
        on_node.waves.setdefault(self._wave(pod), []).append(pod)

    def _given_up_at(self, pod: Pod, now: datetime) -> datetime | None:
        is_asked = pod.deletion_due or self._evictions.was(pod, *GOING, *BY_BUDGET, Result.REFUSED)
        if self.machine is Machine.TO_BE_FENCED and is_asked:
            return now
        if self.machine is Machine.NOT_READY and pod.deletion_due:
            return pod.deletion_due + self.policy.eviction_headroom / 2
        return pod.deletion_due if self.machine is Machine.DEAD else None

    def _is_repairing(self, pod: Pod, now: datetime) -> bool:
        """Whether the drain waits for it, as it does another node's step."""
        is_running = pod.step_ends and now < pod.step_ends and not (pod.finished or pod.deletion_due)
        return bool(is_running and repairs_a_node(pod, self.policy)) and self.machine < Machine.DEAD

    def _verdict(self, pod: Pod) -> Left | Undecided | None:
        came_back = self._comebacks.came_back(pod)
        if pod.uid in self._evictions.attempts and self._is_going(pod):
            return None
        verdict = judge(pod, self.policy, self._exists)
        if verdict is None and came_back:
            return Left(
                "came back in place of an evicted pod" + ("" if pod.controller else " with the same images")
            )
        return verdict

    def _wave(self, pod: Pod) -> Wave:
        if str(pod) == self.options.own_pod:
            return Wave.SELF
        if is_daemon(pod):
            return Wave.DAEMON
        # A storage system may lift its budget only once the pods with volumes have gone.
        if str(pod) in self.options.refused_before and not self._has_storage:
            return Wave.REFUSED_BEFORE
        return self._critical_wave if pod.priority >= SYSTEM_CRITICAL_PRIORITY else Wave.ORDINARY

    def _follow_waves(self, on_node: _NodePods, moves: Moves, now: datetime) -> None:
        """A storage system may lift its budget only when a critical pod has let go of its volume."""
        patience = self._stall_patience(on_node)
        self._stalled_since = None if patience is None else self._stalled_since or now
        if patience is not None and self._stalled_since:
            if now < self._stalled_since + patience:
                moves.wake_by(self._stalled_since + patience)
            else:
                self._critical_wave, self._wave_under_way = Wave.ORDINARY, None
                on_node.waves[Wave.ORDINARY] += on_node.waves.pop(Wave.CRITICAL)
        if on_node.waves and self._wave_under_way is not min(on_node.waves):
            self._wave_under_way, self._wave_began, self._replicas.since = min(on_node.waves), now, None

    def _stall_patience(self, on_node: _NodePods) -> timedelta | None:
        """None unless critical pods wait behind pods that have all been refused."""
        pods = on_node.waves.get(Wave.ORDINARY)
        if not pods or Wave.CRITICAL not in on_node.waves or on_node.hold:
            return None
        if any(
            self._is_going(pod) or not self._evictions.was(pod, Result.BUDGET, Result.REFUSED) for pod in pods
        ):
            return None
        may_open = any(
            pod.controller in self._surged
            or any(not each.never_allows for each in on_node.budgets.covering(pod))
            for pod in pods
        )
        return min(STALL_ON_A_REPLACEMENT if may_open else STALL, self.policy.deadline / 2)

    def _deadline(self, on_node: _NodePods) -> datetime | None:
        """A pod that arrives late gets its full time too, but a stream of them cannot keep a wave going."""
        if not on_node.waves:
            return None
        first_seen = min(self._first_seen[pod.uid] for pod in on_node.due)
        began, allowed = self._wave_began, self.policy.deadline
        ends = (due + self.policy.eviction_headroom for due in self._lingering.values())
        return max([min(max(first_seen, began), began + allowed) + allowed, *ends])

    def _follow_long_graces(self, on_node: _NodePods, now: datetime) -> None:
        """A budget may hold the other pods for as long as such a pod takes, so their time begins after it."""
        usual, before = self.policy.max_grace_period.total_seconds(), self._lingering
        self._lingering = {
            pod.uid: pod.deletion_due
            for pod in on_node.due
            if pod.deletion_due and usual < pod.deletion_grace_seconds <= LONGEST_GRACE_SECONDS
            if self.policy.gives_own_grace or pod.uid in before
        }
        if before.keys() - self._lingering.keys():
            self._wave_began = now

    def _awaits_eviction(self, pod: Pod, on_node: _NodePods) -> bool:
        if pod.controller in self._surged and not pod.deletion_due:
            # The rollout removes it, unless someone has since lifted the budget to let it go.
            return not any(budget.desired_healthy for budget in on_node.budgets.covering(pod))
        return not self._is_going(pod)

    def _without_last_replicas(
        self, pods: list[Pod], on_node: _NodePods, moves: Moves, now: datetime
    ) -> list[Pod]:
        """Each pod that may go counts as gone for the next. A wave waits once, beside its deadline."""
        replicas, free, chosen = self._replicas, list[Pod](), set[str]()
        if replicas.since and self._lingering:  # A StatefulSet's pod is replaced only once it has gone.
            replicas.since = now
        if replicas.since and now >= replicas.since + self.policy.deadline:
            self._unreplaced |= {str(pod) for pod in pods if pod.uid in replicas.held}
            return pods
        for pod in pods:
            if self._stays_anyway(pod, on_node, now):
                free.append(pod)
                continue
            verdict = replicas.verdict(pod, chosen, now)
            if verdict is not Verdict.GO and pod.controller in self._surged:
                verdict = Verdict.LAST
            elif verdict is Verdict.LONE:
                verdict = Verdict.LAST if self._awaits_a_surge(pod, on_node, moves, now) else Verdict.GO
            if verdict is Verdict.GO:
                free.append(pod)
                chosen.add(pod.uid)
                replicas.held.discard(pod.uid)
            elif verdict is Verdict.LAST:
                replicas.held.add(pod.uid)
            else:
                on_node.uncounted[pod.uid] = pod
        if any(pod.uid in replicas.held for pod in pods):
            replicas.since, self._wave_began = replicas.since or now, now
            moves.wake_by(now + replicas.poll(now))
        if on_node.uncounted and not self._is_counting:
            moves.count, self._is_counting = list(on_node.uncounted.values()), True
        return free

    def _stays_anyway(self, pod: Pod, on_node: _NodePods, now: datetime) -> bool:
        """It was refused, and would be again or is not asked yet. Its replicas then need no listing."""
        if (attempt := self._evictions.attempts.get(pod.uid)) is None or pod.uid in self._replicas.held:
            return False
        covering = on_node.budgets.covering(pod)
        if attempt.in_flight or len(covering) > 1 or any(each.refuses(pod) for each in covering):
            return True
        return bool(attempt.retry_at and now < attempt.retry_at) and not attempt.was(*BY_BUDGET)

    def _awaits_a_surge(self, pod: Pod, on_node: _NodePods, moves: Moves, now: datetime) -> bool:
        """For a lone replica that no budget protects. If it cannot be surged, it is evicted."""
        owner = pod.controller
        if not (self.policy.surge_deployments and owner and owner.is_builtin("ReplicaSet")):
            return False
        inquiry = self._inquiries.setdefault(owner, Attempt())
        if inquiry.was(Result.BUDGET, Result.REFUSED) or any(
            each.desired_healthy for each in on_node.budgets.covering(pod)
        ):
            return False
        if moves.claim(inquiry, now):
            moves.surge.append(Surge(pod, owner))
        return True

    def _is_going(self, pod: Pod) -> bool:
        if pod.deletion_due and pod.deletion_grace_seconds <= max(grace_seconds(pod, self.policy), 1):
            return True
        return self._evictions.accepted(pod)

    def _inquire(self, pods: list[Pod], on_node: _NodePods, moves: Moves, now: datetime) -> None:
        """Finds out why a budget refuses, and whether a surge could get round it."""
        for pod in pods:
            if not (self._evictions.was(pod, Result.BUDGET) and (covering := on_node.budgets.covering(pod))):
                continue
            budget, owner = covering[0], pod.controller
            # Most budgets open again before anyone needs to know why they were closed.
            later = Attempt(retry_at=now + min(STALL, self.policy.deadline / 2))
            if budget.is_short and moves.claim(self._inquiries.setdefault(str(budget), later), now):
                moves.examine.append(budget)
            may_surge = self.policy.surge_deployments and owner not in self._surged
            if not (may_surge and owner and owner.is_builtin("ReplicaSet")):
                continue
            if moves.claim(self._inquiries.setdefault(owner, Attempt()), now):
                moves.surge.append(Surge(pod, owner, budget))

    def _obstacles(self, on_node: _NodePods) -> list[Obstacle]:
        awaited = [
            Obstacle(str(pod), Blocker.BLOCKING_POD, "runs a step for another node")
            for pod in on_node.repairing
        ]
        return [self._obstacle(pod, on_node) for pod in sorted(on_node.due, key=str)] + awaited

    def _obstacle(self, pod: Pod, on_node: _NodePods) -> Obstacle:
        inquiry = self._inquiries.get(pod.controller or "", Attempt()).answer
        if (undecided := on_node.undecided.get(pod.uid)) and inquiry:
            return obstacles.refused(pod, f"its {undecided.kind} could not be read", inquiry)
        if self._is_going(pod):
            return obstacles.terminating(pod)
        if on_node.hold:
            first = on_node.hold.asks[0]
            return Obstacle(
                str(pod), Blocker.BLOCKING_POD, f"waits for {first.pod}, which {first.words}", first.pod
            )
        if pod.controller and (deployment := self._surged.get(pod.controller)):
            detail = f"the Deployment {deployment} was surged, and the replacement is not available yet"
            return Obstacle(str(pod), Blocker.SURGE, detail, str(deployment))
        if (
            pod.uid in self._replicas.held
            and (since := self._replicas.since)
            and str(pod) not in self._unreplaced
        ):
            ends = format_time(since + self.policy.deadline)
            detail = f"it is its workload's last ready replica, and waits for another until {ends}"
            return Obstacle(str(pod), Blocker.LAST_REPLICA, detail, self._replicas.unscheduled(pod))
        if pod.uid in on_node.uncounted and not self._evictions.answer(pod):
            return Obstacle(str(pod), Blocker.API_SERVER, "its workload's replicas have not been listed yet")
        budgets = on_node.budgets.covering(pod)
        match answer := self._evictions.answer(pod):
            case None:
                return Obstacle(str(pod), Blocker.API_SERVER, "its eviction has no answer yet")
            case Answer(Result.BUDGET, message):
                budget = next(iter(budgets), None)
                blocked = obstacles.blocked(pod, budget, message, self._unready.get(str(budget), ()))
                return replace(blocked, detail=blocked.detail + _surge_note(inquiry))
            case Answer(Result.OVERLAPPING_BUDGETS):
                return obstacles.overlapping(pod, budgets)
        return obstacles.refused(pod, "its eviction was refused", answer)


def _surge_note(answer: Answer | None) -> str:
    if answer is None or not answer.message:
        return ""
    return (
        f"; {answer.message}" if answer.result is Result.BUDGET else f"; the surge failed: {answer.message}"
    )


def _is_critical_workload(pod: Pod) -> bool:
    return pod.priority >= SYSTEM_CRITICAL_PRIORITY and is_workload(pod)


def _short(pod: Pod) -> str:
    return pod.uid[:8]
