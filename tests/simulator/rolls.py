"""The NodeRolls and the pods of the simulated cluster, and what a roll and a pod are promised."""

from dataclasses import replace
from datetime import timedelta

from draino_py.core.drain.asks import look_at
from draino_py.core.lifecycle.cluster_state import Alerts
from draino_py.core.lifecycle.rolls.resources import own_rolls
from draino_py.core.lifecycle.writes import Action
from draino_py.core.objects.attempts import Kind
from draino_py.core.objects.node_roll import NodeRoll
from draino_py.core.objects.turn import Result
from draino_py.core.policy.windows import parse_window
from draino_py.core.values.durations import parse_duration
from draino_py.core.values.keys import HOLD_ANNOTATION, NOTICE_ANNOTATION, RETRIED_ANNOTATION
from draino_py.core.values.times import format_exact_time
from tests.core.builders import pod


class Rolls:
    def __init__(self, world):
        self.world = world
        self.resources: dict[str, NodeRoll] = {}
        self.firing = []
        # By the node's name: the annotations of its pod, and its evicted workloads that are not ready.
        self.asks: dict[str, dict] = {}
        self.unready: set[str] = set()
        # The nodes whose pods the leader has looked at.
        self.looked: set[str] = set()

    def apply(self, name, spec):
        old = self.resources.get(name) or NodeRoll(name, spec, created=self.world.now)
        self._store(replace(old, spec=spec, generation=old.generation + 1))

    def delete(self, name):
        self.resources.pop(name, None)
        self.world.reconfigure(self.world.config)

    def accept_losses(self):
        for each in list(self.resources.values()):
            self._store(replace(each, annotations={RETRIED_ANNOTATION: format_exact_time(self.world.now)}))

    def _store(self, resource):
        self.resources[resource.name] = resource
        self.world.reconfigure(self.world.config)

    def in_force(self):
        return own_rolls(self.resources.values(), "draino")

    def write_a_status(self):
        """Returns whether one was due."""
        for name, status in self.world.plan.rolls.items():
            if name in self.resources and status != self.resources[name].status:
                self._store(replace(self.resources[name], status=status))
                return True
        return False

    def look(self, name):
        node, world = self.world.nodes.get(name), self.world
        if name not in self.looked or node is None:
            return None
        case = world.plan.cases.get(name)
        pods = [pod(annotations=self.asks.get(name, {}))] if node.uid in world.occupied else []
        return look_at(pods, (case.policy if case else world.config.policy).pods)

    def state(self):
        return {
            "rolls": {name: each.status for name, each in self.resources.items()},
            "alerts": Alerts(self.world.now, self.firing),
            "look": self.look,
            "unready": {name: ["ns/pod"] * (name in self.unready) for name in self.world.nodes},
        }


