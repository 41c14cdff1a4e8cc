from dataclasses import replace
from datetime import timedelta

import pytest
from msgspec import structs

from draino_py.core.drain.attempts import Answer, Result
from draino_py.core.drain.decisions import SYSTEM_CRITICAL_PRIORITY, Drain
from draino_py.core.drain.options import DrainOptions
from draino_py.core.drain.report import summary
from draino_py.core.objects.outcome import Blocker, Outcome, Progress
from draino_py.core.policy.settings import PodPolicy
from draino_py.core.values.selectors import parse_selector
from tests.core.builders import NOW, at, budget, controller, pod

DEADLINE = 510
A, B = pod("a"), pod("b")
DAEMON = pod("daemon", controller=controller("DaemonSet"))
EVICTED, BLOCKED = Answer(Result.EVICTED), Answer(Result.BUDGET, "needs 2")


@pytest.fixture
def drain():
    return Drain(PodPolicy(), DrainOptions(NOW))


def words(outcome):
    return summary(outcome, PodPolicy())


def test_pods_go_at_once_are_asked_once_and_are_waited_for(drain):
    assert drain.decide([A, B], [], NOW).evict == [A, B]
    assert drain.decide([A, B], [], NOW).evict == []
    drain.answered(A, EVICTED, NOW)
    drain.answered(B, EVICTED, NOW)
    waiting = drain.decide([B], [], at(60))
    assert (waiting.evict, waiting.outcome, waiting.wake_at) == ([], None, at(DEADLINE))
    assert drain.decide([], [], at(61)).outcome == Outcome(True, evicted=2, seconds=61)


def test_an_evicted_pod_that_has_ended_is_waited_for_until_it_is_gone(drain):
    drain.decide([A], [], NOW)
    drain.answered(A, EVICTED, NOW)
    assert drain.decide([structs.replace(A, finished=True, deletion_due=at(30))], [], at(1)).outcome is None
    assert drain.decide([], [], at(2)).outcome.succeeded


def test_a_budgets_unready_pods_are_listed_only_once_it_has_stayed_closed(drain):
    short = budget(current_healthy=1, desired_healthy=1, expected_pods=2)
    drain.decide([A], [short], NOW)
    drain.answered(A, BLOCKED, NOW)
    moves = drain.decide([A], [short], NOW)
    assert (moves.examine, moves.wake_at) == ([], at(2))
    assert drain.decide([A], [short], at(2)).examine == [short]


def test_success_waits_for_an_answer_that_the_watch_overtook(drain):
    drain.decide([A], [], NOW)
    assert drain.decide([], [], NOW).outcome is None
    drain.answered(A, EVICTED, NOW)
    assert drain.decide([], [], NOW).outcome == Outcome(True, evicted=1, seconds=0)


@pytest.mark.parametrize("result", [Result.GONE, Result.NAMESPACE_TERMINATING])
def test_a_pod_that_is_going_anyway_is_neither_asked_again_nor_counted(drain, result):
    drain.decide([A], [], NOW)
    drain.answered(A, Answer(result), NOW)
    assert drain.decide([A], [], at(100)).evict == []
    assert drain.decide([], [], at(100)).outcome == Outcome(True, evicted=0, seconds=100)


@pytest.mark.parametrize(
    ("answer", "waits"),
    [
        (Answer(Result.ERROR), [1, 2, 4, 8, 15, 15]),
        (Answer(Result.REFUSED), [1, 2, 4, 8, 15, 15]),
        (Answer(Result.OVERLAPPING_BUDGETS), [1, 2, 4]),
        (Answer(Result.THROTTLED, retry_after=timedelta(seconds=5)), [5, 5, 5, 8]),
        (BLOCKED, [15, 15]),
    ],
)
def test_retries(drain, answer, waits):
    clock = 0
    for wait in waits:
        assert drain.decide([A], [], at(clock)).evict == [A]
        drain.answered(A, answer, at(clock))
        clock += wait
        early = drain.decide([A], [], at(clock - 0.1))
        assert (early.evict, early.wake_at) == ([], at(clock))


