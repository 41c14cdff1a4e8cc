"""A roll over an estate, against the floor and a script that does what kured does, without its polling."""

import asyncio
import json
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from secrets import token_hex

from tests.bench import estates
from tests.bench.figures import Figure
from tests.bench.programs.client import PATCH, call, connect
from tests.bench.programs.floor import BUDGETS
from tests.bench.rig import NODES, PODS, say
from tests.story import ROLLS, RUNS, add_cron_job, is_ready, node_roll, record_of

# Tune on the seeds below this one.
FIRST_SEED = 100
LONGEST_SECONDS = 600


@dataclass(frozen=True)
class Measured:
    seconds: float
    cordoned: float
    evictions: float
    outage: float
    # How far off the expected end was once a fifth was done, in percent of the roll's time.
    error: float


class Scene:
    """Follows the estate's nodes, pods and budgets, and plays its machines."""

    def __init__(self, session, estate):
        self.session, self.estate, self.changed = session, estate, defaultdict(asyncio.Event)
        self.ready, self.on_node, self.open_budgets = defaultdict(set), defaultdict(dict), set()
        self.rebooted, self.evicted, self.expected_end = set(), set(), None
        # By node or by workload: since when it is cordoned or has no ready replica, and for how long it was.
        self.since, self.seconds = {}, Counter()
        self.budget_changes = Counter()
        self.on_drained = lambda node: None

    async def follow(self, path, see):
        query = {"watch": "1", "resourceVersion": "0"}
        while True:  # The server drops a watcher that falls behind.
            async with self.session.get(path, params=query) as response:
                async for line in response.content:
                    event = json.loads(line)
                    query["resourceVersion"] = event["object"]["metadata"]["resourceVersion"]
                    for key in (see(event["object"], event["type"] == "DELETED"), None):
                        self.changed[key].set()

    async def until(self, is_so, key=None):
        while not is_so():
            self.changed[key].clear()
            await self.changed[key].wait()

    def _time(self, key, is_on):
        if is_on:
            self.since.setdefault(key, time.time())
        elif key in self.since:
            self.seconds[key] += time.time() - self.since.pop(key)

    def see_node(self, node, _):
        self._time(name := node["metadata"]["name"], node["spec"].get("unschedulable"))
        if record_of(node).get("phase") == "drained":
            self.on_drained(name)

    def see_pod(self, pod, is_deleted):
        metadata, node = pod["metadata"], pod["spec"].get("nodeName")
        app, uid, is_going = metadata["labels"]["app"], metadata["uid"], "deletionTimestamp" in metadata
        self.evicted |= {uid} if is_going else set()
        (self.ready[app].add if is_ready(pod) and not is_going else self.ready[app].discard)(uid)
        self.on_node[node].pop(uid, None) if is_deleted else self.on_node[node].update({uid: metadata})
        self._time(app, not self.ready[app])
        return node

    def see_budget(self, budget, _):
        name = budget["metadata"]["name"]
        (self.open_budgets.add if budget["status"]["disruptionsAllowed"] else self.open_budgets.discard)(name)
        self.budget_changes[name] += 1
        return name

    def see_roll(self, roll, _):
        status = roll["status"]
        if not self.expected_end and 5 * status.get("done", 0) >= len(self.estate.pools):
            self.expected_end = datetime.fromisoformat(status["expectedEnd"]).timestamp()

    def is_at_rest(self):
        return not self.since and all(len(self.ready[app]) == n for app, n in self.estate.replicas.items())

    async def patch(self, path, body):
        (await call(self.session, "PATCH", f"{NODES}/{path}", json=body, headers=PATCH)).raise_for_status()

    async def reboot(self, node):
        await asyncio.sleep(self.estate.seconds[node])
        await self.patch(f"{node}/status", {"status": {"nodeInfo": {"bootID": token_hex()}}})
        self.rebooted.add(node)


async def _ours(scene, tasks, **fields):
    rebooting = {}
    scene.on_drained = lambda node: (
        node in rebooting or rebooting.update({node: tasks.create_task(scene.reboot(node))})
    )
    selector = {"matchExpressions": [{"key": "estate", "operator": "Exists"}]}
    roll = node_roll(
        "estate", nodeSelector=selector, maxUnavailable=scene.estate.slots, revision=token_hex(4), **fields
    )
    (await call(scene.session, "POST", ROLLS, json=roll)).raise_for_status()


