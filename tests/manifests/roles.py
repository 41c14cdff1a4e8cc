"""Writes the shipped roles and the chart's rules from permissions.py. `make generate` runs it."""

import json
import re
from collections import defaultdict

from draino_py.core.lifecycle.lease_notes import lease_name
from draino_py.core.policy.permissions import (
    OPTIONAL_ROLES,
    POD_EVENT_PERMISSIONS,
    REPLICA_PERMISSIONS,
    RESCHEDULER_POLICY_ROLE,
    ROLL_PERMISSIONS,
    RUN_PERMISSIONS,
    on_call_permissions,
    repair_permissions,
    required_permissions,
    rescheduler_permissions,
    viewer_permissions,
)
from draino_py.core.policy.settings import Config, Policy, pause_name
from tests.manifests import admission
from tests.story import MANIFESTS

HEADER = "# Written by `make generate`, from draino_py/core/policy/permissions.py.\n"
RBAC = "rbac.authorization.k8s.io"
HOME, OPERATOR, RESCHEDULER = "kube-system", "draino", "k8s-spot-rescheduler"
LABELS = {OPERATOR: "{component: draino}", RESCHEDULER: f"{{app: {RESCHEDULER}}}"}

PURPOSES = {
    "surge": "For --surge-deployments. "
    "Whoever may patch every Deployment can run anything anywhere: weigh that first.",
    "capacity": "For --require-capacity.",
    "reserve": "For --reserve-capacity, which implies --require-capacity.",
    "pod-events": "For --pod-events. An event lives in the namespace of its pod.",
    "hand-over": "For --drained-label and --drained-annotation.",
    "policies": "For --policies. "
    "Whoever may edit a DrainPolicy can drain nodes, up to the limits of the flags.",
    "repair": "For steps and checks. Without manifests/admission/, the operator can then run any pod.",
    "history": "For --history.",
    "notice": "Lets the operator set draino/evict-after on a pod that has draino/notice. It needs no flag.",
}


def leases(name):
    """A dry run has a Lease of its own."""
    return [lease_name(name, dry_run=dry_run) for dry_run in (False, True)]


def of_operator(namespace, name):
    config = Config(Policy(()), owner=name)
    required = [each for lease in leases(name) for each in required_permissions(config, namespace, lease)]
    # The rule for every namespace covers the one for the events of nodes.
    return [
        *(each for each in required if each.resource != "events"),
        *POD_EVENT_PERMISSIONS,
        *ROLL_PERMISSIONS,
        *RUN_PERMISSIONS,
        *REPLICA_PERMISSIONS,
    ]


def of_rescheduler(namespace, pause_namespace, instance):
    return [
        each
        for lease in leases(RESCHEDULER)
        for each in rescheduler_permissions(namespace, lease, pause_namespace, pause_name(instance))
    ]


def rules_by_namespace(permissions):
    """As few rules as grant exactly these. The empty namespace is the whole cluster."""
    names, verbs, resources, rules = (defaultdict(list) for _ in range(4))
    for each in permissions:
        names[each.namespace, each.group, each.resource, each.verb].append(each.name)
    for (namespace, group, resource, verb), named in names.items():
        verbs[namespace, group, resource, tuple(sorted(set(named))) if all(named) else ()].append(verb)
    for (namespace, group, resource, named), allowed in verbs.items():
        resources[namespace, group, tuple(allowed), named].append(resource)
    for (namespace, group, allowed, named), kinds in resources.items():
        rule = {"apiGroups": [group], "resources": kinds, "verbs": allowed}
        rules[namespace].append(rule | ({"resourceNames": named} if named else {}))
    return dict(sorted(rules.items()))


def rules_text(rules):
    """Names are quoted, since the one that replaces a placeholder may look like a number."""

    def value(key, words):
        return (
            json.dumps(words) if key == "resourceNames" else re.sub(r'"([^"]+?)"', r"\1", json.dumps(words))
        )

    return "".join(
        "  - " + "    ".join(f"{key}: {value(key, words)}\n" for key, words in rule.items()) for rule in rules
    )


def head(api_version, kind, name, namespace, account):
    where = f"  namespace: {namespace}\n" if namespace else ""
    return (
        f"apiVersion: {api_version}\nkind: {kind}\n"
        f"metadata:\n  name: {name}\n{where}  labels: {LABELS[account]}\n"
    )