@pytest.mark.parametrize(
    ("first", "then", "retried"),
    [
        pytest.param(budget(0), budget(1, "2"), True, id="it opens"),
        pytest.param(budget(0), budget(0, "2"), False, id="it changes and stays shut"),
        pytest.param(budget(1), budget(1), False, id="our view of it lags"),
    ],
)
def test_a_blocked_pod_is_retried_as_soon_as_its_budget_opens(drain, first, then, retried):
    drain.decide([A], [first], NOW)
    drain.answered(A, BLOCKED, NOW)
    assert drain.decide([A], [then], at(1)).evict == ([A] if retried else [])


def test_pods_under_one_budget_are_asked_in_turn_and_the_untried_first(drain):
    elsewhere = pod("c", namespace="other")
    assert drain.decide([A, B, elsewhere], [budget()], NOW).evict == [elsewhere, A]
    assert drain.decide([A, B], [budget()], NOW).evict == []
    drain.answered(A, BLOCKED, NOW)
    assert drain.decide([A, B], [budget(1, "2")], NOW).evict == [B]


@pytest.mark.parametrize(
    ("stuck", "budgets", "answer", "why"),
    [
        (A, [], None, "its eviction has no answer yet"),
        (A, [], EVICTED, "still terminating"),
        (pod("a", finalizers=("x/y",)), [], EVICTED, "terminating, and held by the finalizer x/y"),
        (A, [], Answer(Result.REFUSED, "not today"), "its eviction was refused: not today"),
        (A, [budget()], BLOCKED, "blocked by the disruption budget ns/budget: needs 2"),
        (pod("a", ready=False), [budget()], BLOCKED, "unhealthyPodEvictionPolicy"),
        (A, [budget(name="x"), budget(name="y")], Answer(Result.OVERLAPPING_BUDGETS), "(ns/x, ns/y)"),
    ],
)
def test_at_the_deadline_it_fails_and_says_why(drain, stuck, budgets, answer, why):
    drain.decide([stuck], budgets, NOW)
    if answer:
        drain.answered(stuck, answer, at(DEADLINE - 0.5))
    assert drain.decide([stuck], budgets, at(DEADLINE - 0.1)).outcome is None
    outcome = drain.decide([stuck], budgets, at(DEADLINE)).outcome
    assert not outcome.succeeded
    assert words(outcome).startswith("1 pod still there after 8m30s: ns/a: ")
    assert why in words(outcome)


def test_with_no_time_at_all_each_pod_is_still_asked():
    drain = Drain(PodPolicy(max_grace_period=timedelta(), eviction_headroom=timedelta()))
    assert drain.decide([A], [], NOW).evict == [A]


def test_after_a_break_lost_requests_are_made_again_with_the_full_time(drain):
    drain.decide([A], [], NOW)
    drain.resume()
    moves = drain.decide([A], [], at(1000))
    assert (moves.evict, moves.wake_at) == ([A], at(1000 + DEADLINE))


def test_each_wave_waits_for_the_one_before_and_has_its_own_deadline():
    drain = Drain(PodPolicy(evict_daemonset_pods=True), DrainOptions(own_pod="ns/self"))
    pods = [pod("self"), DAEMON, pod("critical", priority=SYSTEM_CRITICAL_PRIORITY), A]
    for clock in (0, 500, 1000, 1500):
        moves = drain.decide(pods, [], at(clock))
        assert (moves.evict, moves.wake_at) == ([pods[-1]], at(clock + DEADLINE))
        drain.answered(pods[-1], EVICTED, at(clock))
        assert drain.decide(pods, [], at(clock)).evict == []
        pods.pop()


