"""How large a run is."""

from dataclasses import dataclass

PODS_A_NODE = 30
POOLS = 50


@dataclass(frozen=True)
class Size:
    repeats: int
    # For the races against the floor, whose single runs vary by a third on a small machine.
    noisy_repeats: int
    # The fleet during the drains, and then at the two sizes that are compared.
    first_nodes: int
    fleets: tuple[int, int]
    drained_pods: int
    replicas: int
    latency_samples: int
    idle_seconds: float
    # How long an idle operator is watched for requests.
    silent_seconds: float
    # How many nodes are drained at once, or have a huge annotation, and how many are rolled under budgets.
    heavy_nodes: int
    rolled_nodes: int
    estates: tuple[int, int]


SIZES = {
    "full": Size(
        5,
        7,
        50,
        (500, 5000),
        drained_pods=110,
        replicas=20,
        latency_samples=50,
        idle_seconds=6,
        silent_seconds=59,
        heavy_nodes=200,
        rolled_nodes=20,
        estates=(30, 300),
    ),
    "quick": Size(
        1,
        1,
        20,
        (100, 200),
        drained_pods=20,
        replicas=3,
        latency_samples=10,
        idle_seconds=2,
        silent_seconds=2,
        heavy_nodes=20,
        rolled_nodes=3,
        estates=(12, 24),
    ),
}
