"""Where pods would land if they were evicted, judged as kube-scheduler's filters judge it."""

from draino_py.core.placement.simulator import Fit, Placement, Simulator
from draino_py.core.placement.snapshot import Snapshot
from draino_py.core.placement.things import Host, Taint, Tenant

__all__ = ["Fit", "Host", "Placement", "Simulator", "Snapshot", "Taint", "Tenant"]
