"""`kubectl draino` with policies."""

import json

import pytest
import yaml

from draino_py.cli.plugin.policy_files import read_files
from draino_py.core.errors import UsageError
from draino_py.core.policy.settings import Policy
from tests.cli.plugin.running import started
from tests.story import BROKEN, await_phase, catch_up, in_hand, policy, set_reason

DISK = {"triggers": [{"name": "disk", "condition": "Disk", "reason": "Full"}]}
TEXT = yaml.safe_dump(policy("web", **DISK))


def test_one_pool_is_paused_and_each_node_shows_its_policy(plane, cluster, draino, policies, plugin):
    web, db = (cluster.add_node(name, labels={"pool": name}) for name in ("web", "db"))
    policies("web", maxCordoned=1, **DISK)
    policies("db", **DISK)
    started(cluster, draino, "--policies")
    assert "the cluster has db, web" in plugin.error("pause", "--policy=wbe")
    assert "The leader has seen it" in plugin("pause", "--policy=web", "--reason=sale").stdout
    plane.kubectl("replace", "-f-", input=yaml.safe_dump(policy("web", maxCordoned=1, **DISK)))
    catch_up(cluster)
    for node in (web, db):
        set_reason(cluster, node, "Disk", "True", "Full")
    await_phase(cluster, db, "drained")

    row = plugin.await_wait(web, "by admin: sale")
    assert (row["policy"], row["triggers"]) == ("web", ["disk"])
    shown = plugin("status").stdout
    assert "db (disk)" in shown
    assert "policy web's maxCordoned=1" in shown
    assert "web (disk)" in plugin("explain", web).stdout
    assert "is resumed" in plugin("resume", "--policy=web").stdout
    assert "was not paused" in plugin("resume", "--policy=web").stdout
    await_phase(cluster, web, "drained")


def test_a_pause_that_no_leader_has_seen_outlasts_a_replacement(plane, cluster, draino, policies, plugin):
    web = cluster.add_node("web", labels={"pool": "web"})
    policies("web", **DISK)
    assert "no leader with --policies has confirmed" in plugin.error("pause", "--policy=web", "--reason=sale")
    plane.kubectl("replace", "-f-", input=yaml.safe_dump(policy("web", **DISK)))
    plugin.error("resume", "--policy=web")
    plane.kubectl("replace", "-f-", input=yaml.safe_dump(policy("web", **DISK)))
    assert "sale" not in str(plane.kubectl("get", "drainpolicy/web", "-oyaml"))
    plugin.error("pause", "--policy=web", "--reason=sale")
    plane.kubectl("replace", "-f-", input=yaml.safe_dump(policy("web", **DISK)))
    set_reason(cluster, web, "Disk", "True", "Full")
    started(cluster, draino, "--policies")
    plugin.await_wait(web, "by admin: sale")
    plugin("resume", "--policy=web")
    await_phase(cluster, web, "drained")


def test_the_doctor_finds_slips_in_policies(cluster, draino, policies, plugin):
    cluster.add_node("web", labels={"pool": "web"}, conditions={BROKEN: "False"})
    policies("web")
    started(cluster, draino, "--policies")
    assert plugin.problems("policies", code=0) == ""
    policies("all", nodeSelector={}, triggers=[{"condition": "KernelDeadLock"}])
    policies("none")
    problems = plugin.problems("policies")
    assert "policies all and web overlap on web" in problems
    assert "policy none selects no node" in problems
    assert 'policy all: no node reports the condition "KernelDeadLock"' in problems


def test_a_plan_tries_a_file_under_the_running_flags_and_writes_nothing(
    plane, cluster, draino, policies, plugin, tmp_path
):
    nodes = cluster.add_nodes(3, labels={"pool": "web"})
    cluster.add_node("other")
    started(cluster, draino, "--policies", "--max-cordoned=2")
    (file := tmp_path / "web.yaml").write_text(yaml.safe_dump(policy("web", drainBuffer="1h", **DISK)))
    offset = plane.audit_offset()
    found = plugin.json("plan", "-f", file, "--assume=pool=web:disk")
    assert found["policyChanges"] == [{"node": node, "from": None, "to": "web"} for node in nodes]
    assert [(row["name"], row["actions"], row["state"]) for row in found["nodes"]] == [
        ("node-1", ["cordon", "drain"], "draining"),
        ("node-2", ["cordon"], "scheduled"),
        ("node-3", [], "held"),
    ]
    assert "node-1, node-2, node-3" in plugin("plan", "-f", file).stdout
    ours = [each for each in plane.audit_events(offset) if each["userAgent"].startswith("draino-py")]
    assert {each["verb"] for each in ours if each["user"]["username"] == "admin"} <= {"get", "list"}
    assert in_hand(cluster) == []


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        f"---\nkind: Namespace\n---\n{TEXT}---\n# the end\n".encode(),
        json.dumps({"kind": "List", "items": [policy("web", **DISK)]}).encode(),
    ],
)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, saved):
    (tmp_path / "web.yaml").write_bytes(saved)
    [read] = read_files(str(tmp_path), Policy(()))
    assert (read.name, read.spec) == ("web", policy("web", **DISK)["spec"])


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        (b"", "no object with `kind: DrainPolicy`"),
        (b"a:\n\tb: c", "not YAML"),
        (f"# caf\xe9\n{TEXT}".encode("latin-1"), "UTF-8"),
        (TEXT.replace("spec:", "specs:").encode(), "lacks apiVersion, metadata.name or spec"),
        (f"{TEXT}---\n{TEXT.replace('DrainPolicy', 'Drainpolicy')}".encode(), 'no kind "Drainpolicy"'),
        (f"{TEXT}---\n{TEXT.replace('kind:', 'knd:')}".encode(), "lacks its kind"),
        (TEXT.replace("reason:", "reasons:").encode(), r"triggers\[0\].reasons: .* did you mean reason"),
        (TEXT.replace("reason: Full", "status: False").encode(), 'in quotes, as in "False"'),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, saved, words):
    (tmp_path / "web.yaml").write_bytes(saved)
    with pytest.raises(UsageError, match=words):
        read_files(str(tmp_path / "web.yaml"), Policy(()))
