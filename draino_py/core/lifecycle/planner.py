"""What is true now goes in; writes, tasks, waits and a wake-up time come out. It changes nothing itself.

It asks each node's handler, and books the answer before it asks the next, so no two nodes get one slot.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Set
from dataclasses import replace
from datetime import datetime

from draino_py.core.lifecycle import notes
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import pods, stops, system_pods, take_out
from draino_py.core.lifecycle.handlers import HANDLERS
from draino_py.core.lifecycle.incident import with_history
from draino_py.core.lifecycle.marks import marked
from draino_py.core.lifecycle.plan import Decision, NodeStatus, Plan, PoolCounts, Task
from draino_py.core.lifecycle.stages import OUT, Stage, stage
from draino_py.core.lifecycle.waits import REFUSED
from draino_py.core.lifecycle.writes import ASIDES, BESIDE_THE_RECORD, Action, Write, fitted, shows
from draino_py.core.objects.outcome import Outcome
from draino_py.core.objects.record import Phase
from draino_py.core.placement.capacity_query import CapacityQuery
from draino_py.core.text import plain
from draino_py.core.values.keys import WAITING_TAINT
from draino_py.core.values.times import LATEST

_HANDLER_OF = {
    each: (order, handler) for order, group in enumerate(HANDLERS) for each, handler in group.items()
}
LIMITS = (take_out.MAX_CORDONED, take_out.MAX_CORDONED_PER, stops.MAX_UNHEALTHY)


def plan(cache: NodeCache, state: ClusterState, now: datetime, most_writes: int = sys.maxsize) -> Plan:
    """Without rolls, so no turn has a yes. `core.rolls.planner` has the whole plan."""
    planner = Planner(Fleet(cache, state, now, most_writes))
    planner.ask_the_handlers()
    return planner.finish()


class Planner:
    def __init__(self, fleet: Fleet) -> None:
        self.fleet, self.index = fleet, fleet.index
        self.plan = Plan(healthy=self.index.count_healthy(), open_breakers=fleet.open_breakers)
        self._written: set[str] = set()
        self._obstacles: dict[str, str] = {}

    def ask_the_handlers(self) -> None:
        cases = [self._up_to_date(each) for each in self.fleet.cases]
        for case, now_in in sorted(((each, stage(each)) for each in cases), key=_order):
            self.settle(case, now_in, _HANDLER_OF[now_in][1](case, self.fleet))

    def finish(self, avoided: Set[str] = frozenset()) -> Plan:
        """`avoided` are the nodes in service that should get no more pods, apart from the faulty ones."""
        soon = (case for case in self.fleet.cases if case.is_avoided)
        is_on = not self.fleet.state.pause
        self._keep_up_the_rest(avoided | {case.node.name for case in soon if is_on and not case.node.hold})
        self._sum_up()
        return self.plan

    def propose(self, case: Case, decision: Decision) -> Decision:
        """Takes the decision about a turn that a roll proposes. A node that only waits stays healthy."""
        node, wait = case.node, decision.wait
        has_status = node.name in self.plan.cases
        if wait and has_status:  # Perhaps from another roll. This one still needs its look at the pods.
            self.plan.tasks[node.name] |= decision.tasks & Task.LOOK
        if wait and (has_status or (wait.reason.is_routine and not decision.tasks)):
            self.wake_at(wait.until)
            return decision
        self.plan.healthy -= not (has_status or self.index.is_of_interest(node))
        if has_status:
            self.plan.statuses = [each for each in self.plan.statuses if each.node.name != node.name]
        return self.settle(case, Stage.HELD, decision)

    def _up_to_date(self, case: Case) -> Case:
        """With what only this process can know of its record."""
        node, record = case.node, case.record
        if record is None:
            return case
        entry = self.fleet.entry(node)
        was_lifted = entry.seen_schedulable or not node.is_cordoned_only_by(record.cordoned_by or "")
        if record.cordoned_by and node.unschedulable and was_lifted:
            record = record.replace(cordoned_by=None)
        if (left := entry.leftovers) and not left.failure:
            if record.phase is Phase.DRAINED and not record.running and (record.outcome or left.pods):
                record = record.replace(outcome=(record.outcome or Outcome(True, 0, 0)).with_pods(left.pods))
            if record.fenced and left.ready and node.has_status("Ready", "True"):
                record = record.replace(fenced=False)
        if system_pods.are_back(case, self.fleet):
            record = system_pods.as_back(record)
        return case if record == case.record else self.fleet.examine(node, record)

    def settle(self, case: Case, now_in: Stage, decision: Decision) -> Decision:
        """Takes a handler's decision into the plan. Returns the decision, adjusted for back-off."""
        node, record, fleet = case.node, case.record, self.fleet
        write = decision.write
        if write and write.action not in ASIDES and (refusal := fleet.refusal(node, write.action)):
            kept = decision.tasks & (Task.AWAIT_EMPTY | Task.WITHDRAW)
            decision, write = Decision(wait=refusal, tasks=kept), None
        elif write and not decision.wait:
            decision = replace(decision, wait=fleet.refusal(node, write.action))
        elif write is None and record:
            write = Write(Action.AMEND, node, record)
        if write and write.record and write.record.reserved_at and write.action is not Action.RESERVE:
            is_kept = Task.KEEP_ROOM in decision.tasks
            write = write if is_kept else replace(write, record=write.record.replace(reserved_at=None))
        fleet.book(
            case,
            decision.write,
            decision.starts_at,
            Task.CLAIM_SLOT in decision.tasks,
            Task.FIND_ROOM in decision.tasks,
        )
        if write:
            self.write(write, case)
        is_back = node.own_record and node.own_record.fenced and node.has_status("Ready", "True")
        self.plan.cases[node.name] = case
        self.plan.tasks[node.name] = decision.tasks | (Task.AWAIT_EMPTY if is_back else Task.NONE)
        if system_pods.are_watched(case, fleet):
            self.plan.tasks[node.name] |= Task.AWAIT_SYSTEM_PODS
        if decision.wait and decision.wait.reason in pods.HOLDS and (hold := pods.hold_on(case, fleet)):
            self.plan.holds[node.name], self.plan.notices[node.name] = hold, hold.notices
            self.wake_at(hold.changes_at)
        elif decision.notices:
            self.plan.notices[node.name] = decision.notices
        self._show(case, Stage.SCHEDULED if Task.CLAIM_SLOT in decision.tasks else now_in, decision)
        return decision

    def write(self, write: Write, case: Case | None = None) -> None:
        """At most one for a node, and none while another is in flight or since it was refused lately."""
        node, fleet = write.node, self.fleet
        if not fleet.may_write or node.name in self._written or fleet.entry(node).writing:
            return
        if case and write.action not in BESIDE_THE_RECORD:
            record = write.record and marked(write.record, case)
            if write.action is Action.AMEND and record == node.record:
                return
            if (
                record
                and record.turn
                and write.action is not Action.ORDER
                and (clock := fleet.entry(node).clock)
            ):
                record = record.replace(turn=record.turn.replace(clock=clock))
            write = replace(write, record=record, cause=case.words, is_planned=case.is_planned)
            write = fitted(with_history(write, fleet.now) if fleet.config.keeps_history else write)
        if refusal := fleet.refusal(node, write.action):
            self.wake_at(refusal.until)
        elif write.action is not Action.AMEND or write.record != node.record:
            self._written.add(node.name)
            self.plan.writes.append(write)
            fleet.writes_left -= 1

    def _show(self, case: Case, state: Stage, decision: Decision) -> None:
        wait, record = decision.wait, case.record
        for moment in (case.until, decision.wake_at, wait.until if wait else None):
            self.wake_at(moment)
        if wait and wait.reason is stops.REPAIR_NOT_READY and record and record.running:
            self._obstacles.setdefault(case.policy.name, plain(wait.detail, 1000))
        if state is not Stage.HEALTHY:
            since = record.queued_at if record else case.since
            waiting_since = since if state in (Stage.HELD, Stage.SCHEDULED) and case.causes else None
            waiting_since = None if case.progress and not record else waiting_since
            self.plan.statuses.append(
                NodeStatus(case.node, state, wait, waiting_since, decision.expected_start)
            )

    def wake_at(self, moment: datetime | None) -> None:
        if moment and self.fleet.now < moment < (self.plan.wake_at or LATEST):
            self.plan.wake_at = moment

    def _keep_up_the_rest(self, skipped: Set[str]) -> None:
        """What we keep on nodes beside their records."""
        index, owner, cases = self.index, self.fleet.config.owner, self.plan.cases
        faulty = {
            name for name, case in cases.items() if case.policy.avoid_waiting_nodes and case.diagnosis.faults
        }
        for name in sorted(skipped):
            if not index.nodes[name].has_taint(WAITING_TAINT):
                self.write(Write(Action.AVOID, index.nodes[name], None, owner=owner))
        for name in sorted(index.avoided - faulty - skipped):
            self.write(Write(Action.STOP_AVOIDING, index.nodes[name], None, owner=owner))
        # In a storm the cordons go first; the condition only repeats what the record says.
        is_cordoning = any(each.action is Action.CORDON for each in self.plan.writes)
        for status in self.plan.statuses:
            node, is_limited = status.node, status.wait and status.wait.reason in LIMITS
            if status.state in OUT and node.own_record and node.unschedulable:
                if (
                    not is_cordoning
                    and self.fleet.may_write
                    and not shows(node, node.own_record)
                    and self._stays_out(status)
                ):
                    self.write(Write(Action.SHOW, node, node.own_record))
            # A node can have the taint only once, and another instance's does as well as ours.
            elif is_limited and node.name in faulty and not node.has_taint(WAITING_TAINT):
                self.write(Write(Action.AVOID, node, None, owner=owner))
        for write in () if is_cordoning else notes.due(self.fleet, cases):
            self.write(write)
        is_reported = self.fleet.state.is_reported
        for node in (index.nodes[name] for name in sorted(index.unreported)):
            rest = tuple(each for each in node.unreported if each.owner != owner or not is_reported(each))
            if rest != node.unreported:
                self.write(Write(Action.REPORTED, node, None, unreported=rest))

    def _stays_out(self, status: NodeStatus) -> bool:
        """A node whose uncordon is refused has lost its condition already, and does not get it back."""
        if self.fleet.entry(status.node).refusals.keys() & {Action.UNCORDON, Action.RELEASE}:
            return not (status.wait and status.wait.reason is REFUSED)
        return status.state is not Stage.RECOVERING or bool(status.wait and status.wait.reason is not REFUSED)

    def _sum_up(self) -> None:
        plan, fleet = self.plan, self.fleet
        is_on_its_way = any(
            case.node.is_quorum_member and case.may_go_down and case.record for case in fleet.cases
        )
        if fleet.needs_control_plane_pods or is_on_its_way:
            plan.watched_members = fleet.quorum_members()
        queued = (plan.cases[each.node.name] for each in plan.statuses if each.state is Stage.SCHEDULED)
        plan.may_need_capacity = any(case.record and case.needs_room for case in queued)
        asking = {case.node.name for case, _ in plan.wanting(Task.FIND_ROOM) if case.needs_room}
        reserving = [case.node for case, record in plan.wanting(Task.KEEP_ROOM) if record.reserved_at]
        plan.reserving = {
            each.uid: fleet.state.capacity.get(each.name) if each.name in asking else None
            for each in reserving
        }
        plan.may_have_placeholders = any(each.reserve_capacity for each in fleet.config.policies) or any(
            case.record and case.record.reserved_at for case in fleet.cases
        )
        if asking:
            rules = {name: case.policy.pods for name, case in plan.cases.items()}
            making = frozenset(asking & {each.name for each in reserving})
            plan.capacity_query = CapacityQuery(
                frozenset(asking), fleet.emptied, frozenset(fleet.triggered), rules, making, plan.returning()
            )
        states = defaultdict[str, Counter[Stage]](Counter)
        for status in plan.statuses if fleet.pools else ():
            states[plan.cases[status.node.name].policy.name][status.state] += 1
        for name, pool in fleet.pools.items():
            counts = pool.sizes[None], len(pool.unhealthy), len(pool.taken_out.groups[None])
            plan.pools[name] = PoolCounts(*counts, states[name], self._obstacles.get(name, ""))


def _order(pair: tuple[Case, Stage]) -> tuple[int, int, datetime, datetime, str]:
    """Urgent faults, then other faults, then requests, then rolls; and each of those oldest first."""
    case, now_in = pair
    record = case.record if now_in in OUT else None
    times = (record.queued_at, record.offending_since) if record else (case.since, case.since)
    return _HANDLER_OF[now_in][0], case.rank, *times, case.node.name
