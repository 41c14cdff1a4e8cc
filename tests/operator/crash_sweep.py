"""Plays a story, kills the operator after one of its writes, and lets a successor finish the story."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from draino_py.sandbox.proxy import FaultProxy, Rule
from draino_py.sandbox.waiting import wait_for
from tests.story import SHORT_LEASE


@dataclass(frozen=True)
class Sweep:
    proxy: FaultProxy
    start: Callable  # Starts an operator, with the options of the `draino` fixture.
    play: Callable  # Tells the story. It is given the function to wait with.
    kind_of: Callable  # Names a request's write, or returns None if the sweep leaves it out.

    def writes(self):
        """The kinds of write that the story has when nothing crashes."""
        self.start(via=self.proxy)
        self.play(wait_for)
        return {self.kind_of(seen) for seen in self.proxy.seen} - {None}

    def crash_after(self, write):
        """The write lands, and the operator dies before it hears so. Returns the successor, if any."""
        killed, successor = threading.Event(), None

        def kill():
            first.kill()
            killed.set()

        def until(check):
            def advanced():
                nonlocal successor
                if killed.is_set() and not successor:
                    successor = self.start(env=SHORT_LEASE)
                return check()

            wait_for(advanced, timeout=60)

        self.proxy.add(Rule("", when=lambda seen: self.kind_of(seen) == write, times=1, after=kill))
        # Other writes may be on their way at the kill, and the audit log must say how they ended.
        self.proxy.add(Rule("^(?!GET)", outlives_client=True))
        first = self.start(via=self.proxy, env=SHORT_LEASE, ready=False)
        self.play(until)
        wait_for(killed.is_set)
        return successor
