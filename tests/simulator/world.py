"""A small cluster and two replicas around the real planner, ledger and store, with every delay made explicit.

It stands in for the API server and the operator's shell, and keeps the truth that the rules are checked on.
"""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from draino_py.core.lifecycle import lease_notes
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.node_index import NodeIndex
from draino_py.core.lifecycle.plan import Plan, Task
from draino_py.core.lifecycle.stages import stage
from draino_py.core.lifecycle.writes import Action, Write, after, has_landed
from draino_py.core.objects.booking import read_booking
from draino_py.core.objects.node import Condition, Node
from draino_py.core.objects.outcome import Blocker, Leftovers, LeftPod, Obstacle, Outcome
from draino_py.core.objects.record import decode_record, encode_record
from draino_py.core.policy.settings import Policy
from draino_py.core.rolls.planner import RollPlan
from tests.simulator.machines import Jobs
from tests.simulator.pods import Pods
from tests.simulator.rolls import Rolls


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
    write: Write
    # None once the sender's term is over: the write may still land, but nobody waits for it.
    sender: Replica | None
    # The sender's `saw_schedulable` for this node when it planned the write.
    saw_schedulable: int
    # A start, and a first repair, wait for the Lease.
    sent: bool
    # The node's, when the write was planned.
    policy: Policy
    planned_at: datetime
    served: bool = False
    answer: Node | None = None
    start_on_lease: datetime | None = None


@dataclass(frozen=True)
class Cordon:
    ours: bool
    # The first version of the schedulable spell that this cordon ended.
    schedulable_since: int


@dataclass(frozen=True)
class Landed:
    """A write that landed, with the truth around it."""

    request: Request
    before: Node
    after: Node
    at: datetime
    cordon: Cordon | None

    @property
    def action(self):
        return self.request.write.action


def drain_key(record):
    return record.uid, record.started_at


