"""The leader's copy of one NodeRollRun: what is stored, and what it has learnt since."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from draino_py.core.objects.node import Node
from draino_py.core.objects.run import Canary, NodeRollRun, RunNode, RunSpec, pack
from draino_py.core.objects.turn import NO_PATCH, Baseline, Result, Turn, TurnResult
from draino_py.core.policy.expectations import Expect
from draino_py.core.policy.node_roll import Roll
from draino_py.core.rolls.members import Members
from draino_py.core.values.times import EARLIEST

# For a canary that no other node has followed. What befalls it later is hardly the patch's doing.
WATCH_AFTER_THE_END = timedelta(days=1)
MOST_REMEMBERED = 20


class Run:
    def __init__(
        self, spec: RunSpec, rows: Iterable[RunNode] = (), stored: NodeRollRun | None = None
    ) -> None:
        self.spec, self.stored = spec.replace(nodes=""), stored
        self.name = stored.name if stored else spec.name
        # By UID.
        self.rows: dict[str, RunNode] = {}
        self.counts: Counter[Result] = Counter()
        # The UIDs of the nodes that have failed unanswered, that were deleted and await a successor, that
        # soak, and that have joined.
        self.failed: set[str] = set()
        self.awaited: set[str] = set()
        self.soaking: set[str] = set()
        self.joined: set[str] = set()
        # Those of the canaries that have soaked, and that have become unhealthy since.
        self.soaked: set[str] = set()
        self.ailing: set[str] = set()
        # Those of the canaries that were deleted in their soak or after it, and have not failed.
        self.reclaimed: set[str] = set()
        # Those of the canaries that have failed, and are not done since.
        self.failed_canaries: set[str] = set()
        # By the digest of its steps, when the latest turn began that is done and was no canary's.
        self.trusted_at: dict[str, datetime] = {}
        # By UID, the nodes whose turn another instance began, before the roll was given to this one.
        self.foreign: dict[str, Node] = {}
        # Whether a step may have run, so that its canaries are no longer trying what the nodes have now.
        self.has_begun = False
        # Only while this is the present run of a roll that can be used.
        self.members: Members | None = None
        # What its canaries must report. It outlasts the roll's deletion, and not an edit of `expect`.
        self.expect: Expect | None = None
        # Each change has a number, and is stored once `saved` has reached it.
        self._changes = self._saved = spec.changes
        self._changed_at: dict[str, int] = {}
        for row in rows:
            self._index(row)
        self._changes += stored is None

    @property
    def roll(self) -> Roll | None:
        return self.members.roll if self.members else None

    def owns(self, turn: Turn | TurnResult) -> bool:
        """0.2.0 told the turns of one revision by that alone."""
        is_old = turn.canary is None and not self.spec.standing
        return turn.revision == self.spec.revision and (is_old or turn.round == self.spec.started_at)

    def turn_of(self, node: Node) -> Turn | None:
        turn = node.turn
        return turn if turn and turn.roll == self.spec.roll and self.owns(turn) else None

    def result_of(self, node: Node) -> TurnResult | None:
        result = node.results.get(self.spec.roll)
        return result if result and self.owns(result) else None

    def put(self, row: RunNode) -> None:
        if row != self.rows.get(row.uid):
            self._index(row)
            self._changed_at[row.uid] = self._change()

    def drop(self, uid: str) -> None:
        if row := self.rows.pop(uid, None):
            self.counts[row.result] -= 1
            for uids in (self.joined, self.soaked, self.ailing, self.reclaimed, self.failed_canaries):
                uids.discard(uid)
            self._change()

    def amend(self, **changes: object) -> None:
        if (spec := self.spec.replace(**changes)) != self.spec:
            self.spec = spec
            self._change()

    def _change(self) -> int:
        self._changes += 1
        return self._changes

    def _index(self, row: RunNode) -> None:
        if old := self.rows.get(row.uid):
            self.counts[old.result] -= 1
        self.rows[row.uid] = row
        self.counts[row.result] += 1
        self.has_begun |= row.begun or bool(row.result is Result.DONE and row.turn)
        if row.result is Result.DONE and (turn := row.turn) and turn.canary is False and turn.started_at:
            self.trusted_at[turn.digest] = max(turn.started_at, self.trusted_at.get(turn.digest, EARLIEST))
        for uids, is_in in (
            (self.failed, row.stops),
            (self.awaited, row.needs_successor and row.deleted_at),
            (self.soaking, row.soak and not (row.soak.is_over or row.deleted_at)),
            (self.soaked, row.soak and row.soak.is_over and not row.cancelled_at),
            (self.failed_canaries, row.is_canary and row.failed_at and row.result is not Result.DONE),
            (self.ailing, row.soak and row.soak.ailment and not row.cancelled_at),
            (self.reclaimed, row.soak and row.deleted_at and not row.cancelled_at),
            (self.joined, row.result is Result.JOINED),
        ):
            uids.add(row.uid) if is_in else uids.discard(row.uid)

    @property
    def last_trusted_at(self) -> datetime | None:
        return max(self.trusted_at.values(), default=None)

    def rests_on(self, canary: RunNode, now: datetime) -> bool:
        """Until a later node that is no canary has had its steps. That lifts no hold which is in force."""
        if canary.uid in self.ailing or not (canary.turn and canary.turn.ended_at):
            return True
        if self.spec.completed_at and now > self.spec.completed_at + WATCH_AFTER_THE_END:
            return False
        is_known = canary.turn.digest not in ("", NO_PATCH)
        trusted_at = self.trusted_at.get(canary.turn.digest) if is_known else self.last_trusted_at
        return not (trusted_at and trusted_at >= canary.turn.ended_at)

    def resting(self, now: datetime) -> Iterator[RunNode]:
        """The canaries that have soaked, and that it still rests on."""
        return (row for uid in self.soaked if self.rests_on(row := self.rows[uid], now))

    def canary_failed_at(self, turn: Turn) -> datetime | None:
        """When a canary of the same steps last failed, if that was after this turn began."""
        if not self.failed_canaries:
            return None
        rows, digest = (self.rows[uid] for uid in self.failed_canaries), turn.digest
        times = filter(None, (row.failed_at for row in rows if row.turn and row.turn.digest == digest))
        return max((each for each in times if each > turn.started_at), default=None)

    def proofs_of(self, digest: str) -> list[datetime]:
        """When each canary of those steps that has not failed ended its turn."""
        turns = filter(None, (self.rows[uid].turn for uid in self.soaking | self.soaked))
        return [each.ended_at for each in turns if each.digest == digest and each.ended_at]

    def with_a_job(self) -> list[RunNode]:
        """The deleted nodes whose last step's Job has not ended."""
        return [row for uid in sorted(self.awaited) if (row := self.rows[uid]).job]

    def lost(self) -> list[RunNode]:
        """The deleted nodes that hold it up until a `retry`. A Job is not cut short, as it has a timeout."""
        rows = (self.rows[uid] for uid in sorted(self.failed | self.awaited))
        return [row for row in rows if row.deleted_at and not row.job]

    def still_owed(self, until: datetime) -> int:
        """How many of the nodes that earlier runs awaited had not joined before that."""
        times = (row.joined_at for row in self.rows.values() if row.joined_at) if self.spec.owed else ()
        return max(self.spec.owed - sum(each < until for each in times), 0)

    def broken_canaries(self) -> list[RunNode]:
        return sorted((self.rows[uid] for uid in self.ailing), key=lambda row: row.name)

    @property
    def is_saved(self) -> bool:
        return self._saved >= self._changes

    def is_row_saved(self, uid: str) -> bool:
        return self.stored is not None and self._changed_at.get(uid, 0) <= self._saved

    def __contains__(self, uid: object) -> bool:
        """Whether the stored run says that this node's turn has begun."""
        row = self.rows.get(str(uid))
        return bool(row and row.begun and self.is_row_saved(row.uid))

    def confirm(self, stored: NodeRollRun, term: str) -> bool:
        """Takes the object as the cluster has it now. Returns False if someone else has written it."""
        if self.stored and stored.version == self.stored.version:
            return True
        if stored.spec is None or not (
            stored.spec.term == term or (self.stored and stored.spec == self.stored.spec)
        ):
            return False
        self.stored, self._saved = stored, stored.spec.changes
        self._changed_at = {uid: change for uid, change in self._changed_at.items() if change > self._saved}
        return True

    def to_store(self, term: str) -> NodeRollRun:
        summary = ", ".join(f"{self.counts[each]} {each}" for each in Result if self.counts[each])
        spec = self.spec.replace(
            term=term,
            changes=self._changes,
            summary=summary,
            canaries=self._canaries(),
            nodes=pack(self.rows.values()),
        )
        return NodeRollRun(self.name, spec, self.stored.version if self.stored else "")

    def _canaries(self) -> tuple[Canary, ...]:
        found = (
            Canary(
                row.name,
                Baseline(turn.started_at, turn.flaws, (), turn.watched),
                bool(row.needs_successor or row.replaces or row.stepped_at),
            )
            for row in self.rows.values()
            if (turn := row.turn) and turn.canary and turn.started_at and turn.flaws is not None
        )
        return tuple(sorted(found, key=lambda each: (each.before.since, each.name))[:MOST_REMEMBERED])
