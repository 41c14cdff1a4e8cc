"""The roles grant what the code asks for, and the operator uses all of it."""

import yaml

from draino_py.cli.draino_flags import parse_settings
from draino_py.core.permissions import Permission, required_permissions
from draino_py.sandbox import builders
from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.story import (
    BROKEN,
    MANIFESTS,
    add_budget,
    await_healed,
    await_phase,
    await_running,
    evictions,
    forbidden_requests,
    heal,
    operator_requests,
)

ACCOUNT = {"kind": "ServiceAccount", "name": "draino", "namespace": "kube-system"}
RBAC = list(yaml.safe_load_all((MANIFESTS / "rbac.yaml").read_text()))


def role_of(binding):
    kind, name = binding["roleRef"]["kind"], binding["roleRef"]["name"]
    namespace = binding["metadata"]["namespace"] if kind == "Role" else None
    [role] = (
        each
        for each in RBAC
        if (each["kind"], each["metadata"]["name"], each["metadata"].get("namespace"))
        == (kind, name, namespace)
    )
    return role


def bindings():
    return [each for each in RBAC if each["kind"].endswith("RoleBinding")]


def granted():
    return {
        Permission(verb, group, resource, binding["metadata"].get("namespace", ""))
        for binding in bindings()
        for rule in role_of(binding)["rules"]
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


def test_the_roles_grant_exactly_the_permissions_that_the_code_requires():
    settings = parse_settings([BROKEN], {})
    required = required_permissions(settings.policy, settings.election.namespace, settings.election.name)
    assert sorted(map(str, granted())) == sorted(map(str, required))


def test_every_role_is_bound_and_to_our_account_alone():
    assert all(binding["subjects"] == [ACCOUNT] for binding in bindings())
    bound = [role_of(binding) for binding in bindings()]
    assert [each for each in RBAC if each["kind"].endswith("Role") and each not in bound] == []


def test_one_story_uses_every_granted_verb_and_is_forbidden_nothing(cluster, plane, proxy, draino):
    """A new permission needs a scene here, under a comment that names it."""
    node = cluster.add_node("node")
    for workload in (builders.deployment("web", 1), builders.daemonset("agent"), builders.statefulset("db")):
        cluster.create(workload)
        await_running(cluster, workload["metadata"]["name"], 1)
    budget = add_budget(cluster, "web", "web", minAvailable=1)
    offset = plane.audit_offset()

    # nodes: list, watch. leases: get, create, update.
    draino(BROKEN, via=proxy)

    # nodes: patch, and get after a conflict. nodes/status: patch. events: create.
    proxy.add(Rule("PATCH /api/v1/nodes/", times=1, before=lambda: cluster.label(node, "raced", "yes")))
    cluster.set_condition(node, BROKEN)

    # pods and budgets: list, watch. daemonsets and statefulsets: get. pods/eviction: create.
    wait_for(lambda: evictions(plane, offset), "the budget to refuse an eviction")
    cluster.api.patch(budget, {"spec": {"minAvailable": 0}}, "merge")
    await_phase(cluster, node, "drained")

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
