"""What a handler may say about one node, and what the planner makes of all of them."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from enum import Flag, auto

from draino_py.core.drain.asks import Ask
from draino_py.core.drain.delays import Hold
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.stages import Stage
from draino_py.core.lifecycle.waits import Wait
from draino_py.core.lifecycle.writes import Action, Write
from draino_py.core.objects.attempts import RepairAttempt
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Record
from draino_py.core.objects.turn import Workload
from draino_py.core.placement.capacity_query import Capacity, CapacityQuery


class Task(Flag):
    """What goes on for a node for as long as its handler asks."""

    NONE = 0
    EVICT = auto()
    # Make the Job, or the remediation, of the attempt on its record.
    CREATE = auto()
    # Delete that Job, if the API server says that no pod of it has started.
    WITHDRAW = auto()
    # Watch its pods and volumes until it is really empty.
    AWAIT_EMPTY = auto()
    FIND_ROOM = auto()
    # Keep its placeholders; and with FIND_ROOM, make those that are missing.
    KEEP_ROOM = auto()
    # It has a place under the limits, and its cordon is written as soon as there is room for the request.
    CLAIM_SLOT = auto()
    # Find out what its pods ask for.
    LOOK = auto()
    # Watch its static pods and DaemonSets.
    AWAIT_SYSTEM_PODS = auto()
    # Count the ready replicas of the workloads that its drain will evict.
    COUNT_REPLICAS = auto()
    # Watch the workloads that its drain evicted.
    AWAIT_WORKLOADS = auto()


@dataclass(frozen=True, slots=True)
class Decision:
    write: Write | None = None
    wait: Wait | None = None
    tasks: Task = Task.NONE
    # The start that it takes in its policy's queue, and the start that is shown.
    starts_at: datetime | None = None
    expected_start: datetime | None = None
    wake_at: datetime | None = None
    # Ahead of a booking: the pods that want notice, each with the time that it is told.
    notices: tuple[tuple[Ask, datetime], ...] = ()


def writes(case: Case, action: Action, record: Record | None, why: str = "") -> Decision:
    return Decision(Write(action, case.node, record, why))


@dataclass(frozen=True, slots=True)
class NodeStatus:
    node: Node
    state: Stage
    wait: Wait | None = None
    waiting_since: datetime | None = None
    expected_start: datetime | None = None


@dataclass(frozen=True, slots=True)
class PoolCounts:
    selected: int
    unhealthy: int
    out_of_service: int
    states: Counter[Stage]
    # Why one of its steps or checks cannot start.
    obstacle: str


@dataclass(slots=True)
class Plan:
    # Most pressing first, and at most one for a node.
    writes: list[Write] = field(default_factory=list)
    # By name, for each node that was looked at.
    cases: dict[str, Case] = field(default_factory=dict)
    tasks: dict[str, Task] = field(default_factory=dict)
    statuses: list[NodeStatus] = field(default_factory=list)
    healthy: int = 0
    # Whether a queued drain will need to know where its pods would land, and which do now.
    may_need_capacity: bool = False
    capacity_query: CapacityQuery | None = None
    # By UID, the nodes that may have placeholders. With no answer here, none is made.
    reserving: dict[str, Capacity | None] = field(default_factory=dict)
    may_have_placeholders: bool = False
    # The members of the quorum whose static pods must be watched.
    watched_members: list[Node] = field(default_factory=list)
    # The canaries whose system pods must be watched after their soak.
    watched_canaries: list[Case] = field(default_factory=list)
    # The Jobs that outlive their node, each with its name.
    jobs_of_the_deleted: list[tuple[Node, str, RepairAttempt]] = field(default_factory=list)
    # False while a run that cannot be read may have more of them.
    knows_every_run: bool = False
    # For turns whose node has been deleted: the workloads that must be watched, by a key for `unready`.
    workloads_of_the_deleted: dict[str, tuple[Workload, ...]] = field(default_factory=dict)
    # By node, the pods that it waits for.
    holds: dict[str, Hold] = field(default_factory=dict)
    # By node, the pods that have notice, each with the time that it is told.
    notices: dict[str, tuple[tuple[Ask, datetime], ...]] = field(default_factory=dict)
    # By the name of each DrainPolicy.
    pools: dict[str, PoolCounts] = field(default_factory=dict)
    open_breakers: frozenset[str] = frozenset()
    wake_at: datetime | None = None

    def add_pools(self, rehearsed: "Plan") -> None:
        """A policy that has become a dry run may still have nodes that are really out."""
        for name, more in rehearsed.pools.items():
            own = self.pools.get(name) or PoolCounts(0, 0, 0, Counter(), "")
            counts = own.unhealthy + more.unhealthy, own.out_of_service + more.out_of_service
            self.pools[name] = PoolCounts(more.selected, *counts, own.states + more.states, own.obstacle)

    def returning(self) -> frozenset[str]:
        return frozenset(
            name for name, case in self.cases.items() if any(each.returns for each in case.causes)
        )

    def awaiting_system_pods(self) -> list[Case]:
        return [*self.watched_canaries, *(case for case, _ in self.wanting(Task.AWAIT_SYSTEM_PODS))]

    def wanting(self, task: Task) -> list[tuple[Case, Record]]:
        cases = (self.cases[name] for name, tasks in self.tasks.items() if task in tasks)
        return [(case, case.record) for case in cases if case.record]
