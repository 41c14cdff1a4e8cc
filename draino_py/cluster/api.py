"""Requests through the `kubernetes` package's async client, as raw JSON: its typed models cost 40 MiB."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Self
from urllib.parse import quote, urlencode

import aiohttp
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from draino_py.cluster.backoff import Backoff, Outage
from draino_py.cluster.connector import PacedConnector
from draino_py.cluster.credentials import Credentials
from draino_py.cluster.decoding import decode, decode_list
from draino_py.cluster.errors import NotLeading, Unavailable
from draino_py.cluster.responses import TRANSPORT_FAILURES, Json, status_error, transport_error

USER_AGENT = f"draino-py/{version('draino-py')}"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

REQUEST_SECONDS = 10
LIST_SECONDS = 60
# The server ends each watch this often, so one that outlasts it has gone silent.
WATCH_SECONDS = 30
SLACK_SECONDS = 2
SHORTEST_WATCH_SECONDS = 1
SHORT_WATCH_REST_SECONDS = 0.1
PAGE_SIZE = 250

Query = Mapping[str, str | int]


def resource_path(group_version: str, plural: str, namespace: str = "", name: str = "") -> str:
    path = "/api/v1" if group_version == "v1" else f"/apis/{group_version}"
    if namespace:
        path += f"/namespaces/{quote(namespace, safe='')}"
    return f"{path}/{plural}" + (f"/{quote(name, safe='')}" if name else "")


async def pace_watches(opened: float, *, had_news: bool) -> None:
    """Between two watches. A short one with news is no fault: the server drops a client that falls behind."""
    if time.monotonic() - opened < SHORTEST_WATCH_SECONDS:
        if not had_news:
            raise Unavailable("the watch ended at once")
        await asyncio.sleep(SHORT_WATCH_REST_SECONDS)


class Api:
    """A connection pool of its own, so that one caller's requests never queue behind another's."""

    def __init__(
        self,
        credentials: Credentials,
        outage: Outage | None = None,
        *,
        may_write: Callable[[], bool] = lambda: True,
        most_in_flight: int = 16,
    ) -> None:
        self._server = credentials.server
        self._outage = outage
        self._may_write = may_write
        self._slots = asyncio.Semaphore(most_in_flight)
        self._connector = PacedConnector(credentials.ssl_context)
        fence = aiohttp.TraceConfig()
        fence.on_request_headers_sent.append(self._fence)
        configuration = Configuration(host=credentials.server)
        # The client builds a TLS context that our connector makes unused. Given no authority, it would
        # spend 30 ms loading the system's.
        configuration.ca_cert_data = next(iter(credentials.ssl_context.get_ca_certs(binary_form=True)), None)
        configuration.proxy = credentials.proxy_url
        configuration.client_session_kwargs = {
            "connector": self._connector,
            "middlewares": (credentials.authorize,),
            "trace_configs": [fence],
            "trust_env": False,
            "read_bufsize": 2**16,
        }
        self._client = ApiClient(configuration)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.rest_client.close()
        await self._connector.close()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Json:
        """One try. The server is told the timeout too, which bounds how late a write can land."""
        query = {**(query or {}), "timeout": f"{REQUEST_SECONDS}s"}
        async with self._slots, self._open(method, path, query, body, headers, REQUEST_SECONDS) as response:
            return decode(await response.read())

    async def read(self, path: str) -> Json:
        """Tries until the server answers."""
        backoff = Backoff()
        while True:
            try:
                return await self.request("GET", path)
            except Unavailable as error:
                await backoff.wait(error)

    async def pages(self, path: str, query: Query) -> AsyncGenerator[tuple[Json, Iterator[Json]]]:
        """The metadata and the items of each. The server prepares the next one meanwhile."""

        async def fetch(token: str) -> bytes:
            asked = {"limit": PAGE_SIZE, **query, "timeout": f"{LIST_SECONDS}s"} | (
                {"continue": token} if token else {}
            )
            async with self._slots, self._open("GET", path, asked, None, None, LIST_SECONDS) as response:
                return await response.read()

        body = await fetch("")
        while True:
            metadata, items = decode_list(body)
            if not (token := metadata.get("continue")):
                yield metadata, items
                return
            ahead = asyncio.create_task(fetch(token))
            try:
                yield metadata, items
                body = await ahead
            finally:
                ahead.cancel()

    async def watch(self, path: str, query: Query, since: str) -> AsyncGenerator[Json]:
        """Events until the server ends the watch in good order; any other end raises."""
        query = {
            **{key: value for key, value in query.items() if key != "limit"},
            "watch": "true",
            "resourceVersion": since,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": WATCH_SECONDS,
        }
        async with self._open("GET", path, query, None, None, WATCH_SECONDS + SLACK_SECONDS) as response:
            opened, unfinished, reached = time.monotonic(), b"", since
            async for chunk in response.content.iter_any():
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for event in map(decode, filter(None, lines)):
                    if event["type"] == "ERROR":
                        raise status_error(
                            event["object"].get("code", 500), json.dumps(event["object"]).encode(), {}
                        )
                    reached = event["object"]["metadata"]["resourceVersion"]
                    yield event
            await pace_watches(opened, had_news=reached != since)

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        query: Query,
        body: object,
        headers: Mapping[str, str] | None,
        seconds: int,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        seconds += SLACK_SECONDS
        over_by = time.monotonic() + seconds
        try:
            try:
                answer = await self._client.call_api(
                    method,
                    f"{self._server}{path}?{urlencode(query)}",
                    header_params={"Accept": "application/json", "User-Agent": USER_AGENT, **(headers or {})},
                    body=body,
                    _request_timeout=aiohttp.ClientTimeout(total=seconds),
                )
                async with answer.response as response:
                    if response.status >= 300:
                        refusal = status_error(response.status, await response.read(), response.headers)
                        if response.status in (502, 504) and isinstance(refusal, Unavailable):
                            refusal.settled_by = over_by  # A gateway gave up; the server may not have.
                        raise refusal
                    yield response
            except TRANSPORT_FAILURES as cause:
                failure = transport_error(cause)
                if not isinstance(cause, aiohttp.ClientConnectorError):
                    failure.settled_by = over_by
                raise failure from None
        except Unavailable as error:
            if self._outage and not isinstance(error, NotLeading):
                self._outage.failed(error)
            raise
        if self._outage:
            self._outage.succeeded()

    async def _fence(self, _: object, __: object, request: aiohttp.TraceRequestHeadersSentParams) -> None:
        """Called just before the first byte goes, after any wait for a slot, a credential or a socket."""
        if request.method != "GET" and not self._may_write():
            raise NotLeading("this replica is not the leader")
