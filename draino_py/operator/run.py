"""Wires the operator together."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import replace

from draino_py.cluster.credentials import load_credentials
from draino_py.core import lease_notes
from draino_py.core.ledger import Ledger
from draino_py.core.permissions import required_permissions, role_folders
from draino_py.core.rehearsal import Rehearsal
from draino_py.operator.alarm import Alarm, now
from draino_py.operator.announcer import Announcer
from draino_py.operator.drainer import Drainer
from draino_py.operator.lookout import Lookout
from draino_py.operator.metrics import Metrics
from draino_py.operator.node_jobs import NodeJobs
from draino_py.operator.node_watch import NodeWatch
from draino_py.operator.process import Connection, connected, operate, own_pod, run_until_signalled
from draino_py.operator.reconciler import Reconciler
from draino_py.operator.settings import Settings
from draino_py.operator.webhook import Webhook
from draino_py.operator.writer import Writer

log = logging.getLogger(__name__)


def run(settings: Settings) -> int:
    return run_until_signalled(lambda: _main(settings))


async def _main(settings: Settings) -> None:
    credentials = load_credentials(settings.kubeconfig, settings.master)
    lease = lease_notes.lease_name(settings.election.name, dry_run=settings.dry_run)
    election = replace(settings.election, name=lease)
    permissions = required_permissions(settings.policy, election.namespace, lease)
    async with connected(credentials, election, "draino") as connection:
        operator = Operator(settings, connection)
        registry = operator.metrics.registry
        await operate(
            operator,
            connection,
            permissions,
            registry,
            settings.listen,
            listen_flag="--listen",
            roles=role_folders(settings.policy),
        )


class Operator:
    def __init__(self, settings: Settings, connection: Connection) -> None:
        self._settings = settings
        self._ledger = ledger = Ledger(settings.policy)
        alarm = Alarm()
        self._is_leading = connection.elector.is_leading
        self._lookout = lookout = Lookout(connection.api, settings.policy, settings.election.namespace, alarm)
        self.metrics = Metrics(self._is_leading, lambda: lookout.pause is not None, dry_run=settings.dry_run)
        url = settings.webhook_url
        self._webhook = Webhook(url, settings.policy.owner, dry_run=settings.dry_run) if url else None
        rehearsal = Rehearsal(settings.policy.owner) if settings.dry_run else None
        announcer = Announcer(connection.events, self.metrics, self._webhook, dry_run=settings.dry_run)
        self._watch = watch = NodeWatch(connection.credentials, ledger, rehearsal, connection.outage, alarm)
        writer = Writer(connection.api, ledger, rehearsal, connection.elector, announcer, watch.node_deleted)
        drainer = Drainer(connection.api, self.metrics.count_eviction)
        jobs = NodeJobs(ledger, writer, drainer, alarm, own_pod=own_pod(), dry_run=settings.dry_run)
        self._reconciler = Reconciler(ledger, watch, lookout, writer, jobs, announcer, alarm)

    def is_ready(self) -> bool:
        return self._watch.ready and not (self._is_leading() and self._lookout.failing)

    def read_notes(self, notes: Mapping[str, str]) -> None:
        self._ledger.schedule.note_start(lease_notes.read_last_start(notes), now())

    def write_notes(self) -> Mapping[str, str]:
        notes = lease_notes.start_note(self._ledger.schedule.last_claim())
        if self._reconciler.pause_seen is not None:
            notes[lease_notes.PAUSE_SEEN] = self._reconciler.pause_seen
        return notes | lease_notes.policy_note(self._settings.policy_arguments)

    async def observe(self) -> None:
        log.info(
            "Watching nodes",
            extra={"policy": self._settings.policy_arguments, "dry_run": self._settings.dry_run},
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch.run())
            if self._webhook:
                tasks.create_task(self._webhook.run())

    async def lead(self) -> None:
        await self._reconciler.lead()
