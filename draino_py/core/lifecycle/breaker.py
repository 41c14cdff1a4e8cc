"""The repair breaker: which nodes faults have lately sent into repair, and whether that was too many.

A detector's false fault that a reboot clears would otherwise walk through the fleet, as each node that
returns frees its place under `--max-cordoned`. The ledger lives on the Lease, so it outlives the nodes.
The nodes keep their own part of it, so it also outlives the Lease.
"""

from collections.abc import Iterable
from datetime import datetime

from msgspec import field

from draino_py.core.objects.record import Record
from draino_py.core.objects.stored import Stored, Time
from draino_py.core.policy.settings import Config
from draino_py.core.values.times import EARLIEST

# The breaker of the flags, which counts every policy's nodes. No DrainPolicy can have this name.
FLEET = "*"
# Of a UID. A thousand nodes then take 22 KB of the Lease.
UID_LENGTH = 8
MOST_NODES_A_POLICY = 5000


class Ledger(Stored, frozen=True):
    # By policy and then by node, in seconds since 1970: when a fault last sent it into repair.
    repaired: dict[str, dict[str, int]] = field(default_factory=dict)
    # Since when each breaker has been open.
    opened: dict[str, Time] = field(default_factory=dict)
    # The last `resume --repairs` that was obeyed, and when. Earlier repairs no longer count.
    resume: str = ""
    resumed_at: Time = EARLIEST

    def with_records(self, records: Iterable[Record]) -> "Ledger":
        records = list(records)
        opened = {
            name: at for each in records for name, at in each.open_breakers.items() if at > self.resumed_at
        }
        repairs = ((each.uid, each.policy, each.repair_began) for each in records if each.repair_began)
        return self.with_repairs(repairs).replace(opened=opened | self.opened)

    def with_repairs(self, repairs: Iterable[tuple[str, str, datetime]]) -> "Ledger":
        """Takes each node's UID, its policy, and when its repair began."""
        repaired = {policy: dict(nodes) for policy, nodes in self.repaired.items()}
        for uid, policy, began in repairs:
            if began > self.resumed_at:
                nodes = repaired.setdefault(policy, {})
                nodes[uid[:UID_LENGTH]] = max(_second(began), nodes.get(uid[:UID_LENGTH], 0))
        return self.replace(repaired=repaired)

    def nodes(self, breaker: str, since: datetime) -> set[str]:
        """Their short UIDs."""
        pools = self.repaired.values() if breaker == FLEET else [self.repaired.get(breaker, {})]
        first = _second(since)
        return {uid for nodes in pools for uid, second in nodes.items() if second >= first}

    def latched(self, breakers: Iterable[str], config: Config, now: datetime) -> "Ledger":
        """With these breakers open too, and without the nodes that no breaker counts any more."""
        spans = (each.max_repaired_within for each in (config.limits, *(p.limits for p in config.pools)))
        first = _second(now - max(spans))
        recent = {
            policy: dict([each for each in nodes.items() if each[1] >= first][-MOST_NODES_A_POLICY:])
            for policy, nodes in self.repaired.items()
        }
        return self.replace(
            repaired={policy: nodes for policy, nodes in recent.items() if nodes},
            opened=dict.fromkeys(breakers, now) | self.opened,
        )

    def resumed(self, resume: str, now: datetime) -> "Ledger":
        return self if resume in ("", self.resume) else Ledger(resume=resume, resumed_at=now)


def _second(moment: datetime) -> int:
    return int(moment.timestamp())