async def _script(scene, tasks):
    """Takes the next node by name when a slot is free, and evicts each pod as soon as its budget allows."""
    waiting = iter(sorted(scene.estate.pools))

    one_at_a_time = defaultdict(asyncio.Lock)

    def has_opened(app, seen):
        return app in scene.open_budgets and scene.budget_changes[app] > seen

    async def evict(metadata):
        app = metadata["labels"]["app"]
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": metadata["name"]}}
        while True:
            async with one_at_a_time[app]:  # The API server sleeps on concurrent requests under one budget.
                seen = scene.budget_changes[app]
                answer = await call(scene.session, "POST", f"{PODS}/{metadata['name']}/eviction", json=body)
            if answer.status in (201, 404):
                return
            await scene.until(partial(has_opened, app, seen), app)

    async def take(node):
        await scene.patch(node, {"spec": {"unschedulable": True}})
        while pods := dict(scene.on_node[node]):
            await asyncio.gather(*map(evict, pods.values()))
            await scene.until(lambda: pods.keys().isdisjoint(scene.on_node[node]), node)
        await scene.reboot(node)
        await scene.patch(node, {"spec": {"unschedulable": None}})

    async def slot():
        for node in waiting:
            await take(node)

    await asyncio.gather(*(slot() for _ in range(scene.estate.slots)))


async def _measure(kubeconfig, estate, start):
    """Until every node is back and every replica is ready."""
    async with (
        connect(kubeconfig) as session,
        asyncio.TaskGroup() as tasks,
        asyncio.timeout(LONGEST_SECONDS),
    ):
        scene = Scene(session, estate)
        seen = {
            f"{NODES}?labelSelector=estate": scene.see_node,
            PODS: scene.see_pod,
            BUDGETS: scene.see_budget,
            ROLLS: scene.see_roll,
        }
        watches = [tasks.create_task(scene.follow(*each)) for each in seen.items()]
        await scene.until(lambda: scene.is_at_rest() and scene.open_budgets == estate.budgeted)
        scene.seconds.clear()
        began = time.time()
        await start(scene, tasks)
        await scene.until(lambda: len(scene.rebooted) == len(estate.pools) and scene.is_at_rest())
        ended = time.time()
        for each in watches:
            each.cancel()
    return Measured(
        ended - began,
        sum(scene.seconds[each] for each in estate.pools) / len(estate.pools),
        len(scene.evicted) / sum(estate.replicas.values()),
        sum(scene.seconds[each] for each in estate.replicas),
        100 * abs((scene.expected_end or ended) - ended) / (ended - began),
    )


def _compare(rig, nodes):
    ours, theirs, floors = [], [], []
    for estate in (estates.draw(FIRST_SEED + each, nodes) for each in range(rig.size.repeats)):
        with estates.built(rig, estate), rig.operator(env={}):
            ours.append(asyncio.run(_measure(rig.plane.kubeconfig, estate, _ours)))
        rig.api.delete(ROLLS)
        rig.api.delete(RUNS)
        with estates.built(rig, estate):
            theirs.append(asyncio.run(_measure(rig.plane.kubeconfig, estate, _script)))
        floors.append(estate.floor)
        say(f"  floor {floors[-1]:.1f}, ours {ours[-1]}, the script's {theirs[-1]}")

    def figure(key, title, unit, target=None, baseline="the script", field=None):
        values, others = ([getattr(each, field or key) for each in runs] for runs in (ours, theirs))
        others = floors if baseline == "floor" else others if baseline else []
        title = f"An estate of {nodes} nodes: {title}"
        return Figure(f"estate-{nodes}-{key}", title, unit, values, target, baseline, others, nodes=nodes)

    yield figure("floor", "the roll", "s", 1.15, "floor", "seconds")
    yield figure("script", "the roll", "s", field="seconds")
    yield figure("cordoned", "a node's time cordoned", "s")
    yield figure("evictions", "evictions of each pod", "")
    yield figure("outage", "time with no ready replica", "s", 0, "")
    yield figure("error", "error of the expected end", "%", 20, "")
    title = f"An estate of {nodes} nodes: the script's time with no ready replica"
    yield Figure(f"estate-{nodes}-their-outage", title, "s", [each.outage for each in theirs], nodes=nodes)


def estate(rig):
    return _compare(rig, rig.size.estates[0])


def prepared_estate(rig):
    """The same estates, with each download in a `prepare` Job that takes as long as the longest."""
    nodes, ours, floors = rig.size.estates[0], [], []
    rig.install("repair")
    for estate in (
        estates.draw(FIRST_SEED + each, nodes).downloaded_ahead() for each in range(rig.size.repeats)
    ):
        add_cron_job(rig.cluster, "download", seconds=str(max(estate.downloads.values())))
        with estates.built(rig, estate), rig.kubelet("draino-repair"), rig.operator(env={}):
            start = partial(_ours, prepare={"cronJob": "download"})
            ours.append(asyncio.run(_measure(rig.plane.kubeconfig, estate, start)).seconds)
        rig.api.delete(ROLLS)
        rig.api.delete(RUNS)
        floors.append(estate.floor)
        say(f"  floor {floors[-1]:.1f}, ours {ours[-1]:.1f}")
    title = f"An estate of {nodes} nodes: the roll, with its downloads in prepare"
    yield Figure("estate-prepared", title, "s", ours, 1.15, "floor", floors, nodes=nodes)


def large_estate(rig):
    return _compare(rig, rig.size.estates[1])
