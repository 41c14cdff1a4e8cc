"""The roles for people, and the admission policies, on the real API server."""

import json
from contextlib import ExitStack
from copy import deepcopy
from datetime import UTC, datetime, timedelta

import pytest

from draino_py.cluster.job_templates import job_from
from draino_py.core.lifecycle.ladder import check_attempt
from draino_py.core.policy.repair import Verify
from draino_py.core.values.times import format_time
from draino_py.sandbox import builders
from draino_py.sandbox.cluster import Cluster
from draino_py.sandbox.control_plane import ControlPlane
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import Plugin, started
from tests.helm.chart import CHART, Helm
from tests.story import (
    BROKEN,
    JOBS,
    MANIFESTS,
    PATCH,
    REBOOT,
    add_cron_job,
    add_pod,
    add_pool,
    annotations,
    apply_roll,
    await_event,
    await_healed,
    await_state,
    await_step_started,
    catch_up,
    heal,
    jobs,
    let_finish,
    node_roll,
    reasons,
    reboot,
    record,
    roll_pool,
)

OPERATOR = ("--as=system:serviceaccount:kube-system:draino",)
ON_CALL = ("--as=alice", "--as-group=draino:on-call")


@pytest.fixture
def applied(plane, running):
    """Applies a folder of manifests/ for the length of the test."""
    with ExitStack() as stack:

        def apply(folder):
            plane.kubectl("apply", "-f", MANIFESTS / folder)
            stack.callback(plane.kubectl, "delete", "-f", MANIFESTS / folder)

        yield apply
        running.close()


def refusal(plane, who, *command, body=None):
    """Empty if the server would take it."""
    done = plane.kubectl(*who, *command, "--dry-run=server", input=body and json.dumps(body), check=False)
    return done.stderr if done.returncode else ""


def is_denied(plane, who, *command, body=None):
    return "ValidatingAdmissionPolicy" in refusal(plane, who, *command, body=body)


def plugin_of(plane, folder, group):
    config = json.loads(plane.kubeconfig.read_text())
    config["users"][0]["user"] |= {"as": "alice", "as-groups": [group]}
    (path := folder / group.partition(":")[2]).write_text(json.dumps(config))
    plugin = Plugin(plane)
    plugin.environment["KUBECONFIG"] = str(path)
    return plugin


def test_each_command_works_for_on_call_and_a_viewer_only_looks(
    cluster, plane, draino, repairs, history, applied, tmp_path
):
    first, second = add_pool(cluster, 2)
    broken = cluster.add_node("broken", labels={"pool": "metal"})
    for node in (first, second, "spare", broken):
        cluster.set_condition(node, BROKEN, "False")
    add_pod(cluster, "web", "spare")
    add_cron_job(cluster, "patch", exit_code="1")
    applied("people")
    wait_for(lambda: is_denied(plane, ON_CALL, "label", "node", first, "a=b"), "the policies to be in force")
    started(cluster, draino, "--policies", "--history")
    repairs("metal", repair={"steps": [PATCH]}, maxRepaired=1)
    viewer, on_call = (plugin_of(plane, tmp_path, f"draino:{each}") for each in ("viewers", "on-call"))
    roll_pool(cluster, steps=[PATCH])
    await_state(cluster, "NodeFailed")
    cluster.set_condition(broken, BROKEN)
    await_event(cluster, broken, "NodeQuarantined")
    (tmp_path / "roll.json").write_text(json.dumps(node_roll("next", steps=[PATCH])))

    offset = plane.audit_offset()
    for person in (viewer, on_call):
        for command in (
            ("status",),
            ("explain", "spare"),
            ("explain", "pod/web", "-n", cluster.namespace),
            ("plan", f"--assume=spare={BROKEN}", "-f", tmp_path / "roll.json"),
            ("report", "patching"),
            ("history",),
        ):
            person(*command)
        assert "could not check" not in person("doctor", code=1).stdout
    assert [
        each["requestURI"]
        for each in plane.audit_events(offset)
        if each.get("responseStatus", {}).get("code") == 403
    ] == []

    tomorrow = format_time(datetime.now(UTC) + timedelta(days=1))
    for command in (
        ("pause",),
        ("resume",),
        ("pause", "--all-instances"),
        ("resume", "--all-instances"),
        ("pause", "--policy=metal"),
        ("resume", "--policy=metal"),
        ("pause", "noderoll/patching"),
        ("resume", "noderoll/patching"),
        ("resume", "--repairs"),
        ("hold", "spare"),
        ("release", "spare"),
        ("drain", "spare", f"--at={tomorrow}", "--for=1h"),
        ("cancel", "spare"),
        ("retry", broken),
        ("retry", "noderoll/patching"),
        ("cancel", second),
        ("drain", second, "--wait"),
        ("cancel", second),
        ("drain", "-l", "kubernetes.io/hostname=spare", "--until=rebooted"),
        ("drain", "-l", "kubernetes.io/hostname=spare", "--max-unavailable=2"),
        ("cancel", "-l", "kubernetes.io/hostname=spare"),
    ):
        assert "forbidden" in viewer(*command, code=1).stderr.lower(), command
        on_call(*command)
    assert "forbidden" in on_call("uninstall", "--yes", code=1).stderr.lower()


