"""Seeded clusters and pods that mix every constraint.

Many cases share one control plane. A case's pods select its nodes, and its topology keys are its own,
so no case can change the answer of another.
"""

from dataclasses import dataclass, field
from random import Random

from draino_py.sandbox import builders

NAMESPACES = {"placement-a": "red", "placement-b": "red", "placement-c": "blue"}
PRIORITY_CLASSES = {
    "placement-lowest": {"value": -10},
    "placement-low": {"value": -5},
    "placement-polite": {"value": 0, "preemptionPolicy": "Never"},
}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
APPS = ("web", "db", "cache")
ZONES = ("a", "b", "c")
ZONE = "topology.kubernetes.io/zone"
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
DRIVER = "csi.example.com"
GPU = "example.com/gpu"
CPU = ("0", "100m", "0.25", "500m", "5e-1", "1", "1500m", "250000u", "0.0001")
MEMORY = ("64Mi", "128974848", "129e6", "500M", "0.5Gi", "1Gi", "1G", "1048576Ki", "1500m", "2000000k")
TAINTS = [
    {"key": key, "value": value, "effect": effect}
    for key, value in (("dedicated", "batch"), ("dedicated", "web"), ("spot", ""))
    for effect in ("NoSchedule", "NoExecute", "PreferNoSchedule")
]


def shared_objects():
    for name, team in NAMESPACES.items():
        yield _object("v1", "Namespace", name, labels={"team": team})
    for name, details in PRIORITY_CLASSES.items():
        yield _object("scheduling.k8s.io/v1", "PriorityClass", name) | details
    overhead = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
    yield _object("node.k8s.io/v1", "RuntimeClass", "placement") | {"handler": "vm", "overhead": overhead}


def _object(version, kind, name, **metadata):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **metadata}}


