"""What the pods of a node ask of its drain: not now, only in a window, or with notice.

The annotations are a tenant's, so each is bounded, and one that cannot be read counts as a hold.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import lru_cache

from draino_py.core.drain.pod_rules import (
    CLUSTER_API_LABEL,
    DO_NOT_DISRUPT_ANNOTATION,
    SAFE_TO_EVICT_ANNOTATION,
    Left,
    is_workload,
    judge,
    repairs_a_node,
)
from draino_py.core.drain.system_pods import all_system_pods, static_pods
from draino_py.core.errors import UsageError
from draino_py.core.objects.pod import Controller, Pod
from draino_py.core.objects.system_pods import SystemPod
from draino_py.core.objects.turn import Workload
from draino_py.core.policy.settings import PodPolicy
from draino_py.core.policy.windows import Window, parse_window
from draino_py.core.text import plain
from draino_py.core.values.durations import parse_duration
from draino_py.core.values.keys import (
    EVICT_AFTER_ANNOTATION,
    HOLD_ANNOTATION,
    NOTICE_ANNOTATION,
    WINDOW_ANNOTATION,
)
from draino_py.core.values.times import EARLIEST, LATEST

LONGEST_VALUE = 512
MOST_WINDOWS = 8
MOST_WORKLOADS = 64
# These differ among the pods of one controller, or between a pod and its replacement.
_UNSTABLE_LABELS = ("controller-revision-hash", "statefulset.kubernetes.io/", "apps.kubernetes.io/", "batch.")
_KEEP_PODS_RUNNING = ("ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController")


class Wish(Enum):
    # The platform's own: the pod matches a blocking selector.
    FINISH = auto()
    HOLD = auto()
    WINDOW = auto()
    NOTICE = auto()


@dataclass(frozen=True, slots=True)
class Ask:
    namespace: str
    name: str
    uid: str
    wish: Wish
    words: str
    until: datetime = LATEST
    # For a hold: the pod's controller keeps it running, so a cordon would not end the hold.
    is_lasting: bool = False
    windows: tuple[Window, ...] = ()
    notice: timedelta = timedelta()
    # For a notice: when the pod was made, and the time that it has been told.
    created: datetime = EARLIEST
    told: str = ""

    @property
    def pod(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class Look:
    """What a node's pods mean for a drain that has not begun."""

    asks: tuple[Ask, ...] = ()
    # The workload pods that it would leave, each with the reason.
    staying: tuple[tuple[str, str], ...] = ()
    # The controllers of the ready pods that it would evict.
    workloads: tuple[Workload, ...] = ()
    # Why the pods cannot be listed.
    failure: str = ""
    # The static pods and DaemonSets that are ready or starting, and every static pod.
    system_pods: tuple[SystemPod, ...] = ()
    static_pods: tuple[SystemPod, ...] = ()


def look_at(pods: Iterable[Pod], rules: PodPolicy) -> Look:
    pods, staying, workloads = sorted(pods, key=str), [], {}
    for pod in pods:
        if not is_workload(pod) or pod.deletion_due or repairs_a_node(pod, rules):
            continue
        if isinstance(left := judge(pod, rules, None), Left):
            staying.append((str(pod), left.reason))
        elif (owner := pod.controller) and pod.ready and (owner.group, owner.kind) != ("batch", "Job"):
            workloads[owner.uid] = workload_of(pod, owner)
    return Look(
        asks_of(pods, rules),
        tuple(staying),
        tuple(workloads.values())[:MOST_WORKLOADS],
        system_pods=all_system_pods(pods),
        static_pods=static_pods(pods),
    )


def workload_of(pod: Pod, owner: Controller) -> Workload:
    kind, name = plain(owner.kind, 63), plain(owner.name, 253)
    return Workload(
        pod.namespace, owner.uid[:8], *_label_of(pod), kind, name, is_builtin=owner.group == "apps"
    )


def _label_of(pod: Pod) -> tuple[str, str]:
    """Only a built-in controller is known to give all its pods the same labels."""
    if not (pod.controller and pod.controller.group == "apps"):
        return "", ""
    stable = [each for each in pod.labels if not each.startswith(_UNSTABLE_LABELS)]
    key = min(stable, key=lambda each: (each != "pod-template-hash", each), default="")
    return key, pod.labels.get(key, "")


