"""The words for how a drain ended."""

from collections.abc import Mapping, Sequence

from draino_py.core.durations import format_duration
from draino_py.core.pod import Budget, Pod
from draino_py.core.pod_rules import Left
from draino_py.core.policy import PodPolicy
from draino_py.core.text import plain

# A summary goes into an event and the node's record, which must stay small.
NAMES_PER_REASON = 10
LONGEST_SUMMARY = 3000


def success(evicted: int, notes: str, left: Mapping[str, Left]) -> str:
    return plain(f"evicted {count(evicted, 'pod')}{notes}{_left_behind(left)}", LONGEST_SUMMARY)


def success_notes(surged: Sequence[str], unconfirmed: Sequence[str]) -> str:
    notes = f". Surged: {some(surged)}" if surged else ""
    if unconfirmed:
        notes += f". Past their grace period, but unconfirmed as the node is unreachable: {some(unconfirmed)}"
    return notes


def hand_over_note(occupants: Sequence[str], unreachable: bool) -> str:
    if unreachable:
        return ". Not handed over while it is unreachable"
    return f". Not handed over while it has {some(occupants)}" if occupants else ""


def failure(policy: PodPolicy, stuck: Mapping[str, str], later: int, left: Mapping[str, Left]) -> str:
    text = (
        f"{count(len(stuck), 'pod')} still there after {format_duration(policy.deadline)}: {_grouped(stuck)}"
    )
    if later:
        text += f". Not tried: {count(later, 'pod')} that must go after these"
    return plain(text + _left_behind(left), LONGEST_SUMMARY)


def still_terminating(pod: Pod) -> str:
    if pod.finalizers:
        return f"terminating, and held by the finalizer {', '.join(pod.finalizers)}"
    return "still terminating"


def blocked(pod: Pod, budgets: Sequence[Budget], message: str) -> str:
    if not budgets:
        return f"blocked by a disruption budget: {message}"
    text = f"blocked by the disruption budget {budgets[0]}"
    if not pod.ready and not budgets[0].evicts_unready_pods:
        return (
            f"{text}, though the pod is not ready; `unhealthyPodEvictionPolicy: AlwaysAllow` would let it go"
        )
    return f"{text}: {message}" if message else text


def overlapping(budgets: Sequence[Budget]) -> str:
    names = f" ({', '.join(sorted(map(str, budgets)))})" if budgets else ""
    return (
        f"under more than one disruption budget{names}, so no eviction can succeed until only one selects it"
    )


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = NAMES_PER_REASON) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _left_behind(left: Mapping[str, Left]) -> str:
    return f". Left: {_grouped({name: verdict.reason for name, verdict in left.items()})}" if left else ""


def _grouped(reasons: Mapping[str, str]) -> str:
    names: dict[str, list[str]] = {}
    for name, reason in sorted(reasons.items()):
        names.setdefault(reason, []).append(name)
    return "; ".join(f"{some(group)}: {plain(reason, 500)}" for reason, group in names.items())
