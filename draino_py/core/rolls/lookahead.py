"""For `kubectl draino plan`: the order of a roll's nodes, how long it may take, and what would block it."""

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from heapq import heappop, heappush
from itertools import groupby, islice

from draino_py.core.drain.asks import Look, look_at
from draino_py.core.drain.loads import EMPTY, Load
from draino_py.core.drain.pod_rules import judge
from draino_py.core.errors import Refused
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import pods, stops, take_out, turns
from draino_py.core.lifecycle.gates.budgets import Claims
from draino_py.core.objects.node_roll import NodeRoll
from draino_py.core.objects.pod import BudgetIndex, Pod
from draino_py.core.policy.node_roll import RollStage
from draino_py.core.policy.windows import Window, next_open
from draino_py.core.rolls import choice, succession
from draino_py.core.rolls.bookings import longest_turn
from draino_py.core.rolls.cache import RollCache
from draino_py.core.rolls.candidates import why_skipped
from draino_py.core.rolls.limits import why_over_a_limit, why_stopped
from draino_py.core.rolls.members import StageMembers
from draino_py.core.rolls.pace import slots
from draino_py.core.rolls.resources import Resources, roll_of
from draino_py.core.rolls.results import soak_ends
from draino_py.core.rolls.usage import Usage
from draino_py.core.text import some
from draino_py.core.values.times import LATEST


@dataclass(frozen=True, slots=True)
class Place:
    node: str
    stage: StageMembers
    group: str


@dataclass(frozen=True, slots=True)
class Estimate:
    # None if its windows run out first.
    ends_at: datetime | None
    # How many openings of its windows it needs. None if it has no windows.
    windows: int | None
    last_start: datetime | None = None


def as_if_applied(
    resource: NodeRoll, nodes: NodeCache, stored: Resources, state: ClusterState, now: datetime
) -> Usage:
    """The run that the roll would be in if it were applied now. Raises Refused if it would have none."""
    roll, cache = roll_of(resource), RollCache(nodes.config, now)
    cache.sync(nodes.index, nodes.config, Resources({roll.name: resource}, (roll,), stored.runs or {}), now)
    succession.begin_if_due(roll, resource, cache)
    if later := succession.superseded_by(roll, cache):
        raise Refused(succession.why_superseded(roll, later))
    run = cache.latest(roll.name)
    is_due = run and roll.every and now >= run.spec.started_at + roll.every
    if run and run.members and run.spec.completed_at and (run.members.asking or is_due):
        succession.begin_next_round(roll, resource, cache)
    if not ((run := cache.latest(roll.name)) and run.members):
        raise Refused(roll.problem or f"the latest NodeRollRun of the roll {roll.name} is damaged; delete it")
    return Usage(run, run.members, resource, Fleet(nodes, state, now))


def in_turn(usage: Usage) -> Iterator[Place]:
    """The waiting nodes in their order, if none is skipped and no turn overtakes another."""
    members, nodes, placed = usage.members, usage.fleet.index.nodes, set[str]()
    for stage in members.stages.values():
        places = stage.stage.count - len(stage.canaries) if stage.stage.count else len(members.waiting)
        for group, queues in sorted(stage.queues.items()):
            names = sorted(name for queue in queues.values() for name in queue if name not in placed)
            in_order = (
                name
                for is_member in (False, True)
                for name in _chosen(
                    [each for each in names if nodes[each].is_quorum_member is is_member], stage, usage
                )
            )
            for name in islice(in_order, max(places, 0)):
                placed.add(name)
                places -= 1
                yield Place(name, stage, group)


def _chosen(names: list[str], stage: StageMembers, usage: Usage) -> Iterator[str]:
    """Beyond its horizon the roll chooses only when it gets there, so the rest is given by name."""
    state, out = usage.fleet.state, deque[tuple[str, Load]]()
    budgets, most = state.budgets or {}, slots(usage, stage, names[0]) if names else 0
    for _ in range(min(len(names), choice.HORIZON)):
        loads = {name: state.load(name) or EMPTY for name in names[: choice.HORIZON]}
        if len(out) >= most:
            out.popleft()
        while True:
            # A stateful pod uses its budget until its node is back, and any other only briefly.
            in_use = {name: {each: load.budgets[each] for each in load.stateful} for name, load in out}
            claims = Claims(budgets, in_use, {})
            ranks = choice.ranks(loads, budgets, claims, is_canary=stage.stage.has_canaries)
            if not ranks[name := min(ranks, key=ranks.__getitem__)][0]:
                break
            out.popleft()
        out.append((name, loads[name]))
        names.remove(name)
        yield name
    yield from names


