"""The nodes of one run, sorted as they change, so that those that wait cost a plan nothing."""

from bisect import bisect_left, insort
from collections.abc import Hashable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from draino_py.core.lifecycle.case import Case
from draino_py.core.objects.node import Node
from draino_py.core.objects.run import RunNode
from draino_py.core.objects.turn import Result, Turn, TurnResult, digest_of
from draino_py.core.policy.node_roll import Roll, RollStage
from draino_py.core.values.times import EARLIEST

# How long `kubectl draino cancel` keeps a roll with `onlyIf` off a node that goes on asking.
CANCEL_LASTS = timedelta(hours=24)


class QueueKey(NamedTuple):
    is_quorum_member: bool
    limits: Hashable
    needs_prepare: bool


@dataclass(slots=True, eq=False)
class StageMembers:
    stage: RollStage
    # By step, the digest of what its Jobs are made from; and the digest of all that is done to a machine.
    templates: tuple[str, ...]
    digest: str
    # The names of the waiting nodes that it may take: by their value of `oneAtATime`, and then in sorted
    # queues of nodes that the same limits hold.
    queues: dict[str, dict[QueueKey, list[str]]] = field(default_factory=dict)
    # By name: every node that it selects, those that no later stage would take, and those that are done.
    selected: set[str] = field(default_factory=set)
    own: set[str] = field(default_factory=set)
    done: set[str] = field(default_factory=set)
    # By UID, the canaries that have had the roll's present steps and checks, and have not failed.
    canaries: set[str] = field(default_factory=set)
    # Those of them that it does not select.
    borrowed: set[str] = field(default_factory=set)

    def places_taken(self, soaking: set[str]) -> int:
        """Once it has soaked, a borrowed canary leaves its place to a node of the stage's own."""
        return len(self.canaries) - (len(self.borrowed - soaking) if self.queues else 0)

    def waiting(self) -> int:
        return sum(len(names) for group in self.queues.values() for names in group.values())

    def has_a_waiting_quorum_member(self) -> bool:
        return any(key.is_quorum_member for group in self.queues.values() for key in group)


# The queues that a waiting node is in: each one's stage, group and key.
Places = tuple[tuple[StageMembers, str, QueueKey], ...]


