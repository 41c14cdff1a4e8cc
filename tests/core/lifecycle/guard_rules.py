"""What each guard promises, said again without the planner, for the property test to check."""

from draino_py.core.lifecycle.steps import Action
from draino_py.core.lifecycle.waits import WaitReason
from draino_py.core.objects.record import Phase
from draino_py.core.values.keys import HOLD_ANNOTATION
from tests.core.lifecycle.world import own_record

# Time alone does not end these.
LASTING_HOLDS = {
    WaitReason.MAX_CORDONED,
    WaitReason.MAX_CORDONED_PER,
    WaitReason.MAX_UNHEALTHY,
    WaitReason.SKIP_UNCORDON,
}


def offences(node, policy, now):
    present = [rule for rule in policy.triggers if node.has_status(rule.type, rule.status)]
    return [rule for rule in present if node.condition(rule.type).since + rule.duration <= now]


def is_urgent(node, policy, now):
    """An urgent fault stays so until it is known to be over."""
    recorded = node.record.faults if own_record(node) else ()
    doubtful = [
        r for r in recorded if node.has_status(r.type, "Unknown") or r.type in policy.heal_after_reboot
    ]
    return any(rule.type in policy.urgent_conditions for rule in offences(node, policy, now) + doubtful)


def has_room(node, nodes, taken_out, limits):
    others = [other for other in nodes if other.uid in taken_out and other.uid != node.uid]
    return len(others) < limits.max_cordoned.of(len(nodes)) and all(
        sum(other.labels.get(label) == node.labels.get(label) for other in others) < int(str(amount))
        for label, amount in limits.max_cordoned_per
    )


def too_many_offend(nodes, config, now):
    policy, limits = config.policy, config.limits
    offending = sum(bool(offences(node, policy, now)) for node in nodes)
    return limits.max_unhealthy and offending > limits.max_unhealthy.of(len(nodes))


def check_guards(decision, config):
    policy, limits = config.policy, config.limits
    step, node, now = decision.step, decision.step.node, decision.at
    out_of_service = [
        each for each in decision.known if each.unschedulable or each.uid not in decision.refused
    ]
    records = {other.uid: other.record for other in out_of_service if own_record(other)}
    admits = step.action in (Action.CORDON, Action.SCHEDULE) and not own_record(node)
    if admits:
        taken_out = records.keys() | {asked.node.uid for asked in decision.asked if asked.record}
        assert has_room(node, decision.known, taken_out, limits), decision
    if admits or step.action in (Action.CORDON, Action.START):
        assert not any([decision.cluster_state.pause, node.is_switched_on(HOLD_ANNOTATION), node.leaving])
        assert now >= node.created + policy.min_node_age, decision
        assert not too_many_offend(decision.known, config, now), decision
    if step.action is Action.START:
        check_start(decision, records, config)
    if step.action is Action.UNCORDON:
        assert not any([policy.skip_uncordon, node.leaving]), decision
        for rule in node.record.conditions:
            assert now >= node.condition(rule.type).since + policy.heal_delay, decision


def check_start(decision, records, config):
    policy, limits = config.policy, config.limits
    node, now = decision.step.node, decision.at
    if not is_urgent(node, policy, now):
        assert now >= node.record.cordoned_at + policy.drain_delay, decision
        assert not policy.drain_windows or any(each.contains(now) for each in policy.drain_windows), decision
    if not node.record.started_at:
        started = {uid for uid, record in records.items() if record.started_at}
        assert has_room(node, decision.known, started, limits), decision
    if policy.pods.blocking_pod_selector:
        assert decision.cluster_state.blocking_pods is not None, decision
        assert node.name not in decision.cluster_state.blocking_pods, decision
    if limits.max_pending_pods is not None:
        assert decision.cluster_state.pending_pods == 0, decision
    if limits.max_concurrent_drains is not None:
        running = {
            uid for uid, record in records.items() if record.phase is Phase.DRAINING
        } - decision.refused
        running |= {asked.node.uid for asked in decision.asked if asked.action is Action.START}
        assert len(running & records.keys()) < limits.max_concurrent_drains, decision


def check_lasting_hold(node, wait, world):
    """A node that still waits when all is at rest has the reason that it gives."""
    nodes, policy = list(world.nodes.values()), world.policy
    if wait.reason is WaitReason.SKIP_UNCORDON:
        assert policy.skip_uncordon, wait
        assert not world.offends(node), wait
    elif wait.reason is WaitReason.MAX_UNHEALTHY:
        assert too_many_offend(nodes, world.config, world.now), wait
    else:
        assert not has_room(
            node, nodes, {other.uid for other in nodes if own_record(other)}, world.config.limits
        ), wait
