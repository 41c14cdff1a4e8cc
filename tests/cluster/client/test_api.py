import asyncio

import pytest

from draino_py.cluster.client.api import Api
from draino_py.cluster.client.credentials import load_credentials
from draino_py.cluster.client.errors import NotLeading


def test_a_replica_that_does_not_lead_can_read_but_sends_no_write(plane, proxy, tmp_path):
    kubeconfig = plane.write_kubeconfig(tmp_path / "config", plane.admin_token, proxy.url)

    async def story():
        async with Api(load_credentials(str(kubeconfig), None), may_write=lambda: False) as api:
            await api.request("GET", "/version")
            with pytest.raises(NotLeading):
                await api.request("POST", "/api/v1/namespaces/default/events", {})
            await api.request("GET", "/version")

    asyncio.run(story())
    assert [seen.method for seen in proxy.seen] == ["GET", "GET"]
