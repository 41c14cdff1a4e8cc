"""What a rule may know beyond its own node: the use of each limit, and the state of the cluster."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from operator import itemgetter

from draino_py.core.drain.asks import Look
from draino_py.core.drain.delays import Hold, hold_of
from draino_py.core.lifecycle.breaker import FLEET, UID_LENGTH, Ledger
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.ladder import Work, as_far_as_known
from draino_py.core.lifecycle.node_index import Group
from draino_py.core.lifecycle.permits import UNKNOWN, Permit
from draino_py.core.lifecycle.schedule_store import Entry
from draino_py.core.lifecycle.waits import REFUSED, Wait
from draino_py.core.lifecycle.writes import Action, Write
from draino_py.core.objects.attempts import RepairAttempt
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Phase, Record, UnreadableRecord
from draino_py.core.objects.turn import Turn
from draino_py.core.policy.settings import Limits
from draino_py.core.policy.windows import Window
from draino_py.core.text import count, some
from draino_py.core.values.times import LATEST

MOST_NODES_NAMED = 5
# So that a small cluster does not trip a percentage at its first repair.
LEAST_REPAIRS = 3
_NO_ENTRY = Entry("")
EMPTYING = (Phase.DRAINING, Phase.DRAINED)


class NodeSet:
    """Some nodes, as a whole and in each group that has a limit."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.groups: defaultdict[Group, dict[str, Node]] = defaultdict(dict)

    def __contains__(self, node: Node) -> bool:
        return node.name in self.groups[None]

    def add(self, node: Node) -> None:
        for group in (None, *self._limits.groups_of(node.labels)):
            self.groups[group][node.name] = node

    def describe(self, group: Group) -> str:
        """Such as `: node-1 (drained, 2 pods left), node-2 and 7 more`."""
        nodes = self.groups[group].values()
        names = [_with_state(node) for node in islice(nodes, MOST_NODES_NAMED)]
        return f": {some(names, total=len(nodes))}" if names else ""


def _with_state(node: Node) -> str:
    record = node.own_record
    if record is None or record.phase not in (Phase.DRAINED, Phase.FAILED):
        return node.name
    if record.running:
        return f"{node.name} (in {record.running.title})"
    left = (
        f", {count(record.outcome.pods_left, 'pod')} left"
        if record.outcome and record.outcome.pods_left
        else ""
    )
    return f"{node.name} ({record.phase}{left})"


@dataclass(frozen=True, slots=True)
class Limit:
    """One limit and its use. The guards enforce it, and `kubectl draino status` shows it."""

    flag: str
    used: int
    allowed: int
    # The number of nodes that a percentage is of.
    size: int = 0
    group: Group = None


class Scope:
    """The nodes under one set of limits: the fleet, or one policy's pool."""

    def __init__(self, limits: Limits, sizes: Counter[Group], spell: Callable[[str], str]) -> None:
        self.limits, self.sizes, self.spell = limits, sizes, spell
        # The nodes that have a fault, and not only a request.
        self.unhealthy: set[str] = set()
        # The nodes that have a slot, and those of them whose drain has ever started.
        self.taken_out, self.drain_started = NodeSet(limits), NodeSet(limits)
        self.draining: set[str] = set()
        # The nodes that faults have lately sent into repair, by short UID, and since when that is too many.
        self.repaired: set[str] = set()
        self.breaker_opened: datetime | None = None

    def cordon_limits(self, nodes: NodeSet, of: Node | None = None) -> Iterator[Limit]:
        """Those that apply to one node, or else all."""
        if amount := self.limits.max_cordoned:
            size = self.sizes[None]
            yield Limit(
                f"{self.spell('max_cordoned')}={amount}", len(nodes.groups[None]), amount.of(size), size
            )
        for label, amount in self.limits.max_cordoned_per:
            flag = f"{self.spell('max_cordoned_per')}={label}={amount}"
            groups = [(label, of.labels.get(label))] if of else sorted(filter(None, self.sizes), key=str)
            for group in (each for each in groups if each[0] == label):
                size = self.sizes[group]
                yield Limit(flag, len(nodes.groups[group]), amount.of(size), size, group)

    def unhealthy_limit(self) -> Limit | None:
        amount, size = self.limits.max_unhealthy, self.sizes[None]
        if amount is None:
            return None
        return Limit(f"{self.spell('max_unhealthy')}={amount}", len(self.unhealthy), amount.of(size), size)

    def repair_limit(self) -> Limit | None:
        amount, size = self.limits.max_repaired, self.sizes[None]
        if amount is None:
            return None
        allowed = max(amount.of(size), LEAST_REPAIRS if amount.is_percentage else 0)
        return Limit(f"{self.spell('max_repaired')}={amount}", len(self.repaired), allowed, size)

    @property
    def is_breaker_open(self) -> bool:
        limit = self.repair_limit()
        return limit is not None and (self.breaker_opened is not None or limit.used >= limit.allowed)

    def drains_limit(self) -> Limit | None:
        return self._at_most("max_concurrent_drains", len(self.draining))

    def pending_pods_limit(self, pending: int | None) -> Limit | None:
        return self._at_most("max_pending_pods", pending or 0)

    def _at_most(self, key: str, used: int) -> Limit | None:
        most: int | None = getattr(self.limits, key)
        return None if most is None else Limit(f"{self.spell(key)}={most}", used, most)

    def all_limits(self, pending: int | None) -> list[Limit]:
        others = (self.unhealthy_limit(), self.drains_limit(), self.pending_pods_limit(pending))
        return [*self.cordon_limits(self.taken_out), *filter(None, others)]