def test_on_call_can_run_nothing_on_a_node(cluster, plane, policies, applied):
    node = cluster.add_node("node")
    policies("metal")
    apply_roll(plane, steps=[PATCH])
    started_lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
    cluster.create(started_lease | {"metadata": {"name": "draino", "namespace": "kube-system"}})
    applied("people")
    steps = json.dumps({"steps": [REBOOT]})
    for command in (
        ("annotate", "node", node, "draino/record={}"),
        ("annotate", "node", node, "draino/rolls={}"),
        ("label", "node", node, "pool=metal"),
        ("taint", "node", node, "node.kubernetes.io/out-of-service=x:NoExecute"),
        ("patch", "noderoll", "patching", "--type=merge", "-p", f'{{"spec": {steps}}}'),
        ("patch", "noderoll", "patching", "--type=merge", "-p", '{"spec": {"revision": "2"}}'),
        ("patch", "noderoll", "patching", "--type=merge", "-p", '{"spec": {"steps": null}}'),
        ("label", "noderoll", "patching", "draino.dev/instance=other"),
        ("patch", "drainpolicy", "metal", "--type=merge", "-p", f'{{"spec": {{"repair": {steps}}}}}'),
        ("-nkube-system", "create", "configmap", "coredns"),
        ("-nkube-system", "annotate", "lease", "draino", "draino/policy=x"),
        ("-nkube-system", "patch", "lease", "draino", "-p", '{"spec": {"holderIdentity": "me"}}'),
    ):
        wait_for(lambda command=command: is_denied(plane, ON_CALL, *command), f"{command} to be denied")
        assert refusal(plane, (), *command) == "", "an administrator is not confined"
    assert is_denied(plane, ON_CALL, "create", "-f-", body=node_roll("mine", steps=[REBOOT]))
    assert refusal(plane, ON_CALL, "cordon", node) == ""


def test_a_confined_operator_repairs_a_node_and_can_do_no_more(cluster, plane, draino, repairs, applied):
    node, _ = cluster.add_nodes(2, labels={"pool": "metal"})
    plane.kubectl("apply", "-f", MANIFESTS / "repair/examples")
    applied("admission")
    wait_for(lambda: is_denied(plane, OPERATOR, "label", "node", node, "a=b"), "the policies to be in force")
    draino(BROKEN, "--policies")
    repairs("metal", repair={"steps": [REBOOT]}, verify={"cronJob": "verify"}, excludeFromLoadBalancers=True)
    cluster.set_condition(node, BROKEN)
    await_step_started(cluster, node, "reboot")
    reboot(cluster, node)
    heal(cluster, node)
    await_step_started(cluster, node, "verify")
    plane.kubectl(
        "-ndraino-repair", "annotate", "pods", "-ldraino.dev/step=verify", "sandbox.draino/run-seconds=0"
    )
    await_healed(cluster, node)
    assert not [each for each in reasons(cluster, node) if "Failed" in each]

    for command in (
        ("annotate", "node", node, "example.com/a=b"),
        ("taint", "node", node, "a=b:NoExecute"),
        ("patch", "node", node, "-p", '{"metadata": {"finalizers": ["example.com/keep"]}}'),
        ("patch", "node", node, "--subresource=status", "-p", '{"metadata": {"labels": {"a": "b"}}}'),
        ("patch", "node", node, "--subresource=status", "-p", '{"status": {"nodeInfo": {"bootID": "x"}}}'),
        ("patch", "node", node, "--subresource=status", "-p", '{"status": {"conditions": [{"type": "A"}]}}'),
    ):
        assert is_denied(plane, (*OPERATOR, "--as-group=system:masters"), *command), command

    def job(cron_job="verify"):
        template = cluster.api.get(f"{JOBS.replace('jobs', 'cronjobs')}/{cron_job}")["spec"]["jobTemplate"]
        made = job_from(
            template, "mine", node, check_attempt(Verify(cron_job), "draino-repair", datetime.now(UTC))
        )
        return {"apiVersion": "batch/v1", "kind": "Job", **made}

    create = ("-ndraino-repair", "create", "-f-")
    assert refusal(plane, OPERATOR, *create, body=job()) == ""
    [container] = job()["spec"]["template"]["spec"]["containers"]
    run = {"exec": {"command": ["sh"]}}
    for change in (
        {"containers": [container | {"image": "other"}]},
        {"containers": [container | {"command": ["sh"]}]},
        {"containers": [container | {"args": ["more"]}]},
        {"containers": [container | {"env": [{"name": "ENV", "value": "/scratch/x"}]}]},
        {"containers": [container | {"lifecycle": {"postStart": run}}]},
        {"containers": [container | {"securityContext": {"privileged": True}}]},
        {"containers": [container, container | {"name": "second"}]},
        {"initContainers": [container | {"name": "first"}]},
        {"volumes": [{"name": "scratch", "hostPath": {"path": "/"}}]},
        {"hostPID": True},
    ):
        changed = deepcopy(job())
        changed["spec"]["template"]["spec"] |= change
        assert is_denied(plane, OPERATOR, *create, body=changed), change
    add_cron_job(cluster, "unlisted")
    assert "admission.cronJobs" in refusal(plane, OPERATOR, *create, body=job("unlisted"))
    missing = job()
    missing["metadata"]["labels"]["draino.dev/cron-job"] = "install-updates"
    assert is_denied(plane, OPERATOR, *create, body=missing), "it is listed, but there is no such CronJob"
    pod = plane.kubectl(*OPERATOR, *create, input=json.dumps(builders.pod("mine")), check=False)
    assert "only as a dry run" in pod.stderr


