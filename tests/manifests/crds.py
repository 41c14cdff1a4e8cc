"""Makes the CRDs and the reference of their fields from the declarations: `make generate`."""

import json
import re
from hashlib import sha256

import yaml
from msgspec import inspect

from draino_py.core.lifecycle.incident import MOST_PODS_NAMED
from draino_py.core.objects.node_roll import RollStatus
from draino_py.core.objects.run import RunSpec
from draino_py.core.policy.drain_policy import API_VERSION, GROUP, MOST_TRIGGERS, PoolSpec
from draino_py.core.policy.expectations import KUBERNETES_VERSION, Expect
from draino_py.core.policy.fields import LONGEST_TEXT, MOST_ITEMS
from draino_py.core.policy.flags import flags_of
from draino_py.core.policy.node_roll import (
    FOR_FAULTS_ONLY,
    LONGEST_REVISION,
    MOST_STAGES,
    NARROWING,
    Roll,
    RollStage,
    TurnSpec,
)
from draino_py.core.policy.repair import MOST_STEPS, RepairStep, Template, Verify
from draino_py.core.policy.settings import POOL_FLAGS, Limits
from draino_py.core.policy.trigger_spec import EXACTLY_ONE, LEAD_OR_FOR, LONGEST_PATTERN, DueAt, TriggerSpec
from draino_py.core.rolls.status import MOST_NODES_LISTED
from tests.manifests import shipped
from tests.story import MANIFESTS, ROOT

CHART = MANIFESTS / "helm/draino"
HEADER = "# Written by `make generate`, from the declarations in draino_py/core/policy/.\n"
# Deleting a CRD deletes every policy or report. Each tool has its own way to be told not to.
KEEP = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}
DURATION = "^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$"
AMOUNT = "([0-9]{1,9}|(100([.]0+)?|[0-9]{1,2}([.][0-9]{1,6})?) ?%)"
NAME = "[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?"
KEY = f"([a-z0-9][-a-z0-9.]*/)?{NAME}"
# CEL reserves these, and Kubernetes escapes them.
CEL_WORDS = ("for", "namespace")
TEXT, INTEGER = {"type": "string"}, {"type": "integer"}


def rules(*pairs):
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in pairs]}


def text(pattern, advice, longest=320):
    return TEXT | {"maxLength": longest} | rules((f"self.matches('{pattern}')", f"write {advice}"))


def array(items, most):
    return {"type": "array", "maxItems": most, "items": items}


def struct(properties, *required):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def strict(schema, is_root=False):
    """Refuses unknown fields from every client. The server would prune them, which can widen a selector.

    In CEL only `size` sees a preserved field. Should a server not count it, the operator refuses it.
    """
    if "items" in schema:
        return schema | {"items": strict(schema["items"])}
    if "properties" not in schema:
        return schema
    known = [*(["apiVersion", "kind", "metadata"] if is_root else []), *schema["properties"]]
    counts = (f"(has(self.{f'__{each}__' if each in CEL_WORDS else each}) ? 1 : 0)" for each in known)
    listed = f", and the fields here are {', '.join(known)}" if len(known) < 12 else ""
    rule = {
        "rule": f"size(dyn(self)) == {balanced_sum(list(counts))}",
        "message": f"it has an unknown field; `kubectl draino plan -f FILE` names it{listed}",
    }
    return schema | {
        "properties": {
            name: each if name == "status" and is_root else strict(each)
            for name, each in schema["properties"].items()
        },
        "x-kubernetes-preserve-unknown-fields": True,
        "x-kubernetes-validations": [*schema.get("x-kubernetes-validations", ()), rule],
    }


def balanced_sum(terms):
    """CEL limits how deep an expression may be."""
    half = len(terms) // 2
    return f"({balanced_sum(terms[:half])} + {balanced_sum(terms[half:])})" if half else terms[0]


