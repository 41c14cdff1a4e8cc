"""What a node keeps of rolls: its turn, in the record, its result in `draino/rolls`, and requests."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from typing import Any, Literal

import msgspec

from draino_py.core.errors import UsageError
from draino_py.core.objects.stored import Count, Seconds, Stored, Time, read_stored
from draino_py.core.objects.system_pods import SystemPod
from draino_py.core.policy.node_roll import TurnSpec, read_turn_spec
from draino_py.core.policy.repair import Verify
from draino_py.core.policy.values import parse_namespace
from draino_py.core.text import plain, short_digest
from draino_py.core.values.selectors import parse_selector

# The digest of a turn that proves nothing of the roll's steps.
NO_PATCH = "none"


class Uptime(Stored, frozen=True):
    """It changes if the node reboots or stops being ready, even while nobody watches."""

    boot_id: str
    ready_at: Time | None = None


class Versions(Stored, frozen=True):
    kernel: str = ""
    kubelet: str = ""


class Clock(Stored, frozen=True):
    """The time spent waiting, by reason."""

    seconds: dict[str, float] = msgspec.field(default_factory=dict)
    # The wait that is not yet counted there.
    reason: str = ""
    since: Time | None = None

    def totals(self, now: datetime) -> dict[str, float]:
        if not (self.reason and self.since):
            return self.seconds
        more = max((now - self.since).total_seconds(), 0)
        return self.seconds | {self.reason: round(self.seconds.get(self.reason, 0) + more, 1)}

    def switched(self, reason: str, now: datetime) -> "Clock":
        return self if reason == self.reason else Clock(self.totals(now), str(reason), now)


class Delay(Stored, frozen=True):
    """Since when pods have asked for time. It is kept on the node, where their owners cannot edit it."""

    since: Time
    # The first that asked.
    pods: tuple[str, ...] = ()
    noticed_at: Time | None = None


class Workload(Stored, frozen=True):
    """The controller of an evicted pod."""

    namespace: str
    uid: str
    # A label of its pods, by which the API server can find them.
    key: str = ""
    value: str = ""
    # Empty in a turn of 0.2.0.
    kind: str = ""
    name: str = ""
    # Whether it is of the API group `apps`.
    is_builtin: bool = False
    # Before the drain: how many of its pods were ready, and the digest of a StatefulSet's template.
    ready: Count | None = None
    template: str = ""


class Blocked(Stored, frozen=True):
    """The pods that a failed drain could not evict, and their budgets if nothing else held them."""

    pods: tuple[str, ...] = ()
    budgets: tuple[str, ...] = ()


class Turn(Stored, frozen=True):
    """A roll's order for one node."""

    # Its run: the roll, the revision, and when the run began.
    roll: str
    revision: str
    round: Time
    stage: str
    started_at: Time
    # The roll's own fields, so that the turn can end even if the roll is deleted.
    spec: dict[str, Any]
    by: str = ""
    before: Versions = Versions()
    # Its value of the stage's `oneAtATime` label.
    group: str = ""
    # By step, the digest of what its Job is made from. Empty if that is not known.
    templates: tuple[str, ...] = ()
    # Its next step has changed, and waits until a canary has tried it.
    untried: bool = False
    # The stage that its successor must belong to, if that is not its own.
    borrowed_from: str = ""
    # For a canary from another stage: the fields of the stage that it stands in for, if its check differs.
    canary_spec: dict[str, Any] | None = None
    # None in a turn of 0.2.0, whose stage says it.
    canary: bool | None = None
    soak_seconds: Seconds = 0
    # The node's `flaws` before the turn.
    flaws: tuple[str, ...] | None = None
    # For a canary: what its triggers looked at as the turn began.
    watched: tuple[str, ...] = ()
    # For a canary's `prepare`: why its Job may have harmed the node.
    doubt: str = ""
    # The system pods of an earlier turn's baseline, which may have broken since. None if there is none.
    owed_pods: tuple[SystemPod, ...] | None = None
    # How many times in a row the node has shown `onlyIf` again straight after a turn.
    repeats: Count = 0
    # A step has run, the awaited reboot has happened, or a canary awaits it. It never returns unchecked.
    started: bool = False
    # It was started by that wait, and by no step.
    had_no_step: bool = False
    steps_done: Count = 0
    # For `until: Rebooted`: the boot in which its drain ended, and whether another has followed.
    boot_id: str | None = None
    rebooted: bool = False
    # For a canary: the boot in which its latest step had worked.
    worked_in: str | None = None
    # Its pod may have run only after the reboot, so the node proves nothing as a canary.
    is_unproved: bool = False
    # For a canary: as it was when its `prepare` began, or when it was first ready after its latest step.
    checked_as: Uptime | None = None
    # Only a `retry` clears the failure. Its time stays.
    failure: str = ""
    failed_at: Time | None = None
    # What the Job that failed wrote last.
    output: str = ""
    cancelled: bool = False
    blocked: Blocked | None = None
    workloads: tuple[Workload, ...] = ()
    # By namespace and name, how many disruptions of each budget its drain uses.
    budgets: dict[str, Count] = msgspec.field(default_factory=dict)
    is_stateful: bool = False
    # When it was uncordoned, and when its workloads were ready after that.
    returned_at: Time | None = None
    settled_at: Time | None = None
    # Its roll's `draino/retried-workloads` when the wait for them began. Another value ends the wait.
    retried: str | None = None
    clock: Clock = Clock()

    def read(self) -> TurnSpec:
        """Raises UsageError unless all that goes into a request is sound."""
        for each in self.workloads:
            parse_namespace(each.namespace)
            parse_selector(f"{each.key or 'none'} in ({each.value})")
        if self.canary_spec is not None:
            _read_spec(msgspec.json.encode(self.canary_spec))
        return _read_spec(msgspec.json.encode(self.spec))

    @property
    def after_return(self) -> tuple[Verify, ...]:
        specs = (_read_spec(msgspec.json.encode(each)) for each in (self.spec, self.canary_spec) if each)
        return tuple(each.after_return for each in specs if each.after_return)

    @property
    def digest(self) -> str:
        return digest_of(self.read(), self.templates)

    @property
    def next_template(self) -> str:
        return next(iter(self.templates[self.steps_done :]), "")

    def was_cancelled_by(self, result: "TurnResult | None") -> bool:
        """The `cancel` of 0.2.0 wrote the turn's result while the turn was still on the record."""
        is_ended = result and result.result is not Result.WAITING and result.started_at == self.started_at
        return bool(is_ended) and self.canary is None

    def failed(self, why: str, now: datetime, output: str = "") -> "Turn":
        return self.replace(failure=plain(why, 500), failed_at=now, output=output)


