"""The runs of one instance, kept in step with the nodes and with what is stored, for one leader's term."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from datetime import datetime

from draino_py.core.lifecycle.case import Case, examine
from draino_py.core.lifecycle.gates.listed import listings
from draino_py.core.lifecycle.health import describe_faults
from draino_py.core.lifecycle.node_index import NodeIndex
from draino_py.core.lifecycle.turns import is_about_downtime
from draino_py.core.objects.node import Node
from draino_py.core.objects.run import RunNode, RunSpec, Soak, unpack
from draino_py.core.objects.turn import Result
from draino_py.core.policy.node_roll import Roll, Until
from draino_py.core.policy.pauses import pause_in
from draino_py.core.policy.settings import Config
from draino_py.core.rolls import admission, results
from draino_py.core.rolls.members import Members
from draino_py.core.rolls.resources import Resources
from draino_py.core.rolls.run import Run
from draino_py.core.values.keys import RETRIED_ANNOTATION, RETRIED_BY_ANNOTATION
from draino_py.core.values.times import EARLIEST, format_exact_time, parse_time

# Beyond this many, a node that joined and was deleted is not listed, as an autoscaler keeps making them.
MOST_JOINED = 1000
MOST_LISTED = 512


def _listings(roll: Roll) -> Iterator[str]:
    return listings(
        job for each in roll.jobs().values() for job in (each if isinstance(each, tuple) else [each])
    )


class RollCache:
    def __init__(self, config: Config, now: datetime) -> None:
        self.config, self.term = config, f"{config.owner} {format_exact_time(now)}"
        self.index, self.now = NodeIndex(config), now
        self.resources = Resources()
        self.rolls: dict[str, Roll] = {}
        # By name, the runs that may still change.
        self.runs: dict[str, Run] = {}
        # By the name of the roll: all of its runs, oldest first.
        self.history: defaultdict[str, list[RunSpec]] = defaultdict(list)
        # By name, the runs that cannot be read.
        self.damaged: set[str] = set()
        # By name, why a run cannot be written. The writer keeps it.
        self.refusals: dict[str, str] = {}
        # The names of the nodes that have a request for a roll, and those that wait in a roll of 0.1.0.
        self.asked: set[str] = set()
        self.in_old_rolls: set[str] = set()
        self._is_synced = False

    def answering(self, roll: str) -> Run | None:
        """The run that takes a person's requests: the latest, unless a person has deleted that one."""
        specs = [each for each in self.history.get(roll, ()) if not each.closed]
        return self.runs.get(specs[-1].name) if specs else None

    def orphaned_by(self, node: Node) -> str | None:
        """The roll of the node's turn, if it is deleted, invalid or superseded, and has no open run."""
        if not (node.turn and node.owner == self.config.owner and self.resources.are_known):
            return None
        name = node.turn.roll
        specs, is_gone = self.history.get(name, ()), name not in self.resources.objects
        if roll := self.rolls.get(name):
            is_gone = bool(roll.problem) or any(each.revision == roll.revision for each in specs)
        return name if is_gone and all(each.closed for each in specs) else None

    def latest(self, roll: str) -> Run | None:
        specs = self.history.get(roll)
        return self.runs.get(specs[-1].name) if specs else None

    def listed_by(self, roll: str) -> set[str]:
        """A turn outlasts an edit of its roll, the roll's deletion and its own run."""
        specs = (
            self.runs[each.name].spec if each.name in self.runs else each
            for each in self.history.get(roll, ())
        )
        present = _listings(self.rolls[roll]) if roll in self.rolls else ()
        return {*present, *(each for spec in specs for each in spec.listed)}

    def sync(self, index: NodeIndex, config: Config, resources: Resources, now: datetime) -> None:
        changes = index.take_changes()
        self.index, self.config, self.now = index, config, now
        if changes is None or not self._is_synced:
            self._is_synced, self.asked, self.in_old_rolls = True, set(), set()
            self._note_marks(index.nodes.values())
            stale = set(self.runs)
        else:
            self._note_marks(changes)
            for run in self.runs.values():
                self._follow_changes(run, changes)
            stale = set()
        if resources is not self.resources:
            stale |= self._load(resources)
        for run in self.runs.values():
            if self._attach(run) or run.name in stale:
                self.follow_all(run)
            self._follow_the_rest(run)

    def _note_marks(self, changed: Iterable[Node]) -> None:
        for name in (each.name for each in changed):
            node = self.index.nodes.get(name)
            old = node.old_roll if node else None
            is_waiting = old and old.owner == self.config.owner and not old.is_finished
            self.asked.add(name) if node and node.roll_requests else self.asked.discard(name)
            self.in_old_rolls.add(name) if is_waiting else self.in_old_rolls.discard(name)

    def _load(self, resources: Resources) -> set[str]:
        """Returns the names of the runs that were read anew."""
        self.resources, self.rolls = resources, {each.name: each for each in resources.rolls}
        if resources.runs is None:  # Until they can be read again, what the nodes show is kept in memory.
            return set()
        stored = {name: each for name, each in resources.runs.items() if self._is_ours(each.spec)}
        known, self.runs, self.damaged, loaded = self.runs, {}, set(), set()
        specs = {name: each.spec for name, each in stored.items() if each.spec}
        for name, each in stored.items():
            if each.spec and (each.spec.closed or self._is_at_rest(each.spec, known.get(name))):
                continue
            if name in known and known[name].confirm(each, self.term):
                self.runs[name] = known[name]
            elif each.spec and each.spec.name == name and (rows := unpack(each.spec.nodes)) is not None:
                self.runs[name] = Run(each.spec, rows, each)
                loaded.add(name)
            else:
                self.damaged.add(name)
        for name, run in known.items():
            if run.stored is None and name not in stored:
                self.runs[name], specs[name] = run, run.spec
        self.history = defaultdict(list)
        for spec in sorted(specs.values(), key=lambda each: each.number):
            self.history[spec.roll].append(spec)
        return loaded

    def _is_at_rest(self, spec: RunSpec, run: Run | None) -> bool:
        """A run that is complete and past its canaries stays packed while its roll is deleted."""
        if spec.roll in self.resources.objects or not (spec.completed_at and spec.trusted_at):
            return False
        if run and (run.soaking or run.failed or not run.is_saved):
            return False
        if run and any(run.resting(self.now)):
            return False
        nodes = (self.index.nodes[name] for name in self.asked | self.index.unavailable)
        return not any(
            each.roll == spec.roll
            for node in nodes
            for each in filter(None, (node.turn, *node.roll_requests))
        )

    def _is_ours(self, spec: RunSpec | None) -> bool:
        """A run goes with its roll, and stays with its instance once the roll is deleted."""
        if spec is None or spec.roll in self.rolls:
            return True
        return spec.roll not in self.resources.objects and spec.instance == self.config.owner

    def begin(self, spec: RunSpec, rows: Iterable[RunNode] = ()) -> Run:
        earlier, run = self.latest(spec.roll), Run(spec, rows)
        self.runs[run.name] = run
        self.history[spec.roll].append(spec)
        for each in filter(None, (earlier, run)):
            self._attach(each)
        self.follow_all(run)
        if not spec.completed_at:
            self._soak_again(run)
        self._follow_the_rest(run)
        return run

    def _attach(self, run: Run) -> bool:
        """Gives the run its roll, or takes it away. Returns whether its nodes must be looked at again."""
        spec, roll = run.spec, self.rolls.get(run.spec.roll)
        is_present = (
            roll and not roll.problem and (roll.revision, roll.is_standing) == (spec.revision, spec.standing)
        )
        is_latest = run is self.latest(spec.roll)
        if roll and is_latest:
            kept = pause_in(self.resources.objects[roll.name].annotations, spec.pause)
            run.amend(pause=kept if roll.pause is None else roll.pause)
        if not (roll and is_present and is_latest):
            run.members = None
            return False
        resource = self.resources.objects[roll.name]
        run.expect = roll.spec.expect if roll.spec.expect_digest == spec.expect else None
        templates = (self.resources.templates.get(roll.name) or spec.templates) if roll.all_steps else ()
        selectors = self.resources.job_selectors.get(roll.name, spec.job_selectors) if roll.jobs() else ()
        run.amend(
            roll_uid=resource.uid,
            generation=resource.generation,
            selector=roll.selector.canonical,
            templates=templates,
            job_selectors=selectors,
        )
        # An edit, or a new roll of that name, may select more nodes.
        if (resource.uid, resource.generation) != (spec.roll_uid, spec.generation):
            run.amend(completed_at=spec.completed_at if spec.standing else None)
        elif (
            run.members
            and (run.members.templates, spec.job_selectors) == (templates, selectors)
            and (run.members.roll is roll or run.members.roll == roll)
        ):
            run.members.roll = roll
            return False
        run.amend(listed=tuple(dict.fromkeys([*spec.listed, *_listings(roll)]))[-MOST_LISTED:])
        run.members = Members(roll, templates)
        return True

    def follow_all(self, run: Run) -> None:
        if run.members:
            run.members = Members(run.members.roll, run.members.templates)
        nodes = {node.uid: node for node in self.index.nodes.values()}
        for row in [each for uid, each in run.rows.items() if uid not in nodes]:
            self._follow_deletion(run, row.uid, None)
        for node in nodes.values():
            self._follow(run, node)

    def _follow_changes(self, run: Run, changes: list[Node]) -> None:
        """Deletions go first, as a new node may have the name."""
        live = [self.node(each.name, each.uid) for each in changes]
        for gone in (each for each, node in zip(changes, live, strict=True) if node is None):
            self._follow(run, gone)
            self._follow_deletion(run, gone.uid, self._case(gone))
        for node in filter(None, live):
            self._follow(run, node)

    def node(self, name: str, uid: str) -> Node | None:
        node = self.index.nodes.get(name)
        return node if node and node.uid == uid else None

    def _case(self, node: Node) -> Case:
        if self.index.nodes.get(node.name) is node:
            return self.index.case(node, self.now)
        record = node.own_record if node.owner == self.config.owner else None
        return examine(node, record, self.config.policy_for(node.labels), self.config.owner, True, self.now)

    def _follow(self, run: Run, node: Node) -> None:
        spec, roll, now, row = run.spec, run.roll, self.now, run.rows.get(node.uid)
        turn, result = run.turn_of(node), run.result_of(node)
        requests = [
            each for each in node.roll_requests if each.roll == spec.roll and run is self.answering(spec.roll)
        ]
        is_open = roll and not spec.completed_at
        if row is None and (turn or result or requests):
            # It may have lost its row when it stopped showing onlyIf, which ends no series of repeats.
            row = RunNode(node.name, node.uid, repeats=result.repeats if result else 0)
        elif row is None and roll and is_open:
            runs = [*self.history[spec.roll], spec]
            row = admission.admitted(run, roll, node, self._earlier_row(run, node.uid), runs, now)
        elif row is None and not (roll or spec.completed_at) and admission.is_newer(node, run, replaces=True):
            new = admission.as_joined(node, now)
            is_its_own = run is self.latest(spec.roll) and spec.may_select(node.labels)
            row = new if is_its_own and _may_be_a_canary(new, node, run) else None
        if row and result:
            row = results.with_result(row, result, run.members)
        if row and turn and (case := self._case(node)).progress:
            row = results.with_turn(row, case, now)
        elif row and row.begun and not turn:
            row = results.without_its_turn(row, node, now)
        for request in requests:
            assert row
            row = results.with_request(row, request, node, now)
        if row and row.soak and spec.completed_at and row.soak.since <= spec.completed_at:  # It was rebuilt.
            row = row.replace(soak=row.soak.replace(is_over=True))
        elif row and run.members and not row.cancelled_at:
            row = results.with_a_longer_soak(row, run.members, now)
        if row and row.soak and not row.soak.is_over:
            row = results.with_soak(row, self._case(node), run, now)
        if row and row.soak and row.soak.is_over and run.rests_on(row, now):
            row = row.replace(
                soak=row.soak.replace(ailment=results.lasting_ailment(row, self._case(node), run))
            )
        if row and run.members and not turn and (is_open or row.result is Result.WAITING):
            row = admission.reviewed(
                row, run.members, node, run.spec, self.config.node_filter.matches(node.labels)
            )
        if row and row.result is Result.JOINED and not spec.completed_at and self.index.is_of_interest(node):
            row = _with_its_faults(row, self._case(node), run, now)
        if row and row.result is Result.JOINED and node.leaving and not (roll and roll.spec.until.returns):
            row = row if _is_broken(self._case(node)) else row.replace(was_scaled_down=True)
        if row and roll and row.result is Result.DONE and not row.asked_at:
            since = node.asks_since(roll.spec.only_if)
            row = row.replace(asked_at=admission.dated(since, now)) if since else row
        self.put(run, node.uid, row, node)

    def _earlier_row(self, run: Run, uid: str) -> RunNode | None:
        specs = self.history[run.spec.roll]
        earlier = self.runs.get(specs[-2].name) if len(specs) > 1 else None
        return earlier.rows.get(uid) if earlier else None

    def _follow_deletion(self, run: Run, uid: str, last_seen: Case | None) -> None:
        row = run.rows.get(uid)
        if row and row.result is Result.JOINED and not run.spec.completed_at:
            if last_seen and _is_broken(last_seen) and _may_be_a_canary(row, last_seen.node, run):
                row = results.as_a_failed_canary(
                    row, run.spec, "it is a new node, and it was deleted while it was broken", self.now
                )
                row = row.replace(deleted_at=self.now)
            elif len(run.joined) > MOST_JOINED:
                row = None
        elif (
            last_seen
            and (doubt := _doubt_of(last_seen, run))
            and not (row and (row.stops or row.cancelled_at))
        ):
            row = row or RunNode(last_seen.node.name, uid)  # The roll may no longer select it.
            row = results.as_a_failed_canary(row, run.spec, f"it was deleted, and {doubt}", self.now)
            row = row.replace(deleted_at=self.now)
        elif row and run.spec.standing and row.result is Result.WAITING and not (row.turn or row.log):
            row = None  # Or a roll that waits long would list every node that an autoscaler made.
        elif row and not row.deleted_at:
            row = results.deleted(row, last_seen, run, self.now)
        self.put(run, uid, row, None)

    def put(self, run: Run, uid: str, row: RunNode | None, node: Node | None) -> None:
        run.put(row) if row else run.drop(uid)
        has_turn = bool(node and run.turn_of(node))
        run.foreign.pop(uid, None)
        if node and has_turn and node.owner != self.config.owner:
            run.foreign[uid] = node
        if run.members:
            run.members.put(uid, row, node, self._queue_of(node) if node else None, has_turn)

    def _queue_of(self, node: Node) -> Hashable:
        """The same for the nodes that the same limits hold. None if the label filter drops the node."""
        if (policy := self.index.selected.get(node.name)) is None:
            return None
        groups = self.config.limits.groups_of(node.labels) | policy.limits.groups_of(node.labels)
        return policy.name, frozenset(groups)

    def _follow_the_rest(self, run: Run) -> None:
        """What changes by the clock, by another node, or by a request on the roll."""
        for row in [run.rows[uid] for uid in run.soaking]:
            if node := self.node(row.name, row.uid):
                self._follow(run, node)
        for row in run.broken_canaries() if _is_under_way(run) else ():
            if not self.node(row.name, row.uid):
                why = "it is a canary, and after its soak it broke and was deleted"
                self.put(run, row.uid, results.failed(row.replace(deleted_at=self.now), why, self.now), None)
        for row in [run.rows[uid] for uid in run.reclaimed] if _is_under_way(run) else ():
            # It may be the patched machine, and nothing tells how it was before.
            if row.name in self.index.nodes and run.rests_on(row, self.now):
                why = "it is a canary, and it was deleted and has registered again"
                self.put(run, row.uid, results.failed(row, why, self.now), None)
        for uid in sorted(run.awaited):
            self._find_a_successor(run, run.rows[uid])
        if resource := self.resources.objects.get(run.spec.roll):
            self._follow_a_retry(run, resource.annotations)

    def _follow_a_retry(self, run: Run, notes: Mapping[str, str]) -> None:
        """It names the latest loss that the person knew of, so none that comes later is excused."""
        lost = run.lost()
        retried_at = parse_time(notes.get(RETRIED_ANNOTATION))
        if not retried_at or retried_at not in (run.spec.failed_at, *(row.deleted_at for row in lost)):
            return
        for row in (each for each in lost if each.deleted_at and each.deleted_at <= retried_at):
            self.put(
                run, row.uid, results.given_up(row, notes.get(RETRIED_BY_ANNOTATION, ""), self.now), None
            )
        if run.spec.failure and run.spec.failed_at and run.spec.failed_at <= retried_at:
            run.amend(failure="")
            self._soak_again(run)

    def _soak_again(self, run: Run) -> None:
        """For a run that was rebuilt from its nodes. Only the deleted one knew how each soak went."""
        turns = (row.turn for row in run.rows.values() if row.turn and not row.is_canary)
        trusted_until = max(
            filter(None, (each.started_at for each in turns if not each.of_prepare)), default=EARLIEST
        )
        for row in [each for each in run.rows.values() if each.soak and each.soak.uptime]:
            if row.turn and (row.turn.ended_at or self.now) > trusted_until:
                node = self.node(row.name, row.uid)
                self.put(run, row.uid, row.replace(soak=node and Soak(self.now, node.uptime)), node)

    def _find_a_successor(self, run: Run, lost: RunNode) -> None:
        if not (run.members and lost.turn) or lost.workloads or lost.job:
            return
        if run.members.roll.spec.until is Until.DELETED:
            self.put(run, lost.uid, results.retired(lost, self.now), None)
            return
        stage = run.members.stages.get(lost.turn.borrowed_from or lost.turn.stage)
        since = lost.turn.started_at or run.spec.started_at
        rows = (run.rows[uid] for uid in run.joined)
        joined = [(row, node) for row in rows if (node := self.node(row.name, row.uid))]
        joined.sort(key=lambda each: (each[1].created, each[0].joined_at or since, each[0].name))
        joined.sort(key=lambda each: (each[0].joined_at or since) < (lost.stepped_at or since))
        for row, node in joined:
            if not (_has_joined_since(row, node, since) and stage in (None, *run.members.stages_for(node))):
                continue
            if node.has_status("Ready", "True") and not (node.unschedulable or node.owner):
                if lost.is_canary and run.still_owed(row.joined_at or since):
                    lost = lost.replace(lacks_a_step=True)
                old, new = results.replaced(
                    lost, row, node, node.lacks(run.members.roll.spec.expect), self.now
                )
                self.put(run, old.uid, old, None)
                self.put(run, new.uid, new, node)
                return


