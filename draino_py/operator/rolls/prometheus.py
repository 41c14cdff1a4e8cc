"""Asks `--prometheus-url` which alerts fire. No message holds the URL or the token."""

import asyncio
import ssl
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

import aiohttp
import msgspec

from draino_py.core.lifecycle.cluster_state import Alerts
from draino_py.core.values.times import EARLIEST
from draino_py.operator.runtime.settings import Prometheus
from draino_py.operator.runtime.wakeup import Wakeup, now

# Thanos and Mimir answer this too, and have no /api/v1/alerts of their own.
QUERY = 'ALERTS{alertstate="firing"}'
EVERY = timedelta(seconds=5)
TIMEOUT_SECONDS = 5
MOST_BYTES = 4 * 2**20
LABELS_EVERY_SECONDS = 300

T = TypeVar("T")


class _Series(msgspec.Struct):
    metric: dict[str, str]


class _Data(msgspec.Struct):
    result: list[_Series]


class _Answer(msgspec.Struct):
    data: _Data
    # Thanos says here that a store did not answer, so that alerts may be missing.
    warnings: list[str] = []


class _Labels(msgspec.Struct):
    data: list[str]


class _Rule(msgspec.Struct):
    labels: dict[str, str] = {}


class _Group(msgspec.Struct):
    rules: list[_Rule]


class _Groups(msgspec.Struct):
    groups: list[_Group]


class _Rules(msgspec.Struct):
    data: _Groups


class _NoAnswer(Exception):
    """Its text holds neither the URL nor a credential."""


class AlertWatch:
    def __init__(self, settings: Prometheus, replan: Wakeup) -> None:
        self._settings, self._replan, self._asked = settings, replan, Wakeup()
        self._since = EARLIEST
        self.alerts: Alerts | None = None
        # Of the labels that the rolls name, those that no series and no rule has.
        self.unknown_labels: list[str] = []

    def want_newer_than(self, moment: datetime) -> None:
        if moment > self._since:
            self._since = moment
            self._asked.wake()

    async def run(self) -> None:
        try:
            async with _session() as session:
                while True:
                    self.alerts = await self._ask(session, asked_at := now())
                    self._replan.wake()
                    await self._asked.sleep(max(asked_at + EVERY, now()))
        finally:
            self.alerts = None

    async def check_labels(self, names: frozenset[str]) -> None:
        """An external label, such as `cluster`, is on an alert in Alertmanager but not in a query."""
        try:
            async with _session() as session:
                while True:
                    with suppress(_NoAnswer):
                        known = {"alertname", *(await self._get(session, "labels", {}, _Labels)).data}
                        with suppress(_NoAnswer):  # An alert that has never fired has no series.
                            groups = (
                                await self._get(session, "rules", {"type": "alert"}, _Rules)
                            ).data.groups
                            known |= {
                                name for group in groups for rule in group.rules for name in rule.labels
                            }
                        self.unknown_labels = sorted(names - known)
                    await asyncio.sleep(LABELS_EVERY_SECONDS)
        finally:
            self.unknown_labels = []

    async def _ask(self, session: aiohttp.ClientSession, asked_at: datetime) -> Alerts:
        try:
            answer = await self._get(session, "query", {"query": QUERY}, _Answer)
        except _NoAnswer as failure:
            return Alerts(asked_at, failure=str(failure))
        if answer.warnings:
            return Alerts(asked_at, failure="the answer has warnings, so it may be partial")
        return Alerts(asked_at, [each.metric for each in answer.data.result])

    async def _get(
        self, session: aiohttp.ClientSession, path: str, query: dict[str, str], into: type[T]
    ) -> T:
        try:
            # Read each time, as both are rotated.
            headers, authority = await asyncio.to_thread(self._credentials)
        except (OSError, ValueError) as error:
            files = "--prometheus-token-file or --prometheus-ca-file"
            raise _NoAnswer(f"{files} cannot be read ({type(error).__name__})") from None
        url = f"{(self._settings.prometheus_url or '').rstrip('/')}/api/v1/{path}"
        try:
            async with session.get(
                url, params=query, headers=headers, ssl=authority, allow_redirects=False
            ) as response:
                if response.status != 200:
                    raise _NoAnswer(f"HTTP {response.status}")
                body = bytearray()
                async for chunk in response.content.iter_any():
                    if len(body := body + chunk) > MOST_BYTES:
                        raise _NoAnswer("its list of alerts is over 4 MiB")
            return msgspec.json.decode(body, type=into)
        except (msgspec.DecodeError, RecursionError):
            raise _NoAnswer("the answer is not that of a query; check --prometheus-url") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _NoAnswer(type(error).__name__) from None  # Its text may hold the URL.

    def _credentials(self) -> tuple[dict[str, str], ssl.SSLContext | bool]:
        token, authority = self._settings.prometheus_token_file, self._settings.prometheus_ca_file
        headers = dict(self._settings.prometheus_headers)
        headers |= {"Authorization": f"Bearer {Path(token).read_text('utf-8-sig').strip()}"} if token else {}
        return headers, ssl.create_default_context(cafile=authority) if authority else True


def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS), trust_env=True)
