"""What goes wrong, and what people and machines do to the nodes meanwhile. Faults overlap."""

import signal
import time
from collections import Counter
from functools import partial
from random import Random

from draino_py.sandbox import builders
from draino_py.sandbox.proxy import Rule
from tests.chaos.audit_rules import needs_a_person
from tests.chaos.history import MEMBER
from tests.chaos.planned_work import ASKS, ROLLED
from tests.chaos.roll_rules import TYPO, WAVE
from tests.remediator import step
from tests.story import BROKEN, LEASES, POLICIES, ago, apply_policy, record_of

MOST_BROKEN = 12
# The last nodes are the control plane.
MEMBERS = 5
# The first nodes are rolled.
ROLLED_NODES, FIRST_WAVE = 15, 4
# Each of these has a pod that fits on no other node, so that its drain needs a placeholder.
CRAMPED_NODES, CRAMPED = slice(20, 23), {"example.com/cramped": "yes"}
STEPS = [
    {"name": "fix-here", "cronJob": "fix", "runOn": "Node", "timeout": "10s"},
    {"name": "fix-off", "cronJob": "fix", "fences": True, "timeout": "15s"},
]
POOLS = {
    "a": {"reserveCapacity": True, "reserveTimeout": "10s"},
    "b": {"repair": {"steps": STEPS}, "verify": {"cronJob": "fix", "timeout": "30s"}, "quarantineAfter": 4},
    "c": {"repair": {"steps": [step(name, timeout="15s") for name in ("first", "second")]}},
}


def lasting_labels(names, name):
    """Those that a replacement has too."""
    if name in names[CRAMPED_NODES]:
        return CRAMPED | {"pool": "a"}
    pool = [*POOLS, None][names.index(name) % (len(POOLS) + 1)]
    role = {MEMBER: ""} if name in names[-MEMBERS:] else ROLLED if name in names[:ROLLED_NODES] else {}
    if role is ROLLED:
        role = role | {WAVE: "first" if name in names[:FIRST_WAVE] else "second"}
    return role | ({"pool": pool} if pool else {})


