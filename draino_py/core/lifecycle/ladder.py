"""The ladder of repair steps: which one is next, and how one has gone."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from hashlib import sha256

from draino_py.core.lifecycle.waits import Wait
from draino_py.core.objects.attempts import Ending, Kind, RepairAttempt
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Record
from draino_py.core.policy.repair import RepairStep, Verify
from draino_py.core.policy.settings import Policy
from draino_py.core.values.times import EARLIEST, format_exact_time

# The Job controller needs far less.
POD_PATIENCE = timedelta(seconds=30)


@dataclass(frozen=True, slots=True)
class Work:
    """The Job of an attempt, or its remediation."""

    # None if that is not known. `message` then says why, if it cannot be read.
    exists: bool | None
    # None while it runs.
    succeeded: bool | None = None
    # A remediator says that it is at work.
    is_processing: bool = False
    message: str = ""
    created_at: datetime = EARLIEST
    # False only if it is known that no pod of the Job has started.
    has_run: bool = True
    has_pod: bool = True
    # Its pod has reached the node that it is for, and nothing says why it should not start there.
    is_delivered: bool = False
    # `has_run` follows only from what has happened to the node.
    is_presumed: bool = False
    # A reboot ended its pod, which will never say so.
    is_cut_off: bool = False
    # Set once its pod has ended, though the Job may not say so yet.
    pod_succeeded: bool | None = None
    # How its pod failed, if no reboot can have been the cause.
    own_failure: str = ""
    # The last lines of that pod's termination message.
    output: str = ""
    # Someone deleted the Job's pod, so its end is no result.
    is_interrupted: bool = False
    # Why it cannot be made, or its pod cannot start, and whether the API server has said no.
    obstacle: str = ""
    is_refused: bool = False
    # No request to make it can still land, and none has.
    is_settled: bool = False
    # An earlier leader may have made it so long ago that it has run and been collected.
    may_have_expired: bool = False

    @property
    def is_lost(self) -> bool:
        return self.exists is False or self.is_interrupted


def steps_left(record: Record, policy: Policy) -> tuple[RepairStep, ...]:
    """After the last one tried; for a relapse, after the one that seemed to work. None runs twice."""
    steps, names = policy.repair_steps, [step.name for step in policy.repair_steps]
    last = names.index(record.past.step) if record.past and record.past.step in names else -1
    for attempt in record.attempts:
        if attempt.kind is Kind.RETRY:
            last = -1
        elif attempt.kind is Kind.STEP and not attempt.planned:
            # One that has been renamed since is known by what it runs.
            same = (at for at, step in enumerate(steps) if at > last and step.source == attempt.source)
            last = max(last, names.index(attempt.name) if attempt.name in names else next(same, -1))
    return steps[last + 1 :]


def wanted_work(record: Record) -> list[RepairAttempt]:
    """The attempts that should have a Job or a remediation. The collector deletes whatever else we made.

    A remediation stays until the node returns, as deleting one can make its remediator uncordon the node.
    """
    latest = {each.maker: each for each in record.attempts if each.template_kind or each is record.running}
    return list(latest.values())


def step_attempt(step: RepairStep, node: Node, namespace: str, now: datetime) -> RepairAttempt:
    template = step.template
    return RepairAttempt(
        step.name,
        Kind.STEP,
        now,
        now + step.timeout,
        namespace=template.namespace if template else namespace,
        source=step.source,
        api_version=template.api_version if template else "",
        template_kind=template.kind if template else "",
        on_node=step.on_node,
        reboots=step.reboots,
        fences=step.fences,
        boot_id=node.boot_id,
    )


def check_attempt(verify: Verify, namespace: str, now: datetime) -> RepairAttempt:
    return RepairAttempt(
        "verify", Kind.CHECK, now, now + verify.timeout, namespace, verify.cron_job, on_node=True
    )


def gate_attempt(name: str, gate: Verify, namespace: str, now: datetime) -> RepairAttempt:
    return RepairAttempt(name, Kind.GATE, now, now + gate.timeout, namespace, gate.cron_job, planned=True)


def prepare_attempt(job: Verify, namespace: str, now: datetime) -> RepairAttempt:
    return gate_attempt("prepare", job, namespace, now).replace(kind=Kind.PREPARE, on_node=True)


def is_same_action(one: RepairAttempt, other: RepairAttempt) -> bool:
    """`one` is about to start. Once `other` has its Job, its deadline has moved and no longer counts."""
    deadline = other.deadline if other.created else other.started_at + one.timeout
    same = {
        "started_at": other.started_at,
        "boot_id": other.boot_id,
        "created": other.created,
        "revision": other.revision,
    }
    return (
        one.replace(**same, deadline=deadline, rebooted=other.rebooted, seen_to_start=other.seen_to_start)
        == other
    )


def is_as_planned(node: Node, planned: Node) -> bool:
    """Asked of a fresh read, just before a Job is made. Only a dead node may get a step with pods on it."""
    record = node.own_record
    is_due = record and record.running and (node.unschedulable or record.is_in_service)
    return bool(is_due) and (node.is_dead, node.is_down) == (planned.is_dead, planned.is_down)


def unique_name(prefix: str, record: Record, attempt: RepairAttempt | None = None) -> str:
    """The same for whoever reads the record, so that nobody makes a second Job or report after a crash."""
    moments = [record.cordoned_at, *([attempt.started_at] if attempt else [])]
    digest = sha256(" ".join([record.uid, *map(format_exact_time, moments)]).encode()).hexdigest()
    return f"{prefix.replace('.', '-')[:45].rstrip('-')}-{digest[:10]}"


def job_name(node: Node, record: Record, attempt: RepairAttempt) -> str:
    return unique_name(f"{attempt.name[:15]}-{node.name}", record, attempt)


def has_rebooted(node: Node, attempt: RepairAttempt) -> bool:
    return node.boot_id not in ("", attempt.boot_id)


def as_far_as_known(work: Work, attempt: RepairAttempt, node: Node, now: datetime) -> Work:
    """A pod that reboots its node may never report. If it never starts there, the machine is at fault."""
    is_over = now >= attempt.deadline or work.succeeded is not None or work.is_lost
    was_rebooted = attempt.rebooted or (attempt.reboots and has_rebooted(node, attempt))
    if work.is_delivered and (is_over or node.is_down or was_rebooted):
        return replace(work, has_run=True, is_presumed=not work.has_run)
    return work


def with_its_reboot(attempt: RepairAttempt, work: Work, node: Node) -> RepairAttempt:
    """Notes whether the pod or the reboot came first, as the reboot may have another cause."""
    if not _is_judged_by_its_pod(attempt):
        return attempt
    if attempt.rebooted:  # A pod that started only after the first reboot has caused the second.
        is_its_own = has_rebooted(node, attempt) and not (attempt.seen_to_start or work.is_presumed)
        return attempt.replace(boot_id=node.boot_id, seen_to_start=True) if is_its_own else attempt
    if has_rebooted(node, attempt):
        return attempt.replace(boot_id=node.boot_id, rebooted=True)
    return attempt if attempt.seen_to_start or work.is_presumed else attempt.replace(seen_to_start=True)


def _is_judged_by_its_pod(attempt: RepairAttempt) -> bool:
    """A fault that heals shows that a repair has run. Of a roll's reboot, only the pod's end shows that."""
    return attempt.planned and _dies_with_the_node(attempt)


def may_have_followed_its_reboot(attempt: RepairAttempt, work: Work) -> bool:
    """True for a pod that ended by itself, and that nobody saw start before the reboot."""
    return (
        _is_judged_by_its_pod(attempt)
        and bool(work.succeeded or work.pod_succeeded)
        and not attempt.seen_to_start
    )


def obstacle_to(work: Work, now: datetime) -> str:
    """What keeps a step or a check from starting, through no fault of the node."""
    if work.exists and not (work.has_run or work.has_pod) and now >= work.created_at + POD_PATIENCE:
        return work.obstacle or "its Job has no pod; `kubectl describe job` says why"
    return work.obstacle


def why_not_tried(attempt: RepairAttempt, work: Work, now: datetime) -> str:
    """For one whose Job was made and is now over. Only a machine's own result counts against it."""
    if work.is_lost and (attempt.kind is not Kind.STEP or not work.has_run):
        return "someone deleted its Job, or the Job's pod"
    if not work.has_run and (now >= attempt.deadline or work.succeeded is False):
        return obstacle_to(work, now) or "its pod never started"
    return ""


