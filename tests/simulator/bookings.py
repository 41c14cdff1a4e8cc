"""What a booking promises. That no node is taken out before its time is among the guarantees."""

from datetime import timedelta

from draino_py.core.lifecycle.writes import Action
from draino_py.core.objects.record import Order, Phase
from draino_py.core.values.keys import DRAIN_AT_ANNOTATION
from draino_py.core.values.times import parse_time

# No turn is shorter before one has been timed.
SHORTEST_TURN = timedelta(minutes=1)


def booked_at(node):
    return parse_time(node.annotations.get(DRAIN_AT_ANNOTATION))


def is_asked_for(node, now):
    """A booking with a typo keeps out a node that a person has had taken out."""
    if node.request or DRAIN_AT_ANNOTATION not in node.annotations:
        return bool(node.request)
    if at := booked_at(node):
        return at <= now
    return bool(node.own_record and node.record.order is Order.REQUEST and not node.record.is_in_service)


class Bookings:
    def __init__(self, world):
        self.world = world

    def on_planned(self, write):
        world, node, record = self.world, write.node, write.record
        if write.action is Action.UNCORDON:
            assert not is_asked_for(node, world.now), "a node returns while it is booked"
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
