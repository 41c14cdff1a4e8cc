"""The least program that does a step: one watch, one request, no checks.

Its words are the condition, and then `cordon`, `drain` or `budget`.
"""

import asyncio

from tests.bench.programs.client import PATCH, call, connect, options, serve_readiness, watch

IN_FLIGHT = 16
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"


async def main(flags):
    condition, step = flags.words
    slots, taken = asyncio.Semaphore(IN_FLIGHT), set()

    async def read(path, **query):
        async with session.get(path, params=query) as response:
            return await response.json()

    async def evict(pod):
        path = f"/api/v1/namespaces/default/pods/{pod['name']}/eviction"
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["name"]}}
        async with slots:
            return (await call(session, "POST", path, json=body)).ok

    async def act(node):
        async with slots:
            body = {"spec": {"unschedulable": True}}
            await call(session, "PATCH", f"/api/v1/nodes/{node}", json=body, headers=PATCH)
        if step == "cordon":
            return
        listing = await read("/api/v1/pods", fieldSelector=f"spec.nodeName={node}")
        pods = [pod["metadata"] for pod in listing["items"]]
        if step == "drain":
            await asyncio.gather(*map(evict, pods))
            return
        async for budget in watch(session, BUDGETS, "0"):
            ours = budget["metadata"]["name"] == pods[-1]["labels"]["app"]
            if ours and budget["status"]["disruptionsAllowed"] and await evict(pods[-1]):
                pods.pop()
                if not pods:
                    return

    async with connect(flags.kubeconfig) as session, asyncio.TaskGroup() as tasks:
        # Two at once, so that the watch leaves an open connection for the first request.
        page, _ = await asyncio.gather(*(read("/api/v1/nodes", limit=1) for _ in range(2)))
        await serve_readiness(flags.listen, lambda: True)
        async for node in watch(session, "/api/v1/nodes", page["metadata"]["resourceVersion"]):
            name = node["metadata"]["name"]
            if not any((c["type"], c["status"]) == (condition, "True") for c in node["status"]["conditions"]):
                taken.discard(name)
            elif name not in taken:
                taken.add(name)
                tasks.create_task(act(name))


if __name__ == "__main__":
    asyncio.run(main(options()))
