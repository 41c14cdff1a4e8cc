"""Which of a run's nodes are next: by stage, then by group, and past any node that must wait by itself."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, filterfalse, takewhile

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.gates.budgets import claims_of
from draino_py.core.lifecycle.handlers.turn import SOAK
from draino_py.core.lifecycle.waits import CANCEL, Reason, Wait
from draino_py.core.rolls import choice
from draino_py.core.rolls.candidates import proposal, why_skipped
from draino_py.core.rolls.limits import EDIT_ROLL, STAGE, out_in_other_groups
from draino_py.core.rolls.members import StageMembers
from draino_py.core.rolls.results import soak_ends
from draino_py.core.rolls.usage import Usage
from draino_py.core.text import some
from draino_py.core.values.times import format_time

EMPTY_STAGE = Reason(
    "empty-stage", "A stage with a `count` or a `soak` selects no node", EDIT_ROLL, "DrainoRollStopped", True
)
SOAK_HALTED = Reason(
    "soak-halted", "A canary of its roll cannot soak as it is now", CANCEL, "DrainoRollStuck", routine=True
)
CANARY_UNHEALTHY = Reason(
    "canary-unhealthy",
    "A canary of its roll has become unhealthy since its soak",
    CANCEL,
    "DrainoRollStuck",
    True,
)


@dataclass(slots=True)
class Next:
    # The first stage that has a node to take, or that later stages must wait for.
    stage: StageMembers | None = None
    # The nodes that are ready for a turn, in queues that the same limits hold.
    queues: list[Iterator[Case]] = field(default_factory=list)
    # The nodes that need the roll's `prepare`, likewise, each with how many of its kind are ready for a turn.
    unprepared: list[tuple[int, Iterator[Case]]] = field(default_factory=list)
    # With no such node: what the stage waits for, unless that is only its skipped nodes.
    wait: Wait | None = None
    # By name, the nodes that were skipped on the way.
    skipped: dict[str, tuple[Case, Wait]] = field(default_factory=dict)


def next_nodes(usage: Usage) -> Next:
    """A node that is cordoned only so that it runs empty counts as skipped."""
    found, preparing = Next(), usage.preparing()
    if wait := why_a_stage_is_empty(usage):
        return Next(wait=wait)
    for stage in usage.members.stages.values():
        found.stage = stage
        if (wait := why_a_canary_is_broken(usage)) and usage.is_unfinished:
            found.wait = wait
            return found
        # A stage that was put before a canary's has not been cleared by it. And edited steps may still have
        # the bad one, so their canary waits for those of the old steps.
        ahead = soaking_other_steps(usage) if stage.stage.has_canaries else usage.run.soaking
        if stage.queues and (wait := why_soaking(ahead, usage) or _why_a_canary_is_at_work(stage, usage)):
            found.wait = wait
            return found
        for source in _sources_of(stage, usage):
            if source is not stage and (wait := why_soaking(usage.run.soaking, usage)):
                found.wait = wait
                return found
            for group in _groups(source, usage) if free_places(stage, usage, counts_idle=False) else ():
                _add_queues(found, source, group, stage, usage)
                if found.queues or found.unprepared:
                    return found
            if not source.selected.isdisjoint(preparing) and free_places(stage, usage, counts_idle=False):
                return found
            is_busy = any(its is source and name not in usage.idle for name, its, _ in usage.under_way())
            if is_busy or not _may_be_left(source, source, usage):
                break
        if wait := _why_not_over(stage, usage):
            found.wait = wait
            return found
        if not _may_be_left(stage, source, usage):
            return found
    found.stage = None
    return found


def _why_a_canary_is_at_work(stage: StageMembers, usage: Usage) -> Wait | None:
    """It goes by the turns themselves, as an edit may have moved or removed their stage."""
    if stage.stage.has_canaries:
        return None
    names = [name for name, turn in usage.turns().items() if turn.canary and name not in usage.idle]
    names += [row.name for row in usage.awaited() if row.is_canary]
    return Wait(STAGE, f"it waits for the canary {some(sorted(names), 5)}") if names else None


def soaking_other_steps(usage: Usage) -> set[str]:
    return usage.run.soaking.difference(*(each.canaries for each in usage.members.stages.values()))


def _add_queues(found: Next, source: StageMembers, group: str, stage: StageMembers, usage: Usage) -> None:
    """Those of the group's queues that have a node which need not wait."""
    queues, preparing = source.queues[group], usage.preparing()
    taken = usage.turns().keys() | preparing

    def ready(names: Iterable[str]) -> Iterator[Case]:
        for name in filterfalse(taken.__contains__, names):
            case = proposal(usage, name, stage)
            if wait := why_skipped(case, usage):
                found.skipped.setdefault(name, (case, wait))
            else:
                yield case

    ranked = zip(queues, _ranked(source, group, stage, usage), strict=True)
    has_a_worker = any(not usage.fleet.index.nodes[each].is_quorum_member for each in preparing)
    for key, names in sorted(ranked, key=lambda each: each[0].is_quorum_member):
        # A member that was prepared sooner than the workers would go before them.
        if key.is_quorum_member and key.needs_prepare and has_a_worker:
            continue
        if not (first := next(cases := ready(names), None)):
            continue
        has_a_worker |= not key.is_quorum_member
        if key.needs_prepare:
            prepared = ready(queues.get(key._replace(needs_prepare=False), ()))
            found.unprepared.append((_count_free(prepared, usage), chain([first], cases)))
        else:
            found.queues.append(chain([first], cases))