def json_schema(schema, may_be_null=True):
    """For Helm. A null switches off a field of another values file, unless that would select more nodes."""
    types = ["integer", "string"] if schema.get("x-kubernetes-int-or-string") else [schema["type"]]
    found = {"type": [*types, *["null"] * may_be_null]}
    found |= {key: schema[key] for key in ("minItems",) if key in schema}
    if "items" in schema:
        found["items"] = json_schema(schema["items"], False)
    if "additionalProperties" in schema:
        found["additionalProperties"] = json_schema(schema["additionalProperties"], False)
    if "properties" in schema:
        narrowing = (*NARROWING, "nodeSelector", "matchLabels", "matchExpressions", "stages")
        found["properties"] = {
            name: json_schema(each, name not in narrowing) for name, each in schema["properties"].items()
        }
        found["additionalProperties"] = False
    return found


def values_schema():
    schema = json.loads((CHART / "values.schema.json").read_text())
    schema["definitions"] |= {"policy": json_schema(policy_spec()), "roll": json_schema(roll_spec())}
    return json.dumps(schema, indent=2) + "\n"


def described(description, schema):
    return {"description": description.replace("`", "")} | schema


BY_PLACEHOLDER = {
    "": {"type": "boolean"},
    "N": INTEGER | {"minimum": 0, "maximum": 999_999_999},
    "INTEGER": INTEGER | {"format": "int32"},
    "AMOUNT": {"x-kubernetes-int-or-string": True, "minimum": 0, "pattern": f"^{AMOUNT}$"},
    "DURATION": text(DURATION, "a duration such as 90s, 10m or 1h30m; the largest unit is h", 100),
    "NAME": text("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", "a name of a-z, 0-9 and -", 63),
    "TYPE": text("^[^=:,;]+$", "the condition type alone, such as KernelDeadlock", 316),
    "OBJECT": text("^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", "the name of an object", 253),
    "KIND": text("^[A-Za-z0-9]+Template$", "a kind that ends in Template", 100),
    "GROUP/VERSION": text("^[-a-z0-9.]+/[a-z0-9]+$", "GROUP/VERSION, such as example.com/v1"),
    "KEY": text(f"^{KEY}$", "a label's key, such as topology.kubernetes.io/zone"),
    "TEXT": TEXT | {"maxLength": LONGEST_REVISION},
    "VERSION": text(f"^{KUBERNETES_VERSION}([-+][-+.0-9A-Za-z]+)?$", "a version such as v1.35.2", 100),
    "PATTERN": TEXT | {"maxLength": LONGEST_PATTERN},
    "LABEL=AMOUNT": text(f"^{KEY}={AMOUNT}$", "LABEL=AMOUNT, such as topology.kubernetes.io/zone=1"),
    "KEY=VALUE": text(f"^{KEY}=", "KEY=VALUE, such as example.com/drained=true", LONGEST_TEXT),
    "KEY[=VALUE]": text(f"^{KEY}(=|$)", "KEY or KEY=VALUE, such as example.com/retire=true", LONGEST_TEXT),
}


def meaning(flag):
    if flag in flags_of(Limits):
        return f"{flag.help} It counts this policy's nodes, and `--{flag.name}` stays a ceiling."
    if flag in POOL_FLAGS.values():
        return f"{flag.help} Default: `--{flag.name}`."
    return flag.help + (f" Default: `{flag.default}`." if flag.default else "")


def fields(*flags):
    def schema(flag):
        free = TEXT | (
            {"enum": flag.placeholder.split("|")} if "|" in flag.placeholder else {"maxLength": LONGEST_TEXT}
        )
        one = BY_PLACEHOLDER.get(flag.placeholder, free)
        return described(meaning(flag), array(one, MOST_ITEMS) if flag.repeatable else one)

    return {flag.spec_name: schema(flag) for flag in flags}


def node_selector():
    value = TEXT | {"maxLength": 63, "pattern": f"^({NAME})?$"}
    operators = TEXT | {"enum": ["In", "NotIn", "Exists", "DoesNotExist"]}
    requirement = struct(
        {
            "key": described("A label's key.", text(f"^{KEY}$", "a label key")),
            "operator": described("How the label is compared.", operators),
            "values": described("For In and NotIn.", array(value, 256)),
        },
        "key",
        "operator",
    )
    needs_values = "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
    requirement |= rules((needs_values, "In and NotIn need values, and the other operators take none"))
    exact = {"type": "object", "maxProperties": MOST_ITEMS, "additionalProperties": value}
    return struct(
        {
            "matchLabels": described("Labels that a node must have.", exact),
            "matchExpressions": described("Requirements that must all hold.", array(requirement, MOST_ITEMS)),
        }
    )


