"""Pods, nodes and storage as placement sees them."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Struct

from draino_py.core.objects.pod import Pod
from draino_py.core.placement.needs import Needs, NodeTerm
from draino_py.core.values.keys import POD_UID_LABEL
from draino_py.core.values.selectors import Requirement


class PodInfo(Struct, frozen=True, gc=False):
    pod: Pod
    node: str = ""  # Empty while it is unbound.
    needs: Needs = Needs()
    # The scheduler's reason, if it has found no node.
    unschedulable: str = ""

    @property
    def is_shared(self) -> bool:
        """Whether it stands for all the replicas of a workload, with no name, UID or node."""
        return not self.pod.uid

    @property
    def cpu(self) -> int:
        return self.needs.requests.get("cpu", 0)

    @property
    def stands_for(self) -> str:
        """The UID of the pod that it makes room for, if it is a placeholder of ours."""
        return self.pod.labels.get(POD_UID_LABEL, "") if self.pod.priority < 0 else ""


@dataclass(frozen=True, slots=True)
class Namespace:
    name: str
    labels: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Claim:
    namespace: str
    name: str
    volume: str = ""  # Empty until it is bound.
    deleting: bool = False
    for_one_pod: bool = False


@dataclass(frozen=True, slots=True)
class Volume:
    name: str
    node_terms: tuple[NodeTerm, ...] = ()
    # From its zone and region labels, which are older than node affinity.
    zones: tuple[Requirement, ...] = ()
    driver: str = ""


@dataclass(frozen=True, slots=True)
class AttachLimits:
    node: str
    by_driver: Mapping[str, int]
