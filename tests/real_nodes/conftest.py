"""One cluster of three real nodes for each way of installing, shared by its scenarios."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from draino_py.sandbox.cluster import Cluster
from draino_py.sandbox.waiting import wait_for
from tests.real_nodes import registry
from tests.real_nodes.cluster import Machine, RealControlPlane, private_network
from tests.real_nodes.installs import FOLDER, INSTALLS, await_operator, operator_logs
from tests.real_nodes.workloads import await_in_service, remove_workloads
from tests.story import forbidden_requests


def pytest_addoption(parser):
    parser.addoption("--both-installs", action="store_true", help="run every scenario on both clusters")


def pytest_collection_modifyitems(config, items):
    """The two clusters run side by side, so sharing out the long scenarios halves their time."""

    def is_wanted(item):
        only = item.get_closest_marker("installed_by")
        return not only or only.args == (item.callspec.params["site"],)

    if not config.getoption("--both-installs"):
        items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session")
def users():
    with private_network() as user_namespace, registry.started(FOLDER):
        yield user_namespace


@pytest.fixture(
    scope="session", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in INSTALLS]
)
def site(request, users):
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o711)
    with RealControlPlane() as plane, ExitStack() as powered:
        machines = [Machine(number, folder, FOLDER / "images", plane, users) for number in (1, 2, 3)]
        for machine in machines:
            machine.power_on()
            powered.callback(machine.power_off)

        def have_joined():
            for machine in machines:
                machine.check_running()
            return len(plane.api.get("/api/v1/nodes")["items"]) == len(machines)

        wait_for(have_joined, "the kubelets to register", 120)
        cluster = Cluster(plane)
        await_in_service(cluster)
        yield cluster, {machine.name: machine for machine in machines}, INSTALLS[request.param](plane, folder)


@pytest.fixture
def machines(site):
    return site[1]


@pytest.fixture
def install(site):
    return site[2]


@pytest.fixture
def cluster(site):
    """Afterwards it checks that RBAC forbade the operator nothing, and puts every node back."""
    cluster, machines, _ = site
    offset = cluster.plane.audit_offset()
    yield cluster
    print(operator_logs(cluster))  # Shown only if the test fails.
    print(cluster.plane.kubectl("get", "pods,nodes", "--all-namespaces", "-owide").stdout)
    for machine in machines.values():
        print(machine.log.read_text(errors="replace")[-3000:])
        machine.power_on()
    remove_workloads(cluster)
    assert forbidden_requests(cluster.plane, offset) == []


@pytest.fixture
def draino(cluster, install):
    """The operator, out of dry run, with a leader and a standby."""
    install.apply()
    await_operator(cluster)