def triggers(without=()):
    own = fields(*(each for each in flags_of(TriggerSpec) if each.spec_name not in without))
    kinds, more = ["has(self.condition)", "has(self.taint)", "has(self.label)"], []
    if "dueAt" not in without:
        due_at = struct(fields(*flags_of(DueAt)))
        due_at |= rules(("has(self.label) != has(self.annotation)", "set either label or annotation"))
        own["dueAt"] = described("Where the node says when work on it is due.", due_at)
        kinds.append("has(self.dueAt)")
        more.append(("has(self.dueAt) ? !has(self.__for__) : !has(self.lead)", LEAD_OR_FOR))
    trigger = struct(own) | rules(
        (
            f"[{', '.join(kinds)}].exists_one(each, each)",
            EXACTLY_ONE if more else "set exactly one of condition, taint and label",
        ),
        *more,
        (
            "has(self.condition) || !(has(self.status) || has(self.reason) || has(self.message))",
            "status, reason and message go only with a condition",
        ),
    )
    return array(trigger, MOST_TRIGGERS) | unique_names("trigger")


def unique_names(what):
    rule = "self.all(a, !has(a.name) || self.exists_one(b, has(b.name) && b.name == a.name))"
    return rules((rule, f"give each {what} a name of its own"))


def steps(description):
    template = fields(*flags_of(Template))
    template = described("Another operator's remediation template.", struct(template, *template))
    step = struct(fields(*flags_of(RepairStep)) | {"template": template}, "name") | rules(
        ("has(self.cronJob) != has(self.template)", "set exactly one of cronJob and template"),
        (
            "!has(self.runOn) || self.runOn != 'Node'"
            " || !(has(self.template) || has(self.fences) && self.fences)",
            "a template, and a step that fences, cannot have runOn: Node",
        ),
    )
    return described(description, array(step, MOST_STEPS) | unique_names("step"))


def check(description):
    return described(description, struct(fields(*flags_of(Verify)), "cronJob"))


def policy_spec():
    return struct(
        {
            "nodeSelector": described("The policy's nodes. `{}` is every node.", node_selector()),
            "triggers": described(
                "What takes a node out. Default: the command line's conditions.", triggers()
            ),
            **fields(*flags_of(PoolSpec), *POOL_FLAGS.values()),
            "repair": described(
                "What to do with a drained node.", struct({"steps": steps("Tried in order.")})
            ),
            "verify": check("A Job that must pass on a healed node before it returns."),
        },
        "nodeSelector",
    )


def policy_status():
    condition = {
        "type": described("Ready, or RepairReady.", TEXT),
        "status": described("False while its nodes, or their repairs, wait for a fix.", TEXT),
        "reason": described("InForce or Unusable.", TEXT),
        "message": described("The cause and the fix.", TEXT),
        "observedGeneration": described("The generation that it is about.", INTEGER),
        "lastTransitionTime": described("When the status last changed.", TEXT | {"format": "date-time"}),
    }
    return struct(
        {
            "instance": described("The Lease of the operator that wrote this.", TEXT),
            "observedGeneration": described("The generation that is in force.", INTEGER),
            "selected": described("The nodes whose policy this is.", INTEGER),
            "unhealthy": described("Those that have a fault.", INTEGER),
            "outOfService": described("Those that are taken out.", INTEGER),
            "pause": described(
                "The words of that pause, so that it outlasts a replacement.", {"type": "string"}
            ),
            "paused": described(
                "Whether the operator obeys the annotation draino/pause.", {"type": "boolean"}
            ),
            "conditions": described("Whether the policy can be used.", array(struct(condition), 2)),
        }
    )