def estimate(places: Sequence[tuple[Place, Case]], usage: Usage, length: timedelta | None = None) -> Estimate:
    """If each turn has this length, or else each Job its whole timeout, and nothing else holds a node."""
    fleet = usage.fleet
    last_start: datetime | None = None
    last_stage: RollStage | None = None
    soaks = (soak_ends(usage.run.rows[uid], usage.members) for uid in usage.run.soaking)
    clock, openings, has_windows = max([fleet.now, *soaks]), 0, False
    for (stage, _), batch in groupby(places, key=lambda each: (each[0].stage.stage.name, each[0].group)):
        ends: list[datetime] = []
        clock += last_stage.soak if last_stage and last_stage.name != stage else timedelta()
        for place, case in batch:
            policy, windows = case.policy, usage.roll.spec.windows or case.policy.drain_windows
            while len(ends) >= slots(usage, place.stage, place.node):
                clock = max(clock, heappop(ends))
            due = max(clock, last_start + policy.drain_buffer) if last_start and case.is_spaced else clock
            if (clock := next_open(windows, due)) == LATEST:
                return Estimate(None, None)
            openings += last_start is None or _closes_between(windows, last_start, clock)
            last_start, has_windows = clock, has_windows or bool(windows)
            heappush(ends, clock + (length or longest_turn(case)))
        clock, last_stage = max(ends), place.stage.stage
    return Estimate(clock, openings if has_windows else None, last_start)


def _closes_between(windows: tuple[Window, ...], first: datetime, last: datetime) -> bool:
    moments = (first + (last - first) * part / 24 for part in range(1, 24))
    return any(next_open(windows, each) > each for each in moments)


def looks_at(on_node: Mapping[str, Sequence[Pod]], cases: Iterable[Case]) -> dict[str, Look]:
    return {case.node.name: look_at(on_node.get(case.node.name, ()), case.policy.pods) for case in cases}


def obstacles(
    cases: Sequence[Case],
    usage: Usage,
    on_node: Mapping[str, Sequence[Pod]],
    budgets: BudgetIndex,
    surged: Container[str],
) -> Iterator[str]:
    """By the gates' own rules, without those that end by the clock or at another node's return."""
    fleet = usage.fleet
    lasting = (
        stops.paused,
        stops.policy_not_ready,
        turns.turn_cannot_work,
        stops.step_cannot_run,
        turns.no_other_node,
        take_out.too_many_taken_out,
    )
    nodes = defaultdict[str, list[str]](list)
    for case in cases:
        name = case.node.name
        waits = [
            why_skipped(case, usage),
            pods.pods_would_stay(case, fleet),
            pods.pods_are_not_ready_to_go(case, fleet),
        ]
        waits += [
            rule(case, fleet)
            for rule in lasting
            if not (case.keeps_its_pods and rule in take_out.ABOUT_MOVING_PODS)
        ]
        waits.append(why_over_a_limit(case, usage, ()))
        found = [wait.detail for wait in waits if wait]
        present = () if case.keeps_its_pods else on_node.get(name, ())
        for pod in (each for each in present if judge(each, case.policy.pods, None) is None):
            found += _budget_obstacles(pod, budgets, surges=pod.uid in surged)
        for what in dict.fromkeys(found):
            nodes[what].append(name)
    if usage.run.spec.pause is not None:
        yield f"roll {usage.roll.name} is paused {usage.run.spec.pause}".strip()
    elif usage.roll.paused:
        yield f"roll {usage.roll.name} has `paused: true`"
    if usage.is_stopped:
        yield f"it {why_stopped(usage)}"
    yield from (f"{some(names, 5)}: {what}" for what, names in nodes.items())


def _budget_obstacles(pod: Pod, budgets: BudgetIndex, *, surges: bool) -> Iterator[str]:
    covering = budgets.covering(pod)
    if len(covering) > 1:
        yield f"the budgets {some(list(map(str, covering)))} overlap, so their pods cannot be evicted"
    for budget in covering:
        if budget.sync_failure or (budget.never_allows and not surges):
            yield f"the budget {budget} can never allow an eviction; loosen it, or add a replica"
