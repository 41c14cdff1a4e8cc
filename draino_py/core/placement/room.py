"""One node and the pods on it."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from draino_py.core.placement.requests import Resources
from draino_py.core.placement.things import Host, Tenant


@dataclass(frozen=True, slots=True)
class Room:
    host: Host
    tenants: Sequence[Tenant]
    used: Resources
    # The mean of the requested shares of CPU and memory.
    fullness: float
    # Its pods of negative priority.
    placeholders: Sequence[Tenant]
    # Set only while a preemption is tried: gone from `tenants`, but still in the cluster's counts.
    victims: Sequence[Tenant] = ()


def room_of(host: Host, tenants: Sequence[Tenant], victims: Sequence[Tenant] = ()) -> Room:
    used: dict[str, int] = {}
    for tenant in tenants:
        for name, amount in tenant.needs.requests.items():
            used[name] = used.get(name, 0) + amount
    shares = [used.get(name, 0) / (host.allocatable.get(name) or 1) for name in ("cpu", "memory")]
    placeholders = [tenant for tenant in tenants if tenant.pod.priority < 0]
    return Room(host, tenants, used, sum(shares) / 2, placeholders, victims)


def without(room: Room, victims: Sequence[Tenant]) -> Room:
    gone = {victim.pod.uid for victim in victims}
    return room_of(room.host, [tenant for tenant in room.tenants if tenant.pod.uid not in gone], victims)


def with_plenty(room: Room, resources: Iterable[str]) -> Room:
    """With no end of each of these that the node does not offer itself."""
    has = room.host.allocatable
    plenty = {name: has.get(name) or sys.maxsize for name in resources}
    return replace(room, host=replace(room.host, allocatable={**has, **plenty}))
