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
        self._other_policy: list[str] | None = None
        alarm = Alarm()
        self._is_leading = connection.elector.is_leading
        self._lookout = lookout = Lookout(connection.api, settings.policy, settings.election.namespace, alarm)
        self.metrics = Metrics(self._is_leading, lambda: lookout.pause is not None, dry_run=settings.dry_run)
        url = settings.webhook_url
        self._webhook = (
            Webhook(url, settings.policy.owner, self.metrics.count_message, dry_run=settings.dry_run)
            if url
            else None
        )
        rehearsal = Rehearsal(settings.policy.owner) if settings.dry_run else None
        self._announcer = announcer = Announcer(
            connection.events, self.metrics, self._webhook, dry_run=settings.dry_run
        )
        self._watch = watch = NodeWatch(connection.credentials, ledger, rehearsal, connection.outage, alarm)
        writer = Writer(connection.api, ledger, rehearsal, connection.elector, announcer, watch.node_deleted)
        drainer = Drainer(connection.api, self.metrics.count_eviction)
        self._jobs = jobs = NodeJobs(
            ledger,
            writer,
            drainer,
            announcer,
            alarm,
            publish=connection.elector.renew_soon,
            own_pod=own_pod(),
            dry_run=settings.dry_run,
        )
        self._reconciler = Reconciler(ledger, watch, lookout, writer, jobs, announcer, alarm)

    def is_ready(self) -> bool:
        return self._watch.ready and not (self._is_leading() and self._lookout.failing)

    def read_notes(self, notes: Mapping[str, str]) -> None:
        self._ledger.schedule.note_start(lease_notes.read_last_start(notes), now())
        self._jobs.take_over(lease_notes.read_drains(notes))

    def check_leader(self, notes: Mapping[str, str]) -> None:
        theirs = lease_notes.read_policy(notes)
        if theirs not in (None, self._other_policy) and set(theirs or ()) != set(
            self._settings.policy_arguments
        ):
            self._other_policy = theirs
            log.warning(
                "Standing by for a leader with other settings, so ours are not in force. Unless this is an "
                "update, give each installation its own --leader-election-token-name",
                extra={"leader_policy": theirs},
            )

    def write_notes(self) -> Mapping[str, str]:
        notes = lease_notes.start_note(self._ledger.schedule.last_claim())
        if self._reconciler.pause_seen is not None:
            notes[lease_notes.PAUSE_SEEN] = self._reconciler.pause_seen
        notes |= lease_notes.nodes_note(lease_notes.DRAINS, self._jobs.progress())
        notes |= lease_notes.nodes_note(lease_notes.WAITS, self._announcer.waits.items())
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
