"""The first rule of a roll: nothing starts without a yes. Whatever is not known is a no."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.flaws import suspect_flaw
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates.stops import REPAIR_NOT_READY
from draino_py.core.lifecycle.gates.system_pods import are_watched, not_ready
from draino_py.core.lifecycle.handlers.turn import WORKLOADS, why_workloads_hold
from draino_py.core.lifecycle.permits import ROLL_UNKNOWN, Permit
from draino_py.core.lifecycle.waits import CHECKING, DOCTOR, Reason, Wait
from draino_py.core.objects.turn import Turn
from draino_py.core.policy.windows import next_open
from draino_py.core.rolls.bookings import why_a_slot_is_booked
from draino_py.core.rolls.cache import RollCache
from draino_py.core.rolls.limits import (
    EDIT_ROLL,
    ROLL_STOPPED,
    STAGE,
    why_alerted,
    why_over_a_limit,
    why_past_the_api_server,
    why_stopped,
)
from draino_py.core.rolls.pace import why_too_late
from draino_py.core.rolls.resources import NO_RUNS
from draino_py.core.rolls.run import Run
from draino_py.core.rolls.stages import (
    next_nodes,
    why_a_canary_is_broken,
    why_a_stage_is_empty,
    why_out_of_order,
    why_soaking,
)
from draino_py.core.rolls.usage import Usage
from draino_py.core.text import plain, some
from draino_py.core.values.keys import RETRIED_WORKLOADS_ANNOTATION

ROLL_PAUSED = Reason("roll-paused", "Its roll is paused", EDIT_ROLL, routine=True)
ROLL_GONE = Reason("roll-gone", "Its roll is deleted or invalid, or has gone on to another run", EDIT_ROLL)
RUN_NOT_READY = Reason("run-not-ready", "Its NodeRollRun cannot be stored", DOCTOR, "DrainoRollStopped", True)


def _why_not_cleared(turn: Turn, usage: Usage) -> Wait | None:
    """After the next node was cordoned, a soak may begin again or be made longer, or a canary be lost."""
    soaking = usage.run.soaking
    if not turn.started:
        return why_soaking(soaking, usage)
    if not (soaking or usage.without_a_canary):
        return None
    if (digest := turn.digest) in usage.without_a_canary:
        return Wait(STAGE, "the canary of its steps is lost, and another must soak first")
    own = (uid for uid in soaking if (its := usage.run.rows[uid].turn) and its.digest == digest)
    return why_soaking(set(own), usage)


def _awaits_its_check(case: Case) -> bool:
    if not (case.record and case.turn and case.turn.has_worked) or case.node.hold or case.node.leaving:
        return False
    is_owed = case.check or case.record.owes_system_pods
    return bool(is_owed) and not (case.turn.turn.failure or case.turn.turn.cancelled)


def _harm_in_its_turn(case: Case, fleet: Fleet) -> str:
    """For a canary that has had its steps. No further one begins while this one may be about to fail."""
    if not (case.turn and case.turn.turn.canary and case.turn.has_worked):
        return ""
    if case.turn.turn.failure or case.turn.turn.cancelled:
        return ""
    if flaw := suspect_flaw(case.turn.turn.flaws, case):
        return f"it has the {flaw}"
    if case.diagnosis.fires_at:
        return "it shows a condition that may be a fault"
    if not (case.record and are_watched(case, fleet)):
        return "it is not ready" if case.node.is_down else ""
    late = not_ready(case, fleet, case.record.system_pods or case.record.soak_pods)
    if isinstance(late, Wait):
        return late.detail
    return plain(f"{some(late, 3)} is not ready", 500) if late else ""


class Permits:
    """For one plan. `usages` and `cases` are by the name of the roll."""

    def __init__(
        self, cache: RollCache, fleet: Fleet, usages: Mapping[str, Usage], cases: Mapping[str, Sequence[Case]]
    ) -> None:
        self._cache, self._fleet, self._usages, self._cases = cache, fleet, usages, cases
        self._permits: dict[str, Permit] = {}
        self._wants_a_slot: dict[str, bool] = {}

    def of(self, turn: Turn) -> Permit:
        usage = self._usages.get(turn.roll)
        if not (usage and usage.run.owns(turn)):
            resources = self._cache.resources
            is_deleted = resources.are_known and turn.roll not in resources.objects
            return Permit(self._why_no_run(turn), retried=self._retried(turn.roll), is_deleted=is_deleted)
        permit = self.of_run(usage.run)
        if permit.no:
            return permit
        no = _why_not_cleared(turn, usage) if turn.canary is False else None
        return replace(permit, no=no) if (no := no or why_a_canary_is_broken(usage)) else permit

    def _retried(self, roll: str) -> str | None:
        resource = self._cache.resources.objects.get(roll)
        return resource.annotations.get(RETRIED_WORKLOADS_ANNOTATION, "") if resource else None

    def _why_no_run(self, turn: Turn) -> Wait:
        resources, roll = self._cache.resources, self._cache.rolls.get(turn.roll)
        if resources.failure:
            return Wait(ROLL_UNKNOWN, f"the NodeRolls cannot be read: {resources.failure}")
        if resources.runs is None:
            return Wait(RUN_NOT_READY, NO_RUNS)
        if roll is None:
            return Wait(ROLL_GONE, f"roll {turn.roll} is deleted")
        if roll.problem:
            return Wait(ROLL_GONE, f"roll {turn.roll} cannot be used: {roll.problem}")
        if (
            roll.revision == turn.revision
            and not self._cache.history.get(roll.name)
            and not self._cache.damaged
        ):
            return Wait(CHECKING, f"roll {turn.roll} is beginning its run")
        return Wait(ROLL_GONE, f"this turn is from an earlier run of roll {turn.roll}")

    def of_run(self, run: Run) -> Permit:
        if run.name not in self._permits:
            usage = self._usages[run.spec.roll]
            self._permits[run.name] = Permit(
                self._why_not(usage),
                usage.roll.spec.windows,
                lambda node, turn: usage.members.stage_of_the_steps(node, turn).digest,
                # Only the status would show that the run has been deleted.
                recorded=run if usage.resource.status.run == run.name else (),
                limit=partial(self._why_no_more, usage),
                alert=why_alerted(usage),
                too_new=partial(why_past_the_api_server, self._cache.resources.server_version),
                out_of_order=partial(why_out_of_order, usage),
                too_late=partial(why_too_late, usage),
                is_choosing=lambda: usage.is_choosing,
                retried=self._retried(run.spec.roll),
                is_slot_wanted=self._is_slot_wanted,
            )
        return self._permits[run.name]

    def _why_no_more(self, usage: Usage, case: Case) -> Wait | None:
        if names := self._at_work_for_an_earlier_run(usage):
            return Wait(STAGE, f"the run before has not finished with {some(names, 5)}")
        for other in self._cases.get(usage.roll.name, ()):
            if (wait := why_workloads_hold(other, self._fleet)) and wait.reason is not WORKLOADS:
                return Wait(STAGE, f"{other.node.name} is back, but {wait.detail}", wait.until)
            is_own = other.turn and usage.run.owns(other.turn.turn)
            if is_own and not case.record and (harm := _harm_in_its_turn(other, self._fleet)):
                return Wait(STAGE, f"{other.node.name} is a canary, and {harm}")
        for row in (each for each in usage.awaited() if each.workloads and each.deleted_at):
            if row.deleted_at and self._fleet.now >= row.deleted_at + usage.roll.spec.wait_for_workloads:
                return Wait(STAGE, f"the workloads of the deleted node {row.name} are not ready")
        return why_over_a_limit(case, usage, self._usages.values()) or why_a_slot_is_booked(case, usage)

    def _at_work_for_an_earlier_run(self, usage: Usage) -> list[str]:
        """A canary that then fails is this run's first."""
        names = [
            case.node.name
            for case in self._cases.get(usage.roll.name, ())
            if case.turn and case.turn.turn.canary and not usage.run.owns(case.turn.turn)
            if case.record and (case.record.running or _awaits_its_check(case))
        ]
        for run in self._cache.runs.values():
            if run.spec.roll == usage.roll.name and run is not usage.run:
                names += [row.name for row in run.with_a_job()]
        return sorted(names)

    def _why_not(self, usage: Usage) -> Wait | None:
        cache, run, roll = self._cache, usage.run, usage.roll
        if failure := cache.resources.failure:
            return Wait(ROLL_UNKNOWN, f"the NodeRolls cannot be read: {failure}")
        if usage.is_stopped:
            return Wait(ROLL_STOPPED, f"roll {roll.name} {why_stopped(usage)}")
        if run.spec.pause is not None:
            resume = f"`kubectl draino resume noderoll/{roll.name}` goes on"
            return Wait(ROLL_PAUSED, f"roll {roll.name} is paused {run.spec.pause}".strip() + f"; {resume}")
        if roll.paused:
            return Wait(ROLL_PAUSED, f"roll {roll.name} has `paused: true`")
        if node := next(iter(run.foreign.values()), None):
            turn_of = f"{node.name} is in a turn of the instance {plain(node.owner or '', 100)}"
            return Wait(ROLL_GONE, f"{turn_of}; give the roll back to that instance until the turn has ended")
        if roll.repair_problem:
            return Wait(REPAIR_NOT_READY, f"roll {roll.name} cannot run its Jobs: {roll.repair_problem}")
        if roll.name in cache.resources.unchecked:
            return Wait(CHECKING, f"the CronJobs of roll {roll.name} are being looked for")
        if empty := why_a_stage_is_empty(usage):
            return empty
        own = [each for each in cache.runs.values() if each.spec.roll == roll.name]
        if refusal := next(filter(None, (cache.refusals.get(each.name) for each in own)), None):
            return Wait(RUN_NOT_READY, f"a NodeRollRun of roll {roll.name} cannot be written: {refusal}")
        # A node keeps only its last result, so an earlier run must have stored that before the next turn.
        if run.stored is None or not all(each is run or each.is_saved for each in own):
            return Wait(CHECKING, f"the run {run.name} is being stored")
        for case in self._cases.get(roll.name, ()):
            turn, row = case.progress.turn if case.progress else None, usage.row(case.node.name)
            if turn and run.owns(turn) and turn.failure and turn.failed_at != row.failed_at:
                return Wait(CHECKING, f"the failure of {case.node.name} is being stored")
        return None

    def _is_slot_wanted(self, case: Case) -> bool:
        """Whether a roll that counts this node has another node that could go now."""
        return any(
            self._has_a_node_to_go(each)
            for each in self._usages.values()
            if case.node.name in each.members.counted
        )

    def _has_a_node_to_go(self, usage: Usage) -> bool:
        if usage.run.name not in self._wants_a_slot:
            is_open = next_open(usage.roll.spec.windows, self._fleet.now) == self._fleet.now
            may_go = is_open and not self.of_run(usage.run).no
            self._wants_a_slot[usage.run.name] = may_go and bool(next_nodes(usage).queues)
        return self._wants_a_slot[usage.run.name]
