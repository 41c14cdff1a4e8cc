"""The whole plan. The rolls say yes or no, the state machine decides, and the rolls then give new turns."""

import sys
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import stops
from draino_py.core.lifecycle.handlers.release import soak_record
from draino_py.core.lifecycle.marks import marked
from draino_py.core.lifecycle.plan import Plan
from draino_py.core.lifecycle.planner import Planner
from draino_py.core.lifecycle.waits import CHECKING
from draino_py.core.lifecycle.writes import Action, Write
from draino_py.core.objects.attempts import Kind
from draino_py.core.objects.node_roll import RollStatus
from draino_py.core.objects.old_roll import OldRoll
from draino_py.core.policy.node_roll import Roll
from draino_py.core.rolls import deleted_nodes, orders, soaks, status, succession
from draino_py.core.rolls.cache import RollCache
from draino_py.core.rolls.permits import Permits
from draino_py.core.rolls.resources import Resources
from draino_py.core.rolls.run import Run
from draino_py.core.rolls.stages import Next, next_nodes, why_a_canary_is_broken
from draino_py.core.rolls.turns import give_turns
from draino_py.core.rolls.usage import Usage


@dataclass(slots=True)
class RollPlan:
    # By name, the status that each roll should have, and the present run of each that has one.
    statuses: dict[str, RollStatus] = field(default_factory=dict)
    usages: dict[str, Usage] = field(default_factory=dict)
    # The runs that have changes to store, and the names of those that have a turn under way.
    unsaved: list[Run] = field(default_factory=list)
    with_turns: set[str] = field(default_factory=set)
    # The rolls that 0.1.0 left under way, and that have no NodeRoll yet.
    old_rolls: dict[str, OldRoll] = field(default_factory=dict)
    # Set while a roll needs to know of alerts: only an answer from after this time will do.
    alerts_since: datetime | None = None
    # Whether a roll is choosing or has a turn under way, and the nodes whose pods must be counted for that.
    needs_budgets: bool = False
    to_count: list[str] = field(default_factory=list)
    # The names of the rolls that have a Job which cannot be made.
    with_refused_jobs: set[str] = field(default_factory=set)
    # Whether a roll that is under way makes Jobs.
    has_jobs: bool = False
    needs_server_version: bool = False


def plan(
    cache: NodeCache,
    rolls: RollCache,
    resources: Resources,
    state: ClusterState,
    now: datetime,
    most_writes: int = sys.maxsize,
) -> tuple[Plan, RollPlan]:
    """It changes nothing but `rolls`, which learns what the nodes show."""
    rolls.sync(cache.index, cache.config, resources, now)
    return RollPlanner(rolls, Planner(Fleet(cache, state, now, most_writes))).run()


