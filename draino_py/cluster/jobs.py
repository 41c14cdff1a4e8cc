"""The Jobs of repair steps and checks."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from heapq import nlargest
from operator import attrgetter
from typing import TypeVar

from draino_py.cluster import schema
from draino_py.cluster.client.api import Api, resource_path
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError, Conflict, NotFound
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.client.responses import Json
from draino_py.cluster.job_templates import job_with_an_admitted_pod
from draino_py.cluster.pods import UNFINISHED, why_unschedulable
from draino_py.core.lifecycle.ladder import Work, has_rebooted, job_name
from draino_py.core.objects.attempts import Kind, RepairAttempt
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Record
from draino_py.core.text import last_lines, plain
from draino_py.core.values.keys import INSTANCE_LABEL, STEP_LABEL, instance_mark
from draino_py.core.values.times import EARLIEST

MOST_REMEMBERED = 5000
T = TypeVar("T")
JOB_LABEL = "job-name"
# A container that waits for one of these is on its way.
STARTING = ("", "ContainerCreating", "PodInitializing")
# Success, SIGKILL, SIGTERM, and what a runtime reports of a container that it has lost.
EXIT_CODES_AT_A_REBOOT = (0, 137, 143, 255)


@dataclass(frozen=True, slots=True)
class Made:
    """A Job, a pod that has outlived its Job, or a remediation."""

    path: str
    uid: str
    # Ties it to its attempt.
    mark: str
    node: str
    instance: str | None
    is_a_job: bool = False
    is_a_pod: bool = False
    outlives_node: bool = False

    async def delete(self, api: Api) -> None:
        with suppress(NotFound):
            options = {"propagationPolicy": "Background", "preconditions": {"uid": self.uid}}
            if self.is_a_pod:  # The operator may delete no pod in any other way.
                name = self.path.rpartition("/")[2]
                eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
                await api.request("POST", f"{self.path}/eviction", eviction | {"deleteOptions": options})
            else:
                await api.request("DELETE", self.path, options)


@dataclass(frozen=True, slots=True)
class Job:
    made: Made
    is_being_deleted: bool
    created: datetime
    # None while it runs.
    succeeded: bool | None
    failure: str
    pods_ended: int
    pods_failed: int
    ran_out_of_time: bool
    # Once it has ended, a pod in this phase should be there to show for it, if there is one.
    final_phase: str
    has_only_one_pod: bool
    is_suspended: bool


@dataclass(frozen=True, slots=True)
class JobPod:
    uid: str
    job: str
    is_bound: bool
    has_started: bool
    # Why it has not.
    obstacle: str
    # It is Pending, but has a container. A reboot just after the container's start leaves it so for ever.
    is_cut_off: bool
    # Set for a step's or a check's pod that is not being deleted.
    made: Made | None


@dataclass(frozen=True, slots=True, order=True)
class PodEnding:
    # How it failed, unless a reboot may have been the cause.
    own_failure: str
    succeeded: bool
    # When it was made, so that the last try speaks for a Job with several.
    created: datetime
    # How it failed, whatever the cause.
    failure: str
    output: str


def _job_view(raw: schema.Job) -> Job:
    status, name = raw.status, f"{raw.metadata.namespace}/{raw.metadata.name}"
    failed, is_complete = status.condition("Failed"), status.condition("Complete").status == "True"
    has_failed = failed.status == "True"
    keeps_failed_pods = (
        failed.reason == "BackoffLimitExceeded" and raw.spec.template.spec.restart_policy == "Never"
    )
    metadata = raw.metadata
    path = resource_path("batch/v1", "jobs", metadata.namespace, metadata.name)
    node, instance = metadata.annotations.get("draino/node", ""), metadata.labels.get(INSTANCE_LABEL)
    return Job(
        Made(
            path,
            metadata.uid,
            metadata.name,
            node,
            instance,
            is_a_job=True,
            outlives_node=not metadata.owner_references,
        ),
        bool(metadata.deletion_timestamp),
        raw.metadata.creation_timestamp or EARLIEST,
        False if has_failed else is_complete or None,
        f"the Job {name} failed: {plain(failed.message or failed.reason, 200)}" if has_failed else "",
        status.succeeded + status.failed,
        status.failed,
        any(each.reason == "DeadlineExceeded" for each in status.conditions or ()),
        "Succeeded" if is_complete else "Failed" if keeps_failed_pods else "",
        (raw.spec.backoff_limit, raw.spec.completions) == (0, 1),
        raw.spec.suspend,
    )


def _pod_view(raw: schema.Pod) -> JobPod:
    inits = [each.state.waiting.reason for each in raw.status.init_container_statuses]
    reasons = inits + [each.state.waiting.reason for each in raw.status.container_statuses]
    obstacle = why_unschedulable(raw) or next((each for each in reasons if each not in STARTING), "")
    is_pending = raw.status.phase == "Pending"
    is_cut_off = (
        is_pending and not obstacle and any(each.container_id for each in raw.status.container_statuses)
    )
    has_started = not is_pending or not all(inits) or is_cut_off
    job, is_bound = raw.metadata.labels[JOB_LABEL], bool(raw.spec.node_name)
    metadata, made = raw.metadata, None
    if STEP_LABEL in metadata.labels and not metadata.deletion_timestamp:
        path = resource_path("v1", "pods", metadata.namespace, metadata.name)
        node = metadata.annotations.get("draino/node", "")
        made = Made(path, metadata.uid, job, node, None, is_a_job=True, is_a_pod=True)
    return JobPod(metadata.uid, job, is_bound, has_started, plain(obstacle, 300), is_cut_off, made)


def _failure(raw: schema.Pod, harmless: tuple[int, ...]) -> str:
    """Says how the pod failed, unless it only has one of the harmless exit codes."""
    containers = (*raw.status.init_container_statuses, *raw.status.container_statuses)
    if raw.status.reason and not containers:
        return f"the kubelet refused its pod ({plain(raw.status.reason, 100)})"
    if raw.status.reason == "Evicted":
        return "the kubelet evicted its pod"
    for each in containers:
        code, reason = each.state.terminated.exit_code, each.state.terminated.reason
        if code not in harmless or reason == "OOMKilled":
            return plain(f"its container {each.name} exited with code {code} ({reason or 'Error'})", 300)
    return ""


def _output(raw: schema.Pod) -> str:
    """The termination messages of the containers that failed, or else of all but the init containers."""
    main = [each.state.terminated for each in raw.status.container_statuses]
    every = (*(each.state.terminated for each in raw.status.init_container_statuses), *main)
    return last_lines("\n".join(each.message for each in [each for each in every if each.exit_code] or main))


def _ending(raw: schema.Pod) -> PodEnding:
    own_failure, created = _failure(raw, EXIT_CODES_AT_A_REBOOT), raw.metadata.creation_timestamp or EARLIEST
    return PodEnding(own_failure, raw.status.phase == "Succeeded", created, _failure(raw, (0,)), _output(raw))


class Jobs:
    """Those of one namespace, and their unfinished pods. A finished Job stays, for its log."""

    def __init__(self, api: Api, owner: str, namespace: str) -> None:
        self._api, self._owner, self._namespace = api, owner, namespace
        self._path, self._pods_path = (
            resource_path("batch/v1", "jobs", namespace),
            resource_path("v1", "pods", namespace),
        )
        by_name = attrgetter("metadata.name")
        self._jobs = Informer(
            api, self._path, schema.Job, _job_view, {"labelSelector": STEP_LABEL}, key=by_name
        )
        query = {"labelSelector": JOB_LABEL, "fieldSelector": UNFINISHED}
        self._pods = Informer(api, self._pods_path, schema.Pod, self._see_pod, query)
        self.listeners = self._pods.listeners = self._jobs.listeners
        # By name: whether a pod of the Job has been seen to start, and whether one is there to show its end.
        self._has_run: dict[str, bool] = {}
        self._is_delivered: dict[str, bool] = {}
        self._has_its_pod: dict[str, bool | None] = {}
        self._endings: dict[str, PodEnding] = {}
        # By a Job's name and its count of failed pods: the last of those, once the server has answered.
        self._failed_pods: dict[str, list[PodEnding] | None] = {}
        # At its deadline a Job deletes its pod, and with it the reason why that never started.
        self._obstacles: dict[str, str] = {}
        # The Jobs that we have deleted, whatever the watch says.
        self._withdrawn: dict[str, None] = {}
        # By a Job's name and a boot: whether the server has said if its pod has ended.
        self._looked_for: dict[str, bool] = {}
        self._to_ask: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()

    async def run(self) -> None:
        self._has_run, self._is_delivered, self._has_its_pod, self._looked_for = {}, {}, {}, {}
        self._failed_pods = {}
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._jobs.run())
            tasks.create_task(self._pods.run())
            while True:
                await (await self._to_ask.get())()
                self._notify()

    async def _confirm_its_end(self, name: str, phase: str) -> None:
        endings = await self._list_endings(name, (phase,))
        if endings:
            _remember(self._endings, name, max(endings))
        self._has_its_pod[name] = bool(endings)

    async def _look_for_an_ended_pod(self, name: str, boot_id: str) -> None:
        """The Job controller takes a second, and is away when the only control-plane node has rebooted."""
        if endings := await self._list_endings(name, ("Succeeded", "Failed")):
            _remember(self._has_run, name, True)
            _remember(self._endings, name, max(endings))
        self._looked_for[f"{name} {boot_id}"] = True

    async def _look_for_a_failed_pod(self, name: str, key: str) -> None:
        endings = await self._list_endings(name, ("Failed",))
        self._failed_pods[key] = nlargest(1, endings, key=attrgetter("created"))

    def _last_failure(self, name: str, job: Job) -> list[PodEnding] | None:
        """A check that keeps failing is tried again until its timeout. None while the server is asked."""
        if ending := self._endings.get(name) if job.has_only_one_pod else None:
            return [] if ending.succeeded else [ending]
        if job.succeeded or not job.pods_failed:
            return []
        if (key := f"{name} {job.pods_failed}") not in self._failed_pods:
            _remember(self._failed_pods, key, None)
            self._to_ask.put_nowait(partial(self._look_for_a_failed_pod, name, key))
        return self._failed_pods[key]

    def _see_pod(self, raw: schema.Pod) -> JobPod:
        """A pod can start and end between two plans."""
        if (pod := _pod_view(raw)).has_started:
            _remember(self._has_run, pod.job, True)
        return pod

    @property
    def is_known(self) -> bool:
        """A role that was taken away must not keep a node out of service, so the Jobs then count as gone."""
        return self._jobs.is_absent or (self._jobs.synced and self._pods.synced)

    @property
    def failure(self) -> str:
        return self._jobs.failure or self._pods.failure

    def mark(self, node: Node, record: Record, attempt: RepairAttempt) -> str:
        return job_name(node, record, attempt)

    def made(self) -> Iterator[Made]:
        """Those that could still act. One whose only pod has ended cannot, and keeps its log."""
        for name, job in self._jobs.items.items():
            is_spent = job.has_only_one_pod and name in self._endings
            if job.succeeded is None and not (job.is_being_deleted or is_spent):
                yield job.made
        # A finalizer on a Job, or `--cascade=orphan`, leaves its pod free to start.
        for pod in self._pods.items.values() if self.is_known else ():
            own = self._jobs.items.get(pod.job)
            if pod.made and not pod.has_started and (own is None or own.is_being_deleted):
                yield pod.made

    def is_pending(self, name: str) -> bool:
        """Whether it is known that no pod of the Job has started."""
        job = self._jobs.items.get(name)
        return self.is_known and not (self._has_run.get(name) or (job and job.pods_ended))

    def work(self, node: Node, name: str, attempt: RepairAttempt) -> Work:
        if not self.is_known:
            self._has_run.pop(name, None)
            return Work(None, message=self.failure)
        job = self._jobs.items.get(name)
        if attempt.withdrawal and (job is None or job.is_being_deleted or name in self._withdrawn):
            # Until the kubelet lets go of the pod, it may yet report that it had started it.
            is_held = any(each.is_bound and not each.obstacle for each in self._watched_pods(name))
            has_run = self._has_run.get(name, False)
            may_start = is_held and attempt.kind is Kind.STEP and not (has_run or node.is_down)
            return Work(may_start, has_run=has_run)
        if job is None:
            is_delivered = self._is_delivered.get(name, False)
            return Work(False, has_run=self._has_run.get(name, True), is_delivered=is_delivered)
        own, before = self._watched_pods(name), self._has_run.get(name)
        is_running = any(each.has_started for each in own)
        if own:
            _remember(self._obstacles, name, own[0].obstacle)
        if own and attempt.on_node:
            _remember(self._is_delivered, name, any(each.is_bound and not each.obstacle for each in own))
        # At its deadline a Job counts even a pod that never started as failed.
        has_ended = job.pods_ended > 0 and not (job.ran_out_of_time and before is False)
        has_run = _remember(self._has_run, name, bool(before or is_running or has_ended))
        if job.final_phase and name not in self._has_its_pod:
            _remember(self._has_its_pod, name, None)
            self._to_ask.put_nowait(partial(self._confirm_its_end, name, job.final_phase))
        may_have_ended = has_run or (attempt.reboots and has_rebooted(node, attempt))
        if may_have_ended and attempt.kind is Kind.STEP and job.succeeded is None and not own:
            if (key := f"{name} {node.boot_id}") not in self._looked_for:
                _remember(self._looked_for, key, False)
                self._to_ask.put_nowait(partial(self._look_for_an_ended_pod, name, node.boot_id))
            if not self._looked_for[key]:
                return Work(None)
        has_its_pod, ending = self._has_its_pod.get(name, True), self._endings.get(name)
        if has_its_pod is None or (failed := self._last_failure(name, job)) is None:
            return Work(None)
        shown = failed[0] if failed else ending
        # Its pod is deleted, and resuming the Job would make a second.
        is_preempted = (
            job.is_suspended and job.has_only_one_pod and has_run and not (ending or job.final_phase)
        )
        return Work(
            True,
            job.succeeded if has_its_pod else None,
            message=(shown and shown.failure) or job.failure,
            created_at=job.created,
            has_run=has_run,
            has_pod=bool(own),
            is_delivered=self._is_delivered.get(name, False),
            is_interrupted=has_its_pod is False or is_preempted,
            is_cut_off=any(each.is_cut_off for each in own),
            pod_succeeded=ending.succeeded if ending and not own else None,
            own_failure=ending.own_failure if ending else "",
            output=shown.output if shown else "",
            obstacle="" if has_run else self._obstacles.get(name, ""),
        )

    async def withdraw(self, name: str) -> None:
        """Deletes the Job, unless a pod of it has started. A watch may be behind, so the server is asked."""

        def view(raw: schema.Pod) -> JobPod | None:
            # A pod that is deleted becomes Failed, whether or not it had started.
            return (
                None if raw.status.phase == "Failed" and raw.metadata.deletion_timestamp else _pod_view(raw)
            )

        pods = await self._list_pods(name, view)
        watched = {each.uid for each in self._watched_pods(name)}
        if any(each.has_started for each in pods):
            _remember(self._has_run, name, True)
        elif (job := self._jobs.items.get(name)) and watched <= {each.uid for each in pods}:
            await job.made.delete(self._api)
            _remember(self._withdrawn, name, None)
        else:  # Only the watch can tell whether a pod that has gone had started.
            raise Conflict("the watch is behind")
        self._notify()

    def _notify(self) -> None:
        for listener in self.listeners:
            listener()

    async def is_on_the_server(self, node: Node, name: str) -> bool:
        query = {"fieldSelector": f"metadata.name={name}"}
        return bool(await Informer(self._api, self._path, schema.Job, _job_view, query).fetch())

    def _watched_pods(self, name: str) -> list[JobPod]:
        return [each for each in self._pods.items.values() if each.job == name]

    async def _list_pods(self, name: str, view: Callable[[schema.Pod], T | None]) -> list[T]:
        query = {"labelSelector": f"{JOB_LABEL}={name}"}
        return await Informer(self._api, self._pods_path, schema.Pod, view, query).fetch()

    async def _list_endings(self, name: str, phases: tuple[str, ...]) -> list[PodEnding]:
        """A Job also ends when someone deletes its pod."""

        def view(raw: schema.Pod) -> PodEnding | None:
            has_ended = raw.status.phase in phases and not raw.metadata.deletion_timestamp
            return _ending(raw) if has_ended else None

        backoff = Backoff()
        while True:
            try:
                return await self._list_pods(name, view)
            except ApiError as error:
                await backoff.wait(error)

    async def create(self, node: Node, name: str, attempt: RepairAttempt) -> None:
        job, own = (
            await job_with_an_admitted_pod(self._api, name, node.name, attempt),
            own_metadata(node, self._owner),
        )
        job["metadata"] |= own | {"labels": job["metadata"]["labels"] | own["labels"]}
        if attempt.outlives_node:
            del job["metadata"]["ownerReferences"]
        with suppress(Conflict):
            await self._api.create(self._path, job)


def _remember(known: dict[str, T], name: str, value: T) -> T:
    known[name] = value
    if len(known) > MOST_REMEMBERED:
        del known[next(iter(known))]
    return value


def own_metadata(node: Node, owner: str) -> Json:
    """By its owner, the garbage collector deletes it with the node, even while no operator runs."""
    reference = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
    return {"labels": {INSTANCE_LABEL: instance_mark(owner)}, "ownerReferences": [reference]}
