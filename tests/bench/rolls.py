"""A roll under disruption budgets, against the floor and a loop of `kubectl drain`."""

import asyncio
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from secrets import token_hex

from draino_py.sandbox import builders
from draino_py.sandbox.kubelet import START_SECONDS
from draino_py.sandbox.waiting import wait_for
from tests.bench import observe, specimens
from tests.bench.figures import Figure, repeat
from tests.bench.programs.client import PATCH, call, connect, watch
from tests.bench.programs.floor import BUDGETS
from tests.bench.rig import NODES, PODS
from tests.bench.sizes import PODS_A_NODE
from tests.story import ROLLS, RUNS, await_roll, node_roll

# Each has two pods a node, under `maxUnavailable: 1`.
APPS = [f"rolled-{number}" for number in range(PODS_A_NODE // 2)]


def roll(rig):
    def ours():
        rebooted = set()
        with rig.operator(), observe.Observer(rig.api, NODES, "spec.unschedulable=true") as seen:
            _await_rest(rig)
            began = time.monotonic()
            # The floor does not wait for the evicted pods either, beyond what their budgets ask.
            spec = {"until": "Rebooted", "revision": token_hex(4), "waitForWorkloads": "0s"}
            rig.cluster.create(node_roll("rolled", nodeSelector={"matchLabels": {"pool": "rolled"}}, **spec))

            def is_over(out):
                return rig.reboot_drained(out, rebooted) or (len(rebooted) == len(nodes) and not out)

            taken = seen.until(is_over) - began
            await_roll(rig.cluster, "Complete", name="rolled")
        rig.api.delete(ROLLS)
        rig.api.delete(RUNS)  # Or the next roll of that name would be done already.
        return taken

    def floor():
        _await_rest(rig)
        began = time.monotonic()
        asyncio.run(asyncio.wait_for(_floor(rig.kubeconfig, nodes), observe.PATIENCE))
        return time.monotonic() - began

    def kubectl():
        _await_rest(rig)
        return sum(rig.time_kubectl(verb, node) for node in nodes for verb in ("drain", "uncordon"))

    title = f"Rolling {rig.size.rolled_nodes} nodes of {PODS_A_NODE} pods under budgets"
    with _pool(rig) as nodes:
        floor()  # The first roll starts from another spread of pods than any later one.
        taken, least = repeat(rig.size.repeats, lambda: (ours(), floor()), "ours, floor")
        yield Figure("roll-floor", title, "s", taken, 1.2, "floor", least)
        if rig.nodes == rig.size.fleets[0]:  # It takes minutes.
            yield Figure("roll-kubectl", title, "s", taken, None, "kubectl drain and uncordon", [kubectl()])


async def _floor(kubeconfig, nodes):
    """For each node: cordon, evict as each budget opens, see the pods gone, reboot, uncordon."""
    is_open = defaultdict(asyncio.Event)

    async def follow_budgets():
        async for budget in watch(session, BUDGETS, "0"):
            opened = is_open[budget["metadata"]["name"]]
            opened.set() if budget["status"]["disruptionsAllowed"] else opened.clear()

    async def evict(app, names):
        while names:
            await is_open[app].wait()
            is_open[app].clear()
            body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": names[-1]}}
            if (await call(session, "POST", f"{PODS}/{names[-1]}/eviction", json=body)).ok:
                names.pop()

    async def patch(path, body):
        (await call(session, "PATCH", f"{NODES}/{path}", json=body, headers=PATCH)).raise_for_status()

    async with connect(kubeconfig) as session, asyncio.TaskGroup() as tasks:
        following = tasks.create_task(follow_budgets())
        for node in nodes:
            await patch(node, {"spec": {"unschedulable": True}})
            on_it = {"fieldSelector": f"spec.nodeName={node}"}
            async with session.get(PODS, params=on_it | {"resourceVersion": "0"}) as response:
                listing = await response.json()
            by_app, left = defaultdict(list), len(listing["items"])
            for pod in listing["items"]:
                by_app[pod["metadata"]["labels"]["app"]].append(pod["metadata"]["name"])
            async with session.get(
                PODS, params=on_it | {"watch": "1", "resourceVersion": listing["metadata"]["resourceVersion"]}
            ) as events:
                await asyncio.gather(*(evict(*each) for each in by_app.items()))
                while left:
                    left -= (await events.content.readline()).startswith(b'{"type":"DELETED"')
            await patch(f"{node}/status", {"status": {"nodeInfo": {"bootID": token_hex()}}})
            await patch(node, {"spec": {"unschedulable": None}})
        following.cancel()


def _await_rest(rig):
    def is_at_rest():
        time.sleep(0.5)
        counts = [each["status"] for each in rig.api.get(BUDGETS)["items"]]
        return all(each["currentHealthy"] == 2 * rig.size.rolled_nodes for each in counts)

    wait_for(is_at_rest, "every replica to be ready", observe.PATIENCE)


@contextmanager
def _pool(rig):
    nodes = [f"rolled-{number:02}" for number in range(rig.size.rolled_nodes)]
    with ExitStack() as cleanup:
        for node in nodes:
            cleanup.callback(rig.remove_node, node)
            rig.cluster.create(specimens.node(node, pool="rolled"))
        cleanup.callback(rig.api.delete, BUDGETS)
        for kind in ("replicasets", "deployments"):
            cleanup.callback(rig.api.delete, f"/apis/apps/v1/namespaces/default/{kind}")
        for app in APPS:
            details = {"annotations": {START_SECONDS: "0.5"}, "nodeSelector": {"pool": "rolled"}}
            rig.cluster.create(builders.deployment(app, 2 * len(nodes), **details))
            rig.cluster.create(builders.budget(app, {"app": app}, maxUnavailable=1))
        yield nodes