class RollPlanner:
    def __init__(self, cache: RollCache, planner: Planner) -> None:
        self.cache, self.planner, self.fleet, self.plan = cache, planner, planner.fleet, RollPlan()
        self.resources = cache.resources
        self.is_known = self.resources.are_known
        # By the name of the roll, the nodes that have one of its turns on their record.
        self.cases = defaultdict[str, list[Case]](list)
        for case in self.fleet.cases:
            if case.progress:
                self.cases[case.progress.turn.roll].append(case)
        self.permits = Permits(cache, self.fleet, self.plan.usages, self.cases)

    def run(self) -> tuple[Plan, RollPlan]:
        if self.is_known:
            self._begin_runs()
        for roll in self.resources.rolls:
            self._use(roll)
        self.fleet.permit = self.permits.of
        self.fleet.soaking = soaks.soaking(self.cache, self.planner) if self.is_known else None
        self._follow_jobs_of_the_deleted()
        self._watch_canaries()
        self.fleet.listed_by = self.cache.listed_by
        self.fleet.has_rolls = any(
            each.roll.is_standing or each.is_unfinished for each in self.plan.usages.values()
        )
        self._answer_requests()
        for usage in self.plan.usages.values():
            self._amend_turns(usage)
        self.planner.ask_the_handlers()
        for roll in self.resources.rolls:
            self._roll(roll)
        self._keep_canaries()
        self._take_over_old_rolls()
        self._close_runs()
        return self.planner.finish(self._avoided()), self.plan

    def _begin_runs(self) -> None:
        cache, objects = self.cache, self.resources.objects
        for roll in self.resources.rolls:
            # The status claims the roll first, so that two instances never both begin a run.
            is_claimed = objects[roll.name].status.instance == cache.config.owner
            if is_claimed and not (roll.problem or status.damaged_run(roll, cache)):
                succession.begin_if_due(roll, objects[roll.name], cache)
        for name, cases in self.cases.items():
            if name not in objects and not cache.history.get(name) and not cases[0].node.old_roll:
                succession.begin_earlier_revisions(name, None, cache)

    def _use(self, roll: Roll) -> None:
        run = self.cache.latest(roll.name)
        if (
            run
            and run.members
            and self.resources.runs is not None
            and not status.damaged_run(roll, self.cache)
        ):
            self.plan.usages[roll.name] = Usage(
                run, run.members, self.resources.objects[roll.name], self.fleet, self.cache.history
            )

    def _watch_canaries(self) -> None:
        for run in (each for each in self.cache.runs.values() if each is self.cache.latest(each.spec.roll)):
            unseen = soaks.watch_the_soaked(run, self.cache, self.planner)
            if usage := self.plan.usages.get(run.spec.roll):
                usage.canary_in_doubt = soaks.doubt_of_the_soaking(usage, self.planner) or unseen

    def _follow_jobs_of_the_deleted(self) -> None:
        self.planner.plan.knows_every_run = self.is_known and not self.cache.damaged
        for run in self.cache.runs.values():
            for row in run.with_a_job():
                usage = self.plan.usages.get(run.spec.roll)
                is_held = not usage or usage.run is not run or usage.is_paused or usage.is_stopped
                says_yes = not (is_held or self.fleet.state.pause)
                self.cache.put(run, row.uid, deleted_nodes.with_its_job(row, says_yes, self.planner), None)

    def _answer_requests(self) -> None:
        index = self.fleet.index
        for node in (index.nodes[name] for name in sorted(self.cache.asked)):
            for request in node.roll_requests:
                run = self.cache.answering(request.roll)
                if run.is_row_saved(node.uid) if run else self.cache.orphaned_by(node) == request.roll:
                    case = index.case(node, self.fleet.now)
                    self.planner.write(orders.answer(case, request, run, self.fleet), case)
                    break

    def _amend_turns(self, usage: Usage) -> None:
        for case in self.cases.get(usage.roll.name, ()):
            assert case.progress
            if usage.run.owns(case.progress.turn):
                needs_a_canary = case.progress.turn.untried
                if orders.has_its_canary_failed(case, usage):
                    usage.without_a_canary.add(case.progress.turn.digest)
                    needs_a_canary |= not (case.record and case.record.running)
                if write := orders.edited(case, usage.members):
                    self.planner.write(write, case)
                elif needs_a_canary and not self.permits.of_run(usage.run).no:
                    self._write_its_stage(orders.admitted(case, usage), case)
                self._note_its_last_step(case, usage)
                if case.turn and case.turn.may_end and (hold := self.fleet.hold(case)) and not hold.is_brief:
                    usage.idle.add(case.node.name)
                continue
            is_due = case.node.name in usage.members.waiting and case.node.name not in usage.turns()
            permit = self.permits.of_run(usage.run)
            no = permit.no or permit.too_new(case.node, usage.roll.spec) or stops.paused(case, self.fleet)
            if is_due and orders.is_left_cordoned(case) and not no:
                self._write_its_stage(orders.taken_over(case, usage), case)

    def _note_its_last_step(self, case: Case, usage: Usage) -> None:
        """A step on the node that it deletes never ends, so its start is all that can be known."""
        row, step = usage.row(case.node.name), case.record.running if case.record else None
        if not (row.lacks_a_step and case.turn and len(case.turn.steps) == 1 and step and step.created):
            return
        work = self.fleet.work(case.node, step)
        if step.kind is Kind.STEP and work.exists and work.has_run and not work.is_presumed:
            usage.learnt.append(row.replace(lacks_a_step=False, stepped_at=self.fleet.now))

    def _write_its_stage(self, write: Write | None, case: Case) -> None:
        """It counts at once, so that no two nodes get one canary's place."""
        if write and write.record and write.record.turn:
            self.fleet.turns[case.node.name] = write.record.turn
            self.planner.write(write, case)

    def _roll(self, roll: Roll) -> None:
        resource, usage = self.resources.objects[roll.name], self.plan.usages.get(roll.name)
        if self.resources.failure:
            self.plan.statuses[roll.name] = resource.status
            return
        if usage is None:
            self.plan.statuses[roll.name] = status.without_a_run(roll, resource, self.cache)
            return
        deleted_nodes.await_workloads(usage, self.planner)
        found = next_nodes(usage)
        if roll.repeats and self._is_next_round_due(usage, found):
            succession.begin_next_round(roll, resource, self.cache)
            self._use(roll)
            usage = self.plan.usages[roll.name]
            found = next_nodes(usage)
        wait = give_turns(usage, found, self.permits.of_run(usage.run).no, self.planner)
        self.planner.wake_at(wait.until if wait else None)
        for row in usage.learnt:
            self.cache.put(usage.run, row.uid, row, self.cache.node(row.name, row.uid))
        self._note_needs(usage)
        if not any(usage.run.resting(self.fleet.now)):
            usage.run.amend(trusted_at=usage.run.last_trusted_at)
        usage.run.amend(
            completed_at=None if usage.is_unfinished else usage.run.spec.completed_at or self.fleet.now,
        )
        nodes = {each.node.name: each for each in self.planner.plan.statuses} if usage.is_unfinished else {}
        self.plan.statuses[roll.name] = status.status_of(usage, found.stage, wait, nodes, self.cache)

    def _is_next_round_due(self, usage: Usage, found: Next) -> bool:
        """Its time has come or a node asks, and only nodes that must wait are left in this run."""
        run = usage.run
        if not (due := usage.next_run_at):
            return False
        self.planner.wake_at(due)
        if due > self.fleet.now or not run.is_saved or run.failed or run.spec.failure or run.soaking:
            return False
        # The next run would not watch this one's canaries.
        if why_a_canary_is_broken(usage) or (usage.is_paused and any(run.resting(self.fleet.now))):
            return False
        is_unsure = any(wait.reason is CHECKING for _, wait in found.skipped.values())
        is_busy = any(name not in usage.idle for name, _, _ in usage.under_way())
        return not (
            is_unsure or is_busy or found.queues or found.unprepared or usage.preparing() or found.wait
        )

    def _note_needs(self, usage: Usage) -> None:
        plan, members = self.plan, usage.members
        if usage.roll.wait_for_alerts and usage.is_unfinished:
            plan.alerts_since = max(members.last_ended, plan.alerts_since or members.last_ended)
        is_ready = not usage.roll.repair_problem and usage.roll.name not in self.resources.unchecked
        plan.has_jobs |= bool(
            (usage.roll.all_steps or usage.roll.spec.prepare) and is_ready and usage.is_unfinished
        )
        expect = usage.roll.spec.expect
        plan.needs_server_version |= bool(expect and expect.kubelet_version and usage.is_unfinished)
        for case in self.cases.get(usage.roll.name, ()):
            attempt = case.record.running if case.record else None
            if attempt and not attempt.created and self.fleet.work(case.node, attempt).obstacle:
                plan.with_refused_jobs.add(usage.roll.name)
        is_backing_off = any(usage.row(name).retry_at for name in members.skipped)
        plan.needs_budgets |= bool(usage.needs_loads or usage.turns() or is_backing_off)
        plan.to_count += usage.uncounted if usage.needs_loads else ()

    def _keep_canaries(self) -> None:
        """A successor, a retried canary and one of 0.2.0 have no record yet that keeps others away."""
        index, soaking = self.fleet.index, None if self.fleet.state.pause else self.fleet.soaking
        for node in (index.nodes[name] for name in sorted(soaking or ())):
            case = index.case(node, self.fleet.now)
            if node.record is None and not (case.causes or case.inherited or node.name in self.fleet.turns):
                self.planner.write(Write(Action.SOAK, node, marked(soak_record(node, self.fleet), case)))

    def _take_over_old_rolls(self) -> None:
        """Each roll of 0.1.0 gets a NodeRoll. Once that has a run, its nodes lose the old annotation."""
        for node in (
            self.fleet.index.nodes[name] for name in sorted(self.cache.in_old_rolls) if self.is_known
        ):
            assert node.old_roll
            if (name := node.old_roll.name) not in self.resources.objects:
                self.plan.old_rolls[name] = node.old_roll
            elif (run := self.cache.latest(name)) and run.stored:
                rest = {key: each for key, each in node.results.items() if key != name}
                self.planner.write(Write(Action.NOTE, node, None, results=rest))

    def _close_runs(self) -> None:
        for run in self.cache.runs.values():
            turns = (case.node for case in self.cases.get(run.spec.roll, ()))
            if has_turns := any(map(run.turn_of, turns)) or any(
                each.roll == run.spec.roll and run.owns(each) for each in self.fleet.turns.values()
            ):
                self.plan.with_turns.add(run.name)
            if run is not self.cache.latest(run.spec.roll):
                succession.close(run, has_turns or bool(run.with_a_job()), self.cache)
            if not run.is_saved and self.is_known:
                self.plan.unsaved.append(run)

    def _avoided(self) -> set[str]:
        """The nodes that were skipped for their pods, so that no more pods land on them."""
        return {
            name
            for usage in self.plan.usages.values()
            for name in usage.members.skipped
            if usage.row(name).delay and not self.fleet.index.nodes[name].owner
        }
