"""Makes the Job of a step or a check from its CronJob."""

import math
from datetime import timedelta

from draino_py.cluster import schema
from draino_py.cluster.client.api import Api, resource_path
from draino_py.cluster.client.errors import Refused
from draino_py.cluster.client.responses import Json
from draino_py.core.objects.attempts import Kind, RepairAttempt
from draino_py.core.text import short_digest
from draino_py.core.values.keys import CRON_JOB_LABEL, REPAIR_LABEL, STEP_LABEL

# Unless its template has a time of its own. It counts from the step's deadline.
JOBS_STAY = timedelta(hours=24)
DRY_RUN = {"dryRun": "All"}
IF_IT_LASTS = "if the roll no longer lists it, change it back or run `kubectl draino cancel` on the node"


async def try_job(api: Api, node: str, attempt: RepairAttempt) -> None:
    """Raises what making the Job, or its pod, would. It makes neither."""
    job = await job_with_an_admitted_pod(api, "draino-dry-run", node, attempt)
    await api.request("POST", resource_path("batch/v1", "jobs", attempt.namespace), job, query=DRY_RUN)


async def job_template(api: Api, namespace: str, cron_job: str) -> Json:
    path = resource_path("batch/v1", "cronjobs", namespace, cron_job)
    template: Json = (await api.get(path, schema.Loose)).spec["jobTemplate"]
    return template


async def job_with_an_admitted_pod(api: Api, name: str, node: str, attempt: RepairAttempt) -> Json:
    """Pod Security and quotas judge only the pod, and its Job would sit out the timeout in silence."""
    source = await job_template(api, attempt.namespace, attempt.source)
    if attempt.template not in ("", short_digest(source)):
        raise Refused(f"the CronJob {attempt.source} has changed since its roll last read it; {IF_IT_LASTS}")
    job = job_from(source, name, node, attempt)
    template = job["spec"]["template"]
    pod = template | {"metadata": template["metadata"] | {"name": name}}
    await api.request("POST", resource_path("v1", "pods", attempt.namespace), pod, query=DRY_RUN)
    return job


def job_from(template: Json, name: str, node: str, attempt: RepairAttempt) -> Json:
    """As `kubectl create job --from`, but the CronJob does not own it, or its history limit would."""
    metadata, spec = template.get("metadata") or {}, template["spec"]
    pod, seconds = spec["template"]["spec"], max(math.ceil(attempt.timeout.total_seconds()), 1)
    own_env = {"NODE_NAME": node} | ({"BOOT_ID": attempt.boot_id} if attempt.boot_id else {})
    own_env |= {"ROLL_REVISION": attempt.revision} if attempt.planned else {}
    for container in (*pod["containers"], *pod.get("initContainers", ())):
        others = (each for each in container.get("env", ()) if each["name"] not in own_env)
        # The kubelet expands $(NAME) in a value, and a node writes its own boot ID.
        ours = ({"name": key, "value": value.replace("$", "$$")} for key, value in own_env.items())
        container["env"] = [*ours, *others]
        # The kubelet then copies the end of the log into the pod's status, so we need no right to read logs.
        container["terminationMessagePolicy"] = "FallbackToLogsOnError"
    if attempt.on_node:
        # With nodeName, the kubelet would fail the pod if a device plugin has yet to register. The
        # scheduler waits.
        pod.pop("nodeName", None)
        pod["tolerations"] = [{"operator": "Exists"}]
        _require(pod, "matchFields", {"key": "metadata.name", "operator": "In", "values": [node]})
    else:
        # Karpenter adds no node for a pod that names one, by matchFields or by its hostname.
        _require(pod, "matchExpressions", {"key": REPAIR_LABEL, "operator": "DoesNotExist"})
    # With OnFailure, the Job would delete the pod that says why it failed. Each retry gets a new pod instead.
    pod["restartPolicy"] = "Never"
    # A second pod would take the machine down again, or start without its roll's yes.
    if attempt.reboots or attempt.fences or (attempt.planned and attempt.kind in (Kind.STEP, Kind.PREPARE)):
        spec["completions"] = spec["parallelism"] = 1
        spec["backoffLimit"] = 0
        spec.pop("podFailurePolicy", None)
    spec["activeDeadlineSeconds"] = min(spec.get("activeDeadlineSeconds", seconds), seconds)
    # A drain of the node that the pod runs on waits for it, and reads from this for how long.
    pod["activeDeadlineSeconds"] = min(pod.get("activeDeadlineSeconds", seconds), seconds, 2**31 - 1)
    spec["ttlSecondsAfterFinished"] = min(
        seconds + spec.get("ttlSecondsAfterFinished", round(JOBS_STAY.total_seconds())), 2**31 - 1
    )
    labels, notes = {STEP_LABEL: attempt.name}, {"draino/node": node}
    spec["template"]["metadata"] = _with(spec["template"].get("metadata") or {}, labels, notes)
    own = _with(
        metadata,
        labels | {CRON_JOB_LABEL: attempt.source},
        notes | {"cronjob.kubernetes.io/instantiate": "manual"},
    )
    return {"metadata": own | {"name": name}, "spec": spec}


def _with(metadata: Json, labels: Json, annotations: Json) -> Json:
    return {
        "labels": metadata.get("labels", {}) | labels,
        "annotations": metadata.get("annotations", {}) | annotations,
    }


def _require(pod: Json, kind: str, requirement: Json) -> None:
    affinity = pod.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    required = affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {})
    for term in required.setdefault("nodeSelectorTerms", [{}]):
        term.setdefault(kind, []).append(requirement)
