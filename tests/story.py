"""The words that the tests on the control plane are written in."""

import base64
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

from aiohttp import web

from draino_py.sandbox import builders
from draino_py.sandbox.api import ApiFailure
from draino_py.sandbox.loopback import LoopbackServer
from draino_py.sandbox.waiting import wait_for

ROOT = Path(__file__).parent.parent
MANIFESTS = ROOT / "manifests"
BROKEN = "KernelDeadlock"
NEVER_STOPS = {"sandbox.draino/stop-seconds": "never"}
NEVER_STARTS = {"sandbox.draino/start-seconds": "never"}
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
POLICIES = "/apis/draino.dev/v1alpha1/drainpolicies"
ROLLS = "/apis/draino.dev/v1alpha1/noderolls"
RUNS = "/apis/draino.dev/v1alpha1/noderollruns"
REPORTS = "/apis/draino.dev/v1alpha1/drainreports"
PLACEHOLDERS = "/api/v1/namespaces/draino-reserve/pods"
REPAIR_PODS = "/api/v1/namespaces/draino-repair/pods"
JOBS = "/apis/batch/v1/namespaces/draino-repair/jobs"
PATCH = {"name": "patch", "cronJob": "patch"}
REBOOT = {"name": "reboot", "cronJob": "reboot", "runOn": "Node", "reboots": True}

# As variables, so that a test's own flags win.
DEFAULTS = {"DRAINO_DRAIN_BUFFER": "0s", "DRAINO_MAX_CORDONED": "100%"}
SHORT_LEASE = {
    "DRAINO_LEADER_ELECTION_LEASE_DURATION": "3s",
    "DRAINO_LEADER_ELECTION_RENEW_DEADLINE": "2500ms",
    "DRAINO_LEADER_ELECTION_RETRY_PERIOD": "400ms",
}

_serial = itertools.count()


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


def cordoned(cluster, node):
    return bool(cluster.node(node)["spec"].get("unschedulable"))


def annotations(cluster, node):
    return cluster.node(node)["metadata"].get("annotations", {})


def record(cluster, node):
    return record_of(cluster.node(node))


def moment(cluster, node, field):
    return datetime.fromisoformat(record(cluster, node)[field])


def condition(cluster, node, type="DrainScheduled"):
    return next((c for c in cluster.node(node)["status"].get("conditions", []) if c["type"] == type), None)


def unmarked(cluster, node):
    marks = {"draino/record", "draino.planet.com/conditions"} & annotations(cluster, node).keys()
    return not marks and condition(cluster, node) is None


def reasons(cluster, node):
    return [event["reason"] for event in cluster.events(node) if event["source"].get("component") == "draino"]


def await_phase(cluster, node, phase, timeout=30):
    wait_for(lambda: record(cluster, node).get("phase") == phase, f"{node} to be {phase}", timeout)


def await_event(cluster, node, reason, containing="", timeout=30):
    """The message of the newest such event."""

    def found():
        return [event["message"] for event in cluster.events(node, reason) if containing in event["message"]]

    return wait_for(found, f"{reason} on {node} with {containing!r}", timeout)[-1]


def await_healed(cluster, node, timeout=30):
    wait_for(lambda: not cordoned(cluster, node) and unmarked(cluster, node), f"{node} to be back", timeout)


def await_log(process, containing, timeout=30):
    def found():
        return [line for line in process.logs() if containing in line["msg"]]

    return wait_for(found, f"a log line with {containing!r}", timeout)[-1]


def complaints(process):
    """Log lines above info, apart from the start-up hint that no node has broken yet."""
    loud = [line for line in process.logs() if line["level"] not in ("debug", "info")]
    return [line for line in loud if "o node reports" not in line["msg"]]


def break_in_order(cluster, *nodes):
    for node in nodes:
        cluster.set_condition(node, BROKEN)
        wait_for(lambda node=node: record(cluster, node), f"{node} to be taken in hand")


def heal(cluster, node):
    cluster.set_condition(node, BROKEN, "False")


