"""All that the leader does for rolls, behind one plan and one set of tasks."""

from dataclasses import replace
from datetime import datetime
from functools import partial

from draino_py.core.lifecycle import lease_notes
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.plan import Plan
from draino_py.core.rolls.cache import RollCache
from draino_py.core.rolls.planner import RollPlan, plan
from draino_py.operator.rolls.prometheus import AlertWatch
from draino_py.operator.rolls.run_writer import RunWriter
from draino_py.operator.rolls.status import RollStatusWriter
from draino_py.operator.rolls.watch import RollWatch
from draino_py.operator.runtime.leader_election import Notes
from draino_py.operator.runtime.tasks import TaskFactory
from draino_py.operator.runtime.wakeup import now


class Rolls:
    def __init__(
        self,
        nodes: NodeCache,
        watch: RollWatch,
        status: RollStatusWriter,
        runs: RunWriter,
        alerts: AlertWatch,
    ) -> None:
        self._nodes, self._watch, self._status, self._runs, self._alerts = nodes, watch, status, runs, alerts
        self.begin_term({})

    def begin_term(self, notes: Notes) -> None:
        """Another leader may have changed the runs, so all that was learnt of them is forgotten."""
        self._cache, self.last_plan = RollCache(self._nodes.config, now()), RollPlan()
        self._watch.resources = replace(self._watch.resources, old_turns=lease_notes.read_turns(notes))
        self._has_old_turns = bool(notes.get(lease_notes.TURNS))

    def notes(self) -> dict[str, str]:
        """The turns that 0.2.0 left on the Lease go once each of their rolls has a stored run."""
        cache = self._cache
        rolls = {each.roll for each in cache.resources.old_turns.values()} & cache.rolls.keys()
        are_stored = all((run := cache.latest(name)) and run.stored for name in rolls)
        return lease_notes.labels_note(self._alerts.unknown_labels) | (
            {lease_notes.TURNS: ""}
            if self._has_old_turns and cache.resources.runs is not None and are_stored
            else {}
        )

    @property
    def fresh(self) -> bool:
        return self._watch.fresh

    def plan(self, state: ClusterState, moment: datetime, most_writes: int) -> Plan:
        state = replace(state, alerts=self._alerts.alerts)
        found, self.last_plan = plan(
            self._nodes, self._cache, self._watch.resources, state, moment, most_writes
        )
        return found

    def tasks(self, *, has_planned: bool) -> dict[object, TaskFactory]:
        tasks: dict[object, TaskFactory] = {"rolls": self._watch.run}
        if not has_planned:
            return tasks
        self._watch.doubt(self.last_plan.with_refused_jobs)
        if self.last_plan.needs_server_version:
            tasks["server version"] = self._watch.follow_the_server_version
        if since := self.last_plan.alerts_since:
            self._alerts.want_newer_than(since)
            tasks["alerts"] = self._alerts.run
        rolls = (each for each in self._watch.resources.rolls if not each.problem)
        if labels := frozenset(name for roll in rolls for each in roll.wait_for_alerts for name in each):
            tasks["alert labels", labels] = partial(self._alerts.check_labels, labels)
        tasks |= self._runs.tasks(self.last_plan, self._cache)
        return tasks | self._status.tasks(self.last_plan, self._watch.resources, self._nodes)
