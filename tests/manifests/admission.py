"""Writes the ValidatingAdmissionPolicies, for manifests/ and for the chart. `make generate` runs it."""

import json

import yaml

from draino_py.core.lifecycle.lease_notes import RESUME_REPAIRS
from draino_py.core.policy.permissions import CONFINED, UNCONFINED
from draino_py.core.values import keys
from tests.manifests.crds import KEEP
from tests.story import MANIFESTS

HEADER = "# Written by `make generate`, from tests/manifests/admission.py. It needs Kubernetes 1.30.\n"
SHIPPED_CRON_JOBS = [
    *("reboot", "verify"),
    *("download-updates", "install-updates", "check-updates", "reboot-after-updates"),
]
# The chart fills in each <word>.
DEFAULTS = {
    "<name>": "draino",
    "<account>": "system:serviceaccount:kube-system:draino",
    "<namespace>": "kube-system",
    "<repair-namespace>": "draino-repair",
    "<labels>": "[]",
    "<annotations>": "[]",
    "<cron-jobs>": json.dumps(SHIPPED_CRON_JOBS),
}
IS_THE_OPERATOR = 'request.userInfo.username == "<account>"'
MAY = 'authorizer.group("draino.dev").resource("noderolls").check("{}").allowed()'
IS_ON_CALL = f"{MAY.format(CONFINED)} && !{MAY.format(UNCONFINED)}"


def policy(name, whose, rules, validations, variables=None, **more):
    """`validations` maps each message to its expression."""
    spec = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": rules},
        "matchConditions": [{"name": "who", "expression": whose}],
        "variables": [{"name": key, "expression": each} for key, each in (variables or {}).items()],
        "validations": [{"expression": each, "message": message} for message, each in validations.items()],
    }
    return resource("ValidatingAdmissionPolicy", name, {k: v for k, v in (spec | more).items() if v})


def binding(name, suffix="", **more):
    spec = {"policyName": f"<name>-{name}", "validationActions": ["Deny"], **more}
    return resource("ValidatingAdmissionPolicyBinding", name + suffix, spec)


def bound(name, *details, **binding_details):
    return [policy(name, *details), binding(name, **binding_details)]


def resource(kind, name, spec):
    metadata = {"name": f"<name>-{name}", "labels": {"component": "draino"}}
    return {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}


def on(group, resources, *operations):
    return [{"apiGroups": [group], "apiVersions": ["*"], "resources": resources, "operations": [*operations]}]


def inside(namespace):
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}


def same_but(new, old, may_differ):
    """Two maps are equal, apart from each key k for which `may_differ` holds."""
    return (
        f"{new}.all(k, {may_differ} || k in {old} && {new}[k] == {old}[k])"
        f" && {old}.all(k, {may_differ} || k in {new})"
    )


def among(*names):
    return f"k in {json.dumps(names)}"


def of(owner, field):
    return f"{owner}.metadata.?{field}.orValue({{}})"


def changes_only(field, may_differ="false"):
    return same_but(of("object", field), of("oldObject", field), may_differ)


def unchanged(*paths):
    return " && ".join(f"object.{each} == oldObject.{each}" for each in paths)


def without(path, unwanted):
    return " == ".join(
        f"{each}.{path}.orValue([]).filter(e, !({unwanted}))" for each in ("object", "oldObject")
    )


# Either could make Kubernetes delete the object, or keep it for ever.
OWNERS = ("metadata.?ownerReferences", "metadata.?finalizers")
NODE_SPEC = ("spec.?podCIDR", "spec.?podCIDRs", "spec.?providerID", "spec.?configSource")


def operator_on_nodes():
    notes = among(keys.CONDITIONS_ANNOTATION, *keys.KEEP_ANNOTATIONS)
    taints = json.dumps([keys.WAITING_TAINT, keys.OUT_OF_SERVICE_TAINT])
    new, old = "dyn(object.status)", "dyn(oldObject.status)"
    return bound(
        "operator-nodes",
        IS_THE_OPERATOR,
        on("", ["nodes", "nodes/status"], "UPDATE"),
        {
            "the operator may not change this label; list it in admission.nodeLabels": changes_only(
                "labels", f"{among(keys.REPAIR_LABEL, keys.LOAD_BALANCER_LABEL)} || k in <labels>"
            ),
            "the operator may not change this annotation; list it in admission.nodeAnnotations": changes_only(
                "annotations", f'k.startsWith("draino/") || {notes} || k in <annotations>'
            ),
            "the operator may change only its own taints": without("spec.?taints", f"e.key in {taints}"),
            "the operator may change only its own condition": (
                same_but(new, old, among("conditions"))
                + f" && {without('status.?conditions', f'e.type == {json.dumps(keys.DRAIN_CONDITION)}')}"
            ),
            "the operator may not change this field of a node": unchanged(*OWNERS, *NODE_SPEC),
        },
    )


