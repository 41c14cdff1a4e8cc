"""Keeps planned work from evicting a workload's last ready replica while another can be waited for."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from draino_py.core.drain.pod_rules import is_daemon
from draino_py.core.objects.pod import Controller, Pod

# How long a listing is trusted: with few ready replicas to spare, and with more.
BRIEFLY, FOR_A_WHILE = timedelta(milliseconds=500), timedelta(seconds=30)
FEW = 3
# After this long, any listing that is still trusted shows an eviction.
UNLISTED = 2 * FOR_A_WHILE


class Going:
    """The pods that any drain of this process has asked to evict. A listing may not show that yet."""

    def __init__(self) -> None:
        self._asked_at: dict[str, datetime] = {}

    def has(self, uid: str, now: datetime) -> bool:
        return uid in self._asked_at and now < self._asked_at[uid] + UNLISTED

    def add(self, pod: Pod, now: datetime) -> None:
        self.discard(pod)
        self._asked_at[pod.uid] = now
        while not self.has(oldest := next(iter(self._asked_at)), now):
            del self._asked_at[oldest]

    def discard(self, pod: Pod) -> None:
        self._asked_at.pop(pod.uid, None)


@dataclass(frozen=True, slots=True)
class Replicas:
    # The UIDs of those that are ready, and how many the workload should have.
    ready: frozenset[str]
    wanted: int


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
        # By UID, since when each pod has been held.
        self._held_since: dict[str, datetime] = {}

    def listed(self, found: Mapping[Controller, Replicas], now: datetime) -> None:
        self._listed |= {owner: (each, now) for owner, each in found.items()}

    def verdict(self, pod: Pod, chosen: Container[str], longest: timedelta, now: datetime) -> Verdict:
        """`chosen` are the UIDs of the pods that are about to be evicted."""
        owner = pod.controller
        if not (owner and pod.ready) or pod.deletion_due or is_daemon(pod) or owner.group == "batch":
            return Verdict.GO
        if now >= self._held_since.get(pod.uid, now) + longest:
            return Verdict.GO
        if owner not in self._listed:
            return Verdict.UNKNOWN
        replicas, listed_at = self._listed[owner]
        spare = sum(
            not (uid == pod.uid or uid in chosen or self.going.has(uid, now)) for uid in replicas.ready
        )
        if now >= listed_at + (BRIEFLY if spare < FEW else FOR_A_WHILE):
            return Verdict.UNKNOWN
        return Verdict.GO if spare else Verdict.LAST if replicas.wanted > 1 else Verdict.LONE

    def hold(self, pod: Pod, now: datetime) -> None:
        self._held_since.setdefault(pod.uid, now)

    def ends(self, pod: Pod, longest: timedelta) -> datetime:
        return self._held_since[pod.uid] + longest