def reboot(cluster, node):
    cluster.api.patch(f"/api/v1/nodes/{node}/status", {"status": {"nodeInfo": {"bootID": str(uuid4())}}})


def catch_up(cluster, labels=None):
    """Returns once the operator has planned on all that happened before. Use it to show that nothing did.

    A node with an unreadable record draws an event, whatever the flags, and takes no slot.
    """
    name = cluster.add_node(f"probe-{next(_serial)}", labels=labels, annotations={"draino/record": "?"})
    await_event(cluster, name, "DrainRecordUnreadable")
    cluster.delete_node(name)


def owner(cluster):
    """A custom controller, as far as pods can tell, that replaces nothing."""
    return cluster.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"owner-{next(_serial)}"}}
    )


def add_pod(cluster, name, node, **details):
    """A pod that a drain evicts and nothing replaces; running, unless it never starts."""
    details = details if "owner" in details else {**details, "owner": owner(cluster)}
    cluster.create(builders.pod(name, node, **details))
    if not NEVER_STARTS.items() <= details.get("annotations", {}).items():
        wait_for(lambda: is_ready(pod(cluster, name)), f"{name} to run")
    return name


def pod_path(cluster, name):
    return f"/api/v1/namespaces/{cluster.namespace}/pods/{name}"


def pod(cluster, name):
    return cluster.api.find(pod_path(cluster, name))


def is_ready(pod):
    return any(c["type"] == "Ready" and c["status"] == "True" for c in pod["status"].get("conditions", []))


def terminating(cluster, name):
    return "deletionTimestamp" in pod(cluster, name)["metadata"]


def let_stop(cluster, name):
    cluster.api.patch(pod_path(cluster, name), {"metadata": {"annotations": dict.fromkeys(NEVER_STOPS, "0")}})


def pod_names(cluster, node=None):
    return sorted(pod["metadata"]["name"] for pod in cluster.pods(node))


def await_running(cluster, app, count, node=None):
    def running():
        pods = [
            p for p in cluster.pods(node, app) if is_ready(p) and "deletionTimestamp" not in p["metadata"]
        ]
        return pods if len(pods) == count else None

    return wait_for(running, f"{count} running pods of {app}", 60)


def add_budget(cluster, name, app, **spec):
    """Returns its path, once the controller has counted its pods."""
    cluster.create(builders.budget(name, {"app": app}, **spec))
    path = f"/apis/policy/v1/namespaces/{cluster.namespace}/poddisruptionbudgets/{name}"
    wait_for(lambda: cluster.api.get(path)["status"].get("observedGeneration"), f"the status of {name}")
    return path


def operator_requests(plane, offset, user="draino"):
    """From the audit log, each request once."""
    mine = (e for e in plane.audit_events(offset) if e["user"]["username"].endswith(f":{user}"))
    return list({event["auditID"]: event for event in mine}.values())


def forbidden_requests(plane, offset):
    return [
        f"{event['verb']} {event['requestURI']}"
        for event in plane.audit_events(offset)
        if event.get("annotations", {}).get("authorization.k8s.io/decision") == "forbid"
        or "cannot set" in event.get("responseStatus", {}).get("message", "")
    ]


def writes(plane, offset, resource, name=None, subresource=None):
    return [
        event
        for event in operator_requests(plane, offset)
        if event["verb"] not in ("get", "list", "watch")
        and event["objectRef"]["resource"] == resource
        and name in (None, event["objectRef"].get("name"))
        and subresource in (None, event["objectRef"].get("subresource", ""))
    ]


def evictions(plane, offset, name=None):
    return writes(plane, offset, "pods", name, "eviction")


