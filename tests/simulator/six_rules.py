"""A roll's six rules, judged by what happens to machines and by what a roll says of itself."""

from draino_py.core.lifecycle.writes import Action
from tests.simulator import specs
from tests.simulator.bookings import is_asked_for
from tests.simulator.gates import offences
from tests.simulator.settings import ASKS

# The columns of the report that never change once a node is done.
LASTING = ("result", "kernelBefore", "kernelAfter")


def takes_out_for_a_roll(world, write):
    """Whether the write cordons a node that is in service, and has neither a fault nor a request."""
    node, record = write.node, write.node.own_record
    if write.action is not Action.CORDON or (record and not record.is_in_service):
        return False
    return not (
        is_asked_for(node, world.now) or offences(node, world.config.policy_for(node.labels), world.now)
    )


class SixRules:
    def __init__(self, world, history, limits):
        self.world, self.history, self.limits, self.require = world, history, limits, world.require
        # By roll, revision and node: the row of the report that first said `done`, and when.
        self._done = {}
        # By roll and revision, with `every`: the run that is being judged.
        self._runs = {}
        self._last_read = None
        # By roll and UID: the revision that drained the node, perhaps as its canary, for another tool.
        self._left_to_others = {}

    def why_no(self, roll):
        spec = self.history.specs.get(roll)
        return specs.why_no(spec, self.world.now) or self.history.why_stopped(roll, spec)

    def _for_some_roll(self, node, what, objection):
        """A cordon does not say whose it is, so one roll that allows it is enough."""
        rolls = [name for name, spec in self.history.specs.items() if specs.selects(spec, node)]
        objections = [objection(each) for each in rolls] or ["is deleted"]
        self.require(not all(objections), f"{what} though its roll {objections[0]}")

    # Cordons and evictions.

    def on_planned(self, write):
        node = write.node
        if takes_out_for_a_roll(self.world, write) and not self._owes_a_check(node):
            self._for_some_roll(node, "a node is cordoned", lambda roll: self._why_no_cordon(roll, node))
        if write.action is Action.START and self._is_only_for_a_roll(node):
            self._for_some_roll(node, "a drain starts", lambda roll: self._why_no_drain(roll, node))
            for roll, spec in self.history.specs.items():
                if spec["until"] == "Rebooted" and specs.canaries(spec) and specs.selects(spec, node):
                    self._left_to_others[roll, node.uid] = spec["revision"]

    def on_plan(self, plan):
        for node, _ in self.world.draining:
            if self._is_only_for_a_roll(node):
                self._for_some_roll(node, "rule 1: pods are evicted", self.why_no)

    def _owes_a_check(self, node):
        return any(
            each.uid == node.uid and each.has_run and not each.finished_at for each in self.history.turns
        )

    def _is_only_for_a_roll(self, node):
        return (outage := self.history.outages.get(node.uid)) and outage.is_only_for_a_roll

    def _why_no_drain(self, roll, node):
        has_had_a_step = self.history.outages[node.uid].has_had_step  # Such a turn keeps its own fields.
        if self.history.specs[roll].get("drain") is False and not has_had_a_step:
            return "has drain: false"
        return self.limits.why_no_drain(roll, node)

    def _why_no_cordon(self, roll, node):
        history, spec = self.history, self.history.specs[roll]
        if why := self.why_no(roll):
            return f"{why} (rule 1)"
        if history.is_superseded(roll, spec["revision"]):
            return "has gone back to an earlier revision (rule 6)"
        has_had_steps = history.turn(roll, spec["revision"], node.uid) or history.restarts[node.uid]
        if "prepare" in spec and not (history.prepares(roll, spec["revision"], node.uid) or has_had_steps):
            return "has not prepared it"
        if "onlyIf" not in spec and roll not in history.forgetful and self._is_done(roll, spec, node):
            return "has found that it needs no turn"
        if self._is_within_a_soak(roll, spec, node):
            return "has a canary that has not soaked (rule 2)"
        if len(self._unfinished_before(roll, spec, node)) > specs.may_be_left_behind(spec):
            return "has not finished the stage before (rule 3)"
        return self.limits.why_no_cordon(roll, node)

    def _is_done(self, roll, spec, node):
        if "expect" in spec and node.versions.kernel != spec["revision"]:
            return False  # Whatever `prepare` says.
        own = [each for each in self.history.turns if (each.roll, each.uid) == (roll, node.uid)]
        if own and own[-1].is_canary and own[-1].spec["revision"] != spec["revision"]:
            return False  # This revision may have cut its soak short.
        if self._left_to_others.get((roll, node.uid), spec["revision"]) != spec["revision"]:
            return False
        troubled_at = self.history.troubled_at.get(node.uid)
        if any(e.has_run and (not e.finished_at or (troubled_at and troubled_at >= e.began)) for e in own):
            return False  # An earlier run changed it, and never saw it through.
        return any(each.output == "done" for each in self.history.prepares(roll, spec["revision"], node.uid))

    def _is_within_a_soak(self, roll, spec, node):
        """For a roll whose nodes someone else reboots. One with steps is judged at each first step."""
        if spec["until"] != "Rebooted" or "onlyIf" in spec or specs.canaries(spec) != 1:
            return False
        applied_at = self.history.applied_at[roll, spec["revision"]]
        reboots = [at for each in self.history.restarts.values() for at in each if at >= applied_at]
        done = [name for (*run, name) in self._done if run == [roll, spec["revision"]] and name != node.name]
        done = [name for name in done if not self._is_no_canary(roll, spec, name)]
        has_stayed = all(self._is_untroubled_since_done(roll, spec["revision"], name) for name in done)
        return bool(done and reboots) and has_stayed and self.world.now < min(reboots) + specs.soak(spec)

    def _is_no_canary(self, roll, spec, name):
        """It was done without a turn, or a person has cancelled it."""
        history = self.history
        return any(
            history.needs_no_turn(roll, spec, uid)
            or (history.is_cancelled(roll, spec, uid) and (roll, uid) not in history.rejoined)
            for uid, node in history.machines.items()
            if node.name == name
        )

    def _unfinished_before(self, roll, spec, node):
        history = self.history
        if not specs.goes_late(spec, node):
            return []
        earlier = [
            each
            for each in self.world.known_nodes()
            if history.is_member(roll, spec, each) and not specs.goes_late(spec, each)
            if not (history.is_cancelled(roll, spec, each.uid) or history.may_be_done(roll, spec, each.uid))
            if self.world.is_there(each)
        ]
        if "onlyIf" not in spec:
            return earlier
        asked_at = history.asked_at.get(node.uid, self.world.now)
        return [
            each
            for each in earlier
            if each.has_status(ASKS, "True") and each.condition(ASKS).since < asked_at
        ]

    # Steps.

    def _check_prepare(self, roll, job):
        world, spec, node = self.world, self.history.specs.get(roll), self.world.nodes[job.name]
        why = specs.why_no(spec, None) or self.history.why_stopped(roll, spec)
        self.require(not why, f"rule 1: prepare starts though its roll {why}")
        self.require(not world.cluster_state.pause, "rule 1: prepare starts under a pause")
        if spec and not self.history.prepares(roll, spec["revision"], job.uid):
            is_a_retry = any(
                each.attempt.source == job.attempt.source
                for each in world.jobs.ever[:-1]
                if each.uid == job.uid
            )
            is_early = len(self._unfinished_before(roll, spec, node)) > specs.may_be_left_behind(spec)
            self.require(is_a_retry or not is_early, "rule 3: prepare runs in a stage that has not begun")

    def on_job(self, job):
        if job.attempt.source.endswith(".prepare"):
            self._check_prepare(job.attempt.source.partition(".")[0], job)
        if not (step := specs.step_of(job.attempt.source)):
            return
        history, is_first = self.history, self.history.is_new_turn(step, job.uid)
        why = self.why_no(step.roll)
        self.require(not why, f"rule 1: a step starts though its roll {why}")
        if is_first and (spec := history.specs.get(step.roll)):
            own = specs.steps_for(spec, self.world.nodes[job.name])
            is_current = any(each["cronJob"] == job.attempt.source for each in own)
            self.require(is_current, "rule 1: a turn's first step is one that its roll no longer has")
            self.require(
                not history.is_superseded(step.roll, step.revision),
                "rule 6: a revision that came back is rolled again",
            )
            last = history.turn(step.roll, step.revision, job.uid)
            self.require(
                not (last and last.asked_again and last.is_a_repeat),
                "rule 5: a node gets a third turn in a row",
            )
            self._check_canaries(step, spec, job)
        elif not is_first:
            turn = history.turn(step.roll, step.revision, job.uid)
            twins = [each for each in turn.jobs if each.has_run and each.attempt.name == job.attempt.name]
            is_asked_for = turn.retried_at and all(each.created_at < turn.retried_at for each in twins)
            self.require(not twins or is_asked_for, "a roll's step runs twice on a node")

    def _check_canaries(self, step, spec, job):
        turns = self.history.turns_of(step.roll, step.revision)
        canaries = [each for each in turns if each.is_canary and each.edition == step.edition]
        canaries = [each for each in canaries if not (each.is_excused or self._awaits_a_new_turn(each))]
        canaries = [each for each in canaries if not self.history.may_be_replaced(each)]
        soaking = [each for each in canaries if each.uid != job.uid and not each.has_soaked(self.world.now)]
        # A control-plane node that was left cordoned soaks too, and then leaves its place to a worker.
        members = {each.uid for each in self.world.nodes.values() if each.is_quorum_member}
        # One that broke after its soak and was deleted leaves its place too.
        stayed = {each.uid for each in self.world.nodes.values()} - members
        counted = [
            each for each in canaries if each in soaking or ("onlyIf" not in spec and each.uid in stayed)
        ]
        self.require(
            not soaking or len(counted) < specs.canaries(spec),
            "rule 2: a node gets the steps before the canary has soaked"
            + (", in a roll with onlyIf" if "onlyIf" in spec else ""),
        )

    def _awaits_a_new_turn(self, turn):
        """A retried canary with work left gives up its place until it begins again."""
        node = self.history.machines[turn.uid]
        came_back_failed = (result := node.results.get(turn.roll)) and result.result == "failed"
        has_work_left = not turn.finished_at or "onlyIf" in turn.spec or came_back_failed
        return turn.retried_at and has_work_left and not node.turn

    # What the roll says.

    def on_quiet(self):
        world, history = self.world, self.history
        for roll, spec in history.specs.items():
            match world.rolls.state_of(roll):
                case "Failed", "NodeFailed":
                    self.require(
                        self._may_have_failed(roll), "rule 4: a roll stops, and its patch did no harm"
                    )
                case "Complete", _:
                    self._check_complete(roll, spec)
        if self._last_read != (state := (world.version, world.rolls.version)):
            self._last_read = state
            for (roll, revision), spec in history.revisions.items():
                if not ("onlyIf" in spec or roll in history.forgetful):
                    self._check_report(roll, spec, world.rolls.report(roll, revision))

    def _may_have_failed(self, roll):
        history = self.history
        touched = {uid: at for (name, uid), at in history.announced_at.items() if name == roll}
        # Nobody can tell how far a node had come that was deleted while no leader watched.
        unseen = {uid: at for uid, at in history.cordoned_at.items() if uid in history.vanished}
        if any("steps" not in spec for (name, _), spec in history.revisions.items() if name == roll):
            touched |= history.drained_at | unseen
        else:
            touched |= {uid: at for uid, at in unseen.items() if uid in history.drained_at}
        for (name, revision), spec in history.revisions.items():
            if name == roll and spec["until"] in ("Replaced", "Cancelled"):  # A successor soaks.
                since = history.applied_at[roll, revision]
                touched |= {uid: since for uid, node in history.machines.items() if node.created >= since}
        return roll in history.forgetful or any(
            uid in history.troubled_at and history.troubled_at[uid] >= at for uid, at in touched.items()
        )

    def _check_complete(self, roll, spec):
        history, revision = self.history, spec["revision"]
        failed = history.failures(roll, revision)
        self.require(not failed, f"a roll is complete though a node {failed and failed[0].failure}")
        self.require(not history.is_superseded(roll, revision), "rule 6: a superseded revision is complete")
        for node in self.world.nodes.values() if "onlyIf" not in spec else ():
            if history.is_member(roll, spec, node) and not history.is_cancelled(roll, spec, node.uid):
                self.require(
                    history.may_be_done(roll, spec, node.uid),
                    "a roll is complete with a node that is neither done nor cancelled",
                )

    def _check_report(self, roll, spec, rows):
        history, revision = self.history, spec["revision"]
        if "every" in spec:
            if any(row["run"] not in self.world.rolls.runs.stored for row in rows):
                return  # The report already shows the run that is due, before the leader has stored it.
            # Each run is judged afresh, while the report still shows the deleted nodes of earlier ones.
            latest = history.latest_runs.get((roll, revision))
            rows = [row for row in rows if row["run"] == latest]
            if self._runs.get((roll, revision)) != latest:
                self._runs[roll, revision] = latest
                self._done = {key: each for key, each in self._done.items() if key[:2] != (roll, revision)}
        rows = [(row["node"], {key: row[key] for key in LASTING}) for row in rows]
        for name, row in rows:
            if row["result"] == "done" and (roll, revision, name) not in self._done:
                self._check_done(roll, spec, name)
                self._done[roll, revision, name] = row, self.world.now
        for (*run, name), (first, _) in self._done.items():
            if run == [roll, revision] and (name, first) not in rows:
                now = [row["result"] for each, row in rows if each == name]
                is_canary_in_trouble = specs.canaries(spec) and not self._is_untroubled_since_done(*run, name)
                what = (
                    "is lost" if not now else "loses its versions" if "done" in now else f"becomes {now[0]}"
                )
                self.require(
                    is_canary_in_trouble and now and "done" not in now,
                    f"rule 6: a result that was done {what}",
                )
        for turn in history.failures(roll, revision):
            self.require(
                any(name == turn.name and row["result"] != "done" for name, row in rows),
                f"rule 6: the report hides a node that {turn.failure}",
            )

    def _is_untroubled_since_done(self, roll, revision, name):
        history, (_, since) = self.history, self._done[roll, revision, name]
        uids = (uid for uid, node in history.machines.items() if node.name == name)
        return all(uid not in history.troubled_at or history.troubled_at[uid] < since for uid in uids)

    def _check_done(self, roll, spec, name):
        history = self.history
        uids = [uid for uid, node in history.machines.items() if node.name == name]
        done = [uid for uid in uids if history.may_be_done(roll, spec, uid)]
        turns = [each for each in history.turns_of(roll, spec["revision"]) if each.name == name]
        lacks = "its check" if turns and "verify" in spec else "its steps" if "steps" in spec else "its turn"
        self.require(done, f"a node is reported done without {lacks}")
        if done and "steps" in spec and "afterReturn" in spec and any(turn.has_run for turn in turns):
            jobs = (job for turn in turns for job in turn.jobs if job.attempt.source == f"{roll}.after")
            self.require(any(job.succeeded for job in jobs), "a node is reported done without afterReturn")
