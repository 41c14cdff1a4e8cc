from collections import Counter
from random import Random

import pytest

from draino_py.cli.draino_flags import parse_settings
from draino_py.cli.plugin.main import parse
from draino_py.core.errors import UsageError
from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import COMMAND, started
from tests.story import (
    BROKEN,
    NEVER_STOPS,
    add_cron_job,
    add_pod,
    await_event,
    await_healed,
    await_phase,
    await_policy,
    await_state,
    break_in_order,
    catch_up,
    cordoned,
    heal,
    jobs,
    let_roll_act,
    let_stop,
    pod_names,
    reasons,
    reboot,
    reboot_when_drained,
    results,
    turn,
    watching,
)

POOL = {"pool": "a"}
ROLL = ("drain", "-l", "pool=a")
REBOOT = {"name": "reboot", "cronJob": "reboot", "runOn": "Node"}


def out(cluster, nodes):
    return [node for node in nodes if cordoned(cluster, node)]


def test_nodes_reboot_in_turn_across_a_restart_and_a_second_run_repeats_none(cluster, draino, plugin):
    nodes, other = cluster.add_nodes(3, labels=POOL), cluster.add_node("other")
    add_pod(cluster, "web", nodes[1])
    operator = started(cluster, draino)
    assert plugin.json(*ROLL, "--dry-run")["nodes"] == [nodes[0], nodes[2], nodes[1]], "the emptiest go first"
    add_pod(cluster, "db", nodes[2])
    assert "3 nodes, at most 3 at a time" in plugin(*ROLL, "--dry-run", "--max-unavailable=99").stdout
    assert turn(cluster, nodes[0]) is None

    plugin(*ROLL, "--until=rebooted", "--reason=patch")
    await_phase(cluster, nodes[0], "drained")
    await_event(cluster, nodes[0], "CordonSucceeded", "by admin: patch")
    [roll] = plugin.json("status")["rolls"]
    assert (roll["current"], roll["left"], roll["waitsFor"]["reason"]) == (nodes[:1], 2, "max-unavailable")
    assert "its turn in the roll" in plugin("explain", nodes[2]).stdout
    wait_for(lambda: operator.metric("draino_roll_nodes", turn="waiting") == 2)
    assert "--timeout=1s is up" in plugin(*ROLL, "--wait", "--timeout=1s", code=1).stderr

    cluster.set_condition(nodes[0], "Ready", "False")
    reboot(cluster, nodes[0])
    await_event(cluster, nodes[0], "DrainHeld", "until Ready is True")
    assert out(cluster, nodes) == nodes[:1]
    operator.stop()
    cluster.set_condition(nodes[0], "Ready")
    started(cluster, draino)
    await_phase(cluster, nodes[1], "drained")

    waiting = plugin.start([*COMMAND, "drain", "-l", "pool in (a)", "--wait"])
    assert any(
        "1 done, 1 current, 1 left; node-2: its roll waits for it to be rebooted" in each
        for each in waiting.stderr
    )
    for node in nodes[1:]:
        await_phase(cluster, node, "drained")
        assert out(cluster, nodes) == [node]
        reboot(cluster, node)
    assert (waiting.communicate(timeout=30)[0], waiting.returncode) == (
        "The roll is over: 3 nodes done.\n",
        0,
    )
    assert out(cluster, nodes) == pod_names(cluster) == reasons(cluster, other) == []
    assert [each["count"] for each in cluster.events(nodes[0], "DrainStarting")] == [1]
    assert plugin.json(*ROLL, "--dry-run")["nodes"] == nodes


def test_the_next_goes_when_one_is_cancelled_or_deleted_and_the_rest_can_be_withdrawn(
    cluster, draino, plugin
):
    def see(_, node):
        is_out[node["metadata"]["name"]] = node["spec"].get("unschedulable", False)
        assert sum(is_out.values()) <= 1

    nodes, is_out = cluster.add_nodes(6, labels=POOL), {}
    started(cluster, draino)
    plugin(*ROLL)
    await_phase(cluster, nodes[0], "drained")
    with watching(cluster.api, "/api/v1/nodes", see):
        plugin("cancel", nodes[0])
        await_phase(cluster, nodes[1], "drained")
    cluster.delete_node(nodes[1])
    wait_for(lambda: plugin.json("status")["rolls"][0]["waitsFor"]["reason"] == "replacement")
    replacement = cluster.add_node("new", labels=POOL)
    await_phase(cluster, nodes[2], "drained")

    roll = plugin.json(*ROLL, "--max-unavailable=30%")
    assert roll["nodes"] == nodes[2:]
    await_phase(cluster, nodes[3], "drained")
    assert "is under way with --until=cancelled" in plugin.error(*ROLL, "--until=rebooted")
    assert "is part of the roll of pool=a" in plugin.error("drain", "-l", "pool")

    cluster.label(nodes[3], "pool", "b")
    assert plugin.json("cancel", "-l", "pool=a")["nodes"] == nodes[2:]
    catch_up(cluster)
    assert out(cluster, [nodes[0], *nodes[2:], replacement]) == []
    ended = results(plugin, name=roll["name"])
    assert [ended[node] for node in nodes[2:]] == ["done", "done", "withdrawn", "withdrawn"]
    assert reasons(cluster, nodes[4]) == []