class World:
    def __init__(self, config, field_managers=True):
        self.config, self.field_managers = config, field_managers
        self.first_config = config
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.nodes: dict[str, Node] = {}
        # The names of the nodes that have been deleted, by UID.
        self.deleted: dict[str, str] = {}
        self.cordons: dict[str, Cordon] = {}
        # The UIDs of the nodes that have a workload pod.
        self.occupied: set[str] = set()
        # The names of those on which a `prepare` finds nothing to do.
        self.up_to_date: set[str] = set()
        # Those that were made with the annotations of an older node.
        self.copies: set[str] = set()
        self.jobs, self.pods, self.rolls = Jobs(self), Pods(self), Rolls(self)
        # Each revision as it was first applied, with the name of its roll. And each roll's last spec.
        self.applied, self.last_specs = [], {}
        # What other programs do after a boot, and when a node has died.
        self.detector_asks_again = self.driver_uncordons = self.cloud_replaces = False
        # Whether all that follows from one event arrives before the next.
        self.is_calm = False
        # Whether its rolls may have the fields that `specs.with_more_fields` adds.
        self.has_more_fields = False
        self._timers = []
        # If it is a list, broken rules are added to it and the story goes on.
        self.findings = None
        self.lease: dict[str, str] = {}
        self.requests: list[Request] = []
        self.writes: list[Landed] = []
        self.plan, self.roll_plan, self.wake_at = Plan(), RollPlan(), None
        self.cluster_state = ClusterState(pending_pods=0)
        # The name of a node whose every write is refused.
        self.refused = None
        # By UID, how often a write of the node's DrainScheduled condition was refused.
        self.refused_conditions = Counter()
        # Each has a method `on_KIND` for what it wants to be told.
        self.watchers = []
        # What a replica with no delay would know, and the stage of each node by that.
        self._truth, self._stages = NodeIndex(config), {}
        self.version = 0
        self._schedulable_since: dict[str, int] = {}
        self.leader, self.standby = Replica(NodeCache(config)), Replica(NodeCache(config))
        self.relist()

    def tell(self, kind, *details):
        for watcher in self.watchers:
            getattr(watcher, f"on_{kind}", lambda *_: None)(*details)

    def require(self, is_kept, finding):
        if not is_kept:
            assert self.findings is not None, finding
            self.findings.append(finding)

    def is_there(self, node):
        return node.name in self.nodes and self.nodes[node.name].uid == node.uid

    def waits_for(self, node):
        """The reason that `kubectl draino status` gives."""
        return next(
            (each.wait.reason for each in self.plan.statuses if each.node.uid == node.uid and each.wait), None
        )

    def known_nodes(self):
        return list(self.leader.cache.index.nodes.values())

    @property
    def draining(self):
        return [(case.node, record) for case, record in self.plan.wanting(Task.EVICT)]

    # What others do to the cluster.

    def create(self, name, *, copy_marks=False, **details):
        """Replaces any node of that name. Some tools copy its annotations and its cordon to the new one."""
        node = Node(name, f"uid-{self.version}", created=self.now, boot_id="first", **details)
        if (old := self.nodes.get(name)) and copy_marks:
            node = replace(node, record=old.record, annotations=old.annotations)
            self.copies.add(node.uid)
        self.delete(name)
        self._store(node)
        if old and copy_marks and old.unschedulable:
            self.set_cordon(name, True)

    def delete(self, name):
        if node := self.nodes.pop(name, None):
            self.version += 1
            self.deleted[node.uid] = name
            self._truth.remove(name)
            self.tell("deleted", node)
            self._broadcast(replace(node, version=self.version), deleted=True)

    def edit(self, name, **changes):
        if node := self.nodes.get(name):
            node = replace(node, **changes)
            self._store(replace(node, booking=read_booking(node.annotations)))

    def annotate(self, name, key, value):
        if node := self.nodes.get(name):
            self.edit(name, annotations={**node.annotations, key: value})

    def set_condition(self, name, type_, status, message=""):
        """A status of None removes the condition."""
        if (node := self.nodes.get(name)) and not node.has_status(type_, status):
            others = tuple(condition for condition in node.conditions if condition.type != type_)
            new = Condition(type_, status, self.now, message)
            self.edit(name, conditions=(*others, new) if status else others)

    def set_cordon(self, name, on):
        if (node := self.nodes.get(name)) and node.unschedulable != on:
            self.edit(name, unschedulable=on, cordon_managers=("kubectl",) if on else ())

    def surround(self, **changes):
        self.cluster_state = replace(self.cluster_state, **changes)
        self.reconcile()

    def reconfigure(self, config):
        if config != self.config:
            self.config, self._truth = config, self._truth.reconfigured(config, self.now)
            for replica in (self.leader, self.standby):
                replica.cache.reconfigure(config, self.now)
        self.reconcile()

    def pass_time(self, seconds):
        end = self.now + timedelta(seconds=seconds)
        while self._timers and self._timers[0][0] <= end:
            due, deed = self._timers.pop(0)
            self.now = max(self.now, due)
            deed()
            self.run() if self.is_calm else None
        self.now = max(self.now, end)
        self.reconcile()

    def later(self, seconds, deed):
        self._timers.append((self.now + timedelta(seconds=seconds), deed))
        self._timers.sort(key=lambda each: each[0])

    def cordoned_by_us(self, node):
        return node.unschedulable and self.cordons[node.uid].ours

    def _store(self, node, action=None):
        if old := self.nodes.get(node.name):
            self._note_stage(old.name, None)
        self.version += 1
        managers = node.cordon_managers if self.field_managers else ()
        self.nodes[node.name] = node = replace(node, version=self.version, cordon_managers=managers)
        if not node.unschedulable and (old is None or old.unschedulable):
            self._schedulable_since[node.uid] = node.version
        elif node.unschedulable and not old.unschedulable:
            self.cordons[node.uid] = Cordon(action is not None, self._schedulable_since[node.uid])
        self.occupied |= set() if node.unschedulable else {node.uid}
        self._truth.put(node, self.now)
        self._truth.take_changes()  # Nothing else empties that list.
        self._note_stage(node.name, action)
        self.tell("change", old, node)
        self._broadcast(node, deleted=False)
        return node

    def _note_stage(self, name, action):
        node = self._truth.nodes[name]
        new = stage(self._truth.case(node, self.now))
        # A leader that lost its watch has not seen a brief fault, and moves on from another stage.
        real = {each.type: each.status for each in self.nodes[name].conditions}
        brief = (c for c in node.conditions if ":" not in c.type and real.get(c.type, "") != c.status)
        seen = self.leader.cache.index.nodes.get(name)
        if any(not (seen and seen.has_status(each.type, each.status)) for each in brief):
            self._stages.pop(node.uid, None)
            return
        if (old := self._stages.get(node.uid, new)) is not new:
            self.tell("move", name, old, new, action)
        self._stages[node.uid] = new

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
        self.tell("listed")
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
        leader, schedule = self.leader, self.leader.cache.schedule
        self.now += timedelta(microseconds=1)  # No two plans are made at one instant.
        state = replace(self.cluster_state, **self.jobs.state(), **self.pods.state())
        self.plan, self.roll_plan = self.rolls.plan(state) if leader.fresh else (Plan(), RollPlan())
        schedule.ledger = schedule.ledger.latched(self.plan.open_breakers, self.config, self.now)
        schedule.planned({each.node.name: each.wait for each in self.plan.statuses}, self.now)
        for write in self.plan.writes:
            self.tell("planned", write)
            schedule.begin(write)
            saw = leader.saw_schedulable.get(write.node.uid, 0)
            policy = self.config.policy_for(write.node.labels)
            needs_the_lease = write.is_a_spaced_start or write.begins_a_repair
            self.requests.append(Request(write, leader, saw, not needs_the_lease, policy, self.now))
        self.wake_at = min(filter(None, (self.plan.wake_at, self.jobs.planned())), default=None)
        for name, entry in schedule.entries.items():
            if entry.leftovers and not self._is_watched(name, entry):
                entry.leftovers = None
        self.pods.looked &= self._to_look_at()
        self.pods.watched &= self._to_watch()
        self.tell("plan", self.plan)

    def _to_look_at(self):
        return {name for name, tasks in self.plan.tasks.items() if tasks & (Task.LOOK | Task.EVICT)}

    def _to_watch(self):
        return {case.node.name for case in self.plan.awaiting_system_pods()}

    def _is_watched(self, name, entry):
        is_there = (node := self.nodes.get(name)) and node.uid == entry.uid
        return is_there and Task.AWAIT_EMPTY in self.plan.tasks.get(name, Task.NONE)

    def look_at_pods(self):
        """The watches on pods report. Returns whether one had news."""
        schedule, has_news = self.leader.cache.schedule, self._to_look_at() != self.pods.looked
        has_news |= self._to_watch() != self.pods.watched
        self.pods.looked, self.pods.watched = self._to_look_at(), self._to_watch()
        for case, _ in self.plan.wanting(Task.AWAIT_EMPTY):
            is_occupied = case.node.uid in self.occupied
            left = Leftovers({"ns/pod": "it stays"}) if is_occupied else Leftovers(ready=True)
            if self._is_watched(case.node.name, entry := schedule.entries[case.node.name]):
                has_news |= entry.leftovers != left
                schedule.note_leftovers(case.node, left)
        self.reconcile() if has_news else None
        return has_news

    def renew_lease(self):
        schedule = self.leader.cache.schedule
        self.lease = lease_notes.starts_note(schedule.last_claims())
        self.lease |= lease_notes.ledger_note(schedule.claimed_ledger())
        for request in self.requests:
            if not request.sent:
                starts = lease_notes.read_starts(self.lease)
                request.sent, request.start_on_lease = True, starts.get(request.write.record.policy)

    def resume_repairs(self):
        schedule = self.leader.cache.schedule
        schedule.ledger = schedule.ledger.resumed(str(self.now), self.now)
        self.renew_lease()
        self.tell("resume")
        self.reconcile()

    def end_drain(self, node, record, succeeded, leaves_a_pod=False):
        self.leader.concluded.add(drain_key(record))
        left = (LeftPod("ns/pod", "it stays"),)
        if not succeeded or node.name in self.pods.closed_budgets:
            outcome = Outcome(
                False, 0, 1, 1, stuck=(Obstacle("ns/pod", Blocker.BUDGET, "it is closed", f"ns/{node.name}"),)
            )
        elif node.is_dead:
            outcome = Outcome(True, 1, 1, 1, unconfirmed=left)
        elif leaves_a_pod:
            outcome = Outcome(True, 1, 1, 1, left=left)
        else:
            outcome = Outcome(True, 1, 1)
            real = self.nodes.get(node.name)
            self.occupied -= {node.uid} if real and real.unschedulable else set()
        if outcome.succeeded:
            self.tell("drained", node.uid)
        self.leader.cache.schedule.conclude(node.name, record, outcome)
        self.reconcile()

    def end_term(self, *, crash, fail_over):
        for request in self.requests:
            if request.sender:
                request.sender.cache.schedule.end(request.write, landed=False)
                request.sender = None
        self.requests = [request for request in self.requests if request.sent and not request.served]
        if crash:
            self.leader = Replica(NodeCache(self.config))
        if fail_over:
            self.leader, self.standby = self.standby, self.leader
        self.leader.cache.schedule.note_starts(lease_notes.read_starts(self.lease), self.now)
        self.leader.cache.schedule.note_ledger(lease_notes.read_ledger(self.lease))
        self.rolls.begin_term()
        self.jobs.silent_until = self.now
        self.lose_watch()

    # A write's way: the server gets it, and later the sender learns how it went.

    def serve(self, request):
        if not request.sent:
            self.renew_lease()
        write, request.served = request.write, True
        before = self.nodes.get(write.node.name)
        if before and before.version == write.node.version:
            cordon = self.cordons[before.uid] if before.unschedulable else None
            stored = write.record and decode_record(encode_record(write.record))
            request.answer = self._store(after(replace(write, node=before, record=stored)), write.action)
            self.writes.append(Landed(request, before, request.answer, self.now, cordon))
            self.tell("landed", self.writes[-1])
        if request.sender is None:
            self.requests.remove(request)

    def answer(self, request, *, lost=False):
        """Without a good answer the sender reads the node. A write that was not served by now never is."""
        self.requests.remove(request)
        if (sender := request.sender) is None:
            return
        write, cache = request.write, sender.cache
        answered = request.answer is not None and not lost
        node = request.answer if answered else self.nodes.get(write.node.name)
        if node is None or node.uid != write.node.uid:
            landed = False
            cache.forget(write.node.name, write.node.uid)
        else:
            landed = answered or (lost and has_landed(write, node))
            self._show(sender, node, cache.confirm)
        if landed and write.is_a_spaced_start:
            cache.schedule.note_start(self.now, self.now, write.record.policy)
        cache.schedule.end(write, landed=landed)
        self.reconcile()

    def refuse(self, request):
        self.refused_conditions[request.write.node.uid] += request.write.action is Action.SHOW
        self.requests.remove(request)
        if request.sender:
            request.sender.cache.schedule.refuse(request.write, "denied by a webhook", self.now)
            request.sender.cache.schedule.end(request.write, landed=False)
        self.reconcile()

    def run(self):
        """Everything in flight arrives, and so does all that follows from it."""
        if not self.leader.fresh:
            self.relist()
        for _ in range(300):
            self.deliver_all()
            if self.requests:
                self._finish(self.requests[0])
            elif self.jobs.catch_up():
                self.reconcile()
            elif not (self.look_at_pods() or self.rolls.catch_up()):
                if self._is_quiet():
                    self.tell("quiet")
                return
        raise AssertionError(f"the writes never end\n{[each.action for each in self.writes[-6:]]}")

    def _is_quiet(self):
        """Whether the leader has seen all that there is to see, and could write all that it wanted to."""
        is_refused = any(each.is_refused for each in self.leader.cache.schedule.entries.values())
        is_refused |= any(each.wait and each.wait.reason == "write-refused" for each in self.plan.statuses)
        return not (is_refused or self.rolls.is_backing_off or self.now < self.jobs.silent_until)

    def _finish(self, request):
        if not request.served and request.write.node.name == self.refused:
            self.refuse(request)
        elif not request.served:
            self.serve(request)
        if request in self.requests:
            self.answer(request)

    def next_event(self):
        return min(filter(None, (self.wake_at, *(due for due, _ in self._timers))), default=None)

    def settle(self, within=None, work=lambda: False):
        """Drains succeed, and time passes only as the plan asks, so a missed wake-up leaves work undone."""
        end = self.now + within if within else None
        for _ in range(300):
            self.run()
            if self.draining:
                self.end_drain(*self.draining[0], succeeded=True)
            elif work():
                self.reconcile()
            elif (due := self.next_event()) and not (end and due > end):
                self.pass_time((due - self.now).total_seconds())
            else:
                return
        raise AssertionError(f"the world never settles\n{[each.action for each in self.writes[-6:]]}")
