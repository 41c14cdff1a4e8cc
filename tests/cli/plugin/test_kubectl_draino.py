import os
import pty
import subprocess
import sys

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import COMMAND, started
from tests.story import (
    BROKEN,
    NEVER_STOPS,
    add_budget,
    add_pod,
    ago,
    annotations,
    asking,
    await_event,
    await_healed,
    await_phase,
    break_in_order,
    catch_up,
    cordoned,
    holder,
    let_stop,
    record,
    terminating,
)


def test_kubectl_finds_it_and_help_imports_neither_kopf_nor_the_client(plane, plugin):
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    environment = plugin.environment | {"PATH": path, "PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(
        [plane.kubectl_path, "draino", "--help"], env=environment, capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "explain NODE" in done.stdout
    assert {"draino_py", "kopf", "kubernetes"} & imported == {"draino_py"}


@pytest.mark.main_scenario
def test_status_shows_the_leader_the_limits_and_what_each_node_waits_for(cluster, draino, plugin):
    draining, queued, held, _ = cluster.add_nodes(4)
    add_pod(cluster, "slow", draining, annotations=NEVER_STOPS)
    started(cluster, draino, "--max-cordoned=50%", "--drain-buffer=1h", "--max-unhealthy=3")
    break_in_order(cluster, draining, queued)
    cluster.set_condition(held, BROKEN, message="\x1b[2Jboom\nline")
    wait_for(lambda: terminating(cluster, "slow"))

    status = plugin.json("status")
    assert (status["leader"], status["pause"], status["dryRun"]) == (holder(cluster), None, False)
    assert [(each["used"], each["allowed"]) for each in status["limits"]] == [(2, 2), (3, 3)]
    first, second, third = status["nodes"]
    assert (first["name"], first["evictions"]) == (draining, {"remaining": 1, "terminating": 1})
    assert (second["state"], second["waitsFor"]["reason"]) == ("scheduled", "drain-buffer")
    assert second["expectedStart"] > builders.timestamp(ago(minutes=-58))
    assert (third["state"], third["waitsFor"]["reason"]) == ("held", "max-cordoned")
    table = plugin("status").stdout
    assert "\x1b" not in table
    assert [held, "held", "KernelDeadlock=True"] in [line.split()[:3] for line in table.splitlines()]

    ours, theirs = pty.openpty()
    with plugin.start(
        [*COMMAND, "status", "--watch"], stdout=theirs, env=plugin.environment | {"TERM": "xterm"}
    ) as watching:
        screen = bytearray()
        try:
            wait_for(lambda: screen.extend(os.read(ours, 9999)) or b"\x1b[33mheld" in screen)
            let_stop(cluster, "slow")
            wait_for(lambda: screen.extend(os.read(ours, 9999)) or b"\x1b[32mdrained" in screen)
        finally:
            watching.kill()
            os.close(ours)
            os.close(theirs)


def test_explain_says_what_becomes_of_each_pod_under_a_dry_runs_policy(cluster, draino, plugin):
    node, spare = cluster.add_nodes(2, labels={"pool": "a"}, cpu="4")
    outsider = cluster.add_node("outsider", cpu="1")
    add_pod(cluster, "free", node, **asking(cpu=2))
    add_pod(cluster, "huge", node, **asking(cpu=9))
    add_pod(cluster, "guarded", node)
    add_pod(cluster, "bare", node, owner=None)
    add_budget(cluster, "strict", "guarded", minAvailable=1)
    started(cluster, draino, "--dry-run", "--node-label=pool=a", "--drain-delay=1h", name="draino-dry-run")
    cluster.set_condition(node, BROKEN)

    explained = plugin.json("explain", node)
    assert (explained["selected"], explained["conditions"][0]["offends"]) == (True, True)
    assert explained["node"]["waitsFor"]["reason"] == "drain-delay"
    bare, free, guarded, huge = explained["pods"]
    assert (bare["action"], bare["why"]) == ("leave", "unreplicated (use --evict-unreplicated-pods)")
    assert (free["action"], free["landing"]["node"]) == ("evict", spare)
    assert (guarded["action"], guarded["blockingBudgets"]) == ("blocked", [f"{cluster.namespace}/strict"])
    assert (huge["landing"]["fits"], "Insufficient cpu" in huge["landing"]["reason"]) == (False, True)
    assert "no (label filter: pool=a)" in plugin("explain", f"node/{outsider}").stdout
    assert "only a dry run is running" in plugin.error("drain", node)


def test_plan_needs_no_operator_and_writes_nothing(cluster, plane, proxy, plugin, tmp_path):
    cluster.add_nodes(3, "a", labels={"zone": "a"})
    cluster.add_node("b", conditions=[builders.condition(BROKEN, since=ago(hours=1))])
    cluster.add_node("c")
    kubeconfig = plane.write_kubeconfig(tmp_path / "config", plane.admin_token, proxy.url)
    flags = (
        "--kubeconfig",
        kubeconfig,
        "--context=sandbox",
        "plan",
        "--dry-run",
        "--max-cordoned=3",
        BROKEN,
        "Ready=Unknown,5m",
    )
    planned = plugin.json(*flags, "--assume", "zone=a:Ready", "--assume=c=KernelDeadlock")
    assert [(row["name"], row["actions"], row["state"]) for row in planned["nodes"]] == [
        ("b", ["cordon", "drain"], "draining"),
        ("a-1", ["cordon"], "scheduled"),
        ("a-2", ["cordon"], "scheduled"),
        ("a-3", [], "held"),
        ("c", [], "held"),
    ]
    assert "in 20m" in plugin(*flags, "--assume=zone=a:Ready").stdout
    assert "did you mean a-1?" in plugin.error(*flags, "--assume=a-11=Ready", code=2)
    assert "none of the listed conditions" in plugin.error(*flags, "--assume=c=Fire", code=2)
    assert {seen.method for seen in proxy.seen} == {"GET"}


def test_pause_returns_only_once_the_leader_has_seen_it(cluster, proxy, draino, plugin):
    node = cluster.add_node("node")
    operator = started(cluster, draino, via=proxy)
    blind = proxy.add(Rule("/configmaps", status=503))
    proxy.expire_watches("/configmaps")
    wait_for(lambda: blind.hits)
    with plugin.start([*COMMAND, "pause", "--reason=incident 42"]) as pausing:
        wait_for(lambda: cluster.api.find("/api/v1/namespaces/kube-system/configmaps/draino-pause"))
        renewals = len(proxy.requests("^PUT"))
        wait_for(lambda: len(proxy.requests("^PUT")) > renewals + 3)
        assert pausing.poll() is None
        proxy.remove(blind)
        assert pausing.wait(30) == 0
    assert operator.metric("draino_paused") == 1
    cluster.set_condition(node, BROKEN)
    assert plugin.json("status")["pause"]["reason"] == "incident 42"
    assert "Resumed" in plugin("resume").stdout
    assert operator.metric("draino_paused") == 0
    await_phase(cluster, node, "drained")


def test_hold_release_and_one_more_try(cluster, draino, plugin):
    node = cluster.add_node("node")
    add_pod(cluster, "web", node)
    add_budget(cluster, "web", "web", minAvailable=1)
    started(cluster, draino, "--max-grace-period=0", "--eviction-headroom=300ms")
    plugin("hold", node, "--reason=bad disk")
    assert plugin.json("status")["onHold"] == [node]
    cluster.set_condition(node, BROKEN)
    await_event(cluster, node, "DrainHeld", "draino/hold=true, by admin: bad disk")
    assert "has nothing to retry" in plugin.error("retry", node)
    plugin("release", node)
    await_phase(cluster, node, "failed")
    plugin("retry", node)
    wait_for(lambda: record(cluster, node)["failures"] == 2)
    catch_up(cluster)
    assert (record(cluster, node)["phase"], record(cluster, node)["failures"]) == ("failed", 2)
    assert "draino/retry-once" not in annotations(cluster, node)
    assert "disruption budget" in plugin("drain", node, "--wait", code=1).stderr.splitlines()[-1]
    assert record(cluster, node)["failures"] == 3
    assert "stays cordoned: it has KernelDeadlock=True" in plugin("cancel", node).stdout
    assert "was not queued by hand" in plugin.error("cancel", node)


def test_a_node_queued_by_hand_obeys_the_guards_and_can_be_taken_back(cluster, draino, plugin):
    node, other = cluster.add_nodes(2)
    add_pod(cluster, "web", node, annotations=NEVER_STOPS)
    add_pod(cluster, "bare", node, owner=None)
    started(cluster, draino, "--max-cordoned=1", "--skip-uncordon", "--heal-delay=1h")
    with plugin.start(
        [*COMMAND, "drain", node, "--wait", "--no-require-empty", "--reason=new disk"]
    ) as waiting:
        assert any("draining: 1 to go" in line for line in waiting.stderr)
        let_stop(cluster, "web")
        assert waiting.wait(30) == 0
        assert f"[{'#' * 30}] drained" in waiting.stderr.read()
        assert f"drained, but still runs {cluster.namespace}/bare" in waiting.stdout.read()
    await_event(cluster, node, "CordonSucceeded", "for a request by admin: new disk")
    plugin("drain", other)
    await_event(cluster, other, "DrainHeld", "--max-cordoned=1")
    plugin("cancel", node)
    assert not cordoned(cluster, node)
    await_healed(cluster, node)
    await_phase(cluster, other, "drained")


def test_doctor_is_content_with_a_sound_cluster_and_names_each_problem_with_its_fix(
    cluster, plane, draino, plugin
):
    node = cluster.add_node("node", conditions={BROKEN: "False"})
    operator = started(cluster, draino)
    report = plugin.json("doctor")
    assert report["ok"]
    assert [each["name"] for each in report["checks"] if each["result"] == "not checked"] == [
        "installation",
        "permissions",
    ]
    assert "not checked" in plugin("doctor").stdout
    operator.stop()

    def install(name, image, *arguments):
        container = {"name": "draino", "image": image, "command": ["/draino", *arguments]}
        cluster.create(builders.deployment(name, 1, containers=[container]))

    install("ours", "draino-py", "--surge-deployments", "--node-label=no=where", "KernelDedlock")
    install("old", "planetlabs/draino:e0d5277", BROKEN)
    for name in ("a", "b"):
        add_pod(cluster, name, node, labels={"app": "web"})
    add_budget(cluster, "one", "web", minAvailable=2)
    add_budget(cluster, "two", "web", minAvailable=0)
    cluster.create(builders.pod("gpu", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]))
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:kube-scheduler"
    rules = cluster.api.get(role)["rules"]
    cluster.api.patch(role, {"rules": [rule for rule in rules if "pods/finalizers" not in rule["resources"]]})
    try:
        report = plugin.json("doctor", code=1)
    finally:
        cluster.api.patch(role, {"rules": rules})
    problems = {
        check["name"]: " ".join(f"{each['what']}: {each['fix']}" for each in check["problems"])
        for check in report["checks"]
    }
    for check, parts in {
        "leader": ["no replica renews"],
        "permissions": [f"{cluster.namespace}/default may not", "patch deployments.apps", "manifests/surge/"],
        "conditions and filter": [BROKEN, "selects none of the 1 nodes"],
        "disruption budgets": ["one can never allow an eviction", "overlap, so 2 pods"],
        "Go draino": ["scale deployment/old --replicas=0"],
        "scheduler": ["pods/finalizers"],
    }.items():
        assert [part for part in parts if part not in problems[check]] == [], problems[check]


def test_each_failure_is_one_clear_line(cluster, plane, proxy, plugin, tmp_path):
    assert 'there is no node "nope"' in plugin.error("explain", "nodes/nope")
    assert "there is no Lease kube-system/draino" in plugin.error("status")
    assert "is set, but no leader has confirmed it" in plugin.error("pause")
    assert "did you mean status?" in plugin.error("stauts", code=2)
    assert "takes one node" in plugin.error("hold", code=2)
    assert "takes one node" in plugin.error("explain", "..", code=2)
    assert "nope" in plugin.error("status", "--context=nope")
    powerless = plane.write_kubeconfig(
        tmp_path / "powerless", plane.service_account_token(cluster.namespace, "default")
    )
    assert 'cannot get resource "leases"' in plugin.error("status", f"--kubeconfig={powerless}")
    proxy.down()
    away = plane.write_kubeconfig(tmp_path / "away", plane.admin_token, proxy.url)
    assert f"cannot reach {proxy.url}" in plugin.error("status", f"--kubeconfig={away}")
