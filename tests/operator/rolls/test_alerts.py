"""`waitForAlerts`, against a real Prometheus behind TLS and a bearer token."""

import aiohttp
from aiohttp import web

from draino_py.sandbox.loopback import LoopbackServer
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import started
from tests.story import (
    BROKEN,
    ROLLS,
    apply_roll,
    await_healed,
    await_phase,
    await_roll,
    heal,
    in_hand,
    reboot,
)

# Prometheus scrapes the operator, so a test can raise these, and a turn raises the second by itself.
RULES = [
    {
        "alert": "NodeOnHold",
        "expr": 'draino_held_nodes{reason="hold"} > 0',
        "labels": {"severity": "critical"},
    },
    {"alert": "NodeOut", "expr": 'draino_nodes{state="drained"} > 0', "labels": {"severity": "critical"}},
    {"alert": "Watchdog", "expr": "vector(1)", "labels": {"severity": "none"}},
]


def test_no_turn_begins_while_a_matching_alert_fires_or_prometheus_is_silent(
    cluster, plane, draino, prometheus, running, tmp_path
):
    async def guard(request):
        if request.headers.get("Authorization") != "Bearer s3cr3t":
            return web.Response(status=401)
        async with aiohttp.request("GET", f"http://127.0.0.1:{server.port}{request.path_qs}") as answer:
            return web.Response(status=answer.status, body=await answer.read())

    front, token = LoopbackServer(guard, plane), tmp_path / "token"
    running.callback(front.close)
    token.write_text("an old one")
    first, second = cluster.add_nodes(2, labels={"pool": "web"})
    cluster.add_node("broken", conditions={BROKEN: "True"}, annotations={"draino/hold": "true"})
    flags = (
        f"--prometheus-url={front.url}",
        f"--prometheus-token-file={token}",
        f"--prometheus-ca-file={plane.ca_file}",
    )
    operator = started(cluster, draino, *flags)
    server = prometheus([{"name": "test", "rules": RULES}], draino=[operator])
    front.listen()
    wait_for(lambda: len(server.alerts("firing")) == 2)

    apply_roll(plane, nodeSelector={"matchLabels": {"pool": "web"}}, waitForAlerts=[{"severity": "critical"}])
    await_roll(cluster, "Progressing", "Prometheus gives no answer: HTTP 401")
    token.write_text("s3cr3t\n")
    await_roll(cluster, "Progressing", "waitForAlerts matches NodeOnHold")
    assert in_hand(cluster) == []

    heal(cluster, "broken")
    await_phase(cluster, first, "drained")
    wait_for(lambda: server.values('ALERTS{alertname="NodeOut"}'))
    reboot(cluster, first)
    await_healed(cluster, first)
    await_phase(cluster, second, "drained")
    assert "s3cr3t" not in operator.output() + str(cluster.api.get(ROLLS))


def test_a_tenants_header_is_sent_a_nested_answer_shuts_the_gate_and_doctor_names_an_unknown_label(
    cluster, plane, draino, plugin, prometheus, running
):
    nested = [b'{"x":' + b"[" * 100_000]

    async def mimir(request):
        if request.headers.get("X-Scope-OrgID") != "platform":
            return web.Response(status=401)
        if nested and request.path.endswith("/query"):
            return web.Response(body=nested[0])
        async with aiohttp.request("GET", f"http://127.0.0.1:{server.port}{request.path_qs}") as answer:
            return web.Response(status=answer.status, body=await answer.read())

    front = LoopbackServer(mimir, plane)
    running.callback(front.close)
    first, _ = cluster.add_nodes(2)
    flags = (f"--prometheus-url={front.url}", f"--prometheus-ca-file={plane.ca_file}")
    operator = started(cluster, draino, *flags, "--prometheus-header=X-Scope-OrgID=platform")
    never = {"alert": "Never", "expr": "vector(1) < 0", "labels": {"team": "storage"}}
    server = prometheus([{"name": "test", "rules": [never]}], draino=[operator])
    front.listen()
    wait_for(lambda: server.values("draino_leader"))
    apply_roll(plane, waitForAlerts=[{"team": "storage"}, {"cluster": "production"}])
    await_roll(cluster, "Progressing", "the answer is not that of a query")
    assert in_hand(cluster) == []
    nested.clear()
    await_phase(cluster, first, "drained")
    assert "Prometheus knows no label cluster, so" in plugin.problems("rolls")
