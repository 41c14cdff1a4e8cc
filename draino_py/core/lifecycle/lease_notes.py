"""What must outlive any node, kept in annotations on the leader Lease."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TypeVar

import msgspec

from draino_py.core.lifecycle.breaker import Ledger
from draino_py.core.lifecycle.waits import REASONS, Wait
from draino_py.core.objects.node_roll import Begun
from draino_py.core.objects.outcome import Progress
from draino_py.core.objects.stored import Stored, Time, read_stored
from draino_py.core.policy.drain_policy import MOST_POLICIES
from draino_py.core.values.times import format_exact_time, parse_time

LAST_START = "draino/last-drain-start"
# The same for each DrainPolicy, by its name.
POOL_STARTS = "draino/last-drain-starts"
POLICY = "draino/policy"
# The UID of the pause ConfigMap that the leader obeys, or empty.
PAUSE_SEEN = "draino/pause-seen"
POLICY_VERSION = 1
# "true" if the leader has a `--prometheus-url`. The URL may hold a secret.
HAS_PROMETHEUS = "draino/has-prometheus"
# The labels in a roll's `waitForAlerts` that Prometheus does not know.
UNKNOWN_LABELS = "draino/unknown-alert-labels"
# By node: the running drains, and the waits that only the leader can know of.
DRAINS = "draino/drains"
WAITS = "draino/waits"
# The repair breaker's ledger; and a token that `kubectl draino resume --repairs` writes to empty it.
REPAIRS = "draino/repairs"
RESUME_REPAIRS = "draino/resume-repairs"
# By UID: the nodes whose turn had begun under 0.2.0. It is emptied once their runs have them.
TURNS = "draino/turns"
# Every renewal writes the notes, so they stay small. Nodes that do not fit are left out.
MOST_BYTES = {DRAINS: 48 * 1024, WAITS: 16 * 1024}

T = TypeVar("T")


def lease_name(token_name: str, *, dry_run: bool) -> str:
    return f"{token_name}-dry-run" if dry_run else token_name


def is_dry_run(name: str, notes: Mapping[str, str]) -> bool:
    return name.endswith("-dry-run") and f"--leader-election-token-name={name}" not in (
        read_policy(notes) or ()
    )


def starts_note(starts: Mapping[str, datetime]) -> dict[str, str]:
    """Takes them by policy, where the empty name is the command line's."""
    newest = sorted(((moment, name) for name, moment in starts.items() if name), reverse=True)
    pools = {name: format_exact_time(moment) for moment, name in newest[: 2 * MOST_POLICIES]}
    return {LAST_START: format_exact_time(starts[""]) if "" in starts else ""} | (
        {POOL_STARTS: json.dumps(pools)} if pools else {}
    )


def read_starts(notes: Mapping[str, str]) -> dict[str, datetime]:
    texts = (_read(notes, POOL_STARTS, dict[str, str]) or {}) | {"": notes.get(LAST_START, "")}
    return {name: moment for name, text in texts.items() if (moment := parse_time(text))}


def policy_note(arguments: Sequence[str]) -> dict[str, str]:
    return {POLICY: json.dumps({"version": POLICY_VERSION, "arguments": list(arguments)})}


def read_policy(notes: Mapping[str, str]) -> list[str] | None:
    """The arguments of the policy in force; None if they are absent, damaged or of a newer version."""
    try:
        note = json.loads(notes[POLICY])
        return (
            [str(argument) for argument in note["arguments"]] if note["version"] == POLICY_VERSION else None
        )
    except (KeyError, TypeError, ValueError, RecursionError):
        return None


class _StoredWait(Stored, frozen=True):
    reason: str
    detail: str
    until: Time | None = None


def waits_note(waits: Mapping[str, Wait]) -> dict[str, str]:
    return _nodes_note(
        WAITS, {node: _StoredWait(str(each.reason), each.detail, each.until) for node, each in waits.items()}
    )


def _nodes_note(key: str, by_node: Mapping[str, object]) -> dict[str, str]:
    kept, capacity = {}, MOST_BYTES[key]
    for node, value in by_node.items():
        encoded = msgspec.json.encode(value)
        if (capacity := capacity - len(node) - len(encoded) - 4) < 0:
            break
        kept[node] = msgspec.Raw(encoded)
    return {key: msgspec.json.encode(kept).decode()}


def drains_note(by_node: Iterable[tuple[str, Progress]]) -> dict[str, str]:
    """The pods' names go first if there is no room for all."""
    drains = dict(by_node)
    if len(msgspec.json.encode(drains)) > MOST_BYTES[DRAINS]:
        drains = {node: msgspec.structs.replace(each, names={}) for node, each in drains.items()}
    return _nodes_note(DRAINS, drains)


def labels_note(names: Sequence[str]) -> dict[str, str]:
    return {UNKNOWN_LABELS: json.dumps([each[:100] for each in names[:20]]) if names else ""}


def read_unknown_labels(notes: Mapping[str, str]) -> list[str]:
    return _read(notes, UNKNOWN_LABELS, list[str]) or []


def read_turns(notes: Mapping[str, str]) -> dict[str, Begun]:
    return _read(notes, TURNS, dict[str, Begun]) or {}


def ledger_note(ledger: Ledger) -> dict[str, str]:
    return {REPAIRS: msgspec.json.encode(ledger).decode()}


def read_ledger(notes: Mapping[str, str]) -> Ledger:
    return _read(notes, REPAIRS, Ledger) or Ledger()


def read_drains(notes: Mapping[str, str]) -> dict[str, Progress]:
    return _read(notes, DRAINS, dict[str, Progress]) or {}


def read_waits(notes: Mapping[str, str]) -> dict[str, Wait]:
    stored = _read(notes, WAITS, dict[str, _StoredWait]) or {}
    return {
        node: Wait(REASONS[each.reason], each.detail, each.until)
        for node, each in stored.items()
        if each.reason in REASONS
    }


def _read(notes: Mapping[str, str], key: str, type_: type[T]) -> T | None:
    return read_stored(notes.get(key, ""), type_)
