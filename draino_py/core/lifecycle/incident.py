"""The DrainReport resource: what is kept of an incident after its node has forgotten it.

A report follows from the node's record alone. When the record goes, the same write moves it to the annotation
`draino/unreported`, where it stays until the report is written. So no stop of the operator loses anything.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

from draino_py.core.lifecycle.health import describe_faults
from draino_py.core.lifecycle.stages import stage_of
from draino_py.core.lifecycle.writes import Action, Write
from draino_py.core.objects.node import Node
from draino_py.core.objects.outcome import LeftPod
from draino_py.core.objects.record import Phase, Record, Report
from draino_py.core.policy.settings import Config
from draino_py.core.text import plain
from draino_py.core.values.times import format_time

MOST_PODS_NAMED = 250
# Only a history that has been failing for several incidents of one node loses the oldest.
MOST_UNREPORTED = 4

Spec = dict[str, Any]
# A node's UID, and when it was taken out.
Incident = tuple[str, datetime]


def incident_of(record: Record) -> Incident:
    return record.uid, record.cordoned_at


def is_an_incident(record: Record) -> bool:
    """A node is not out while `beforeDrain` is asked, or while it soaks."""
    return record.phase not in (Phase.PREPARING, Phase.SOAKING)


def with_history(write: Write, now: datetime) -> Write:
    """Adds what the node will soon no longer show, and keeps a record that the write ends."""
    node, old, record = write.node, write.node.own_record, write.record
    if old and is_an_incident(old) and not (record and record.cordoned_at == old.cordoned_at):
        has_returned = write.action is Action.UNCORDON or old.phase is Phase.SETTLING
        past = ended(old, node, "returned" if has_returned else "released", now)
        write = replace(write, unreported=(*node.unreported, past)[-MOST_UNREPORTED:])
    return replace(
        write, record=_with_report(record, write, now) if record and is_an_incident(record) else record
    )


def _with_report(record: Record, write: Write, now: datetime) -> Record:
    node, outcome, report = write.node, write.outcome, record.report or Report(write.cause)
    if asked := request.text if (request := node.request_at(now)) else record.turn and record.turn.by:
        report = report.replace(requested=plain(asked, 300))
    if outcome:
        left = [
            *outcome.left,
            *(LeftPod(each.pod, each.detail) for each in outcome.stuck),
            *(LeftPod(each.pod, "evicted, but the node is unreachable") for each in outcome.unconfirmed),
        ]
        report = report.replace(
            evicted=tuple(dict.fromkeys(report.evicted + outcome.evicted_pods))[:MOST_PODS_NAMED],
            left=tuple(LeftPod(each.pod, plain(each.reason, 200)) for each in left[:MOST_PODS_NAMED]),
        )
    return record if report == record.report else record.replace(report=report)


def ended(record: Record, node: Node, ending: str, now: datetime) -> Record:
    report = record.report or Report(describe_faults(node, record.conditions))
    return record.replace(report=report.replace(ending=ending, ended_at=now))


def report_of(node: str, record: Record) -> Spec:
    """A merge patch."""
    report = record.report or Report("")
    stages = {
        "faultAt": record.offending_since,
        "cordonedAt": record.cordoned_at,
        "drainStartedAt": record.started_at,
        "drainEndedAt": record.ended_at,
        "endedAt": report.ended_at,
    }
    state = "quarantined" if record.quarantine else record.phase.value
    if (attempt := record.running) and not record.is_in_service:
        state = stage_of(attempt)
    spec: Spec = {
        "node": node,
        "instance": record.owner,
        "policy": record.policy,
        "cause": report.cause,
        "requested": report.requested,
        "faults": list(dict.fromkeys(each.words for each in record.faults)),
        "triggers": list(record.triggers),
        "state": report.ending or state,
        "quarantine": record.quarantine,
        "failure": record.note,
        "podsEvicted": record.outcome and record.outcome.evicted,
        **{name: format_time(moment) for name, moment in stages.items() if moment},
    }
    spec = {key: value for key, value in spec.items() if value or value == 0}
    if record.outcome or report.evicted or report.left:
        spec["evicted"] = list(report.evicted)
        spec["left"] = [{"pod": each.pod, "reason": each.reason} for each in report.left]
    steps = [
        {
            "name": each.name,
            "startedAt": format_time(each.started_at),
            "result": each.result or "",
            "note": each.note,
        }
        | ({"output": each.output} if each.output and each.has_failed else {})
        | ({"endedAt": format_time(each.ended_at)} if each.ended_at else {})
        for each in record.attempts
    ]
    # None removes a step that was taken off the record, as it was never tried.
    return spec | {"steps": steps or None}


def expired(created: Iterable[tuple[datetime, str]], config: Config, now: datetime) -> list[str]:
    return [
        name
        for rank, (moment, name) in enumerate(sorted(created, reverse=True))
        if rank >= config.max_reports or now - moment > config.history_for
    ]
