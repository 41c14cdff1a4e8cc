"""The alert rules and the dashboard's queries, in a real Prometheus that scrapes real operators."""

import json
import math
import re

import pytest
import yaml

from draino_py.core.values.times import format_time
from draino_py.sandbox.waiting import wait_for
from tests.cli.test_generated_docs import REASONS
from tests.story import (
    BROKEN,
    MANIFESTS,
    NEVER_STOPS,
    PATCH,
    ROOT,
    add_cron_job,
    add_pod,
    ago,
    apply_roll,
    await_phase,
)

ALERTS = MANIFESTS / "monitoring" / "alerts.yaml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((MANIFESTS / "monitoring" / "dashboard.json").read_text())
SLOW = ("DrainoNodeStuck", "DrainoRollStuck", "DrainoPodHoldsNode")
VARIABLES = {"$job": "real", "$namespace": ".*", "$__rate_interval": "5m"}


def test_each_alert_links_to_a_runbook_and_names_real_reasons():
    for rule in RULES:
        page, anchor = rule["annotations"]["runbook_url"].split("#")
        assert anchor == rule["alert"].lower()
        assert f"\n## {rule['alert']}\n" in (ROOT / page).read_text()
    named = "|".join(re.findall(r'reason(?:=|!~|!=)"(.*?)"', ALERTS.read_text()))
    assert set(named.split("|")) <= set(REASONS)


@pytest.mark.parametrize("reason", REASONS.values())
def test_every_wait_has_a_deadline_or_names_its_command_and_raises_an_alert(reason):
    """The simulator checks that each wait whose reason has no command has an `until`."""
    assert bool(reason.command) == bool(reason.alert)
    if reason.command:
        assert reason.command.startswith("kubectl ")
        [rule] = [each for each in RULES if each["alert"] == reason.alert]
        assert reason not in "|".join(re.findall(r'reason!~"(.*?)"', rule["expr"])).split("|")
        by_reason = "draino_longest_wait_seconds" if reason.is_routine else "draino_held_nodes"
        assert (
            by_reason in rule["expr"]
            or "noderoll" in rule["expr"]
            or not re.search("reason(=|!~)", rule["expr"])
        )


