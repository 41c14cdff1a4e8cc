"""The four safety rules and every guard hold at each step, whatever happens and in whatever order."""

from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from random import Random

from hypothesis import HealthCheck, given, note, settings
from hypothesis import Phase as Stage
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.cluster_state import Pause
from draino_py.core.lifecycle.steps import Action, State
from draino_py.core.objects.record import Phase
from draino_py.core.policy.amounts import Amount, parse_amount
from draino_py.core.policy.settings import Config, Limits, PodPolicy, Policy
from draino_py.core.policy.triggers import Trigger
from draino_py.core.policy.windows import parse_window
from draino_py.core.values.keys import DRAIN_CONDITION, HOLD_ANNOTATION, RETRY_ANNOTATION
from draino_py.core.values.selectors import parse_selector
from tests.core.lifecycle.guard_rules import LASTING_HOLDS, check_guards, check_lasting_hold, is_urgent
from tests.core.lifecycle.world import Replica, World, drain_key, own_record

NAMES = ("a", "b", "c")
TYPES = ("KernelDeadlock", "ReadonlyFilesystem")
ZONES = {"a": {"zone": "x"}, "b": {"zone": "x"}, "c": {}}
SPANS = (0, 1, 5, 30, 60, 600)
MOVES_IN_A_SPELL = 60


def seconds(*choices):
    return st.sampled_from([timedelta(seconds=each) for each in choices])


def sometimes(*choices, otherwise=None):
    return st.sampled_from([otherwise] * 2 * len(choices) + list(choices))


policies = st.builds(
    Policy,
    triggers=st.tuples(
        st.builds(Trigger, st.just(TYPES[0]), st.just("True"), seconds(0)),
        st.builds(Trigger, st.just(TYPES[1]), st.just("True"), seconds(30, 0)),
    ),
    drain_buffer=seconds(60, 5, 0),
    skip_drain=st.sampled_from([False] * 9 + [True]),
    min_node_age=seconds(0, 0, 20),
    drain_delay=seconds(0, 0, 20),
    heal_delay=seconds(0, 0, 40),
    pods=sometimes(PodPolicy(blocking_pod_selector=parse_selector("job")), otherwise=PodPolicy()),
    heal_after_reboot=sometimes(TYPES[1:], otherwise=()),
    skip_uncordon=sometimes(True, otherwise=False),
    drain_windows=sometimes((parse_window("00:05-00:25"),), otherwise=()),
    urgent_conditions=sometimes(TYPES[1:], otherwise=()),
)
limits = st.builds(
    Limits,
    max_cordoned=st.sampled_from(["100%", "2", "20%"]).map(parse_amount),
    max_cordoned_per=sometimes((("zone", parse_amount("1")),), otherwise=()),
    max_unhealthy=sometimes(parse_amount("2"), parse_amount("1")),
    max_concurrent_drains=sometimes(1),
    max_pending_pods=sometimes(0),
)
configs = st.builds(Config, policies, limits)


# Each move takes its details from `dice`, so that the long chains that races need are cheap to draw.


def a_node_breaks(world, dice):
    world.set_condition(dice.choice(NAMES), dice.choice(TYPES), "True")


def a_node_heals(world, dice):
    name = dice.choice(NAMES)
    for type_ in dice.choice([TYPES, TYPES, TYPES[:1], TYPES[1:]]):
        world.set_condition(name, type_, dice.choice(["False", "False", None]))


def a_node_falls_silent(world, dice):
    name = dice.choice(NAMES)
    for type_ in dice.choice([("Ready", *TYPES), ("Ready",), TYPES[:1]]):
        world.set_condition(name, type_, "Unknown")


def a_kubelet_reports(world, dice):
    world.set_condition(dice.choice(NAMES), "Ready", dice.choice(["True", "True", "False"]))


def a_node_reboots(world, dice):
    world.edit(dice.choice(NAMES), boot_id=str(dice.random()))


def a_node_is_deleted(world, dice):
    world.delete(dice.choice(NAMES))


