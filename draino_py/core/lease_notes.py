"""What must outlive any node, kept in annotations on the leader Lease."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime

from draino_py.core.moments import format_exact_moment, parse_moment

LAST_START = "draino/last-drain-start"
POLICY = "draino/policy"
# The UID of the pause ConfigMap that the leader obeys, or empty.
PAUSE_SEEN = "draino/pause-seen"
POLICY_VERSION = 1


def lease_name(token_name: str, *, dry_run: bool) -> str:
    return f"{token_name}-dry-run" if dry_run else token_name


def start_note(last_start: datetime | None) -> dict[str, str]:
    return {LAST_START: format_exact_moment(last_start) if last_start else ""}


def policy_note(arguments: Sequence[str]) -> dict[str, str]:
    return {POLICY: json.dumps({"version": POLICY_VERSION, "arguments": list(arguments)})}


def read_last_start(notes: Mapping[str, str]) -> datetime | None:
    return parse_moment(notes.get(LAST_START))


def read_policy(notes: Mapping[str, str]) -> list[str] | None:
    """The arguments of the policy in force; None if they are absent, damaged or of a newer version."""
    try:
        note = json.loads(notes[POLICY])
        return (
            [str(argument) for argument in note["arguments"]] if note["version"] == POLICY_VERSION else None
        )
    except (KeyError, TypeError, ValueError):
        return None
