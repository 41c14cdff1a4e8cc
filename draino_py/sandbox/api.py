"""A small synchronous JSON client for the sandbox's API server, safe to share between threads."""

import json
import socket
import ssl
from contextlib import suppress
from http.client import HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlencode, urlsplit

Json = dict[str, Any]
UNREACHABLE = (OSError, HTTPException)

_PATCH_TYPES = {
    "strategic": "application/strategic-merge-patch+json",
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
}


class ApiFailure(Exception):
    def __init__(self, status: int, body: Json) -> None:
        super().__init__(f"{status}: {body.get('message', body)}")
        self.status = status
        self.body = body


class Watch:
    """Yields events until the server ends the stream or any thread calls `close`."""

    def __init__(self, connection: HTTPSConnection, response: HTTPResponse) -> None:
        self._connection = connection
        self._socket = connection.sock
        self._response = response
        self._socket.settimeout(None)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Json:
        with suppress(*UNREACHABLE, ValueError):
            event: Json = json.loads(self._response.readline())
            return event
        self._connection.close()
        raise StopIteration

    def close(self) -> None:
        # Only a shutdown wakes a blocked reader; SSLSocket's own would pull the TLS state from under it.
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Api:
    def __init__(self, url: str, ca_file: Path, token: str) -> None:
        self._address = urlsplit(url).netloc
        self._tls = ssl.create_default_context(cafile=ca_file)
        self._token = token
        self._idle: list[HTTPSConnection] = []

    def get(self, path: str, **query: object) -> Json:
        return self._call("GET", _with_query(path, query))

    def find(self, path: str) -> Json | None:
        try:
            return self.get(path)
        except ApiFailure as failure:
            if failure.status == 404:
                return None
            raise

    def create(self, path: str, body: Json) -> Json:
        return self._call("POST", path, body)

    def replace(self, path: str, body: Json) -> Json:
        return self._call("PUT", path, body)

    def patch(
        self, path: str, body: Json | list[Json], kind: Literal["strategic", "merge", "json"] = "strategic"
    ) -> Json:
        return self._call("PATCH", path, body, _PATCH_TYPES[kind])

    def delete(
        self, path: str, body: Json | None = None, missing_ok: bool = True, **query: object
    ) -> Json | None:
        try:
            return self._call("DELETE", _with_query(path, query), body)
        except ApiFailure as failure:
            if missing_ok and failure.status == 404:
                return None
            raise

    def watch(self, path: str, **query: object) -> Watch:
        """The stream is open when this returns, so no later change is missed."""
        # With no version, the server first waits for a progress report that this etcd never sends.
        query = {"resourceVersion": "0", **query, "watch": True}
        return Watch(*self._send("GET", _with_query(path, query)))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _call(self, method: str, path: str, body: object = None, media: str = "application/json") -> Json:
        connection, response = self._send(method, path, body, media)
        answer = _decode(response.read())
        self._idle.append(connection)
        return answer

    def _send(
        self, method: str, path: str, body: object = None, media: str = "application/json"
    ) -> tuple[HTTPSConnection, HTTPResponse]:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": media, "User-Agent": "sandbox"}
        payload = None if body is None else json.dumps(body).encode()
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = HTTPSConnection(self._address, context=self._tls, timeout=60)
            reused = connection.sock is not None
            try:
                connection.request(method, path, payload, headers)
                response = connection.getresponse()
                break
            except UNREACHABLE as error:
                connection.close()
                # A kept connection may have been closed by the server since we last used it.
                if not reused or isinstance(error, TimeoutError):
                    raise
        if response.status >= 400:
            failure = ApiFailure(response.status, _decode(response.read()))
            self._idle.append(connection)
            raise failure
        return connection, response


def _with_query(path: str, query: dict[str, object]) -> str:
    given = {k: str(v).lower() if isinstance(v, bool) else v for k, v in query.items() if v is not None}
    return f"{path}?{urlencode(given)}" if given else path


def _decode(raw: bytes) -> Json:
    try:
        return dict(json.loads(raw))
    except ValueError:
        return {"message": raw.decode(errors="replace")}
