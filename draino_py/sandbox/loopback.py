"""An HTTP server on loopback, in a thread of its own, for synchronous callers."""

import asyncio
import ssl
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from aiohttp import web

from draino_py.sandbox.control_plane import ControlPlane
from draino_py.sandbox.ports import release_port, reserve_port

T = TypeVar("T")


class LoopbackServer:
    """With a `plane`, it speaks TLS under the API server's own certificate."""

    def __init__(
        self,
        handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
        plane: ControlPlane | None = None,
    ) -> None:
        self._handle, self._tls = handle, None
        if plane:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(plane.serving_cert_file, plane.serving_key_file)
        self._port = reserve_port()
        self.url = f"{'https' if plane else 'http'}://127.0.0.1:{self._port}"
        self._runner: web.ServerRunner | None = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    def listen(self) -> None:
        self.call(self._listen())

    def hang_up(self) -> None:
        """Drop every connection, and refuse new ones."""
        self.call(self._hang_up())

    def close(self) -> None:
        self.hang_up()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        release_port(self._port)

    async def _listen(self) -> None:
        if self._runner is None:
            server = web.Server(self._handle, access_log=None, handler_cancellation=True)
            self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
            await self._runner.setup()
            await web.TCPSite(self._runner, "127.0.0.1", self._port, ssl_context=self._tls).start()

    async def _hang_up(self) -> None:
        runner, self._runner = self._runner, None
        if runner and runner.server:
            for connection in runner.server.connections:
                if connection.transport:
                    connection.transport.abort()
            await runner.cleanup()
