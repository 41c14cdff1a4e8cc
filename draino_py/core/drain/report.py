"""The words for a drain's progress and its outcome."""

from collections.abc import Iterable
from datetime import timedelta

from draino_py.core.objects.outcome import LeftPod, Obstacle, Outcome
from draino_py.core.policy.settings import PodPolicy
from draino_py.core.text import count, plain, some
from draino_py.core.values.durations import format_duration

# A summary goes into an event and the node's record, which must stay small.
LONGEST_SUMMARY = 3000
UNREPLACED = (
    "Kubernetes will not replace this StatefulSet pod until the node is fenced or deleted; once the machine "
    "is off, run `kubectl taint node {node} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute` "
    "or `kubectl delete node {node}`"
)


def summary(outcome: Outcome, policy: PodPolicy) -> str:
    if outcome.problem:
        sentences = [outcome.problem]
    elif outcome.succeeded:
        sentences = [evicted(outcome)]
    else:
        still_there = (
            f"{count(len(outcome.stuck), 'pod')} still there after {format_duration(policy.deadline)}"
        )
        sentences = [f"{still_there}: {obstacles(outcome.stuck)}", f"It {evicted(outcome)}"]
    if outcome.not_tried:
        sentences.append(f"Not tried: {count(outcome.not_tried, 'pod')} that must go after these")
    if outcome.surged:
        sentences.append(f"Surged: {some(outcome.surged)}")
    if outcome.unreplaced:
        sentences.append(f"No other replica became ready in time for: {some(outcome.unreplaced)}")
    if outcome.unconfirmed:
        names = _grouped(outcome.unconfirmed)
        sentences.append(f"Past their grace period, but unconfirmed as the node is unreachable: {names}")
    if outcome.left or outcome.ignored:
        sentences.append(f"Left: {_grouped(outcome.left + outcome.ignored)}")
    return plain(". ".join(sentences), LONGEST_SUMMARY)


def foreseen(outcome: Outcome) -> str:
    """For a dry run."""
    names = f": {some(outcome.evicted_pods, 30)}" if outcome.evicted_pods else ""
    left = f". Left: {_grouped(outcome.left + outcome.ignored)}" if outcome.left or outcome.ignored else ""
    return plain(f"would evict {count(outcome.evicted, 'pod')}{names}{left}", LONGEST_SUMMARY)


def evicted(outcome: Outcome) -> str:
    seconds = outcome.seconds
    took = timedelta(seconds=round(seconds, 1 if seconds < 10 else None))
    return f"evicted {count(outcome.evicted, 'pod')} in {format_duration(took)}"


def pods_left(outcome: Outcome) -> str:
    """Such as `2 pods left: shop/db-0, shop/db-1: controlled by a StatefulSet`."""
    if not outcome.pods_left:
        return ""
    unconfirmed = (
        LeftPod(each.pod, "; ".join(filter(None, ["evicted, but the node is unreachable", each.reason])))
        for each in outcome.unconfirmed
    )
    return ": ".join(
        filter(None, [f"{count(outcome.pods_left, 'pod')} left", _grouped([*outcome.left, *unconfirmed])])
    )


def hand_over_note(outcome: Outcome, unreachable: bool) -> str:
    if unreachable:
        return ". Not handed over while it is unreachable"
    return (
        f". Not handed over while it has {some([each.pod for each in outcome.left])}" if outcome.left else ""
    )


def obstacles(stuck: Iterable[Obstacle]) -> str:
    return _grouped(LeftPod(each.pod, each.detail) for each in stuck)


def _grouped(pods: Iterable[LeftPod]) -> str:
    names: dict[str, list[str]] = {}
    for each in pods:
        names.setdefault(each.reason, []).append(each.pod)
    return "; ".join(some(group) + (reason and f": {plain(reason, 700)}") for reason, group in names.items())