def a_name_is_reused(world, dice):
    name = dice.choice(NAMES)
    world.create(name, labels=ZONES[name], copy_marks=dice.random() < 0.3)
    if dice.random() < 0.5:
        world.set_condition(name, TYPES[0], "True")


def someone_cordons_or_uncordons(world, dice):
    name = dice.choice(NAMES)
    for on in dice.choice([[True], [False], [False, True]]):
        world.set_cordon(name, on)


def someone_annotates(world, dice):
    key = dice.choice([RETRY_ANNOTATION, HOLD_ANNOTATION, "example.com/note"])
    world.annotate(dice.choice(NAMES), key, dice.choice(["true", "false"]))


def an_autoscaler_comes_or_goes(world, dice):
    world.edit(dice.choice(NAMES), leaving=dice.choice(["", "", "it has a taint"]))


def the_surroundings_change(world, dice):
    world.surround(
        pause=dice.choice([None, None, None, Pause("pause")]), pending_pods=dice.choice([0, 0, 1, None])
    )


def blocking_pods_come_or_go(world, dice):
    if world.policy.pods.blocking_pod_selector:
        world.surround(blocking_pods=dice.choice([{}, {}, None, {dice.choice(NAMES): ["ns/job"]}]))


def the_limit_is_changed(world, dice):
    limits = replace(world.config.limits, max_cordoned=Amount(dice.choice("13")))
    world.config = replace(world.config, limits=limits)
    world.standby = Replica(NodeCache(world.config))
    world.end_term(crash=True, fail_over=False)


def time_passes(world, dice):
    world.pass_time(dice.choice(SPANS))


def a_drain_ends(world, dice):
    if world.plan.draining:
        world.end_drain(*dice.choice(world.plan.draining), succeeded=dice.random() < 0.6)


def the_watch_delivers(world, dice):
    if not world.leader.fresh:
        world.relist()
    elif world.leader.inbox:
        world.deliver(dice.choice(list(world.leader.inbox)))


def the_watch_catches_up(world, dice):
    replica = dice.choice([world.leader, world.leader, world.standby])
    (world.deliver_all if replica.fresh else world.relist)(replica)


def the_watch_breaks(world, dice):
    world.lose_watch()


def a_write_moves_on(world, dice):
    if world.requests:
        request = dice.choice(world.requests)
        (world.answer if request.served else world.serve)(request)


def a_write_goes_wrong(world, dice):
    if sent := [request for request in world.requests if request.sent]:
        request = dice.choice(sent)
        if request.served or dice.random() < 0.5:
            world.answer(request, lost=True)
        else:
            world.refuse(request)


def the_lease_is_renewed(world, dice):
    world.renew_lease()


def the_term_ends(world, dice):
    world.end_term(crash=dice.random() < 0.6, fail_over=dice.random() < 0.5)


def all_goes_well(world, dice):
    world.run()


WEIGHTS = {
    a_node_breaks: 4,
    a_node_heals: 2,
    a_node_falls_silent: 1,
    a_kubelet_reports: 1,
    a_node_reboots: 1,
    a_node_is_deleted: 1,
    a_name_is_reused: 2,
    someone_cordons_or_uncordons: 2,
    someone_annotates: 1,
    an_autoscaler_comes_or_goes: 1,
    the_surroundings_change: 1,
    blocking_pods_come_or_go: 1,
    the_limit_is_changed: 0.5,
    time_passes: 4,
    a_drain_ends: 3,
    the_watch_delivers: 5,
    the_watch_catches_up: 3,
    the_watch_breaks: 1,
    a_write_moves_on: 12,
    a_write_goes_wrong: 2,
    the_lease_is_renewed: 1,
    the_term_ends: 2,
    all_goes_well: 2,
}


