"""The Jobs and remediations of the simulated cluster, and the leader's tasks that make and collect them."""

from copy import copy
from dataclasses import dataclass
from datetime import datetime, timedelta

from draino_py.core.lifecycle.ladder import Work, is_as_planned, wanted_work
from draino_py.core.lifecycle.plan import Task
from draino_py.core.objects.attempts import Kind, RepairAttempt

# How long a request to make a Job can still land.
SETTLING = timedelta(seconds=14)
# How long it takes to notice that a watch is silent.
SILENCE = timedelta(seconds=35)


@dataclass(eq=False)
class Job:
    name: str
    uid: str
    attempt: RepairAttempt
    created_at: datetime
    # The cordon that it is for, and the last time that a person asked for the steps again.
    incident: tuple
    has_run: bool = False
    succeeded: bool | None = None
    output: str = ""
    # The leader has had every chance to see that it worked, so it cannot time out.
    is_judged: bool = False

    @property
    def is_remediation(self):
        return bool(self.attempt.template_kind)

    @property
    def is_at_work(self):
        return self.has_run and self.succeeded is None


class Jobs:
    def __init__(self, world):
        self.world = world
        self.present: dict[tuple, Job] = {}
        self.ever: list[Job] = []
        # Why none can be made, and why no pod of one can start.
        self.refusal = self.obstacle = ""
        # Like Self Node Remediation.
        self.remediator_uncordons = False
        self._refused: set[tuple] = set()
        self._idle_since: dict[tuple, datetime] = {}
        # While the watch is silent: the Jobs as the leader last saw them.
        self._last_seen: dict[tuple, Job] = {}
        self.silent_until = world.now

    def fall_silent(self):
        self._last_seen = {key: copy(job) for key, job in self._seen().items()}
        self.silent_until = self.world.now + SILENCE

    def _seen(self):
        """A deletion is always seen. The leader knows of its own; a person's is a known limit."""
        if self.world.now >= self.silent_until:
            return self.present
        return {key: job for key, job in self._last_seen.items() if key in self.present}

    def wanted(self):
        entries = self.world.leader.cache.schedule.entries
        return {
            (entry.uid, attempt.started_at): (name, attempt)
            for name, entry in entries.items()
            for attempt in (wanted_work(entry.record) if entry.record else ())
        } | {
            (node.uid, attempt.started_at): (node.name, attempt)
            for node, _, attempt in self.world.plan.jobs_of_the_deleted
        }

    def strays(self):
        wanted = self.wanted()
        return [key for key in self.present if key not in wanted]

    def due(self):
        tasks = self.world.plan.tasks
        return [
            (key, name, attempt)
            for key, (name, attempt) in self.wanted().items()
            if Task.CREATE in tasks.get(name, Task.NONE) and not (attempt.created or attempt.result)
            if key not in self.present
        ]

    def state(self):
        works = {key: self._work(key) for key in self.wanted()}
        strays = (self.present[key] for key in self.strays())
        return {"works": works, "strays": {job.name: "" for job in strays if not job.is_remediation}}

    def _work(self, key):
        if job := self._seen().get(key):
            is_killed = job.succeeded and job.attempt.planned and job.attempt.on_node and job.attempt.reboots
            return Work(
                True,
                False if is_killed else job.succeeded,
                is_processing=job.is_remediation and job.is_at_work,
                message="it failed" if job.succeeded is False else "",
                output=job.output,
                created_at=job.created_at,
                has_run=job.has_run,
                obstacle="" if job.has_run else self.obstacle,
            )
        is_refused = bool(self.refusal) and key in self._refused
        is_overdue = self.world.now >= self._idle_since.get(key, self.world.now) + SETTLING
        return Work(
            False,
            has_run=any(job.has_run for job in self.made_for(*key)),
            obstacle=self.refusal if is_refused else "",
            is_refused=is_refused,
            is_settled=is_overdue and key not in self.present,
        )

    def made_for(self, uid, started_at):
        return [job for job in self.ever if (job.uid, job.attempt.started_at) == (uid, started_at)]

    def planned(self):
        """Returns when the next attempt that is not being made will have settled, or the watch is back."""
        due, now = {key for key, _, _ in self.due()}, self.world.now
        idle = [key for key, (_, each) in self.wanted().items() if not (each.created or key in due)]
        self._idle_since = {key: self._idle_since.get(key, now) for key in idle}
        ends = (self.silent_until, *(each + SETTLING for each in self._idle_since.values()))
        return min((each for each in ends if each > now), default=None)

    def make(self, key, name, attempt):
        """Returns whether anything changed. Like the operator, it reads the node first."""
        node = self.world.nodes.get(name)
        if not (node and node.uid == key[0] and is_as_planned(node, self.world.plan.cases[name].node)):
            return False
        record = node.own_record
        is_name_taken = any(
            job.is_remediation and (job.name, job.attempt.maker) == (name, attempt.maker)
            for job in self.present.values()
        )
        if is_name_taken:
            return False
        if self.refusal:
            is_news = key not in self._refused
            self._refused.add(key)
            return is_news
        retried = max((each.started_at for each in record.attempts if each.kind is Kind.RETRY), default=None)
        job = Job(name, node.uid, attempt, self.world.now, (node.uid, record.cordoned_at, retried))
        job.has_run = job.is_remediation
        self.present[key] = job
        self.ever.append(job)
        self.world.tell("job", job)
        self.world.tell("job_made", job)
        return True

    def collect(self, key):
        job = self.present.pop(key)
        if job.is_remediation and self.remediator_uncordons:
            node = self.world.nodes.get(job.name)
            if node and node.uid == job.uid and node.unschedulable:
                self.world.tell("remediator_uncordon", node)
                self.world.set_cordon(job.name, False)

    def catch_up(self):
        """Does one thing that the leader has to do. Returns whether there was one."""
        if strays := self.strays():
            self.collect(strays[0])
            return True
        return any(map(self.withdraw, self.wanted())) or any(self.make(*each) for each in self.due())

    def withdraw(self, key):
        """Returns whether anything changed. Like the operator, it asks the server about the pod first."""
        name, _ = self.wanted()[key]
        if Task.WITHDRAW not in self.world.plan.tasks.get(name, Task.NONE):
            return False
        if not (job := self._seen().get(key)) or job.has_run:
            return False
        if self.present[key].has_run:
            job.has_run = True
        else:
            del self.present[key]
        return True

    def next_to_finish(self):
        return next(
            (job for job in self.present.values() if job.succeeded is None and self.can_start(job)), None
        )

    def can_start(self, job):
        node = self.world.nodes.get(job.name)
        return not (self.obstacle or (job.attempt.on_node and (node is None or node.is_dead)))
