"""The rolls that run through the chaos, and the machines, remediator and autoscaler that answer them."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from draino_py.sandbox import builders
from draino_py.sandbox.api import ApiFailure
from tests.chaos.history import MEMBER
from tests.chaos.roll_rules import WAVE
from tests.remediator import REMEDIATIONS
from tests.story import ROLLS, apply_roll, record_of

ASKS = "example.com/reboot"
# A roll waits while its nodes are broken, so it has nodes of its own, which faults seldom strike.
ROLLED = {"example.com/rolled": "yes"}
LIMITS = {"staged": 4, "standing": 3}
MOST_WINDOWS = 16
# The alert fires for the first so many seconds of each period of the clock.
ALERT_SECONDS, ALERT_PERIOD = 40, 150
ALERT = {"alert": "Harm", "expr": f"vector(time() % {ALERT_PERIOD}) < {ALERT_SECONDS}"}
_COMMON = {
    "nodeSelector": {"matchLabels": ROLLED},
    "steps": [{"name": "fix-planned", "cronJob": "fix", "runOn": "Node", "timeout": "20s"}],
    "verify": {"cronJob": "fix", "timeout": "30s"},
    "stopAfterFailures": 20,
    "waitForWorkloads": "3s",
    "maxPodDelay": "5s",
}
SOAK = timedelta(seconds=5)
_FIRST = {"matchLabels": {WAVE: "first"}}
_STAGES = [
    {"name": "canary", "nodeSelector": _FIRST, "count": 1, "soak": f"{SOAK.seconds}s"},
    {"name": "first", "nodeSelector": _FIRST},
    {"name": "pools", "oneAtATime": "pool", "beforeDrain": {"cronJob": "fix", "timeout": "20s"}},
]


def windows_over(seconds):
    """From this minute on, open for twice as long as they are closed."""
    span = timedelta(minutes=1 + seconds // (3 * 60 * MOST_WINDOWS))
    first = datetime.now(UTC).replace(second=0, microsecond=0)
    return [(first + 3 * number * span, first + (3 * number + 2) * span) for number in range(MOST_WINDOWS)]


class PlannedWork:
    def __init__(self, cluster, windows):
        self._cluster, self._windows, self._revision = cluster, windows, 0
        # The release before has no `prepare` and no bookings, and does not keep the six rules.
        self.is_upgraded = False

    def begin(self):
        windows = [f"{opens:%H:%M}-{closes:%H:%M}" for opens, closes in self._windows]
        standing = {"onlyIf": [{"label": ASKS}], "windows": windows, "maxUnavailable": LIMITS["standing"]}
        apply_roll(self._cluster.plane, "standing", **standing, **_COMMON)
        self.new_revision()

    def new_revision(self, is_bad=False):
        self._revision += 1
        self._staged = _COMMON | {
            "revision": f"{self._revision}{'-bad' * is_bad}",
            "stages": _STAGES,
            "maxUnavailable": LIMITS["staged"],
            "waitForAlerts": [{"alertname": ALERT["alert"]}],
            "steps": [each | {"cronJob": "harm" if is_bad else "fix"} for each in _COMMON["steps"]],
        }
        if self.is_upgraded and self._revision % 2:
            self._staged["prepare"] = {"cronJob": "fix", "timeout": "20s"}
        self.edit()
        return self._staged["revision"]

    def edit(self, **changes):
        """With no changes, it applies the present revision as it was."""
        apply_roll(self._cluster.plane, "staged", **self._staged | changes)

    def delete(self):
        self._cluster.api.delete(f"{ROLLS}/staged")

    def has_ended(self):
        """Whether the staged roll is complete or stopped, so that a person would go on to a new revision."""
        rolls = self._cluster.api.get(ROLLS, fieldSelector="metadata.name=staged")["items"]
        conditions = (each for roll in rolls for each in roll.get("status", {}).get("conditions", ()))
        return any(each["reason"] in ("Done", "NodeFailed") for each in conditions)

    def end(self):
        self._cluster.api.delete(ROLLS)

    def answer_the_steps(self):
        """A node stops asking once a step runs on it."""
        for node in self._cluster.api.get("/api/v1/nodes", labelSelector=ASKS)["items"]:
            if any(each.get("planned") for each in record_of(node).get("attempts", ())):
                self._cluster.label(node["metadata"]["name"], ASKS, None)

    def answer_the_remediations(self, dice):
        for each in self._cluster.api.get(REMEDIATIONS)["items"]:
            if "status" not in each:
                status = {"conditions": [builders.condition("Succeeded", dice.choice(["True", "False"]))]}
                with suppress(ApiFailure):  # The operator may have withdrawn it.
                    path = f"{REMEDIATIONS}/{each['metadata']['name']}/status"
                    self._cluster.api.patch(path, {"status": status}, "merge")

    def unwanted_nodes(self):
        """Those that an autoscaler would remove."""
        return [
            node["metadata"]["name"]
            for node in self._cluster.api.get("/api/v1/nodes", labelSelector=f"!{MEMBER}")["items"]
            if record_of(node).get("phase") == "drained"
            and "karpenter.sh/do-not-disrupt" not in node["metadata"]["annotations"]
        ]
