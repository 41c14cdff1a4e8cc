"""Parsers for the values of flags that have no home in `core`."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from draino_py.cli.flags import Flag
from draino_py.core.durations import parse_duration
from draino_py.core.errors import UsageError
from draino_py.core.expressions import parse_expression
from draino_py.core.hand_over import LOAD_BALANCER_LABEL
from draino_py.core.labels import (
    LabelFilter,
    is_dns_label,
    is_dns_subdomain,
    is_qualified_name,
)
from draino_py.core.node import CONDITIONS_ANNOTATION
from draino_py.core.record import RECORD_ANNOTATION
from draino_py.core.selectors import is_label_value
from draino_py.core.text import quoted
from draino_py.operator.settings import Address

_ADDRESS = re.compile(r"(?:\[([\w:.%]{1,64})\]|([\w.-]{0,253})):([0-9]{1,5})", re.ASCII)
_RESERVED_KEYS = (RECORD_ANNOTATION, CONDITIONS_ANNOTATION, LOAD_BALANCER_LABEL)


def parse_address(text: str) -> Address:
    match = _ADDRESS.fullmatch(text.strip())
    if not match or int(match[3]) > 65535:
        raise UsageError(f"{quoted(text)} is not an address; write :10002, 127.0.0.1:10002 or [::1]:10002")
    return Address(match[1] or match[2], int(match[3]))


def parse_namespace(text: str) -> str:
    if not is_dns_label(text):
        raise UsageError(
            f"{quoted(text)} is not a namespace; write up to 63 of a-z, 0-9 and -, as in kube-system"
        )
    return text


def parse_token_name(text: str) -> str:
    if not is_dns_subdomain(text):
        raise UsageError(f"{quoted(text)} cannot name a Lease; write a-z, 0-9, - and ., as in draino-gpu")
    return text


def parse_annotation(text: str) -> tuple[str, str | None]:
    key, equals, value = text.partition("=")
    # A key that no pod can have would protect nothing, in silence.
    if not is_qualified_name(key.strip().lower()):
        raise UsageError(
            f"{quoted(key)} is not an annotation key; write example.com/keep or example.com/keep=yes"
        )
    return key.strip(), value if equals else None


def parse_drained_annotation(text: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not is_qualified_name(key):
        raise UsageError(f"{quoted(text)} is not a key and a value; write example.com/drained=true")
    if key in _RESERVED_KEYS:
        raise UsageError(f"{key} already has a meaning; write a key of your own, such as example.com/drained")
    return key, value


def parse_drained_label(text: str) -> tuple[str, str]:
    key, value = parse_drained_annotation(text)
    if not is_label_value(value):
        raise UsageError(
            f"{quoted(value)} is not a label's value; write up to 63 letters, digits, -, _ and ."
        )
    return key, value


def parse_optional_expression(text: str) -> LabelFilter | None:
    return parse_expression(text) if text.strip() else None


def parse_optional_text(text: str) -> str | None:
    return text or None


def parse_webhook_url(text: str) -> str | None:
    with suppress(ValueError):
        url = urlsplit(text.strip())
        if not text.strip() or (url.scheme in ("http", "https") and url.hostname and url.port != 0):
            return text.strip() or None
    # Not echoed: it is a secret.
    raise UsageError("the value is not a URL; write one such as https://hooks.example.com/path")


def duration_flag(name: str, default: str, help: str, field: str = "") -> Flag:
    return Flag(name, help, "DURATION", parse_duration, default, field=field)
