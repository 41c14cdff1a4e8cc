"""What follows from the length of a run's turns so far: whether one more fits its window, and its end."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from statistics import fmean, median
from typing import NamedTuple

from draino_py.core.drain.loads import EMPTY
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.gates.stops import DRAIN_WINDOW
from draino_py.core.lifecycle.waits import Wait
from draino_py.core.objects.turn import TurnResult
from draino_py.core.policy.windows import Window, next_close, next_open
from draino_py.core.rolls import choice
from draino_py.core.rolls.candidates import proposal
from draino_py.core.rolls.members import StageMembers
from draino_py.core.rolls.results import soak_ends
from draino_py.core.rolls.usage import Usage
from draino_py.core.values.durations import format_duration
from draino_py.core.values.times import LATEST, format_time

# A roll that needs more windows than this has no expected end.
MOST_WINDOWS = 400
# The status is written anew only if the end has moved by this share of the time that is left.
WORTH_A_WRITE = 0.05
# A turn that is overdue is taken to need this share of the usual time still.
OVERDUE = 0.25


class Span(NamedTuple):
    start: datetime
    end: datetime

    @property
    def seconds(self) -> float:
        return max((self.end - self.start).total_seconds(), 0)


def _spans(turns: Iterable[TurnResult]) -> list[Span]:
    return [Span(each.started_at, each.ended_at) for each in turns if each.started_at and each.ended_at]


def usual_length(usage: Usage) -> timedelta | None:
    spans = _spans(usage.members.timed.values())
    return timedelta(seconds=median(each.seconds for each in spans)) if spans else None


def why_too_late(usage: Usage, case: Case) -> Wait | None:
    """A window's first turn may always start, or a turn that is longer than any window never would."""
    members, now, windows = usage.members, usage.fleet.now, usage.fleet.windows(case)
    if not (members.timed and (closes := next_close(windows, now))):
        return None
    last = max([members.last_started, *(each.started_at for each in usage.turns().values())])
    if (next_close(windows, last) or closes) < closes:
        return None
    usual = usual_length(usage) or timedelta()
    if now + usual <= closes:
        return None
    length, opens = (
        format_duration(timedelta(seconds=round(usual.total_seconds()))),
        next_open(windows, closes),
    )
    detail = f"a turn takes about {length}, and its window closes at {format_time(closes)}"
    if opens == LATEST:
        return Wait(DRAIN_WINDOW, f"{detail}; no other follows", closes)
    return Wait(DRAIN_WINDOW, f"{detail}; the next opens at {format_time(opens)}", opens)