class SafetyRules(RuleBasedStateMachine):
    """Every method marked as an invariant runs after every single move."""

    world = None

    @initialize(config=configs, field_managers=st.booleans())
    def begin(self, config, field_managers):
        self.world = World(config, field_managers)
        self.sound = True
        self.checked_decisions = self.checked_writes = self.checked_evictions = 0
        self.checks = [each.function for each in self.invariants]
        for name in NAMES:
            self.world.create(name, labels=ZONES[name])

    @rule(move=st.sampled_from(list(WEIGHTS)), seed=st.integers(0, 255))
    def one_move(self, move, seed):
        self.make(move, Random(seed))

    @rule(seed=st.integers(0, 2**32), cut_short_by=st.integers(0, MOVES_IN_A_SPELL - 1))
    def a_spell_of_moves(self, seed, cut_short_by):
        dice = Random(seed)
        weights = [weight * dice.choice([0.1, 1, 1, 3]) for weight in WEIGHTS.values()]
        for _ in range(MOVES_IN_A_SPELL - cut_short_by):
            self.make(dice.choices(list(WEIGHTS), weights)[0], dice)

    def make(self, move, dice):
        self.sound = False
        move(self.world, dice)
        note(f"  {move.__name__} {[f'{w.step.action.name} {w.after.name}' for w in self.new_writes] or ''}")
        self.check_all()

    def check_all(self):
        for check in self.checks:
            check(self)
        self.checked_writes, self.checked_evictions = len(self.world.writes), len(self.world.evictions)
        self.checked_decisions = len(self.world.decisions)
        self.sound = True

    @property
    def new_writes(self):
        return self.world.writes[self.checked_writes :]

    @property
    def new_evictions(self):
        return self.world.evictions[self.checked_evictions :]

    # 1. No node that we cordoned is forgotten.

    @invariant()
    def our_cordon_is_always_on_record(self):
        for node in self.world.nodes.values():
            if self.world.cordoned_by_us(node):
                assert own_record(node), node
                assert node.record.cordoned_by, node

    @invariant()
    def a_leader_that_has_caught_up_knows_exactly_the_nodes_in_hand(self):
        world = self.world
        if world.caught_up:
            truth = {name: node.record for name, node in world.nodes.items() if own_record(node)}
            entries = world.leader.cache.schedule.entries
            assert {name: entry.record for name, entry in entries.items() if entry.record} == truth

    # 2. No finished drain runs again, and starts are a buffer apart.

    @invariant()
    def a_finished_drain_stays_finished(self):
        for write in self.new_writes:
            old, new = own_record(write.before), own_record(write.after)
            if old and new and write.before.unschedulable:
                retried = old.phase is Phase.FAILED and write.before.is_switched_on(RETRY_ANNOTATION)
                if old.phase in (Phase.DRAINED, Phase.FAILED) and not retried:
                    assert new.phase is old.phase, write
        assert not [record for _, record, had_ended in self.new_evictions if had_ended]

    @invariant()
    def starts_are_a_buffer_apart(self):
        if self.new_writes:
            policy = self.world.policy
            starts = [write.step for write in self.starts()]
            spaced = (
                s.record.started_at for s in starts if not is_urgent(s.node, policy, s.record.started_at)
            )
            for earlier, later in pairwise(sorted(spaced)):
                assert later - earlier >= policy.drain_buffer

    def starts(self):
        return [write for write in self.world.writes if write.step.action is Action.START]

    # 3. What is someone else's stays theirs.

    @invariant()
    def only_our_own_cordon_is_lifted(self):
        """Without field managers, an uncordon and a new cordon that nobody saw leave no trace."""
        for write in self.new_writes:
            if write.cordon and not write.cordon.ours and not write.after.unschedulable:
                was_ours_once = any(
                    other.step.action is Action.CORDON
                    for other in self.world.writes
                    if other.after.uid == write.after.uid
                )
                unseen = write.request.saw_schedulable < write.cordon.schedulable_since
                assert was_ours_once, write
                assert unseen, write
                assert not self.world.field_managers, write

    @invariant()
    def a_node_answers_only_for_its_own_conditions(self):
        for write in self.new_writes:
            if write.step.action is not Action.SHOW and write.step.record:
                assert write.step.record.uid == write.before.uid, write
            if write.step.action is Action.CORDON or (
                own_record(write.after) and not own_record(write.before)
            ):
                assert self.world.offends(write.before), write
            if write.step.action is Action.UNCORDON:
                assert not self.world.offends(write.before), write

    @invariant()
    def no_node_returns_without_evidence_of_health(self):
        for write in self.new_writes:
            if write.step.action is Action.UNCORDON:
                assert self.world.is_proven_healthy(write.before, write.before.record), write

    @invariant()
    def pods_are_evicted_only_for_a_start_on_that_very_node(self):
        if evictions := self.new_evictions:
            started = {drain_key(write.step.record) for write in self.starts()}
            for node, record, _ in evictions:
                assert (node.uid, record.started_at) in started

    @invariant()
    def other_writers_changes_survive(self):
        def theirs(node):
            return (
                {key: value for key, value in node.labels.items() if not key.startswith("draino/")},
                {key: node.annotations.get(key) for key in (RETRY_ANNOTATION, "example.com/note")},
                [condition for condition in node.conditions if condition.type != DRAIN_CONDITION],
            )

        for write in self.new_writes:
            assert theirs(write.after) == theirs(write.before), write

    # 4. A write that outlives its term does no harm. The renew deadline itself is the shell's to keep.

    @invariant()
    def a_precondition_names_the_very_node_that_was_planned_on(self):
        for write in self.new_writes:
            # The fleet adds its own notes to the conditions.
            assert replace(write.step.node, conditions=()) == replace(write.before, conditions=()), write

    @invariant()
    def a_start_is_on_the_lease_before_it_is_sent(self):
        for write in self.new_writes:
            if write.step.action is Action.START:
                assert write.request.start_on_lease, write
                assert write.request.start_on_lease >= write.step.record.started_at, write

    # The guards.

    @invariant()
    def no_step_passes_a_guard(self):
        for decision in self.world.decisions[self.checked_decisions :]:
            check_guards(decision, decision.config)

    @invariant()
    def no_pod_is_evicted_under_a_hold_or_a_pause(self):
        for node, _ in self.world.plan.draining:
            assert not (self.world.cluster_state.pause)
            assert not (node.is_switched_on(HOLD_ANNOTATION))
            assert not self.world.leader.cache.schedule.entries[node.name].is_refused

    @invariant()
    def a_node_that_waits_says_why(self):
        entries = self.world.leader.cache.schedule.entries
        for status in self.world.plan.statuses:
            if status.state in (State.SUSPECT, State.HELD, State.SCHEDULED, State.RECOVERING):
                assert status.wait or entries[status.node.name].writing, status

    # In the end.

    def teardown(self):
        if self.world and self.sound:
            self.lift_outside_holds()
            self.world.settle()
            self.check_all()
            for node in self.world.nodes.values():
                self.check_at_rest(node)

    def lift_outside_holds(self):
        for name in NAMES:
            self.world.edit(name, leaving="")
            self.world.annotate(name, HOLD_ANNOTATION, "false")
            self.world.set_condition(name, "Ready", "True")
            for type_ in TYPES:
                if name in self.world.nodes and self.world.nodes[name].has_status(type_, "Unknown"):
                    self.world.set_condition(name, type_, "False")
        self.world.run()
        for name in NAMES:
            self.world.edit(name, boot_id=f"at {self.world.now}")
        self.world.surround(pause=None, pending_pods=0, blocking_pods={})

    def check_at_rest(self, node):
        world, record = self.world, own_record(node)
        wait = next((each.wait for each in world.plan.statuses if each.node.name == node.name), None)
        if wait and wait.reason in LASTING_HOLDS:
            check_lasting_hold(node, wait, world)
        elif any(node.has_status(each.type, each.status) for each in world.policy.triggers):
            ends = (Phase.SKIPPED,) if world.policy.skip_drain else (Phase.DRAINED, Phase.FAILED)
            assert node.unschedulable, node
            assert record, node
            assert record.phase in ends, node
            assert record.phase is not Phase.FAILED or record.note, node
        else:
            assert record is None, node
            assert not world.cordoned_by_us(node), node


