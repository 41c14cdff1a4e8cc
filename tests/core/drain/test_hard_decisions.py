from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from msgspec import structs

from draino_py.core.drain.attempts import Answer, Result
from draino_py.core.drain.decisions import SYSTEM_CRITICAL_PRIORITY, Drain
from draino_py.core.drain.options import DrainOptions, Machine
from draino_py.core.drain.surge import Deployment, surge_obstacle
from draino_py.core.objects.pod import Budget, Controller, Pod
from draino_py.core.policy.settings import PodPolicy
from draino_py.core.values.selectors import Selector, parse_selector

NOW = datetime(2030, 1, 1, tzinfo=UTC)
WEB = Pod("ns", "web", "web", controller=Controller("apps", "ReplicaSet", "ns", "web", "rs"))
OTHER = Pod(
    "ns", "other", "other", labels={"job": ""}, controller=Controller("batch", "Job", "ns", "job", "job")
)
SHUT = Budget("ns", "web", "1", Selector(), expected_pods=1, desired_healthy=1)
DEPLOYMENT = Deployment("ns", "web")


def at(seconds):
    return NOW + timedelta(seconds=seconds)


def refused(budget=SHUT, **policy):
    drain = Drain(PodPolicy(**policy))
    drain.decide([WEB], [budget], NOW)
    drain.answered(WEB, Answer(Result.BUDGET), NOW)
    return drain


@pytest.mark.parametrize(
    ("change", "obstacle"),
    [
        ({}, None),
        ({"max_unavailable": "99%", "max_surge": "1%"}, None),
        ({"max_unavailable": 0, "max_surge": 1}, None),
        ({"max_unavailable": "100%"}, "its maxUnavailable is 100%"),
        ({"max_surge": 0}, "its maxSurge is 0"),
        ({"replicas": 0}, "it has 0 replicas"),
    ],
)
def test_a_surge_must_keep_a_ready_pod(change, obstacle):
    assert surge_obstacle(replace(DEPLOYMENT, **change), WEB) == obstacle


def test_a_replacement_that_could_land_on_the_same_node_is_no_surge():
    assert (
        surge_obstacle(DEPLOYMENT, structs.replace(WEB, tolerates_cordon=True))
        == "its pods tolerate the cordon"
    )


@pytest.mark.parametrize(("expected_pods", "surges"), [(1, True), (2, False)])
def test_a_budget_that_is_shut_only_for_now_is_not_bypassed(expected_pods, surges):
    budget = replace(SHUT, expected_pods=expected_pods)
    drain = refused(budget, surge_deployments=True)
    [surge] = drain.decide([WEB], [budget], NOW).surge
    assert drain.should_surge(surge, DEPLOYMENT, NOW) is surges


def test_an_obstacle_to_a_surge_is_looked_at_again():
    drain = refused(surge_deployments=True)
    [surge] = drain.decide([WEB], [SHUT], NOW).surge
    assert not drain.should_surge(surge, replace(DEPLOYMENT, paused=True), NOW)
    assert drain.decide([WEB], [SHUT], at(1)).surge == []
    assert drain.decide([WEB], [SHUT], at(15)).surge == [surge]


def test_a_surged_pod_is_evicted_only_if_its_budget_is_lifted():
    drain = refused(surge_deployments=True)
    drain.surged(drain.decide([WEB], [SHUT], NOW).surge[0], DEPLOYMENT)
    assert drain.decide([WEB], [SHUT], at(20)).evict == []
    assert drain.decide([WEB], [], at(21)).evict == [WEB]


def test_the_sibling_of_a_pod_that_was_refused_is_no_replacement():
    sibling = structs.replace(WEB, name="sibling", uid="sibling")
    assert refused().decide([WEB, sibling], [SHUT], at(1)).evict == [sibling]


def test_a_pod_that_lands_in_a_later_wave_gets_a_whole_deadline():
    drain, critical = Drain(PodPolicy()), structs.replace(OTHER, priority=SYSTEM_CRITICAL_PRIORITY)
    drain.decide([WEB, critical], [], NOW)
    drain.answered(WEB, Answer(Result.EVICTED), NOW)
    drain.decide([critical], [], at(500))
    late = Pod("ns", "late", "late", finished=True)
    assert drain.decide([late, critical], [], at(515)).evict == [late]
    assert drain.decide([late, critical], [], at(516)).outcome is None


def test_nothing_is_evicted_beside_a_pod_that_must_finish():
    drain = Drain(
        PodPolicy(blocking_pod_selectors=(parse_selector("job"),), max_blocking_time=at(60) - NOW),
        DrainOptions(cordoned_at=NOW),
    )
    waiting = drain.decide([WEB, OTHER], [], NOW)
    assert (waiting.evict, waiting.wake_at) == ([], at(60))
    assert drain.decide([WEB, OTHER], [], at(60)).evict == [WEB, OTHER]


def test_on_an_unreachable_node_a_pod_gets_its_whole_grace_period():
    drain, going = Drain(PodPolicy()), structs.replace(WEB, deletion_due=at(30), deletion_grace_seconds=30)
    drain.machine = Machine.DEAD
    waiting = drain.decide([going], [], at(29))
    assert (waiting.outcome, waiting.wake_at) == (None, at(30))
    assert drain.decide([going], [], at(30)).outcome.succeeded
