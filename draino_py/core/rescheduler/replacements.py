"""Whether the pods that were moved off a node have been replaced on other nodes."""

from collections import Counter
from collections.abc import Iterable
from datetime import timedelta

from draino_py.core.objects.pod import Controller
from draino_py.core.placement import PodInfo, Snapshot

# Any other controller may never replace a pod, so it gets only this long to begin.
REPLACING_KINDS = ("ReplicaSet", "StatefulSet", "ReplicationController")
TIME_TO_BEGIN = timedelta(seconds=3)


class Replacements:
    def __init__(self, moved: Iterable[PodInfo], snapshot: Snapshot, node: str, timeout: timedelta) -> None:
        self._node, self._time_to_begin = node, min(TIME_TO_BEGIN, timeout)
        self._owed = Counter(each.pod.controller for each in moved if each.pod.controller)
        self._old = {each.pod.uid for each in snapshot.pods_of(self._owed)}

    def missing(self, snapshot: Snapshot, waited: timedelta) -> dict[Controller, int]:
        """For each controller, how many replacements are not yet on another node."""
        made: Counter[Controller] = Counter()
        placed: Counter[Controller] = Counter()
        for each in snapshot.pods_of(self._owed):
            if (owner := each.pod.controller) and each.pod.uid not in self._old:
                made[owner] += 1
                placed[owner] += each.node not in ("", self._node)
        return {
            owner: number
            for owner, number in (self._owed - placed).items()
            if made[owner] or owner.kind in REPLACING_KINDS or waited < self._time_to_begin
        }
