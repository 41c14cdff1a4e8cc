"""Wires the operator together."""

import asyncio
import logging
from dataclasses import replace

from draino_py.cluster.client.credentials import load_credentials
from draino_py.core.lifecycle import lease_notes
from draino_py.core.lifecycle.breaker import Ledger
from draino_py.core.lifecycle.cache import NodeCache
from draino_py.core.lifecycle.dry_run import DryRun
from draino_py.core.policy.permissions import required_permissions, role_folders
from draino_py.core.policy.settings import Config
from draino_py.operator.drain.drainer import Drainer
from draino_py.operator.drain.pod_looks import PodLooks
from draino_py.operator.drain.works import Works
from draino_py.operator.nodes.handlers import NodeHandlers
from draino_py.operator.nodes.node_tasks import NodeTasks
from draino_py.operator.nodes.node_watch import NodeWatch
from draino_py.operator.nodes.placeholders import Placeholders
from draino_py.operator.nodes.reconciler import Reconciler
from draino_py.operator.nodes.rehearsal import Rehearsal
from draino_py.operator.nodes.watches import Watches
from draino_py.operator.nodes.writer import Writer
from draino_py.operator.policies.policy_watch import PolicyWatch
from draino_py.operator.policies.status import StatusWriter
from draino_py.operator.reporting.events import EventReporter
from draino_py.operator.reporting.history import History
from draino_py.operator.reporting.metrics import Metrics
from draino_py.operator.reporting.pod_events import PodEvents
from draino_py.operator.reporting.webhook import Webhook
from draino_py.operator.rolls.leader import Rolls
from draino_py.operator.rolls.loads import Loads
from draino_py.operator.rolls.prometheus import AlertWatch
from draino_py.operator.rolls.run_writer import RunWriter
from draino_py.operator.rolls.status import RollStatusWriter
from draino_py.operator.rolls.watch import RollWatch
from draino_py.operator.runtime.leader_election import Notes
from draino_py.operator.runtime.process import Connection, connected, operate, run_until_signalled
from draino_py.operator.runtime.settings import Settings
from draino_py.operator.runtime.wakeup import Wakeup, now

log = logging.getLogger(__name__)


def run(settings: Settings) -> int:
    return run_until_signalled(lambda: _main(settings))


async def _main(settings: Settings) -> None:
    credentials, config = load_credentials(settings.kubeconfig, settings.master), settings.config
    election = replace(settings.election, name=lease_notes.lease_name(config.owner, dry_run=settings.dry_run))
    permissions = required_permissions(config, election.namespace, election.name)
    async with connected(credentials, election, "draino") as connection:
        operator = Operator(settings, connection)
        registry, roles = operator.metrics.registry, role_folders(config)
        await operate(operator, connection, permissions, registry, settings.listen, "--listen", roles)