def has_worked(attempt: RepairAttempt, work: Work, node: Node) -> bool:
    """Whether it has done its part. The fault may still be there."""
    if _is_judged_by_its_pod(attempt):
        was_rebooted = attempt.rebooted or has_rebooted(node, attempt)
        return was_rebooted and _has_ended(work) and node.has_status("Ready", "True")
    # A fault that heals, or a reboot, can show that it worked, if a remediator is silent or a Job is gone.
    is_silent = work.is_lost or (attempt.template_kind and not work.is_processing)
    has_finished = work.succeeded or (is_silent and _node_can_tell(attempt)) or _dies_with_the_node(attempt)
    return bool(has_finished) and (not attempt.reboots or _is_back(node, attempt))


def how_it_ended(
    attempt: RepairAttempt, work: Work, node: Node, unhealed: Wait | None, now: datetime
) -> tuple[Ending, str] | None:
    """For one that was tried. None while it goes on."""
    if work.succeeded is False and not _dies_with_the_node(attempt):
        return Ending.FAILED, work.message
    if work.own_failure and attempt.planned and attempt.kind is Kind.STEP:
        return Ending.FAILED, work.own_failure
    if work.is_lost and (_is_judged_by_its_pod(attempt) or not _node_can_tell(attempt)):
        when = "its pod had reached the node, where it may have run" if work.is_presumed else "it had started"
        return Ending.FAILED, f"it was deleted after {when}"
    if attempt.rebooted and has_rebooted(node, attempt) and not _has_ended(work):
        # The kubelet may be running the pod again at every boot.
        return Ending.FAILED, "the node rebooted twice, and the step's pod has not ended"
    is_done = has_worked(attempt, work, node)
    if is_done and (unhealed is None or attempt.kind is not Kind.STEP):
        return Ending.SUCCEEDED, ""
    if now < attempt.deadline or (is_done and unhealed and unhealed.until):
        return None
    if is_done and unhealed:
        return Ending.TIMED_OUT, f"it ran, but {unhealed.detail}"
    is_away = attempt.reboots and not (_is_back(node, attempt) or (attempt.rebooted and not node.is_down))
    undone = "the node did not come back with a new bootID" if is_away else "it did not finish"
    return Ending.TIMED_OUT, undone + (f": {work.message}" if work.message else "")


def _has_ended(work: Work) -> bool:
    has_an_end = work.succeeded is not None or work.is_cut_off or work.pod_succeeded is not None
    return has_an_end and not (work.is_presumed or work.is_lost)


def _dies_with_the_node(attempt: RepairAttempt) -> bool:
    """A Job that reboots its own node ends as Failed, so only the node can tell how it went."""
    return attempt.reboots and attempt.on_node


def _node_can_tell(attempt: RepairAttempt) -> bool:
    return attempt.reboots or not attempt.planned


def _is_back(node: Node, attempt: RepairAttempt) -> bool:
    return has_rebooted(node, attempt) and node.has_status("Ready", "True")
