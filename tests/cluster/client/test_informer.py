import asyncio
import gc
import weakref

from draino_py.cluster import schema
from draino_py.cluster.client.api import Api
from draino_py.cluster.client.credentials import load_credentials
from draino_py.cluster.client.informer import Informer
from draino_py.sandbox.proxy import Rule


def test_a_listing_follows_the_real_servers_pages_to_the_end(cluster, plane, proxy, tmp_path):
    nodes = cluster.add_nodes(7)
    kubeconfig = plane.write_kubeconfig(tmp_path / "config", plane.admin_token, proxy.url)

    async def names():
        async with Api(load_credentials(str(kubeconfig), None)) as api:
            return await Informer(
                api, "/api/v1/nodes", schema.Node, lambda raw: raw.metadata.name, {"limit": 3}
            ).fetch()

    assert sorted(asyncio.run(names())) == sorted(nodes)
    assert ["continue=" in seen.url for seen in proxy.seen] == [False, True, True]


def test_a_listing_that_fails_midway_lets_go_of_its_items_without_the_garbage_collector(
    cluster, plane, proxy, tmp_path
):
    class View:
        def __init__(self, _):
            made.append(weakref.ref(self))

    async def still_held():
        async with Api(load_credentials(str(kubeconfig), None)) as api:
            informer, failed = (
                Informer(api, "/api/v1/nodes", schema.Node, View, {"limit": 3}),
                asyncio.Event(),
            )
            informer.listeners.add(failed.set)
            running = asyncio.create_task(informer.run())
            await failed.wait()
            running.cancel()
            return [reference() is not None for reference in made]

    made = []
    cluster.add_nodes(4)
    kubeconfig = plane.write_kubeconfig(tmp_path / "config", plane.admin_token, proxy.url)
    proxy.add(Rule("continue=", status=500))
    gc.disable()
    try:
        assert asyncio.run(still_held()) == [False] * 3
    finally:
        gc.enable()