@contextmanager
def admission_webhook(cluster, resource, operation, deny, user="draino"):
    """A real validating webhook for the operator's requests. `deny(request)` returns a message or None."""
    consulted = []

    async def handle(http):
        request = (await http.json())["request"]
        consulted.append(request)
        message = deny(request) if request["userInfo"]["username"].endswith(f":{user}") else None
        answer = {"uid": request["uid"], "allowed": not message, "status": {"message": message or ""}}
        return web.json_response(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": answer}
        )

    def rule(resource, operation):
        return {"apiGroups": [""], "apiVersions": ["v1"], "resources": [resource], "operations": [operation]}

    server = LoopbackServer(handle, cluster.plane)
    server.listen()
    hook = {
        "name": "deny.example.com",
        "clientConfig": {
            "url": server.url,
            "caBundle": base64.b64encode(cluster.plane.ca_file.read_bytes()).decode(),
        },
        "rules": [rule(resource, operation), rule("configmaps", "CREATE")],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "failurePolicy": "Ignore",
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    cluster.create({**kind, "metadata": {"name": "deny"}, "webhooks": [hook]})
    try:
        wait_for(lambda: owner(cluster) and consulted, "the webhook to take effect")
        yield
    finally:
        cluster.api.delete("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/deny")
        server.close()


def lease(cluster, name="draino"):
    return cluster.api.find(f"{LEASES}/{name}")


def holder(cluster, name="draino"):
    return (lease(cluster, name) or {"spec": {}})["spec"].get("holderIdentity")


def logged(process, containing):
    return [line for line in process.logs() if containing in line["msg"]]


def await_stale(process):
    wait_for(lambda: process.get("/readyz")[0] == 503, "/readyz to fail", 90)


def in_hand(cluster):
    nodes = cluster.api.get("/api/v1/nodes")["items"]
    return [
        node["metadata"]["name"]
        for node in nodes
        if "draino/record" in node["metadata"].get("annotations", {})
    ]


def pause(cluster, **data):
    metadata = {"name": "draino-pause", "namespace": "kube-system"}
    cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})


def resume(cluster):
    cluster.api.delete("/api/v1/namespaces/kube-system/configmaps/draino-pause")


def labels(cluster, node):
    return cluster.node(node)["metadata"].get("labels", {})


def add_lone_replica(cluster, name, **details):
    """A Deployment of one pod, under a budget that can never let it be evicted. Returns its path."""
    cluster.create(builders.deployment(name, 1, **details))
    await_running(cluster, name, 1)
    budget = add_budget(cluster, name, name, minAvailable=1)
    path = f"/apis/apps/v1/namespaces/{cluster.namespace}/deployments/{name}"
    wait_for(
        lambda: (
            cluster.api.get(budget)["status"]["currentHealthy"]
            and cluster.api.get(path)["status"].get("availableReplicas")
        )
    )
    return path


def add_claim(cluster, name, mode="ReadWriteOnce", **volume_spec):
    """A claim, bound to a volume named after the namespace and itself. Returns it as a pod's volume."""
    spec = {"accessModes": [mode], "storageClassName": ""}
    volume = f"{cluster.namespace}-{name}"
    source = {"capacity": {"storage": "1Gi"}, "nfs": {"server": "simulated", "path": "/"}, **volume_spec}
    cluster.create(
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume}, "spec": spec | source}
    )
    wish = {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": volume}
    cluster.create(
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec | wish}
    )
    path = f"/api/v1/namespaces/{cluster.namespace}/persistentvolumeclaims/{name}"
    wait_for(lambda: cluster.api.get(path)["status"]["phase"] == "Bound", f"{name} to be bound")
    return {"name": name, "persistentVolumeClaim": {"claimName": name}}


def attach(cluster, claim, node):
    """Returns the path of the VolumeAttachment."""
    volume = f"{cluster.namespace}-{claim}"
    spec = {"attacher": "csi.example.com", "nodeName": node, "source": {"persistentVolumeName": volume}}
    cluster.create(
        {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "VolumeAttachment",
            "metadata": {"name": volume},
            "spec": spec,
        }
    )
    return f"/apis/storage.k8s.io/v1/volumeattachments/{volume}"


def priority_class(cluster, value):
    """Returns its name, once pods can use it."""
    name = f"{cluster.namespace}-{next(_serial)}"
    cluster.create(
        {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": name},
            "value": value,
        }
    )

    def is_known():
        with suppress(ApiFailure):
            path = f"/api/v1/namespaces/{cluster.namespace}/pods?dryRun=All"
            return cluster.api.create(path, builders.pod("trial", priorityClassName=name))

    wait_for(is_known)
    return name


