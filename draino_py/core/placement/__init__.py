"""Where pods would land if they were evicted, judged as kube-scheduler's filters judge it."""

from draino_py.core.placement.info import NodeInfo, PodInfo, Taint
from draino_py.core.placement.simulator import Fit, Placement, Simulator
from draino_py.core.placement.snapshot import Snapshot

__all__ = ["Fit", "NodeInfo", "Placement", "PodInfo", "Simulator", "Snapshot", "Taint"]
