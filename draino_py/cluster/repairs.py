"""The remediations that other operators act on, and what a policy's steps are made from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from operator import attrgetter

import msgspec

from draino_py.cluster import schema
from draino_py.cluster.client.api import Api, resource_path
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError, Conflict, Forbidden, NotFound, Refused
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.client.responses import Json
from draino_py.cluster.job_templates import job_template
from draino_py.cluster.jobs import Made, own_metadata
from draino_py.cluster.pod_needs import needs_view
from draino_py.core.lifecycle.ladder import Work, unique_name
from draino_py.core.objects.attempts import RepairAttempt
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Record
from draino_py.core.objects.run import JobSelector
from draino_py.core.policy.node_roll import Roll
from draino_py.core.policy.repair import RepairStep, Verify
from draino_py.core.text import plain, short_digest
from draino_py.core.values.keys import INSTANCE_LABEL, OS_LABEL
from draino_py.core.values.selectors import Selector
from draino_py.core.values.times import EARLIEST, format_time

ATTEMPT_ANNOTATION = "draino/attempt"
MEDIK8S = "remediation.medik8s.io"
TIMED_OUT_ANNOTATION = f"{MEDIK8S}/nhc-timed-out"


class Remediations:
    """Those of one kind. As medik8s has it, a FooTemplate gives a Foo that is named after the node."""

    def __init__(self, api: Api, owner: str, api_version: str, kind: str, namespace: str) -> None:
        self._api, self._owner, self._api_version, self._kind, self._namespace = (
            api,
            owner,
            api_version,
            kind,
            namespace,
        )
        self._informer: Informer[tuple[Made, Work, bool]] | None = None
        self._path, self._error = "", list[ApiError]()
        self.listeners: set[Callable[[], None]] = set()

    async def run(self) -> None:
        backoff = Backoff()
        while not self._path:
            try:
                self._path, self._error = (
                    await path_of(self._api, self._api_version, self._kind, self._namespace),
                    [],
                )
            except ApiError as error:
                self._error = [error]
                for listener in self.listeners:
                    listener()
                await backoff.wait(error)
        self._informer = Informer(
            self._api, self._path, schema.Loose, self._view, key=attrgetter("metadata.name")
        )
        self._informer.listeners = self.listeners
        await self._informer.run()

    def _view(self, raw: schema.Loose) -> tuple[Made, Work, bool]:
        """Also whether it has been told of a timeout."""
        metadata = raw.metadata
        conditions = {each.get("type"): each for each in raw.status.get("conditions") or ()}
        ending, is_processing = (
            conditions.get("Succeeded", {}),
            conditions.get("Processing", {}).get("status") == "True",
        )
        succeeded = {"True": True, "False": False}.get(ending.get("status", ""))
        words = plain(ending.get("message") or ending.get("reason") or "it failed", 200)
        message = f"the {self._kind} failed: {words}" if succeeded is False else ""
        mark = "" if metadata.deletion_timestamp else metadata.annotations.get(ATTEMPT_ANNOTATION, "")
        return (
            Made(
                f"{self._path}/{metadata.name}",
                metadata.uid,
                mark,
                metadata.name,
                metadata.labels.get(INSTANCE_LABEL),
            ),
            Work(True, succeeded, is_processing, message, metadata.creation_timestamp or EARLIEST),
            TIMED_OUT_ANNOTATION in metadata.annotations,
        )

    @property
    def _items(self) -> Mapping[str, tuple[Made, Work, bool]]:
        return self._informer.items if self._informer else {}

    def mark(self, node: Node, record: Record, attempt: RepairAttempt) -> str:
        return unique_name(attempt.name, record, attempt)

    def made(self) -> Iterator[Made]:
        return (made for made, _, _ in self._items.values() if made.mark)

    def work(self, node: Node, mark: str, attempt: RepairAttempt) -> Work:
        """If its kind is no longer served, or we may not look, it counts as gone."""
        if self._informer is None:
            is_absent = any(isinstance(each, NotFound | Forbidden) for each in self._error)
            return Work(False if is_absent else None, message="".join(map(str, self._error)))
        if not (self._informer.synced or self._informer.is_absent):
            return Work(None, message=self._informer.failure)
        made, work, _ = self._items.get(node.name) or (None, None, False)
        return work if made and work and made.mark == mark else Work(False)

    async def is_on_the_server(self, node: Node, mark: str) -> bool:
        path = await path_of(self._api, self._api_version, self._kind, self._namespace, node.name)
        return self._view(await self._api.get(path, schema.Loose))[0].mark == mark

    async def create(self, node: Node, mark: str, attempt: RepairAttempt) -> None:
        """Raises Conflict while an earlier one of ours is still there."""
        version, namespace = self._api_version, self._namespace
        spec = await _remediation_spec(self._api, version, attempt.template_kind, namespace, attempt.source)
        if attempt.template not in ("", short_digest(spec)):
            raise Refused(f"the template {attempt.source} has changed since its roll last read it")
        notes = {
            f"{MEDIK8S}/node-name": node.name,
            f"{MEDIK8S}/template-name": attempt.source,
            ATTEMPT_ANNOTATION: mark,
        }
        metadata = own_metadata(node, self._owner) | {"name": node.name, "annotations": notes}
        path = await path_of(self._api, version, self._kind, namespace)
        try:
            await self._api.create(
                path, {"apiVersion": version, "kind": self._kind, "metadata": metadata, "spec": spec}
            )
        except Conflict:
            found = (await self._api.get(f"{path}/{node.name}", schema.Object)).metadata.annotations
            if ATTEMPT_ANNOTATION not in found:
                raise Refused(f"something else has made the {self._kind} {node.name}") from None
            if found[ATTEMPT_ANNOTATION] != mark:
                raise

    async def give_up(self, node: Node, mark: str, now: datetime) -> None:
        made, _, is_told = self._items.get(node.name) or (None, None, True)
        if made and made.mark == mark and not is_told:
            await self._api.patch(
                made.path, {"metadata": {"annotations": {TIMED_OUT_ANNOTATION: format_time(now)}}}
            )


async def path_of(api: Api, api_version: str, kind: str, namespace: str, name: str = "") -> str:
    for served in (await api.get(f"/apis/{api_version}", Json)).get("resources", ()):
        if served["kind"] == kind and "/" not in served["name"]:
            return resource_path(api_version, served["name"], namespace, name)
    raise NotFound(f"{api_version} has no kind {kind}")


async def _remediation_spec(api: Api, api_version: str, kind: str, namespace: str, name: str) -> Json:
    template = await api.get(await path_of(api, api_version, kind, namespace, name), schema.Loose)
    return (template.spec.get("template") or {}).get("spec") or {}


async def missing_sources(
    api: Api, steps: Sequence[RepairStep], verify: Verify | None, namespace: str, known: dict[str, str]
) -> list[str]:
    """What is wrong with the CronJobs and the templates that these name, each with its fix.

    `known` gathers the answers about CronJobs, which policies share.
    """
    names = [*(step.cron_job for step in steps), verify.cron_job if verify else None]
    problems = []
    for name in dict.fromkeys(filter(None, names)):
        if name not in known:
            known[name] = await _cron_job_problem(api, namespace, name)
        problems += [known[name]] if known[name] else []
    for each in filter(None, (step.template for step in steps)):
        try:
            await api.get(
                await path_of(api, each.api_version, each.kind, each.namespace, each.name), schema.Object
            )
        except NotFound:
            problems.append(
                f"there is no {each.kind} {each.namespace}/{each.name}; create it, or install its operator"
            )
        except Forbidden:
            problems.append(
                f"the {each.kind} {each.namespace}/{each.name} may not be read; bind draino-remediation there"
            )
        except ApiError as error:  # Such as a conversion webhook that is down.
            problems.append(
                f"the {each.kind} {each.namespace}/{each.name} cannot be read ({error}); check its operator"
            )
    return problems


async def missing_for_roll(
    api: Api, roll: Roll, namespace: str, coming: Mapping[str, str] | None = None
) -> list[str]:
    """Each with the field that names it. `coming` has the problems of CronJobs that are not applied yet."""
    problems, known = [], dict(coming or {})
    for path, each in roll.jobs().items():
        steps, verify = ((), each) if isinstance(each, Verify) else (each, None)
        problems += [
            f"{path}: {what}" for what in await missing_sources(api, steps, verify, namespace, known)
        ]
    return problems


async def templates_of(api: Api, roll: Roll, namespace: str) -> tuple[str, ...]:
    """By step, the digest of what its Job or its remediation is made from."""

    async def source(step: RepairStep) -> Json:
        if each := step.template:
            return await _remediation_spec(api, each.api_version, each.kind, each.namespace, each.name)
        return await job_template(api, namespace, step.source)

    return tuple([short_digest(await source(step)) for step in roll.all_steps])


async def job_selectors_of(api: Api, roll: Roll, namespace: str) -> tuple[JobSelector, ...]:
    """Of the CronJobs that run on the node, those that ask something of it."""
    found = []
    for name in dict.fromkeys(name for stage in roll.stages for name in stage.turn.cron_jobs_on_the_node):
        spec = (await job_template(api, namespace, name))["spec"]["template"]["spec"]
        needs = needs_view(msgspec.convert({"metadata": {}, "spec": spec}, schema.Pod))
        system = schema.exactly({OS_LABEL: spec["os"]["name"]} if "os" in spec else {})
        terms = [each.labels.requirements for each in needs.node_terms] or [()]
        selectors = tuple(
            str(Selector((*needs.node_selector.requirements, *system, *each))) for each in terms
        )
        found += [JobSelector(name, selectors)] if all(selectors) else []
    return tuple(found)


async def _cron_job_problem(api: Api, namespace: str, name: str) -> str:
    try:
        raw = await api.get(resource_path("batch/v1", "cronjobs", namespace, name), schema.Loose)
    except NotFound:
        return f"there is no CronJob {namespace}/{name}; create it, or correct the name"
    return why_unfit(namespace, name, raw.spec)


def why_unfit(namespace: str, name: str, spec: Json) -> str:
    return (
        ""
        if spec.get("suspend")
        else f"the CronJob {namespace}/{name} runs on its own schedule; set `suspend: true`"
    )
