"""The NodeRolls that a story draws, and what the manual says that their fields mean.

A Job's CronJob is named ROLL.REVISION.EDITION.STEP or ROLL.CHECK, so the judge can tell whose it is.
"""

from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple

from draino_py.core.policy.windows import parse_window
from draino_py.core.values.durations import parse_duration
from tests.simulator.settings import ASKS, MEMBER

ROLLS = ("drain-one", "drain-two")
# What a revision does to the nodes that get it. Its name ends in one of these.
EFFECTS = ("breaks", "kills", "breaks-later", "kills-later", "fails-checks")
TYPOS = ({"windows": ["Mon 25:00-26:00"]}, {"maxUnavailable": "one"}, {"pasued": True})
CHECKS = {"verify": "verify", "beforeDrain": "before", "afterReturn": "after"}
CANARY = {"name": "canary", "count": 1, "soak": "200s"}
ZONES = {"name": "zones", "oneAtATime": "zone"}
SERVERS = {"name": "servers", "nodeSelector": {"matchLabels": MEMBER}}
# No story gets this far, unless a move lets weeks pass.
EVERY_HOURS = 500
STAGES = (
    [CANARY],
    [CANARY],
    [CANARY, ZONES],
    [CANARY | {"count": 2}],
    [ZONES],
    [CANARY, {"name": "workers", "allowUnfinished": 1}],
    [SERVERS, {"name": "agents"}],
)

window = lru_cache(parse_window)


class Step(NamedTuple):
    roll: str
    revision: str
    # It goes up when the steps are edited and the revision is not.
    edition: str
    name: str


def step_of(cron_job):
    """None unless it is one of a roll's steps."""
    parts = cron_job.split(".")
    return Step(*parts) if len(parts) == len(Step._fields) else None


def draw_roll(dice, name, number):
    def job(source, **more):
        return {"cronJob": f"{name}.{source}", "timeout": "100s", **more}

    revision = f"r{number}-{dice.choice(EFFECTS) if dice.random() < 0.35 else 'good'}"
    spec = {
        "revision": revision,
        "nodeSelector": dice.choice([{}, {}, {"matchLabels": {"pool": "p"}}]),
        "until": dice.choice(["Repaired"] * 12 + ["Rebooted", "Rebooted", "Replaced", "Cancelled"]),
        "maxUnavailable": dice.choice([1, 2, 3]),
    }
    extras = {key: job(source) for key, source in CHECKS.items()} | {
        "pauseAfterReturn": "20s",
        "waitForAlerts": [{"severity": "critical"}],
        "maxPodDelay": "200s",
        "windows": ["00:00-00:02", "00:05-00:15", "00:25-02:00"],
        "stopAfterFailures": 2,
        "onlyIf": [{"condition": ASKS}],
    }
    spec |= {key: value for key, value in extras.items() if dice.random() < 0.25}
    if dice.random() < 0.7:
        spec["stages"] = dice.choice(STAGES)
    for key in ("verify", "afterReturn") if spec["until"] in ("Replaced", "Cancelled") else ():
        spec.pop(key, None)
    if spec["until"] == "Repaired" and (dice.random() < 0.9 or canaries(spec)):
        patch = job(f"{revision}.0.patch", name="patch")
        reboot = job(f"{revision}.0.reboot", name="reboot", runOn="Node", reboots=True)
        spec["steps"] = [patch, reboot][dice.randrange(2) :]
    # The operator refuses these together.
    if spec["until"] in ("Replaced", "Cancelled"):
        return {key: each for key, each in spec.items() if key not in ("verify", "afterReturn")}
    if spec["until"] == "Repaired" and "steps" not in spec and canaries(spec):
        del spec["stages"]
    return spec


def with_more_fields(dice, name, spec):
    """Apart from `draw_roll`, as each throw of the dice changes the rest of a seed's story."""
    spec, has_steps = dict(spec), "steps" in spec
    if spec["until"] in ("Repaired", "Rebooted") and dice.random() < 0.6:
        spec["prepare"] = {"cronJob": f"{name}.prepare", "timeout": "100s"}
    if spec["until"] == "Replaced" and not canaries(spec):
        spec["until"] = "Deleted"
    if has_steps and "onlyIf" not in spec and dice.random() < 0.35:
        patch = {"name": "patch", "cronJob": f"{name}.{spec['revision']}.0.patch", "timeout": "100s"}
        spec |= {"drain": False, "steps": [patch]}
    elif has_steps and "onlyIf" not in spec and dice.random() < 0.4:
        spec["expect"] = {"kernelVersion": spec["revision"]}
    if has_steps and "onlyIf" not in spec and dice.random() < 0.4:
        spec["every"] = f"{EVERY_HOURS}h"
    if has_steps and SERVERS in spec.get("stages", ()):
        spec["stages"] = [SERVERS | {"steps": with_new_steps(spec, "own")["steps"]}, *spec["stages"][1:]]
    return spec


def steps_for(spec, node):
    first = spec.get("stages", [{}])[0]
    return first["steps"] if "steps" in first and node.is_quorum_member else spec.get("steps", ())


def with_new_steps(spec, edition):
    def edited(step):
        return step | {"cronJob": ".".join(step_of(step["cronJob"])._replace(edition=str(edition)))}

    return spec | {"steps": list(map(edited, spec["steps"]))} if "steps" in spec else spec


def in_short(spec):
    """For a story's lines."""
    steps = {"steps": [step["name"] for step in spec["steps"]]} if "steps" in spec else {}
    return " ".join(key if key in CHECKS else f"{key}={value}" for key, value in (spec | steps).items())


def selects(spec, node):
    return spec["nodeSelector"].get("matchLabels", {}).items() <= node.labels.items()


def why_no(spec, now):
    """Why the spec alone lets nothing start. It is None for a deleted roll. Windows need `now`."""
    if spec is None:
        return "is deleted"
    if any(typo.items() <= spec.items() for typo in TYPOS):
        return "has a typo"
    if spec.get("paused"):
        return "is paused"
    if now and "windows" in spec and not any(window(each).contains(now) for each in spec["windows"]):
        return "is outside its window"
    return ""


def canaries(spec):
    return spec.get("stages", [{}])[0].get("count", 0)


def soak(spec):
    return parse_duration(spec["stages"][0]["soak"]) if canaries(spec) else timedelta()


def goes_late(spec, node):
    """The control plane goes last, unless a stage puts it first."""
    return node.is_quorum_member != any(each["name"] == "servers" for each in spec.get("stages", ()))


def may_be_left_behind(spec):
    return sum(stage.get("allowUnfinished", 0) for stage in spec.get("stages", ()))