def digest_of(spec: TurnSpec, templates: tuple[str, ...]) -> str:
    """Identifies a patch. A canary proves only the one that it was given."""
    return short_digest([spec.digest, templates])


@lru_cache(maxsize=64)  # The turns of a stage share one.
def _read_spec(text: bytes) -> TurnSpec:
    problems: list[str] = []
    spec = read_turn_spec(msgspec.json.decode(text), "spec", problems)
    if problems:
        raise UsageError(problems[0])
    return spec


class Result(StrEnum):
    # The turn ended before its first step, and the node waits for another.
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"
    WITHDRAWN = "withdrawn"
    # Only a run gives these.
    DELETED = "deleted"
    MISSED = "missed"
    EXCLUDED = "excluded"
    JOINED = "joined"


class Baseline(Stored, frozen=True):
    """How a canary was before its steps. Later turns go by it too, until its roll has got past it."""

    since: Time
    flaws: tuple[str, ...] = ()
    # None under `waitForSystemPods: 0s`.
    pods: tuple[SystemPod, ...] | None = None
    watched: tuple[str, ...] = ()


class TurnResult(Stored, frozen=True):
    """Written in the patch that ends the turn. The run copies it from there."""

    result: Result
    revision: str
    round: Time
    stage: str = ""
    started_at: Time | None = None
    ended_at: Time | None = None
    before: Versions = Versions()
    after: Versions = Versions()
    waited: dict[str, float] = msgspec.field(default_factory=dict)
    note: str = ""
    canary: bool | None = None
    soak_seconds: Seconds = 0
    flaws: tuple[str, ...] | None = None
    watched: tuple[str, ...] = ()
    repeats: Count = 0
    group: str = ""
    borrowed_from: str = ""
    # The `digest` of the turn, and how much of it has worked.
    digest: str = ""
    # For a canary: the CronJobs of its checks and its `prepare`. None if that was not recorded.
    checks: tuple[str, ...] | None = None
    steps_done: Count = 0
    rebooted: bool = False
    failed_at: Time | None = None
    output: str = ""
    # If it is the result of the roll's `prepare`, and no turn has begun: that CronJob.
    of_prepare: str = ""
    uptime: Uptime | None = None
    baseline: Baseline | None = None
    # Whether it had stateful pods under a budget. Such turns tend to take longer.
    is_stateful: bool = False
    # For a turn that ended before its first step: why, and what the next turn must wait for.
    reason: str = ""
    delay: Delay | None = None
    retry_at: Time | None = None
    backs_off: bool = False
    blocked: Blocked | None = None
    # Only 0.2.0 wrote these: the name and UID of the node that this one replaced, and its earlier revisions.
    replaces: tuple[str, str] | None = None
    earlier: dict[str, Time] = msgspec.field(default_factory=dict)

    @property
    def has_had_a_step(self) -> bool:
        return not self.of_prepare and bool(self.steps_done or self.rebooted or self.failed_at)


class RollRequest(Stored, frozen=True):
    verb: Literal["cancel", "retry"]
    roll: str
    at: Time
    by: str = ""


# By the name of each roll.
Results = Mapping[str, TurnResult]


class _Results(Stored, frozen=True):
    uid: str  # The node's, so that a copy on another node counts for nothing.
    rolls: dict[str, TurnResult]


class _Requests(Stored, frozen=True):
    uid: str
    requests: tuple[RollRequest, ...]


def encode_results(results: Results, uid: str) -> str | None:
    return msgspec.json.encode(_Results(uid, dict(results))).decode() if results else None


def decode_results(text: str, uid: str) -> Results:
    stored = read_stored(text, _Results)
    return stored.rolls if stored and stored.uid == uid else {}


def encode_requests(requests: tuple[RollRequest, ...], uid: str) -> str | None:
    return msgspec.json.encode(_Requests(uid, requests)).decode() if requests else None


def decode_requests(text: str, uid: str) -> tuple[RollRequest, ...]:
    stored = read_stored(text, _Requests)
    return stored.requests if stored and stored.uid == uid else ()
