"""The promises of docs/reference/guarantees.md, checked on the truth as each thing happens."""

from collections import Counter, defaultdict
from dataclasses import replace

from draino_py.core.lifecycle.stages import MOVES, Stage
from draino_py.core.lifecycle.writes import BESIDE_THE_RECORD, Action
from draino_py.core.objects.attempts import Ending, Kind
from draino_py.core.objects.record import Order, Phase
from draino_py.core.values.keys import DRAIN_CONDITION, RETRY_ANNOTATION
from tests.simulator.bookings import is_asked_for
from tests.simulator.gates import may_be_urgent, offences
from tests.simulator.specs import step_of
from tests.simulator.world import drain_key

MUST_SAY_WHY = set(Stage) - {Stage.HEALTHY, Stage.DRAINING}


class Guarantees:
    def __init__(self, world):
        self.world = world
        self.moves = Counter()
        self._started, self._spaced = set(), defaultdict(list)
        # The nodes that faults have sent into repair since the last `resume --repairs`, and when.
        self._repaired = {}
        # The nodes whose policy had a check when their last step was made.
        self._owe_a_check = set()
        # By UID, how often a person has retried its turn.
        self._retries = Counter()

    def policy(self, node):
        return self.world.config.policy_for(node.labels)

    def on_move(self, name, old, new, action):
        rows = [
            each for each in MOVES if old in each.sources and new in each.targets and each.action is action
        ]
        assert rows, f"a move outside the table: {old} to {new} by {action}"
        self.moves.update(rows)

    def on_plan(self, plan):
        world, entries = self.world, self.world.leader.cache.schedule.entries
        for node, record in world.draining:
            assert drain_key(record) not in world.leader.concluded, "a finished drain goes on"
            assert drain_key(record) in self._started, "pods are evicted for a start on another node"
            is_stopped = world.cluster_state.pause or node.hold or entries[node.name].is_refused
            assert not is_stopped, "pods are evicted under a pause or a hold"
        for status in plan.statuses:
            if wait := status.wait:
                assert (wait.until and wait.until > world.now) or wait.reason.command, (
                    f"a wait for {wait.reason} has no end"
                )
            elif status.state in MUST_SAY_WHY:
                entry = entries.get(status.node.name)
                assert entry and entry.writing, f"a node that is {status.state} waits, and does not say why"

    def after_each_move(self):
        world = self.world
        for node in world.nodes.values():
            is_on_record = node.own_record and node.record.cordoned_by
            assert is_on_record or not world.cordoned_by_us(node), "a node that we cordoned is forgotten"
        if world.caught_up:
            truth = {name: node.record for name, node in world.nodes.items() if node.own_record}
            known = {name: each.record for name, each in world.leader.cache.schedule.entries.items()}
            assert {name: each for name, each in known.items() if each} == truth, "the store is out of date"

    def on_landed(self, landed):
        write, before, after = landed.request.write, landed.before, landed.after
        old, new = before.own_record, after.own_record
        assert _theirs(after) == _theirs(before), "another writer's change is lost"
        assert replace(write.node, conditions=()) == replace(before, conditions=())
        assert write.action in BESIDE_THE_RECORD or not write.record or write.record.uid == before.uid
        if (
            old
            and new
            and before.unschedulable
            and old.phase in (Phase.DRAINED, Phase.FAILED)
            and not new.is_in_service
        ):
            # A turn that has had a step cannot be called off, so its drain is tried again.
            is_in_mid_turn = any(
                job.uid == before.uid and step_of(job.attempt.source) for job in self.world.jobs.ever
            )
            is_retried = old.phase is Phase.FAILED and (
                before.is_switched_on(RETRY_ANNOTATION) or is_in_mid_turn
            )
            assert (
                new.phase is old.phase
                or is_retried
                or write.action in (Action.LET_OUT, Action.ORDER)
                or before.is_asked_to_retry
            ), "a drain runs again"
        if new and not old and write.action is not Action.ADOPT:
            is_wanted = (
                is_asked_for(before, landed.at)
                or self.world.last_specs
                or offences(before, landed.request.policy, landed.at)
            )
            assert is_wanted, "a node is taken out for no cause of its own"
        if old and old.fenced and not (new and new.fenced):
            assert before.has_status("Ready", "True"), "the fence is lifted from a node that is not back"
        if write.begins_a_repair:
            self._count_repair(landed)
        getattr(self, f"_check_{write.action.name.lower()}", lambda _: None)(landed)

    def _check_start(self, landed):
        record, policy = landed.after.record, landed.request.policy
        self._started.add(drain_key(record))
        if record.order is Order.TURN and "drain_buffer" not in policy.chosen:
            return
        on_lease = landed.request.start_on_lease
        assert on_lease and on_lease >= record.started_at, "a start is sent before it is on the Lease"
        if not may_be_urgent(landed.before, policy, record.started_at):
            gaps = (abs(record.started_at - other) for other in self._spaced[policy.name])
            assert all(gap >= policy.drain_buffer for gap in gaps), "two starts are within the buffer"
            self._spaced[policy.name].append(record.started_at)

    def _check_uncordon(self, landed):
        node, record, world = landed.before, landed.before.record, self.world
        if not landed.cordon.ours:  # Without field managers, a cordon that nobody saw leaves no trace.
            is_unseen = landed.request.saw_schedulable < landed.cordon.schedulable_since
            is_inherited = any(
                each.action is Action.ADOPT and each.after.uid == node.uid for each in world.writes
            )
            assert is_inherited or (is_unseen and not world.field_managers), "someone else's cordon is lifted"
        statuses = {each.type: each.status for each in node.conditions}
        assert statuses.get("Ready", "True") == "True", "a node that is not ready returns"
        others = [rule for rule in record.faults if rule.type != "Ready"]
        assert all(statuses.get(rule.type, "False") == "False" for rule in others), "a faulty node returns"
        if any(rule.type in landed.request.policy.heal_after_reboot for rule in record.faults):
            assert record.boot and record.boot.id != node.boot_id, "a node returns without its reboot"
        at_work = [job for job in world.jobs.present.values() if job.uid == node.uid and job.is_at_work]
        assert not at_work, "a node returns while a Job or a remediator is at work on it"
        incident = node.uid, record.cordoned_at
        has_run = any(job.has_run and job.incident[:2] == incident for job in world.jobs.ever)
        assert not (has_run and incident in self._owe_a_check), "a node returns without its check"

    def _check_end_repair(self, landed):
        record = landed.after.record
        attempt = record.attempts[-1]
        jobs = self.world.jobs.made_for(record.uid, attempt.started_at)
        if attempt.result is not Ending.SUCCEEDED:
            assert any(job.has_run for job in jobs) or self._may_have_run(landed), (
                "a step that never ran fails"
            )
        elif attempt.kind is Kind.CHECK:
            assert any(job.succeeded for job in jobs), "a check passes that did not succeed"
            self._owe_a_check.discard((record.uid, record.cordoned_at))

    def _may_have_run(self, landed):
        """A reboot while its Job was not to be seen may have been that Job's doing."""
        attempt = landed.after.record.attempts[-1]
        return attempt.reboots and attempt.boot_id != landed.after.boot_id

    def _check_fence(self, landed):
        record = landed.after.record
        jobs = self.world.jobs.made_for(record.uid, record.running.started_at)
        is_off = any(job.succeeded and job.attempt.fences for job in jobs) and landed.before.unreachable
        assert is_off, "a node is fenced without proof that it is off"

    def _check_hand_over(self, landed):
        assert landed.before.uid not in self.world.occupied, "a node is handed over with a pod"

    def _check_repair(self, landed):
        record = landed.after.record
        if record.running.kind is Kind.STEP:
            self._owe_a_check.discard((record.uid, record.cordoned_at))

    def on_job(self, job):
        world, node = self.world, self.world.nodes[job.name]
        if job.attempt.kind is not Kind.STEP:
            return
        step = step_of(job.attempt.source)
        undrained = [(name, spec["revision"]) for name, spec in world.applied if spec.get("drain") is False]
        may_have_pods = node.is_down or (step and (step.roll, step.revision) in undrained)
        assert may_have_pods or node.uid not in world.occupied, "a step starts on a node that has a pod"
        assert not world.cluster_state.pause, "a step's Job is made under a pause"
        if self.policy(node).verify and not step_of(job.attempt.source):
            self._owe_a_check.add(job.incident[:2])
        same = (job.incident, job.attempt.source)
        twins = [
            e
            for e in world.jobs.ever
            if e is not job and e.has_run and (e.incident, e.attempt.source) == same
        ]
        # A roll without steps runs the policy's first. The six rules count a roll's own steps.
        borrowers = sum(spec["until"] == "Repaired" and "steps" not in spec for _, spec in world.applied)
        assert step_of(job.attempt.source) or len(twins) <= borrowers * (1 + self._retries[job.uid]), (
            "a step runs twice"
        )

    def on_remediator_uncordon(self, node):
        record = node.own_record
        assert not (record and record.running and record.running.kind is Kind.CHECK), "a check is cut short"

    def on_retry(self, roll, uid):
        self._retries[uid] += 1

    def on_resume(self):
        self._repaired.clear()

    def _count_repair(self, landed):
        limits = self.world.config.limits
        recent = {uid for uid, at in self._repaired.items() if landed.at - at < limits.max_repaired_within}
        allowed = limits.max_repaired.of(len(self.world.nodes))
        assert len(recent | {landed.after.uid}) <= allowed, "more nodes are repaired than the breaker allows"
        self._repaired[landed.after.uid] = landed.after.record.repair_began


def _theirs(node):
    return (
        {key: node.labels.get(key) for key in ("zone", "pool")},
        {key: node.annotations.get(key) for key in (RETRY_ANNOTATION, "example.com/note")},
        [condition for condition in node.conditions if condition.type != DRAIN_CONDITION],
    )
