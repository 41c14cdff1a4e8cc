"""The roles grant what the code asks for, and the operator uses all of it."""

import json
import subprocess
from functools import partial

import pytest
import yaml

from draino_py.cli.draino_flags import parse_settings
from draino_py.core.policy.permissions import (
    OPTIONAL_ROLES,
    POD_EVENT_PERMISSIONS,
    REPLICA_PERMISSIONS,
    ROLL_PERMISSIONS,
    RUN_PERMISSIONS,
    Permission,
    repair_permissions,
    required_permissions,
    rescheduler_permissions,
)
from draino_py.sandbox import builders
from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.manifests.roles import generated
from tests.story import (
    BROKEN,
    MANIFESTS,
    ROOT,
    RUNS,
    add_claim,
    add_lone_replica,
    apply_roll,
    attach,
    await_healed,
    await_phase,
    await_running,
    forbidden_requests,
    heal,
    operator_requests,
)

ACCOUNT = {"kind": "ServiceAccount", "name": "draino", "namespace": "kube-system"}
OPTIONAL = {
    "surge": "--surge-deployments",
    "hand-over": "--drained-label=a=b",
    "capacity": "--require-capacity",
}
# Their own tests use these roles.
FEATURES = {
    "policies": "--policies",
    "history": "--history",
    "reserve": "--reserve-capacity",
    "pod-events": "--pod-events",
}


def roles_in(*folders):
    return [
        each
        for folder in folders
        for each in yaml.safe_load_all((MANIFESTS / folder / "rbac.yaml").read_text())
    ]


RBAC = roles_in(".", *OPTIONAL)


def role_of(binding, objects=RBAC):
    kind, name = binding["roleRef"]["kind"], binding["roleRef"]["name"]
    namespace = binding["metadata"]["namespace"] if kind == "Role" else None
    [role] = (
        each
        for each in objects
        if (each["kind"], each["metadata"]["name"], each["metadata"].get("namespace"))
        == (kind, name, namespace)
    )
    return role


def bindings(objects=RBAC):
    return [each for each in objects if each["kind"].endswith("RoleBinding")]


