"""Audit events as a history: each node's versions, the Lease's writes, and the operator's other writes."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

OPERATOR = "system:serviceaccount:kube-system:draino"
POD_NAME = "authentication.kubernetes.io/pod-name"
MEMBER = "node-role.kubernetes.io/control-plane"
# Begins the name of a process that runs the release before the upgrade.
OLD = "old-"
# The log has the time at which a request arrived, which is this much at most after it began.
TRANSIT = timedelta(seconds=1)
_WRITES = ["create", "update", "patch", "delete"]

AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "omitManagedFields": True,
    "rules": [
        {"level": "RequestResponse", "verbs": _WRITES, "users": [OPERATOR]},
        {
            "level": "RequestResponse",
            "verbs": _WRITES,
            "resources": [{"group": "", "resources": ["nodes", "nodes/status", "pods/binding"]}],
        },
        {
            "level": "RequestResponse",
            "verbs": _WRITES,
            "resources": [{"group": "draino.dev", "resources": ["noderolls"]}],
        },
        {
            "level": "RequestResponse",
            "verbs": ["patch"],
            "resources": [{"group": "", "resources": ["pods/status"]}],
        },
        {"level": "Metadata", "verbs": ["delete"], "resources": [{"group": "", "resources": ["pods"]}]},
        {"level": "None"},
    ],
}


@dataclass(frozen=True, order=True)
class Violation:
    # A guarantee's number. Those of a roll's six rules begin at 11.
    rule: int
    what: str
    where: str

    def __str__(self):
        return f"rule {self.rule}: {self.what}: {self.where}"


@dataclass(frozen=True)
class Request:
    at: datetime
    # Which operator process sent it, or None if someone else did.
    process: str | None
    verb: str
    resource: str
    namespace: str
    name: str
    body: dict
    succeeded: bool
    answer: dict

    @property
    def is_of_this_release(self):
        return bool(self.process) and not self.process.startswith(OLD)

    @property
    def precondition(self):
        if self.resource == "pods/eviction":
            return self.body.get("deleteOptions", {}).get("preconditions", {}).get("uid")
        return self.body.get("metadata", {}).get(
            "uid" if self.resource == "pods/status" else "resourceVersion"
        )

    def __str__(self):
        return f"{self.at:%H:%M:%S.%f} {self.process or 'admin'} {self.verb} {self.resource} {self.name}"


@dataclass(frozen=True)
class Version:
    """A node as one request left it."""

    request: Request
    uid: str
    number: int
    cordoned: bool
    broken: bool
    record: dict
    ready: bool = True
    unreachable: bool = False
    is_member: bool = False
    # The rolls that are done with it, each with its revision.
    done: frozenset = frozenset()
    booked_at: datetime | None = None

    @property
    def turn(self):
        return self.record.get("turn", {})

    @property
    def phase(self):
        return self.record.get("phase")


class History:
    def __init__(self, events, condition):
        real = (each for each in events if "dryRun=" not in each.get("requestURI", ""))
        self.requests = sorted(map(_request, real), key=lambda request: request.at)
        self.lives: dict[str, list[Version]] = defaultdict(list)
        self.deleted: dict[str, datetime] = {}
        for request in self.succeeded("nodes", "nodes/status"):
            if request.verb == "delete":
                self.deleted[request.answer.get("details", request.answer["metadata"])["uid"]] = request.at
            else:
                version = _version(request, condition)
                self.lives[version.uid].append(version)
        for life in self.lives.values():
            # A patch that changes nothing repeats a number; it comes after the write that made it.
            life.sort(key=lambda version: (version.number, version.request.process is None))
        self.lease_writes = [request for request in self.succeeded("leases") if request.process]

    def succeeded(self, *resources):
        return [request for request in self.requests if request.succeeded and request.resource in resources]

    def starts(self):
        """The first version that shows each start, by the time on its record."""
        found = {}
        for life in self.lives.values():
            for version in life:
                if started := version.record.get("startedAt"):
                    found.setdefault((datetime.fromisoformat(started), version.uid), version)
        return [(moment, found[moment, uid]) for moment, uid in sorted(found)]


def _request(event):
    target, user = event["objectRef"], event["user"]
    # Each process has tokens bound to pods named PROCESS-SERIAL.
    pod = user["extra"][POD_NAME][0] if user.get("username") == OPERATOR else None
    return Request(
        at=datetime.fromisoformat(event["requestReceivedTimestamp"]),
        process=pod and pod.rpartition("-")[0],
        verb=event["verb"],
        resource="/".join(filter(None, [target["resource"], target.get("subresource")])),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        body=event.get("requestObject") or {},
        succeeded=event.get("responseStatus", {}).get("code", 500) < 300 and "responseObject" in event,
        answer=event.get("responseObject") or {},
    )


def _version(request, condition):
    node = request.answer
    metadata, conditions = node["metadata"], node["status"].get("conditions", [])
    annotations = metadata.get("annotations", {})
    rolls = json.loads(annotations.get("draino/rolls", "{}")).get("rolls", {})
    return Version(
        request,
        uid=metadata["uid"],
        number=int(metadata["resourceVersion"]),
        cordoned=bool(node["spec"].get("unschedulable")),
        broken=any((each["type"], each["status"]) == (condition, "True") for each in conditions),
        ready=all(each["status"] == "True" for each in conditions if each["type"] == "Ready"),
        unreachable=any((each["type"], each["status"]) == ("Ready", "Unknown") for each in conditions),
        is_member=MEMBER in metadata.get("labels", {}),
        record=json.loads(annotations.get("draino/record", "{}")),
        done=frozenset((name, each["revision"]) for name, each in rolls.items() if each["result"] == "done"),
        booked_at=(at := annotations.get("draino/drain-at")) and datetime.fromisoformat(at),
    )
