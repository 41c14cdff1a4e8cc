"""`/metrics`, `/healthz` and `/readyz`."""

import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from draino_py.operator.runtime.settings import Address


class CannotListen(Exception):
    pass


@asynccontextmanager
async def serving(
    address: Address, registry: CollectorRegistry, is_ready: Callable[[], bool]
) -> AsyncIterator[None]:
    async def metrics(_: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        )

    async def healthz(_: web.Request) -> web.Response:
        # Answered by the operator's own loop, so a stuck loop fails it; a task that dies ends the process.
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if is_ready():
            return web.Response(text="ok\n")
        return web.Response(status=503, text="the view of the cluster is not current\n")

    application = web.Application()
    application.add_routes(
        [web.get("/metrics", metrics), web.get("/healthz", healthz), web.get("/readyz", readyz)]
    )
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(runner, listening_socket(address)).start()
        yield
    finally:
        await runner.cleanup()


def listening_socket(address: Address) -> socket.socket:
    try:
        if address.host:
            found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
            family, _, _, _, where = min(
                found, key=lambda entry: entry[0] != socket.AF_INET
            )  # As Go prefers.
            return socket.create_server(where, family=family)
        if socket.has_dualstack_ipv6():
            return socket.create_server(("", address.port), family=socket.AF_INET6, dualstack_ipv6=True)
        return socket.create_server(("", address.port))
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None) or 0
        reason = os.strerror(code) if code > 0 else "the host is unknown"
        raise CannotListen(f"cannot listen on {address.host}:{address.port}: {reason}") from None