def test_each_alert_is_quiet_then_fires_and_each_panel_has_data(
    cluster, draino, prometheus, policies, grant, repair_jobs
):
    grant("hand-over")
    flags = (BROKEN, "--policies", "--max-unhealthy=8", "--max-grace-period=1s", "--eviction-headroom=1s")
    leader = draino(*flags)
    wait_for(lambda: leader.metric("draino_leader"), "a leader")
    standby = draino(*flags, "--leader-election-lease-duration=5m")
    trial = draino("Trial", "--dry-run", "--max-unhealthy=2", "--leader-election-token-name=draino-trial")
    eager = [rule | {"for": "0s", "labels": {"copy": "eager"}} for rule in RULES]
    groups = [{"name": "shipped", "rules": RULES}, {"name": "eager", "rules": eager}]
    server = prometheus(groups, real=[leader, standby], trial=[trial])
    wait_for(lambda: sorted(server.values("draino_leader")) == [0, 1, 1], "a scrape of all three")

    def break_node(name, type=BROKEN, **details):
        cluster.add_node(name, conditions={type: "True"}, **details)

    def await_trial(metric, label):
        wait_for(lambda: server.values(f'{metric}{{job="trial", {label}}} > 0'), f"{label} in the dry run")

    # All this would raise three alerts, were it not a dry run.
    break_node("trial-drained", "Trial")
    await_trial("draino_nodes", 'state="drained"')
    break_node("trial-held", "Trial", annotations={"draino/hold": "true"})
    await_trial("draino_held_nodes", 'reason="hold"')
    break_node("trial-third", "Trial")
    await_trial("draino_held_nodes", 'reason="max-unhealthy"')
    assert [rule["alert"] for rule in RULES if server.values(rule["expr"])] == []
    server.await_alerts()

    add_pod(cluster, "work", cluster.add_node("drained"))
    cluster.set_condition("drained", BROKEN)
    raised = ["DrainoDrainedNodeNotReplaced"]
    server.await_alerts(*raised)
    assert server.alerts("firing")[0]["annotations"]["summary"].startswith("drained has been drained")

    cluster.add_node("overdue", annotations={"draino/drain-at": format_time(ago(hours=3))})
    await_phase(cluster, "overdue", "drained")
    cluster.annotate("overdue", "draino/drain-for", "2h")
    raised.append("DrainoBookingOverdue")
    server.await_alerts(*raised)

    cluster.add_node(
        "late", annotations={"draino/drain-at": format_time(ago(minutes=6)), "draino/hold": "true"}
    )
    raised += ["DrainoBookingLate", "DrainoNodeHeldTooLong"]
    server.await_alerts(*raised)

    add_pod(cluster, "bare", cluster.add_node("occupied"), owner=None)
    cluster.set_condition("occupied", BROKEN)
    raised.append("DrainoPodsLeftOnDrainedNode")
    server.await_alerts(*raised)

    add_pod(cluster, "stuck", cluster.add_node("failed"), annotations=NEVER_STOPS)
    cluster.set_condition("failed", BROKEN)
    await_phase(cluster, "failed", "failed")
    raised.append("DrainoDrainFailed")
    server.await_alerts(*raised)

    break_node("held", annotations={"draino/hold": "true"})
    server.await_alerts(*raised)

    policies("wrong", drainWindows=["never"])
    raised.append("DrainoPolicyNotReady")
    server.await_alerts(*raised)

    cluster.add_node("canary", labels={"canary": "yes"})
    add_cron_job(cluster, "patch", exit_code="1")
    canaries = {
        "nodeSelector": {"matchLabels": {"canary": "yes"}},
        "stages": [{"name": "canary", "count": 1}],
    }
    apply_roll(cluster.plane, "bad", steps=[PATCH | {"runOn": "Node"}], **canaries)
    raised += ["DrainoCanaryFailed", "DrainoRollStopped"]
    server.await_alerts(*raised)
    pending = [each["labels"] for each in server.alerts("pending")]
    assert "critical" not in [each["severity"] for each in pending]

    policies("strict", quarantineAfter=1)
    break_node("relapsed", labels={"pool": "strict"})
    raised.append("DrainoNodeQuarantined")
    server.await_alerts(*raised)

    policies("handed", drainedLabels=["reboot=now"], maxRepaired=1)
    break_node("handed", labels={"pool": "handed"})
    raised.append("DrainoRepairBreakerOpen")
    server.await_alerts(*raised)

    # Hours cannot pass here, so the same rules are asked with a second.
    cluster.add_node("rolled", labels={"rolled": "yes"})
    policies("kept", skipDrain=True)
    break_node("kept", labels={"pool": "kept"})
    apply_roll(cluster.plane, "paused", paused=True, nodeSelector={"matchLabels": {"rolled": "yes"}})
    add_pod(cluster, "training", cluster.add_node("busy"), annotations={"draino/hold": "true"})
    cluster.set_condition("busy", BROKEN)
    for rule in (each for each in RULES if each["alert"] in SLOW):
        wait_for(lambda rule=rule: server.values(re.sub(r"> \d+\s*$", "> 1", rule["expr"])), rule["alert"])

    apply_roll(cluster.plane, "wrong", windows=["never"])
    wait_for(lambda: server.values('draino_noderoll_failed{roll="wrong"} == 1'), "the invalid roll to show")

    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            values = server.values(re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], target["expr"]))
            assert values, target
            assert not any(map(math.isnan, values)), target

    break_node("fourth")
    raised.append("DrainoBreakerOpen")
    server.await_alerts(*raised)
    for alert in server.alerts("firing"):
        assert alert["labels"]["job"] == "real"
        assert not re.search(r"\{\{|<|\(\)", alert["annotations"]["summary"])

    for variable in DASHBOARD["templating"]["list"][1:]:
        series = re.fullmatch(r"label_values\((.*), \w+\)", variable["query"])[1]
        assert server.values(series.replace("$job", "real"))

    # The other alerts outlive the leader. First only a standby is left, then nothing answers.
    leader.kill()
    raised.append("DrainoNoLeader")
    server.await_alerts(*raised)
    assert sorted([*raised, *SLOW]) == sorted(rule["alert"] for rule in RULES)
    standby.kill()
    trial.kill()
    wait_for(lambda: not server.values("draino_leader"), "every replica to be gone")
    assert server.values(RULES[0]["expr"]) == [1]
