"""Carries out one step, and finds out for certain whether it took effect."""

import time
from collections import Counter
from collections.abc import Callable

from draino_py.cluster.api import Api
from draino_py.cluster.backoff import Backoff
from draino_py.cluster.errors import ApiError, Conflict, NotFound, NotLeading, Refused, Throttled, Unavailable
from draino_py.cluster.nodes import read_node, write_step
from draino_py.core.ledger import Ledger
from draino_py.core.marks import has_landed
from draino_py.core.node import Node
from draino_py.core.rehearsal import Rehearsal
from draino_py.core.steps import Action, Step
from draino_py.operator.alarm import now
from draino_py.operator.announcer import Announcer
from draino_py.operator.leadership import Elector

MOST_MISSES = 3


class Writer:
    def __init__(
        self,
        api: Api,
        ledger: Ledger,
        rehearsal: Rehearsal | None,
        elector: Elector,
        announcer: Announcer,
        node_deleted: Callable[[str, str], None],
    ) -> None:
        self._api, self._ledger, self._rehearsal = api, ledger, rehearsal
        self._elector, self._announcer, self._node_deleted = elector, announcer, node_deleted
        self._backoff = Backoff()
        self._misses: Counter[str] = Counter()

    async def carry_out(self, step: Step) -> bool:
        """Says whether the step landed. The planner asks again for one that did not, if it is still right."""
        if step.action is Action.START:
            await self._elector.publish()  # The buffer must outlive both the node and this process.
        try:
            node = self._rehearse(step) if self._rehearsal else await self._write(step)
        except NotFound:
            self._node_deleted(step.node.name, step.node.uid)
            return False
        except ApiError as error:
            self._ledger.schedule.refuse(step, str(error), now())
            self._announcer.refused(step, str(error))
            return False
        if node is None:
            return False
        self._ledger.confirm(node, now())
        if step.action is Action.START:
            self._ledger.schedule.note_start(now(), now())
        self._announcer.landed(step)
        return True

    def _rehearse(self, step: Step) -> Node | None:
        assert self._rehearsal
        current = self._ledger.fleet.nodes.get(step.node.name)
        return self._rehearsal.perform(step, current) if current and current == step.node else None

    async def _write(self, step: Step) -> Node | None:
        try:
            node = await write_step(self._api, step)
        except (Conflict, NotFound) as error:
            if (await self._catch_up(step)).version == step.node.version:
                raise Refused(str(error)) from None  # An admission webhook can deny with any code.
            return None
        except Unavailable as error:
            if landed := await self._settle(step, error):
                return landed
            self._count_miss(step, error)
            return None
        self._backoff.reset()
        self._misses.pop(step.node.uid, None)
        return node

    async def _catch_up(self, step: Step) -> Node:
        try:
            node = await self._read(step.node)
        except NotFound:
            self._ledger.schedule.end(step, landed=False)  # A start that surely failed costs no buffer.
            raise
        self._ledger.confirm(node, now())
        return node

    def _count_miss(self, step: Step, error: Unavailable) -> None:
        """A server that reads a node but keeps failing to write it has refused, and others must go on."""
        if not isinstance(error, Throttled | NotLeading):
            self._misses[step.node.uid] += 1
        if self._misses[step.node.uid] >= MOST_MISSES:
            del self._misses[step.node.uid]
            raise Refused(str(error))

    async def _settle(self, step: Step, error: Unavailable) -> Node | None:
        """The write can no longer land once the node has another version, or the server has given it up."""
        while True:
            await self._backoff.wait(error)
            given_up = time.monotonic() >= error.settled_by
            node = await self._read(step.node)
            if has_landed(step, node):
                return node
            self._ledger.confirm(node, now())
            if given_up or node.version != step.node.version:
                return None

    async def is_still_cordoned(self, known: Node) -> bool:
        """Asks the server, since the watch may be silent. A no also reaches the ledger."""
        try:
            node = await self._read(known)
        except NotFound:
            self._node_deleted(known.name, known.uid)
            return False
        self._ledger.confirm(node, now())
        return node.unschedulable

    async def _read(self, known: Node) -> Node:
        node = await read_node(self._api, known.name)
        if node.uid != known.uid:
            raise NotFound("another node has its name now")
        return node