@pytest.mark.parametrize(("grace", "asked"), [(30, False), (3600, True)])
def test_a_terminating_pod_is_evicted_only_to_shorten_its_grace(drain, grace, asked):
    going = pod(grace_seconds=grace, deletion_due=at(grace), deletion_grace_seconds=grace)
    assert drain.decide([going], [], NOW).evict == ([going] if asked else [])


def test_a_pod_that_comes_back_is_left_and_a_stranger_is_evicted(drain):
    drain.decide([A], [], NOW)
    drain.answered(A, EVICTED, NOW)
    again = pod("a", uid="again", tolerates_cordon=True)
    assert drain.decide([again, B], [], at(1)).evict == [B]
    drain.answered(B, EVICTED, at(1))
    assert "ns/a: came back" in words(drain.decide([again], [], at(2)).outcome)


@pytest.mark.parametrize(
    ("created", "tolerates", "asked"), [(1, True, False), (-1, True, True), (1, False, True)]
)
def test_a_resumed_drain_recognises_a_pod_that_came_back(created, tolerates, asked):
    found = pod(created=at(created), tolerates_cordon=tolerates)
    assert Drain(PodPolicy(), DrainOptions(NOW, resumed=Progress(NOW))).decide([found], [], at(5)).evict == (
        [found] if asked else []
    )


@pytest.mark.parametrize("exists", [True, False])
def test_a_controller_is_looked_up_once_while_other_pods_go(drain, exists):
    twin = pod("twin", controller=DAEMON.controller)
    moves = drain.decide([DAEMON, twin, A], [], NOW)
    assert (moves.look_up, moves.evict) == ([DAEMON.controller], [A])
    drain.answered(A, EVICTED, NOW)
    drain.looked_up(DAEMON.controller, exists, NOW)
    assert drain.decide([DAEMON, twin], [], NOW).evict == ([] if exists else [DAEMON, twin])


def test_a_controller_that_cannot_be_read_is_retried_and_its_pod_is_never_evicted(drain):
    drain.decide([DAEMON], [], NOW)
    drain.looked_up(DAEMON.controller, Answer(Result.ERROR, "HTTP 503"), NOW)
    moves = drain.decide([DAEMON], [], at(1))
    assert (moves.look_up, moves.evict) == ([DAEMON.controller], [])
    outcome = drain.decide([DAEMON], [], at(DEADLINE)).outcome
    assert "its DaemonSet could not be read: HTTP 503" in words(outcome)


@pytest.mark.parametrize(
    ("details", "evictions"),
    [
        pytest.param({"tolerates_cordon": True, "pinned": False}, 1, id="it tolerates the cordon"),
        pytest.param({"controller": None}, 1, id="it has no owner"),
        pytest.param({}, 3, id="its owner names the node"),
        pytest.param({"pinned": False}, 9, id="the scheduler has not seen the cordon"),
    ],
)
def test_how_often_a_pod_that_keeps_coming_is_evicted(details, evictions):
    drain = Drain(PodPolicy(evict_unreplicated_pods=True), DrainOptions(NOW))
    for number in range(9):
        moves = drain.decide([pod(f"a{number}", **{"controller": A.controller} | details)], [], at(number))
        for each in moves.evict:
            drain.answered(each, EVICTED, at(number))

    assert drain.outcome(NOW).evicted == evictions


LIFTED = replace(budget(), selector=parse_selector("other"))


@pytest.mark.parametrize(
    ("first", "answer", "then", "changed"),
    [
        pytest.param([budget()], BLOCKED, [], A, id="deleted"),
        pytest.param([budget()], BLOCKED, [budget(uid="new")], A, id="replaced"),
        pytest.param([budget()], BLOCKED, [LIFTED], A, id="it selects other pods"),
        pytest.param([budget()], BLOCKED, [budget(generation=2)], A, id="edited"),
        pytest.param(
            [budget(), budget(name="b")], Answer(Result.OVERLAPPING_BUDGETS), [budget()], A, id="one is left"
        ),
        pytest.param(
            [budget(evicts_unready_pods=True)],
            BLOCKED,
            [budget(evicts_unready_pods=True)],
            pod("a", ready=False),
            id="the pod is no longer ready",
        ),
    ],
)
def test_a_refusal_is_forgotten_when_its_grounds_change(drain, first, answer, then, changed):
    drain.decide([A], first, NOW)
    drain.answered(A, answer, NOW)

    assert drain.decide([A], first, at(0.1)).evict == []
    assert drain.decide([changed], then, at(0.2)).evict == [changed]