@pytest.mark.parametrize("failing", ["reboot", "verify"])
def test_a_failure_keeps_its_place_and_a_retry_lets_the_roll_go_on(cluster, draino, plugin, repairs, failing):
    nodes = cluster.add_nodes(2, labels=POOL)
    for name in ("reboot", "replace", "verify"):
        add_cron_job(cluster, name, exit_code=str(int(name == failing)))
    add_pod(cluster, "web", nodes[1])
    steps = [REBOOT, {"name": "replace", "cronJob": "replace"}]
    repairs("a", repair={"steps": steps}, verify={"cronJob": "verify"})
    started(cluster, draino, "--policies")

    assert "the roll has stopped at node-1" in plugin(*ROLL, "--until=repaired", "--wait", code=1).stderr
    assert out(cluster, nodes) == nodes[:1]

    add_cron_job(cluster, failing)
    plugin("retry", nodes[0])
    # Not with --wait: once the roll is over, the command would begin another.
    wait_for(lambda: [turn(cluster, node) for node in nodes] == ["done", "done"], "the roll to end", 60)
    ran = Counter(each["metadata"]["labels"]["draino.dev/step"] for each in jobs(cluster))
    assert ran == {"reboot": 2 + (failing == "reboot"), "verify": 2 + (failing == "verify")}
    assert out(cluster, nodes) == []


def test_a_node_whose_drain_fails_gives_up_its_slot_and_a_retry_ends_its_back_off(cluster, draino, plugin):
    first, second = cluster.add_nodes(2, labels=POOL)
    add_pod(cluster, "web", first, annotations=NEVER_STOPS)
    add_pod(cluster, "db", second)
    started(cluster, draino, "--max-grace-period=1s", "--eviction-headroom=1s")
    name = plugin.json(*ROLL, "--until=rebooted")["name"]
    reboot_when_drained(cluster, second)
    let_stop(cluster, "web")
    let_roll_act(cluster)
    assert out(cluster, [first]) == []

    plugin("retry", first)
    reboot_when_drained(cluster, first)
    await_state(cluster, "Done", name)


def test_a_failed_node_stops_the_roll_though_another_slot_comes_free(cluster, draino, plugin, repairs):
    nodes, holder = cluster.add_nodes(3, labels=POOL), cluster.add_node("other")
    add_cron_job(cluster, "reboot", exit_code="1")
    repairs("a", repair={"steps": [REBOOT]})
    started(cluster, draino, "--max-cordoned=2", "--policies")
    break_in_order(cluster, holder)
    for node in nodes[1:]:  # The last slot would go to whichever node's pods are listed first.
        cluster.annotate(node, "draino/hold", "true")
    name = plugin.json(*ROLL, "--max-unavailable=2", "--until=repaired")["name"]
    await_state(cluster, "NodeFailed", name)
    for node in nodes[1:]:
        cluster.annotate(node, "draino/hold", None)
    assert out(cluster, nodes[:2]) == nodes[:1]
    heal(cluster, holder)
    await_healed(cluster, holder)
    assert "the roll has stopped at node-1" in plugin(*ROLL, "--wait", code=1).stderr
    assert out(cluster, nodes) == nodes[:1]


def test_a_finished_node_that_breaks_or_a_dry_run_holds_the_roll_until_a_person_acts(
    cluster, draino, plugin, policies
):
    first, second, third = cluster.add_nodes(3, labels=POOL)
    policies("a")
    started(cluster, draino, "--policies")
    plugin(*ROLL, "--until=rebooted")
    await_phase(cluster, first, "drained")
    reboot(cluster, first)
    await_phase(cluster, second, "drained")
    break_in_order(cluster, first)
    reboot(cluster, second)
    await_healed(cluster, second)
    assert "with node-1 out" in plugin.json("status")["rolls"][0]["waitsFor"]["detail"]

    policies("a", dryRun=True)
    await_policy(cluster, "a")
    assert "stays cordoned" in plugin("cancel", first).stdout
    await_event(cluster, third, "DrainHeld", "policy a is now a dry run")
    assert plugin.json("status")["rolls"][0]["left"] == 1
    policies("a")
    await_phase(cluster, third, "drained")