def asks_of(pods: Iterable[Pod], rules: PodPolicy) -> tuple[Ask, ...]:
    return tuple(ask for pod in pods if not pod.finished for ask in _asks(pod, rules))


def ignored_asks(pod: Pod, rules: PodPolicy) -> list[str]:
    """The annotations by which a pod that is never evicted, such as a DaemonSet's, asks for time in vain."""
    if pod.finished or is_workload(pod) or not judge(pod, rules, None):
        return []
    asked = (HOLD_ANNOTATION, WINDOW_ANNOTATION, NOTICE_ANNOTATION)
    return [key for key in asked if pod.annotations.get(key, "false").strip().lower() != "false"]


def _asks(pod: Pod, rules: PodPolicy) -> Iterator[Ask]:
    who = pod.namespace, pod.name, pod.uid
    if any(selector.matches(pod.labels) for selector in rules.blocking_pod_selectors):
        yield Ask(*who, Wish.FINISH, "must finish first")
    if not (pod.annotations or CLUSTER_API_LABEL in pod.labels) or pod.deletion_due:
        return
    # A pod that stays on the node needs no time, unless the machine is to go down.
    if judge(pod, rules, None) and not (rules.waits_for_all and is_workload(pod)):
        return
    is_lasting = bool(pod.controller and pod.controller.kind in _KEEP_PODS_RUNNING)
    for words, until in _holds(pod):
        yield Ask(*who, Wish.HOLD, words, until, is_lasting)
    for key in (each for each in (WINDOW_ANNOTATION, NOTICE_ANNOTATION) if each in pod.annotations):
        words = _has(pod, key)
        match _parsed(key, pod.annotations[key]):
            case str(problem):
                yield Ask(
                    *who, Wish.HOLD, f"has a {key} that counts as a hold: {problem}", is_lasting=is_lasting
                )
            case timedelta() as notice:
                told = pod.annotations.get(EVICT_AFTER_ANNOTATION, "")
                yield Ask(*who, Wish.NOTICE, words, notice=notice, created=pod.created, told=told)
            case windows:
                yield Ask(*who, Wish.WINDOW, words, windows=windows)


def _holds(pod: Pod) -> Iterator[tuple[str, datetime]]:
    notes = pod.annotations
    if (hold := notes.get(HOLD_ANNOTATION, "false").strip().lower()) != "false":
        aside = "" if hold == "true" else ", which is neither true nor false and counts as a hold"
        yield _has(pod, HOLD_ANNOTATION) + aside, LATEST
    if notes.get(SAFE_TO_EVICT_ANNOTATION) in ("on-completion", "false"):
        yield _has(pod, SAFE_TO_EVICT_ANNOTATION), LATEST
    if pod.labels.get(CLUSTER_API_LABEL) == "wait-completed":
        yield f"has the label {CLUSTER_API_LABEL}=wait-completed", LATEST
    if (value := notes.get(DO_NOT_DISRUPT_ANNOTATION, "")) == "true":
        yield _has(pod, DO_NOT_DISRUPT_ANNOTATION), LATEST
    elif value:
        with suppress(UsageError):  # Karpenter ignores what is no positive duration.
            if span := parse_duration(value):
                yield _has(pod, DO_NOT_DISRUPT_ANNOTATION), pod.started + span if pod.started else LATEST


def _has(pod: Pod, key: str) -> str:
    return f"has {key}={plain(pod.annotations[key], 100)}"


@lru_cache(maxsize=4096)  # A drain asks again at each change of a pod.
def _parsed(key: str, text: str) -> timedelta | tuple[Window, ...] | str:
    """Text is why it does not parse."""
    parts = [each for each in text.split(";") if each.strip()] or [text]
    if len(text) > LONGEST_VALUE or len(parts) > MOST_WINDOWS:
        return f"it is too long; write at most {MOST_WINDOWS} windows and {LONGEST_VALUE} characters"
    try:
        if key == NOTICE_ANNOTATION:
            return parse_duration(text)
        return tuple(parse_window(each, suggests=False) for each in parts)
    except UsageError as error:
        return str(error)
