"""What the record keeps of repairs: each step and check that was tried, and the node's earlier incidents."""

import math
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated, Self

from msgspec import Meta

from draino_py.core.errors import UsageError
from draino_py.core.objects.stored import Count, Stored, Time, read_stored
from draino_py.core.policy.repair import Verify
from draino_py.core.policy.values import (
    parse_api_version,
    parse_namespace,
    parse_object_name,
    parse_template_kind,
)

# More than any duration that can be written.
LONGEST_TIMEOUT = timedelta(days=365 * 600)


class Kind(StrEnum):
    STEP = "step"
    CHECK = "check"
    # A roll's `beforeDrain` or `afterReturn`.
    GATE = "gate"
    # A roll's `prepare`.
    PREPARE = "prepare"
    # A person let the node out of quarantine, so the steps begin again.
    RETRY = "retry"


class Ending(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed-out"
    # A check that passed before the fault came back.
    OUTDATED = "outdated"


class RepairAttempt(Stored, frozen=True):
    """It holds all that the step said, so that no edit of the policy changes one that is under way."""

    name: str
    kind: Kind
    started_at: Time
    deadline: Time
    namespace: str = ""
    # The CronJob's name, or the template's.
    source: str = ""
    # Set only for a template.
    api_version: str = ""
    template_kind: str = ""
    on_node: bool = False
    reboots: bool = False
    fences: bool = False
    boot_id: str = ""
    # If set, its Job is made only from a jobTemplate with this digest.
    template: str = ""
    # It belongs to a turn, and not to a fault. No attempt counts for both.
    planned: bool = False
    revision: str = ""
    # Its Job may delete the node, and must still run to its end.
    outlives_node: bool = False
    # Its Job, or its remediation, has been seen. It is never made again.
    created: bool = False
    # Why its Job is to be deleted, unless its pod turns out to have started.
    withdrawal: str = ""
    # For a roll's step that reboots its own node: whether its pod was seen to start before the reboot, and
    # whether that has come. `boot_id` is then the boot that followed.
    seen_to_start: bool = False
    rebooted: bool = False
    # It had taken its node down when it timed out, so a new boot is its doing.
    left_it_down: bool = False
    # It had done its part when it timed out, and the node still lacked a version.
    ran_in_vain: bool = False
    result: Ending | None = None
    ended_at: Time | None = None
    note: str = ""
    # The last lines of its termination message. They go into no event.
    output: str = ""

    def check(self) -> None:
        """Raises UsageError unless its times can be added to, and its names can go into a request."""
        if not timedelta() <= self.timeout <= LONGEST_TIMEOUT:
            raise UsageError("an attempt's deadline does not fit its start")
        if self.kind is Kind.RETRY and self.result:
            return
        parse_namespace(self.namespace)
        parse_object_name(self.source)
        if self.template_kind:
            parse_template_kind(self.template_kind)
            parse_api_version(self.api_version)

    @property
    def has_failed(self) -> bool:
        return self.result in (Ending.FAILED, Ending.TIMED_OUT)

    @property
    def maker(self) -> tuple[str, str, str]:
        """The API version, kind and namespace of what is made for it. A Job has only the namespace."""
        return self.api_version, self.template_kind.removesuffix("Template"), self.namespace

    @property
    def timeout(self) -> timedelta:
        """Until its Job has been seen. The deadline then moves, if the Job was made late."""
        return self.deadline - self.started_at

    @property
    def title(self) -> str:
        return {Kind.CHECK: "the check", Kind.PREPARE: "the prepare Job"}.get(
            self.kind, f"the {self.kind} {self.name}"
        )


class Check(Stored, frozen=True):
    cron_job: Annotated[str, Meta(pattern="^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", max_length=253)]
    seconds: Count

    @classmethod
    def of(cls, verify: Verify) -> Self:
        return cls(verify.cron_job, min(math.ceil(verify.timeout.total_seconds()), 2**31))

    @property
    def verify(self) -> Verify:
        return Verify(self.cron_job, timedelta(seconds=self.seconds))


class Past(Stored, frozen=True):
    """The incidents before this one. Between two, it is the annotation `draino/incidents`."""

    uid: str
    cordons: tuple[Time, ...] = ()
    # The step that seemed to work, and when.
    step: str = ""
    step_at: Time | None = None
    # Under which policy and when a fault last sent it into repair, in case the Lease is lost.
    repaired: tuple[str, Time] | None = None


def recall(text: str, uid: str, within: timedelta, now: datetime) -> Past:
    """What is damaged, too old, or about another node counts for nothing."""
    if not (past := read_stored(text, Past)) or past.uid != uid:
        return Past(uid)
    cordons = tuple(each for each in past.cordons if now - each <= within)
    is_relapse = past.step_at is not None and now - past.step_at <= within
    return past.replace(cordons=cordons) if is_relapse else Past(uid, cordons, repaired=past.repaired)