def asking(**requests):
    """The part of a pod's spec that requests these resources."""
    resources = {"requests": {name: str(amount) for name, amount in requests.items()}}
    return {"containers": [{"name": "main", "image": "simulated", "resources": resources}]}


def await_crd(plane, name):
    """Not `kubectl wait`, which fails if it reads the CRD before that has a condition."""
    path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}"

    def is_established():
        conditions = plane.api.get(path)["status"].get("conditions") or ()
        return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)

    wait_for(is_established, f"the CRD {name}")


def apply_with_crds(plane, *files):
    applied = plane.kubectl("apply", "-o", "name", *(f"--filename={each}" for each in files)).stdout
    for kind, name in (line.split("/") for line in applied.splitlines()):
        if kind.startswith("customresourcedefinition"):
            await_crd(plane, name)


def install_base(plane):
    apply_with_crds(plane, MANIFESTS / "rbac.yaml", MANIFESTS / "noderoll-crd.yaml")


def install_crd(plane, folder):
    apply_with_crds(plane, MANIFESTS / folder / "crd.yaml")


def policy(name, **spec):
    """It selects the nodes whose label `pool` is its name."""
    spec = {"nodeSelector": {"matchLabels": {"pool": name}}, **spec}
    return {
        "apiVersion": "draino.dev/v1alpha1",
        "kind": "DrainPolicy",
        "metadata": {"name": name},
        "spec": spec,
    }


def apply_policy(plane, name, **spec):
    plane.kubectl("apply", "-f", "-", input=json.dumps(policy(name, **spec)))


def await_policy(cluster, name, ready="True", **counts):
    """Returns the message of its Ready condition, once its status is about its newest generation."""

    def found():
        stored = cluster.api.get(f"{POLICIES}/{name}")
        status = stored.get("status", {})
        is_current = (
            status.items() >= {"observedGeneration": stored["metadata"]["generation"], **counts}.items()
        )
        return is_current and status["conditions"][0]["status"] == ready and status["conditions"]

    return wait_for(found, f"policy {name} to have Ready={ready} and {counts}")[0]["message"]


def await_policy_read(cluster, name, operator):
    """Returns once the policy's status is about its newest generation, or the operator has exited."""

    def is_read():
        stored = cluster.api.get(f"{POLICIES}/{name}")
        is_current = stored.get("status", {}).get("observedGeneration") == stored["metadata"]["generation"]
        return is_current or operator.returncode is not None

    wait_for(is_read, f"the operator to read policy {name}")


def set_reason(cluster, node, type, status, reason, message=""):
    changed = builders.condition(type, status, ago(hours=1), message) | {"reason": reason}
    cluster.api.patch(f"/api/v1/nodes/{node}/status", {"status": {"conditions": [changed]}})


def add_cron_job(cluster, name, seconds="0", exit_code="0"):
    notes = {"sandbox.draino/run-seconds": seconds, "sandbox.draino/exit-code": exit_code}
    cluster.api.delete(f"/apis/batch/v1/namespaces/draino-repair/cronjobs/{name}")
    cluster.create(builders.cron_job(name, "draino-repair", annotations=notes))


def jobs(cluster, step=None):
    return cluster.api.get(JOBS, labelSelector=step and f"draino.dev/step={step}")["items"]


def repaired_nodes(cluster):
    """The nodes that have had a Job."""
    return sorted({job["metadata"]["annotations"]["draino/node"] for job in jobs(cluster)})


def await_repair_ready(cluster, name, status):
    """Returns the condition's message."""

    def found():
        conditions = cluster.api.get(f"{POLICIES}/{name}").get("status", {}).get("conditions", ())
        return [each for each in conditions if (each["type"], each["status"]) == ("RepairReady", status)]

    return wait_for(found, f"policy {name} to have RepairReady={status}")[0]["message"]


