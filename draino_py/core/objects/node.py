"""The little of a Node that decisions read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from draino_py.core.objects.booking import Booking
from draino_py.core.objects.old_roll import OldRoll
from draino_py.core.objects.record import Record, UnreadableRecord
from draino_py.core.objects.system_pods import SystemPod
from draino_py.core.objects.turn import Baseline, Results, RollRequest, Turn, Uptime, Versions
from draino_py.core.policy.expectations import Expect, is_met
from draino_py.core.policy.triggers import Trigger
from draino_py.core.text import plain, quoted
from draino_py.core.values.keys import HOLD_ANNOTATION, QUORUM_LABELS, RETRY_ONCE_ANNOTATION
from draino_py.core.values.times import EARLIEST, format_exact_time, parse_due_time

# The status of a condition that the node reported earlier and no longer does.
VANISHED = ""
# The message of a condition that `kubectl draino plan --assume` made up.
ASSUMED = "assumed"
# The conditions that stock node-problem-detector raises from one log line, and never lowers. When it restarts
# it reports them as False with these reasons, without looking at the machine.
RESET_REASONS = {
    "KernelDeadlock": "KernelHasNoDeadlock",
    "ReadonlyFilesystem": "FilesystemIsNotReadOnly",
    "XfsShutdown": "XfsHasNotShutDown",
    "CperHardwareErrorFatal": "CperHardwareHasNoFatalError",
    "CorruptDockerOverlay2": "NoCorruptDockerOverlay2",
    "DiskBadBlock": "DiskBadBlock",
}
NO_VERSIONS = Versions()
# How the flaw of a condition ends, which tells it from a taint's.
UNKNOWN_SUFFIX = "=Unknown"


@dataclass(frozen=True, slots=True)
class Condition:
    type: str
    status: str
    transition: datetime | None = None
    message: str = ""
    # When we first saw this status, kept only where `transition` cannot be believed.
    noticed: datetime | None = None
    reason: str = ""
    # The triggers' patterns that it has matched under this status, as reasons overwrite each other.
    matched: tuple[tuple[str, str], ...] = ()
    # For a fault that the detector may forget: the boot in which we saw it raised.
    boot_id: str = ""

    @property
    def is_reset(self) -> bool:
        return self.status == "False" and self.reason == RESET_REASONS.get(self.type)

    @property
    def since(self) -> datetime:
        return self.noticed or self.transition or EARLIEST


@dataclass(frozen=True, slots=True)
class Request:
    """A drain that a person asked for."""

    at: datetime | None
    text: str
    is_booked: bool = False


@dataclass(frozen=True, slots=True)
class Taint:
    key: str
    value: str = ""
    effect: str = "NoSchedule"


CORDON = Taint("node.kubernetes.io/unschedulable")


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    uid: str
    # Not compared: a heartbeat changes the version and nothing that matters.
    version: int = field(default=0, compare=False)
    created: datetime = EARLIEST
    labels: Mapping[str, str] = field(default_factory=dict)
    # Only draino's own, the autoscalers', those that the record has set, and those that may hold a time.
    annotations: Mapping[str, str] = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()
    unschedulable: bool = False
    # The field managers that own `spec.unschedulable`; empty if the server does not say.
    cordon_managers: tuple[str, ...] = ()
    # The sign that something else is removing the node, if there is one.
    leaving: str = ""
    record: Record | UnreadableRecord | None = None
    # Its past incidents whose DrainReports are still to be written.
    unreported: tuple[Record, ...] = ()
    results: Results = field(default_factory=dict)
    roll_requests: tuple[RollRequest, ...] = ()
    old_roll: OldRoll | None = None
    versions: Versions = NO_VERSIONS
    os_image: str = ""
    runtime: str = ""
    request: Request | None = None
    booking: Booking | None = None
    boot_id: str = ""
    taints: tuple[Taint, ...] = ()
    # Millicores of CPU, and whole units of all else.
    allocatable: Mapping[str, int] = field(default_factory=dict)
    # Of all its annotations together, which the API server limits.
    annotation_bytes: int = field(default=0, compare=False)

    @property
    def own_record(self) -> Record | None:
        """A record that names another UID was copied from an older node."""
        return self.record if isinstance(self.record, Record) and self.record.uid == self.uid else None

    @property
    def owner(self) -> str | None:
        """The instance whose record the node has."""
        record = self.record if isinstance(self.record, UnreadableRecord) else self.own_record
        return record.owner if record else None

    def request_at(self, now: datetime) -> Request | None:
        """What a person has asked for by now. A booking is a request once its time has come."""
        if self.booking and self.is_booked_out(now):
            return Request(self.booking.at, self.booking.text, is_booked=True)
        return self.request

    def is_booked_out(self, now: datetime) -> bool:
        """No typo, later time or slow clock may put back a node that someone is working on."""
        booking, record = self.booking, self.own_record
        has_begun = record and record.is_booked and not record.is_in_service
        return bool(
            booking and (has_begun or (booking.at and booking.at <= now and not booking.is_over(now)))
        )

    def condition(self, type_: str) -> Condition | None:
        for condition in self.conditions:
            if condition.type == type_:
                return condition
        return None

    def has_status(self, type_: str, status: str) -> bool:
        condition = self.condition(type_)
        return condition is not None and condition.status == status

    def shows(self, trigger: Trigger) -> bool:
        """Whatever its duration."""
        condition = self.condition(trigger.type)
        if condition is None or condition.status != trigger.status:
            return False
        return trigger.patterns is None or trigger.patterns in condition.matched

    def has_taint(self, key: str, value: str | None = None) -> bool:
        return any(each.key == key and value in (None, each.value) for each in self.taints)

    @property
    def barring_taints(self) -> set[Taint]:
        """Those that keep pods off. The cordon's own is left out, as it outlasts an uncordon by a moment."""
        return {each for each in self.taints if each.effect != "PreferNoSchedule" and each.key != CORDON.key}

    def has_sign(self, kind: str, key: str, value: str | None) -> bool:
        """A taint, a label or an annotation, as a trigger names it."""
        if kind == "taint":
            return self.has_taint(key, value)
        found = self.value_of(kind, key)
        return found is not None and value in (None, found)

    def value_of(self, kind: str, key: str) -> str | None:
        return (self.labels if kind == "label" else self.annotations).get(key)

    def due_at(self, trigger: Trigger) -> datetime | None:
        """The time that a trigger with `dueAt` reads, if the node has one that can be read."""
        text = self.value_of(*trigger.sign[:2]) if trigger.sign else None
        return parse_due_time(text) if text else None

    def asks_since(self, triggers: Iterable[Trigger]) -> datetime | None:
        """From when one of a roll's `onlyIf` triggers counts. None if the node shows none of them."""
        moments = []
        for trigger in triggers:
            if sign := trigger.sign:
                moments += [EARLIEST] if self.has_sign(*sign) else []
            elif (condition := self.condition(trigger.type)) and condition.status == trigger.status:
                is_match = trigger.accepts(condition.reason, condition.message)
                moments += [condition.since + trigger.duration] if is_match else []
        return min(moments, default=None)

    def lacks(self, expect: Expect | None) -> str:
        """The first version that it does not report, as the rest of a sentence about the node."""
        if expect is None:
            return ""
        for name, wanted, reported in (
            ("kubeletVersion", expect.kubelet_version, self.versions.kubelet),
            ("kernelVersion", expect.kernel_version, self.versions.kernel),
            ("osImage", expect.os_image, self.os_image),
            ("containerRuntimeVersion", expect.container_runtime_version, self.runtime),
        ):
            if wanted and not is_met(wanted, reported, may_be_newer=name == "kubeletVersion"):
                return f"has the {name} {quoted(reported)}, and its roll expects {quoted(wanted)}"
        return ""

    def is_cordoned_only_by(self, manager: str) -> bool:
        """Gives away even an uncordon and a new cordon that happened while nobody watched."""
        return all(each == manager for each in self.cordon_managers)

    def is_switched_on(self, annotation: str) -> bool:
        return self.annotations.get(annotation, "").strip().lower() == "true"

    @property
    def hold(self) -> str:
        """The annotation that holds the node, if any. A safety switch: every value but `false` counts."""
        value = self.annotations.get(HOLD_ANNOTATION, "false")
        return "" if value.strip().lower() == "false" else f"{HOLD_ANNOTATION}={plain(value, 200)}"

    @property
    def turn(self) -> Turn | None:
        return record.turn if (record := self.own_record) else None

    @property
    def flaws(self) -> set[str]:
        """What is no fault, but is not as it should be: taints that keep pods off, and Unknown conditions."""
        unknown = (each.type + UNKNOWN_SUFFIX for each in self.conditions if each.status == "Unknown")
        return {*(f"{each.key}={each.value}:{each.effect}" for each in self.barring_taints), *unknown}

    def baseline(self, roll: str) -> Baseline | None:
        return result.baseline if (result := self.results.get(roll)) else None

    @property
    def canary_since(self) -> datetime | None:
        """When the turn of its latest baseline began."""
        return max((each.baseline.since for each in self.results.values() if each.baseline), default=None)

    @property
    def soak_pods(self) -> tuple[SystemPod, ...]:
        """Those of all its baselines."""
        return tuple(
            pod for each in self.results.values() if each.baseline for pod in each.baseline.pods or ()
        )

    @property
    def uptime(self) -> Uptime:
        return Uptime(self.boot_id, ready.transition if (ready := self.condition("Ready")) else None)

    def lapse_since(self, before: Uptime | None) -> str:
        """How it has not stayed up, even if nobody was watching."""
        if before and self.boot_id not in ("", before.boot_id):
            return "it rebooted"
        is_broken = self.is_down or (before and self.uptime.ready_at != before.ready_at)
        return "it stopped being ready" if is_broken else ""

    @property
    def is_asked_to_retry(self) -> bool:
        """By `kubectl draino retry`, which names the drain so that it works once."""
        record, asked = self.own_record, self.annotations.get(RETRY_ONCE_ANNOTATION)
        return record is not None and asked == format_exact_time(record.queued_at)

    @property
    def is_down(self) -> bool:
        return (ready := self.condition("Ready")) is not None and ready.status != "True"

    @property
    def is_dead(self) -> bool:
        """Unreachable, or as good as that: the kubelet reports, but can neither start nor stop a pod."""
        ready = self.condition("Ready")
        return self.unreachable or bool(
            ready and self.is_down and "container runtime is down" in ready.message
        )

    @property
    def is_quorum_member(self) -> bool:
        return not self.labels.keys().isdisjoint(QUORUM_LABELS)

    @property
    def unreachable(self) -> bool:
        return self.has_status("Ready", "Unknown")
