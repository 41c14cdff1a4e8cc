"""A proxy in front of the real API server, which passes every request on unless a rule spoils it."""

import asyncio
import json
import re
import ssl
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Self

import aiohttp
from aiohttp import web
from yarl import URL

from draino_py.sandbox.control_plane import ControlPlane
from draino_py.sandbox.loopback import LoopbackServer

_PASSED_HEADERS = ("Accept", "Authorization", "Content-Type", "User-Agent", "Retry-After")


@dataclass(frozen=True, slots=True)
class Seen:
    method: str
    url: str  # The path and the query.
    body: bytes
    authorization: str = field(repr=False)
    at: float  # On the monotonic clock.

    def __str__(self) -> str:
        return f"{self.method} {self.url}"


@dataclass(slots=True)
class Rule:
    """What to do to the requests whose `METHOD /path?query` matches the regular expression."""

    pattern: str
    when: Callable[[Seen], bool] = lambda _: True
    times: int | None = None
    # Answer with this instead of asking the server.
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    # Never pass it on, and never answer.
    hang: bool = False
    # Pass it on, then drop the connection.
    lose_answer: bool = False
    # Finish it even if the client dies. The server logs a write that is cut off as a 504, though it may land.
    outlives_client: bool = False
    # End a watch in good order after its first events, as the server does to a watcher that falls behind.
    cut_short: bool = False
    # Run in a thread: before the server gets the request, and before the client gets the answer.
    before: Callable[[], object] | None = None
    after: Callable[[], object] | None = None
    hits: int = 0

    def takes(self, seen: Seen) -> bool:
        spent = self.times is not None and self.hits >= self.times
        return not spent and re.search(self.pattern, str(seen)) is not None and self.when(seen)


class FaultProxy:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self.rules: list[Rule] = []
        self.seen: list[Seen] = []
        self._watches: dict[asyncio.Transport, tuple[Seen, web.StreamResponse]] = {}
        self._silent: set[asyncio.Transport] = set()

    def __enter__(self) -> Self:
        self._server = LoopbackServer(self._handle, self._plane)
        self.url = self._server.url
        self._session = self._server.call(self._connect())
        self.up()
        return self

    def __exit__(self, *_: object) -> None:
        self.down()
        self._server.call(self._session.close())
        self._server.close()

    def add(self, rule: Rule) -> Rule:
        self.rules = [*self.rules, rule]
        return rule

    def remove(self, rule: Rule) -> None:
        self.rules = [other for other in self.rules if other is not rule]

    def requests(self, pattern: str) -> list[Seen]:
        return [seen for seen in list(self.seen) if re.search(pattern, str(seen))]

    def down(self) -> None:
        self._server.hang_up()

    def up(self) -> None:
        self._server.listen()

    def silence_watches(self, pattern: str = "") -> int:
        """The open watches stay open, and never carry another byte. Returns how many there were."""
        chosen = {each for each, (seen, _) in dict(self._watches).items() if re.search(pattern, seen.url)}
        self._silent |= chosen
        return len(chosen)

    def expire_watches(self, pattern: str = "") -> None:
        """Ends the open watches as the server does once it has compacted their history."""
        status = {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old resource version"}
        line = json.dumps({"type": "ERROR", "object": status}).encode() + b"\n"
        for seen, response in list(self._watches.values()):
            if re.search(pattern, seen.url):
                self._server.call(response.write(line))

    async def _connect(self) -> aiohttp.ClientSession:
        tls = ssl.create_default_context(cafile=self._plane.ca_file)
        connector = aiohttp.TCPConnector(limit=0, ssl=tls)
        return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        transport = request.transport
        assert transport
        authorization = request.headers.get("Authorization", "")
        seen = Seen(request.method, request.raw_path, await request.read(), authorization, time.monotonic())
        self.seen.append(seen)
        rule = next((rule for rule in self.rules if rule.takes(seen)), Rule(""))
        rule.hits += 1
        if rule.before:
            await asyncio.to_thread(rule.before)
        if rule.hang:
            await asyncio.Future()
        if rule.status == 204:
            return web.Response(status=204)
        if rule.status:
            status = {"kind": "Status", "code": rule.status, "message": "injected by the proxy"}
            return web.json_response(status, status=rule.status, headers=rule.headers)
        try:
            passing = self._pass_on(request, transport, seen, rule)
            # `after` must run even if the client has stopped waiting for the answer.
            return await (asyncio.shield(passing) if rule.after or rule.outlives_client else passing)
        except (aiohttp.ClientError, OSError):
            transport.abort()
            return web.Response()

    async def _pass_on(
        self, request: web.BaseRequest, transport: asyncio.Transport, seen: Seen, rule: Rule
    ) -> web.StreamResponse:
        url = URL(self._plane.url + seen.url, encoded=True)
        async with self._session.request(
            seen.method, url, data=seen.body or None, headers=_passed(request.headers)
        ) as upstream:
            if rule.after:
                await asyncio.to_thread(rule.after)
            if rule.lose_answer:
                raise ConnectionResetError
            if "watch" not in request.query:
                return web.Response(
                    status=upstream.status, body=await upstream.read(), headers=_passed(upstream.headers)
                )
            response = web.StreamResponse(status=upstream.status, headers=_passed(upstream.headers))
            await response.prepare(request)
            self._watches[transport] = (seen, response)
            try:
                async for chunk in upstream.content.iter_any():
                    if transport not in self._silent:
                        await response.write(chunk)
                    if rule.cut_short and chunk.endswith(b"\n"):
                        break
                if transport in self._silent:
                    await asyncio.Future()
            finally:
                del self._watches[transport]
                self._silent.discard(transport)
            return response


def _passed(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: headers[name] for name in _PASSED_HEADERS if name in headers}
