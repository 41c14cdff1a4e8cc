import json
import shutil
import socket
import subprocess
import sys

import pytest

from draino_py.sandbox.operator_process import OperatorProcess
from tests.story import BROKEN, await_log, await_phase


def test_it_exits_naming_every_missing_permission(cluster, plane, draino):
    operator = draino(BROKEN, token=plane.service_account_token(cluster.namespace, "default"), ready=False)
    assert operator.wait() == 1
    [line] = operator.logs()
    for missing in (
        "patch nodes,",
        "patch nodes/status",
        "create pods/eviction",
        "patch events in default",
        "manifests/",
    ):
        assert missing in line["msg"]


def test_a_refused_token_is_one_line_that_does_not_hold_it(draino):
    operator = draino(BROKEN, token="not-a-real-token", ready=False)
    assert operator.wait() == 1
    assert "cannot log in" in operator.logs()[-1]["msg"]
    assert "not-a-real-token" not in operator.output()


def test_a_condition_that_no_node_reports_gets_a_warning_with_the_nearest(cluster, draino):
    cluster.add_node("node", conditions={BROKEN: "False"})
    operator = draino(
        "KernelDedlock",
        "ready=false,5m",
        "NotReady",
        env={"DRAINO_PORT": "tcp://x:1", "DRAINO_SERVICE_HOST": "x"},
    )
    assert BROKEN in await_log(operator, "KernelDedlock")["msg"]
    assert "Ready" in await_log(operator, "ready")["msg"]
    assert "Ready=False" in await_log(operator, "NotReady")["msg"]


def test_a_taken_port_is_one_clear_line(draino):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        operator = draino(f"--listen={address}", BROKEN, ready=False)
        assert operator.wait() == 1
    [line] = operator.logs()
    assert (
        line["msg"]
        == f"cannot listen on {address}: Address already in use; choose another address with --listen"
    )


BIND_AND_CONNECT = """
import json, socket
from draino_py.operator.runtime.server import listening_socket
from draino_py.operator.runtime.settings import Address
with listening_socket(Address("", 10002)):
    def reaches(host):
        try:
            socket.create_connection((host, 10002), 5).close()
        except OSError:
            return False
        return True
    print(json.dumps([host for host in ("127.0.0.1", "::1") if reaches(host)]))
"""


@pytest.mark.parametrize(
    ("setup", "reached"),
    [
        ("true", ["127.0.0.1", "::1"]),
        ("echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6", ["127.0.0.1"]),
        ("ip addr del 127.0.0.1/8 dev lo", ["::1"]),
    ],
)
def test_an_empty_host_binds_the_families_that_there_are(setup, reached):
    isolated = ["unshare", "--map-root-user", "--net"]
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs a network namespace")
    script = f'ip link set lo up && {setup} && exec "$0" -c "$1"'
    done = subprocess.run(
        [*isolated, "sh", "-c", script, sys.executable, BIND_AND_CONNECT], capture_output=True, check=True
    )
    assert json.loads(done.stdout) == reached


def test_it_logs_in_through_an_exec_plugin_named_in_the_kubeconfig_variable(cluster, plane, token, tmp_path):
    kubeconfig = plane.write_kubeconfig(tmp_path / "config", "")
    config = json.loads(kubeconfig.read_text())
    kind = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    printed = json.dumps({**kind, "status": {"token": token}})
    config["users"][0]["user"] = {
        "exec": {"apiVersion": kind["apiVersion"], "command": "echo", "args": [printed]}
    }
    kubeconfig.write_text(json.dumps(config))
    node = cluster.add_node("node", conditions={BROKEN: "True"})
    with OperatorProcess(
        ["--debug", BROKEN], None, {"KUBECONFIG": str(kubeconfig)}, directory=tmp_path
    ) as operator:
        await_phase(cluster, node, "drained")
    assert operator.logs() == []  # Readable lines instead.
    assert "Cordoned node" in operator.output()
    assert token not in operator.output()