def why_a_stage_is_empty(usage: Usage) -> Wait | None:
    empty = next((each for each in usage.members.stages.values() if _is_empty(each, usage)), None)
    return Wait(EMPTY_STAGE, _why_empty(empty, usage)) if empty else None


def why_out_of_order(usage: Usage, case: Case) -> Wait | None:
    """For a turn that has had no step. An edit of the roll or of a label may have put others before it."""
    assert case.turn
    members, node, turn = usage.members, case.node, case.turn.turn
    if not usage.roll.selects(node.name, node.labels):
        return Wait(STAGE, f"roll {turn.roll} no longer selects it")
    stage, own = members.stage_named(turn.stage, is_canary=bool(turn.canary)), members.stages_for(node)
    if turn.canary is False and stage.stage.has_canaries:
        return Wait(STAGE, f"its stage {stage.stage.name} now has canaries")
    if stage not in own and not turn.borrowed_from:
        if turn.canary:
            return Wait(STAGE, f"the stage {stage.stage.name} no longer selects it")
        stage = own[-1]
    if turn.canary and _is_full_without(node.name, stage, usage, is_borrowed=bool(turn.borrowed_from)):
        return Wait(STAGE, f"the stage {stage.stage.name} has all its canaries")
    busy = [its for name, its, _ in usage.under_way() if name != node.name and name not in usage.idle]
    for earlier in takewhile(lambda each: each is not stage, members.stages.values()):
        has_yet_to_try = earlier.stage.has_canaries and earlier.digest == stage.digest
        if (has_yet_to_try and (earlier in busy or free_places(earlier, usage, counts_idle=False))) or (
            not _may_be_left(earlier, earlier, usage)
        ):
            return Wait(STAGE, f"the stage {earlier.stage.name} must go first")
    return None


def _is_full_without(name: str, stage: StageMembers, usage: Usage, *, is_borrowed: bool) -> bool:
    """A dead leader's cordon may land late. All that have had no step then give way to a new choice."""
    others = {each for each, its, _ in usage.under_way() if its is stage}
    others |= {usage.run.rows[uid].name for uid in stage.canaries & usage.run.soaking}
    places = stage.stage.count or int(is_borrowed)
    return bool(places) and len(others - {name}) >= places


