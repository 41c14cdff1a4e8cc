"""One control plane for each worker, emptied for each test, and the real operator under the shipped roles."""

import os
from contextlib import ExitStack
from functools import partial

import pytest
from hypothesis import settings

from draino_py.sandbox.cluster import Cluster
from draino_py.sandbox.control_plane import ControlPlane
from draino_py.sandbox.operator_process import OperatorProcess
from draino_py.sandbox.proxy import FaultProxy
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import Plugin
from tests.manifests.roles import allow_instance
from tests.monitoring.prometheus import start_prometheus
from tests.receiver import Receiver
from tests.story import (
    DEFAULTS,
    MANIFESTS,
    POLICIES,
    REPORTS,
    apply_policy,
    await_policy_read,
    forbidden_requests,
    install_base,
    install_crd,
)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# Only `make test-nodes` makes the namespaces that those tests need.
collect_ignore = [] if "REAL_NODES_FOLDER" in os.environ else ["real_nodes"]

# These fixtures start a control plane or download a program. `cluster`, `proxy` and the rest use `plane`.
SANDBOX_FIXTURES = {"plane", "sandbox", "helm", "prometheus"}
# These files do the same from a child process.
SANDBOX_FILES = {"test_demo.py", "test_sandbox_command.py"}


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    for item in items:
        if SANDBOX_FIXTURES.intersection(item.fixturenames) or item.path.name in SANDBOX_FILES:
            item.add_marker(pytest.mark.sandbox)
    # The stories take minutes, and at the end of a run the other workers would wait for them.
    items.sort(key=lambda item: item.path.name != "test_simulator.py")


@pytest.fixture(scope="session")
def plane():
    with ControlPlane() as plane:
        install_base(plane)
        yield plane


@pytest.fixture(scope="session")
def session_cluster(plane):
    return Cluster(plane)


@pytest.fixture
def cluster(session_cluster):
    session_cluster.reset()
    return session_cluster


@pytest.fixture(scope="session")
def token(plane):
    return plane.service_account_token("kube-system", "draino")


@pytest.fixture
def proxy(plane):
    with FaultProxy(plane) as proxy:
        yield proxy


@pytest.fixture
def running():
    """The operators. A fixture that takes a role away stops them first, or they would be forbidden."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def operators():
    """Those that were started with --policies, and talk to the API server without a proxy."""
    return []


@pytest.fixture
def draino(cluster, plane, token, tmp_path, running, operators):
    """Starts an operator. Afterwards it checks that RBAC forbade nothing and that nothing crashed."""
    offset = plane.audit_offset()
    started, checks_rbac = [], True
    with running:

        def start(*args, via=None, env=None, ready=True, token=token, instance_role=True, **options):
            nonlocal checks_rbac
            checks_rbac &= not options.pop("may_be_forbidden", False)
            if instance_role:
                allow_instance(plane, args)
            kubeconfig = plane.write_kubeconfig(
                tmp_path / f"kubeconfig-{len(started)}", token, via and via.url
            )
            process = OperatorProcess(args, kubeconfig, DEFAULTS | (env or {}), **options)
            started.append(running.enter_context(process))
            if "--policies" in args and ready and not via:
                operators.append(process)
            return process.wait_ready() if ready else process

        yield start
    for process in started:
        print(process.output())  # Shown only if the test fails.
    assert not checks_rbac or forbidden_requests(plane, offset) == []
    assert not [process.output() for process in started if "Traceback" in process.output()]


@pytest.fixture
def grant(plane, running):
    """Applies a subfolder of manifests/ for the length of the test."""
    with ExitStack() as applied:

        def apply(folder):
            plane.kubectl("apply", "-f", MANIFESTS / folder / "rbac.yaml")
            applied.callback(plane.kubectl, "delete", "-f", MANIFESTS / folder / "rbac.yaml")

        yield apply
        running.close()


@pytest.fixture
def policies(plane, cluster, grant, running, operators):
    """The CRD and the role of --policies. Returns a function that puts a policy in force."""
    grant("policies")
    install_crd(plane, "policies")

    def apply(name, **spec):
        apply_policy(plane, name, **spec)
        for operator in operators:
            await_policy_read(cluster, name, operator)

    yield apply
    running.close()
    plane.api.delete(POLICIES)


@pytest.fixture
def repairs(policies, repair_jobs):
    """The same, with manifests/repair/."""
    return policies


@pytest.fixture
def reserve(plane, cluster, grant):
    plane.kubectl("apply", "-f", MANIFESTS / "reserve/namespace.yaml")
    grant("reserve")
    wait_for(lambda: plane.api.find("/api/v1/namespaces/draino-reserve/serviceaccounts/default"))


@pytest.fixture
def history(plane, cluster, grant):
    grant("history")
    install_crd(plane, "history")
    yield
    plane.api.delete(REPORTS)


@pytest.fixture
def plugin(plane):
    return Plugin(plane)


@pytest.fixture
def repair_jobs(plane, cluster, running):
    """manifests/repair/ alone: a roll needs no policy."""
    plane.kubectl("apply", "-f", MANIFESTS / "repair")
    yield
    running.close()
    plane.kubectl("delete", "-f", MANIFESTS / "repair/rbac.yaml")


@pytest.fixture
def receiver():
    receiver = Receiver()
    receiver.server.listen()
    yield receiver
    receiver.server.close()


@pytest.fixture
def prometheus(tmp_path):
    with ExitStack() as servers:
        yield partial(start_prometheus, servers, tmp_path)