def operator_on_jobs(cron_jobs):
    """One policy admits only Jobs that name a listed CronJob, and another compares each with that CronJob."""
    named = f'{of("object", "labels")}[?"{keys.CRON_JOB_LABEL}"].orValue("")'
    ours = 'e.name in ["NODE_NAME", "BOOT_ID", "ROLL_REVISION"] && !has(e.valueFrom)'
    same = (
        f"{same_but('a', 'b', among('env', 'terminationMessagePolicy'))}"
        f" && a.?env.orValue([]).filter(e, !({ours})) == b.?env.orValue([]).filter(e, !({ours}))"
    )

    def same_containers(field):
        new, old = (f"variables.{each}.spec.?{field}.orValue([])" for each in ("pod", "listed"))
        return f"{new}.map(c, c.name) == {old}.map(c, c.name) && {new}.all(a, {old}.exists(b, {same}))"

    placed = ("nodeName", "tolerations", "affinity", "restartPolicy", "activeDeadlineSeconds")
    generated = (
        f'{among(keys.STEP_LABEL, "controller-uid", "job-name")} || k.startsWith("batch.kubernetes.io/")'
    )
    differs = "the Job's {} from those of its CronJob"
    in_repairs = inside("<repair-namespace>")

    def same_metadata(field, may_differ):
        new, old = (f"variables.{each}.?metadata.?{field}.orValue({{}})" for each in ("pod", "listed"))
        return same_but(new, old, may_differ)

    return [
        *bound(
            "operator-pods",
            IS_THE_OPERATOR,
            on("", ["pods"], "CREATE") + on("batch", ["jobs"], "CREATE"),
            {
                "the operator may create a pod here only as a dry run": (
                    'request.kind.kind != "Pod" || request.dryRun'
                ),
                "this Job's CronJob is not listed; add it to admission.cronJobs": (
                    f'request.kind.kind != "Job" || {named} in <cron-jobs>'
                ),
            },
            matchResources=in_repairs,
        ),
        policy(
            "operator-jobs",
            IS_THE_OPERATOR,
            on("batch", ["jobs"], "CREATE"),
            {
                differs.format("images, commands or containers differ"): " && ".join(
                    map(same_containers, ("containers", "initContainers"))
                ),
                differs.format("volumes or privileges differ"): same_but(
                    "variables.pod.spec",
                    "variables.listed.spec",
                    among("containers", "initContainers", *placed),
                ),
                differs.format("pod's labels or annotations differ"): (
                    same_metadata("labels", generated)
                    + " && "
                    + same_metadata("annotations", among("draino/node"))
                ),
            },
            {"pod": "dyn(object.spec.template)", "listed": "dyn(params.spec.jobTemplate.spec.template)"},
            paramKind={"apiVersion": "batch/v1", "kind": "CronJob"},
        ),
        *(
            binding(
                "operator-jobs",
                "-<binding>" if name == "<cron-job>" else f"-{name}",
                paramRef={"name": name, "namespace": "<repair-namespace>", "parameterNotFoundAction": "Deny"},
                matchResources=in_repairs | {"objectSelector": {"matchLabels": {keys.CRON_JOB_LABEL: name}}},
            )
            for name in cron_jobs
        ),
    ]


def keeps_the_watch():
    """Once no binding reads a CronJob, kube-apiserver stops watching them until it restarts, and a later
    install would have every Job refused (kubernetes/kubernetes#130887). So this pair outlives an uninstall.
    """
    pair = [
        policy(
            "keep-watching-cronjobs",
            "false",
            on("batch", ["jobs"], "CREATE"),
            {"it matches no request": "true"},
            paramKind={"apiVersion": "batch/v1", "kind": "CronJob"},
        ),
        binding("keep-watching-cronjobs", paramRef={"name": "none", "parameterNotFoundAction": "Allow"}),
    ]
    for each in pair:
        each["metadata"] = {"name": each["metadata"]["name"], "annotations": KEEP}
    return pair


