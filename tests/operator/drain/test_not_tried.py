"""Only a machine's own result counts against it. A step that could not start was not tried."""

import signal

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    JOBS,
    NEVER_STARTS,
    REPAIR_PODS,
    SHORT_LEASE,
    add_cron_job,
    add_pod,
    await_event,
    await_healed,
    await_phase,
    await_repair_ready,
    await_step_started,
    catch_up,
    heal,
    jobs,
    let_finish,
    pause,
    reasons,
    reboot,
    record,
    resume,
    tried,
)

FIRST = {"name": "first", "cronJob": "first", "timeout": "2s"}
LADDER = {"repair": {"steps": [FIRST, {"name": "second", "cronJob": "first"}]}}
QUOTAS = "/api/v1/namespaces/draino-repair/resourcequotas"


@pytest.fixture
def node(cluster, repairs):
    add_cron_job(cluster, "first", "never")
    cluster.add_node("spare")
    return cluster.add_node("node", labels={"pool": "metal"}, conditions={BROKEN: "True"})


def enforce(cluster, level):
    labels = {"pod-security.kubernetes.io/enforce": level}
    cluster.api.patch("/api/v1/namespaces/draino-repair", {"metadata": {"labels": labels}})


@pytest.fixture(params=["webhook", "quota", "Pod Security"])
def outage(request, cluster, proxy, repairs):
    """Returns the words of the refusal, and a function that ends it."""
    if request.param == "webhook":
        hook = {
            "name": "down.example.com",
            "clientConfig": {"url": "https://127.0.0.1:1/"},
            "rules": [
                {
                    "apiGroups": ["batch"],
                    "apiVersions": ["v1"],
                    "resources": ["jobs"],
                    "operations": ["CREATE"],
                }
            ],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
        cluster.create({**kind, "metadata": {"name": "down"}, "webhooks": [hook]})
        path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/down"
        words, end = "failed calling webhook", lambda: cluster.api.delete(path)
    elif request.param == "quota":
        hard = {"hard": {"count/jobs.batch": "0"}}
        cluster.api.create(QUOTAS, {"metadata": {"name": "full"}, "spec": hard})
        cluster.api.patch(f"{QUOTAS}/full/status", {"status": hard | {"used": hard["hard"]}}, "merge")
        words, end = "exceeded quota", lambda: cluster.api.delete(QUOTAS)
    else:
        enforce(cluster, "restricted")
        words, end = "violates PodSecurity", lambda: enforce(cluster, "privileged")
    yield words, end
    end()


def test_a_step_that_is_refused_waits_says_why_and_goes_on_with_its_whole_timeout(
    cluster, draino, repairs, node, outage, plugin
):
    words, end = outage
    repairs("metal", **LADDER)
    started(cluster, draino, "--policies")
    await_event(cluster, node, "DrainHeld", words)
    assert words in await_repair_ready(cluster, "metal", "False")
    assert words in plugin.problems("repair Jobs")
    plugin.await_wait(node, words)
    deadline = record(cluster, node)["attempts"][0]["deadline"]
    wait_for(lambda: builders.timestamp() > deadline)
    catch_up(cluster)
    assert (tried(cluster, node), jobs(cluster)) == ([("first", None)], [])

    end()
    [job] = wait_for(lambda: jobs(cluster, "first"))
    assert job["spec"]["activeDeadlineSeconds"] == 2
    await_repair_ready(cluster, "metal", "True")


def test_a_pause_that_outlasts_the_timeout_before_the_job_was_made_costs_no_step(
    cluster, proxy, draino, repairs, node, plugin
):
    proxy.add(down := Rule("POST .*/jobs", status=503))
    repairs("metal", **LADDER)
    started(cluster, draino, "--policies", via=proxy)
    wait_for(lambda: down.hits)
    plugin("pause")
    down.times, deadline = 0, record(cluster, node)["attempts"][0]["deadline"]
    wait_for(lambda: builders.timestamp() > deadline)
    catch_up(cluster)
    assert jobs(cluster) == []
    plugin("resume")
    wait_for(lambda: jobs(cluster, "first"))


def test_a_step_whose_pod_finds_no_node_is_tried_once_there_is_one(cluster, draino, repairs, node):
    cluster.cordon("spare")
    repairs("metal", **LADDER)
    draino("--policies", BROKEN)
    await_event(cluster, node, "RepairNotStarted", "nodes are available")
    assert "RepairFailed" not in reasons(cluster, node)
    cluster.uncordon("spare")
    await_event(cluster, node, "RepairFailed", "the step first")


def test_a_check_whose_pod_or_job_is_deleted_runs_again(cluster, draino, repairs, node):
    add_cron_job(cluster, "verify", "never")
    repairs("metal", verify={"cronJob": "verify"})
    draino("--policies", BROKEN)
    await_event(cluster, node, "DrainSucceeded")
    heal(cluster, node)
    seen = set()
    for path in (REPAIR_PODS, "/apis/batch/v1/namespaces/draino-repair/jobs", None):
        [pod] = wait_for(
            lambda: [
                each
                for each in cluster.api.get(REPAIR_PODS, fieldSelector="status.phase=Running")["items"]
                if each["metadata"]["uid"] not in seen
            ]
        )
        seen.add(pod["metadata"]["uid"])
        if path:
            cluster.api.delete(path, propagationPolicy="Background")
    wait_for(lambda: len(cluster.api.get(REPAIR_PODS)["items"]) == 1)
    let_finish(cluster, "verify")
    await_healed(cluster, node)
    assert not {"VerifyFailed", "NodeQuarantined"} & set(reasons(cluster, node))


def test_jobs_are_placed_as_the_scheduler_and_karpenter_need(cluster, draino, repairs, node):
    everywhere = builders.cron_job("cycle", "draino-repair", tolerations=[{"operator": "Exists"}])
    everywhere["spec"]["jobTemplate"]["spec"] |= {"completions": 2, "parallelism": 2}
    everywhere["spec"]["jobTemplate"]["spec"]["template"]["metadata"]["annotations"] = {
        "sandbox.draino/run-seconds": "0"
    }
    cluster.create(everywhere)
    cluster.delete_node("spare")
    add_cron_job(cluster, "verify", "never")
    step = {"name": "cycle", "cronJob": "cycle", "reboots": True}
    repairs("metal", repair={"steps": [step]}, verify={"cronJob": "verify"})
    draino("--policies", BROKEN)
    await_event(cluster, node, "DrainHeld", "didn't match Pod's node affinity")
    cluster.add_node("spare")
    await_step_started(cluster, node, "cycle")
    heal(cluster, node)
    reboot(cluster, node)

    wait_for(lambda: cluster.api.get(REPAIR_PODS, fieldSelector=f"spec.nodeName={node}")["items"])
    [cycle], [verify] = (jobs(cluster, name) for name in ("cycle", "verify"))
    assert "nodeName" not in verify["spec"]["template"]["spec"]
    affinity = str(cycle["spec"]["template"]["spec"]["affinity"])
    assert ("matchFields" in affinity, "hostname" in affinity) == (False, False)
    [ran] = cluster.api.get(REPAIR_PODS, labelSelector="app=cycle")["items"]
    assert ran["spec"]["nodeName"] == "spare"


def add_pending_cron_job(cluster, name, **pod_spec):
    cluster.api.delete(f"/apis/batch/v1/namespaces/draino-repair/cronjobs/{name}")
    cluster.create(builders.cron_job(name, "draino-repair", **pod_spec))


def test_a_pending_step_is_withdrawn_once_its_node_has_come_back_with_its_pods(cluster, draino, repairs):
    add_pending_cron_job(cluster, "cycle", nodeSelector={"no": "node"})
    node = cluster.add_node("node", labels={"pool": "metal"})
    add_pod(cluster, "db", node, owner=None)
    steps = [{"name": "cycle", "cronJob": "cycle", "fences": True, "reboots": True}]
    repairs("metal", triggers=[{"condition": "Ready", "status": "Unknown"}], repair={"steps": steps})
    draino("--policies")
    cluster.set_condition(node, "Ready", "Unknown")
    await_event(cluster, node, "DrainHeld", "cannot start")
    cluster.set_condition(node, "Ready")
    await_healed(cluster, node)
    assert jobs(cluster) == []


def test_a_step_on_the_node_that_has_not_started_is_withdrawn_by_a_pause(cluster, draino, repairs, node):
    add_pending_cron_job(cluster, "first", annotations=NEVER_STARTS)
    repairs(
        "metal", repair={"steps": [{"name": "first", "cronJob": "first", "runOn": "Node", "reboots": True}]}
    )
    draino(BROKEN, "--policies")
    wait_for(lambda: cluster.api.get(REPAIR_PODS, fieldSelector=f"spec.nodeName={node}")["items"])
    pause(cluster)
    await_event(cluster, node, "RepairNotStarted", "paused")
    wait_for(lambda: not jobs(cluster))


@pytest.fixture
def pending(cluster, draino, proxy, repairs, node):
    """Returns the operator, once it has a step whose pod waits to start."""

    def start(env=None, **step):
        add_pending_cron_job(cluster, "first", annotations=NEVER_STARTS)
        repairs("metal", repair={"steps": [{"name": "first", "cronJob": "first", **step}]})
        operator = draino(BROKEN, "--policies", via=proxy, env=env)
        wait_for(lambda: cluster.api.get(REPAIR_PODS, fieldSelector="spec.nodeName!=")["items"])
        wait_for(lambda: record(cluster, node)["attempts"][0].get("created"))
        catch_up(cluster)
        return operator

    return start


def edit_the_pod(cluster, **metadata):
    [pod] = cluster.api.get(REPAIR_PODS)["items"]
    cluster.api.patch(f"{REPAIR_PODS}/{pod['metadata']['name']}", {"metadata": metadata}, "merge")


def await_pod(cluster, phase):
    wait_for(lambda: cluster.api.get(REPAIR_PODS, fieldSelector=f"status.phase={phase}")["items"])


def let_start(cluster):
    edit_the_pod(cluster, annotations={"sandbox.draino/start-seconds": "0"})
    await_pod(cluster, "Running")


def let_run(cluster):
    let_start(cluster)
    let_finish(cluster, "first")
    await_pod(cluster, "Succeeded")


def end_the_jobs_time(cluster):
    [job] = jobs(cluster)
    cluster.api.patch(f"{JOBS}/{job['metadata']['name']}", {"spec": {"activeDeadlineSeconds": 1}})


def await_job_failed(cluster):
    wait_for(
        lambda: any(each["type"] == "Failed" for each in jobs(cluster)[0]["status"].get("conditions", ()))
    )


def assert_it_ran_once(cluster, proxy, node):
    proxy.expire_watches("draino-repair")
    heal(cluster, node)
    await_healed(cluster, node)
    assert "RepairNotStarted" not in reasons(cluster, node)
    assert [job["status"].get("succeeded") for job in jobs(cluster)] == [1]


def test_a_step_that_ran_behind_a_silent_watch_is_not_withdrawn(cluster, proxy, pending, node):
    pending()
    proxy.silence_watches("draino-repair")
    let_run(cluster)
    pause(cluster)
    wait_for(lambda: proxy.requests("GET .*/pods.*job-name%3D") or not tried(cluster, node))
    resume(cluster)
    assert_it_ran_once(cluster, proxy, node)


def test_a_step_that_runs_while_its_job_cannot_be_deleted_counts_as_tried(cluster, proxy, pending, node):
    pending()
    proxy.add(Rule("DELETE .*/jobs/", status=503))
    pause(cluster)
    await_event(cluster, node, "DrainHeld", "injected by the proxy")
    let_run(cluster)
    resume(cluster)
    assert_it_ran_once(cluster, proxy, node)


def test_a_step_whose_job_was_made_behind_a_silent_watch_is_not_withdrawn(
    cluster, proxy, draino, repairs, node
):
    def fall_silent():
        wait_for(lambda: proxy.silence_watches("draino-repair/jobs"))

    add_cron_job(cluster, "first")
    proxy.add(Rule(r"POST .*/jobs(?!.*dryRun)", before=fall_silent))
    repairs("metal", repair={"steps": [{"name": "first", "cronJob": "first"}]})
    draino(BROKEN, "--policies", via=proxy)
    await_pod(cluster, "Succeeded")
    pause(cluster)
    wait_for(lambda: proxy.requests("GET .*/jobs.*metadata.name") or not tried(cluster, node))
    resume(cluster)
    assert_it_ran_once(cluster, proxy, node)


def test_a_crash_just_after_a_withdrawn_job_was_deleted_costs_no_step(cluster, proxy, draino, pending, node):
    operator, deletion = pending(SHORT_LEASE), proxy.add(Rule("DELETE .*/jobs/"))
    proxy.add(Rule("PATCH .*/nodes/", when=lambda _: deletion.hits > 0, hang=True))
    pause(cluster)
    wait_for(lambda: not jobs(cluster))
    operator.kill()
    draino(BROKEN, "--policies", env=SHORT_LEASE)
    await_event(cluster, node, "RepairNotStarted", "paused")
    assert tried(cluster, node) == []


def test_a_withdrawal_does_not_wait_for_a_silent_watch(cluster, proxy, pending, node):
    """Or the node would be blamed for a pod that had reached it, if it went down meanwhile."""
    pending(runOn="Node", reboots=True)
    proxy.silence_watches("draino-repair")
    pause(cluster)
    wait_for(lambda: not jobs(cluster))
    cluster.set_condition(node, "Ready", "Unknown")
    await_event(cluster, node, "RepairNotStarted", "paused")
    assert len(proxy.requests("GET .*/draino-repair/jobs[?](?!.*watch)")) == 1


def test_a_pod_that_failed_only_because_it_was_deleted_has_not_run(cluster, proxy, pending, node):
    pending(reboots=True)
    edit_the_pod(cluster, finalizers=["example.com/stay"])
    proxy.silence_watches("draino-repair/jobs")
    end_the_jobs_time(cluster)
    await_pod(cluster, "Failed")
    pause(cluster)
    try:
        await_event(cluster, node, "RepairNotStarted")
    finally:
        edit_the_pod(cluster, finalizers=None)


def test_a_step_whose_pod_came_and_went_behind_a_silent_watch_counts_as_tried(cluster, proxy, pending, node):
    pending()
    proxy.silence_watches("draino-repair")
    let_start(cluster)
    end_the_jobs_time(cluster)
    await_job_failed(cluster)
    pause(cluster)
    wait_for(lambda: len(proxy.requests("GET .*/pods.*job-name%3D")) > 1 or not jobs(cluster))
    proxy.expire_watches("draino-repair")
    await_event(cluster, node, "RepairFailed", "the step first")


def test_a_step_whose_pod_came_and_went_between_two_plans_counts_as_tried(cluster, pending, node):
    operator = pending()
    operator.signal(signal.SIGSTOP)
    try:
        let_start(cluster)
        end_the_jobs_time(cluster)
        await_job_failed(cluster)
    finally:
        operator.signal(signal.SIGCONT)
    await_event(cluster, node, "RepairFailed", "the step first")
    assert "RepairNotStarted" not in reasons(cluster, node)


@pytest.mark.parametrize(
    "timeout", ["3s", "1h"], ids=["our deadline", "the Job's deadline, which deletes the pod"]
)
def test_a_check_whose_pod_finds_no_node_does_not_count_against_the_node(
    cluster, draino, repairs, node, timeout
):
    add_pending_cron_job(cluster, "verify", nodeSelector={"no": "node"})
    cluster.api.patch(
        "/apis/batch/v1/namespaces/draino-repair/cronjobs/verify",
        {"spec": {"jobTemplate": {"spec": {"activeDeadlineSeconds": 3}}}},
    )
    repairs("metal", verify={"cronJob": "verify", "timeout": timeout})
    draino(BROKEN, "--policies")
    await_phase(cluster, node, "drained")
    heal(cluster, node)
    await_event(cluster, node, "RepairNotStarted", "nodes are available")
    assert "quarantine" not in record(cluster, node)
