"""When a Deployment's only replica may be moved by a rollout, which asks no disruption budget.

A rollout asks no budget, so it is allowed only where it cannot take the old pod down first.
"""

import math
from dataclasses import dataclass

from draino_py.core.objects.pod import Pod


@dataclass(frozen=True, slots=True)
class Deployment:
    namespace: str
    name: str
    version: str = ""
    replicas: int = 1
    paused: bool = False
    strategy: str = "RollingUpdate"
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"
    rolling_out: bool = False
    restarted_at: str = ""
    # Its claims that only one node, or one pod, can mount at a time.
    exclusive_claims: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def surge_obstacle(deployment: Deployment, pod: Pod) -> str | None:
    """None only if a rollout would keep a ready pod throughout."""
    if deployment.replicas != 1:
        return f"it has {deployment.replicas} replicas"
    if deployment.strategy != "RollingUpdate":
        return f"its strategy is {deployment.strategy}"
    if deployment.paused:
        return "it is paused"
    if math.floor(_of_one_replica(deployment.max_unavailable)) != 0:
        return f"its maxUnavailable is {deployment.max_unavailable}"
    if math.ceil(_of_one_replica(deployment.max_surge)) < 1:
        return f"its maxSurge is {deployment.max_surge}"
    if deployment.exclusive_claims:
        return f"its volume {deployment.exclusive_claims[0]} is ReadWriteOnce"
    if deployment.rolling_out:
        return "a rollout is under way"
    if pod.tolerates_cordon:
        return "its pods tolerate the cordon"
    return None


def _of_one_replica(amount: int | str) -> float:
    return amount if isinstance(amount, int) else int(amount.removesuffix("%")) / 100
