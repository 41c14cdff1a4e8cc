"""Watches everything that decides where a pod can go."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from typing import Any, cast

from draino_py.cluster import schema, volumes
from draino_py.cluster.client.api import ANY_VERSION, Api, Query, resource_path
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.nodes import all_nodes
from draino_py.cluster.pod_infos import PodInfos
from draino_py.cluster.pod_table import PodTable, pod_key
from draino_py.cluster.pods import PODS, UNFINISHED
from draino_py.core.objects.node import Node
from draino_py.core.placement.info import Namespace
from draino_py.core.placement.snapshot import Snapshot

# Each page has a fixed cost at the server: at 100 a page, 150,000 pods take three times as long.
PODS_A_PAGE = 1000


def _namespace(raw: schema.Object) -> Namespace:
    return Namespace(raw.metadata.name, raw.metadata.labels)


class Inventory:
    def __init__(
        self,
        api: Api,
        protected_keys: Collection[str] = (),
        *,
        may_lag: bool = False,
        nodes: Callable[[], Iterable[Node]] | None = None,
    ) -> None:
        """`may_lag` is for one that is run: its watch soon makes up for a listing from the server's cache.

        A caller that already watches the nodes gives `nodes`, and they are not watched a second time.
        """
        version = ANY_VERSION if may_lag else {}
        query: Query = {"fieldSelector": UNFINISHED, "limit": PODS_A_PAGE, **version}
        watched = all_nodes(api, may_lag=may_lag)
        self.nodes = nodes or (lambda: watched.items.values())
        view_pod = PodInfos(protected_keys).view
        self._pods = Informer(api, PODS, schema.Pod, view_pod, query, key=pod_key, new_items=PodTable)
        self._rest: tuple[Informer[Any], ...] = (
            Informer(api, resource_path("v1", "persistentvolumeclaims"), schema.Loose, volumes.claim_view),
            Informer(api, resource_path("v1", "persistentvolumes"), schema.Loose, volumes.volume_view),
            Informer(api, resource_path("v1", "namespaces"), schema.Object, _namespace),
            Informer(
                api, resource_path("storage.k8s.io/v1", "csinodes"), schema.Loose, volumes.attach_limits_view
            ),
        )
        self._informers: tuple[Informer[Any], ...] = (*(() if nodes else (watched,)), self._pods, *self._rest)
        self.listeners: set[Callable[[], None]] = set()
        for informer in self._informers:
            informer.listeners = self.listeners

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self._informers:
                tasks.create_task(informer.run())

    async def load(self) -> Snapshot:
        """Lists once, and watches nothing."""
        for informer in self._informers:
            await informer.load()
        return self.snapshot()

    @property
    def synced(self) -> bool:
        """While this is false, a snapshot says nothing about the cluster."""
        return all(informer.synced for informer in self._informers)

    @property
    def failure(self) -> str:
        return next((each.failure for each in self._informers if each.failure and not each.synced), "")

    def snapshot(self) -> Snapshot:
        """Later changes leave it alone, so another thread may read it."""
        pods = cast(PodTable, self._pods.items)
        claims, volumes, namespaces, limits = (list(each.items.values()) for each in self._rest)
        nodes, others, replicas = list(self.nodes()), list(pods.others.values()), dict(pods.replicas)
        return Snapshot(nodes, others, claims, volumes, namespaces, limits, replicas)