class RollPromises:
    """Said again without the planner. Each is checked on what the leader knew when it planned."""

    def __init__(self, world):
        self.world, self._drained_in, self._failed_a_check = world, {}, set()

    def on_planned(self, write):
        node, record = write.node, write.record
        if record and record.turn and not node.own_record and write.action is not Action.NOTE:
            self._check_new_turn(node, record.turn)
        if write.action is Action.START:
            self._check_pods(node, record)
        if write.action is Action.REPAIR and record.turn and record.running.kind is Kind.STEP:
            self._check_step(record.turn, record.running)

    def _check_step(self, turn, attempt):
        """Whatever else keeps the node out, a roll's own step obeys that roll."""
        if not (attempt.planned and "steps" in turn.recipe):  # A borrowed step may be due for a fault.
            return
        windows, resource = turn.recipe.get("windows"), self.world.rolls.resources.get(turn.roll)
        assert not windows or any(parse_window(each).contains(self.world.now) for each in windows), (
            "a roll's step starts outside its window"
        )
        assert not (resource and resource.spec.get("paused")), "a step starts in a paused roll"

    def _check_new_turn(self, node, turn):
        world, resource = self.world, self.world.rolls.resources[turn.roll]
        spec, cache = resource.spec, world.leader.cache
        known = cache.index.nodes.values()
        asked = [each.write for each in world.requests if each.sender is world.leader and each.write.record]
        turns = {each.name: each.turn for each in known if each.turn}
        turns |= {
            each.node.name: each.record.turn
            for each in asked
            if each.record.turn and not each.node.own_record
        }
        own = {name: each for name, each in turns.items() if each.roll == turn.roll}
        assert len(own) < spec["maxUnavailable"], "a turn passes its roll's limit"
        assert not spec.get("paused"), "a turn begins in a paused roll"
        assert not (spec.get("waitForAlerts") and world.rolls.firing), "a turn begins while an alert fires"
        failed = [name for name in own if (each := cache.index.nodes[name].own_record) and each.quarantine]
        assert not failed, "a turn begins after a node has failed"
        accepted = resource.annotations.get(RETRIED_ANNOTATION, "")
        lost = [each for each in resource.status.lost if format_exact_time(each.lost_at) > accepted]
        assert all(each.is_replaced for each in lost), "a turn begins after a node has vanished"
        memo = node.memos.get(turn.roll)
        has_had_it = memo and memo.revision == turn.revision and memo.result is not Result.WAITING
        assert not has_had_it or "onlyIf" in spec, "a node has a second turn"
        places = {
            (each.stage, each.group) for name, each in own.items() if not _has_failed(cache.index.nodes[name])
        }
        assert places <= {(turn.stage, turn.group)}, "two stages or zones go at once"
        if spec.get("stages") and turn.stage != "canary" and "onlyIf" not in spec:
            self._check_canary(turn, known, parse_duration(spec["stages"][0]["soak"]))

    def _check_canary(self, turn, known, soak):
        memos = (each.memos.get(turn.roll) for each in known)
        ends = [
            each.ended_at
            for each in memos
            if each and (each.revision, each.stage, each.result) == (turn.revision, "canary", Result.DONE)
        ]
        assert ends or turn.stage == "(control plane)", "a stage goes before the canary"
        assert all(self.world.now >= each + soak for each in ends), "a stage goes within the canary's soak"

    def _check_pods(self, node, record):
        world, asks = self.world, self.world.rolls.asks.get(node.name, {})
        if not asks or node.uid not in world.occupied or node.is_dead:
            return
        policy = world.config.policy_for(node.labels)
        if any(rule.type in policy.urgent_conditions for rule in record.faults):
            return
        limits = [policy.pods.max_pod_delay] if record.faults else []
        limits += (
            [parse_duration(text)] if record.turn and (text := record.turn.recipe.get("maxPodDelay")) else []
        )
        if any(world.now >= (record.delay.since if record.delay else world.now) + each for each in limits):
            return
        assert HOLD_ANNOTATION not in asks, "a drain starts though a pod holds it"
        noticed_at = record.delay and record.delay.noticed_at
        assert noticed_at and world.now >= noticed_at + parse_duration(asks[NOTICE_ANNOTATION]), (
            "a notice is cut short"
        )

    def on_landed(self, landed):
        before, after, world = landed.before, landed.after, self.world
        old, new = before.own_record, after.own_record
        if old and new and old.delay and new.turn and not old.is_in_service:
            assert new.delay and new.delay.since == old.delay.since, "the pods' clock is wound back"
        if landed.action is Action.FINISH:
            self._drained_in[before.uid] = landed.request.write.node.boot_id
        turn, last = before.turn, new.attempts[-1] if new and new.attempts else None
        is_rolled = turn and (turn.steps_done or turn.boot_id not in (None, before.boot_id))
        if (
            landed.action is Action.END_REPAIR
            and is_rolled
            and last.kind is not Kind.STEP
            and last.has_failed
        ):
            self._failed_a_check.add((before.uid, turn.started_at))
        if landed.action is Action.LET_OUT and turn:
            self._failed_a_check.discard((before.uid, turn.started_at))
        memo = after.memos.get(turn.roll) if turn and not new else None
        if not (memo and memo.result is Result.DONE and memo.ends(turn)):
            return
        jobs = [job for job in world.jobs.ever if job.uid == before.uid and job.has_run]
        if turn.recipe["until"] == "Rebooted":
            assert self._drained_in.get(before.uid, after.boot_id) != after.boot_id, (
                "a node is done with no reboot after its drain"
            )
        assert (before.uid, turn.started_at) not in self._failed_a_check, (
            "a node is done though a check failed"
        )
        # A Job that reboots its node may never report.
        worked = {job.attempt.source for job in jobs if job.succeeded or job.attempt.reboots}
        assert all(step["cronJob"] in worked for step in turn.recipe.get("steps", ())), (
            "a node is done without one of its steps"
        )
        if "afterReturn" in turn.recipe and old.is_in_service:
            assert any(job.attempt.name == "after-return" and job.succeeded for job in jobs), (
                "a node is done without its gate"
            )
        pause = (
            parse_duration(turn.recipe.get("pauseAfterReturn", "0s")) if old.is_in_service else timedelta()
        )
        assert landed.at >= (turn.returned_at or landed.at) + pause, "a turn ends within its pause"


def _has_failed(node):
    record = node.own_record
    return bool(
        record
        and (
            record.phase == "failed"
            or any(each.result in ("failed", "timed-out") for each in record.attempts)
            or record.faults
            or node.is_down
        )
    )