def on_call():
    node_notes = among(
        *(keys.HOLD_ANNOTATION, keys.REQUEST_ANNOTATION, *keys.BOOKING_ANNOTATIONS),
        *(keys.RETRY_ANNOTATION, keys.RETRY_ONCE_ANNOTATION, keys.ROLL_REQUESTS_ANNOTATION),
    )
    notes = among(
        *(keys.PAUSE_ANNOTATION, keys.RESUMED_ANNOTATION, keys.REQUESTED_BY_ANNOTATION),
        *(keys.RETRIED_ANNOTATION, keys.RETRIED_BY_ANNOTATION, keys.RETRIED_WORKLOADS_ANNOTATION),
    )
    plain = among("nodeSelector", "nodeNames", "revision", "until", "maxUnavailable")
    is_the_plugins = f'"{keys.SELECTOR_ANNOTATION}" in {of("oldObject", "annotations")}'
    rest = f"{changes_only('labels')} && {unchanged(*OWNERS)}"
    return [
        *bound(
            "on-call-nodes",
            IS_ON_CALL,
            on("", ["nodes"], "UPDATE"),
            {
                "on call may only cordon, uncordon, hold, drain, retry and cancel a node": (
                    f"{changes_only('annotations', node_notes)} && {rest}"
                    f" && {unchanged('spec.?taints', *NODE_SPEC)}"
                )
            },
        ),
        *bound(
            "on-call-rolls",
            IS_ON_CALL,
            on("draino.dev", ["noderolls", "drainpolicies"], "CREATE", "UPDATE"),
            {
                "on call may write only the rolls of `kubectl draino drain`, which name no Job": (
                    "oldObject != null && object.spec == oldObject.spec || "
                    f'request.kind.kind == "NodeRoll" && dyn(object.spec).all(k, {plain})'
                    f" && (oldObject == null || {is_the_plugins} && dyn(oldObject.spec).all(k, {plain}))"
                ),
                "on call may only pause, resume and retry this": (
                    f"oldObject == null || {changes_only('annotations', notes)} && {rest}"
                ),
            },
        ),
        *bound(
            "on-call-pause",
            IS_ON_CALL,
            on("", ["configmaps"], "CREATE") + on("coordination.k8s.io", ["leases"], "UPDATE"),
            {
                "on call may create only the pause": (
                    'request.kind.kind != "ConfigMap" || object.metadata.name.endsWith("-pause")'
                    " && !has(object.metadata.finalizers)"
                ),
                "on call may change the Lease only to resume repairs": (
                    f'request.kind.kind != "Lease" || {changes_only("annotations", among(RESUME_REPAIRS))}'
                    f" && {rest} && dyn(object).spec == dyn(oldObject).spec"
                ),
            },
            matchResources=inside("<namespace>"),
        ),
    ]


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data):
        return True


Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, ">" if " " in text else None),
)


def text_of(objects):
    return HEADER + yaml.dump_all(objects, Dumper=Dumper, sort_keys=False, width=110)


def filled(text):
    for word, value in DEFAULTS.items():
        text = text.replace(word, value)
    return text


def generated():
    """The text that each file should have."""
    chart = MANIFESTS / "helm/draino/files"
    return {
        MANIFESTS / "admission/nodes.yaml": filled(text_of(operator_on_nodes())),
        MANIFESTS / "admission/jobs.yaml": filled(
            text_of(keeps_the_watch() + operator_on_jobs(SHIPPED_CRON_JOBS))
        ),
        MANIFESTS / "people/admission.yaml": filled(text_of(on_call())),
        chart / "admission-nodes.yaml": text_of(operator_on_nodes()),
        chart / "admission-jobs.yaml": text_of(keeps_the_watch() + operator_on_jobs([])),
        chart / "admission-cron-job.yaml": text_of(operator_on_jobs(["<cron-job>"])[-1:]),
        chart / "admission-on-call.yaml": text_of(on_call()),
    }
