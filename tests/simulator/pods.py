"""The tenants of the simulated cluster: one pod on each node, what it asks for, and its budget."""

from dataclasses import dataclass, replace

from draino_py.core.drain.asks import look_at
from draino_py.core.drain.loads import Load
from draino_py.core.drain.pod_rules import SAFE_TO_EVICT_ANNOTATION
from draino_py.core.objects.pod import Budget, Controller
from draino_py.core.objects.system_pods import SystemPod, SystemPodsNow
from draino_py.core.values.keys import HOLD_ANNOTATION, NOTICE_ANNOTATION
from tests.core.builders import pod

JOB = Controller("batch", "Job", "ns", "job", "job")


@dataclass(frozen=True)
class Ask:
    annotations: dict
    # A Job's pod finishes by itself, and a Deployment's never does.
    is_a_job: bool = False

    @property
    def notice(self):
        return self.annotations.get(NOTICE_ANNOTATION)


ASKS = (
    Ask({HOLD_ANNOTATION: "true"}),
    Ask({SAFE_TO_EVICT_ANNOTATION: "false"}),
    Ask({HOLD_ANNOTATION: "true"}, is_a_job=True),
    Ask({SAFE_TO_EVICT_ANNOTATION: "false"}, is_a_job=True),
    Ask({NOTICE_ANNOTATION: "40s"}),
    Ask({NOTICE_ANNOTATION: "16m"}),
)


class Pods:
    """Everything is by the name of the node."""

    def __init__(self, world):
        self.world = world
        # The annotations of each pod, and the nodes whose pod is a Job's.
        self.asks: dict[str, dict] = {}
        self.of_jobs: set[str] = set()
        self.first_asked_at = {}
        self.closed_budgets: set[str] = set()
        # The nodes that each have a replica of one store, under a budget of one.
        self.store: tuple[str, ...] = ()
        # The nodes whose evicted workloads are not ready, and those whose pods the leader has looked at.
        self.unready: set[str] = set()
        self.looked: set[str] = set()
        # Those whose system pods it watches.
        self.watched: set[str] = set()
        # The system pods that are not ready.
        self.starting: dict[str, tuple[SystemPod, ...]] = {}
        self.ready_since = {}

    def ask(self, name, ask):
        """None takes the ask back."""
        self.asks.pop(name, None)
        self.of_jobs.discard(name)
        if ask:
            self.asks[name] = ask.annotations
            self.of_jobs |= {name} if ask.is_a_job else set()
            self.first_asked_at.setdefault(name, self.world.now)
        self.world.reconcile()

    def ask_on(self, node):
        is_asking = self.asks.get(node.name) and node.uid in self.world.occupied
        return Ask(self.asks[node.name], node.name in self.of_jobs) if is_asking else None

    def holds(self, node):
        return bool((ask := self.ask_on(node)) and not ask.notice)

    def on(self, node):
        if node.uid not in self.world.occupied:
            return []
        ask = self.ask_on(node) or Ask({})
        return [pod(annotations=ask.annotations, **({"controller": JOB} if ask.is_a_job else {}))]

    def look(self, name):
        node, world = self.world.nodes.get(name), self.world
        if name not in self.looked or node is None:
            return None
        case = world.plan.cases.get(name)
        look = look_at(self.on(node), case.look_rules if case else world.config.policy.pods)
        return replace(look, system_pods=(*self.ready_system_pods(node), *self.starting.get(name, ())))

    def ready_system_pods(self, node):
        """Each member of the quorum runs etcd, which a revision that fails its checks also breaks."""
        is_ready = node.is_quorum_member and not (
            node.is_down or node.versions.kernel.endswith("fails-checks")
        )
        return (SystemPod("kube-system", "etcd", containers=node.boot_id),) if is_ready else ()

    def load(self, name):
        if not self.store:
            return Load()
        own = {f"ns/{name}": 1} if name in self.closed_budgets else {}
        return Load(
            1,
            own | ({"ns/store": 1} if name in self.store else {}),
            frozenset(["ns/store"] * (name in self.store)),
        )

    def short_of_the_store(self):
        """Its replicas cannot move, so each is down from its eviction until its node is back."""
        nodes = filter(None, map(self.world.nodes.get, self.store))
        return [each.name for each in nodes if each.uid not in self.world.occupied]

    def budgets(self):
        down, size = len(self.short_of_the_store()), len(self.store)
        store = Budget("ns", "store", "", None, int(not down), size, size - 1, size - down)
        return {"ns/store": store} | {f"ns/{name}": Budget("ns", name) for name in self.closed_budgets}

    def state(self):
        return {
            "look": self.look,
            "system_pods": {
                name: SystemPodsNow(
                    {str(each): each for each in self.ready_system_pods(node)},
                    unready=self.starting.get(name, ()),
                    ready_since=self.ready_since,
                )
                for name, node in self.world.nodes.items()
                if name in self.watched
            },
            "budgets": self.budgets(),
            "load": self.load,
            "unready": {name: ["ns/pod"] * (name in self.unready) for name in self.world.nodes}
            | {uid: ["ns/pod"] * (name in self.unready) for uid, name in self.world.deleted.items()},
            "control_plane_pods": lambda name: (
                {"etcd": bool(self.ready_system_pods(node))} if (node := self.world.nodes.get(name)) else {}
            ),
        }
