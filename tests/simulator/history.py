"""What happened to the machines, as someone who watched them would have noted it.

A leader cannot act on what it has not seen. So a failure is certain only if it still showed when everything
in flight had arrived, while any trouble at all, however brief, may excuse a roll that stops.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from draino_py.core.lifecycle.writes import Action
from tests.simulator import specs
from tests.simulator.bookings import is_asked_for
from tests.simulator.gates import offences
from tests.simulator.settings import ASKS, TIMEOUT, TYPES

HOUR = timedelta(hours=1)
# What a node waits for between its uncordon and the end of its turn.
AFTER_THE_RETURN = ("step", "workloads", "pause-after-return")


@dataclass(eq=False)
class Outage:
    """From when the operator takes a node out until it lets go of it."""

    since: datetime
    # Whether the node has had a fault, or a person's request, at any time in it.
    has_had_fault: bool = False
    has_had_request: bool = False
    request_came_first: bool = False
    has_had_step: bool = False
    # When a pod was last seen to hold the cordoned node.
    held_at: datetime | None = None

    @property
    def is_only_for_a_roll(self):
        return not (self.has_had_fault or self.has_had_request)


@dataclass(eq=False)
class Turn:
    """A node's part in a revision, from the Job of its first step."""

    roll: str
    spec: dict
    name: str
    uid: str
    began: datetime
    edition: str
    is_canary: bool
    jobs: list = field(default_factory=list)
    # When its steps and its check had worked, and the boot in which it was then back in service.
    finished_at: datetime | None = None
    returned_in: str | None = None
    failure: str = ""
    retried_at: datetime | None = None
    # A person has cancelled it or given it up, or it is the one canary that may be replaced.
    is_excused: bool = False
    is_reclaimed: bool = False
    # With `onlyIf`: whether the node asked again within the hour, and whether it had after its turn before.
    asked_again: bool = False
    is_a_repeat: bool = False

    @property
    def revision(self):
        return self.spec["revision"]

    @property
    def has_run(self):
        return any(job.has_run for job in self.jobs)

    def has_soaked(self, now):
        return bool(self.finished_at and now >= self.finished_at + specs.soak(self.spec) and not self.failure)


def is_sick(node):
    return node.is_down or any(each.type in TYPES and each.status != "False" for each in node.conditions)


