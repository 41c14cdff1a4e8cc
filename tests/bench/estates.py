"""Estates drawn from a seed, whose downloads, reboots and pod starts take time."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from random import Random

from draino_py.sandbox import builders
from draino_py.sandbox.kubelet import START_SECONDS, STOP_SECONDS
from tests.bench.programs.floor import BUDGETS
from tests.bench.rig import NODES, PODS

WEB_STARTS, STORE_STARTS = 3, 12
# Were it 0, the disruption controller could miss that a pod was replaced, and close its budget for 2 minutes.
STORE_STOPS = 2
WEB_PODS_A_NODE = 4


@dataclass(frozen=True)
class Estate:
    # By node: its pool, and the seconds that its download and its reboot take.
    pools: dict[str, str]
    seconds: dict[str, float]
    # By name: each workload's replicas, and those that have a budget of one. A store's name is its pool's.
    replicas: dict[str, int]
    budgeted: frozenset[str]
    slots: int
    # By node, how much of its seconds is the download.
    downloads: dict[str, float]

    def downloaded_ahead(self):
        return replace(
            self, seconds={node: each - self.downloads[node] for node, each in self.seconds.items()}
        )

    @property
    def floor(self):
        """Every slot is always busy, no request takes time, and no drain waits for a budget."""
        turns = {
            node: seconds + (STORE_STOPS + STORE_STARTS) * (self.pools[node] != "web")
            for node, seconds in self.seconds.items()
        }
        stores = set(self.pools.values()) - {"web"}
        chains = (sum(each for node, each in turns.items() if self.pools[node] == pool) for pool in stores)
        return max(sum(turns.values()) / self.slots, *chains)


def draw(seed, nodes):
    """One node in eight is the first of a store of three. A group's nodes have neighbouring names."""
    dice, stores = Random(seed), [f"store-{number}" for number in range(nodes // 8)]
    web_nodes = nodes - 3 * len(stores)
    groups = [(each, 3) for each in stores] + [
        ("web", min(5, web_nodes - at)) for at in range(0, web_nodes, 5)
    ]
    dice.shuffle(groups)
    pools = {f"group-{at:03}-{each}": pool for at, (pool, size) in enumerate(groups) for each in range(size)}
    web = {f"web-{number}": dice.randint(2, 4) for number in range(web_nodes * WEB_PODS_A_NODE // 3)}
    times = {node: (dice.uniform(1, 3), dice.uniform(6, 10)) for node in pools}
    return Estate(
        pools,
        {node: sum(each) for node, each in times.items()},
        web | dict.fromkeys(stores, 3),
        frozenset([*stores, *(each for each in web if dice.random() < 0.5)]),
        max(nodes // 6, 1),
        {node: download for node, (download, _) in times.items()},
    )


def _workload(name, replicas):
    if name.startswith("web"):
        return builders.deployment(
            name, replicas, None, {START_SECONDS: str(WEB_STARTS)}, nodeSelector={"estate": "web"}
        )
    # As with local disks, a replica can only wait for its node.
    apart = {"labelSelector": {"matchLabels": {"app": name}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    body = builders.statefulset(
        name,
        replicas,
        None,
        {START_SECONDS: str(STORE_STARTS), STOP_SECONDS: str(STORE_STOPS)},
        nodeSelector={"estate": name},
        affinity=affinity,
    )
    body["spec"]["podManagementPolicy"] = "Parallel"
    return body


@contextmanager
def built(rig, estate):
    with ExitStack() as cleanup, ThreadPoolExecutor(4) as workers:
        cleanup.callback(rig.api.delete, NODES, labelSelector="estate")
        cleanup.callback(rig.api.delete, PODS, gracePeriodSeconds=0)
        cleanup.callback(rig.api.delete, BUDGETS)
        for kind in ("replicasets", "deployments", "statefulsets"):
            cleanup.callback(rig.api.delete, f"/apis/apps/v1/namespaces/default/{kind}")
        for bodies in (
            [builders.node(node, {"estate": pool}) for node, pool in estate.pools.items()],
            [_workload(*each) for each in estate.replicas.items()],
            [builders.budget(each, {"app": each}, maxUnavailable=1) for each in estate.budgeted],
        ):
            list(workers.map(rig.cluster.create, bodies))
        yield