def _has_joined_since(row: RunNode, node: Node, moment: datetime) -> bool:
    """By the leader's clock. The API server's only rules out an older node that the leader saw late."""
    return (row.joined_at or node.created) >= moment.replace(
        microsecond=0
    ) and node.created >= moment - admission.CLOCK_SKEW


def _doubt_of(case: Case, run: Run) -> str:
    """Why the `prepare` that is on a canary's record may have harmed it."""
    turn = case.record.next_turn if case.record else None
    return turn.doubt if turn and turn.roll == run.spec.roll and run.owns(turn) else ""


def _is_under_way(run: Run) -> bool:
    return bool(run.members and (run.counts[Result.WAITING] or not run.spec.completed_at))


def _is_broken(case: Case) -> bool:
    return case.node.is_down or bool(case.diagnosis.faults)


def _with_its_faults(row: RunNode, case: Case, run: Run, now: datetime) -> RunNode:
    """Any new node may have the patch. It is only natural for one to be down at first."""
    faults = tuple(each for each in case.diagnosis.faults if not is_about_downtime(each))
    if (
        faults
        and now >= case.node.created + case.policy.min_node_age
        and _may_be_a_canary(row, case.node, run)
    ):
        return results.as_a_failed_canary(
            row, run.spec, f"it is a new node, and it had {describe_faults(case.node, faults)}", now
        )
    return row


def _may_be_a_canary(row: RunNode, node: Node, run: Run) -> bool:
    """True for a new node that came after a canary's turn began, while the run still rests on that canary."""
    if row.was_scaled_down or (run.roll and run.roll.spec.until.returns):
        return False
    is_past = _is_past_its_canaries(run)
    return any(
        _has_joined_since(row, node, each.turn.started_at)
        for uid, each in run.rows.items()
        if each.turn and each.turn.canary and each.turn.started_at
        if run.roll or each.needs_successor or each.replaces
        if not is_past or each.needs_successor or uid in run.soaking
    )


def _is_past_its_canaries(run: Run) -> bool:
    turns = [(row, row.turn.started_at) for row in run.rows.values() if row.turn and row.turn.started_at]
    since = max((at for row, at in turns if row.is_canary), default=EARLIEST)
    return any(at > since and (row.begun or row.result is Result.DONE) for row, at in turns)
