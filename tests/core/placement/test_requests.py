import gc
import weakref

import pytest

from draino_py.core.placement.requests import parse_quantity
from tests.core.placement.objects import container, tenant


@pytest.mark.parametrize(
    ("text", "thousandths"),
    [
        *(("0", 0), ("2", 2000), ("+2", 2000), ("-2", -2000), ("2.", 2000), (".5", 500), ("0.1", 100)),
        *(("100m", 100), ("1500u", 2), ("1n", 1), ("2000000n", 2), ("0.0001", 1)),
        *((f"1{suffix}", 1000 * 1000**power) for power, suffix in enumerate("kMGTPE", 1)),
        *((f"1{suffix}i", 1000 * 1024**power) for power, suffix in enumerate("KMGTPE", 1)),
        *(("1.5Ki", 1536000), ("129e6", 129 * 10**9), ("1E3", 10**6), ("1e+3", 10**6), ("5e-1", 500)),
        *(("1e999999999", 10**103), ("1e-999999999", 1)),
        pytest.param("7" * 4400, 10**103, id="more digits than int() reads"),
    ],
)
def test_quantities(text, thousandths):
    assert parse_quantity(text) == thousandths


@pytest.mark.parametrize("text", ["", "m", "1K", "1ki", "1 Gi", "1e", "1e3m", "1.2.3"])
def test_what_is_not_a_quantity(text):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity(text)


def cpu(amount):
    return container(cpu=amount)


def sidecar(amount):
    return cpu(amount) | {"restartPolicy": "Always"}


def resizing(**state):
    return {"cpu": "1", "status": {"containerStatuses": [{"name": "main", **state}]}}


@pytest.mark.parametrize(
    ("spec", "requests"),
    [
        ({"containers": [{"name": "main"}]}, {}),
        ({"containers": [cpu("1"), container(cpu="250m", memory="1Ki")]}, {"cpu": 1250, "memory": 1024}),
        ({"containers": [container(memory="1500m")] * 3}, {"memory": 5}),
        ({"containers": [container(**{"a.io/gpu": "1"})] * 2}, {"a.io/gpu": 2}),
        ({"cpu": "1", "initContainers": [cpu("3"), cpu("2")]}, {"cpu": 3000}),
        ({"cpu": "4", "initContainers": [cpu("3"), container(memory="1")]}, {"cpu": 4000, "memory": 1}),
        ({"cpu": "1", "initContainers": [sidecar("2")]}, {"cpu": 3000}),
        ({"cpu": "1", "initContainers": [sidecar("2"), cpu("3")]}, {"cpu": 5000}),
        ({"cpu": "1", "initContainers": [cpu("4"), sidecar("2")]}, {"cpu": 4000}),
        ({"cpu": "1", "overhead": {"cpu": "250m", "memory": "1"}}, {"cpu": 1250, "memory": 1}),
        ({"cpu": "1", "resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "1"}}, {"cpu": 3000}),
        ({"cpu": "1", "resources": {"requests": {"memory": "2"}}}, {"cpu": 1000, "memory": 2}),
        (resizing(resources={"requests": {"cpu": "2"}}), {"cpu": 2000}),
        (resizing(allocatedResources={"cpu": "3"}), {"cpu": 3000}),
        (resizing(allocatedResources={"cpu": "500m"}), {"cpu": 1000}),
    ],
)
def test_requests_are_summed_as_the_scheduler_sums_them(spec, requests):
    assert tenant(**spec).needs.requests == requests


def test_replicas_share_their_needs_until_the_last_is_gone():
    first, second = (tenant(name, cpu="123m") for name in "ab")
    assert first.needs is second.needs
    shared = weakref.ref(first.needs)
    del first, second
    gc.collect()
    assert shared() is None
