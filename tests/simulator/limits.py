"""What a roll owes to the fleet, to tenants and to people, beside its six rules."""

from draino_py.core.drain.pod_rules import SAFE_TO_EVICT_ANNOTATION
from draino_py.core.lifecycle.writes import Action
from draino_py.core.objects.attempts import Kind
from draino_py.core.values.durations import parse_duration
from tests.simulator import specs
from tests.simulator.bookings import is_asked_for
from tests.simulator.gates import may_be_urgent, offences
from tests.simulator.history import is_sick


class Limits:
    def __init__(self, world, history):
        self.world, self.history, self.require = world, history, world.require

    def why_no_cordon(self, roll, node):
        """By what the leader knew."""
        world, history, spec = self.world, self.history, self.history.specs[roll]
        asked = [each.write for each in world.requests if each.sender is world.leader]
        going = {each.node.uid for each in asked if each.action is Action.CORDON}
        going -= {each.uid for each in world.leader.cache.schedule.entries.values() if each.is_refused}
        out = [
            each
            for each in world.known_nodes()
            if each.uid != node.uid and (each.unschedulable or each.is_down or each.uid in going)
            if history.is_member(roll, spec, each) and not history.is_cancelled(roll, spec, each.uid)
        ]
        ours = [each for each in out if each.uid in going or each.is_down or self._is_ours(each)]
        if not any(each.uid in going or self._is_in_a_turn(each) for each in out):
            out = ours  # One turn may start despite a person's cordon.
        if len(out) >= spec["maxUnavailable"]:
            return "is at its maxUnavailable"
        zones = {each.labels.get("zone") for each in out if not each.is_quorum_member}
        is_in_zones = specs.ZONES in spec.get("stages", ()) and not node.is_quorum_member
        is_canary = specs.canaries(spec) and not self._is_past_its_canary(roll, spec)
        if is_in_zones and not is_canary and zones - {node.labels["zone"]}:
            return "has a node of another zone out"
        return self._why_not_now(roll, node, since=None)

    def why_no_drain(self, roll, node):
        held_at = self.history.outages[node.uid].held_at
        why = held_at and self._why_not_now(roll, node, since=held_at)
        return f"{why}, after a pod held the node" if why else ""

    def _why_not_now(self, roll, node, since):
        spec = self.history.specs[roll]
        if "waitForAlerts" in spec and self.world.rolls.firing:
            return "waits for an alert that fires"
        jobs = (
            job
            for job in self.world.jobs.ever
            if (job.uid, job.attempt.source) == (node.uid, f"{roll}.before")
        )
        has_passed = any(job.succeeded and (not since or job.created_at >= since) for job in jobs)
        return "has had no yes from beforeDrain" if "beforeDrain" in spec and not has_passed else ""

    def _is_ours(self, node):
        return bool(node.own_record and node.record.cordoned_by and not is_asked_for(node, self.world.now))

    def _is_in_a_turn(self, node):
        outage = self.history.outages.get(node.uid)
        return self._is_ours(node) and outage and outage.is_only_for_a_roll and len(self.history.specs) == 1

    def _is_past_its_canary(self, roll, spec):
        turns = self.history.turns_of(roll, spec["revision"])
        has_one_edition = all(specs.step_of(each["cronJob"]).edition == "0" for each in spec.get("steps", ()))
        return has_one_edition and "onlyIf" not in spec and any(not each.is_canary for each in turns)

    def on_planned(self, write):
        node, outage = write.node, self.history.outages.get(write.node.uid)
        if write.action is Action.START and outage:
            self._check_pods(node, outage)
            self._check_the_store(node, outage)
        if (
            write.action is Action.REPAIR
            and write.record.running.kind is Kind.STEP
            and is_asked_for(node, self.world.now)
        ):
            step = specs.step_of(write.record.running.source)
            is_first = (
                step and self.history.is_new_turn(step, node.uid) and not (outage and outage.has_had_step)
            )
            self.require(
                not (is_first or (outage and outage.request_came_first)),
                "a step starts on a machine that a person asked for first",
            )
        if write.action is Action.QUARANTINE and outage and outage.has_had_step:
            self._check_repair_was_tried(node)

    def _check_repair_was_tried(self, node):
        """A roll that stops at a broken node leaves it to its policy."""
        world, policy = self.world, self.world.config.policy_for(node.labels)
        jobs = [job for job in world.jobs.ever if job.uid == node.uid and job.attempt.kind is Kind.STEP]
        can_help = any(step.run_on != "Node" for step in policy.repair_steps) and not policy.quarantine_after
        if jobs and can_help and offences(node, policy, world.now) and not is_asked_for(node, world.now):
            self.require(
                not all(specs.step_of(job.attempt.source) for job in jobs),
                "a node that broke in its turn is quarantined, with its policy's steps untried",
            )

    def _check_the_store(self, node, outage):
        """One turn at a time may have a replica of it down."""
        world = self.world
        if node.name not in world.pods.store or not outage.is_only_for_a_roll or node.record.started_at:
            return
        for other in (each for each in world.known_nodes() if each.name in world.pods.store and each.turn):
            has_it_down = other.name in world.pods.short_of_the_store() and other.record.phase == "drained"
            # A sick node's turn is failing, though that may not be written yet.
            is_over = other.turn.failure or other.turn.cancelled or is_sick(other)
            self.require(
                other.uid == node.uid or is_over or not (has_it_down and world.is_there(other)),
                "a drain starts while another turn has used up its budget",
            )

    def _check_pods(self, node, outage):
        world, policy = self.world, self.world.config.policy_for(node.labels)
        ask = world.pods.ask_on(node)
        if not ask or node.is_dead or may_be_urgent(node, policy, world.now):
            return
        if SAFE_TO_EVICT_ANNOTATION in ask.annotations and not outage.is_only_for_a_roll:
            return  # The autoscalers' marks hold planned work only.
        delays = [policy.pods.max_pod_delay] if not outage.is_only_for_a_roll else []
        delays += [
            parse_duration(e["maxPodDelay"]) for e in self.history.revisions.values() if "maxPodDelay" in e
        ]
        if any(world.now >= world.pods.first_asked_at[node.name] + each for each in delays):
            return
        self.require(ask.notice, "a drain starts though a pod holds it")
        if ask.notice:
            # A booking gives its notice while the node is still in service.
            noticed_at = (node.booking and node.booking.noticed_at) or outage.since
            told_at = max(min(outage.since, noticed_at), world.pods.first_asked_at[node.name])
            self.require(world.now >= told_at + parse_duration(ask.notice), "a notice is cut short")

    def on_quiet(self):
        world = self.world
        if world.cluster_state.pause:
            return
        is_starved = any(
            each.wait
            and each.wait.reason == "max-cordoned"
            and is_sick(each.node)
            and not each.node.unschedulable
            for each in world.plan.statuses
        )
        for node in filter(self._is_idle, world.nodes.values()):
            rolls = {name: spec for name, spec in self.history.specs.items() if specs.selects(spec, node)}
            noes = [
                specs.why_no(spec, world.now) or self.history.why_stopped(name, spec)
                for name, spec in rolls.items()
            ] or ["is deleted"]
            ask = world.pods.ask_on(node)
            self.require(not all(noes), f"a node stays cordoned with no step, though its roll {noes[0]}")
            if world.pods.holds(node) and world.waits_for(node) == "pod-delay":
                self.require(ask.is_a_job, "a roll keeps a node cordoned for a pod that will never finish")
                self.require(not is_starved, "a fault has no slot, while a roll keeps one for a pod's hold")

    def _is_idle(self, node):
        """Whether it is cordoned for a turn that has had no step, and nothing forbids its return."""
        world, outage = self.world, self.history.outages.get(node.uid)
        if not (
            outage and outage.is_only_for_a_roll and not outage.has_had_step and world.cordoned_by_us(node)
        ):
            return False
        policy = world.config.policy_for(node.labels)
        may_be_rebooting = node.uid in self.history.drained_at and any(
            "steps" not in spec for spec in self.history.revisions.values()
        )
        has_had_steps = any(each.uid == node.uid and not each.returned_in for each in self.history.turns)
        is_kept = node.hold or node.leaving or policy.skip_uncordon or policy.problem or policy.pause
        return not (may_be_rebooting or has_had_steps or is_kept or node.record.running)

    def on_cancel_had_its_effect(self, jobs):
        self.require(all(job.attempt.kind is not Kind.STEP for job in jobs), "cancel starts a step")
