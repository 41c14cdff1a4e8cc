"""What a booking promises. That no node is taken out before its time is among the guarantees."""

from datetime import timedelta

from draino_py.core.lifecycle.writes import Action
from draino_py.core.objects.attempts import Kind
from draino_py.core.objects.record import Order, Phase
from draino_py.core.values.keys import DRAIN_AT_ANNOTATION
from draino_py.core.values.times import parse_time

# No turn is shorter before one has been timed.
SHORTEST_TURN = timedelta(minutes=1)


def booked_at(node):
    return parse_time(node.annotations.get(DRAIN_AT_ANNOTATION))


def is_booked_out(node, now):
    """Once a booking has begun, a later time or a typo does not end it."""
    has_begun = node.own_record and node.record.is_booked and not node.record.is_in_service
    is_due = (at := booked_at(node)) and at <= now
    return DRAIN_AT_ANNOTATION in node.annotations and bool(has_begun or is_due)


def is_asked_for(node, now):
    return bool(node.request) or is_booked_out(node, now)


class Bookings:
    def __init__(self, world):
        self.world = world

    def on_planned(self, write):
        world, node, record = self.world, write.node, write.record
        if write.action is Action.UNCORDON:
            assert not is_asked_for(node, world.now), "a node returns while it is booked"
        is_a_step = write.action is Action.REPAIR and record.running.kind is Kind.STEP
        if is_a_step or write.action is Action.HAND_OVER:
            assert not is_booked_out(node, world.now), "a machine goes down during its booking"
        if record and record.is_booked and not (node.own_record and node.record.is_booked):
            assert booked_at(node) <= world.now, "a booking begins before its time"
        is_a_new_turn = write.action is Action.CORDON and record.order is Order.TURN and not node.own_record
        if is_a_new_turn and not any(each.results for each in world.nodes.values()) and not world.deleted:
            self._check_the_slots(node)

    def _check_the_slots(self, node):
        known, soon = self.world.leader.cache.index.nodes.values(), self.world.now + SHORTEST_TURN
        booked = {each.name for each in known if (at := booked_at(each)) and self.world.now < at < soon}
        assert node.name not in booked, "a node gets a turn just before its booking"
        out = {each.name for each in known if each.own_record and each.unschedulable}
        out -= {each.name for each in known if each.own_record and each.record.phase is Phase.SETTLING}
        allowed = self.world.config.limits.max_cordoned.of(len(known))
        assert not booked - out or len(out | booked) < allowed, "a roll takes the slot of a booking"