def test_a_step_that_someone_writes_on_a_nodes_record_is_not_run(cluster, draino, plugin, repair_jobs):
    [node] = add_pool(cluster, 1)
    for name in ("patch", "second", "wipe"):
        add_cron_job(cluster, name, seconds="never")
    started(cluster, draino)
    roll_pool(cluster, steps=[PATCH, {"name": "second", "cronJob": "second"}])
    await_step_started(cluster, node, "patch")
    forged = annotations(cluster, node)["draino/record"].replace('"cronJob":"second"', '"cronJob":"wipe"')
    assert "wipe" in forged
    cluster.api.patch(f"/api/v1/nodes/{node}", {"metadata": {"annotations": {"draino/record": forged}}})
    let_finish(cluster, "patch")
    await_event(
        cluster, node, "DrainHeld", "would run wipe, which no policy and no run of the roll patching lists"
    )
    catch_up(cluster)
    assert (len(jobs(cluster)), len(record(cluster, node)["attempts"])) == (1, 1)


@pytest.mark.sandbox
def test_the_chart_confines_the_operator_unless_it_has_work_from_elsewhere(tmp_path):
    with ControlPlane() as plane:
        helm, node = Helm(tmp_path, plane.kubeconfig), Cluster(plane).add_node("node")

        def upgrade(**values):
            helm("upgrade", "--install", "draino", CHART, "-nkube-system", **values)
            found = plane.kubectl("get", "validatingadmissionpolicybindings", "-oname").stdout.split()
            return {each.partition("/draino-")[2] for each in found}

        values = {"updates": {"enabled": True}, "extraArgs": ["--drained-label", "example.com/done=yes"]}
        jobs = {f"operator-jobs-{each}-updates" for each in ("download", "install", "check", "reboot-after")}
        assert upgrade(**values) == {"operator-nodes", "operator-pods", "keep-watching-cronjobs", *jobs}
        wait_for(lambda: is_denied(plane, OPERATOR, "label", "node", node, "a=b"))
        assert refusal(plane, OPERATOR, "label", "node", node, "example.com/done=yes") == ""

        apply_roll(plane, "beside", steps=[PATCH])
        assert "operator-jobs-patch" in upgrade(**values)
        people = {"onCallGroups": ["draino:on-call"], "viewerGroups": ["staff"]}
        bound = upgrade(**values, rbac={"extraRoles": ["repair"]}, people=people)
        assert bound == {"on-call-nodes", "on-call-rolls", "on-call-pause", "keep-watching-cronjobs"}
        wait_for(lambda: is_denied(plane, ON_CALL, "label", "node", node, "a=b"))
        assert refusal(plane, ON_CALL, "annotate", "node", node, "draino/hold=true") == ""
        plane.kubectl("--as=bob", "--as-group=staff", "get", "noderolls")
