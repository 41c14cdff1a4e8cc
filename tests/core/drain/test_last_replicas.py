"""Planned work leaves a workload one ready replica, for a bounded time."""

from dataclasses import replace

import pytest

from draino_py.core.drain.attempts import Answer, Result
from draino_py.core.drain.decisions import Drain
from draino_py.core.drain.last_replicas import Going, Replicas
from draino_py.core.drain.moves import Surge
from draino_py.core.drain.options import DrainOptions
from draino_py.core.drain.surge import Deployment
from draino_py.core.objects.outcome import Blocker
from draino_py.core.policy.settings import PodPolicy
from tests.core.builders import NOW, at, budget, controller, pod

DEADLINE = 510
WEB = controller()
A, B = pod("a", controller=WEB), pod("b", controller=WEB)
EVICTED = Answer(Result.EVICTED)


def planned(going=None, **rules):
    drain = Drain(PodPolicy(**rules), DrainOptions(NOW), going)
    drain.keeps_a_replica = True
    return drain


def decide(drain, pods, ready, wanted, seconds=0, budgets=()):
    """Answers the drain's question about the replicas, if it has one."""
    if not (moves := drain.decide(pods, budgets, at(seconds))).count:
        return moves
    assert moves.evict == []
    drain.counted({WEB: Replicas(frozenset(each.uid for each in ready), wanted)}, at(seconds))
    return drain.decide(pods, budgets, at(seconds))


def test_of_two_replicas_on_one_node_the_second_waits_for_the_firsts_replacement():
    drain = planned()
    assert decide(drain, [A, B], [A, B], 2).evict == [A]
    drain.answered(A, EVICTED, NOW)
    assert decide(drain, [B], [A, B], 2, seconds=1).evict == [], "the listing is behind"
    assert decide(drain, [B], [B], 2, seconds=2).evict == []
    assert [each.kind for each in drain.progress().obstacles] == [Blocker.LAST_REPLICA]
    assert drain.progress().deadline is None
    assert decide(drain, [B], [B, pod("new")], 2, seconds=3).evict == [B]


def test_two_drains_do_not_each_rely_on_the_others_replica():
    going = Going()
    first, second = planned(going), planned(going)
    assert decide(first, [A], [A, B], 2).evict == [A]
    assert decide(second, [B], [A, B], 2).evict == []
    first.answered(A, Answer(Result.REFUSED), NOW)
    assert decide(second, [B], [A, B], 2, seconds=1).evict == [B]


def test_the_wait_is_bounded_and_the_pod_then_has_its_whole_time():
    drain = planned()
    for seconds in (0, DEADLINE - 1):
        moves = decide(drain, [A], [A], 2, seconds)
        assert (moves.evict, moves.outcome) == ([], None)
    assert decide(drain, [A], [A], 2, DEADLINE).evict == [A]
    drain.answered(A, EVICTED, at(DEADLINE))
    assert drain.decide([A], [], at(2 * DEADLINE - 2)).outcome is None
    assert drain.decide([], [], at(2 * DEADLINE - 1)).outcome.unreplaced == ("ns/a",)


def test_a_long_wait_lists_ever_less_often():
    drain, seconds, listings = planned(), 0, 0
    while not (moves := decide(drain, [A], [A], 2, seconds)).evict:
        seconds, listings = (moves.wake_at - NOW).total_seconds(), listings + 1
    assert listings < 150


def test_a_controller_that_cannot_be_read_has_time_to_make_its_replacement():
    drain = planned()
    assert decide(drain, [A, B], [A, B], 2).evict == [A]
    drain.answered(A, EVICTED, NOW)
    assert decide(drain, [B], [B], 1, seconds=2).evict == []
    assert decide(drain, [B], [B], 1, seconds=25).evict == [B]


def test_a_stream_of_new_pods_cannot_keep_a_drain_going():
    drain, shut = planned(), [budget(desired_healthy=1)]
    assert decide(drain, [A], [A, B], 2, budgets=shut).evict == [A]
    drain.answered(A, Answer(Result.BUDGET), NOW)
    outcomes = (drain.decide([A, pod(f"new-{n}")], shut, at(300 * n)).outcome for n in range(1, 4))
    assert any(outcomes)


@pytest.mark.parametrize(
    "details", [{"ready": False}, {"controller": replace(controller("Job"), group="batch")}]
)
def test_a_pod_that_serves_nothing_waits_for_nothing(details):
    idle = pod("idle", **details)
    assert planned().decide([idle], [], NOW).evict == [idle]


def test_a_pod_that_its_budget_keeps_refusing_costs_no_more_listings():
    drain, shut = planned(), [budget(desired_healthy=1)]
    assert decide(drain, [A], [A, B], 2, budgets=shut).evict == [A]
    drain.answered(A, Answer(Result.BUDGET), NOW)
    moves = drain.decide([A], shut, at(60))
    assert (moves.count, moves.evict) == ([], [A])


def test_a_lone_replica_goes_at_once():
    assert decide(planned(), [A], [A], 1).evict == [A]


@pytest.mark.parametrize(("strategy", "is_evicted"), [("RollingUpdate", False), ("Recreate", True)])
def test_a_lone_replica_without_a_budget_is_surged_if_it_can_be(strategy, is_evicted):
    drain, deployment = planned(surge_deployments=True), Deployment("ns", "web", strategy=strategy)
    moves = decide(drain, [A], [A], 1)
    assert (moves.evict, moves.surge) == ([], [Surge(A, WEB)])
    [surge] = moves.surge
    if drain.should_surge(surge, deployment, NOW):
        drain.surged(surge, deployment)
    assert decide(drain, [A], [A], 1, seconds=1).evict == [A] * is_evicted
