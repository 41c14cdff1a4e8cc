"""Keeps planned work from evicting a workload's last ready replica while another can be waited for."""

from collections.abc import Container, Hashable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Generic, TypeVar

from draino_py.core.drain.pod_rules import is_daemon
from draino_py.core.objects.pod import Controller, Pod

# How long a listing is trusted: with few ready replicas to spare, and with more.
BRIEFLY, FOR_A_WHILE = timedelta(milliseconds=500), timedelta(seconds=30)
FEW = 3
# With none to spare, the listings grow rarer up to this.
SLOWEST_POLL = timedelta(seconds=5)
# A controller that we cannot read has this long to make a pod's replacement.
TO_REPLACE = timedelta(seconds=20)

T = TypeVar("T")


class Recent(Generic[T]):
    def __init__(self, lasts: timedelta) -> None:
        self._lasts, self._items = lasts, dict[Hashable, tuple[T, datetime]]()

    def get(self, key: Hashable, now: datetime) -> T | None:
        item = self._items.get(key)
        return item[0] if item and now < item[1] else None

    def put(self, key: Hashable, value: T, now: datetime) -> None:
        self.drop(key)
        self._items[key] = value, now + self._lasts
        while self.get(oldest := next(iter(self._items)), now) is None:
            self.drop(oldest)

    def drop(self, key: Hashable) -> None:
        self._items.pop(key, None)


class Going:
    """What the drains of one process share, as a listing may not yet show another's eviction."""

    def __init__(self) -> None:
        # By UID, the pods that were asked to go; and by controller, the most replicas that it has wanted.
        self.pods, self.sizes = Recent[bool](2 * FOR_A_WHILE), Recent[int](TO_REPLACE)


@dataclass(frozen=True, slots=True)
class Replicas:
    # The UIDs of those that are ready, and how many the workload should have.
    ready: frozenset[str]
    wanted: int
    # One of its pods that has no node.
    unscheduled: str = ""


class Verdict(Enum):
    GO = auto()
    # Its workload must be listed first.
    UNKNOWN = auto()
    LAST = auto()
    LONE = auto()


class LastReplicas:
    """For one drain."""

    def __init__(self, going: Going) -> None:
        self.going = going
        self._listed: dict[Controller, tuple[Replicas, datetime]] = {}
        # The UIDs of the pods that wait, and since when any of this wave has.
        self.held: set[str] = set()
        self.since: datetime | None = None

    def listed(self, found: Mapping[Controller, Replicas], now: datetime) -> None:
        for owner, replicas in found.items():
            self._listed[owner] = replicas, now
            if replicas.wanted >= (self.going.sizes.get(owner, now) or 0):
                self.going.sizes.put(owner, replicas.wanted, now)

    def unscheduled(self, pod: Pod) -> str:
        listed = self._listed.get(pod.controller) if pod.controller else None
        return listed[0].unscheduled if listed else ""

    def poll(self, now: datetime) -> timedelta:
        return min(max((now - (self.since or now)) / 10, BRIEFLY), SLOWEST_POLL)

    def verdict(self, pod: Pod, chosen: Container[str], now: datetime) -> Verdict:
        """`chosen` are the UIDs of the pods that are about to be evicted."""
        owner = pod.controller
        if not (owner and pod.ready) or pod.deletion_due or is_daemon(pod) or owner.group == "batch":
            return Verdict.GO
        if owner not in self._listed:
            return Verdict.UNKNOWN
        replicas, listed_at = self._listed[owner]
        others = (uid for uid in replicas.ready if uid != pod.uid and uid not in chosen)
        spare = sum(not self.going.pods.get(uid, now) for uid in others)
        if now >= listed_at + (FOR_A_WHILE if spare >= FEW else BRIEFLY if spare else self.poll(now)):
            return Verdict.UNKNOWN
        wanted = max(replicas.wanted, self.going.sizes.get(owner, now) or 0)
        return Verdict.GO if spare else Verdict.LAST if wanted > 1 else Verdict.LONE
