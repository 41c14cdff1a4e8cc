"""Which node kube-scheduler would choose among those that fit, by its default plugins and weights.

A pod's own preferences, and images that a node already has, are not modelled.
"""

from collections import Counter
from collections.abc import Sequence
from random import Random

from draino_py.core.placement.info import PodInfo
from draino_py.core.placement.node_filters import tolerates
from draino_py.core.placement.node_load import NodeLoad
from draino_py.core.placement.occupancy import Occupancy

SCORED = ("cpu", "memory")
TAINT_WEIGHT, AFFINITY_WEIGHT = 3, 2
# The scheduler's scores are whole points of 100, and it breaks ties at random.
ONE_POINT = 0.01


def best_node(info: PodInfo, names: Sequence[str], cluster: Occupancy, dice: Random) -> str:
    loads = [cluster.loads[name] for name in names]
    taints, pulls = [soft_taints(info, load) for load in loads], _pulls(info, names, cluster)
    most_taints, least_pull, most_pull = max(taints) or 1, min(pulls), max(pulls)
    scores = [
        _least_allocated(info, load)
        + _balanced_allocation(info, load)
        - TAINT_WEIGHT * taint / most_taints
        + AFFINITY_WEIGHT * (pull - least_pull) / (most_pull - least_pull or 1)
        + dice.uniform(0, ONE_POINT)
        for load, taint, pull in zip(loads, taints, pulls, strict=True)
    ]
    return names[scores.index(max(scores))]


def _share(amount: int, load: NodeLoad, resource: str) -> float:
    return min(amount / (load.node.allocatable.get(resource) or 1), 1)


def _least_allocated(info: PodInfo, load: NodeLoad) -> float:
    requests = [each.needs.scored_requests for each in (*load.pods, info)]
    return 1 - sum(_share(sum([each.get(name, 0) for each in requests]), load, name) for name in SCORED) / 2


def _balanced_allocation(info: PodInfo, load: NodeLoad) -> float:
    requests = info.needs.requests
    if not any(map(requests.get, SCORED)):
        return 0
    cpu, memory = (_share(load.used.get(name, 0) + requests.get(name, 0), load, name) for name in SCORED)
    return 1 - abs(cpu - memory) / 2


def soft_taints(info: PodInfo, load: NodeLoad) -> int:
    return sum(
        each.effect == "PreferNoSchedule" and not tolerates(info.needs, each) for each in load.node.taints
    )


def _pulls(info: PodInfo, names: Sequence[str], cluster: Occupancy) -> list[int]:
    """The required affinity of other pods draws this one to their domains."""
    pulls = [0] * len(names)
    for key, by_node in cluster.selecting(info.pod, "affinity").items():
        domains, by_domain = cluster.snapshot.domains(key), Counter[str | None]()
        for node in by_node.keys() & domains.keys():
            by_domain[domains[node]] += by_node[node]
        pulls = [pull + by_domain[domains.get(name)] for pull, name in zip(pulls, names, strict=True)]
    return pulls
