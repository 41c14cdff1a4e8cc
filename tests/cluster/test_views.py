import msgspec
import pytest

from draino_py.cluster import budgets, nodes, pods, schema
from draino_py.cluster.job_templates import job_from
from draino_py.cluster.nodes import LONGEST_MESSAGE
from draino_py.core.drain.pod_rules import SAFE_TO_EVICT_ANNOTATION
from draino_py.core.objects.attempts import Kind, RepairAttempt
from draino_py.core.objects.node import Condition, Node
from draino_py.core.objects.pod import Controller
from draino_py.core.objects.record import Stamp, StampKind, UnreadableRecord, encode_record
from draino_py.core.values.keys import RECORD_ANNOTATION
from draino_py.sandbox import builders
from tests.core.builders import NOW, at, pod, record

CORDON_TAINT = "node.kubernetes.io/unschedulable"
TIME = "2030-01-01T00:00:00Z"
OWNER = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": True}
ANNOTATIONS = {"draino/drain-retry": "true", "example.com/note": "long"}


def raw(metadata=None, **parts):
    identity = {"namespace": "ns", "name": "x", "uid": "uid", "resourceVersion": "7"}
    return {"metadata": identity | (metadata or {}), **parts}


def node_view(body):
    return nodes.node_view(msgspec.convert(body, schema.Node))


def pod_view(body):
    return pods.pod_view(msgspec.convert(body, schema.Pod))


def budget_view(body):
    return budgets.budget_view(msgspec.convert(body, schema.Budget))


def test_a_bare_node():
    view = node_view(raw(spec={}, status={"conditions": None}))
    assert (view, view.version) == (Node("x", "uid"), 7)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"status": "True", "lastTransitionTime": TIME}, Condition("T", "True", NOW)),
        ({"status": "true", "lastTransitionTime": None}, Condition("T", "True")),
        ({"status": "FALSE", "lastTransitionTime": "0001-01-01T00:00:00Z"}, Condition("T", "False")),
        ({"message": "m" * 9999}, Condition("T", "", None, "m" * LONGEST_MESSAGE)),
    ],
)
def test_a_condition(fields, expected):
    assert node_view(raw(status={"conditions": [{"type": "T", **fields}]})).conditions == (expected,)


def test_a_node_keeps_only_our_annotations():
    assert node_view(raw({"annotations": ANNOTATIONS})).annotations == {"draino/drain-retry": "true"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [(encode_record(record()), record()), ("", UnreadableRecord("it is not a JSON object"))],
)
def test_the_record(text, expected):
    assert node_view(raw({"annotations": {RECORD_ANNOTATION: text}})).record == expected


def test_the_managers_of_the_cordon():
    fields = [
        {"manager": "kubelet", "fieldsV1": {"f:spec": {"f:providerID": {}}}},
        {"manager": "kubectl", "fieldsV1": {"f:spec": {"f:unschedulable": {}}}},
        {"manager": "silent"},
    ]
    view = node_view(raw({"managedFields": fields}, spec={"unschedulable": True}))
    assert view.cordon_managers == ("kubectl",)


@pytest.mark.parametrize(
    ("metadata", "taint", "sign"),
    [
        ({}, CORDON_TAINT, ""),
        ({}, "DeletionCandidateOfClusterAutoscaler", ""),
        ({}, "ToBeDeletedByClusterAutoscaler", "it has the taint ToBeDeletedByClusterAutoscaler"),
        ({}, "karpenter.sh/disrupted", "it has the taint karpenter.sh/disrupted"),
        ({"deletionTimestamp": TIME}, "other", "it has a deletion timestamp"),
    ],
)
def test_a_node_that_is_being_removed(metadata, taint, sign):
    assert node_view(raw(metadata, spec={"taints": [{"key": taint}]})).leaving == sign


@pytest.mark.parametrize(
    ("owners", "expected"),
    [
        ([], None),
        ([OWNER | {"controller": False}], None),
        (
            [OWNER | {"controller": None, "uid": "2"}, OWNER],
            Controller("apps", "DaemonSet", "ns", "agent", "1"),
        ),
        ([OWNER | {"apiVersion": "v1", "kind": "Node"}], Controller("", "Node", "ns", "agent", "1")),
    ],
)
def test_the_controller_of_a_pod(owners, expected):
    assert pod_view(raw({"ownerReferences": owners})).controller == expected