def crd(kind, plural, description, parts, columns):
    """Users write the kinds that have a status."""
    schema = strict(struct(parts, "spec"), is_root=True) if "status" in parts else struct(parts, "spec")
    version = {
        "name": API_VERSION.split("/")[1],
        "served": True,
        "storage": True,
        "additionalPrinterColumns": [
            {"name": name, "type": type_, "jsonPath": path} | ({"priority": 1} if wide else {})
            for name, type_, path, *wide in columns
        ],
        "schema": {"openAPIV3Schema": described(description, schema)},
    } | ({"subresources": {"status": {}}} if "status" in parts else {})
    names = {"kind": kind, "plural": plural, "singular": kind.lower()}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}", "annotations": KEEP},
        "spec": {"group": GROUP, "scope": "Cluster", "names": names, "versions": [version]},
    }


def policy_crd():
    ready = '.status.conditions[?(@.type=="Ready")]'
    return crd(
        "DrainPolicy",
        "drainpolicies",
        "When and how draino takes the nodes of one pool out of service.",
        {
            "spec": described("A field that is left out takes its flag's value.", policy_spec()),
            "status": described("What the operator makes of the policy.", policy_status()),
        },
        [
            ("Selected", "integer", ".status.selected"),
            ("Unhealthy", "integer", ".status.unhealthy"),
            ("Out of service", "integer", ".status.outOfService"),
            ("Ready", "string", f"{ready}.status"),
            ("Paused", "boolean", ".status.paused"),
            ("Dry run", "boolean", ".spec.dryRun"),
            ("Age", "date", ".metadata.creationTimestamp"),
            ("Priority", "integer", ".spec.priority", "wide"),
            ("Problem", "string", f"{ready}.message", "wide"),
        ],
    )


def at_least_one(schema):
    """For the fields with which 0 would mean that nothing ever happens."""
    for name in schema.keys() & {"maxUnavailable", "count", "stopAfterFailures"}:
        schema[name] |= {"minimum": 1}
    if "maxUnavailable" in schema:
        schema["maxUnavailable"] |= {
            "pattern": "^[0.]*[1-9][0-9]{0,8}$|^(100|[1-9][0-9]?([.][0-9]{1,6})?|0[.][0-9]{1,6}) ?%$"
        }
    return schema


NO_CANARY_IS_LEFT = (
    "!has(self.allowUnfinished) || !(has(self.count) || has(self.soak))",
    "no canary is left behind, so drop allowUnfinished, or count and soak",
)


def roll_spec():
    recipe = fields(*flags_of(TurnSpec))
    gates = {
        "beforeDrain": check("A Job that must pass before the node is cordoned. A failure means not yet."),
        "afterReturn": check("A Job that must pass after the node is uncordoned. A failure fails the node."),
    }
    stage = {
        **at_least_one(fields(*flags_of(RollStage))),
        "nodeSelector": described(
            "Which of the roll's nodes. Default: all but the control plane.", node_selector()
        ),
        **{
            name: recipe[name] | {"description": "In place of the roll's."}
            for name in ("pauseAfterReturn", "drain")
        },
        "steps": steps("In place of the roll's.") | {"minItems": 1},
        **{name: each | {"description": "In place of the roll's."} for name, each in gates.items()},
    }
    labels = {
        "type": "object",
        "maxProperties": MOST_ITEMS,
        "additionalProperties": TEXT | {"maxLength": 1024},
    }
    spec = {
        "nodeSelector": described("The roll's nodes. `{}` is every node.", node_selector()),
        **at_least_one(fields(*flags_of(Roll))),
        "onlyIf": described(
            "Keep watching, and roll each node that reports one of these.", triggers(FOR_FAULTS_ONLY)
        ),
        **recipe,
        "expect": described(
            "A node that reports these is done without a turn. One that lacks them afterwards has failed.",
            struct(fields(*flags_of(Expect))) | {"minProperties": 1},
        ),
        "prepare": check(
            "A Job that runs on the node ahead of its turn, while it is in service. "
            "With the termination message done, the node needs no turn."
        ),
        "steps": steps(
            "Run in order, and all must work. A roll without canaries may leave them out, "
            "and then runs the first step of the node's policy."
        ),
        "verify": check(
            "A Job that must pass on the node while it is still cordoned. Default: the policy's."
        ),
        **gates,
        "waitForAlerts": described(
            "No turn begins while a firing alert has all the labels of one item.", array(labels, MOST_ITEMS)
        ),
        "stages": described(
            "A node is in the first that selects it and is not full. The control plane goes last.",
            array(struct(stage, "name") | rules(NO_CANARY_IS_LEFT), MOST_STAGES) | unique_names("stage"),
        ),
    }
    for name in NARROWING:
        spec[name] |= {"minItems": 1}
    spec["every"] |= rules(
        *((each["rule"], each["message"]) for each in spec["every"]["x-kubernetes-validations"]),
        ("duration(self) >= duration('1h')", "write 1h or more, such as 168h for a week"),
    )
    return struct(spec, "nodeSelector", "until") | rules(*roll_rules())


