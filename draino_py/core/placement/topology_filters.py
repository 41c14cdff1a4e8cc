"""Filters that count other pods by topology domain: spread, affinity, and anti-affinity both ways."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from draino_py.core.placement.info import PodInfo
from draino_py.core.placement.needs import PodQuery, Spread
from draino_py.core.placement.node_filters import Check, refuse, selects_node, untolerated
from draino_py.core.placement.node_load import NodeLoad
from draino_py.core.placement.occupancy import Occupancy

_SKEWED = "node(s) didn't match pod topology spread constraints"


class _Tally:
    """Counts by node, summed by domain. `weigh` says how much one pod added to them."""

    def __init__(
        self, domains: Mapping[str, str], by_node: Mapping[str, int], weigh: Callable[[PodInfo], int]
    ) -> None:
        self.domains, self._weigh = domains, weigh
        self.counts: Counter[str] = Counter()
        for name, count in by_node.items():
            if name in domains:
                self.counts[domains[name]] += count
        self._total = self.counts.total()

    def near(self, load: NodeLoad) -> int:
        domain = self.domains.get(load.node.name)
        return 0 if domain is None else self.counts.get(domain, 0) - self._preempted(load)

    def anywhere(self, load: NodeLoad) -> int:
        return self._total - self._preempted(load)

    def _preempted(self, load: NodeLoad) -> int:
        return sum(map(self._weigh, load.victims)) if load.victims else 0


def topology_spread(info: PodInfo, cluster: Occupancy) -> Iterator[Check]:
    for spread in info.needs.spreads:
        yield _spread_check(spread, info, cluster)


def pod_affinity(info: PodInfo, cluster: Occupancy) -> Iterator[Check]:
    """Only a pod that matches every term counts. The first of a group that seeks itself may go anywhere."""
    if not (terms := info.needs.affinity):
        return
    queries = [term.pods for term in terms]
    by_node, matches = cluster.matches(*queries), partial(_matches, cluster, queries)
    tallies = [_Tally(cluster.snapshot.domains(term.topology_key), by_node, matches) for term in terms]
    seeks_itself = matches(info)

    def unmet(load: NodeLoad) -> bool:
        if not all(load.node.name in tally.domains for tally in tallies):
            return True
        is_first = seeks_itself and not any(tally.anywhere(load) for tally in tallies)
        return not is_first and not all(tally.near(load) for tally in tallies)

    yield refuse("node(s) didn't match pod affinity rules", unmet)


def pod_anti_affinity(info: PodInfo, cluster: Occupancy) -> Iterator[Check]:
    for term in info.needs.anti_affinity:
        domains = cluster.snapshot.domains(term.topology_key)
        tally = _Tally(domains, cluster.matches(term.pods), partial(_matches, cluster, [term.pods]))
        yield refuse("node(s) didn't match pod anti-affinity rules", tally.near)


def others_anti_affinity(info: PodInfo, cluster: Occupancy) -> Iterator[Check]:
    def repels(key: str, other: PodInfo) -> int:
        terms = (term for term in other.needs.anti_affinity if term.topology_key == key)
        return sum(cluster.snapshot.selects(term.pods, info.pod) for term in terms)

    for key, by_node in cluster.selecting(info.pod, "anti_affinity").items():
        tally = _Tally(cluster.snapshot.domains(key), by_node, partial(repels, key))
        yield refuse("node(s) didn't satisfy existing pods anti-affinity rules", tally.near)


def _matches(cluster: Occupancy, queries: Sequence[PodQuery], info: PodInfo) -> bool:
    return all(cluster.snapshot.selects(query, info.pod) for query in queries)


def _spread_check(spread: Spread, info: PodInfo, cluster: Occupancy) -> Check:
    matches = partial(_matches, cluster, [spread.pods])
    labelled = cluster.snapshot.domains(spread.topology_key)
    tally = _Tally(_spread_domains(spread, info, cluster), cluster.matches(spread.pods), matches)
    domains = set(tally.domains.values())
    fewest = min(tally.counts.get(each, 0) for each in domains) if len(domains) >= spread.min_domains else 0
    most = fewest + spread.max_skew - matches(info)

    def check(load: NodeLoad) -> Sequence[str]:
        if load.node.name not in labelled:
            return (f"{_SKEWED} (missing required label)",)
        count = tally.near(load) if load.node.name in tally.domains else uncounted(load)
        return (_SKEWED,) if count > most else ()

    def uncounted(load: NodeLoad) -> int:
        """A node that lacks another constraint's label adds nothing to its domain, but is still in it."""
        return tally.counts.get(labelled[load.node.name], 0)

    return check


def _spread_domains(spread: Spread, info: PodInfo, cluster: Occupancy) -> Mapping[str, str]:
    """The domain of each node that counts."""
    needs, loads = info.needs, cluster.loads
    domains = cluster.snapshot.domains(spread.topology_key)
    for key in {other.topology_key for other in needs.spreads} - {spread.topology_key}:
        labelled = cluster.snapshot.domains(key)
        domains = {name: each for name, each in domains.items() if name in labelled}
    if spread.honours_affinity and (needs.node_selector.requirements or needs.node_terms):
        domains = {name: each for name, each in domains.items() if selects_node(needs, loads[name].node)}
    if spread.honours_taints:
        domains = {name: each for name, each in domains.items() if not untolerated(needs, loads[name].node)}
    return domains