def test_a_roll_that_cannot_work_is_refused_before_any_write(cluster, draino, plugin):
    nodes = [cluster.add_node("in", labels=POOL | {"ours": "yes"}), cluster.add_node("out", labels=POOL)]
    started(cluster, draino, "--node-label=ours=yes")
    assert 'no node matches "pool=b"' in plugin.error("drain", "-l", "pool=b")
    assert "leaves out node out" in plugin.error(*ROLL)
    assert "no DrainPolicy selects node in" in plugin.error("drain", "-l", "ours", "--until=repaired")
    assert "due in a roll" in plugin.error("cancel", "-l", "pool=a")
    assert [turn(cluster, node) for node in nodes] == [None, None]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ((*ROLL, "node"), "not both"),
        ((*ROLL, "--max-unavailable=0%"), "write 1 or more"),
        ((*ROLL, "--until=patched"), "cancelled or rebooted or repaired"),
        ((*ROLL, "--timeout=1h"), "add --wait"),
        (("drain", "node", "--max-unavailable=2"), "add -l"),
        (("drain", "-l", ""), "not a label selector"),
    ],
)
def test_bad_usage_names_its_fix(arguments, advice):
    with pytest.raises(UsageError, match=advice):
        parse(arguments)


@pytest.mark.long
def test_a_roll_of_fifty_nodes_in_a_storm_of_faults_never_passes_a_limit(cluster, draino, plugin):
    nodes = [node for zone in "xy" for node in cluster.add_nodes(25, zone, labels=POOL | {"zone": zone})]
    started(cluster, draino, "--max-cordoned=6", "--max-cordoned-per=zone=4", "--avoid-waiting-nodes")
    taken, turns, most, dice = {}, Counter(), Counter(), Random(1)

    def see(_, node):
        name, notes = node["metadata"]["name"], node["metadata"].get("annotations", {})
        is_current = '"turn"' in notes.get("draino/record", "")
        turns[name] += is_current and not taken.get(name)
        assert not (is_current and '"done"' in notes.get("draino/rolls", ""))
        taken.pop(name, None)
        if node["spec"].get("unschedulable"):
            taken[name] = is_current
        for key, number in (
            ("all", len(taken)),
            ("roll", sum(taken.values())),
            *Counter(each[0] for each in taken).items(),
        ):
            most[key] = max(most[key], number)

    def stir():
        """Faults come in bursts and heal, and drained nodes are rebooted, until every node is done."""
        stored = {
            each["metadata"]["name"]: each["metadata"].get("annotations", {})
            for each in cluster.api.get("/api/v1/nodes")["items"]
        }
        for name, notes in stored.items():
            if '"drained"' in notes.get("draino/record", ""):
                heal(cluster, name)
                reboot(cluster, name)
        done = sum('"done"' in notes.get("draino/rolls", "") for notes in stored.values())
        if bursts and done >= bursts[0]:
            bursts.pop(0)
            # A fault after a node's reboot would fail its turn, and rightly stop the roll.
            records = {name: notes.get("draino/record", "") for name, notes in stored.items()}
            rebooted = {name for name, text in records.items() if '"drained"' in text or '"settling"' in text}
            for name in dice.sample([each for each in nodes if each not in rebooted], 12):
                cluster.set_condition(name, BROKEN)
                faults[name] += 1
        return done == len(nodes)

    bursts, faults = [3, 15, 30], Counter()
    with watching(cluster.api, "/api/v1/nodes", see):
        plugin(*ROLL, "--until=rebooted", "--max-unavailable=3")
        wait_for(stir, "the roll to end", 150)
    assert (most["all"], most["roll"], max(most["x"], most["y"])) == (6, 3, 4)
    # A fault takes over a turn that has had no reboot yet, and the roll then comes back.
    assert all(1 <= turns[node] <= 1 + faults[node] for node in nodes)


@pytest.mark.parametrize("flags", [("--max-cordoned=1", "--max-cordoned=2"), ("--skip-drain=false",)])
def test_plan_refuses_the_command_lines_that_the_operator_refuses(flags):
    for read in (lambda words: parse(["plan", *words]), lambda words: parse_settings(words, {})):
        with pytest.raises(UsageError, match=r"given twice|is refused"):
            read([*flags, BROKEN])