def roll_rules():
    def in_each_stage(rule):
        return f"(!has(self.stages) || self.stages.all(stage, {rule}))"

    def everywhere(rule):
        return f"({rule.replace('OWNER', 'self')}) && {in_each_stage(rule.replace('OWNER', 'stage'))}"

    def is_gentle(owner):
        steps = f"{owner}.steps"
        return f"has({steps}) && size({steps}) > 0 && {steps}.all(each, !has(each.reboots) || !each.reboots)"

    drains = "(!has(self.drain) || self.drain)"
    undrained = f"self.until == 'Repaired' && (has(stage.steps) ? {is_gentle('stage')} : {is_gentle('self')})"
    return (
        (
            everywhere(
                "!has(OWNER.steps) || size(OWNER.steps) == 0 || !(self.until in ['Rebooted', 'Cancelled'])"
            ),
            "steps run only with until: Repaired, Replaced or Deleted",
        ),
        (
            everywhere("!has(OWNER.steps) || OWNER.steps.all(each, !has(each.fences) || !each.fences)"),
            "only a fault's step can fence",
        ),
        (
            f"({drains} || self.until == 'Repaired' && {is_gentle('self')})"
            f" && {in_each_stage(f'(has(stage.drain) ? stage.drain : {drains}) || {undrained}')}",
            "drain: false needs until: Repaired, and steps that do not reboot the node",
        ),
        (
            "!has(self.prepare) || self.until in ['Repaired', 'Rebooted']",
            "prepare needs until: Repaired or Rebooted",
        ),
        (
            "!has(self.expect) || !(self.until in ['Deleted', 'Cancelled'])",
            "expect needs until: Repaired, Rebooted or Replaced",
        ),
        (
            "!has(self.onlyIf) || !(has(self.every) || has(self.expect))",
            "onlyIf already says when a node is due, so drop it, or drop every and expect",
        ),
        (
            f"self.until != 'Deleted' || {in_each_stage('!(has(stage.count) || has(stage.soak))')}",
            "with until: Deleted no canary is left to soak, so drop count and soak",
        ),
    )


def stored(info):
    """The schema of one of our stored types."""
    match info:
        case inspect.StructType(fields=its):
            return struct({each.encode_name: stored(each.type) for each in its})
        case inspect.UnionType(types=(first, _)):
            return stored(first)
        case inspect.VarTupleType(item_type=item):
            return {"type": "array", "items": stored(item)}
        case inspect.DictType(value_type=value):
            return {"type": "object", "additionalProperties": stored(value)}
        case inspect.DateTimeType():
            return TEXT | {"format": "date-time"}
    names = {inspect.IntType: "integer", inspect.FloatType: "number", inspect.BoolType: "boolean"}
    return {"type": names.get(type(info), "string")}