class Operator:
    def __init__(self, settings: Settings, connection: Connection) -> None:
        api, elector, config, dry_run = connection.api, connection.elector, settings.config, settings.dry_run
        self._settings, self._elector = settings, elector
        cache, wakeup = self._cache, self._wakeup = NodeCache(config), Wakeup()
        policies = PolicyWatch(api, config, self._take_policies, wakeup)
        lease = lease_notes.lease_name(config.owner, dry_run=dry_run)
        status = StatusWriter(api, policies, connection.events, lease, dry_run=dry_run)
        placeholders, pod_events = (
            Placeholders(api, config, wakeup),
            PodEvents(connection.pod_events, config.owner),
        )
        self.metrics = Metrics(elector.is_leading, lambda: self._watches.pause is not None, dry_run=dry_run)
        self._webhook = Webhook(
            settings.webhook_url, config.owner, self.metrics.count_message, dry_run=dry_run
        )
        self._rolls = Rolls(
            cache,
            RollWatch(api, config, wakeup, has_prometheus=bool(settings.prometheus.prometheus_url)),
            RollStatusWriter(api, connection.events, self._webhook, dry_run=dry_run),
            RunWriter(api, wakeup),
            AlertWatch(settings.prometheus, wakeup),
        )
        drainer = Drainer(api, self.metrics.count_eviction)
        loads = Loads(api, drainer.budgets, wakeup)
        looks = PodLooks(api, wakeup, loads.see)
        self._watches: Watches = Watches(
            api, cache, settings.election.namespace, policies, status, placeholders, looks, wakeup
        )
        self._history = History(api, cache, wakeup, is_on=config.keeps_history and not dry_run)
        cache.on_deleted = lambda node: self._history.node_deleted(node) if elector.is_leading() else None
        # The metrics and the webhook tell of the dry run only if that is all there is.
        heard, unheard = (
            (self.metrics, self._webhook),
            (Metrics(bool, bool, dry_run=True), Webhook(None, "", self.metrics.count_message, dry_run=True)),
        )
        live, rehearsed = (unheard, heard) if dry_run else (heard, unheard)
        self._reporter = EventReporter(connection.events, *live)
        rehearsal = Rehearsal(
            api,
            DryRun(cache, covers_all=dry_run),
            EventReporter(connection.events, *rehearsed, " (dry run)"),
            wakeup,
        )
        self._tasks = NodeTasks(cache, drainer, self._reporter, pod_events, placeholders, wakeup, elector)
        handlers = NodeHandlers(cache, wakeup)
        self._node_watch = NodeWatch(connection.credentials, cache, handlers, connection.outage, wakeup)
        self._reconciler = Reconciler(
            cache,
            self._node_watch,
            self._watches,
            self._rolls,
            handlers,
            Writer(api, cache),
            self._tasks,
            Works(api, cache, wakeup),
            loads,
            rehearsal,
            elector,
            self._reporter,
            self._history,
            wakeup,
        )
        self._other_policy: list[str] | None = None

    def _take_policies(self, config: Config) -> None:
        if config.pools != self._cache.config.pools:
            log.info("Read the policies", extra={"policies": [pool.name for pool in config.pools]})
            self._cache.reconfigure(replace(self._cache.config, pools=config.pools), now())
            self._watches.reconfigure()

    def is_ready(self) -> bool:
        return self._node_watch.ready and not (self._elector.is_leading() and self._watches.failing)

    def read_notes(self, notes: Notes) -> None:
        self._cache.schedule.note_starts(lease_notes.read_starts(notes), now())
        if lease_notes.REPAIRS in notes:
            self._cache.schedule.note_ledger(lease_notes.read_ledger(notes))
        self._rolls.begin_term(notes)
        self._tasks.take_over(lease_notes.read_drains(notes))

    def check_leader(self, notes: Notes) -> None:
        theirs = lease_notes.read_policy(notes)
        if theirs and theirs != self._other_policy and set(theirs) != set(self._settings.policy_arguments):
            self._other_policy = theirs
            log.warning(
                "Standing by for a leader with other settings, so ours are not in force. Unless this is an "
                "update, give each installation its own --leader-election-token-name",
                extra={"leader_policy": theirs},
            )

    def write_notes(self) -> Notes:
        notes = lease_notes.starts_note(self._cache.schedule.last_claims())
        if self._reconciler.pause_seen is not None:
            notes[lease_notes.PAUSE_SEEN] = self._reconciler.pause_seen
        notes |= lease_notes.drains_note(self._tasks.progress())
        notes |= lease_notes.ledger_note(self._resumed_ledger())
        notes |= self._rolls.notes()
        notes |= lease_notes.waits_note(self._reporter.waits)
        notes = notes | {
            lease_notes.HAS_PROMETHEUS: "true" if self._settings.prometheus.prometheus_url else ""
        }
        return notes | lease_notes.policy_note(self._settings.policy_arguments)

    def _resumed_ledger(self) -> Ledger:
        schedule, asked = self._cache.schedule, self._elector.notes.get(lease_notes.RESUME_REPAIRS, "")
        if (ledger := schedule.ledger.resumed(asked, now())) is not schedule.ledger:
            log.info("Repairs are resumed")
            schedule.ledger = ledger
            self._wakeup.wake()
        return schedule.claimed_ledger()

    async def observe(self) -> None:
        settings = self._settings
        log.info("Watching nodes", extra={"policy": settings.policy_arguments, "dry_run": settings.dry_run})
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._node_watch.run())
            tasks.create_task(self._webhook.run())

    async def lead(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._history.run())
            await self._reconciler.lead()