class Members:
    def __init__(self, roll: Roll, templates: tuple[str, ...]) -> None:
        self.roll, self.templates, self.stages = roll, templates, dict[str, StageMembers]()
        self.template_of = dict(zip((each.source for each in roll.all_steps), templates, strict=False))
        for stage in roll.stages:
            own = tuple(self.template_of.get(each.source, "") for each in stage.turn.steps if templates)
            self.stages[stage.name] = StageMembers(stage, own, digest_of(stage.turn, own))
        # By name: the nodes that use up `maxUnavailable` while they are cordoned or not ready.
        self.counted: set[str] = set()
        self.waiting: set[str] = set()
        # Those of the waiting nodes that were skipped for their pods, or whose last turn was called off.
        self.skipped: set[str] = set()
        # The roll selects these, but the label filter or one of its Jobs leaves them out.
        self.excluded: set[str] = set()
        # Of those that are done: the ones that lack a version of `expect`, and those that `prepare` spared.
        self.lacking: set[str] = set()
        self.spared: set[str] = set()
        # For a roll with `onlyIf`: from when each node that this run will not take counts for the next.
        self.asking: dict[str, datetime] = {}
        # By a waiting node's name and a stage: the turn that it would get.
        self.proposals: dict[str, dict[str, Case]] = {}
        self.last_started = self.last_ended = EARLIEST
        # By UID, the turns that are done, and what last followed from them.
        self.timed: dict[str, TurnResult] = {}
        self.expected: tuple[Hashable, datetime | None] = None, None
        # By UID: where each node was put.
        self._sets: dict[str, list[tuple[set[str], str]]] = {}
        self._queued: dict[str, Places] = {}
        self._names: dict[str, str] = {}
        # Thousands of nodes share one of these. No view of a node is kept, as each heartbeat replaces it.
        self._places: dict[Places, Places] = {}

    def stages_for(self, node: Node) -> list[StageMembers]:
        """Those with a `count` and the same steps that may take the node, and last its own."""
        *own, rest, control_plane = self.stages.values()
        found = []
        for each in own:
            # Only a selector that says something names a control-plane node.
            is_named = bool(each.stage.selector.requirements) or not node.is_quorum_member
            if is_named and each.stage.selector.matches(node.labels):
                found.append(each)
                if each.stage.count is None:
                    break
        else:
            found.append(control_plane if node.is_quorum_member else rest)
        return [each for each in found if each.digest == found[-1].digest]

    def stage_named(self, name: str, *, is_canary: bool) -> StageMembers:
        """After a stage is renamed, its canaries still count and still soak."""
        *_, rest, _ = stages = self.stages.values()
        first = next((each for each in stages if each.stage.has_canaries and is_canary), rest)
        return self.stages.get(name) or first

    def own_stage(self, node: Node, stage: StageMembers) -> StageMembers:
        """The stage whose Jobs the node gets, if it has its turn in that one."""
        return stage if stage in (stages := self.stages_for(node)) else stages[-1]

    def stage_of_the_steps(self, node: Node, turn: Turn | TurnResult) -> StageMembers:
        return self.own_stage(node, self.stage_named(turn.stage, is_canary=bool(turn.canary)))

    def needs_prepare(self, row: RunNode) -> bool:
        job = self.roll.spec.prepare
        return bool(job and job.cron_job != row.prepared_by)

    def specs_for(self, node: Node, stage: StageMembers) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """A canary from another stage keeps that stage's Jobs, and gets this stage's `afterReturn` too."""
        own = self.own_stage(node, stage)
        wanted, given = (each.stage.cron_job("afterReturn") for each in (stage, own))
        has_another = stage.stage.has_canaries and wanted not in ("", given)
        return dict(own.stage.spec), dict(stage.stage.spec) if has_another else None

    def remove(self, uid: str) -> None:
        for names, key in self._sets.pop(uid, ()):
            names.discard(key)
        if name := self._names.pop(uid, None):
            self.asking.pop(name, None)
            self.proposals.pop(name, None)
            self._dequeue(uid, name)

    def put(self, uid: str, row: RunNode | None, node: Node | None, queue: Hashable, has_turn: bool) -> None:
        """`node` is None once it is deleted, and `queue` is None if the label filter drops it."""
        self.remove(uid)
        places = [
            *self._of_the_row(row, node),
            *(self._of_the_node(node, row, queue, has_turn) if node else ()),
        ]
        if places:
            self._sets[uid] = places
        for names, key in places:
            names.add(key)

    def _of_the_row(self, row: RunNode | None, node: Node | None) -> list[tuple[set[str], str]]:
        if not (row and (turn := row.turn)) or turn.of_prepare:
            return []
        self.last_ended = max(self.last_ended, turn.ended_at or EARLIEST)
        self.last_started = max(self.last_started, turn.started_at or EARLIEST)
        if row.result is not Result.DONE:
            return []
        if turn.started_at and turn.ended_at:
            self.timed[row.uid] = turn
        stage = self.stage_named(turn.stage, is_canary=bool(turn.canary))
        is_checked = turn.checks is None or all(
            stage.stage.cron_job(each) in ("", *turn.checks) for each in ("verify", "afterReturn", "prepare")
        )
        has_had_it_all = is_checked and turn.digest in ("", stage.digest)
        has_proved = row.soak and has_had_it_all and (row.soak.is_over or not row.deleted_at)
        is_borrowed = stage not in self.stages_for(node) if node and has_proved else turn.borrowed_from
        proofs = [stage.canaries, *([stage.borrowed] if is_borrowed else [])] if has_proved else []
        return [(stage.done, row.name), *((each, row.uid) for each in proofs)]

    def _of_the_node(
        self, node: Node, row: RunNode | None, queue: Hashable, has_turn: bool
    ) -> list[tuple[set[str], str]]:
        roll, name, result = self.roll, node.name, row.result if row else None
        if not (has_turn or roll.selects(name, node.labels)):
            return []
        if not has_turn and (queue is None or (row and row.is_unfit)):
            return [(self.excluded, name)]
        self._names[node.uid], stages = name, self.stages_for(node)
        is_pending = has_turn or result is Result.WAITING or (row and row.stops)
        if roll.is_standing and not is_pending and (since := node.asks_since(roll.spec.only_if)):
            self.asking[name] = (
                max(since, row.cancelled_at + CANCEL_LASTS) if row and row.cancelled_at else since
            )
        if result is Result.JOINED or not (row or roll.is_standing):
            return []
        sets = [*(each.selected for each in stages), stages[-1].own]
        sets += [] if row and row.cancelled_at else [self.counted]
        if row and result is Result.DONE:
            sets += [self.lacking] if node.lacks(roll.spec.expect) else []
            sets += [self.spared] if row.prepared_by and not row.turn else []
        if row and result is Result.WAITING and not has_turn:
            sets += [self.waiting, *([self.skipped] if row.skipped else [])]
            self._enqueue(node, QueueKey(node.is_quorum_member, queue, self.needs_prepare(row)), stages)
        return [(each, name) for each in sets]

    def _enqueue(self, node: Node, key: QueueKey, stages: list[StageMembers]) -> None:
        places = tuple((each, group_of(node, each.stage), key) for each in stages)
        self._queued[node.uid] = self._places.setdefault(places, places)
        for stage, group, _ in places:
            insort(stage.queues.setdefault(group, {}).setdefault(key, []), node.name)

    def _dequeue(self, uid: str, name: str) -> None:
        for stage, group, key in self._queued.pop(uid, ()):
            names = stage.queues[group][key]
            del names[bisect_left(names, name)]
            if not names:
                del stage.queues[group][key]
            if not stage.queues[group]:
                del stage.queues[group]


def group_of(node: Node, stage: RollStage) -> str:
    return node.labels.get(stage.one_at_a_time, "") if stage.one_at_a_time else ""
