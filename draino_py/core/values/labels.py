"""Which nodes are ours to look after, by their labels; and Kubernetes' rules for names."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from draino_py.core.errors import UsageError
from draino_py.core.text import plain, quoted

_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_LABEL_WORD = re.compile(r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)


class LabelFilter(Protocol):
    """`str()` of a filter is its text."""

    @property
    def keys(self) -> frozenset[str] | None:
        """The label keys that `matches` can read, or None if it may read any."""

    def matches(self, labels: Mapping[str, str]) -> bool: ...


@dataclass(frozen=True, slots=True)
class RequiredLabels:
    # (key, value); a value of None asks only that the key exists.
    pairs: tuple[tuple[str, str | None], ...]

    @property
    def keys(self) -> frozenset[str]:
        return frozenset(key for key, _ in self.pairs)

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(key in labels and value in (None, labels[key]) for key, value in self.pairs)

    def __str__(self) -> str:
        return ",".join(f"{key}={value or ''}" for key, value in self.pairs) or "all nodes"


EVERY_NODE: LabelFilter = RequiredLabels(())


def parse_node_label(text: str) -> tuple[str, str | None]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not is_qualified_name(key):
        raise UsageError(f"{quoted(key)} is not a label key; write KEY=VALUE, such as example.com/pool=gpu")
    if not equals:
        raise UsageError(f"{quoted(text)} has no =; write {plain(key, 80)}=VALUE, or KEY= for any value")
    if value and not _LABEL_WORD.fullmatch(value):
        raise UsageError(
            f"{quoted(value)} is not a label value; write one KEY=VALUE a flag, such as pool=gpu"
        )
    return key, value or None


def require_labels(pairs: Iterable[tuple[str, str | None]]) -> RequiredLabels:
    required: dict[str, str | None] = {}
    for key, value in pairs:
        if required.setdefault(key, value) != value:
            either = [required[key] or "", value or ""]
            raise UsageError(
                f"{quoted(key)} is given two values, and all must match; for either, write "
                f"--node-label-expr=\"metadata.labels['{key}'] in {either}\""
            )
    return RequiredLabels(tuple(required.items()))


def is_dns_label(text: str) -> bool:
    return len(text) <= 63 and re.fullmatch(_DNS_LABEL, text) is not None


def is_dns_subdomain(text: str) -> bool:
    return len(text) <= 253 and all(re.fullmatch(_DNS_LABEL, part) for part in text.split("."))


def is_qualified_name(text: str) -> bool:
    """Whether `text` can be the key of a label."""
    prefix, slash, name = text.rpartition("/")
    return _LABEL_WORD.fullmatch(name) is not None and (not slash or is_dns_subdomain(prefix))
