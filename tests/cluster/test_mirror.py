import asyncio

from draino_py.cluster.api import Api
from draino_py.cluster.credentials import load_credentials
from draino_py.cluster.mirror import Mirror


def test_a_listing_follows_the_real_servers_pages_to_the_end(cluster, plane, proxy, tmp_path):
    nodes = cluster.add_nodes(7)
    kubeconfig = plane.write_kubeconfig(tmp_path / "config", plane.admin_token, proxy.url)

    async def names():
        async with Api(load_credentials(str(kubeconfig), None)) as api:
            return await Mirror(
                api, "/api/v1/nodes", lambda raw: raw["metadata"]["name"], {"limit": 3}
            ).fetch()

    assert sorted(asyncio.run(names())) == sorted(nodes)
    assert ["continue=" in seen.url for seen in proxy.seen] == [False, True, True]
