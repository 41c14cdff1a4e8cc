import asyncio

from draino_py.cluster.client.api import Api
from draino_py.cluster.client.credentials import load_credentials
from draino_py.cluster.inventory import Inventory
from draino_py.core.drain.pod_rules import SAFE_TO_EVICT_ANNOTATION
from draino_py.sandbox import builders
from tests.story import add_pod, pod_path


def test_the_inventory_follows_the_cluster_and_leaves_old_snapshots_alone(cluster):
    node = cluster.add_node("only", cpu="1")
    kept = {"kept": "1", SAFE_TO_EVICT_ANNOTATION: "false"}
    add_pod(cluster, "job", node, annotations=kept | {"dropped": "1"})
    huge = [{"name": "main", "image": "simulated", "resources": {"requests": {"cpu": "2"}}}]

    async def story():
        async with Api(load_credentials(str(cluster.plane.kubeconfig), None, environ={})) as api:
            inventory, changed = Inventory(api, ["kept"]), asyncio.Event()
            inventory.listeners.add(changed.set)

            async def until(check):
                while not check():
                    await changed.wait()
                    changed.clear()

            async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(inventory.run())
                await until(lambda: inventory.synced)
                before = inventory.snapshot()
                cluster.api.patch(pod_path(cluster, "job") + "/status", {"status": {"phase": "Succeeded"}})
                await until(lambda: not inventory.snapshot().pods_on_node(node))
                cluster.create(builders.pod("huge", containers=huge))
                await until(lambda: any(each.unschedulable for each in inventory.snapshot().pending))
                watching.cancel()
                return before, inventory.snapshot()

    before, after = asyncio.run(story())
    assert [each.pod.annotations for each in before.pods_on_node(node)] == [kept]
    assert before.nodes[node].allocatable["cpu"] == 1000
    assert [(each.pod.name, each.cpu) for each in after.pending] == [("huge", 2000)]
