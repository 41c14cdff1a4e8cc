"""Extended resources, which a node may get from DRA without advertising them."""

import pytest

from draino_py.core.placement import Fit
from tests.core.placement.objects import container, host, simulator, tenant

GPU = "a.io/gpu"
BY_CLASS = "deviceclass.resource.kubernetes.io/gpu.a.io"
CLAIMED = {
    "extendedResourceClaimStatus": {
        "resourceClaimName": "made-by-the-scheduler",
        "requestMappings": [{"containerName": "main", "resourceName": GPU, "requestName": "first"}],
    }
}


def asking(resource, name="mover", node="old", cpu="0", **details):
    return tenant(name, node, containers=[container(cpu=cpu, **{resource: "1"})], **details)


def answer(mover, others=(), **gpus):
    """`gpus` gives each node's allocatable count, or None if it lists none."""
    hosts = [host(name, extras=count and {GPU: count}) for name, count in gpus.items()]
    [placement] = simulator(hosts, [mover, *others]).place([mover], leaving=["old"])
    return placement.fit, placement.reason


@pytest.mark.parametrize(("resource", "status"), [(GPU, CLAIMED), (BY_CLASS, None)])
def test_a_pod_that_gets_one_from_dra_is_unknown(resource, status):
    mover = asking(resource, status=status)
    assert answer(mover, old="0", a="0") == (Fit.UNKNOWN, f"it gets {resource} from DRA")


@pytest.mark.parametrize("node", ["old", None])
def test_one_that_no_node_lists_is_unknown(node):
    assert answer(asking(GPU, node=node), old=None, a=None) == (Fit.UNKNOWN, f"it may get {GPU} from DRA")


def test_one_that_another_pod_gets_from_dra_is_unknown_only_where_no_device_plugin_decides():
    others = [asking(GPU, "claimer", "a", status=CLAIMED), asking(GPU, "user", "b")]
    assert answer(asking(GPU), others, old="1", a=None, b="1")[0] is Fit.UNKNOWN
    assert answer(asking(GPU), others, old="1", a=None, b="2")[0] is Fit.YES
    assert answer(asking(GPU), others, old="1", b="1")[0] is Fit.NO


@pytest.mark.parametrize("gpus", [{"old": "1", "a": "1", "b": None}, {"old": "0", "a": "0", "b": None}])
def test_one_that_is_used_up_or_broken_does_not_fit(gpus):
    fit, reason = answer(asking(GPU), [asking(GPU, "user", "a")], **gpus)
    assert fit is Fit.NO
    assert f"2 Insufficient {GPU}" in reason


@pytest.mark.parametrize("mover", [asking(GPU, cpu="5"), asking("hugepages-2Mi")])
def test_what_dra_could_not_help_does_not_fit(mover):
    assert answer(mover, old=None, a=None)[0] is Fit.NO


def test_a_node_that_lists_no_cpu_is_merely_full():
    assert simulator([host("a", cpu="0")]).place([tenant(cpu="1")])[0].fit is Fit.NO