@dataclass
class Case:
    name: str
    dice: Random
    nodes: list[str] = field(default_factory=list)
    # Made and not yet created.
    _objects: list[dict] = field(default_factory=list)
    _serial: int = 0

    def take_objects(self):
        objects, self._objects = self._objects, []
        return objects

    def add_nodes(self, count):
        for _ in range(count):
            self._add_node()

    def add_residents(self, count):
        for _ in range(count):
            self.add_pod(self.dice.choice(self.nodes), strictness=0.6)

    def add_pod(self, node=None, strictness=1.0):
        """`strictness` scales the chance of each constraint."""

        def sometimes(chance):
            return self._chance(chance * strictness)

        pick, namespace = self.dice.choice, self.dice.choices(list(NAMESPACES), (6, 1, 1))[0]
        spec = {
            "nodeSelector": {"case": self.name} | ({"disk": "ssd"} if sometimes(0.1) else {}),
            "containers": self._some(self._container, 2),
            "tolerations": self._some(self._toleration, 3) if self._chance(0.5) else [],
            "affinity": {},
        }
        if sometimes(0.3):
            kinds = ({}, {"restartPolicy": "Always"})
            spec["initContainers"] = self._some(lambda: self._container() | pick(kinds), 3)
        if sometimes(0.25):
            port = {
                "containerPort": 80,
                "hostPort": pick((80, 80, 443)),
                "protocol": pick(("TCP", "TCP", "UDP")),
            }
            holder = pick(spec["containers"] + spec.get("initContainers", []))
            holder["ports"] = [port | {"hostIP": pick(("", "0.0.0.0", "10.0.0.1", "10.0.0.2"))}]
        if sometimes(0.1):
            for container in spec["containers"] + spec.get("initContainers", []):
                container["resources"]["requests"].pop("cpu", None)
            spec["resources"] = {"requests": {"cpu": pick(("500m", "2", "3"))}}
        if sometimes(0.1):
            spec["runtimeClassName"] = "placement"
        if sometimes(0.2):
            terms = self._some(self._node_term, 2)
            spec["affinity"]["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
        for kind, chance in (("podAffinity", 0.2), ("podAntiAffinity", 0.3)):
            if sometimes(chance):
                spec["affinity"][kind] = {REQUIRED: self._some(self._pod_term, 2)}
        if sometimes(0.35):
            keys = self.dice.sample(self._topology_keys(), pick((1, 1, 2)))
            spec["topologySpreadConstraints"] = [self._spread(key) for key in keys]
        if sometimes(0.25):
            spec["volumes"] = self._some(lambda: self._volume(namespace), 2)
        if self._chance(0.35 if node else 0.2):
            spec["priorityClassName"] = pick(list(PRIORITY_CLASSES))
        name = self._name("pod")
        pod = builders.pod(name, node, {"name": name, "app": pick(APPS), "version": pick("12")}, **spec)
        pod["metadata"]["namespace"] = namespace
        self._objects.append(pod)
        return pod

    def _add_node(self):
        pick, name = self.dice.choice, self._name("node")
        zone_key, host_key = self._topology_keys()
        zone = pick(ZONES)
        optional = {
            zone_key: zone,
            ZONE: zone,
            "disk": pick(("ssd", "hdd")),
            "cores": pick(("4", "16", "many")),
        }
        labels = {"case": self.name, host_key: name}
        labels |= {key: value for key, value in optional.items() if self._chance(0.9)}
        node = builders.node(
            name,
            labels,
            cpu=pick(("2", "3500m", "4", "8")),
            memory=pick(("3Gi", "4G", "8Gi", "16e9")),
            pods=pick((2, 4, 110, 110, 110)),
            taints=[pick(TAINTS)] if self._chance(0.25) else [],
        )
        node["spec"]["unschedulable"] = self._chance(0.08)
        extras = {GPU: pick("0124"), "ephemeral-storage": "10Gi", "hugepages-2Mi": pick(("0", "8Mi"))}
        for room in ("capacity", "allocatable"):
            node["status"][room] |= extras
        self.nodes.append(name)
        self._objects.append(node)
        if self._chance(0.5):
            driver = {"name": DRIVER, "nodeID": name, "allocatable": {"count": pick((0, 1, 2))}}
            self._objects.append(
                _object("storage.k8s.io/v1", "CSINode", name) | {"spec": {"drivers": [driver]}}
            )

    def _container(self):
        pick = self.dice.choice
        requests = {
            name: pick(sizes) for name, sizes in (("cpu", CPU), ("memory", MEMORY)) if self._chance(0.7)
        }
        limits = {GPU: pick("12")} if self._chance(0.06) else {}
        if self._chance(0.06):
            limits["ephemeral-storage"] = pick(("4Gi", "7G"))
        if "memory" in requests and self._chance(0.03):
            limits["hugepages-2Mi"] = "4Mi"
        resources = {"requests": requests, "limits": limits}
        return {"name": self._name("container"), "image": "simulated", "resources": resources}

    def _toleration(self):
        taint = self.dice.choice(TAINTS)
        return self.dice.choice(
            (
                taint,
                taint | {"effect": ""},
                {"key": taint["key"], "operator": "Exists"},
                {"operator": "Exists", "effect": taint["effect"]},
                {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
            )
        )

    def _node_term(self):
        if self._chance(0.2):
            operator = self.dice.choice(("In", "NotIn"))
            return {"matchFields": [_expression("metadata.name", operator, self.dice.choice(self.nodes))]}
        choices = (
            _expression(ZONE, "In", *self.dice.sample(ZONES, 2)),
            _expression("disk", "NotIn", "hdd"),
            _expression("disk", "Exists"),
            _expression("cores", "DoesNotExist"),
            _expression("cores", "Gt", "4"),
            _expression("cores", "Lt", "16"),
        )
        return {"matchExpressions": self.dice.sample(choices, self.dice.choice((0, 1, 1, 1, 2)))}

    def _pods(self):
        app = self.dice.choice(APPS)
        selectors = (
            {"matchLabels": {"app": app}},
            {"matchExpressions": [_expression("app", "In", *self.dice.sample(APPS, 2))]},
            {"matchExpressions": [_expression("app", "NotIn", app)]},
            {"matchExpressions": [_expression("app", "Exists")]},
            {},
            None,
        )
        selector = self.dice.choices(selectors, (5, 4, 2, 3, 1, 1))[0]
        by_version = selector is not None and self._chance(0.2)
        return {"labelSelector": selector, "matchLabelKeys": ["version"] if by_version else []}

    def _pod_term(self):
        scopes = (
            {},
            {"namespaces": self.dice.sample(list(NAMESPACES), 2)},
            {"namespaceSelector": {}},
            {"namespaceSelector": {"matchLabels": {"team": "red"}}},
            {"namespaceSelector": {"matchLabels": {"team": "blue"}}, "namespaces": ["placement-a"]},
        )
        scope = self.dice.choices(scopes, (4, 1, 1, 1, 1))[0]
        return self._pods() | scope | {"topologyKey": self.dice.choice(self._topology_keys())}

    def _spread(self, key):
        pick = self.dice.choice
        spread = self._pods() | {"topologyKey": key, "maxSkew": pick((1, 1, 1, 2))}
        if self._chance(0.1):
            return spread | {"whenUnsatisfiable": "ScheduleAnyway"}
        return spread | {
            "whenUnsatisfiable": "DoNotSchedule",
            "minDomains": pick((None, None, 2, 4)),
            "nodeAffinityPolicy": pick((None, "Honor", "Ignore")),
            "nodeTaintsPolicy": pick((None, "Honor", "Ignore")),
        }

    def _volume(self, namespace):
        """A claim and a volume, already bound."""
        name, zones = self._name("volume"), self.dice.sample(ZONES, self.dice.choice((1, 2, 2)))
        labels = {self.dice.choice((ZONE, OLD_ZONE)): "__".join(zones)} if self._chance(0.3) else {}
        common = {
            "accessModes": [self.dice.choice(("ReadWriteOnce", "ReadWriteOncePod"))],
            "storageClassName": "",
        }
        spec = common | {
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "claimRef": {"namespace": namespace, "name": name},
        }
        if not labels and self._chance(0.6):
            term = {"matchExpressions": [_expression(ZONE, "In", *zones)]}
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        wish = common | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": name}
        self._objects += [
            _object("v1", "PersistentVolume", name, labels=labels) | {"spec": spec},
            _object("v1", "PersistentVolumeClaim", name, namespace=namespace) | {"spec": wish},
        ]
        return {"name": name, "persistentVolumeClaim": {"claimName": name}}

    def _topology_keys(self):
        return [f"{self.name}/zone", f"{self.name}/host"]

    def _some(self, make, most):
        return [make() for _ in range(self.dice.choice((1, *range(1, most + 1))))]

    def _chance(self, chance):
        return self.dice.random() < chance

    def _name(self, kind):
        self._serial += 1
        return f"{self.name}-{kind}-{self._serial}"


def _expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}
