"""The wording of every event, with its log line, its metric and its webhook message."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from draino_py.cluster.events import Event, EventRecorder
from draino_py.core.lifecycle.gates.put_back import IN_VAIN, REMEDIATING
from draino_py.core.lifecycle.gates.quorum import MEMBER_UNSOUND
from draino_py.core.lifecycle.gates.stops import REPAIR_NOT_READY
from draino_py.core.lifecycle.gates.system_pods import SYSTEM_PODS
from draino_py.core.lifecycle.gates.take_down import PODS_LEFT, VOLUMES
from draino_py.core.lifecycle.gates.take_out import BUFFER, CONCURRENT_DRAINS, UNREADABLE
from draino_py.core.lifecycle.handlers.turn import WORKLOAD_DOWN, WORKLOADS
from draino_py.core.lifecycle.plan import Plan
from draino_py.core.lifecycle.upcoming import BOOKED
from draino_py.core.lifecycle.waits import CHECK_FAILED, CHECKING, REFUSED, Reason, Wait
from draino_py.core.lifecycle.writes import BESIDE_THE_RECORD, TAINTING, Action, Write
from draino_py.core.objects.attempts import Ending, Kind, RepairAttempt
from draino_py.core.objects.node import Node
from draino_py.core.objects.node_roll import RollStatus
from draino_py.core.objects.outcome import Outcome
from draino_py.core.objects.record import Phase, Record
from draino_py.core.policy.settings import Policy
from draino_py.core.values.keys import WAITING_TAINT
from draino_py.core.values.times import format_time
from draino_py.operator.reporting.metrics import FAILED, SUCCEEDED, Metrics
from draino_py.operator.reporting.webhook import Webhook
from draino_py.operator.runtime.wakeup import now

log = logging.getLogger(__name__)

POSTED = frozenset(
    {
        "CordonSucceeded",
        "CordonFailed",
        "DrainSucceeded",
        "DrainFailed",
        "UncordonSucceeded",
        "UncordonFailed",
        "RepairSucceeded",
        "RepairFailed",
        "StepSucceeded",
        "StepFailed",
        "VerifyFailed",
        "NodeFenced",
        "NodeQuarantined",
        "ReserveTimedOut",
    }
)


# The event for a refused write, where it is not one of draino's own.
REFUSALS = {
    Action.FINISH: ("DrainFinishFailed", "Recording the end of the drain failed"),
    Action.HALT: ("DrainHaltFailed", "Stopped evicting, but recording that failed"),
    Action.HAND_OVER: ("DrainHandOverFailed", "Handing the node over failed"),
    Action.TAKE_BACK: ("DrainHandOverFailed", "Undoing the hand-over failed"),
    **dict.fromkeys(
        (
            Action.PREPARE,
            Action.REPAIR,
            Action.END_REPAIR,
            Action.NOT_TRIED,
            Action.FENCE,
            Action.QUARANTINE,
            Action.LET_OUT,
            Action.ORDER,
        ),
        ("RepairRecordFailed", "Recording a step or a check failed"),
    ),
    **dict.fromkeys(
        (
            Action.ADOPT,
            Action.AMEND,
            Action.REPORTED,
            Action.NOTE,
            Action.SOAK,
            Action.RESERVE,
            Action.GIVE_UP_RESERVING,
        ),
        ("DrainRecordFailed", "Updating the record failed"),
    ),
    **dict.fromkeys(TAINTING, ("WaitingTaintFailed", f"Changing the taint {WAITING_TAINT} failed")),
}
# The event for a write that needs no more than its `why`: its reason, its message, and if it is bad news.
PLAIN_EVENTS = {
    Action.RESERVE: ("ReserveStarting", "Making placeholders: {}", False),
    Action.GIVE_UP_RESERVING: ("ReserveTimedOut", "Gave up its placeholders {}", True),
    Action.START: ("DrainStarting", "Draining node: {}", False),
    Action.HALT: ("DrainHalted", "Stopped evicting: {}", False),
    Action.HAND_OVER: ("DrainHandedOver", "Handed node over: {}", False),
    Action.FENCE: ("NodeFenced", "Set the out-of-service taint: {} proved the machine off", False),
    Action.QUARANTINE: ("NodeQuarantined", "Quarantined node: {}", True),
    Action.LET_OUT: ("QuarantineLifted", "Let node out of quarantine", False),
    Action.ORDER: ("TurnChanged", "{}", False),
    Action.RELEASE: ("DrainReleased", "Released node: {}", False),
}
# The plugin runs the planner too, but cannot learn of these by itself.
LEADER_ONLY = (
    REFUSED,
    CHECK_FAILED,
    PODS_LEFT,
    VOLUMES,
    REPAIR_NOT_READY,
    REMEDIATING,
    IN_VAIN,
    WORKLOADS,
    WORKLOAD_DOWN,
    SYSTEM_PODS,
    MEMBER_UNSOUND,
)


class EventReporter:
    def __init__(self, events: EventRecorder, metrics: Metrics, webhook: Webhook, aside: str = "") -> None:
        """`aside` ends every message."""
        self._events, self._metrics, self._webhook, self._aside = events, metrics, webhook, aside
        self._told: dict[str, Reason] = {}
        self.waits: dict[str, Wait] = {}

    def landed(self, write: Write) -> None:
        """Reported afterwards, so that no event tells of a write that did not happen."""
        node, old, record = write.node, write.node.own_record, write.record
        say, why = (
            partial(self._say, node, is_planned=write.is_planned),
            f": {write.why}" if write.why else "",
        )
        if old and write.action not in BESIDE_THE_RECORD:
            if old.fenced and not (record and record.fenced):
                say("NodeUnfenced", "Lifted the out-of-service taint")
            is_still_cordoned = node.unschedulable and write.action is not Action.UNCORDON
            if old.cordoned_by and record and not record.cordoned_by and is_still_cordoned:
                log.info("The cordon is now someone else's, and will stay", extra={"node": node.name})
        match write.action, record:
            case action, _ if action in PLAIN_EVENTS:
                reason, words, is_bad = PLAIN_EVENTS[action]
                say(
                    reason,
                    words.format(write.why).removesuffix(": "),
                    logging.WARNING if is_bad else logging.INFO,
                )
            case Action.NOT_TRIED, _:
                is_a_rolls = old and old.running and old.running.planned
                say(
                    "StepNotStarted" if is_a_rolls else "RepairNotStarted",
                    f"Withdrew {write.why}",
                    logging.WARNING,
                )
            case Action.CORDON, Record() as record:
                cause = write.cause + (f", by policy {record.policy}" if record.policy else "")
                say("CordonStarting", "Cordoning node", logging.DEBUG)
                say("CordonSucceeded", f"Cordoned node{' again' if why else ''} for {cause}{why}")
                self._metrics.cordoned.labels(SUCCEEDED).inc()
                if not record.running and record.phase in (Phase.SCHEDULED, Phase.SKIPPED):
                    self._queued(say, record)
            case Action.SCHEDULE | Action.SKIP, Record() as record:
                self._queued(say, record)
            case Action.ADOPT, Record() as record:
                log.info("Took over a node from draino", extra={"node": node.name, "phase": record.phase})
            case Action.AVOID | Action.STOP_AVOIDING, _:
                verb = "Set" if write.action is Action.AVOID else "Lifted"
                log.info(f"{verb} the taint {WAITING_TAINT}{self._aside}", extra={"node": node.name})
            case Action.FINISH, Record() as record if outcome := write.outcome:
                if outcome.succeeded:
                    say("DrainSucceeded", f"Drained node{why}", outcome=outcome)
                else:
                    say("DrainFailed", f"Draining failed{why}", logging.WARNING, outcome)
                self._metrics.count_drain(
                    SUCCEEDED if outcome.succeeded else FAILED, outcome.seconds, record.policy
                )
            case Action.PREPARE | Action.REPAIR | Action.END_REPAIR, Record() as record:
                self._attempted(say, record.attempts[-1])
            case Action.UNCORDON, _:
                if old and old.faults:
                    self._metrics.recovery_seconds.observe((now() - old.offending_since).total_seconds())
                say("UncordonStarting", "Uncordoning node", logging.DEBUG)
                say("UncordonSucceeded", f"Uncordoned node{why}")
                self._metrics.uncordoned.labels(SUCCEEDED).inc()

    def refused(self, write: Write, error: str) -> None:
        node = write.node
        match write.action:
            case Action.CORDON:
                self._say(node, "CordonStarting", "Cordoning node", logging.DEBUG)
                self._say(node, "CordonFailed", f"Cordoning failed: {error}", logging.WARNING)
                self._metrics.cordoned.labels(FAILED).inc()
            case Action.UNCORDON | Action.RELEASE:
                self._say(node, "UncordonStarting", "Uncordoning node", logging.DEBUG)
                self._say(node, "UncordonFailed", f"Uncordoning failed: {error}", logging.WARNING)
                self._metrics.uncordoned.labels(FAILED).inc()
            case _:
                reason, words = REFUSALS.get(
                    write.action, ("DrainSchedulingFailed", "Drain scheduling failed")
                )
                self._say(node, reason, f"{words}: {error}", logging.WARNING)
                self._metrics.scheduled.labels(FAILED).inc()

    def blocked(self, node: Node, why: str) -> None:
        self._say(node, "DrainBlocked", f"The drain is blocked: {why}", logging.WARNING)

    def planned(self, plan: Plan, pools: Sequence[Policy], rolls: Mapping[str, RollStatus]) -> None:
        """One event each time the reason that a node waits for changes."""
        self._metrics.show(plan, pools, rolls)
        waiting = [(each.node, each.wait) for each in plan.statuses if each.wait]
        self.waits = {node.name: wait for node, wait in waiting if wait.reason in LEADER_ONLY}
        told, self._told = self._told, {}
        for node, wait in waiting:
            if wait.reason.is_routine:
                if node.uid in told and _is_interlude(told[node.uid], wait.reason):
                    self._told[node.uid] = told[node.uid]
                continue
            self._told[node.uid] = wait.reason
            if told.get(node.uid) is wait.reason:
                continue
            if wait.reason is BOOKED:
                words = plan.cases[node.name].words
                self._say(node, "DrainBooked", f"For {words}, {wait.detail}", is_planned=True)
                continue
            if wait.reason is UNREADABLE:
                self._say(
                    node, "DrainRecordUnreadable", f"Leaving node alone: {wait.detail}", logging.WARNING
                )
            else:
                level = logging.WARNING if wait.reason is CHECK_FAILED else logging.INFO
                self._say(
                    node,
                    "DrainHeld",
                    f"Holding node: {wait.detail}",
                    level,
                    is_planned=plan.cases[node.name].is_planned,
                )
            self._webhook.held(node.name, wait)

    def _attempted(self, say: Callable[..., None], attempt: RepairAttempt) -> None:
        kinds = {Kind.CHECK: "Verify", Kind.GATE: "Gate", Kind.PREPARE: "Prepare"}
        kind, title = kinds.get(attempt.kind, "Step" if attempt.planned else "Repair"), attempt.title
        if attempt.result is None:
            say(f"{kind}Starting", f"Starting {title}, from {attempt.namespace}/{attempt.source}")
            return
        if attempt.result is Ending.SUCCEEDED:
            say(f"{kind}Succeeded", f"Finished {title}")
        else:
            say(f"{kind}Failed", f"Gave up on {title} ({attempt.result}): {attempt.note}", logging.WARNING)
        self._metrics.attempts.labels(attempt.kind, attempt.result).inc()

    def _queued(self, say: Callable[..., None], record: Record) -> None:
        if record.phase is Phase.SKIPPED:
            say("DrainSkipped", f"Will not drain node: {record.note}")
        else:
            say("DrainScheduled", f"Will drain node after {format_time(record.expected_at)}")
            self._metrics.scheduled.labels(SUCCEEDED).inc()

    def _say(
        self,
        node: Node,
        reason: str,
        message: str,
        level: int = logging.INFO,
        outcome: Outcome | None = None,
        *,
        is_planned: bool = False,
    ) -> None:
        message += self._aside
        log.log(level, message, extra={"node": node.name, "reason": reason})
        type_ = "Normal" if is_planned and level < logging.WARNING else "Warning"
        self._events.emit(Event(node.name, node.uid, reason, message, type_))
        if reason in POSTED:
            self._webhook.tell(reason, node.name, message, outcome)


def _is_interlude(told: Reason, now: Reason) -> bool:
    """A node far back in the queue meets these again at every drain ahead of it. They get no new event."""
    return now is CHECKING or (told, now) == (CONCURRENT_DRAINS, BUFFER)
