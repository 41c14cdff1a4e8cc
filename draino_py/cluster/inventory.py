"""Watches everything that decides where a pod can go."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

from draino_py.cluster import inventory_views as views
from draino_py.cluster.api import Api, resource_path
from draino_py.cluster.mirror import Mirror
from draino_py.cluster.pods import PODS, UNFINISHED
from draino_py.core.placement import Host, Snapshot, Tenant
from draino_py.core.pod_rules import MIRROR_ANNOTATION, SAFE_TO_EVICT_ANNOTATION, SAFE_VOLUMES_ANNOTATION

# Each page has a fixed cost at the server: at 100 a page, 150,000 pods took 90 s instead of about 30.
PODS_A_PAGE = 1000


class Inventory:
    def __init__(self, api: Api, kept_annotations: Collection[str] = ()) -> None:
        kept = (MIRROR_ANNOTATION, SAFE_TO_EVICT_ANNOTATION, SAFE_VOLUMES_ANNOTATION, *kept_annotations)
        self._hosts = Mirror(api, resource_path("v1", "nodes"), views.host_view)
        self._tenants = Mirror(
            api,
            PODS,
            partial(views.tenant_view, kept_annotations=kept),
            {"fieldSelector": UNFINISHED, "limit": PODS_A_PAGE},
        )
        # In the order of Snapshot's arguments.
        self._mirrors: tuple[Mirror[Any], ...] = (
            self._hosts,
            self._tenants,
            Mirror(api, resource_path("v1", "persistentvolumeclaims"), views.claim_view),
            Mirror(api, resource_path("v1", "persistentvolumes"), views.volume_view),
            Mirror(api, resource_path("v1", "namespaces"), views.namespace_view),
            Mirror(api, resource_path("storage.k8s.io/v1", "csinodes"), views.attach_limits_view),
        )
        self.listeners: set[Callable[[], None]] = set()
        for mirror in self._mirrors:
            mirror.listeners.add(self._notify)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for mirror in self._mirrors:
                tasks.create_task(mirror.run())

    async def load(self) -> None:
        """List once, and watch nothing."""
        for mirror in self._mirrors:
            await mirror.load()

    @property
    def synced(self) -> bool:
        """While this is false, a snapshot says nothing about the cluster."""
        return all(mirror.synced for mirror in self._mirrors)

    @property
    def failure(self) -> str:
        return next((mirror.failure for mirror in self._mirrors if mirror.failure and not mirror.synced), "")

    def hosts(self) -> Iterable[Host]:
        return self._hosts.items.values()

    def tenants(self) -> list[Tenant]:
        return list(self._tenants.items.values())

    def snapshot(self) -> Snapshot:
        """Later changes leave it alone, so another thread may read it."""
        return Snapshot(*(list(mirror.items.values()) for mirror in self._mirrors))

    def _notify(self) -> None:
        for listener in self.listeners:
            listener()
