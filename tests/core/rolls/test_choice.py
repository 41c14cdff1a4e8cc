"""The order and the pace of a roll, over estates whose drains, reboots and pods take time."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from random import Random

import pytest

from draino_py.core.drain.loads import Load
from draino_py.core.lifecycle.writes import Action
from draino_py.core.objects.outcome import Blocker, Obstacle, Outcome
from draino_py.core.objects.pod import Budget
from draino_py.core.policy.amounts import Amount
from draino_py.core.policy.settings import Limits
from draino_py.core.rolls.lookahead import in_turn
from tests.core.builders import BROKEN, config
from tests.simulator import effects
from tests.simulator.world import World


class Estate:
    """`loads` gives each node's pods and its budgets. A pod under a budget cannot move to another node."""

    def __init__(self, loads, rooms=(), reboot=60, **settings):
        self.world = world = World(config(BROKEN, limits=Limits(Amount("100")), **settings))
        self.loads = {
            name: Load(pods, dict.fromkeys(names, 1), frozenset(names))
            for name, (pods, names) in loads.items()
        }
        self.rooms, self.reboot, self.reboots = dict(rooms), reboot, {}
        self.order, self.started_at, self.most_out, self.ends = [], {}, 0, []
        world.pods.load, world.pods.budgets = lambda name: self.loads.get(name, Load()), self.budgets
        world.watchers = [self]
        for name in (*loads, "spare"):
            world.create(name)
        world.pass_time(5)

    def down(self):
        nodes = (each for each in self.world.nodes.values() if each.uid not in self.world.occupied)
        return Counter(budget for each in nodes for budget in self.loads[each.name].budgets)

    def budgets(self):
        sizes, down = Counter(name for each in self.loads.values() for name in each.budgets), self.down()
        rooms = {name: self.rooms.get(name, 1) for name in sizes}
        return {
            name: Budget("", name, "", None, max(rooms[name] - down[name], 0), size, size - rooms[name])
            for name, size in sizes.items()
        }

    def on_landed(self, landed):
        world, name = self.world, landed.after.name
        if landed.action is Action.CORDON:
            self.order.append(name)
            self.most_out = max(self.most_out, sum(each.unschedulable for each in world.nodes.values()))
        if landed.action is Action.START:
            self.started_at[name] = world.now
        if landed.action is Action.FINISH:
            world.later(self.reboots.get(name, self.reboot), lambda: effects.reboot(world, name))

    def apply(self, **spec):
        spec = {"nodeSelector": {}, "nodeNames": list(self.loads), "until": "Rebooted", **spec}
        self.began = self.world.now
        self.world.rolls.apply("roll", spec)

    def roll(self, **spec):
        """Returns the seconds that it took."""
        self.apply(**spec)
        world = self.world
        for _ in range(2000):
            world.settle(timedelta(milliseconds=1))
            assert all(count <= max(self.rooms.get(name, 1), 1) for name, count in self.down().items())
            if world.rolls.state_of("roll")[0] == "Complete":
                return round((world.now - self.began).total_seconds())
            status = world.rolls.resources["roll"].status
            self.ends.append((status.done, status.expected_end))
            world.pass_time((world.next_event() - world.now).total_seconds())
        raise AssertionError(f"the roll never ends: {world.rolls.waits_for('roll')}")


def plain(count):
    return {f"node-{at:02}": (1, ()) for at in range(count)}


def test_the_buffer_applies_to_a_roll_only_if_the_user_has_set_it():
    default = {"drain_buffer": timedelta(minutes=10)}
    assert Estate(plain(6), **default).roll(maxUnavailable=3) == 120
    assert Estate(plain(6), **default, chosen=frozenset(["drain_buffer"])).roll(maxUnavailable=3) == 3060


def test_a_rolls_drain_does_not_count_for_a_faults_buffer():
    estate = Estate(plain(2), drain_buffer=timedelta(minutes=10))
    estate.apply()
    estate.world.settle(timedelta(seconds=1))
    estate.world.set_condition("spare", BROKEN, "True")
    estate.world.run()
    assert list(estate.started_at) == ["node-00", "spare"]


def test_the_longest_chain_goes_first_then_the_emptiest_and_a_closed_budget_last():
    loads = {"a": (1, ["shut"]), "b": (9, ()), "c": (0, ()), "x": (5, ["store"]), "y": (5, ["store"])}
    estate = Estate(loads, {"shut": 0})
    estate.roll()
    assert estate.order == ["x", "y", "c", "b", "a"]


def test_a_canary_is_not_an_empty_node():
    estate = Estate({"a": (0, ()), "b": (3, ()), "c": (1, ())})
    estate.roll(stages=[{"name": "canary", "count": 1}])
    assert estate.order == ["b", "a", "c"]


def test_three_stores_and_their_web_nodes_keep_every_slot_busy():
    stores = {f"store-{each}-{at}": (1, [each]) for each in "abc" for at in range(3)}
    assert Estate(plain(15) | stores).roll(maxUnavailable=4) == 24 * 60 / 4


def test_delays_run_side_by_side_and_the_drains_then_take_turns():
    estate = Estate({name: (1, ["store"]) for name in "abc"}, drain_delay=timedelta(hours=1))
    assert estate.roll(maxUnavailable=3) == 3600 + 3 * 60


def test_a_budget_of_two_is_not_overbooked():
    estate = Estate({name: (1, ["store"]) for name in "abcde"}, {"store": 2})
    estate.reboots = {"a": 10}
    estate.roll(maxUnavailable=4)
    assert estate.most_out == 2


def test_no_drain_starts_while_its_budgets_are_unknown():
    estate = Estate({name: (1, ["store"]) for name in "abc"}, drain_delay=timedelta(minutes=1))
    estate.apply(maxUnavailable=3)
    estate.world.run()
    estate.world.pods.budgets = lambda: None
    estate.world.settle(timedelta(minutes=2))
    assert (estate.order, estate.started_at) == (["a", "b", "c"], {})


