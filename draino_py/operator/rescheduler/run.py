"""The rescheduler's rounds."""

import asyncio
import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from draino_py.cluster.client.credentials import load_credentials
from draino_py.cluster.client.errors import ApiError, Unavailable
from draino_py.cluster.inventory import Inventory
from draino_py.cluster.leases import LeaseLock
from draino_py.cluster.pause import pause_switch
from draino_py.cluster.policies import all_policies
from draino_py.core.errors import UsageError
from draino_py.core.lifecycle import lease_notes
from draino_py.core.objects.node import Node
from draino_py.core.objects.pod import Budget
from draino_py.core.placement import Snapshot
from draino_py.core.policy.drain_policy import with_policies
from draino_py.core.policy.permissions import rescheduler_permissions
from draino_py.core.policy.settings import Config
from draino_py.core.rescheduler import rescheduling
from draino_py.core.rescheduler.rescheduling import Backoffs, Verdict
from draino_py.operator.drain.drainer import Drainer
from draino_py.operator.rescheduler.metrics import Metrics
from draino_py.operator.rescheduler.mover import Mover
from draino_py.operator.rescheduler.settings import Settings
from draino_py.operator.runtime.process import Connection, connected, operate, own_pod, run_until_signalled
from draino_py.operator.runtime.wakeup import Wakeup, now

log = logging.getLogger(__name__)

# Each is tainted for the length of a move. With more of them, nothing moves.
MOST_FAULTY_NODES = 10


def run(settings: Settings) -> int:
    return run_until_signalled(lambda: _main(settings))


async def _main(settings: Settings) -> None:
    environ = dict(os.environ)
    if not settings.running_in_cluster:
        environ.pop("KUBERNETES_SERVICE_HOST", None)
    credentials = load_credentials(settings.kubeconfig, None, environ=environ)
    lease = lease_notes.lease_name(settings.election.name, dry_run=settings.dry_run)
    election = replace(settings.election, name=lease)
    async with connected(credentials, election, "rescheduler") as connection:
        rescheduler = Rescheduler(settings, connection)
        permissions = rescheduler_permissions(election.namespace, lease, *settings.pause)
        registry, listen = rescheduler.metrics.registry, settings.listen_address
        await operate(
            rescheduler,
            connection,
            permissions,
            registry,
            listen,
            "--listen-address",
            "manifests/rescheduler/",
        )