def await_step_started(cluster, node, step):
    """A Job alone is not enough: until its pod has started, a node that heals has the step withdrawn."""

    def has_started():
        own = (job for job in jobs(cluster, step) if job["metadata"]["annotations"]["draino/node"] == node)
        selectors = (f"job-name={job['metadata']['name']}" for job in own)
        return any(
            cluster.api.get(REPAIR_PODS, labelSelector=each, fieldSelector="status.phase!=Pending")["items"]
            for each in selectors
        )

    wait_for(has_started, f"the step {step} to start for {node}")
    catch_up(cluster, {"pool": labels(cluster, node).get("pool", "")})  # The operator may select by pool.


def let_finish(cluster, step):
    """Lets the pod of a step's Job end."""
    path = REPAIR_PODS
    [running] = wait_for(
        lambda: cluster.api.get(path, labelSelector=f"app={step}", fieldSelector="status.phase=Running")[
            "items"
        ]
    )
    cluster.api.patch(
        f"{path}/{running['metadata']['name']}",
        {"metadata": {"annotations": {"sandbox.draino/run-seconds": "0"}}},
    )


def tried(cluster, node):
    return [(each["name"], each.get("result")) for each in record(cluster, node).get("attempts", ())]


def is_fenced(cluster, node):
    return any(
        each["key"].endswith("/out-of-service") for each in cluster.node(node)["spec"].get("taints", ())
    )


def reports(cluster):
    return [each["spec"] for each in cluster.api.get(REPORTS)["items"]]


def taints(cluster, node):
    return {each["key"]: each["effect"] for each in cluster.node(node)["spec"].get("taints", ())}


def pod_events(cluster, name, reason):
    path = f"/api/v1/namespaces/{cluster.namespace}/events"
    return cluster.api.get(path, fieldSelector=f"involvedObject.name={name},reason={reason}")["items"]


def turn(cluster, node):
    """`current`, or else what the node remembers of its only roll."""
    notes = annotations(cluster, node)
    memos = json.loads(notes.get("draino/rolls", '{"rolls": {}}'))["rolls"].values()
    return next(
        (each["result"] for each in memos), "current" if '"turn"' in notes.get("draino/record", "") else None
    )


def node_roll(name="patching", **spec):
    spec = {"nodeSelector": {}, "until": "Repaired" if "steps" in spec else "Rebooted", **spec}
    return {"apiVersion": "draino.dev/v1alpha1", "kind": "NodeRoll", "metadata": {"name": name}, "spec": spec}


def apply_roll(plane, name="patching", **spec):
    plane.kubectl("apply", "-f", "-", input=json.dumps(node_roll(name, **spec)))


def await_roll(cluster, condition, containing="", name="patching", timeout=60):
    """Returns its status, once that condition is true of its newest generation, and it waits for that."""

    def found():
        stored = cluster.api.get(f"{ROLLS}/{name}")
        status = stored["status"]
        true = [
            each
            for each in status.get("conditions", ())
            if (each["type"], each["status"]) == (condition, "True")
        ]
        is_current = status["observedGeneration"] == stored["metadata"]["generation"]
        return is_current and true and containing in status["waitsFor"] + true[0]["message"] and status

    try:
        return wait_for(found, f"roll {name} to be {condition} with {containing!r}", timeout)
    except TimeoutError as error:
        raise TimeoutError(f"{error}: {cluster.api.get(f'{ROLLS}/{name}')['status']}") from None


def add_pool(cluster, count):
    """Nodes for `roll_pool`, and a spare one that takes their pods."""
    cluster.add_node("spare")
    return cluster.add_nodes(count, labels={"pool": "web"})


def roll_pool(cluster, name="patching", **spec):
    """Creates or replaces the spec of a roll of the pool `web`, which the probe of `catch_up` is not in."""
    wanted = node_roll(name, nodeSelector={"matchLabels": {"pool": "web"}}, **spec)
    if cluster.api.find(f"{ROLLS}/{name}"):
        change = {"op": "replace", "path": "/spec", "value": wanted["spec"]}
        cluster.api.patch(f"{ROLLS}/{name}", [change], "json")
    else:
        cluster.api.create(ROLLS, wanted)


def delete_roll(cluster, name="patching"):
    cluster.api.delete(f"{ROLLS}/{name}", missing_ok=False)
    let_roll_act(cluster)


