"""One run as one plan sees it: its turns, what is unavailable, and whether it has stopped."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.waits import Wait
from draino_py.core.objects.node_roll import NodeRoll
from draino_py.core.objects.record import Order
from draino_py.core.objects.run import RunNode, RunSpec
from draino_py.core.objects.turn import Turn, TurnResult
from draino_py.core.policy.node_roll import Roll
from draino_py.core.rolls.choice import Rank
from draino_py.core.rolls.members import Members, StageMembers
from draino_py.core.rolls.run import Run


@dataclass(slots=True, eq=False)
class Usage:
    run: Run
    members: Members
    resource: NodeRoll
    fleet: Fleet
    # By the name of the roll, all of its runs.
    history: Mapping[str, Sequence[RunSpec]] = field(default_factory=dict)
    # The names of the nodes that are cordoned only so that they run empty.
    idle: set[str] = field(default_factory=set)
    # What this plan has learnt of waiting nodes. It goes into the run afterwards, as the queues would move.
    learnt: list[RunNode] = field(default_factory=list)
    # The ranks of the nodes that this plan chooses among, and those of them whose pods are not yet counted.
    ranks: dict[str, Rank] = field(default_factory=dict)
    uncounted: list[str] = field(default_factory=list)
    # Whether nothing but its choice keeps a node from going, so that counting them is worth the requests.
    needs_loads: bool = False
    # Set while a canary that soaks may be harmed, or the system pods of one that is watched are not known.
    canary_in_doubt: Wait | None = None
    # The digests of the steps whose canary has failed after other nodes had begun them.
    without_a_canary: set[str] = field(default_factory=set)

    @property
    def is_choosing(self) -> bool:
        """The last few of a large roll are counted while it goes on."""
        return 2 * len(self.uncounted) > len(self.ranks)

    @property
    def roll(self) -> Roll:
        return self.members.roll

    @property
    def is_paused(self) -> bool:
        return self.roll.paused or self.run.spec.pause is not None

    def row(self, name: str) -> RunNode:
        node = self.fleet.index.nodes[name]
        return self.run.rows.get(node.uid) or RunNode(name, node.uid)

    def turns(self) -> dict[str, Turn]:
        """By the node's name, with those that are being written. Failed turns are left out."""
        own = (each for each in self.fleet.turns.items() if each[1].roll == self.roll.name)
        return {name: turn for name, turn in own if self.run.owns(turn) and self._counts(name, turn)}

    def preparing(self) -> list[str]:
        """The names of the nodes on which its `prepare` is under way."""
        own = (each for each in self.fleet.next_turns.items() if each[1].roll == self.roll.name)
        return sorted(name for name, turn in own if self.run.owns(turn))

    @property
    def next_run_at(self) -> datetime | None:
        every = self.roll.every
        return self.run.spec.started_at + every if every else min(self.members.asking.values(), default=None)

    @property
    def is_next_run_due(self) -> bool:
        return bool((due := self.next_run_at) and due <= self.fleet.now)

    def _counts(self, name: str, turn: Turn) -> bool:
        """A cancelled turn keeps its slot only while the node is on its way back."""
        row, node = self.row(name), self.fleet.index.nodes[name]
        if not row.cancelled_at:
            return not row.stops
        is_its_order = node.own_record and node.own_record.order is Order.TURN
        return bool(is_its_order) and not (turn.failure or node.is_down or node.hold or node.leaving)

    def failures(self) -> list[RunNode]:
        return sorted((self.run.rows[uid] for uid in self.run.failed), key=lambda row: row.name)

    def awaited(self) -> list[RunNode]:
        return sorted((self.run.rows[uid] for uid in self.run.awaited), key=lambda row: row.name)

    def under_way(self) -> Iterator[tuple[str, StageMembers, str]]:
        """The name, the stage and the group of each node in a turn, or whose successor is awaited."""
        turns: list[tuple[str, Turn | TurnResult]] = [*self.turns().items()]
        turns += [(row.name, row.turn) for row in self.awaited() if row.turn]
        for name, turn in turns:
            yield name, self.members.stage_named(turn.stage, is_canary=bool(turn.canary)), turn.group

    def is_canary(self, row: RunNode) -> bool:
        if row.turn and row.turn.canary is None:
            return self.members.stage_named(row.turn.stage, is_canary=False).stage.has_canaries
        return row.is_canary

    @property
    def is_stopped(self) -> bool:
        failures = self.failures()
        is_over_the_limit = len(failures) >= self.roll.stop_after_failures
        return bool(self.run.spec.failure) or is_over_the_limit or any(map(self.is_canary, failures))

    @property
    def is_unfinished(self) -> bool:
        run = self.run
        return bool(
            self.members.waiting
            or run.failed
            or run.awaited
            or run.foreign
            or run.soaking
            or (run.ailing and (not run.spec.completed_at or self.is_next_run_due))
            or run.spec.failure
            or self.turns()
        )

    def unavailable(self, apart_from: str) -> set[str]:
        """The names of its nodes that are out. With no turn under way, a person's cordon does not count."""
        fleet, counted = self.fleet, self.members.counted
        ours = fleet.whole.taken_out.groups[None].keys() | fleet.turns.keys()
        others = counted & fleet.index.unavailable
        if all(name == apart_from for name, _, _ in self.under_way()):
            others = {name for name in others if (node := fleet.index.nodes[name]).is_down or node.owner}
        gone = {f"{row.name} (deleted)" for row in (*self.failures(), *self.awaited()) if row.deleted_at}
        return ((counted & ours) | self.turns().keys() | others | gone) - {apart_from}

    def allowed(self, stage: StageMembers) -> int:
        if own := stage.stage.max_unavailable:
            return max(own.of(stage.stage.count or len(stage.own)), 1)
        return max(self.roll.max_unavailable.of(len(self.members.counted)), 1)