def drawn(seed):
    dice = Random(seed)
    rooms = {f"b{at}": dice.choice([0, 1, 1, 1, 2, 3]) for at in range(dice.randint(1, 5))}
    return {
        f"node-{at:02}": (dice.randrange(9), [each for each in rooms if dice.random() < 0.25])
        for at in range(dice.randint(4, 14))
    }, rooms


@pytest.mark.parametrize("seed", range(12))
def test_choosing_starves_no_node_and_passes_no_limit(seed):
    estate, slots = Estate(*drawn(seed)), 1 + seed % 4
    estate.roll(maxUnavailable=slots)
    assert sorted(estate.order) == sorted(estate.loads)
    assert estate.most_out <= slots


@pytest.mark.parametrize("seed", range(6))
def test_the_planned_order_is_the_one_that_is_used(seed):
    estate = Estate(*drawn(seed))
    estate.apply(paused=True)
    estate.world.run()
    planned = [each.node for each in in_turn(estate.world.roll_plan.usages["roll"])]
    estate.roll()
    assert estate.order == planned


@pytest.mark.parametrize(("reboot", "a_day"), [(1500, 2), (5000, 1)])
def test_only_a_windows_first_turn_starts_if_it_cannot_end_inside_it(reboot, a_day):
    estate = Estate(plain(4), reboot=reboot)
    estate.roll(windows=["01:00-02:00"])
    assert set(Counter(each.date() for each in estate.started_at.values()).values()) == {a_day}


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"maxUnavailable": 4},
        {"maxUnavailable": 2, "windows": ["01:00-01:10"]},
        {
            "maxUnavailable": 3,
            "stages": [{"name": "first", "count": 5}, {"name": "next", "count": 1, "soak": "1h"}],
        },
    ],
)
def test_the_expected_end_is_near_the_real_one_once_a_fifth_is_done(spec):
    estate = Estate(plain(25), reboot=110)
    seconds = estate.roll(**spec)
    assert estate.ends[0] == (0, None)
    errors = [abs(end - estate.world.now).total_seconds() for done, end in estate.ends if done >= 5]
    assert max(errors) <= 0.2 * seconds


def test_the_expected_end_allows_for_a_long_chain():
    estate = Estate(plain(15) | {f"store-{at:02}": (1, ["store"]) for at in range(12)})
    seconds = estate.roll(maxUnavailable=4)
    errors = [abs(end - estate.world.now).total_seconds() for done, end in estate.ends if done >= 6]
    assert max(errors) <= 0.2 * seconds


def test_the_expected_end_is_in_the_next_window_once_no_more_turns_fit_this_one():
    estate = Estate(plain(3), reboot=1500)
    estate.roll(windows=["01:00-02:00"])
    assert {end.date() for done, end in estate.ends if done == 2} == {estate.world.now.date()}


def stuck_on(budget):
    return Outcome(False, 1, 30, 1, stuck=(Obstacle("ns/pod", Blocker.BUDGET, "it is closed", budget),))


@pytest.mark.parametrize(("theirs", "gives_way"), [("x", True), ("z", False)])
def test_a_turn_gives_way_to_a_fault_that_needs_the_budget_that_it_has_used(theirs, gives_way):
    estate = Estate({"a": (2, ["x", "y"]), "b": (0, ())})
    world = estate.world
    estate.apply(nodeNames=["a"])
    world.set_condition("spare", BROKEN, "True")
    world.run()
    so_far = {"a": stuck_on("y"), "spare": stuck_on(theirs)}
    world.cluster_state = replace(world.cluster_state, drain_so_far=so_far.get)
    for seconds, has_ended in ((29, False), (2, gives_way)):
        world.pass_time(seconds)
        world.run()
        whys = [each.request.write.why for each in world.writes if each.action is Action.UNCORDON]
        assert ["gives way to spare" in each for each in whys] == [True] * has_ended
    assert world.nodes["spare"].record.phase == "draining"


@pytest.mark.parametrize(("unscheduled", "uncordoned"), [("ns/store-0", ["b"]), ("", [])])
@pytest.mark.parametrize("is_the_first_drained", [False, True])
def test_a_turn_gives_way_before_it_evicts_a_last_replica_whose_fellow_may_need_another_turns_node(
    is_the_first_drained, unscheduled, uncordoned
):
    estate = Estate(dict.fromkeys("ab", (2, ())))
    stuck = Outcome(False, 0, 30, 1, stuck=(Obstacle("ns/pod", Blocker.LAST_REPLICA, "", unscheduled),))
    world = estate.world
    world.cluster_state = replace(world.cluster_state, drain_so_far=lambda node: stuck)
    estate.apply(maxUnavailable=2)
    world.run()
    if is_the_first_drained:
        world.end_drain(world.nodes["a"], world.nodes["a"].record, True)
    for seconds, expected in ((250, []), (10, uncordoned)):
        world.pass_time(seconds)
        world.run()
        assert [each.after.name for each in world.writes if each.action is Action.UNCORDON] == expected


def test_of_two_turns_that_block_each_other_the_later_gives_way():
    estate = Estate({name: (2, ["x", "y"]) for name in "ab"}, {"x": 2, "y": 2})
    world, so_far = estate.world, {"a": stuck_on("x"), "b": stuck_on("y")}
    world.cluster_state = replace(world.cluster_state, drain_so_far=so_far.get)
    estate.apply(maxUnavailable=2)
    world.run()
    world.pass_time(31)
    world.run()
    assert [each.after.name for each in world.writes if each.action is Action.UNCORDON] == ["b"]