class Rescheduler:
    def __init__(self, settings: Settings, connection: Connection) -> None:
        self._rules = replace(settings.rules, own_pod=own_pod())
        self._dry_run, self._elector = settings.dry_run, connection.elector
        self.metrics = Metrics(settings.rules)
        self._inventory = Inventory(connection.api, may_lag=True)
        self._pause = pause_switch(connection.api, *settings.pause)
        namespace, pause = settings.pause
        self._draino_lease = LeaseLock(connection.api, namespace, pause.removesuffix("-pause"))
        self._parse_draino_config = settings.parse_draino_config
        self._policies, self._draino_problem = all_policies(connection.api), ""
        drainer = Drainer(connection.api, self.metrics.count_eviction)
        self._budgets = drainer.budgets
        self._mover = Mover(
            drainer,
            self._inventory,
            connection.events,
            connection.pod_events,
            settings.rules.pods,
            settings.election.name,
            dry_run=settings.dry_run,
        )
        self._changed = Wakeup()
        self._sources = (self._inventory, self._pause, self._budgets)
        for source in self._sources:
            source.listeners.add(self._changed.wake)
        self._backoffs = Backoffs()
        self._last_drain: datetime | None = None
        # The last message about each node, by UID, and the last wait. Neither is repeated.
        self._said: dict[str, str] = {}
        self._waiting_for = ""
        self._started = False

    def is_ready(self) -> bool:
        return self._started and (self._is_synced() or not self._elector.is_leading())

    def read_notes(self, notes: Mapping[str, str]) -> None:
        if last := lease_notes.read_starts(notes).get(""):
            self._last_drain = min(max(last, self._last_drain or last), now())

    def check_leader(self, notes: Mapping[str, str]) -> None:
        """It publishes no settings to compare."""

    def write_notes(self) -> Mapping[str, str]:
        return lease_notes.starts_note({"": self._last_drain} if self._last_drain else {})

    async def observe(self) -> None:
        self._started = True

    async def lead(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for source in self._sources:
                    tasks.create_task(source.run())
                await self._until_synced()
                self._warn_of_idle_labels()
                while True:
                    await self._round()
                    await asyncio.sleep(self._rules.interval.total_seconds())
                    await self._until_synced()
        finally:
            self.metrics.show({})

    def _is_synced(self) -> bool:
        return all(source.synced for source in self._sources)

    async def _until_synced(self) -> None:
        while not self._is_synced():
            await self._changed.sleep()

    def _warn_of_idle_labels(self) -> None:
        found = {self._rules.type_of(node) for node in self._inventory.nodes()}
        for flag, type_ in (("on-demand", self._rules.on_demand), ("spot", self._rules.spot)):
            if type_ not in found:
                log.warning(f"--{flag}-node-label={type_.flag} selects no node")

    async def _round(self) -> None:
        snapshot, budgets = self._inventory.snapshot(), list(self._budgets.items.values())
        await self._sweep_taints(snapshot)
        self.metrics.show(await asyncio.to_thread(self._census, snapshot))
        waiting_for = self._objection() or self._delay()
        faulty: list[Node] = []
        try:
            faulty = [] if waiting_for else await self._faulty_spot_nodes(snapshot)
        except Unavailable:
            waiting_for = "draino's Lease cannot be read just now"
        if len(faulty) > MOST_FAULTY_NODES:
            waiting_for = f"more than {MOST_FAULTY_NODES} spot nodes wait for draino to cordon them"
        waiting_for, verdicts = await asyncio.to_thread(self._judge, snapshot, budgets, faulty, waiting_for)
        if verdicts and not (verdicts[-1].obstacle or self._dry_run):
            waiting_for = await self._mover.shun(faulty)
        if waiting_for and waiting_for != self._waiting_for:
            log.info(f"Waiting: {waiting_for}")
        self._waiting_for = waiting_for
        uids = {node.uid for node in snapshot.nodes.values()}
        self._said = {uid: words for uid, words in self._said.items() if uid in uids}
        for verdict in verdicts:
            if verdict.obstacle or self._dry_run:
                self._pass_over(verdict)
            elif not (waiting_for or self._objection()):
                await self._empty(verdict, snapshot, faulty)

    async def _faulty_spot_nodes(self, snapshot: Snapshot) -> list[Node]:
        spot = (node for node in snapshot.nodes.values() if self._rules.type_of(node) is self._rules.spot)
        return rescheduling.faulty_nodes(spot, await self._draino_config(), now())

    async def _draino_config(self) -> Config | None:
        try:
            lease = await self._draino_lease.read()
            arguments = lease_notes.read_policy(lease.annotations) if lease else None
            config = self._parse_draino_config(arguments) if arguments else None
            if config and config.reads_policies:
                return with_policies(config, await self._policies.fetch())
            return config
        except Unavailable:
            raise
        except (ApiError, UsageError) as error:
            if str(error) != self._draino_problem:
                self._draino_problem = str(error)
                log.warning(
                    "Cannot read draino's conditions, so faulty nodes may get pods",
                    extra={"error": str(error)},
                )
            return None

    async def _sweep_taints(self, snapshot: Snapshot) -> None:
        """Between drains, any taint of ours was left by a crash."""
        for node in snapshot.nodes.values():
            if not self._dry_run and self._mover.taint in node.taints:
                await self._mover.untaint(node)

    def _census(self, snapshot: Snapshot) -> dict[str, tuple[str, int]]:
        return {
            name: (type_.flag, sum(map(rescheduling.counts, snapshot.load_on_node(name))))
            for name, node in snapshot.nodes.items()
            if (type_ := self._rules.type_of(node))
        }

    def _judge(
        self, snapshot: Snapshot, budgets: list[Budget], faulty: list[Node], waiting_for: str
    ) -> tuple[str, list[Verdict]]:
        """The nodes that cannot be emptied, and then the first that can."""
        self._backoffs.review(snapshot, self._rules, now())
        if waiting_for := waiting_for or rescheduling.a_pod_is_unschedulable(snapshot):
            return waiting_for, []
        verdicts = []
        for verdict in rescheduling.judge_nodes(
            snapshot, budgets, self._backoffs, self._rules, now(), {node.name for node in faulty}
        ):
            verdicts.append(verdict)
            if not verdict.obstacle:
                break
        return "", verdicts

    def _objection(self, emptying: str = "") -> str:
        """A reason to start nothing, and to stop what is under way."""
        if not self._is_synced():
            return "the view of the cluster is stale"
        for pause in self._pause.items.values():
            return f"draino is paused{pause.explanation}"
        return rescheduling.draino_objection(self._inventory.nodes(), emptying)

    def _delay(self) -> str:
        too_soon = self._last_drain and now() < self._last_drain + self._rules.drain_delay
        return "--node-drain-delay has not passed since the last drain" if too_soon else ""

    def _pass_over(self, verdict: Verdict) -> None:
        words = verdict.obstacle or str([(str(move.info.pod), move.node) for move in verdict.moves])
        if self._said.get(verdict.node.uid) != words:
            self._said[verdict.node.uid] = words
            self._mover.announce(verdict)
        self._backoffs.node_failed(verdict.node, self._rules, now())

    async def _empty(self, verdict: Verdict, snapshot: Snapshot, faulty: list[Node]) -> None:
        node = verdict.node
        self._last_drain = now()
        await self._elector.publish()
        await asyncio.to_thread(self._backoffs.note_move, verdict, snapshot, self._rules, now())
        self._said.pop(node.uid, None)
        self._mover.announce(verdict)
        succeeded = await self._mover.empty(
            verdict, faulty, lambda: self._objection(node.name), self._changed
        )
        self._last_drain = now()
        if succeeded is not None:
            self.metrics.count_drain(node.name, succeeded=succeeded)
        if succeeded is False:
            self._backoffs.node_failed(verdict.node, self._rules, now() + self._rules.drain_delay)
