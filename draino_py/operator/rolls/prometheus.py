"""Asks `--prometheus-url` which alerts fire. No message holds the URL or the token."""

import asyncio
import ssl
from datetime import datetime, timedelta
from pathlib import Path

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


class _Series(msgspec.Struct):
    metric: dict[str, str]


class _Data(msgspec.Struct):
    result: list[_Series]


class _Answer(msgspec.Struct):
    data: _Data
    # Thanos says here that a store did not answer, so that alerts may be missing.
    warnings: list[str] = []


class AlertWatch:
    def __init__(self, settings: Prometheus, replan: Wakeup) -> None:
        self._settings, self._replan, self._asked = settings, replan, Wakeup()
        self._since = EARLIEST
        self.alerts: Alerts | None = None

    def want_newer_than(self, moment: datetime) -> None:
        if moment > self._since:
            self._since = moment
            self._asked.wake()

    async def run(self) -> None:
        timeout = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)
        try:
            async with aiohttp.ClientSession(timeout=timeout, trust_env=True) as session:
                while True:
                    self.alerts = await self._ask(session, asked_at := now())
                    self._replan.wake()
                    await self._asked.sleep(max(asked_at + EVERY, now()))
        finally:
            self.alerts = None

    async def _ask(self, session: aiohttp.ClientSession, asked_at: datetime) -> Alerts:
        try:
            # Read each time, as both are rotated.
            headers, authority = await asyncio.to_thread(self._credentials)
        except (OSError, ValueError) as error:
            files = "--prometheus-token-file or --prometheus-ca-file"
            return Alerts(asked_at, failure=f"{files} cannot be read ({type(error).__name__})")
        url = f"{(self._settings.prometheus_url or '').rstrip('/')}/api/v1/query"
        try:
            async with session.get(
                url, params={"query": QUERY}, headers=headers, ssl=authority, allow_redirects=False
            ) as response:
                if response.status != 200:
                    return Alerts(asked_at, failure=f"HTTP {response.status}")
                body = bytearray()
                async for chunk in response.content.iter_any():
                    if len(body := body + chunk) > MOST_BYTES:
                        return Alerts(asked_at, failure="its list of alerts is over 4 MiB")
            answer = msgspec.json.decode(body, type=_Answer)
        except msgspec.DecodeError:
            return Alerts(asked_at, failure="the answer is not that of a query; check --prometheus-url")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return Alerts(asked_at, failure=type(error).__name__)  # Its text may hold the URL.
        if answer.warnings:
            return Alerts(asked_at, failure="the answer has warnings, so it may be partial")
        return Alerts(asked_at, [each.metric for each in answer.data.result])

    def _credentials(self) -> tuple[dict[str, str], ssl.SSLContext | bool]:
        token, authority = self._settings.prometheus_token_file, self._settings.prometheus_ca_file
        headers = {"Authorization": f"Bearer {Path(token).read_text('utf-8-sig').strip()}"} if token else {}
        return headers, ssl.create_default_context(cafile=authority) if authority else True
