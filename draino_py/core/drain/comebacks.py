"""Tells a pod that replaces an evicted one on the same node from one that merely arrives late.

A pod came back if it appears after one of the same owner was evicted, and tolerates the cordon. Evicting it
again would never end.
"""

from collections.abc import Hashable
from datetime import datetime

from draino_py.core.objects.pod import Pod

# A controller that sets nodeName ignores the cordon. It gets this many chances to choose another node.
MOST_ROUNDS = 2


class Comebacks:
    def __init__(self, resumed_since: datetime | None) -> None:
        self._resumed_since = resumed_since
        # For each pod, how many of its forerunners were evicted one after another.
        self._rounds: dict[str, int] = {}
        # For each workload, its pods that we may have caused to go.
        self._disturbed: dict[Hashable, set[str]] = {}

    def evicting(self, pod: Pod) -> None:
        self._disturbed.setdefault(_workload(pod), set()).add(pod.uid)

    def spared(self, pod: Pod) -> None:
        self._disturbed.get(_workload(pod), set()).discard(pod.uid)

    def came_back(self, pod: Pod) -> bool:
        """Call it for each pod as soon as it is seen."""
        if pod.uid not in self._rounds:
            since = self._resumed_since
            is_new = since is not None and pod.created > since and pod.tolerates_cordon
            earlier = (self._rounds[uid] + 1 for uid in self._disturbed.get(_workload(pod), ()))
            self._rounds[pod.uid] = max(earlier, default=int(is_new and pod.controller is not None))
        rounds = self._rounds[pod.uid]
        if pod.tolerates_cordon:
            return rounds > 0
        # The scheduler binds such a pod only until it has seen the cordon.
        return pod.pinned and rounds > (MOST_ROUNDS if pod.controller else 0)


def _workload(pod: Pod) -> Hashable:
    return pod.controller or (pod.namespace, pod.images)