def granted(objects=RBAC):
    return {
        Permission(verb, group, resource, binding["metadata"].get("namespace", ""))
        for binding in bindings(objects)
        for rule in role_of(binding, objects)["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def unused(plane, offset):
    used = set()
    for event in operator_requests(plane, offset):
        if target := event.get("objectRef"):
            resource = "/".join(filter(None, [target["resource"], target.get("subresource")]))
            for scope in ("", target.get("namespace", "")):
                used.add(Permission(event["verb"], target.get("apiGroup", ""), resource, scope))
    return sorted(map(str, granted() - used))


@pytest.mark.parametrize("folders", [[], *([folder] for folder in OPTIONAL_ROLES)])
def test_the_roles_grant_exactly_the_permissions_that_the_code_requires(folders):
    settings = parse_settings([BROKEN, *filter(None, map((OPTIONAL | FEATURES).get, folders))], {})
    required = required_permissions(settings.config, settings.election.namespace, settings.election.name)
    required = {each for each in required if each.resource != "events"}
    required |= {
        *POD_EVENT_PERMISSIONS,
        *ROLL_PERMISSIONS,
        *RUN_PERMISSIONS,
        *REPLICA_PERMISSIONS,
        *(OPTIONAL_ROLES["notice"] if "notice" in folders else ()),
    }
    assert granted(roles_in(".", *folders)) == required


def test_the_repair_roles_grant_exactly_what_it_requires():
    assert sorted(map(str, granted(roles_in("repair")))) == sorted(
        map(str, repair_permissions("draino-repair"))
    )


def test_the_reschedulers_roles_grant_exactly_what_it_requires():
    required = rescheduler_permissions("kube-system", "k8s-spot-rescheduler", "kube-system", "draino-pause")
    assert granted(roles_in("rescheduler")) == set(required)


def test_every_role_is_generated_and_current():
    files = generated()
    assert set(MANIFESTS.rglob("*rbac.yaml")) <= files.keys()
    assert [path for path, text in files.items() if path.read_text() != text] == [], "run make generate"


@pytest.mark.parametrize("folder", [".", "rescheduler"])
def test_a_shipped_role_names_each_lease_and_config_map_that_it_reaches(folder):
    rules = [rule for each in roles_in(folder) for rule in each.get("rules", ())]
    unnamed = [
        (resource, verb)
        for rule in rules
        for resource in {"leases", "configmaps"} & set(rule["resources"])
        for verb in rule["verbs"]
        if "resourceNames" not in rule
    ]
    assert unnamed == [("leases", "create")]  # RBAC cannot limit a create by name.


def test_every_role_is_bound_and_to_our_account_alone():
    assert all(binding["subjects"] == [ACCOUNT] for binding in bindings())
    bound = [role_of(binding) for binding in bindings()]
    assert [each for each in RBAC if each["kind"].endswith("Role") and each not in bound] == []


def has_a_run_of(cluster, generation):
    specs = (each["spec"] for each in cluster.api.get(RUNS)["items"])
    return any((each["roll"], each.get("generation")) == ("patching", generation) for each in specs)


def test_one_story_uses_every_granted_verb_and_is_forbidden_nothing(cluster, plane, proxy, draino, grant):
    """A new permission needs a scene here, under a comment that names it."""
    node = cluster.add_node("node")
    for workload in (builders.daemonset("agent"), builders.statefulset("db")):
        cluster.create(workload)
        await_running(cluster, workload["metadata"]["name"], 1)
    add_lone_replica(cluster, "lone", volumes=[add_claim(cluster, "shared", "ReadWriteMany")])
    cluster.add_node("spare")
    for folder in OPTIONAL:
        grant(folder)
    offset = plane.audit_offset()

    # nodes: list, watch. leases: get, create, update.
    draino(BROKEN, *OPTIONAL.values(), "--history-for=0s", via=proxy)

    # nodes: patch, and get after a conflict. nodes/status: patch. events: create.
    proxy.add(Rule("PATCH /api/v1/nodes/", times=1, before=lambda: cluster.label(node, "raced", "yes")))
    cluster.set_condition(node, BROKEN)

    # pods and budgets: list, watch. daemonsets and statefulsets: get. pods/eviction: create.
    # replicasets and claims: get. deployments: get, patch.
    await_phase(cluster, node, "drained")

    # volumeattachments: list, watch.
    attach(cluster, "slow", node)
    cluster.api.delete(f"/apis/apps/v1/namespaces/{cluster.namespace}/statefulsets/db")
    wait_for(lambda: proxy.requests("volumeattachments.*watch"))

    # noderolls: list, watch, and create for a roll that 0.1.0 left. noderolls/status: patch.
    old = {
        "owner": "draino",
        "uid": cluster.node("spare")["metadata"]["uid"],
        "startedAt": builders.timestamp(),
    }
    old |= {"selector": "none", "maxUnavailable": "1", "until": "rebooted", "turn": "waiting"}
    cluster.annotate("spare", "draino/roll", json.dumps(old))

    # noderollruns: list, watch, create, update after an edit, and delete once it is old and not the latest.
    for generation, revision in enumerate("112", 1):
        apply_roll(plane, revision=revision, maxUnavailable=generation, paused=True)
        wait_for(partial(has_a_run_of, cluster, generation))

    # events: patch, as they repeat.
    heal(cluster, node)
    await_healed(cluster, node)
    cluster.set_condition(node, BROKEN)
    await_phase(cluster, node, "drained")

    try:
        wait_for(lambda: not unused(plane, offset), timeout=15)
    except TimeoutError:
        assert unused(plane, offset) == []
    assert forbidden_requests(plane, offset) == []


def test_another_lease_name_is_refused_with_its_fix_and_runs_once_that_is_applied(
    cluster, plane, draino, plugin
):
    flags = (BROKEN, "--leader-election-token-name=draino-other")
    refused = draino(*flags, ready=False, instance_role=False)
    assert refused.wait() == 1
    for said in (
        refused.output(),
        " ".join(plugin("--instance=draino-other", "doctor", code=1).stdout.split()),
    ):
        assert "the Lease kube-system/draino-other or the ConfigMap kube-system/draino-other-pause" in said
        assert "'Another name or namespace' in docs/reference/security.md" in said

    section = (ROOT / "docs/reference/security.md").read_text().split("## Another name or namespace")[1]
    command = section.split("```sh")[1].split("|")[0].replace("draino-gpu", "draino-other")
    plane.kubectl("apply", "-f-", input=subprocess.check_output(command.split(), cwd=ROOT, text=True))
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    draino(*flags, instance_role=False)
    await_phase(cluster, node, "drained")

    ask = ("auth", "can-i", "-nkube-system", "--as=system:serviceaccount:kube-system:draino")
    for other in (("update", "leases/kube-scheduler"), ("list", "configmaps")):
        assert plane.kubectl(*ask, *other, check=False).stdout == "no\n"
