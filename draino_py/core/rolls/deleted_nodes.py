"""What a run still waits for when a node is deleted as planned: its last step's Job, and its workloads."""

from datetime import datetime, timedelta

from draino_py.core.lifecycle.ladder import Work
from draino_py.core.lifecycle.planner import Planner
from draino_py.core.objects.node import Node
from draino_py.core.objects.run import RunNode
from draino_py.core.rolls.results import failed
from draino_py.core.rolls.usage import Usage
from draino_py.core.text import plain

# A pod can delete its node before the kubelet has reported that it runs.
REPORT_OF_A_START = timedelta(seconds=5)
LOOK_AGAIN = timedelta(seconds=1)


def with_its_job(row: RunNode, roll_says_yes: bool, planner: Planner) -> RunNode:
    """The collector deletes the Job once the row no longer has it."""
    assert row.job
    assert row.deleted_at
    fleet, attempt = planner.fleet, row.job.attempt
    work = fleet.state.works.get((row.uid, attempt.started_at))
    if work is None or work.exists is None:
        if work and work.message and fleet.now >= row.deleted_at + attempt.timeout:
            return _failed(row, f"its Job cannot be read: {work.message}", fleet.now)
        planner.wake_at(row.deleted_at + attempt.timeout if work else fleet.now + LOOK_AGAIN)
    elif not (row.stepped_at or (work.exists and work.has_run)):
        may_start = roll_says_yes and work.exists and not (work.obstacle or row.name in fleet.index.nodes)
        if not may_start or fleet.now >= row.deleted_at + REPORT_OF_A_START:
            return row.replace(job=None)
        planner.wake_at(row.deleted_at + REPORT_OF_A_START)
    elif ended := _ended(row, work, fleet.now):
        return ended
    else:
        row = row.replace(stepped_at=row.stepped_at or row.deleted_at)
        planner.wake_at(work.created_at + attempt.timeout)
    assert row.job
    planner.plan.jobs_of_the_deleted.append((Node(row.name, row.uid), row.job.name, attempt))
    return row


def _ended(row: RunNode, work: Work, now: datetime) -> RunNode | None:
    assert row.job
    if work.succeeded or work.pod_succeeded:
        return row.replace(job=None, lacks_a_step=False, stepped_at=row.stepped_at or row.deleted_at)
    if work.is_lost:
        return _failed(row, "it was deleted after it had started", now)
    if work.succeeded is False or work.pod_succeeded is False:
        return _failed(row, work.own_failure or work.message, now, work.output)
    return (
        _failed(row, "it did not finish", now) if now >= work.created_at + row.job.attempt.timeout else None
    )


def _failed(row: RunNode, why: str, now: datetime, output: str = "") -> RunNode:
    assert row.job
    why = plain(f"it is deleted, and {row.job.attempt.title} of its roll has failed: {why}", 500)
    return failed(row.replace(job=None, needs_successor=False), why, now, output)


def await_workloads(usage: Usage, planner: Planner) -> None:
    spec, fleet = usage.roll.spec, usage.fleet
    for row in (each for each in usage.awaited() if each.workloads):
        assert row.deleted_at
        longest = None if spec.max_pod_delay is None else max(spec.max_pod_delay, spec.wait_for_workloads)
        ends = None if longest is None else row.deleted_at + longest
        if (
            fleet.state.unready.get(row.uid) == []
            or not spec.wait_for_workloads
            or (ends and fleet.now >= ends)
        ):
            usage.learnt.append(row.replace(workloads=()))
        else:
            planner.plan.workloads_of_the_deleted[row.uid] = row.workloads
            planner.wake_at(ends)
