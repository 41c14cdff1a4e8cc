"""Where pods would land if they were evicted, judged as kube-scheduler's filters judge it."""

from draino_py.core.placement.info import PodInfo
from draino_py.core.placement.simulator import Fit, Placement, Simulator
from draino_py.core.placement.snapshot import Snapshot

__all__ = ["Fit", "Placement", "PodInfo", "Simulator", "Snapshot"]