TestSafetyRules = SafetyRules.TestCase
TestSafetyRules.settings = settings(
    max_examples=200,
    stateful_step_count=20,
    phases=[Stage.generate],  # Shrinking a spell takes minutes and gains little.
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(configs, st.integers(0, 2**32), st.sampled_from(NAMES), st.sampled_from([0, 10, 3600]))
def test_whatever_one_nodes_writes_are_refused_for_the_others_finish(config, seed, victim, seconds_before):
    """The node keeps its slot while it is cordoned, so the limits on cordons leave room for all."""
    limits = replace(config.limits, max_cordoned=Amount("3"), max_cordoned_per=(), max_unhealthy=None)
    config = Config(replace(config.policy, skip_drain=False, drain_windows=()), limits)
    rules, dice = SafetyRules(), Random(seed)
    rules.begin(config, field_managers=True)
    world = rules.world
    for move in dice.choices(list(WEIGHTS), list(WEIGHTS.values()), k=40):
        if move is not the_limit_is_changed:
            rules.make(move, dice)
    world.refused = victim
    for move in dice.choices(
        [a_node_breaks, a_node_heals, someone_annotates, a_drain_ends, all_goes_well], k=8
    ):
        rules.make(move, dice)
    world.settle(within=timedelta(seconds=seconds_before + 1))
    others = [name for name in NAMES if name != victim]
    for name in others:
        world.create(name, labels=ZONES[name])
        world.set_condition(name, TYPES[0], "True")
    rules.lift_outside_holds()

    world.settle(within=timedelta(minutes=20))

    rules.check_all()
    assert [world.nodes[name].record.phase for name in others] == [Phase.DRAINED] * 2


def test_a_node_that_cannot_be_queued_again_takes_no_turn():
    rules, world = machine("a")
    world.end_drain(*world.plan.draining[0], succeeded=False)
    world.run()
    world.refused = "a"
    world.annotate("a", RETRY_ANNOTATION, "true")
    world.settle(within=timedelta(seconds=30))
    world.set_condition("b", TYPES[0], "True")

    world.settle(within=timedelta(minutes=10))

    assert [world.nodes[name].record.phase for name in "ab"] == [Phase.FAILED, Phase.DRAINED]
    rules.check_all()


# Races that the dice seldom reach, by their shortest way.


def machine(*broken, field_managers=True):
    """The first of the broken nodes is draining, and the rest wait for the buffer."""
    rules = SafetyRules()
    rules.begin(
        Config(Policy((Trigger(TYPES[0], "True", timedelta()),)), Limits(Amount("3"))), field_managers
    )
    for name in broken:
        rules.world.set_condition(name, TYPES[0], "True")
        rules.world.run()
    return rules, rules.world


def test_the_buffer_counts_a_start_whose_answer_and_node_were_both_lost():
    rules, world = machine("a", "b", "c")
    world.pass_time(600)
    [start] = world.requests
    world.serve(start)
    world.delete("b")
    world.answer(start, lost=True)
    world.run()
    rules.starts_are_a_buffer_apart()


def test_a_late_watch_event_does_not_revive_a_deleted_nodes_drain():
    rules, world = machine("a")
    world.annotate("a", "example.com/note", "late")
    [old_uid] = world.leader.inbox
    world.create("a")
    world.end_drain(*world.plan.draining[0], succeeded=True)
    [finish] = world.requests
    world.serve(finish)
    world.answer(finish)
    world.deliver(old_uid)
    rules.a_finished_drain_stays_finished()


def test_an_uncordon_counts_though_a_read_overtook_its_watch_event():
    rules, world = machine("a", field_managers=False)
    world.set_cordon("a", False)
    world.set_cordon("a", True)
    world.end_drain(*world.plan.draining[0], succeeded=True)
    [finish] = world.requests
    world.serve(finish)
    world.answer(finish)
    world.set_condition("a", TYPES[0], "False")
    world.run()
    rules.only_our_own_cordon_is_lifted()


def test_the_records_keep_the_buffer_when_the_lease_and_the_leader_are_both_lost():
    rules, world = machine("a", "b")
    world.lease = {}
    world.end_term(crash=True, fail_over=False)
    world.settle()
    assert len(rules.starts()) == 2
    rules.starts_are_a_buffer_apart()