class Fleet:
    """Starts from the schedule store, writes in flight included. The planner books each decision in it."""

    def __init__(
        self, cache: NodeCache, state: ClusterState, now: datetime, writes: int = sys.maxsize
    ) -> None:
        config = self.config = cache.config
        self.index, self.state, self.now, self._entries = cache.index, state, now, cache.schedule.entries
        # How many more writes this plan may ask for.
        self.writes_left = writes
        self.whole = Scope(config.limits, self.index.group_sizes, config.policy.spell)
        self.pools = {
            pool.name: Scope(pool.limits, self.index.pool_sizes[pool.name], pool.spell)
            for pool in config.pools
        }
        # By name: the nodes that something wants out, those that are losing their pods or have lost them, and
        # those that a write in flight sends to a step or a hand-over.
        self.triggered: set[str] = set()
        self.emptying: set[str] = set()
        self.going_down: set[str] = set()
        # By the name of the policy: those with a cordon in flight, with planned work in their queue, and with
        # a node that keeps its start while room is looked for.
        self.joining: set[str] = set()
        self.planned_in_queue: set[str] = set()
        self._checking: set[str] = set()
        # One node of a policy has placeholders at a time, or every queued node would buy its machines at
        # once. Planned work is counted apart, so that no fault waits behind it.
        self.reserving: set[tuple[str, bool]] = set()
        self._last_starts, self._is_adopting = dict(cache.schedule.last_starts), False
        # By the node's name, with the turns that are being written.
        self.turns: dict[str, Turn] = {}
        # Likewise, the turns that nodes are being prepared for.
        self.next_turns: dict[str, Turn] = {}
        # The rolls set these: what each says of its turns, and until when each canary soaks.
        self.permit: Callable[[Turn], Permit] = lambda turn: UNKNOWN
        # By a roll's name, the steps and checks that it has or has had.
        self.listed_by: Callable[[str], Container[str]] = lambda roll: ()
        self.soaking: Mapping[str, Wait] | None = None
        # Whether a roll may yet take a node, and whether a rule has asked about the members' pods.
        self.has_rolls = self.needs_control_plane_pods = False
        self._holds: dict[tuple[str, int], tuple[Case, Hold | None]] = {}
        self.open_breakers = self._count_repairs(cache.schedule.ledger)
        for name, entry in self._entries.items():
            self._count_entry(self.index.nodes[name], entry)
        self.emptied = frozenset(self.emptying)
        examined = (self.index.case(node, now) for node in self.index.of_interest())
        self.cases = [case for case in examined if self._count_case(case)]
        # The drains that are still to come, soonest first.
        coming = ((min(each.at for each in case.upcoming), case.node) for case in self.cases if case.upcoming)
        self.upcoming = sorted(coming, key=itemgetter(0))
        self.bookings = cache.schedule.bookings
        self.next_bookings = cache.schedule.next_bookings(now, self.index.selected)

    def _count_repairs(self, ledger: Ledger) -> frozenset[str]:
        """Before the writes in flight are counted, as those may yet fail."""
        breakers = {FLEET: self.whole, **self.pools}
        for name, scope in breakers.items() if ledger.repaired or ledger.opened else ():
            scope.repaired = ledger.nodes(name, self.now - scope.limits.max_repaired_within)
            scope.breaker_opened = ledger.opened.get(name)
        return frozenset(name for name, scope in breakers.items() if scope.is_breaker_open)

    def _count_entry(self, node: Node, entry: Entry) -> None:
        if entry.writing:
            self._count_write(entry.writing)
        if entry.record and (turn := entry.record.turn):
            self.turns.setdefault(node.name, turn)
        if entry.record and entry.record.next_turn:
            self.next_turns[node.name] = entry.record.next_turn
        if entry.is_refused and not node.unschedulable and not entry.is_cordoning:
            return  # It is in service, whatever its record says.
        if entry.has_slot:
            self._take_out(node)
        if (record := entry.starting) and record.spaced_at:
            self._last_starts[record.policy] = self.now
        if (record := entry.starting or entry.record) and record.started_at:
            is_draining = bool(entry.starting) or (record.phase is Phase.DRAINING and not entry.is_refused)
            self._start_drain(node, is_draining=is_draining, is_emptying=record.phase in EMPTYING)

    def _count_case(self, case: Case) -> bool:
        """Returns whether the node is ours to touch."""
        node, record = case.node, case.record
        self.triggered |= {node.name} if case.is_triggered else set()
        for scope in self.scopes(node) if case.selected and case.diagnosis.faults else ():
            scope.unhealthy.add(node.name)
        if node.owner not in (None, self.config.owner) or not (case.selected or node.owner):
            return False
        if node.unschedulable and (case.inherited or isinstance(node.record, UnreadableRecord)):
            self._take_out(node)
        # The order of the queue is not known until draino's nodes have their records.
        self._is_adopting |= bool(case.inherited) and Action.ADOPT not in self.entry(node).refusals
        if record and record.phase is Phase.SCHEDULED and node.unschedulable:
            self.planned_in_queue |= {case.policy.name} if case.is_planned else set()
            self.reserving |= {(case.policy.name, case.is_planned)} if record.reserved_at else set()
        return True

    def book(
        self, case: Case, write: Write | None, starts_at: datetime | None, slot: bool, room: bool
    ) -> None:
        """So that later nodes see the slot, the start and the look for room that this one has taken."""
        node, policy = case.node, case.policy.name
        if slot:
            self._take_out(node)
            self.joining.add(policy)
            self.turns |= {node.name: case.turn.turn} if case.turn else {}
        if write:
            self._count_write(write)
            self._take_out(node) if write.action is Action.CORDON else None
            self.reserving |= {(policy, case.is_planned)} if write.action is Action.RESERVE else set()
        # A node that cannot be queued takes no start from the others.
        if starts_at and Action.SCHEDULE not in self.entry(node).refusals:
            if case.is_spaced:
                self._last_starts[policy] = max(starts_at, self._last_starts.get(policy, starts_at))
            if starts_at == self.now and not slot:
                self._start_drain(node, is_draining=True, is_emptying=True)
                self._checking |= {policy} if room else set()

    def _count_write(self, write: Write) -> None:
        if write.record and write.record.turn:
            self.turns[write.node.name] = write.record.turn
        if write.record and write.record.next_turn:
            self.next_turns[write.node.name] = write.record.next_turn
        is_out = write.record and not write.record.is_in_service
        if write.action in (Action.REPAIR, Action.HAND_OVER) and is_out:
            self.going_down.add(write.node.name)
        if write.action in (Action.CORDON, Action.SCHEDULE) and write.record:
            self.joining.add(write.record.policy)
        for scope in self.scopes(write.node) if write.begins_a_repair else ():
            scope.repaired.add(write.node.uid[:UID_LENGTH])

    def _take_out(self, node: Node) -> None:
        for scope in self.scopes(node):
            scope.taken_out.add(node)

    def _start_drain(self, node: Node, *, is_draining: bool, is_emptying: bool) -> None:
        for scope in self.scopes(node):
            scope.drain_started.add(node)
            scope.draining |= {node.name} if is_draining else set()
        self.emptying |= {node.name} if is_emptying else set()

    @property
    def may_write(self) -> bool:
        return self.writes_left > 0

    def scopes(self, node: Node) -> tuple[Scope, ...]:
        """The fleet's limits are ceilings: a node must pass them, and then its pool's."""
        pool = self.pools.get(self.index.policy_of(node).name) if self.pools else None
        return (self.whole, pool) if pool else (self.whole,)

    def under(self, scope: Scope, limit: Limit, nodes: Iterable[Node]) -> list[Node]:
        """Those of the nodes that would count against one of the scope's limits."""
        own = (each for each in nodes if each.name in self.index.selected and scope in self.scopes(each))
        return [each for each in own if limit.group in (None, *scope.limits.groups_of(each.labels))]

    def breakers_opened(self, node: Node) -> dict[str, datetime]:
        names = (FLEET, self.index.policy_of(node).name)
        scopes = zip(names, self.scopes(node), strict=False)
        return {name: scope.breaker_opened for name, scope in scopes if scope.breaker_opened}

    def entry(self, node: Node) -> Entry:
        return self._entries.get(node.name) or _NO_ENTRY

    def examine(self, node: Node, record: Record | None) -> Case:
        return self.index.examine(node, record, self.now)

    def work(self, node: Node, attempt: RepairAttempt) -> Work:
        work = self.state.works.get((node.uid, attempt.started_at)) or Work(None)
        return as_far_as_known(work, attempt, node, self.now)

    def windows(self, case: Case) -> tuple[Window, ...]:
        """A roll's windows take the place of the policy's, and an urgent fault needs none."""
        if case.turn:
            return self.permit(case.turn.turn).windows or case.policy.drain_windows
        return () if case.urgent else case.policy.drain_windows

    def hold(self, case: Case) -> Hold | None:
        if not ((look := self.state.look(case.node.name)) and look.asks) or case.keeps_its_pods:
            return None
        # Several rules ask, and a node may have many pods that ask. The case is kept so that its ID is.
        if (key := (case.node.name, id(case))) not in self._holds:
            self._holds[key] = case, self._hold(case, look)
        return self._holds[key][1]

    def _hold(self, case: Case, look: Look) -> Hold | None:
        cordoned_at, rules = case.record.cordoned_at if case.record else self.now, case.policy.pods
        is_taken_out = bool(case.record and not case.record.is_in_service)
        return hold_of(
            look.asks, rules, case.delay, cordoned_at, self.now, self.windows(case), is_taken_out=is_taken_out
        )

    def refusal(self, node: Node, action: Action) -> Wait | None:
        refusal = self.entry(node).refusals.get(action)
        if refusal is None or refusal.until <= self.now:
            return None
        return Wait(REFUSED, f"the API server refused a write: {refusal.message}", refusal.until)

    def next_start(self, case: Case) -> datetime:
        last = None if case.urgent or not case.is_spaced else self._last_starts.get(case.policy.name)
        return max(self.now, min(last + case.policy.drain_buffer, LATEST)) if last else self.now

    def is_first(self, case: Case) -> bool:
        return not self._is_adopting and case.policy.name not in self._checking

    def control_plane_pods(self, node: Node) -> Mapping[str, bool] | str | None:
        self.needs_control_plane_pods = True
        return self.state.control_plane_pods(node.name)

    def quorum_members(self) -> list[Node]:
        return [self.index.nodes[name] for name in sorted(self.index.quorum)]

    def all_limits(self) -> list[Limit]:
        repairs = any(each.repair_steps or each.hands_over for each in self.config.policies)
        return [
            limit
            for scope in (self.whole, *self.pools.values())
            for limit in (
                *scope.all_limits(self.state.pending_pods),
                scope.repair_limit() if repairs else None,
            )
            if limit
        ]