def roll_status():
    meanings = {
        "observedGeneration": "The generation that this is about.",
        "instance": "The operator that carries the roll out.",
        "revision": "The revision that this is about.",
        "run": "The NodeRollRun that has the results.",
        "startedAt": "When that run began.",
        "completedAt": "When it ended.",
        "stage": "The stage that is under way.",
        "pause": "The words of kubectl draino pause, once the operator obeys it.",
        "progress": "Done, of the total.",
        "size": "The nodes that it began with.",
        "total": "The nodes that it has now.",
        "done": "Those that have had their turn.",
        "current": "Those whose turn is under way.",
        "waiting": "Those whose turn is still to come.",
        "failed": "Those that wait for kubectl draino retry.",
        "withdrawn": "Those that a person has taken out of the roll.",
        "expectedEnd": "When it should end, by its turns so far, its soaks and its windows.",
        "waitsFor": "What holds the roll now.",
        "summary": "The same in a few words, for a table.",
        "waited": "The seconds that it has waited, by reason.",
        "nodes": f"Up to {MOST_NODES_LISTED} nodes that have failed, are under way, or were skipped.",
        "lost": "Only from release 0.2.0: the nodes that were deleted during their turn.",
        "conditions": "Progressing, Complete and Failed; and for Helm and Flux, Ready and Stalled.",
    }
    found = stored(inspect.type_info(RollStatus))["properties"]
    # So that Flux does not take a roll that no operator has seen for a finished one.
    return struct({name: described(meanings[name], each) for name, each in found.items()}) | {
        "default": {"observedGeneration": -1}
    }


def roll_crd():
    return crd(
        "NodeRoll",
        "noderolls",
        "Drains nodes in turn, and patches, reboots or replaces them.",
        {
            "spec": described("What to roll, and how.", roll_spec()),
            "status": described("How far it is.", roll_status()),
        },
        [
            ("Revision", "string", ".spec.revision"),
            ("State", "string", '.status.conditions[?(@.type=="Ready")].reason'),
            ("Stage", "string", ".status.stage"),
            ("Done", "string", ".status.progress"),
            ("Ends", "string", ".status.expectedEnd"),
            ("Age", "date", ".metadata.creationTimestamp"),
            ("Waits for", "string", ".status.summary"),
        ],
    )


def run_crd():
    meanings = {
        "roll": "The name of its NodeRoll.",
        "number": "The runs of one roll count up from 1.",
        "startedAt": "When it began.",
        "instance": "The operator that began it.",
        "revision": "The roll's revision.",
        "standing": "Whether the roll had onlyIf.",
        "rollUid": "The UID of the roll that it was last judged against.",
        "selector": "The nodeSelector of that roll.",
        "templates": "By step, the digest of what its Jobs are made from.",
        "jobSelectors": "The nodes on which its Jobs can run.",
        "listed": "Every step and check that the roll has had in this run.",
        "expect": "The digest of the expect that it began with.",
        "newestUids": "The short UIDs of the youngest nodes, as it began.",
        "generation": "The generation of the roll that it was last judged against.",
        "trustedAt": "When the latest turn began that is done and was no canary's.",
        "canaries": "How its first canaries were before their steps.",
        "owed": "How many new nodes the runs before it still awaited.",
        "completedAt": "When its last node was done.",
        "closed": "A later run has begun, and this one never changes again.",
        "pause": "The words of kubectl draino pause, until kubectl draino resume.",
        "failure": "Why it has stopped, if no node is the cause.",
        "failedAt": "When it stopped for that.",
        "term": "The leader's term that wrote it.",
        "changes": "Counts its changes.",
        "summary": "How many nodes have each result.",
        "nodes": "Each node's result, as JSON, gzip and base64. kubectl draino report shows it.",
    }
    found = stored(inspect.type_info(RunSpec))["properties"]
    spec = struct(
        {name: described(meanings[name], each) for name, each in found.items()},
        "roll",
        "number",
        "startedAt",
        "instance",
    )
    return crd(
        "NodeRollRun",
        "noderollruns",
        "The record of one run of a NodeRoll. Only the operator writes it.",
        {"spec": described("What happened.", spec)},
        [
            ("Roll", "string", ".spec.roll"),
            ("Revision", "string", ".spec.revision"),
            ("Nodes", "string", ".spec.summary"),
            ("Age", "date", ".spec.startedAt"),
        ],
    )


