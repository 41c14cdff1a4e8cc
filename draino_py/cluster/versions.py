"""The API server's own version, which every account may read."""

from draino_py.cluster.client.api import Api
from draino_py.cluster.client.responses import Json


async def server_version(api: Api) -> str:
    return str((await api.get("/version", Json)).get("gitVersion", ""))
