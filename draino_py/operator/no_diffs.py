"""A Kopf setting that saves work."""

from typing import Any

import kopf


class NoDiffs(kopf.DiffBaseStorage):
    """Kopf deep-copies every object for a diff that `on.event` never uses: half its cost for an event."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        """Nothing is ever written to a node."""
