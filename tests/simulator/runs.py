"""The simulated NodeRollRuns, and the way of each write: sent, served, and seen on the watch."""

from collections import deque

import msgspec

from draino_py.core.objects.run import NodeRollRun, RunSpec
from draino_py.core.objects.stored import convert_stored


class Runs:
    def __init__(self):
        # By name: as the API server has them, and as the leader's watch has shown them.
        self.stored: dict[str, NodeRollRun] = {}
        self.seen: dict[str, NodeRollRun] = {}
        self.sent: list[NodeRollRun] = []
        # What the watch has yet to deliver, as (name, run). A run of None is a deletion.
        self.inbox = deque()
        self.version = 0

    def serve(self, run):
        """A write on another version than the stored one is a conflict."""
        self.sent.remove(run)
        old = self.stored.get(run.name)
        if run.version == (old.version if old else ""):
            self.version += 1
            spec = convert_stored(msgspec.json.decode(msgspec.json.encode(run.spec)), RunSpec)
            self.stored[run.name] = NodeRollRun(run.name, spec, str(self.version))
            self.inbox.append((run.name, self.stored[run.name]))

    def delete(self, name):
        if self.stored.pop(name, None):
            self.version += 1
            self.inbox.append((name, None))

    def deliver(self):
        name, run = self.inbox.popleft()
        self.seen = {key: each for key, each in (self.seen | {name: run}).items() if each}

    def relist(self):
        self.inbox.clear()
        self.seen = dict(self.stored)
