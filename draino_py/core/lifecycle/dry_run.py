"""The one seam for every dry run: a second cache, planned by the same rules, whose writes stay in memory.

Under `--dry-run` it has every node. Otherwise it has the nodes of the policies with `dryRun`, apart from any
that were really taken out before.
"""

from dataclasses import replace
from datetime import datetime

from draino_py.core.drain import report
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.plan import Plan
from draino_py.core.lifecycle.planner import plan
from draino_py.core.lifecycle.writes import Action, Write, after, is_avoided
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import UnreadableRecord
from draino_py.core.policy.settings import Config, Policy
from draino_py.core.values.keys import (
    CONDITIONS_ANNOTATION,
    DRAIN_CONDITION,
    NO_REMEDIATION_LABEL,
    WAITING_TAINT,
)


class DryRun:
    def __init__(self, real: NodeCache, *, covers_all: bool) -> None:
        self._real, self.covers_all = real, covers_all
        self._config: Config | None = None
        self.cache = NodeCache(real.config)
        # The real nodes, as they were when they were last copied.
        self._copied: dict[str, Node] = {}

    def play(self, state: ClusterState, now: datetime) -> tuple[list[Write], Plan]:
        """The writes that are due, and the plan that is left after them."""
        pools = {pool.name for pool in self._real.config.pools if self.covers_all or pool.dry_run}
        if not (self.covers_all or pools):
            self.cache, self._config, self._copied = NodeCache(self._real.config), None, {}
            return [], Plan()
        self._catch_up(now)
        taken, rest = play_out(self.cache, state, now)
        rest.pools = {name: counts for name, counts in rest.pools.items() if name in pools}
        return [_in_other_words(each, rest) for each in taken], rest

    def _catch_up(self, now: datetime) -> None:
        real, known = self._real.index.nodes, self.cache.index.nodes
        if self._config is not (config := self._real.config):
            self._config, self._copied = config, {}
            self.cache.reconfigure(rehearsed(config, only_dry_runs=not self.covers_all), now)
        for node in [each for name, each in known.items() if name not in real or real[name].uid != each.uid]:
            self.cache.forget(node.name, node.uid)
        self.cache.begin_listing()  # A real listing may have gone back in time.
        for name, node in real.items():
            if self._copied.get(name) is not node:
                self.cache.observe(self._view(node, self.cache.index.nodes.get(name)), now)
        self._copied = dict(real)

    def _view(self, node: Node, known: Node | None) -> Node:
        """The node as it would be had the dry run's writes been made, and no live instance's."""
        if not (self.covers_all or (node.record is None and self._real.index.policy_of(node).dry_run)):
            return Node(
                node.name, node.uid, node.version, labels=node.labels, unschedulable=node.unschedulable
            )
        if isinstance(node.record, UnreadableRecord) or node.owner not in (None, self._real.config.owner):
            return node
        if node.unreported or node.has_taint(WAITING_TAINT):
            taints = tuple(each for each in node.taints if each.key != WAITING_TAINT)
            node = replace(node, unreported=(), taints=taints)
        if node.record or CONDITIONS_ANNOTATION in node.annotations or node.condition(DRAIN_CONDITION):
            action = Action.UNCORDON if CONDITIONS_ANNOTATION in node.annotations else Action.RELEASE
            node = after(Write(Action.SHOW, after(Write(action, node, None)), None))
        if known and is_avoided(known, self._real.config.owner):
            node = after(Write(Action.AVOID, node, None, owner=self._real.config.owner))
        if known and known.owner == self._real.config.owner and (record := known.own_record):
            node = after(Write(Action.CORDON if record.cordoned_by else Action.SCHEDULE, node, record))
            return after(Write(Action.SHOW, node, record))
        return node


def _in_other_words(write: Write, rest: Plan) -> Write:
    if not (write.outcome and write.outcome.succeeded):
        return write
    then = what_would_run(case) if (case := rest.cases.get(write.node.name)) else ""
    return replace(write, why=report.foreseen(write.outcome) + (then and f". Then it would run {then}"))


def steps_that_would_run(case: Case) -> tuple[str, ...]:
    """For a node of a dry run: its policy's steps, of which each runs only if the one before has failed."""
    is_spared = case.is_planned or case.skip or case.node.labels.get(NO_REMEDIATION_LABEL) == "true"
    return () if is_spared or not case.causes else case.policy.rehearsed_steps


def what_would_run(case: Case) -> str:
    """Such as `the step reboot; if that fails, replace; and the check verify`."""
    steps, check = steps_that_would_run(case), case.policy.rehearsed_check
    parts = [f"the step {steps[0]}", *(f"if that fails, {each}" for each in steps[1:])] if steps else []
    if check and case.causes and not case.is_planned:
        parts.append(f"{'and ' if parts else ''}the check {check} once the node has healed")
    return "; ".join(parts)


def rehearsed(config: Config, *, only_dry_runs: bool = False) -> Config:
    """A dry run ends with the drain, as it has no Job's result to go on from."""

    def rehearse(policy: Policy) -> Policy:
        empties = bool(policy.repair_steps) and "evict_statefulset_pods" not in policy.chosen
        return replace(
            policy,
            dry_run=only_dry_runs and not policy.dry_run,
            pods=replace(policy.pods, evict_statefulset_pods=policy.pods.evict_statefulset_pods or empties),
            rehearsed_steps=tuple(each.name for each in policy.repair_steps),
            rehearsed_check=policy.verify.cron_job if policy.verify else "",
            repair_steps=(),
            verify=None,
            drained_labels=(),
            drained_annotations=(),
        )

    pools = tuple(map(rehearse, config.pools))
    return replace(config, policy=rehearse(config.policy), pools=pools, keeps_history=False)


def play_out(cache: NodeCache, state: ClusterState, now: datetime) -> tuple[list[Write], Plan]:
    """Makes every write that is due now, in the cache alone."""
    taken: list[Write] = []
    while (current := plan(cache, state, now)).writes:
        for write in current.writes:
            cache.observe(after(write), now)
        taken += current.writes
    return taken, current