def _count_free(cases: Iterable[Case], usage: Usage) -> int:
    """Those whose budgets no turn is using."""
    return sum(not usage.ranks.get(each.node.name, choice.UNKNOWN)[0] for each in cases)


def _ranked(source: StageMembers, group: str, stage: StageMembers, usage: Usage) -> list[Iterable[str]]:
    """The group's queues, each in the order that its nodes go. With no slot free, any order will do."""
    queues, fleet, turns = list(source.queues[group].values()), usage.fleet, usage.turns()
    if len(usage.unavailable("")) - len(usage.idle) >= usage.allowed(stage):
        usage.ranks, usage.uncounted = {}, []
        return list(queues)
    loads = {name: fleet.state.load(name) for name in choice.horizon(queues) if name not in turns}
    claims, budgets = claims_of(fleet, counts_queued=True), fleet.state.budgets or {}
    ranks = usage.ranks = choice.ranks(loads, budgets, claims, is_canary=stage.stage.has_canaries)
    usage.uncounted = [name for name, load in loads.items() if load is None]
    return [
        chain(
            sorted(filter(ranks.__contains__, names[: choice.HORIZON]), key=ranks.__getitem__),
            filterfalse(ranks.__contains__, names),
        )
        for names in queues
    ]


def _later(stage: StageMembers, usage: Usage) -> list[StageMembers]:
    stages = list(usage.members.stages.values())
    return stages[stages.index(stage) + 1 :]


def _is_empty(stage: StageMembers, usage: Usage) -> bool:
    if not stage.stage.has_canaries or stage.selected or stage.done:
        return False
    return bool(usage.members.waiting) and all(its is not stage for _, its, _ in usage.under_way())


def _sources_of(stage: StageMembers, usage: Usage) -> list[StageMembers]:
    """Whose nodes it takes. A canary stage with no node of its own borrows the next that needs a turn."""
    if not stage.stage.has_canaries or stage.queues or stage.canaries:
        return [stage]
    for name in (name for name, its, _ in usage.under_way() if its is stage):
        node = usage.fleet.index.nodes.get(name)
        return [usage.members.stages_for(node)[-1] if node and name not in stage.selected else stage]
    later = [each for each in _later(stage, usage) if each.digest == stage.digest]
    if not any(each.queues for each in later):
        return [stage]
    # A stage whose nodes are all under way may get them back, and they come before any later stage's.
    busy = [its for _, its, _ in usage.under_way()]
    return [each for each in later if each.queues or each in busy]


def _why_empty(stage: StageMembers, usage: Usage) -> str:
    at = list(usage.members.stages.values()).index(stage)
    return (
        f"spec.stages[{at}].nodeSelector selects no node that the stages before it leave, so there would be "
        f"no canary; correct it or move the stage {stage.stage.name}, "
        "or change spec.revision if its nodes joined after the run began"
    )


def _groups(stage: StageMembers, usage: Usage) -> list[str]:
    """By name, but the group that has a node out comes first, as no other may go."""
    if not stage.stage.one_at_a_time:
        return list(stage.queues)
    return sorted(stage.queues, key=lambda each: (bool(out_in_other_groups(usage, stage, each)), each))


def free_places(stage: StageMembers, usage: Usage, *, counts_idle: bool = True) -> int:
    """How many more nodes it may take."""
    places = stage.stage.count if stage.queues or not stage.stage.has_canaries else 1
    if places is None:
        return len(usage.members.waiting)
    under_way = (name for name, its, _ in usage.under_way() if its is stage)
    return max(
        places
        - stage.places_taken(usage.run.soaking)
        - sum(counts_idle or each not in usage.idle for each in under_way),
        0,
    )


