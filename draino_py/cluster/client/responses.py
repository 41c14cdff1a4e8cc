"""Turns whatever went wrong with a request into one of our few errors."""

from collections.abc import Mapping
from typing import Any

import aiohttp
import msgspec

from draino_py.cluster.client import errors
from draino_py.cluster.client.errors import CredentialsError
from draino_py.core.text import plain

Json = dict[str, Any]

TRANSPORT_FAILURES = (aiohttp.ClientError, OSError, TimeoutError, CredentialsError)

_BY_STATUS = {
    401: errors.Untrusted,
    403: errors.Forbidden,
    404: errors.NotFound,
    408: errors.Unavailable,
    409: errors.Conflict,
    410: errors.Expired,
    429: errors.Throttled,
}
OVERLAPPING_BUDGETS = "more than one PodDisruptionBudget"
BUDGET_CAUSE = "DisruptionBudget"
# These come as a 500, though the server is well and has said no.
_REFUSALS = (OVERLAPPING_BUDGETS, "failed calling webhook", "admission webhook")


class _Cause(msgspec.Struct):
    reason: str = ""
    message: str = ""


class _Details(msgspec.Struct, frozen=True):
    name: str = ""
    causes: tuple[_Cause, ...] = ()


class _Status(msgspec.Struct):
    message: str
    details: _Details = _Details()


def status_error(code: int, body: bytes, headers: Mapping[str, str]) -> errors.ApiError:
    try:
        status = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeError):
        status = _Status(f"HTTP {code}")  # A proxy's error page may echo the request, headers included.
    message, causes = (
        status.message,
        {each.reason: plain(each.message, 500) for each in status.details.causes},
    )
    kind = _BY_STATUS.get(code, errors.Unavailable if code >= 500 else errors.Refused)
    if kind is errors.NotFound and not status.details.name:
        kind = errors.Unavailable  # A gateway with no route says 404 too, and that deletes nothing.
    if BUDGET_CAUSE in causes or (kind in (errors.Unavailable, errors.Throttled) and _is_refusal(message)):
        kind = errors.Refused
    return kind(plain(message, 500), causes=causes, retry_after=retry_after(headers))


def retry_after(headers: Mapping[str, str]) -> int:
    seconds = headers.get("Retry-After", "")
    return int(seconds) if seconds.isdecimal() and len(seconds) < 10 else 0


def _is_refusal(message: str) -> bool:
    return any(words in message for words in _REFUSALS)


def transport_error(error: BaseException) -> errors.Unavailable:
    match error:
        case CredentialsError() | aiohttp.ClientConnectorCertificateError():
            return errors.Untrusted(plain(str(error), 500))
        case TimeoutError():
            return errors.Unavailable("no answer in time")
        case aiohttp.ClientResponseError() | aiohttp.InvalidURL():  # Their text may hold a proxy's password.
            return errors.Unavailable(type(error).__name__)
    return errors.Unavailable(plain(str(error) or type(error).__name__, 500))
