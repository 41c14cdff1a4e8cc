"""What the API server records of our programs' requests, and reading it back."""

import json
from pathlib import Path

from draino_py.sandbox.api import Json

_USERS = [f"system:serviceaccount:kube-system:{name}" for name in ("draino", "k8s-spot-rescheduler")]

DEFAULT_POLICY: Json = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "Metadata", "users": _USERS, "verbs": ["get", "list", "watch"]},
        {"level": "RequestResponse", "users": _USERS},
        {"level": "None"},
    ],
}


def read_events(log: Path, offset: int) -> list[Json]:
    """The events whose lines begin at or after `offset` and are completely written."""
    with log.open("rb") as lines:
        if offset:
            lines.seek(offset - 1)
            lines.readline()
        return [json.loads(line) for line in lines if line.endswith(b"\n")]