class Mischief:
    def __init__(self, cluster, names, replicas, dice, journal, planned):
        self._cluster, self._replicas, self._dice, self._journal = cluster, replicas, dice, journal
        self._names, self._planned = names, planned
        self._broken, self._cordoned, self._gone = [], [], []
        self._endings, self._unready = [], []
        self._deck = []
        self.faults, self.changes = Counter(), Counter()

    def cause_fault(self):
        """Faults are dealt from a shuffled deck, so that even a short run meets every kind."""
        if not self._deck:
            self._deck = [
                *[self.kill_9, self.sigterm, self.sigstop, self.lost_answers, self.silent_connections] * 2,
                self.api_server_restart,
                self.storm_of_429,
                self.storm_of_5xx,
                self.token_rotation,
                self.lease_deletion,
            ]
            self._dice.shuffle(self._deck)
        self._do(self._deck.pop(), self.faults)

    def change_a_node(self):
        weights = {
            self.node_break: 9,
            self.node_heal: 1 + len(self._broken) // 2,
            self.node_not_ready: 2,
            self.node_ready: len(self._unready),
            self.node_deletion: 1,
            self.name_reuse: 2,
            self.outside_cordon: 1,
            self.outside_uncordon: 2,
            self.outside_uncordon_and_cordon: 1,
            self.node_relabel: 2,
            self.policy_edit: 1,
            self.policy_deletion: 0.5,
            self.reboot_request: 2,
            self.autoscaler_replacement: 1,
            self.new_revision: 1.5 if self._planned.has_ended() else 0.25,
            self.person_puts_back: 2,
        }
        if self._planned.is_upgraded:
            weights |= {
                self.booking: 1,
                self.roll_typo: 0.15,
                self.roll_pause: 0.15,
                self.roll_deletion: 0.15,
            }
        self._do(self._dice.choices(list(weights), list(weights.values()))[0], self.changes)

    def end_faults(self, *, all_of_them=False):
        for ending in list(self._endings):
            if all_of_them or ending[0] <= time.monotonic():
                self._endings.remove(ending)
                ending[1]()

    def heal_all(self):
        while self._broken:
            self.node_heal()

    def wake_all(self):
        while self._unready:
            self.node_ready()

    def _do(self, deed, tally):
        """Each deed returns what it struck, or None if there was nothing to strike."""
        if target := deed():
            tally[deed.__name__.replace("_", " ")] += 1
            self._journal(f"{deed.__name__} {target}")

    # Faults.

    def kill_9(self):
        return self._signal(signal.SIGKILL, 0, 3, lambda replica: replica.restart())

    def sigterm(self):
        return self._signal(signal.SIGTERM, 2, 4, lambda replica: replica.restart())

    def sigstop(self):
        return self._signal(signal.SIGSTOP, 1, 8, lambda replica: replica.signal(signal.SIGCONT))

    def api_server_restart(self):
        plane = self._cluster.plane
        plane.stop_api_server()
        plane.compact()
        plane.start_api_server()
        return "with compaction"

    def storm_of_429(self):
        return self._spoil(lambda: Rule("", self._at_times(), status=429, headers={"Retry-After": "1"}))

    def storm_of_5xx(self):
        status = self._dice.choice([500, 502, 503, 504])
        return self._spoil(lambda: Rule("", self._at_times(), status=status))

    def silent_connections(self):
        replica = self._victim()
        if self._dice.random() < 0.5:
            return replica.proxy.silence_watches() and f"{replica.name}, watches"
        return self._spoil(lambda: Rule("", hang=True), [replica])

    def lost_answers(self):
        pattern = self._dice.choice(["^PATCH .*/nodes/", "^PATCH .*/nodes/|/eviction", "^(PATCH|POST|PUT) "])
        return self._spoil(lambda: Rule(pattern, self._at_times(), lose_answer=True))

    def token_rotation(self):
        replica = self._victim()
        replica.rotate_token()
        return replica.name

    def lease_deletion(self):
        return self._cluster.api.delete(f"{LEASES}/draino") and "draino"

    def _victim(self):
        """Mostly the leader."""
        leaders = [replica for replica in self._replicas if not replica.out and replica.says_it_leads()]
        anyone = self._dice.choice(self._replicas)
        return leaders[0] if self._dice.random() < 0.8 and leaders else anyone

    def _signal(self, number, least, most, recover):
        replica, seconds = self._victim(), self._dice.uniform(least, most)
        if replica.out:
            return None
        replica.signal(number)
        self._after(seconds, partial(recover, replica))
        return f"{replica.name} for {seconds:.1f}s"

    def _spoil(self, make_rule, replicas=None):
        replicas = replicas or self._dice.choice([[self._victim()], self._replicas])
        seconds = self._dice.uniform(1, 6)
        for replica in replicas:
            self._after(seconds, partial(replica.proxy.remove, replica.proxy.add(make_rule())))
        return f"{' and '.join(replica.name for replica in replicas)} for {seconds:.1f}s"

    def _at_times(self):
        dice = Random(self._dice.random())  # Its own, as the proxy's thread throws it.
        share = dice.choice([0.3, 0.7, 1])
        return lambda _: dice.random() < share

    def _after(self, seconds, ending):
        self._endings.append((time.monotonic() + seconds, ending))

    # Changes to nodes. Most strike a broken one, where the operator is at work.

    def node_break(self):
        if len(self._broken) >= MOST_BROKEN:
            return None
        name = self._dice.choice([name for name in self._targets() if name not in self._broken])
        self._cluster.set_condition(name, BROKEN)
        self._broken.append(name)
        return name

    def node_heal(self):
        if not self._broken:
            return None
        name = self._broken.pop(self._dice.choice([0, 0, -1]))
        self._cluster.set_condition(name, BROKEN, "False")
        return name

    def node_not_ready(self):
        """A node that falls silent has all its conditions turn Unknown."""
        name, status = self._a_node(), self._dice.choice(["False", "Unknown"])
        self._cluster.set_condition(name, "Ready", status)
        if status == "Unknown":
            self._cluster.set_condition(name, BROKEN, status)
        self._unready.append(name)
        return name

    def node_ready(self):
        name = self._unready.pop(0)
        self._cluster.set_condition(name, BROKEN, str(name in self._broken))
        self._cluster.set_condition(name, "Ready")
        return name

    def node_deletion(self):
        if len(self._gone) >= 3:
            return None
        name = self._a_node()
        self._forget(name)
        self._gone.append(name)
        return name

    def _forget(self, name):
        self._cluster.delete_node(name)
        self._unready = [other for other in self._unready if other != name]
        self._broken = [other for other in self._broken if other != name]
        self._cordoned = [other for other in self._cordoned if other != name]

    def name_reuse(self):
        if not self._gone or self._dice.random() < 0.5:
            self.node_deletion()
        name = self._gone.pop()
        return self._cluster.add_node(name, labels=lasting_labels(self._names, name))

    def autoscaler_replacement(self):
        for name in self._planned.unwanted_nodes()[:1]:
            self._forget(name)
            return self._cluster.add_node(name, labels=lasting_labels(self._names, name))
        return None

    def reboot_request(self):
        self._cluster.label(name := self._dice.choice(self._present()[:ROLLED_NODES]), ASKS, "please")
        return name

    def new_revision(self):
        return self._planned.new_revision(is_bad=self._planned.is_upgraded and self._dice.random() < 0.4)

    def person_puts_back(self):
        """Or the nodes that wait for a person would in time take every slot of the rolls."""
        for node in self._cluster.api.get("/api/v1/nodes", fieldSelector="spec.unschedulable=true")["items"]:
            name, record = node["metadata"]["name"], record_of(node)
            if name not in self._broken and (needs_a_person(record) or not record.get("cordonedBy")):
                self._cluster.uncordon(name)
                return name
        return None

    def roll_typo(self):
        return self._for_a_while(partial(self._planned.edit, windows=[TYPO]))

    def roll_pause(self):
        return self._for_a_while(partial(self._planned.edit, paused=True))

    def roll_deletion(self):
        return self._for_a_while(self._planned.delete)

    def _for_a_while(self, spoil):
        spoil()
        self._after(seconds := self._dice.uniform(3, 45), self._planned.edit)
        return f"for {seconds:.1f}s"

    def booking(self):
        name, seconds = self._dice.choice(self._targets()), self._dice.uniform(2, 20)
        self._cluster.annotate(name, "draino/drain-at", builders.timestamp(ago(seconds=-seconds)))

        def cancel():
            if name in self._present():
                self._cluster.annotate(name, "draino/drain-at", None)

        self._after(self._dice.uniform(5, 50), cancel)
        return f"{name} in {seconds:.1f}s"

    def outside_cordon(self):
        name = self._a_node()
        self._cluster.cordon(name)
        self._cordoned.append(name)
        return name

    def outside_uncordon(self):
        name = self._cordoned.pop(0) if len(self._cordoned) > 2 else self._a_node()
        self._cluster.uncordon(name)
        return name

    def outside_uncordon_and_cordon(self):
        name = self._a_node()
        self._cluster.uncordon(name)
        self._cluster.cordon(name)
        self._cordoned.append(name)
        return name

    def _present(self):
        return [name for name in self._names if name not in self._gone]

    def _targets(self):
        return self._present()[0 if self._dice.random() < 0.2 else ROLLED_NODES :]

    def _a_node(self):
        return self._dice.choice(
            self._broken if self._broken and self._dice.random() < 0.8 else self._targets()
        )

    def node_relabel(self):
        name = self._dice.choice(sorted(set(self._present()) - set(self._names[CRAMPED_NODES])))
        self._cluster.label(name, "pool", self._dice.choice([*POOLS, None]))
        return name

    def policy_edit(self):
        """It may leave the policy unusable."""
        name, is_wrong = self._dice.choice(list(POOLS)), self._dice.random() < 0.25
        self._apply(
            name, maxConcurrentDrains=self._dice.randint(1, 3), drainWindows=["never"] if is_wrong else []
        )
        return name

    def policy_deletion(self):
        name = self._dice.choice(list(POOLS))
        return self._cluster.api.delete(f"{POLICIES}/{name}") and name

    def restore_policies(self):
        for name in POOLS:
            self._apply(name)

    def _apply(self, name, **spec):
        apply_policy(
            self._cluster.plane,
            name,
            triggers=[{"name": "broken", "condition": BROKEN}],
            **POOLS[name],
            **spec,
        )