@pytest.mark.parametrize(
    ("part", "fields", "attribute", "expected"),
    [
        ("spec", {}, "grace_seconds", 30),
        ("spec", {"terminationGracePeriodSeconds": 0}, "grace_seconds", 0),
        ("spec", {"terminationGracePeriodSeconds": -1}, "grace_seconds", 0),
        ("spec", {"priority": 9}, "priority", 9),
        ("spec", {"volumes": [{"emptyDir": {}}]}, "has_empty_dir", True),
        ("spec", {"volumes": [{"projected": {}}]}, "has_empty_dir", False),
        ("spec", {"volumes": [{"persistentVolumeClaim": {"claimName": "c"}}]}, "claims", ("c",)),
        ("spec", {"volumes": [{"name": "v", "ephemeral": {}}]}, "claims", ("x-v",)),
        ("spec", {"tolerations": [{"operator": "Exists"}]}, "tolerates_cordon", True),
        ("spec", {"tolerations": [{"key": CORDON_TAINT, "effect": "NoSchedule"}]}, "tolerates_cordon", True),
        ("spec", {"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}, "tolerates_cordon", False),
        ("spec", {"tolerations": [{"key": "gpu"}]}, "tolerates_cordon", False),
        ("status", {"phase": "Succeeded"}, "finished", True),
        ("status", {"phase": "Failed"}, "finished", True),
        ("status", {"phase": "Pending"}, "finished", False),
        ("status", {"conditions": [{"type": "Ready", "status": "True"}]}, "ready", True),
        ("status", {"conditions": [{"type": "PodScheduled", "status": "True"}]}, "ready", False),
        ("metadata", {"deletionTimestamp": TIME}, "deletion_due", NOW),
        ("metadata", {"deletionGracePeriodSeconds": 5}, "deletion_grace_seconds", 5),
    ],
)
def test_a_pod(part, fields, attribute, expected):
    assert getattr(pod_view(raw(**{part: fields})), attribute) == expected


def expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}


@pytest.mark.parametrize(
    ("selector", "covers"),
    [
        (None, False),
        ({}, True),
        ({"matchLabels": {"app": "web"}}, True),
        ({"matchLabels": {"app": "web", "tier": "a"}}, False),
        (expression("app", "In", "db", "web"), True),
        (expression("app", "NotIn", "web"), False),
        (expression("tier", "NotIn", "a"), True),
        (expression("app", "Exists"), True),
        (expression("app", "DoesNotExist"), False),
        ({"matchLabels": {"app": "web"}} | expression("tier", "Exists"), False),
    ],
)
def test_which_pods_a_budget_covers(selector, covers):
    budget = budget_view(raw(spec={"selector": selector}))
    assert budget.covers(pod(labels={"app": "web"})) is covers
    assert not budget.covers(pod(labels={"app": "web"}, namespace="other"))


def test_a_budget_is_shut_until_its_controller_has_counted():
    assert budget_view(raw()).disruptions_allowed == 0
    assert budget_view(raw(status={"disruptionsAllowed": 2})).disruptions_allowed == 2


def test_of_a_cordoned_nodes_annotations_only_ours_and_those_that_we_set_are_kept():
    stamped = record(stamps=(Stamp(StampKind.ANNOTATION, "stamped", "x" * 9000),))
    notes = {
        "huge": "x" * 200_000,
        "small": "x",
        "stamped": "x" * 9000,
        RECORD_ANNOTATION: encode_record(stamped),
    }
    view = node_view(raw({"annotations": notes}, spec={"unschedulable": True}))
    assert view.annotations.keys() == notes.keys() - {"huge", "small"}
    assert view.annotation_bytes > 209_000


def test_of_a_pods_annotations_only_those_that_the_rules_read_are_kept():
    notes = {"keep": "yes", SAFE_TO_EVICT_ANNOTATION: "false", "other": "x"}
    view = pods.pod_view(msgspec.convert(raw({"annotations": notes}), schema.Pod), ["keep", "absent"])
    assert view.annotations.keys() == notes.keys() - {"other"}


@pytest.mark.parametrize(("own", "seconds"), [({}, 600 + 24 * 3600), ({"ttlSecondsAfterFinished": 0}, 600)])
def test_a_job_stays_as_long_as_its_template_says_but_always_outlives_its_step(own, seconds):
    template = builders.cron_job("mend", "ns")["spec"]["jobTemplate"]
    template["spec"] |= own
    job = job_from(template, "job", "node", RepairAttempt("mend", Kind.STEP, NOW, at(600)))
    assert job["spec"]["ttlSecondsAfterFinished"] == seconds