def manifest(purpose, name, permissions, account=OPERATOR, group=None):
    """A role and its binding for each namespace. The role with the account's own name brings the account."""
    documents = [head("v1", "ServiceAccount", account, HOME, account)] if name == account else []
    subject = f"kind: ServiceAccount, name: {account}, namespace: {HOME}"
    subject = f'apiGroup: {RBAC}, kind: Group, name: "{group}"' if group else subject
    for namespace, rules in rules_by_namespace(permissions).items():
        kind = "Role" if namespace else "ClusterRole"
        documents += [
            head(f"{RBAC}/v1", kind, name, namespace, account) + f"rules:\n{rules_text(rules)}",
            head(f"{RBAC}/v1", f"{kind}Binding", name, namespace, account)
            + f"roleRef: {{apiGroup: {RBAC}, kind: {kind}, name: {name}}}\n"
            + f"subjects:\n  - {{{subject}}}\n",
        ]
    return HEADER + "".join(f"# {line}\n" for line in purpose.splitlines()) + "---\n".join(documents)


def chart_rules():
    sets = {
        "operator": of_operator("<namespace>", "<instance>"),
        **OPTIONAL_ROLES,
        "repair": repair_permissions("<repair-namespace>"),
        "viewer": viewer_permissions("<namespace>", "<instance>"),
        "on-call": on_call_permissions("<namespace>", "<instance>"),
        "rescheduler": of_rescheduler("<namespace>", "<pause-namespace>", "<instance>"),
        "rescheduler-policies": RESCHEDULER_POLICY_ROLE,
    }
    text = HEADER + "# The chart fills in each <word>. The empty namespace is the whole cluster.\n"
    for name, permissions in sets.items():
        text += f"{name}:\n" + "".join(
            f"  - {json.dumps({'namespace': namespace} | rule)}\n"
            for namespace, rules in rules_by_namespace(permissions).items()
            for rule in rules
        )
    return text


def generated():
    """The text that each file should have."""
    files = {
        f"{folder}/rbac.yaml": manifest(PURPOSES[folder], f"draino-{folder}", permissions)
        for folder, permissions in OPTIONAL_ROLES.items()
    } | {
        "rbac.yaml": manifest(
            "A pod that delays a drain gets an event in its own namespace.\n"
            "Whoever may create a NodeRoll can drain nodes, up to the limits of the flags.\n"
            "For another --leader-election-token-name, add instance/rbac.yaml.",
            OPERATOR,
            of_operator(HOME, OPERATOR),
        ),
        "instance/rbac.yaml": manifest(
            "For another --leader-election-token-name, such as draino-gpu:\n"
            "  sed s/INSTANCE/draino-gpu/g manifests/instance/rbac.yaml | kubectl apply -f -",
            "draino-lease-INSTANCE",
            [each for each in of_operator(HOME, "INSTANCE") if each.name],
        ),
        "repair/rbac.yaml": manifest(
            PURPOSES["repair"], "draino-repair", repair_permissions("draino-repair")
        ),
        "rescheduler/rbac.yaml": manifest(
            "It reads draino's Lease and pause ConfigMap. For another --draino-pause, change both names.",
            RESCHEDULER,
            of_rescheduler(HOME, HOME, OPERATOR),
            RESCHEDULER,
        ),
        "policies/rescheduler-rbac.yaml": manifest(
            "For the spot rescheduler, which reads the triggers so that it moves no pod to a faulty node.",
            f"{RESCHEDULER}-policies",
            RESCHEDULER_POLICY_ROLE,
            RESCHEDULER,
        ),
        "people/viewer.yaml": manifest(
            "For people who only look. Put your own group in both bindings.",
            "draino-viewer",
            viewer_permissions(HOME, OPERATOR),
            group="draino:viewers",
        ),
        "people/on-call.yaml": manifest(
            "For people on call. Put your own group in both bindings.\n"
            "Never apply this without admission.yaml, or they are root on every node.",
            "draino-on-call",
            on_call_permissions(HOME, OPERATOR),
            group="draino:on-call",
        ),
        "helm/draino/files/rules.yaml": chart_rules(),
    }
    return {MANIFESTS / path: text for path, text in files.items()} | admission.generated()


def allow_instance(plane, args):
    """Applies manifests/instance/ as a user would, if these arguments give the Lease another name."""
    for name in re.findall(r"--leader-election-token-name[= ](\S+)", " ".join(map(str, args))):
        role = (MANIFESTS / "instance/rbac.yaml").read_text().replace("INSTANCE", name)
        plane.kubectl("apply", "-f-", input=role)


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)
