import pytest

from draino_py.sandbox.api import Api
from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.story import admission_webhook, writes


def test_the_audit_log_has_the_true_end_of_a_write_whose_client_died(plane, cluster, proxy, token):
    node, offset = cluster.add_node("node"), plane.audit_offset()
    proxy.add(Rule("PATCH", outlives_client=True))

    def cut_the_client_off(request):
        if request["name"] == node:
            proxy.down()

    with admission_webhook(cluster, "nodes", "UPDATE", cut_the_client_off):
        with pytest.raises(ConnectionError):
            Api(proxy.url, plane.ca_file, token).patch(
                f"/api/v1/nodes/{node}", {"spec": {"unschedulable": True}}
            )
        [write] = wait_for(lambda: writes(plane, offset, "nodes"))
    assert write["responseStatus"]["code"] == 200