def let_roll_act(cluster):
    """Like `catch_up`, for a roll: it stores its run, then cordons, then drains, and then starts a step."""
    for _ in range(4):
        catch_up(cluster)


def await_state(cluster, state, name="patching", timeout=30):
    """Waits for the STATE of `kubectl get noderolls`, about the newest generation."""

    def found():
        stored = cluster.api.get(f"{ROLLS}/{name}")
        status = stored["status"]
        true = {each["reason"] for each in status.get("conditions", ()) if each["status"] == "True"}
        return status["observedGeneration"] == stored["metadata"]["generation"] and state in true and status

    try:
        return wait_for(found, f"roll {name} to be {state}", timeout)
    except TimeoutError as error:
        raise TimeoutError(f"{error}: {cluster.api.get(f'{ROLLS}/{name}')['status']}") from None


def join_pool(cluster, node, name="patching", **details):
    """Adds a node that is younger than the roll's run. A node's age is in whole seconds."""
    began = wait_for(lambda: cluster.api.get(f"{ROLLS}/{name}")["status"].get("startedAt"))
    wait_for(lambda: builders.timestamp()[:19] > began[:19])
    return cluster.add_node(node, labels={"pool": "web"}, **details)


def report_rows(plugin, *flags, name="patching"):
    return {row["node"]: row for row in plugin.json("report", name, *flags)["nodes"]}


def results(plugin, *flags, name="patching"):
    return {node: row["result"] for node, row in report_rows(plugin, *flags, name=name).items()}


def cordoned_among(cluster, nodes):
    return [node for node in nodes if cordoned(cluster, node)]


def ever_cordoned(cluster, nodes):
    """By their events, which stay when a node is deleted. Its Jobs go with it."""
    return [node for node in nodes if "CordonSucceeded" in reasons(cluster, node)]


def await_uncordoned(cluster, *nodes):
    wait_for(lambda: not cordoned_among(cluster, nodes), f"{', '.join(nodes)} to be uncordoned")


def reboot_when_drained(cluster, *nodes):
    for node in nodes:
        await_phase(cluster, node, "drained")
        reboot(cluster, node)
        await_uncordoned(cluster, node)


def set_kernel(cluster, node, kernel):
    cluster.api.patch(f"/api/v1/nodes/{node}/status", {"status": {"nodeInfo": {"kernelVersion": kernel}}})


def annotate_pod(cluster, name, annotations):
    cluster.api.patch(pod_path(cluster, name), {"metadata": {"annotations": annotations}})


def closed_window():
    return f"{ago(days=3):%a} 10pm-11pm"


def given(cluster, step):
    """The nodes that have had a Job of this step, in order."""
    return [node for its_step, node in jobs_run(cluster) if its_step == step]


def steps_on(cluster, node):
    return [step for step, its_node in jobs_run(cluster) if its_node == node]


def await_finished_jobs(cluster, number):
    """An unfinished Job is deleted when its step ends, so a test that counts Jobs reboots after this."""
    wait_for(
        lambda: sum("completionTime" in job["status"] for job in jobs(cluster)) == number,
        f"{number} finished Jobs",
    )


def jobs_run(cluster):
    """Each Job's step and node, in the order that they were made."""
    made = sorted(
        jobs(cluster),
        key=lambda job: (job["metadata"]["creationTimestamp"], int(job["metadata"]["resourceVersion"])),
    )
    return [
        (job["metadata"]["labels"]["draino.dev/step"], job["metadata"]["annotations"]["draino/node"])
        for job in made
    ]


@contextmanager
def watching(api, path, see):
    """Calls `see(type, object)` in a thread for each change, and raises what that raised."""
    with ThreadPoolExecutor(1) as thread:
        with api.watch(path) as events:
            seeing = thread.submit(lambda: [see(each["type"], each["object"]) for each in events])
            yield
            ended_early = seeing.done()
        seeing.result()
        assert not ended_early


def record_of(node):
    return json.loads(node["metadata"].get("annotations", {}).get("draino/record", "{}"))