def _why_not_over(stage: StageMembers, usage: Usage) -> Wait | None:
    members, run, name = usage.members, usage.run, stage.stage.name
    busy = [node for node, its, _ in usage.under_way() if its is stage and node not in usage.idle]
    for row in usage.failures():
        is_own = (
            members.stage_named(row.turn.stage, is_canary=False) is stage
            if row.turn
            else row.name in stage.own
        )
        busy += [row.name] if is_own else []
    if busy:
        return Wait(STAGE, f"the stage {name} waits for {some(sorted(busy), 5)}")
    wait = why_soaking(stage.canaries & run.soaking, usage)
    return wait or (_why_not_trusted(stage, usage) if stage.stage.has_canaries else None)


def why_soaking(uids: set[str], usage: Usage) -> Wait | None:
    if not (rows := [usage.run.rows[uid] for uid in sorted(uids)]):
        return None
    for row in rows:
        if row.soak and row.soak.halted:
            return Wait(SOAK_HALTED, f"{row.name} is a canary, and {row.soak.halted}")
    for row in rows:
        if (wait := (usage.fleet.soaking or {}).get(row.name)) and wait.reason is not SOAK:
            return replace(wait, detail=f"{row.name}: {wait.detail}")
    last = max(rows, key=lambda row: soak_ends(row, usage.members))
    assert last.turn
    name = usage.members.stage_named(last.turn.stage, is_canary=True).stage.name
    if (ends := soak_ends(last, usage.members)) > usage.fleet.now:
        again = f"; {last.name} began again because {last.soak.harm}" if last.soak and last.soak.harm else ""
        return Wait(SOAK, f"the stage {name} soaks until {format_time(ends)}{again}", ends)
    if any(usage.fleet.soaking is None or row.name in usage.fleet.soaking for row in rows):
        return Wait(STAGE, f"a canary of the stage {name} shows a condition that may be a fault")
    return Wait(STAGE, f"the stage {name} waits until the end of its soak is written to {last.name}")


def why_a_canary_is_broken(usage: Usage) -> Wait | None:
    """One that breaks after its soak still holds the roll, and one in its soak holds the other canaries."""
    for row in usage.run.broken_canaries():
        assert row.soak
        why = f"the canary {row.name} has become unhealthy since its turn: {row.soak.ailment}"
        return Wait(CANARY_UNHEALTHY, f"{why}; mend it, or run `kubectl draino cancel {row.name}`")
    return usage.canary_in_doubt


def _why_not_trusted(stage: StageMembers, usage: Usage) -> Wait | None:
    """Any new node may be a canary's successor, until a node that is no canary has begun."""
    later, fleet = _later(stage, usage), usage.fleet
    plain = [each for each in later if not each.stage.has_canaries]
    if any(each.done for each in plain) or any(its in plain for _, its, _ in usage.under_way()):
        return None
    if usage.roll.spec.until.returns or not any(each.queues for each in later):
        return None
    unhealthy = fleet.whole.unhealthy | {
        name for name in fleet.index.unavailable if fleet.index.nodes[name].is_down
    }
    if names := sorted(unhealthy.intersection(usage.run.rows[uid].name for uid in usage.run.joined)):
        return Wait(STAGE, f"the new node {some(names, 5)} is not healthy, and may be a canary's successor")
    return None


def _may_be_left(stage: StageMembers, source: StageMembers, usage: Usage) -> bool:
    """Whether the next stage may begin, when only nodes that must wait are left in this one."""
    idle = [name for name, its, _ in usage.under_way() if its is stage and name in usage.idle]
    if stage.stage.count and stage.places_taken(usage.run.soaking) >= stage.stage.count:
        return True
    if not (unfinished := source.waiting() + len(idle)):
        return True
    has_a_member = source.has_a_waiting_quorum_member() or any(
        usage.fleet.index.nodes[each].is_quorum_member for each in idle
    )
    allowed = stage.stage.allow_unfinished
    return allowed is not None and not has_a_member and unfinished <= allowed.of(len(stage.own))
