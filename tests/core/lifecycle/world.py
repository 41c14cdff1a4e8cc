"""A small cluster and two replicas around the real planner, ledger and store, with every delay made explicit.

It stands in for the API server and the operator's shell, and keeps the truth that the rules are checked on.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from draino_py.core.lifecycle import lease_notes
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.node_changes import after, has_landed
from draino_py.core.lifecycle.planner import plan
from draino_py.core.lifecycle.steps import Action, Plan, Step
from draino_py.core.objects.node import Condition, Node
from draino_py.core.objects.outcome import Outcome
from draino_py.core.objects.record import Record, decode_record, encode_record
from draino_py.core.policy.settings import Config


@dataclass(eq=False)
class Replica:
    cache: NodeCache
    # What the watch has yet to deliver, as (node, deleted): in order for one UID, in none between two.
    inbox: dict[str, deque] = field(default_factory=lambda: defaultdict(deque))
    fresh: bool = False
    # For each UID, the newest version at which it was shown the node schedulable.
    saw_schedulable: dict[str, int] = field(default_factory=dict)
    concluded: set = field(default_factory=set)


@dataclass(eq=False)
class Request:
    step: Step
    # None once the sender's term is over: the write may still land, but nobody waits for it.
    sender: Replica | None
    # The sender's `saw_schedulable` for this node when it planned the step.
    saw_schedulable: int
    # A start waits for the Lease first.
    sent: bool
    served: bool = False
    answer: Node | None = None
    start_on_lease: datetime | None = None


@dataclass(frozen=True)
class Cordon:
    ours: bool
    # The first version of the schedulable spell that this cordon ended.
    schedulable_since: int


@dataclass(frozen=True)
class Write:
    """A step that landed, with the truth around it."""

    request: Request
    before: Node
    after: Node
    at: datetime
    cordon: Cordon | None

    @property
    def step(self):
        return self.request.step


@dataclass(frozen=True)
class Decision:
    """A step as it was planned, with all that the leader knew or had asked for by then."""

    step: Step
    at: datetime
    cluster_state: ClusterState
    known: list[Node]
    asked: list[Step]
    config: Config
    # The UIDs of the nodes whose records could not be moved on, and whose drains have therefore stopped.
    refused: set[str]

    @classmethod
    def of(cls, step, world):
        asked = [request.step for request in world.requests if request.sender is world.leader]
        known = list(world.leader.cache.index.nodes.values())
        refused = {each.uid for each in world.leader.cache.schedule.entries.values() if each.is_refused}
        return cls(step, world.now, world.cluster_state, known, asked, world.config, refused)


def own_record(node):
    return node.record if isinstance(node.record, Record) and node.record.uid == node.uid else None


def drain_key(record):
    return record.uid, record.started_at


class World:
    def __init__(self, config, field_managers=True):
        self.config, self.field_managers = config, field_managers
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.nodes: dict[str, Node] = {}
        self.cordons: dict[str, Cordon] = {}
        self.lease: dict[str, str] = {}
        self.requests: list[Request] = []
        self.writes: list[Write] = []
        self.decisions: list[Decision] = []
        # Each time that a plan let pods be evicted: the node, its record, and whether the drain had ended.
        self.evictions: list[tuple[Node, Record, bool]] = []
        self.plan = Plan()
        self.cluster_state = ClusterState(pending_pods=0, blocking_pods={})
        # The name of a node whose every write is refused.
        self.refused = None
        self._version = 0
        self._schedulable_since: dict[str, int] = {}
        self.leader, self.standby = Replica(NodeCache(config)), Replica(NodeCache(config))
        self.relist()

    @property
    def policy(self):
        return self.config.policy

    # What others do to the cluster.

    def create(self, name, *, copy_marks=False, **details):
        """Replaces any node of that name. Some tools copy its annotations and its cordon to the new one."""
        node = Node(name, f"uid-{self._version}", created=self.now, boot_id="first", **details)
        if (old := self.nodes.get(name)) and copy_marks:
            node = replace(node, record=old.record, annotations=old.annotations)
        self.delete(name)
        self._store(node)
        if old and copy_marks and old.unschedulable:
            self.set_cordon(name, True)

    def delete(self, name):
        if node := self.nodes.pop(name, None):
            self._version += 1
            self._broadcast(replace(node, version=self._version), deleted=True)

    def edit(self, name, **changes):
        if node := self.nodes.get(name):
            self._store(replace(node, **changes))

    def annotate(self, name, key, value):
        if node := self.nodes.get(name):
            self.edit(name, annotations={**node.annotations, key: value})

    def set_condition(self, name, type_, status):
        """A status of None removes the condition."""
        if (node := self.nodes.get(name)) and not node.has_status(type_, status):
            others = tuple(condition for condition in node.conditions if condition.type != type_)
            self.edit(name, conditions=(*others, Condition(type_, status, self.now)) if status else others)

    def set_cordon(self, name, on):
        if (node := self.nodes.get(name)) and node.unschedulable != on:
            self.edit(name, unschedulable=on, cordon_managers=("kubectl",) if on else ())

    def surround(self, **changes):
        self.cluster_state = replace(self.cluster_state, **changes)
        self.reconcile()

    def pass_time(self, seconds):
        self.now += timedelta(seconds=seconds)
        self.reconcile()

    def offends(self, node):
        return any(
            node.has_status(rule.type, rule.status)
            and node.condition(rule.type).transition + rule.duration <= self.now
            for rule in self.policy.triggers
        )

    def is_proven_healthy(self, node, record):
        """By the rules in the manual, said again without the planner."""
        statuses = {each.type: each.status for each in node.conditions}
        needs_reboot = any(rule.type in self.policy.heal_after_reboot for rule in record.faults)
        return (
            statuses.get("Ready", "True") == "True"
            and all(statuses.get(rule.type, "False") == "False" for rule in record.faults)
            and not (needs_reboot and (record.boot is None or record.boot.id == node.boot_id))
        )

    def cordoned_by_us(self, node):
        return node.unschedulable and self.cordons[node.uid].ours

    def _store(self, node, ours=False):
        old = self.nodes.get(node.name)
        self._version += 1
        managers = node.cordon_managers if self.field_managers else ()
        self.nodes[node.name] = node = replace(node, version=self._version, cordon_managers=managers)
        if not node.unschedulable and (old is None or old.unschedulable):
            self._schedulable_since[node.uid] = node.version
        elif node.unschedulable and not old.unschedulable:
            self.cordons[node.uid] = Cordon(ours, self._schedulable_since[node.uid])
        self._broadcast(node, deleted=False)
        return node

    def _broadcast(self, node, deleted):
        for replica in (self.leader, self.standby):
            if replica.fresh:
                replica.inbox[node.uid].append((node, deleted))

    # The watch.

    @property
    def caught_up(self):
        return self.leader.fresh and not self.leader.inbox

    def deliver(self, uid, replica=None):
        replica = replica or self.leader
        node, deleted = replica.inbox[uid].popleft()
        if not replica.inbox[uid]:
            del replica.inbox[uid]
        if deleted:
            replica.cache.forget(node.name, node.uid)
        else:
            self._observe(replica, node)
        self.reconcile()

    def deliver_all(self, replica=None):
        replica = replica or self.leader
        while replica.inbox:
            self.deliver(next(iter(replica.inbox)), replica)

    def lose_watch(self):
        self.leader.fresh = False
        self.leader.inbox.clear()
        self.reconcile()

    def relist(self, replica=None):
        replica = replica or self.leader
        replica.inbox.clear()
        replica.cache.begin_listing()
        for node in self.nodes.values():
            self._observe(replica, node)
        for node in replica.cache.missing_from({node.uid for node in self.nodes.values()}):
            replica.cache.forget(node.name, node.uid)
        replica.fresh = True
        self.reconcile()

    def _observe(self, replica, node):
        if gone := replica.cache.replaced_by(node):
            replica.cache.forget(gone.name, gone.uid)
        self._show(replica, node, replica.cache.observe)

    def _show(self, replica, node, take_in):
        if not node.unschedulable:
            replica.saw_schedulable[node.uid] = max(node.version, replica.saw_schedulable.get(node.uid, 0))
        take_in(node, self.now)

    # The leader.

    def reconcile(self):
        leader = self.leader
        self.now += timedelta(microseconds=1)  # No two plans are made at one instant.
        self.plan = plan(leader.cache, self.cluster_state, self.now) if leader.fresh else Plan()
        for step in self.plan.steps:
            self.decisions.append(Decision.of(step, self))
            leader.cache.schedule.begin(step)
            saw = leader.saw_schedulable.get(step.node.uid, 0)
            self.requests.append(Request(step, leader, saw, sent=step.action is not Action.START))
        for node, record in self.plan.draining:
            self.evictions.append((node, record, drain_key(record) in leader.concluded))

    def renew_lease(self):
        self.lease = lease_notes.starts_note(self.leader.cache.schedule.last_claims())
        for request in self.requests:
            if not request.sent:
                request.sent, request.start_on_lease = True, lease_notes.read_last_start(self.lease)

    def end_drain(self, node, record, succeeded):
        self.leader.concluded.add(drain_key(record))
        outcome = Outcome(succeeded, evicted=1, problem="" if succeeded else "a budget blocks it")
        self.leader.cache.schedule.conclude(node.name, record, outcome)
        self.reconcile()

    def end_term(self, *, crash, fail_over):
        for request in self.requests:
            if request.sender:
                request.sender.cache.schedule.end(request.step, landed=False)
                request.sender = None
        self.requests = [request for request in self.requests if request.sent and not request.served]
        if crash:
            self.leader = Replica(NodeCache(self.config))
        if fail_over:
            self.leader, self.standby = self.standby, self.leader
        self.leader.cache.schedule.note_starts(lease_notes.read_starts(self.lease), self.now)
        self.lose_watch()

    # A write's way: the server gets it, and later the sender learns how it went.

    def serve(self, request):
        if not request.sent:
            self.renew_lease()
        step, request.served = request.step, True
        before = self.nodes.get(step.node.name)
        if before and before.version == step.node.version:
            cordon = self.cordons[before.uid] if before.unschedulable else None
            stored = step.record and decode_record(encode_record(step.record))
            request.answer = self._store(after(replace(step, node=before, record=stored)), ours=True)
            self.writes.append(Write(request, before, request.answer, self.now, cordon))
        if request.sender is None:
            self.requests.remove(request)

    def answer(self, request, *, lost=False):
        """Without a good answer the sender reads the node. A write that was not served by now never is."""
        self.requests.remove(request)
        if (sender := request.sender) is None:
            return
        step, cache = request.step, sender.cache
        answered = request.answer is not None and not lost
        node = request.answer if answered else self.nodes.get(step.node.name)
        if node is None or node.uid != step.node.uid:
            landed = False
            cache.forget(step.node.name, step.node.uid)
        else:
            landed = answered or (lost and has_landed(step, node))
            self._show(sender, node, cache.confirm)
        if landed and step.action is Action.START:
            cache.schedule.note_start(self.now, self.now, step.record.policy)
        cache.schedule.end(step, landed=landed)
        self.reconcile()

    def refuse(self, request):
        self.requests.remove(request)
        if request.sender:
            request.sender.cache.schedule.refuse(request.step, "denied by a webhook", self.now)
            request.sender.cache.schedule.end(request.step, landed=False)
        self.reconcile()

    def run(self):
        """Everything in flight arrives, and so does all that follows from it."""
        if not self.leader.fresh:
            self.relist()
        for _ in range(200):
            self.deliver_all()
            if not self.requests:
                return
            request = self.requests[0]
            if not request.served and request.step.node.name == self.refused:
                self.refuse(request)
            elif not request.served:
                self.serve(request)
            if request in self.requests:
                self.answer(request)
        raise AssertionError(f"the writes never end: {[w.step.action for w in self.writes[-6:]]}")

    def settle(self, within=None):
        """Drains succeed, and time passes only as the plan asks, so a missed wake-up leaves work undone."""
        end = self.now + within if within else None
        for _ in range(200):
            self.run()
            if self.plan.draining:
                self.end_drain(*self.plan.draining[0], succeeded=True)
            elif self.plan.wake_at and not (end and self.plan.wake_at > end):
                self.pass_time((self.plan.wake_at - self.now).total_seconds())
            else:
                return
        raise AssertionError(f"the world never settles: {self.plan}")