@pytest.mark.parametrize(("expected_pods", "patience"), [(1, 2), (2, 20)])
def test_a_stalled_wave_lets_the_critical_pods_go_but_no_daemon(expected_pods, patience):
    drain = Drain(PodPolicy(evict_daemonset_pods=True), DrainOptions(NOW))
    storage, critical = pod("a", labels={"a": ""}), pod("critical", priority=SYSTEM_CRITICAL_PRIORITY)
    shut = [replace(budget(expected_pods=expected_pods, desired_healthy=1), selector=parse_selector("a"))]
    pods = [storage, critical, structs.replace(DAEMON, priority=SYSTEM_CRITICAL_PRIORITY)]
    drain.decide(pods, shut, NOW)
    drain.answered(storage, BLOCKED, NOW)

    assert drain.decide(pods, shut, NOW).evict == []
    assert critical not in drain.decide(pods, shut, at(patience - 0.1)).evict
    assert drain.decide(pods, shut, at(patience)).evict == [critical]
    assert drain.progress().deadline == at(patience + DEADLINE)


@pytest.mark.parametrize("answer", [EVICTED, Answer(Result.REFUSED), Answer(Result.ERROR)])
def test_a_finished_pod_is_asked_once_and_holds_nothing(drain, answer):
    done, critical = (
        pod("done", finished=True, finalizers=("x",)),
        pod("c", priority=SYSTEM_CRITICAL_PRIORITY),
    )

    assert drain.decide([done, critical], [], NOW).evict == [critical, done]
    drain.answered(done, answer, NOW)
    drain.answered(critical, EVICTED, NOW)
    outcome = drain.decide([done], [], at(1)).outcome
    assert (outcome.succeeded, outcome.pods_left) == (True, 0)


def test_a_pod_that_arrives_late_gets_its_own_time_but_not_for_ever(drain):
    deadlines = []
    for clock in (0, 500, 1000):
        drain.decide([pod(f"at-{clock}")], [], at(clock))
        deadlines.append(drain.progress().deadline)

    assert deadlines == [at(DEADLINE), at(500 + DEADLINE), at(2 * DEADLINE)]


def test_a_successor_counts_the_whole_drain(drain):
    third = pod("c")
    drain.decide([A, B, third], [], NOW)
    drain.answered(A, EVICTED, NOW)
    successor = Drain(PodPolicy(), DrainOptions(NOW, resumed=drain.progress()))

    assert successor.decide([third], [], at(20)).evict == [third]
    successor.answered(third, EVICTED, at(20))
    assert successor.decide([], [], at(30)).outcome == Outcome(True, evicted=3, seconds=30)


def test_progress_names_what_each_pod_waits_for(drain):
    pods = [A, pod("b", finalizers=("x/y",)), pod("c"), pod("d")]
    drain.decide(pods, [], NOW)
    answers = [
        EVICTED,
        EVICTED,
        Answer(Result.REFUSED, webhook="hook"),
        Answer(Result.REFUSED, permission="may"),
    ]
    for each, answer in zip(pods, answers, strict=True):
        drain.answered(each, answer, NOW)

    assert [(each.pod, each.kind, each.name) for each in drain.progress().obstacles] == [
        ("ns/b", Blocker.FINALIZER, "x/y"),
        ("ns/c", Blocker.WEBHOOK, "hook"),
        ("ns/d", Blocker.PERMISSION, "may"),
        ("ns/a", Blocker.TERMINATING, ""),
    ]
