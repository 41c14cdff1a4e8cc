"""Builders for the tests of pure logic. Times are seconds from NOW."""

from datetime import UTC, datetime, timedelta

from draino_py.core.objects.node import Condition, Node
from draino_py.core.objects.pod import Budget, Controller, Pod
from draino_py.core.objects.record import Phase, Record
from draino_py.core.policy.settings import Config, Limits, Policy
from draino_py.core.policy.triggers import parse_condition
from draino_py.core.values.labels import EVERY_NODE
from draino_py.core.values.selectors import Selector

NOW = datetime(2030, 1, 1, tzinfo=UTC)
BROKEN = "KernelDeadlock"


def at(seconds):
    return None if seconds is None else NOW + timedelta(seconds=seconds)


def policy(*conditions, **fields):
    return Policy(tuple(map(parse_condition, conditions or [BROKEN])), **fields)


def config(*conditions, limits=None, node_filter=EVERY_NODE, **fields):
    return Config(policy(*conditions, **fields), limits or Limits(), node_filter)


def condition(status="True", since=-60, type=BROKEN):
    return Condition(type, status, at(since))


def node(*conditions, name="node", uid="uid", version=1, **fields):
    return Node(name, uid, version, conditions=conditions, **fields)


def record(**fields):
    defaults = {
        "owner": "draino",
        "uid": "uid",
        "phase": Phase.SCHEDULED,
        "conditions": (parse_condition(BROKEN),),
        "cordoned_by": "draino",
        **dict.fromkeys(("offending_since", "cordoned_at", "queued_at", "expected_at"), NOW),
    }
    return Record(**defaults | fields)


def queued(uid="uid", **fields):
    """A broken node that we have cordoned."""
    return node(condition(), uid=uid, unschedulable=True, record=record(uid=uid), **fields)


def controller(kind="ReplicaSet", group="apps", name="owner"):
    return Controller(group, kind, "ns", name, f"uid-{name}")


def pod(name="pod", **fields):
    """A pod that a drain evicts, with a controller of its own."""
    return Pod(**{"namespace": "ns", "name": name, "uid": name, "controller": controller(name=name)} | fields)


def budget(allowed=0, version="1", name="budget", **fields):
    """Covers every pod."""
    return Budget("ns", name, version, Selector(), allowed, **fields)