def slots(usage: Usage, stage: StageMembers, name: str) -> int:
    """How many nodes like this one may be out at once."""
    fleet, node = usage.fleet, usage.fleet.index.nodes[name]
    limits = (each for scope in fleet.scopes(node) for each in scope.cordon_limits(scope.taken_out, node))
    # A limit for each zone still lets the other zones go.
    allowed = [
        each.allowed
        * (
            max(fleet.whole.sizes[None] // max(each.size, 1), 1)
            if each.group and not stage.stage.one_at_a_time
            else 1
        )
        for each in limits
    ]
    return 1 if node.is_quorum_member else max(min([usage.allowed(stage), *allowed]), 1)


def expected_end(usage: Usage) -> datetime | None:
    """None until a turn is done, and while only a person can make the roll go on."""
    members, now, stored = usage.members, usage.fleet.now, usage.resource.status.expected_end
    if not (members.timed and usage.is_unfinished) or usage.is_stopped or usage.is_paused:
        return None
    # A plan must cost nothing for the nodes that wait, so this is worked out only when there is news.
    soaks = frozenset(soak_ends(usage.run.rows[uid], members) for uid in usage.run.soaking)
    key = (
        len(members.timed),
        len(members.waiting),
        frozenset(usage.turns()),
        soaks,
        int(now.timestamp()) // 60,
    )
    if members.expected[0] != key:
        members.expected = key, _end(usage, max([now, *soaks]))
    if (end := members.expected[1]) is None:
        return None
    is_close = (
        stored
        and stored > now
        and abs(end - stored) <= max((end - now) * WORTH_A_WRITE, timedelta(seconds=1))
    )
    return stored if is_close else end.replace(microsecond=0)


def _end(usage: Usage, clock: datetime) -> datetime | None:
    members, fleet, turns = usage.members, usage.fleet, usage.turns()
    every = fmean(each.seconds for each in _spans(members.timed.values()))
    usual = {}
    for kind in (False, True):
        spans = _spans(each for each in members.timed.values() if each.is_stateful is kind)
        usual[kind] = fmean(each.seconds for each in spans) if spans else every
    for stage, waiting in _left_by_stage(usage):
        own = {name: turns[name] for name, its, _ in usage.under_way() if its is stage and name in turns}
        if not (waiting or own):
            continue
        left = [
            max(
                usual[each.is_stateful] - Span(each.started_at, fleet.now).seconds,
                OVERDUE * usual[each.is_stateful],
            )
            for each in own.values()
        ]
        seconds = max(left, default=0)
        if waiting:
            near = [fleet.state.load(name) or EMPTY for name in waiting[: choice.HORIZON]]
            length = fmean(usual[bool(each.stateful)] for each in near)
            chain = max(choice.chains(near, fleet.state.budgets or {}).values(), default=0) * usual[True]
            running = [Span(each.started_at, fleet.now) for each in own.values()]
            done = _spans(each for each in members.timed.values() if each.stage == stage.stage.name)
            at_once = min(slots(usage, stage, waiting[0]), _at_once(done + running) if done else len(waiting))
            policy = (case := proposal(usage, waiting[0], stage)).policy
            if case.is_spaced and policy.drain_buffer:
                at_once = min(at_once, max(length, 1) / policy.drain_buffer.total_seconds())
            # The last turns do not all end together.
            work = (sum(left) + len(waiting) * length) / at_once + length * (1 - 1 / at_once) / 2
            windows = usage.roll.spec.windows or policy.drain_windows
            if (wait := why_too_late(usage, case)) and wait.until:
                clock = max(clock, wait.until)
            if (
                end := _within(
                    windows, clock, max(work, length, seconds, chain + seconds / 2 * bool(chain)), length
                )
            ) is None:
                return None
            clock = end
        else:
            clock += timedelta(seconds=seconds)
        clock += stage.stage.soak
    return clock


def _left_by_stage(usage: Usage) -> Iterator[tuple[StageMembers, list[str]]]:
    placed, under_way = set(usage.turns()), [its for _, its, _ in usage.under_way()]
    for stage in usage.members.stages.values():
        names = [name for group in stage.queues.values() for each in group.values() for name in each]
        names = [name for name in names if name not in placed]
        if stage.stage.count:
            names = names[: max(stage.stage.count - len(stage.canaries) - under_way.count(stage), 0)]
        placed.update(names)
        yield stage, names


def _at_once(spans: Sequence[Span]) -> float:
    """How many turns have overlapped on average, while any ran. Budgets may keep that below the slots."""
    busy, reached = 0.0, min(spans).start
    for each in sorted(spans):
        busy += Span(max(each.start, reached), each.end).seconds
        reached = max(reached, each.end)
    return max(sum(each.seconds for each in spans) / busy, 1) if busy else 1


def _within(windows: tuple[Window, ...], clock: datetime, work: float, turn: float) -> datetime | None:
    """When that many seconds of work have been done. Each window fits at least one turn."""
    for _ in range(MOST_WINDOWS):
        if (clock := next_open(windows, clock)) >= LATEST:
            break
        closes = next_close(windows, clock)
        if closes is None or work <= max(Span(clock, closes).seconds, turn):
            return clock + timedelta(seconds=min(work, 2**32))
        work, clock = work - max(Span(clock, closes).seconds - turn / 2, turn), closes
    return None
