"""Where pods would land if they were evicted, judged as kube-scheduler's filters judge it.

It follows the default filters of kube-scheduler 1.34. Pods of negative priority count as free room.

It ignores `spec.nodeName` in a template, a template that has changed since its pod was made, and volumes
still attached for pods that have gone. It reads no DeviceClasses, so it sees a resource from DRA only once
a pod uses one.
"""

from draino_py.core.placement.info import PodInfo
from draino_py.core.placement.simulator import Fit, Placement, Simulator
from draino_py.core.placement.snapshot import Snapshot

__all__ = ["Fit", "Placement", "PodInfo", "Simulator", "Snapshot"]
