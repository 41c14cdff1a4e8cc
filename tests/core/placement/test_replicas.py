"""Replicas share one view, and it says what each pod's own would."""

from random import Random

import msgspec
import pytest
from msgspec.structs import replace

from draino_py.cluster import schema
from draino_py.cluster.pod_infos import PodInfos, pod_info
from draino_py.cluster.pod_table import PodTable, pod_key
from draino_py.core.placement import Fit, Simulator, Snapshot
from draino_py.sandbox import builders
from tests.core.placement.objects import container, host, seeks, shuns, spread, term


def raw(name, node="node", status=(), volumes=(), **details):
    details.setdefault("labels", {"app": "web"})
    body = builders.pod(name, node, volumes=[{"name": f"token-{name}", "projected": {}}, *volumes], **details)
    body["metadata"] |= {"uid": f"uid-{name}", "namespace": "default"}
    body["metadata"]["annotations"] = {**(body["metadata"].get("annotations") or {}), "address": name}
    return msgspec.convert(body | {"status": {"phase": "Running", **dict(status)}}, schema.Pod)


def packed(raws, hosts=(), protected=()):
    table, infos = PodTable(), PodInfos(protected)
    table.update((pod_key(each), infos.view(each)) for each in raws)
    return snapshot_of(table, hosts)


def snapshot_of(table, hosts=()):
    return Snapshot(hosts, list(table.others.values()), replicas=dict(table.replicas))


def test_replicas_on_two_nodes_share_their_view_and_keep_their_names():
    snapshot = packed([raw("a", "one"), raw("b", "two")])
    assert snapshot.load_on_node("one")[0] is snapshot.load_on_node("two")[0]
    named = [*snapshot.pods_on_node("one"), *snapshot.pods_on_node("two")]
    assert [(each.pod.name, each.pod.uid, each.node) for each in named] == [
        ("a", "uid-a", "one"),
        ("b", "uid-b", "two"),
    ]


@pytest.mark.parametrize(
    "difference",
    [
        {"labels": {"app": "other"}},
        {"annotations": {"kept": "yes"}},
        {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}},
        {"containers": [{"name": "main", "resources": {"requests": {"cpu": "3"}}}]},
        {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]},
        {"volumes": [{"name": "data", "ephemeral": {}}]},
        {"volumes": [{"name": "data", "emptyDir": {}}]},
        {"status": {"conditions": [{"type": "Ready", "status": "True"}]}},
        {"priority": -1},
        {"node": None},
    ],
)
def test_a_pod_that_differs_is_not_taken_for_a_replica(difference):
    other = raw("b", **difference)
    snapshot, own = packed([raw("a"), other], protected=["kept"]), pod_info(other, ["kept"])
    plain, named = *snapshot.pods_on_node("node"), *snapshot.pending
    assert named == own != replace(plain, pod=replace(plain.pod, name="b", uid="uid-b"))


@pytest.mark.parametrize("seed", range(10))
def test_the_table_follows_pods_that_are_bound_change_and_go(seed):
    dice, table, infos, truth, nodes = Random(seed), PodTable(), PodInfos(), {}, ["", "one", "two"]
    earlier = []
    for _ in range(200):
        # One name ends as another does, and one begins so.
        name = dice.choice(["web", "web-1", "web-10", "my-web", "db", "cache"])
        known = truth.get(name)
        if known and dice.random() < 0.3:
            del table[pod_key(truth.pop(name))]
        else:
            node = (known and known.spec.node_name) or dice.choice(nodes)
            details = {"labels": {"app": dice.choice("xy")}, "priority": dice.choice([0, 0, 0, -1])}
            truth[name] = raw(name, node or None, **details)
            table[pod_key(truth[name])] = infos.view(truth[name])
        assert dict(table) == {pod_key(each): infos.view(each) for each in truth.values()}
        assert len(table) == len(truth)
        earlier.append((snapshot_of(table), {name: pod_info(each) for name, each in truth.items()}))
    for snapshot, pods in earlier:
        assert {each.pod.name: each for node in nodes for each in snapshot.pods_on_node(node)} == pods


def test_packed_replicas_are_placed_as_pods_with_their_own_views_are():
    hosts, fits = [host(name, {"zone": str(number % 2)}) for number, name in enumerate("abcde")], set()
    rules = [
        {},
        {"affinity": shuns(term("x"))},
        {"affinity": seeks(term("y", "zone"))},
        {"topologySpreadConstraints": spread("z")},
        {"priority": -1},
    ]

    def moves(snapshot):
        simulator = Simulator(snapshot, snapshot.nodes)
        return [
            (each.info.pod.name, each.fit, each.node, each.reason)
            for node in "abc"
            for each in simulator.place(snapshot.pods_on_node(node), leaving=[node], keep=True)
        ]

    for dice in map(Random, range(60)):
        apps = {
            app: dice.choice(rules) | {"containers": [container(cpu=dice.choice(["200m", "1"]))]}
            for app in "xyz"
        }
        chosen = enumerate(dice.choices("xyz", k=14))
        raws = [
            raw(f"{app}-{number}", dice.choice("abcde"), labels={"app": app}, **apps[app])
            for number, app in chosen
        ]
        expected = moves(Snapshot(hosts, list(map(pod_info, raws))))
        assert moves(packed(raws, hosts)) == expected
        fits |= {fit for _, fit, _, _ in expected}
    assert fits == {Fit.YES, Fit.NO}
