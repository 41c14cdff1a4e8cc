"""The replicas on one node, packed. Most pods matter only as load, and there may be 150,000."""

from msgspec import Struct
from msgspec.structs import replace

from draino_py.core.placement.info import PodInfo


class Replicas(Struct, frozen=True, gc=False):
    """It never changes, so a snapshot need not copy it."""

    # Each is shared by its workload's replicas, and so has no name, UID or node.
    shared: tuple[PodInfo, ...] = ()
    # A line for each: its UID, a space and its name. An object for each would take three times the memory.
    lines: str = "\n"

    def named(self, node: str) -> list[PodInfo]:
        pairs = zip(self.shared, map(str.split, self.identities()), strict=True)
        return [
            PodInfo(replace(each.pod, name=name, uid=uid), node, each.needs) for each, (uid, name) in pairs
        ]

    def identities(self) -> list[str]:
        return self.lines.split("\n")[1:-1]

    def get(self, identity: str) -> PodInfo | None:
        at = self.lines.find(f"\n{identity}\n")
        return None if at < 0 else self.shared[self.lines.count("\n", 0, at)]

    def plus(self, identity: str, shared: PodInfo) -> "Replicas":
        rest = self.minus(identity)
        return Replicas((*rest.shared, shared), f"{rest.lines}{identity}\n")

    def minus(self, identity: str) -> "Replicas":
        before, found, after = self.lines.partition(f"\n{identity}\n")
        if not found:
            return self
        place = before.count("\n")
        return Replicas(self.shared[:place] + self.shared[place + 1 :], f"{before}\n{after}")
