"""The shipped CRD is current, refuses what it can, and takes the examples."""

import json

import pytest
import yaml

from draino_py.core.policy.drain_policy import DrainPolicy, read_policy
from draino_py.core.policy.settings import Policy
from draino_py.sandbox.api import ApiFailure
from tests.manifests.crds import generated, policy_crd
from tests.story import (
    BROKEN,
    MANIFESTS,
    POLICIES,
    ROLLS,
    await_phase,
    catch_up,
    in_hand,
    node_roll,
    policy,
    record,
    set_reason,
)

EXAMPLES = MANIFESTS / "policies/examples"


def test_the_generated_files_are_current():
    assert [path for path, text in generated().items() if path.read_text() != text] == [], "run make generate"


@pytest.mark.parametrize("folder", ["policies", "history"])
def test_neither_helm_nor_argo_cd_nor_flux_deletes_a_crd(folder):
    notes = yaml.safe_load((MANIFESTS / folder / "crd.yaml").read_text())["metadata"]["annotations"]
    assert notes["helm.sh/resource-policy"] == "keep"
    assert set(notes["argocd.argoproj.io/sync-options"].split(",")) == {"Prune=false", "Delete=false"}
    assert notes["kustomize.toolkit.fluxcd.io/prune"] == "disabled"


def test_kubectl_explain_has_words_for_every_field():
    def undescribed(schema, path):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            yield from [] if field.get("description") else [f"{path}.{name}"]
            yield from undescribed(field, f"{path}.{name}")

    assert list(undescribed(policy_crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"], "")) == []


MISTAKES = [
    ({"nodeSelector": None}, "spec.nodeSelector"),
    ({"nodeSelector": {"pool": "gpu"}}, "spec.nodeSelector"),
    ({"nodeSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, "spec.nodeSelector"),
    ({"nodeSelector": {"matchLabels": {"pool": "a,b"}}}, "spec.nodeSelector"),
    ({"drainBufer": "1m"}, "spec.drainBufer"),
    ({"drainBuffer": "1d"}, "spec.drainBuffer"),
    ({"drainBuffer": 30}, "spec.drainBuffer"),
    ({"maxCordoned": "101%"}, "spec.maxCordoned"),
    ({"maxCordoned": -1}, "spec.maxCordoned"),
    ({"maxCordonedPer": ["zone"]}, "spec.maxCordonedPer"),
    ({"maxConcurrentDrains": "1"}, "spec.maxConcurrentDrains"),
    ({"drainWindows": "22:00-06:00"}, "spec.drainWindows"),
    ({"skipDrain": "yes"}, "spec.skipDrain"),
    ({"drainedLabels": ["reboot"]}, "spec.drainedLabels"),
    ({"verify": {}}, "spec.verify.cronJob"),
    ({"repair": {"steps": [{"name": "a"}]}}, "spec.repair.steps[0]"),
    ({"repair": {"steps": [{"cronJob": "a"}]}}, "spec.repair.steps[0].name"),
    ({"repair": {"steps": [{"name": "a", "cronJob": "a"}] * 2}}, "spec.repair.steps"),
    (
        {"repair": {"steps": [{"name": "a", "cronJob": "a", "runOn": "Node", "fences": True}]}},
        "spec.repair.steps[0]",
    ),
    ({"repair": {"steps": [{"name": "a", "template": {"kind": "Foo"}}]}}, "spec.repair.steps[0].template"),
    ({"triggers": [{}]}, "spec.triggers[0]"),
    ({"triggers": [{"condition": "A", "taint": "b"}]}, "spec.triggers[0]"),
    ({"triggers": [{"taint": "b", "reason": "c"}]}, "spec.triggers[0]"),
    ({"triggers": [{"condition": "Ready=False"}]}, "spec.triggers[0].condition"),
    ({"triggers": [{"condition": "A", "status": False}]}, "spec.triggers[0].status"),
    ({"triggers": [{"condition": "A", "for": "10"}]}, "spec.triggers[0].for"),
    ({"triggers": [{"condition": "A", "reason": "x" * 257}]}, "spec.triggers[0].reason"),
    ({"triggers": [{"condition": "A", "clearedBy": "Magic"}]}, "spec.triggers[0].clearedBy"),
    ({"triggers": [{"label": "no spaces"}]}, "spec.triggers[0].label"),
    ({"triggers": [{"name": "a", "condition": "A"}, {"name": "a", "condition": "B"}]}, "spec.triggers"),
    ({"triggers": [{"condition": "A"}] * 33}, "spec.triggers"),
]


def test_the_server_and_our_reader_both_refuse_each_mistake_by_its_field(plane, policies):
    for spec, field in MISTAKES:
        wrong = policy("wrong", **spec)
        refusal = plane.kubectl("create", "--dry-run=server", "-f-", input=json.dumps(wrong), check=False)
        assert field.replace(".drainBufer", "") in refusal.stderr, spec
        assert field in read_policy(DrainPolicy("wrong", wrong["spec"]), Policy(())).problem, spec


SLIPS = [
    {"nodeSelector": {"pool": "web"}},
    {"nodeSelector": {"matchLabel": {"pool": "web"}}},
    {"onlyif": [{"condition": "RebootRequired"}]},
    {"onlyIf": [{"condition": "RebootRequired", "for": "1m", "reson": "Kernel"}]},
    {"stages": [{"name": "canary", "cout": 1}]},
    {"stages": [{"name": "canary", "nodeSelector": {"pool": "web"}}]},
]


@pytest.mark.main_scenario
def test_no_client_gets_an_unknown_field_pruned(plane, cluster, policies):
    """This client asks for no validation, as Helm 3 does not."""
    misplaced = node_roll() | {"onlyIf": [{"condition": "RebootRequired"}]}
    wrong = [(ROLLS, misplaced), *((ROLLS, node_roll(**each)) for each in SLIPS)]
    wrong += [(POLICIES, policy("a", nodeSelector={"pool": "web"})), (POLICIES, policy("a", dryrun=True))]
    for path, body in wrong:
        with pytest.raises(ApiFailure, match="unknown field"):
            cluster.api.create(path, body)
    cluster.api.create(ROLLS, node_roll(onlyIf=[{"condition": "RebootRequired", "for": "1m"}], windows=None))


def test_the_folder_installs_no_policy(plane, policies):
    assert "drainpolicy." not in plane.kubectl("apply", "--dry-run=server", "-f", EXAMPLES.parent).stdout


XID = "detected XID-%d on the instance, review kernel logs for additional information."
# As each vendor's agent writes it: a fault, and something alike that is none.
SIGNS = {
    "node-problem-detector": (
        ("XfsShutdown", "True", "XfsHasShutdown"),
        (BROKEN, "True", "DockerHung"),
        "xfs",
    ),
    "eks": (
        ("KernelReady", "False", "ForkFailedOutOfPIDs"),
        ("KernelReady", "True", "KernelIsReady"),
        "kernel",
    ),
    "aks": (
        (
            "VMEventScheduled",
            "True",
            "VMEventScheduled",
            "Redeploy Scheduled: Thu, 29 Oct 2026 14:34:26 GMT.",
        ),
        ("VMEventScheduled", "True", "VMEventScheduled", "Freeze Scheduled: Thu, 29 Oct 2026 14:34:26 GMT."),
        "maintenance",
    ),
    "gke": (None, ("Other", "True", "Other"), "scheduled"),
    "gpu": (
        # A later fault has replaced the reason, and added to the message.
        ("AcceleratedHardwareReady", "False", "NvidiaXID119Error", f"{XID % 79}; {XID % 119}"),
        ("AcceleratedHardwareReady", "True", "NvidiaGPUIsReady"),
        "xid",
    ),
}


@pytest.mark.parametrize("example", sorted(path.stem for path in EXAMPLES.iterdir()))
def test_each_example_drains_for_its_vendors_sign_and_no_other(plane, cluster, draino, policies, example):
    plane.kubectl("apply", "-f", EXAMPLES / f"{example}.yaml")
    assert len(plane.api.get(POLICIES)["items"]) == 1
    faulty, sound = cluster.add_nodes(2, labels={"pool": "gpu"})
    fault, harmless, trigger = SIGNS[example]
    set_reason(cluster, sound, *harmless)
    if fault:
        set_reason(cluster, faulty, *fault)
    else:
        cluster.label(faulty, "cloud.google.com/scheduled-maintenance-time", "1795143600")
    draino("--policies")
    await_phase(cluster, faulty, "drained")
    catch_up(cluster)
    assert in_hand(cluster) == [faulty]
    assert (record(cluster, faulty)["policy"], record(cluster, faulty)["triggers"][0]) == (example, trigger)
