"""All that touches the planner's interfaces for rolls: the leader's part, and the plugin's commands."""

from contextlib import suppress
from dataclasses import replace

import msgspec

from draino_py.core.errors import Refused
from draino_py.core.lifecycle.cluster_state import Alerts, ClusterState
from draino_py.core.lifecycle.forecast import cache_of
from draino_py.core.objects.node_roll import NodeRoll, RollStatus
from draino_py.core.objects.stored import convert_stored
from draino_py.core.objects.turn import decode_requests
from draino_py.core.rolls import commands
from draino_py.core.rolls.cache import RollCache
from draino_py.core.rolls.planner import plan
from draino_py.core.rolls.report import report
from draino_py.core.rolls.resources import Resources, own_rolls
from draino_py.core.rolls.succession import expired
from draino_py.core.values.keys import REQUEST_ANNOTATION, ROLL_REQUESTS_ANNOTATION
from tests.simulator.runs import Runs

BY = "someone"


class Rolls:
    def __init__(self, world):
        self.world, self.runs = world, Runs()
        self.resources: dict[str, NodeRoll] = {}
        self.firing, self.server_version = [], "v1.35.0"
        # It goes up when a spec changes.
        self._edits = 0
        self._own, self._last_view = (), (None, None)
        self.begin_term()

    @property
    def asks(self):
        return self.world.pods.asks

    @asks.setter
    def asks(self, asks):
        self.world.pods.asks = asks

    @property
    def version(self):
        return self._edits, self.runs.version

    # What people do to the resources.

    def apply(self, name, spec):
        old = self.resources.get(name) or NodeRoll(name, spec, f"roll-{self._edits}", created=self.world.now)
        self.resources[name] = replace(old, spec=spec, generation=old.generation + 1)
        self.world.last_specs[name] = spec
        self._note_an_edit(name, spec)

    def delete(self, name):
        self.resources.pop(name, None)
        self._note_an_edit(name, None)

    def _note_an_edit(self, name, spec):
        self._edits += 1
        self._own = own_rolls(self.resources.values(), self.world.config.owner)
        self.world.tell("roll", name, spec)
        self._publish()

    def delete_run(self, name):
        """Returns whether the roll had one."""
        if (run := self.resources[name].status.run) not in self.runs.stored:
            return False
        self.world.tell("run_deleted", name)
        self.runs.delete(run)
        return True

    # The leader.

    def begin_term(self):
        self.cache = RollCache(self.world.config, self.world.now)
        self.runs.relist()
        self._known = self._resources()

    def plan(self, state):
        world = self.world
        state = replace(state, alerts=Alerts(world.now, self.firing))
        return plan(world.leader.cache, self.cache, self._known, state, world.now)

    def _resources(self):
        return Resources(dict(self.resources), self._own, self.runs.seen, server_version=self.server_version)

    def _publish(self):
        self._known = self._resources()
        self.world.reconcile()

    @property
    def is_backing_off(self):
        return bool(self.cache.refusals)

    def catch_up(self):
        """Does one thing that is due. Returns whether there was one."""
        deeds = (self._deliver_a_run, self._serve_a_run, self._send_a_run, self.write_a_status, self._prune)
        return any(deed() for deed in deeds)

    def move_on(self, dice):
        deeds = [self._deliver_a_run, self._serve_a_run, self._send_a_run, self.write_a_status]
        any(deed() for deed in dice.sample(deeds, len(deeds)))

    def go_wrong(self, dice):
        """A run's write is lost on its way, or refused."""
        if not (self.runs.sent or self._send_a_run()):
            return None
        run = self.runs.sent.pop(dice.randrange(len(self.runs.sent)))
        if is_refused := run.spec.term == self.cache.term and dice.random() < 0.5:
            self.cache.refusals[run.name] = "denied by a webhook"
            self.world.reconcile()
        return run.name, "refused" if is_refused else "lost"

    def _send_a_run(self):
        on_their_way = {each.name for each in self.runs.sent if each.spec.term == self.cache.term}
        run = next((each for each in self.world.roll_plan.unsaved if each.name not in on_their_way), None)
        if run:
            self.runs.sent.append(run.to_store(self.cache.term))
        return bool(run)

    def _serve_a_run(self):
        if not self.runs.sent:
            return False
        is_new = (run := self.runs.sent[0]).name not in self.runs.stored
        self.runs.serve(run)
        if is_new and run.name in self.runs.stored:
            self.world.tell("run_stored", run.spec)
        if run.spec.term == self.cache.term and self.cache.refusals.pop(run.name, None):
            self.world.reconcile()
        return True

    def _deliver_a_run(self):
        if not self.runs.inbox:
            return False
        self.runs.deliver()
        self._publish()
        return True

    def write_a_status(self):
        """Returns whether one was due."""
        for name, status in self.world.roll_plan.statuses.items():
            if name in self.resources and status != self.resources[name].status:
                stored = convert_stored(msgspec.to_builtins(status), RollStatus)
                self.resources[name] = replace(self.resources[name], status=stored)
                self._publish()
                return True
        return False

    def _prune(self):
        names = expired(self.cache, self.world.roll_plan.with_turns) if self.world.leader.fresh else []
        for name in names[:1]:
            self.world.tell("run_deleted", self.runs.seen[name].spec.roll)
            self.runs.delete(name)
        return bool(names)

    # What a person reads.

    def state_of(self, name):
        """The true condition and its reason, unless they are about an earlier spec."""
        resource = self.resources[name]
        for type_ in ("Complete", "Failed", "Progressing"):
            if (each := resource.status.condition(type_)) and each.observed_generation == resource.generation:
                return type_, each.reason
        return None, None

    def waits_for(self, name):
        return self.resources[name].status.waits_for

    def report(self, name, revision=None):
        """The rows, or none if the command is refused."""
        with suppress(Refused):
            return report(name, revision, *self._view())[1]
        return []

    def _view(self):
        """As the plugin makes it."""
        world = self.world
        if self._last_view[0] != (key := (world.now, world.version, self.version)):
            cache, nodes = RollCache(world.config, world.now), world.nodes.values()
            resources = Resources(dict(self.resources), self._own, dict(self.runs.stored))
            known = cache_of(nodes, world.config, {}, world.now)
            self._last_view = key, (cache, plan(known, cache, resources, ClusterState(), world.now, 0)[1])
        return self._last_view[1]

    # The plugin's commands. Each does nothing if it is refused.

    def cancel(self, name, roll=None):
        """Returns the rolls that the node has left. It names the roll only if the plugin asks which."""
        node, (cache, _) = self.world.nodes[name], self._view()
        for named in (None, roll):
            with suppress(Refused):
                command = commands.cancel(node, cache, BY, named)
                for each in command.rolls:
                    self.world.tell("cancel", each, node.uid)
                self._annotate(node, command)
                return command.rolls
        return ()

    def retry(self, name, roll=None):
        cache, _ = self._view()
        runs = filter(None, map(cache.latest, cache.rolls))
        if lost := [run for run in runs if any(row.name == name for row in run.lost())]:
            for run in lost:
                self._give_up_on_lost_nodes(run)
        elif node := self.world.nodes.get(name):
            self._retry(node, cache, roll)

    def retry_roll(self, name):
        cache, _ = self._view()
        if run := cache.latest(name):
            for node in commands.failed_nodes(run, cache):
                self._retry(self.world.nodes[node.name], cache, name)
            self._give_up_on_lost_nodes(run)

    def _retry(self, node, cache, roll):
        with suppress(Refused):
            command = commands.retry(node, cache, BY, roll)
            for each in command.rolls:
                self.world.tell("retry", each, node.uid)
            self._annotate(node, command)

    def _give_up_on_lost_nodes(self, run):
        if annotations := commands.give_up_on_lost_nodes(run, BY):
            for row in run.rows.values() if run.spec.failure else run.lost():
                self.world.tell("retry", run.spec.roll, row.uid)
            if run.spec.failure:
                self.world.tell("deleted_run_retried", run.spec.roll)
            self.resources[run.spec.roll] = replace(self.resources[run.spec.roll], annotations=annotations)
            self._edits += 1
            self._publish()

    def _annotate(self, node, command):
        merged = {key: each for key, each in {**node.annotations, **command.annotations}.items() if each}
        self.world.edit(
            node.name,
            annotations=merged,
            request=None if REQUEST_ANNOTATION in command.annotations else node.request,
            roll_requests=decode_requests(merged.get(ROLL_REQUESTS_ANNOTATION, ""), node.uid),
        )
