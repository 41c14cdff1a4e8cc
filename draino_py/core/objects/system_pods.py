"""A node's static pods and DaemonSet pods. After a step, the node is back only when they are."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto

from draino_py.core.objects.stored import Stored, Time

MOST_SYSTEM_PODS = 64


class SystemPod(Stored, frozen=True):
    """A static pod, or a DaemonSet that had a pod on the node."""

    namespace: str
    name: str
    # The DaemonSet's API group. None for a static pod.
    group: str | None = None
    # The boot in which it was ready, and a digest of its containers' IDs then.
    boot_id: str = ""
    containers: str = ""
    # Only in a look at the node, which also has the pods that are not ready.
    unready_since: Time | None = None
    # It was broken before the steps, so it does not count. On a canary, any other that is not ready does.
    was_broken: bool = False

    def __str__(self) -> str:
        return f"the {'static pod' if self.group is None else 'DaemonSet'} {self.namespace}/{self.name}"


class Absence(Enum):
    """Why a DaemonSet has no pod on a node."""

    # It wants one there, or that is not known.
    MISSING = auto()
    # The node's labels no longer match it.
    DESELECTED = auto()
    # It is deleted, or a taint keeps it off.
    UNWANTED = auto()


@dataclass(frozen=True, slots=True)
class SystemPodsNow:
    # By their titles, those that are ready.
    ready: Mapping[str, SystemPod] = field(default_factory=dict)
    # By their titles, the DaemonSets that have no pod on the node, and why.
    absent: Mapping[str, Absence] = field(default_factory=dict)
    # Why the pods cannot be listed.
    failure: str = ""
    # Those that are there, and not ready.
    unready: tuple[SystemPod, ...] = ()
    ready_since: Mapping[str, datetime] = field(default_factory=dict)
    # For a canary: by title, when the DaemonSets' pods were made that wait to be scheduled on it.
    unscheduled: Mapping[str, datetime] = field(default_factory=dict)

    def has(self, before: SystemPod, boot_id: str) -> bool:
        """After a reboot a pod shows its old status for a while, so its containers must be new."""
        now = self.ready.get(str(before))
        return now is not None and (boot_id == before.boot_id or now.containers != before.containers)


def merged(known: tuple[SystemPod, ...], found: tuple[SystemPod, ...], boot_id: str) -> tuple[SystemPod, ...]:
    """Adds the pods that are there now. One that is not back yet keeps its entry."""
    now = SystemPodsNow({str(each): each for each in found if not each.unready_since})
    pods = {str(each): each for each in known}
    for pod in found:
        old = pods.get(title := str(pod))
        if old is None or (not pod.unready_since and (old.was_broken or now.has(old, boot_id))):
            pods[title] = pod.replace(boot_id=boot_id, unready_since=None)
    return tuple(pods.values())[:MOST_SYSTEM_PODS]