class History:
    def __init__(self, world):
        self.world = world
        # By roll: its spec now. By roll and revision: its last spec, and when it was first applied.
        self.specs, self.revisions, self.applied_at = {}, {}, {}
        self.turns: list[Turn] = []
        # By UID: the node as it last was, its outage, and since when it has asked for a reboot.
        self.machines, self.outages, self.asked_at = {}, {}, {}
        # By UID: when it was drained, and when it was rebooted or deleted after a drain.
        self.drained_at, self.restarts = {}, defaultdict(list)
        # By UID: when something last went wrong with it. By roll and UID: when a step was first announced.
        self.troubled_at, self.announced_at = {}, {}
        # By UID: every kernel that it has had.
        self.kernels = defaultdict(set)
        # By roll and UID: when a person last cancelled it, and when the leader last saw that request.
        self.cancelled_at, self._unanswered_at = {}, {}
        # Those that a person has retried since.
        self.rejoined = set()
        # The rolls whose run a person has ever deleted.
        self.forgetful = set()
        # By roll: its last revision, and when it got that.
        self._last_revisions, self._revised_at = {}, {}
        # By roll and revision: when its latest run began, and that run's name.
        self._run_began, self.latest_runs = {}, {}
        # Likewise when it was complete; and by UID, when a leader first saw the node.
        self._completed_at, self._first_seen_at = {}, {}
        # What the leader may not have seen yet: cancels by roll and UID, and deletions by UID.
        self._new_cancels, self._new_deletions = set(), set()
        # By UID: when it was first cordoned, and the nodes whose deletion the leader found only by listing.
        self.cordoned_at, self.vanished = {}, set()

    # What the rules ask.

    def turns_of(self, roll, revision):
        present = self.world.jobs.present.values()
        own = (each for each in self.turns if (each.roll, each.revision) == (roll, revision))
        return [each for each in own if each.has_run or each.jobs[-1] in present]

    def turn(self, roll, revision, uid):
        return next((each for each in reversed(self.turns_of(roll, revision)) if each.uid == uid), None)

    def has_worked(self, job):
        """A Job that reboots its node may never report."""
        if job.attempt.reboots:
            return job.has_run and self.machines[job.uid].boot_id != job.attempt.boot_id
        return bool(job.succeeded)

    def is_member(self, roll, spec, node):
        """A node that the watch delivers only after the run is complete counts as one that joined later."""
        key = roll, spec["revision"]
        completed_at = self._completed_at.get(key)
        is_late = completed_at and self._first_seen_at.get(node.uid, self.world.now) > completed_at
        return specs.selects(spec, node) and node.created < self.applied_at[key] and not is_late

    def is_cancelled(self, roll, spec, uid):
        return (roll, uid) in self.cancelled_at and (
            "onlyIf" in spec or self.cancelled_at[roll, uid] >= self.applied_at[roll, spec["revision"]]
        )

    def prepares(self, roll, revision, uid):
        """Those that have succeeded."""
        since = self.applied_at[roll, revision]
        jobs = (e for e in self.world.jobs.ever if e.uid == uid and e.succeeded and e.created_at >= since)
        return [
            each
            for each in jobs
            if (each.attempt.source, each.attempt.revision) == (f"{roll}.prepare", revision)
        ]

    def needs_no_turn(self, roll, spec, uid):
        has_had_it = "expect" in spec and spec["revision"] in self.kernels[uid]
        says_done = any(each.output == "done" for each in self.prepares(roll, spec["revision"], uid))
        turn = self.turn(roll, spec["revision"], uid)
        is_forgotten = roll in self.forgetful
        return (has_had_it or says_done) and (is_forgotten or not (turn and turn.has_run))

    def may_be_done(self, roll, spec, uid):
        if self.needs_no_turn(roll, spec, uid):
            return True
        if "steps" in spec:
            return bool((turn := self.turn(roll, spec["revision"], uid)) and turn.finished_at)
        if spec["until"] == "Rebooted":
            return any(at >= self.applied_at[roll, spec["revision"]] for at in self.restarts[uid])
        return uid in self.drained_at or not self.world.is_there(self.machines[uid])

    def failures(self, roll, revision):
        return [each for each in self.turns_of(roll, revision) if each.failure and not each.is_excused]

    def why_stopped(self, roll, spec):
        failed = self.failures(roll, spec["revision"])
        if canary := next((each for each in failed if each.is_canary), None):
            return f"has a canary that {canary.failure}"
        is_stopped = len({each.uid for each in failed}) >= spec.get("stopAfterFailures", 1)
        return f"has a node that {failed[-1].failure}" if is_stopped else ""

    def may_be_replaced(self, turn):
        """For a healthy canary that was deleted in its soak, before everything in flight has arrived."""
        is_soaking = turn.finished_at and not (turn.failure or turn.has_soaked(self.world.now))
        is_reclaimed = turn.uid in self._new_deletions and not is_sick(self.machines[turn.uid])
        return bool(is_soaking and is_reclaimed) and not self._has_lost_a_canary(turn)

    def is_superseded(self, roll, revision):
        """Whether another revision has reached its first node since this one did."""
        ran = list(dict.fromkeys(each.revision for each in self.turns if each.roll == roll and each.has_run))
        return revision in ran[:-1]

    def is_new_turn(self, step, uid):
        """Whether this is the first step of a turn."""
        turn = self.turn(step.roll, step.revision, uid)
        if turn is None or not turn.has_run:
            return True
        is_over = bool(turn.finished_at or turn.is_excused)
        return "onlyIf" in turn.spec and is_over and turn.spec["steps"][0]["name"] == step.name

    def is_proven(self, step, uid):
        """Whether a node has soaked these steps. With `onlyIf`, it must have had them since this asked."""
        spec = self.revisions[step.roll, step.revision]
        since = self.asked_at.get(uid) if "onlyIf" in spec else None
        return any(
            each.edition == step.edition and each.has_soaked(self.world.now)
            for each in self.turns_of(step.roll, step.revision)
            if not since or each.began >= since
        )

    # What people do.

    def on_roll(self, name, spec):
        if spec is None:
            self.specs.pop(name, None)
            return
        if self._last_revisions.get(name) != spec["revision"]:
            self._last_revisions[name], self._revised_at[name] = spec["revision"], self.world.now
            self.cancelled_at |= {each: self.world.now for each in self._new_cancels if each[0] == name}
        self.specs[name] = self.revisions[name, spec["revision"]] = spec
        self.applied_at.setdefault((name, spec["revision"]), self.world.now)

    def on_run_deleted(self, roll):
        self.forgetful.add(roll)

    def on_run_stored(self, run):
        """A second run of a revision with `every` is judged afresh."""
        key, spec = (run.roll, run.revision), self.revisions.get((run.roll, run.revision), {})
        earlier, self._run_began[key] = self._run_began.get(key), run.started_at
        self.latest_runs[key] = run.name
        self._completed_at[key] = run.completed_at
        if not (earlier and earlier < run.started_at and "every" in spec):
            return
        if run.roll not in self.forgetful:
            self.world.require(
                run.started_at >= earlier + specs.EVERY_HOURS * HOUR, "a run begins before it is due"
            )
            self.world.require(
                not self.why_stopped(run.roll, spec), "rule 3: a stopped run lets another begin"
            )
        self.applied_at[key] = self._revised_at[run.roll] = run.started_at
        # A cancel that had not been answered when it began counts for the new run too.
        for each, at in self._unanswered_at.items():
            if each[0] == run.roll and at >= run.started_at:
                self.cancelled_at[each] = self.world.now
        self.turns = [each for each in self.turns if (each.roll, each.revision) != key]

    def on_job_deleted(self, job):
        self.troubled_at[job.uid] = self.world.now

    def on_cancel(self, roll, uid):
        self.cancelled_at[roll, uid] = self.world.now
        self._new_cancels.add((roll, uid))
        self.rejoined.discard((roll, uid))
        for turn in self.turns:
            turn.is_excused |= (turn.roll, turn.uid) == (roll, uid)

    def on_deleted_run_retried(self, roll):
        """The roll has said that the failures of deleted nodes went with its run."""
        for turn in self.turns:
            turn.is_excused |= turn.roll == roll and bool(turn.failure) and not self._is_there(turn)

    def on_retry(self, roll, uid):
        self.rejoined.add((roll, uid))
        for turn in self.turns:
            if (turn.roll, turn.uid) == (roll, uid):
                if turn.failure and turn.finished_at:
                    turn.finished_at = self.world.now
                is_gone = not self._is_there(turn)
                turn.is_excused |= is_gone
                turn.failure = turn.failure if is_gone else ""
                turn.retried_at, turn.returned_in = self.world.now, None
                turn.asked_again = turn.is_a_repeat = False

    # What the machines and the operator do.

    def on_change(self, old, node):
        now, uid = self.world.now, node.uid
        self.machines[uid] = node
        is_rebooted = old is not None and old.boot_id != node.boot_id
        asks = node.has_status(ASKS, "True")
        if is_rebooted and uid in self.drained_at:
            self.restarts[uid].append(now)
        if asks:
            self.asked_at.setdefault(uid, now)
        self.kernels[uid].add(kernel := node.versions.kernel)
        expected = {each["revision"] for each in self.revisions.values() if "expect" in each}
        has_lost_its_kernel = old and old.versions.kernel in expected - {kernel}
        is_expected = any(job.uid == uid and job.attempt.reboots and job.is_at_work for job in self._jobs())
        is_standing = any("onlyIf" in each for each in self.revisions.values())
        if (
            is_sick(node)
            or (old and is_sick(old))
            or (is_rebooted and not is_expected)
            or (asks and is_standing)
            or has_lost_its_kernel
            or (old and old.results and node.condition("Ready") and not old.condition("Ready"))
            # A person has taken it back in mid-step.
            or (node.hold and not node.unschedulable and node.own_record and node.record.running)
            or (node.is_quorum_member and node.versions.kernel.endswith("fails-checks"))  # It has no etcd.
        ):
            self.troubled_at[uid] = now
        if outage := self.outages.get(uid):
            self._note_causes(outage, node)

    def on_deleted(self, node):
        self.troubled_at[node.uid] = self.world.now
        self.outages.pop(node.uid, None)
        self._new_deletions.add(node.uid)
        if node.uid in self.drained_at:
            self.restarts[node.uid].append(self.world.now)

    def on_listed(self):
        self.vanished |= self._new_deletions

    def _note_bookings(self):
        """Their time comes without any change to the node."""
        for uid, outage in self.outages.items():
            if self.machines[uid].booking:
                self._note_causes(outage, self.machines[uid])

    def on_planned(self, write):
        self._note_bookings()
        if write.action in (Action.CORDON, Action.SCHEDULE):
            self.cordoned_at.setdefault(write.node.uid, self.world.now)
        if write.action is Action.PREPARE and (turn := write.record.next_turn):
            self.announced_at.setdefault((turn.roll, write.node.uid), self.world.now)
        attempt = write.record.running if write.action is Action.REPAIR else None
        if attempt and (step := specs.step_of(attempt.source)):
            self.announced_at.setdefault((step.roll, write.node.uid), self.world.now)

    def on_landed(self, landed):
        node, record = landed.after, landed.after.own_record
        if not record or record.is_in_service:
            self.outages.pop(node.uid, None)
        elif node.uid not in self.outages:
            self.outages[node.uid] = Outage(landed.request.planned_at, landed.action is Action.ADOPT)
            self._note_causes(self.outages[node.uid], node)

    def on_drained(self, uid):
        self.drained_at.setdefault(uid, self.world.now)

    def on_job_made(self, job):
        roll, step = job.attempt.source.partition(".")[0], specs.step_of(job.attempt.source)
        if step and self.is_new_turn(step, job.uid):
            self._begin_turn(step, job)
        if outage := self.outages.get(job.uid):
            outage.has_had_step |= not job.attempt.source.endswith((".before", ".prepare"))
        own = [each for each in self.turns if (each.roll, each.uid) == (roll, job.uid)]
        own = [each for each in own if each.revision == (step.revision if step else job.attempt.revision)]
        if own and not job.attempt.source.endswith((".before", ".prepare")):
            own[-1].jobs.append(job)

    def _begin_turn(self, step, job):
        spec, last = self.revisions[step.roll, step.revision], self.turn(step.roll, step.revision, job.uid)
        is_canary = bool(specs.canaries(spec)) and not self.is_proven(step, job.uid)
        turn = Turn(step.roll, spec, job.name, job.uid, self.world.now, step.edition, is_canary)
        turn.is_a_repeat = bool(last and last.asked_again)
        self.turns.append(turn)

    def on_plan(self, plan):
        self._note_bookings()
        now = self.world.now
        for node in self.world.known_nodes():
            self._first_seen_at.setdefault(node.uid, now)
            for request in (each for each in node.roll_requests if each.verb == "cancel"):
                self._unanswered_at[request.roll, node.uid] = now
        for job in self._jobs():
            if job.succeeded is False or (not job.is_judged and now >= job.attempt.started_at + TIMEOUT):
                self.troubled_at[job.uid] = now
        for turn in self.turns:
            if not turn.finished_at and self._has_finished(turn):
                turn.finished_at = now

    def on_quiet(self):
        world = self.world
        self._new_cancels, self._new_deletions = set(), set()
        for job in world.jobs.ever:
            job.is_judged |= self.has_worked(job) and self.machines[job.uid].has_status("Ready", "True")
        for node in world.nodes.values():
            if outage := self.outages.get(node.uid):
                is_first = outage.request_came_first or not (outage.has_had_fault or outage.has_had_step)
                outage.request_came_first = is_asked_for(node, self.world.now) and is_first
                if node.unschedulable and world.pods.holds(node) and world.waits_for(node) == "pod-delay":
                    outage.held_at = world.now
        latest = {(each.roll, each.revision, each.uid): each for each in self.turns if each.has_run}
        for turn in latest.values():
            node = self.machines[turn.uid]
            if not (turn.failure or turn.is_excused):
                turn.failure = self._failure(turn, node)
            is_back = not (node.unschedulable or is_sick(node) or world.waits_for(node) in AFTER_THE_RETURN)
            if turn.finished_at and is_back and not turn.returned_in:
                turn.returned_in = node.boot_id
                if not node.has_status(ASKS, "True"):
                    self.asked_at.pop(node.uid, None)

    def _jobs(self):
        return self.world.jobs.present.values()

    def _is_there(self, turn):
        return (node := self.world.nodes.get(turn.name)) is not None and node.uid == turn.uid

    def _note_causes(self, outage, node):
        outage.has_had_fault |= is_sick(node)
        outage.has_had_request |= is_asked_for(node, self.world.now)

    def _has_finished(self, turn):
        worked = {job.attempt.source.rpartition(".")[2] for job in turn.jobs if self.has_worked(job)}
        wanted = {step["name"] for step in turn.spec["steps"]} | ({"verify"} & turn.spec.keys())
        return wanted <= worked

    def _failure(self, turn, node):
        now, spec = self.world.now, turn.spec
        is_soaking = turn.is_canary and turn.finished_at and now < turn.finished_at + specs.soak(spec)
        is_soaking = is_soaking and self._revised_at[turn.roll] <= turn.began
        came_back_failed = (result := node.results.get(turn.roll)) and result.result == "failed"
        is_soaking = is_soaking and not (turn.retried_at and came_back_failed)  # It awaits a new turn.
        is_in_turn = not (turn.finished_at or turn.retried_at)
        is_watched = is_in_turn or (is_soaking and turn.returned_in)
        if not self._is_there(turn):
            if is_soaking and not is_sick(node) and not self._has_lost_a_canary(turn):
                turn.is_excused = turn.is_reclaimed = True
                turn.finished_at = None
                return ""
            return "was deleted" if is_watched else ""
        for job in turn.jobs:
            is_new = not turn.retried_at or job.created_at > turn.retried_at
            may_yet_reboot = job.attempt.reboots and now <= job.created_at + TIMEOUT
            if job.succeeded is False and is_new and not may_yet_reboot and not self.has_worked(job):
                return "failed a step" if specs.step_of(job.attempt.source) else "failed a check"
        policy = self.world.config.policy_for(node.labels)
        if is_watched and any(rule.type != "Ready" for rule in offences(node, policy, now)):
            return "has had a fault"
        if is_soaking and turn.returned_in and (node.is_down or node.boot_id != turn.returned_in):
            return "went down in its soak"
        if "onlyIf" in spec and turn.returned_in and node.has_status(ASKS, "True"):
            turn.asked_again |= now < turn.began + HOUR and node.condition(ASKS).since > turn.finished_at
        return ""

    def _has_lost_a_canary(self, turn):
        others = self.turns_of(turn.roll, turn.revision)
        return "onlyIf" not in turn.spec and any(e.is_reclaimed and e.edition == turn.edition for e in others)