def report_crd():
    def texts(**meanings):
        time = TEXT | {"format": "date-time"}
        return {
            name: described(words, time if name.endswith("At") else TEXT) for name, words in meanings.items()
        }

    step = texts(
        name="The step, `verify` or `retry`.",
        startedAt="When it started.",
        endedAt="When it ended.",
        result="succeeded, failed, timed-out or outdated; empty while it runs.",
        note="Why it failed.",
        output="The last lines of the container that failed.",
    )
    spec = texts(
        node="The node's name.",
        instance="The operator that took it out.",
        policy="Its DrainPolicy.",
        cause="The trigger, with its message.",
        requested="Who asked for the drain, and why.",
        state="The node's state; at the end returned, released or deleted.",
        failure="Why the drain failed or was skipped.",
        quarantine="Why it was quarantined.",
        faultAt="When the trigger fired.",
        cordonedAt="When the node was taken out.",
        drainStartedAt="When its last drain started.",
        drainEndedAt="When that ended.",
        endedAt="When the node returned, or was released or deleted.",
    ) | {
        "faults": described("The conditions, taints and labels.", array(TEXT, 256)),
        "triggers": described("The policy's triggers that fired.", array(TEXT, 256)),
        "podsEvicted": described("How many pods were evicted.", INTEGER),
        "evicted": described("Their names.", array(TEXT, MOST_PODS_NAMED)),
        "left": described(
            "The pods that stayed.", array(struct(texts(pod="Its name.", reason="Why.")), MOST_PODS_NAMED)
        ),
        "steps": described("Each step and check.", array(struct(step), 256)),
    }
    columns = [(name.title(), "string", f".spec.{name}") for name in ("node", "state")]
    columns += [("Fault", "string", ".spec.faults[0]"), ("Cause", "string", ".spec.cause", "wide")]
    return crd(
        "DrainReport",
        "drainreports",
        "One incident of one node, as draino saw it.",
        {"spec": described("What happened.", struct(spec, "node", "state", "cordonedAt"))},
        [*columns, ("Age", "date", ".spec.cordonedAt")],
    )


def reference(schema, path=""):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        is_list = field.get("type") == "array"
        kind = " or ".join(field["enum"]) if "enum" in field else field.get("type", "count or percentage")
        description = re.sub(r"--[a-z-]+", r"`\g<0>`", field["description"])
        yield f"| `{path}{name}` | {'list' if is_list else kind} | {description} |"
        if name != "nodeSelector" and not field["description"].startswith("In place of the roll's."):
            yield from reference(field, f"{path}{name}{'[]' if is_list else ''}.")


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data):
        return True


def generated():
    """The text that each file should have."""
    files = {}
    kinds = {
        "policies/crd.yaml": [policy_crd()],
        "history/crd.yaml": [report_crd()],
        "noderoll-crd.yaml": [roll_crd(), run_crd()],
    }
    for path, definitions in kinds.items():
        documents = []
        for definition in definitions:
            # By this, the chart tells whether the cluster's copy is out of date.
            digest = sha256(json.dumps(definition).encode()).hexdigest()[:16]
            definition["metadata"]["annotations"] = KEEP | {"draino.dev/schema": digest}
            documents.append(yaml.dump(definition, Dumper=Dumper, sort_keys=False, width=110))
            files[CHART / "crds" / f"{definition['spec']['names']['plural']}.yaml"] = HEADER + documents[-1]
        files[MANIFESTS / path] = HEADER + "---\n".join(documents)
    files |= shipped.generated() | {CHART / "values.schema.json": values_schema()}
    for name, spec in {"drainpolicy.md": policy_spec(), "noderoll.md": roll_spec()}.items():
        page = ROOT / "docs/reference" / name
        before, _, after = re.split(r"<!-- /?fields -->", page.read_text())
        table = "\n".join(["| Field | Type | Meaning |", "|---|---|---|", *reference(spec)])
        files[page] = f"{before}<!-- fields -->\n{table}\n<!-- /fields -->{after}"
    return files


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)
