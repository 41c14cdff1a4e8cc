"""Everything on: 50 policies, history, one pool in repair, and a fifth of the nodes in a roll."""

import time

from draino_py.sandbox.waiting import wait_for
from tests.bench import bulk, cordons, observe, watching
from tests.bench.figures import Figure, repeat
from tests.bench.rig import NODES
from tests.bench.sizes import POOLS
from tests.story import (
    BROKEN,
    JOBS,
    POLICIES,
    REPORTS,
    add_cron_job,
    apply_policy,
    await_policy,
    policy,
    reports,
)

FLAGS = ("--policies", "--history")
# An instance that takes the other's nodes for someone else's, so that the two can take turns.
FLAGS_ALONE = ("--leader-election-token-name=draino-flags", "--drain-buffer=1h")
IN_REPAIR, ROLLED, SAMPLED = 1, range(10, 20), POOLS - 1
NEEDS_REPAIR = "NeedsRepair"
REPAIRS = {
    "triggers": [{"condition": BROKEN}, {"condition": NEEDS_REPAIR}],
    # No controller runs, so no Job ever ends.
    "repair": {"steps": [{"name": "mend", "cronJob": "mend", "timeout": "2h"}]},
}
# A roll would wait for the check, so only the pool in repair has one.
SPECIAL = {
    IN_REPAIR: REPAIRS | {"verify": {"cronJob": "mend"}},
    SAMPLED: {"drainBuffer": "1h", "triggers": REPAIRS["triggers"]},
}
REPORTS_A_NODE = 2
QUIET_SECONDS = 3
TITLE = "Everything on"


def everything(rig):
    add_policies(rig)
    yield from _get_under_way(rig)
    yield from _against_flags_alone(rig)
    yield from _plugin(rig)


def _get_under_way(rig):
    broken = range(IN_REPAIR, rig.nodes, POOLS)
    with (
        rig.operator(*FLAGS, ticker=True) as operator,
        observe.Observer(rig.api, NODES, "spec.unschedulable=true") as seen,
    ):
        for number in broken:
            rig.cluster.set_condition(bulk.node_name(number), NEEDS_REPAIR)
        pools = ",".join(map(bulk.pool_name, ROLLED))
        rig.time_kubectl(
            "draino", "drain", "-l", f"pool in ({pools})", "--until=rebooted", "--max-unavailable=1%"
        )
        rebooted = set()
        seen.until(lambda nodes: rig.reboot_drained(nodes, rebooted) or len(rebooted) >= len(broken))
        wait_for(lambda: len(rig.api.get(JOBS)["items"]) == len(broken), "the repairs", observe.PATIENCE)
        writes = _writes_for_an_edit(rig)
        stall, peak = 1000 * observe.vitals(operator)["stall"], observe.mebibytes(operator)
        lost = operator.output().count("Lost the leader Lease")
    yield Figure("all-memory", f"{TITLE}: peak memory", "MiB", [peak], 128)
    yield Figure("all-stall", f"{TITLE}: worst stall", "ms", [stall], 1000)
    yield Figure("all-lease", f"{TITLE}: Leases lost", "", [lost], 0)
    yield Figure(
        "all-edit", f"{TITLE}: node writes for a policy over every node, added and edited", "", [writes], 0
    )


def _writes_for_an_edit(rig):
    offset = None
    while offset != (offset := rig.plane.audit_offset()):
        time.sleep(QUIET_SECONDS)
    for delay in ("1m", "2m"):
        apply_policy(rig.plane, "all", nodeSelector={}, priority=1, healDelay=delay, **REPAIRS)
        await_policy(rig.cluster, "all", selected=rig.nodes)
        time.sleep(QUIET_SECONDS)
    rig.api.delete(f"{POLICIES}/all")
    return sum("noderoll" not in each["requestURI"] for each in rig.plane.audit_events(offset))


def _against_flags_alone(rig):
    first, *others = range(SAMPLED, rig.nodes, POOLS)

    def measured(flags, number):
        with rig.operator(*flags) as operator:
            cordons.use_up_the_buffer(rig, number)
            cpu, _ = watching.idle_cpu(rig, operator)
            return cordons.latencies(rig, others)[0], cpu, observe.mebibytes(operator)

    latency, cpu, peak, flags_latency, flags_cpu, _ = repeat(
        rig.size.noisy_repeats,
        lambda: (*measured(FLAGS, first), *measured(FLAGS_ALONE, first - 1)),
        "latency, CPU, MiB, flags' latency, flags' CPU, flags' MiB",
    )
    yield Figure(
        "all-latency", f"{TITLE}: condition to cordon", "ms", latency, 1.15, "flags alone", flags_latency
    )
    yield Figure("all-cpu", f"{TITLE}: CPU for a status update", "ms", cpu, 1.15, "flags alone", flags_cpu)
    yield Figure("all-restart-memory", f"{TITLE}: peak memory after a restart", "MiB", peak, 128)


def _plugin(rig):
    def once():
        timed = rig.time_kubectl
        return (
            timed("draino", "status"),
            timed("get", "nodes,drainpolicies"),
            timed("draino", "history"),
            timed("get", "drainreports"),
        )

    count = REPORTS_A_NODE * rig.nodes
    spec = next(each for each in reports(rig.cluster) if "steps" in each)
    # Without --history, which would delete some of them.
    with rig.operator("--policies"):
        bulk.write_reports(rig.plane, spec, count, rig.nodes)
        wait_for(
            lambda: len(rig.api.get(REPORTS, resourceVersion="0")["items"]) >= count,
            "the reports",
            observe.PATIENCE,
        )
        rig.time_kubectl("api-resources")  # Fills kubectl's discovery cache.
        status, nodes, history, listed = repeat(rig.size.noisy_repeats, once, "status, get, history, get")
    yield Figure("all-status", f"{TITLE}: kubectl draino status", "s", status, 1.5, "kubectl get", nodes)
    yield Figure(
        "all-history",
        f"kubectl draino history, {REPORTS_A_NODE} reports a node",
        "s",
        history,
        1.5,
        "kubectl get",
        listed,
    )


def add_policies(rig):
    rig.install("policies", "repair", "history")
    add_cron_job(rig.cluster, "mend")
    # The controller that makes it may be off.
    rig.plane.kubectl("-n", "draino-repair", "create", "serviceaccount", "default", check=False)
    for number in range(POOLS):
        rig.cluster.create(policy(bulk.pool_name(number), **SPECIAL.get(number, REPAIRS)))
