"""What each gate promises, said again without the planner, and checked on what the leader knew."""

from draino_py.core.lifecycle.writes import BESIDE_THE_RECORD, Action
from draino_py.core.objects.attempts import Kind
from draino_py.core.objects.record import Phase
from tests.simulator.bookings import is_asked_for
from tests.simulator.specs import window


def offences(node, policy, now):
    present = [rule for rule in policy.triggers if node.has_status(rule.type, rule.status)]
    return [rule for rule in present if node.condition(rule.type).since + rule.duration <= now]


def may_be_urgent(node, policy, now):
    """An urgent fault stays so until it is known to be over."""
    recorded = node.own_record.faults if node.own_record else ()
    return any(rule.type in policy.urgent_conditions for rule in (*offences(node, policy, now), *recorded))


def has_room(node, nodes, taken_out, limits):
    others = [other for other in nodes if other.uid in taken_out and other.uid != node.uid]
    return len(others) < limits.max_cordoned.of(len(nodes)) and all(
        sum(other.labels.get(label) == node.labels.get(label) for other in others) < int(str(amount))
        for label, amount in limits.max_cordoned_per
    )


def is_unhealthy(node, policy, now, has_rolls):
    """Not for being down while a roll may be taking it down."""
    may_be_down = has_rolls and node.own_record and node.record.phase is Phase.DRAINED
    return any(not (may_be_down and rule.type == "Ready") for rule in offences(node, policy, now))


def too_many_offend(nodes, config, now, has_rolls):
    offending = sum(is_unhealthy(node, config.policy_for(node.labels), now, has_rolls) for node in nodes)
    return config.limits.max_unhealthy and offending > config.limits.max_unhealthy.of(len(nodes))


class Gates:
    def __init__(self, world):
        self.world = world
        # The UIDs of the nodes whose request or turn a person has cancelled, which asks for the uncordon.
        self._cancelled = set()

    def on_cancel(self, roll, uid):
        self._cancelled.add(uid)

    def on_change(self, old, node):
        if old and (old.request or old.booking) and not is_asked_for(node, self.world.now):
            self._cancelled.add(node.uid)

    def on_planned(self, write):
        world, node, old = self.world, write.node, write.node.own_record
        self.node, self.policy = node, world.config.policy_for(node.labels)
        self.known = list(world.leader.cache.index.nodes.values())
        self.asked = [each.write for each in world.requests if each.sender is world.leader]
        # Their records could not be moved on, so their drains have stopped.
        self.refused = {each.uid for each in world.leader.cache.schedule.entries.values() if each.is_refused}
        out = (each for each in self.known if each.unschedulable or each.uid not in self.refused)
        self.records = {
            each.uid: each.record for each in out if each.own_record and not each.record.is_in_service
        }
        admits = write.action in (Action.CORDON, Action.SCHEDULE) and (not old or old.is_in_service)
        if admits:
            uncordoned = self.refused - {each.uid for each in self.known if each.unschedulable}
            taken_out = self.records.keys() | {
                each.node.uid
                for each in self.asked
                if each.record and not each.record.is_in_service and each.action not in BESIDE_THE_RECORD
                if each.action is Action.CORDON or each.node.uid not in uncordoned
            }
            assert has_room(node, self.known, taken_out, world.config.limits), "a cordon passes a limit"
        is_a_step = write.action is Action.REPAIR and write.record.running.kind is Kind.STEP
        if admits or is_a_step or write.action in (Action.START, Action.HAND_OVER):
            self.check_not_stopped()
        if admits or write.action is Action.START:
            assert world.now >= node.created + self.policy.min_node_age, "a young node is taken out"
        if write.action is Action.START:
            self.check_start()
        if is_a_step or write.action is Action.HAND_OVER:
            self.check_take_down()
        if write.action is Action.UNCORDON:
            self.check_return()

    def check_not_stopped(self):
        world = self.world
        assert not (world.cluster_state.pause or self.policy.pause), "work starts under a pause"
        assert not (self.node.hold or self.node.leaving), "work starts on a node that is held, or leaving"
        assert not self.policy.problem, "work starts under a policy that cannot be used"
        assert not too_many_offend(self.known, world.config, world.now, world.applied), (
            "work starts past --max-unhealthy"
        )

    def check_window(self):
        windows, now = self.policy.drain_windows, self.world.now
        if windows:  # A roll's windows take the place of the policy's.
            windows += tuple(
                window(each) for _, spec in self.world.applied for each in spec.get("windows", ())
            )
        if windows and not may_be_urgent(self.node, self.policy, now):
            assert any(each.contains(now) for each in windows), "work starts outside the window"

    def check_start(self):
        node, policy, now = self.node, self.policy, self.world.now
        state, limits = self.world.cluster_state, self.world.config.limits
        self.check_window()
        if not may_be_urgent(node, policy, now):
            assert now >= node.record.cordoned_at + policy.drain_delay, "a drain starts within its delay"
        if not node.record.started_at:
            started = {uid for uid, record in self.records.items() if record.started_at}
            assert has_room(node, self.known, started, limits), "a drain passes a limit"
        if limits.max_pending_pods is not None:
            assert state.pending_pods == 0, "a drain starts past --max-pending-pods"
        if limits.max_concurrent_drains is not None:
            running = {uid for uid, each in self.records.items() if each.phase is Phase.DRAINING}
            starting = {each.node.uid for each in self.asked if each.action is Action.START}
            count = len((running - self.refused | starting) & self.records.keys())
            assert count < limits.max_concurrent_drains, "a drain starts past --max-concurrent-drains"

    def check_take_down(self):
        node = self.node
        self.check_window()
        going = {
            each.node.uid
            for each in self.asked
            if each.action in (Action.REPAIR, Action.HAND_OVER) and not each.record.is_in_service
        }
        for other in self.known if node.is_quorum_member else ():
            if other.is_quorum_member and other.uid != node.uid:
                record = None if other.own_record and other.record.next_turn else other.own_record
                is_busy = other.uid in going or (record and (record.running or record.handed_over_at))
                assert not is_busy, "two members of the quorum go down at once"
                has_failed = record and record.last_step and record.check_result in ("failed", "timed-out")
                assert node.is_down or node.record.attempts or not has_failed, (
                    "a member of the quorum follows a failed one"
                )
                assert node.is_down or not other.is_down, "a member that the quorum needs goes down"

    def check_return(self):
        node, policy = self.node, self.policy
        assert not (node.leaving or node.hold), "a node returns against a stop"
        real = self.world.nodes.get(node.name)
        if real and node.record.turn and node.record.turn.started and node.is_quorum_member:
            has_broken_it = (
                real.versions.kernel.endswith("fails-checks") and real.versions != node.record.turn.before
            )
            had_etcd = not node.record.turn.before.kernel.endswith("fails-checks")
            assert not (has_broken_it and had_etcd and real.uid == node.uid), (
                "a node returns without its etcd"
            )
        has_had_a_step = any(each.kind is Kind.STEP for each in node.record.attempts)
        if (node.record.faults or has_had_a_step) and node.uid not in self._cancelled:
            assert not policy.skip_uncordon, "a node returns against --skip-uncordon"
        for rule in node.record.conditions:
            healed_at = node.condition(rule.type).since + policy.heal_delay
            assert self.world.now >= healed_at, "a node returns within its heal delay"
