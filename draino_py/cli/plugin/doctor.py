"""`kubectl draino doctor`: each check gives its problems, and each problem its fix."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from datetime import timedelta

from draino_py.cli.draino_flags import parse_settings
from draino_py.cli.plugin.session import Failure, Instance, Session
from draino_py.cluster.access import Subject, missing_permissions, service_account
from draino_py.cluster.budgets import all_budgets
from draino_py.cluster.client.errors import Forbidden, NotFound, Refused
from draino_py.cluster.installations import Installation, go_lock_renewed, installations
from draino_py.cluster.job_templates import try_job
from draino_py.cluster.nodes import all_nodes
from draino_py.cluster.pods import every_pod
from draino_py.cluster.repairs import missing_for_roll
from draino_py.core.drain import obstacles
from draino_py.core.errors import UsageError
from draino_py.core.lifecycle import lease_notes
from draino_py.core.lifecycle.ladder import check_attempt, step_attempt
from draino_py.core.lifecycle.policy_checks import slips
from draino_py.core.objects.node import Node
from draino_py.core.objects.pod import BudgetIndex, Pod
from draino_py.core.policy.node_roll import Roll
from draino_py.core.policy.permissions import (
    POD_EVENT_PERMISSIONS,
    REPLICA_PERMISSIONS,
    ROLL_PERMISSIONS,
    RUN_PERMISSIONS,
    Permission,
    how_to_grant,
    required_permissions,
    role_folders,
)
from draino_py.core.policy.settings import Config, Policy
from draino_py.core.policy.triggers import unreported_warnings
from draino_py.core.rolls.resources import is_ours, roll_of
from draino_py.core.rolls.status import DRY_RUN
from draino_py.core.text import count, some
from draino_py.operator.runtime.wakeup import now

GO_IMAGE = "planetlabs/draino"
GO_LOCK_LIFE = timedelta(minutes=1)
SCHEDULER = Subject("system:kube-scheduler")


@dataclass(frozen=True, slots=True)
class Problem:
    what: str
    fix: str


class NotChecked(Exception):
    """The message says why the check did not run. That alone is no problem."""


async def doctor(session: Session) -> int:
    checker = _Checks(session, await session.find_instance())
    checks: dict[str, Callable[[], AsyncIterator[Problem]]] = {
        "installation": checker.installation,
        "leader": checker.leader,
        "permissions": checker.permissions,
        "conditions and filter": checker.conditions_and_filter,
        "rolls": checker.rolls,
        "disruption budgets": checker.budgets,
        "Go draino": checker.go_draino,
        "scheduler": checker.scheduler,
    }
    if checker.reads_policies:
        checks |= {"policies": checker.policies, "repair Jobs": checker.repair_jobs}
    rows: list[tuple[str, str, str]] = []
    data = []
    for name, check in checks.items():
        problems, skipped = [], ""
        try:
            async for problem in check():
                problems.append(problem)
        except NotChecked as reason:
            skipped = str(reason)
        except Forbidden as error:
            skipped = str(error)
            problems.append(Problem(f"could not check: {error}", "run this with more permissions"))
        result = "not checked" if skipped else "problem" if problems else "ok"
        rows += [(name, result, f"{each.what}. Fix: {each.fix}") for each in problems] or [
            (name, result, skipped)
        ]
        found = [{"what": each.what, "fix": each.fix} for each in problems]
        data.append({"name": name, "result": result, "notChecked": skipped or None, "problems": found})
    healthy = not any(each["problems"] for each in data)
    session.output.show(
        {"ok": healthy, "checks": data}, session.output.table(("CHECK", "RESULT", "DETAIL"), rows)
    )
    return 0 if healthy else 1


class _Checks:
    def __init__(self, session: Session, instance: Instance | None) -> None:
        self._session, self._api, self._instance = session, session.api, instance
        self._config = instance.config if instance else None
        self._account: tuple[str, str] | None = None
        self._installed: list[Installation] | None = None
        self._pods: list[tuple[Pod, bool]] | None = None

    async def installation(self) -> AsyncIterator[Problem]:
        """An operator that cannot start has no Lease, so its Deployment says what it was meant to do."""
        self._installed = await installations(self._api)
        ours = (self._session.namespace, self._session.owner)
        sharing: dict[bool, dict[frozenset[str], str]] = {False: {}, True: {}}
        for each in self._installed:
            if GO_IMAGE in each.image:
                continue
            try:
                settings = parse_settings(each.arguments, dict(each.environment))
            except UsageError as error:
                if not any("$(" in word for word in each.arguments):  # Only the kubelet can expand those.
                    yield Problem(
                        f"the Deployment {each.namespace}/{each.name} cannot start: {error}",
                        "edit its command",
                    )
                continue
            if (settings.election.namespace, settings.election.name) == ours:
                self._account = (each.namespace, each.account)
                if not (self._instance and self._instance.leader):
                    self._config = settings.config
                if each.replicas and each.is_literal:
                    name = f"the Deployment {each.namespace}/{each.name}"
                    sharing[settings.dry_run][frozenset(settings.policy_arguments)] = name
        if self._account is None:
            raise NotChecked("no Deployment with a command that can be read runs this instance")
        if (instance := self._instance) and instance.leader and sharing[instance.dry_run]:
            sharing[instance.dry_run].setdefault(
                frozenset(instance.arguments), f"the leader {instance.leader}"
            )
        for names in (list(each.values()) for each in sharing.values() if len(each) > 1):
            yield Problem(
                f"{' and '.join(names)} have different settings and share a Lease, so only one is in force",
                "unless an update is under way, give each its own --leader-election-token-name",
            )

    async def leader(self) -> AsyncIterator[Problem]:
        session = self._session
        if self._instance is None:
            what = f"there is no Lease {session.namespace}/{session.owner}"
            absent = "install the operator, or check -n and --instance"
            yield Problem(
                what, "wait for the operator's pods to start, or read their logs" if self._account else absent
            )
        elif not self._instance.leader:
            yield Problem("no replica renews the Lease", "look at the operator's pods and their logs")
        if self._instance and not (lease := self._instance.lease).is_plausible:
            yield Problem(
                f"the Lease has the implausible leaseDurationSeconds {lease.seconds}, "
                "and no standby takes over before that",
                f"if its holder is dead, `kubectl -n {lease.namespace} delete lease {lease.name}`",
            )

    async def permissions(self) -> AsyncIterator[Problem]:
        if self._account is None and self._instance and self._instance.leader:
            raise NotChecked("no Deployment names its account; the leader checked them when it started")
        account = self._account or (self._session.namespace, "draino")
        config = self._config or Config(Policy(()), owner=self._session.owner)
        lease = lease_notes.lease_name(config.owner, dry_run=bool(self._instance and self._instance.dry_run))
        needed = required_permissions(config, self._session.namespace, lease)
        if missing := await missing_permissions(self._api, needed, service_account(*account)):
            what = f"the account {'/'.join(account)} may not {', '.join(map(str, missing))}"
            yield Problem(what, how_to_grant(missing, role_folders(config)))

    async def conditions_and_filter(self) -> AsyncIterator[Problem]:
        if self._config is None:
            yield Problem(
                "the policy is unknown",
                "get the operator running, or try its flags with `kubectl draino plan`",
            )
            raise NotChecked("the policy is unknown")
        nodes = await all_nodes(self._api).fetch()
        reported = {condition.type for node in nodes for condition in node.conditions}
        for warning in unreported_warnings(self._config.policy.triggers, reported):
            yield Problem(warning.rstrip("."), "correct the condition, or start the detector that sets it")
        if not any(self._config.node_filter.matches(node.labels) for node in nodes):
            what = f"the label filter ({self._config.node_filter}) selects none of the {len(nodes)} nodes"
            yield Problem(what, "compare it with `kubectl get nodes --show-labels`")

    async def rolls(self) -> AsyncIterator[Problem]:
        fix = "run `kubectl apply -f manifests/`, or upgrade the chart"
        try:
            rolls = await self._session.rolls()
        except Failure:
            yield Problem("the cluster has no NodeRoll resource, so no roll can start or go on", fix)
            return
        if await self._session.runs() is None:
            yield Problem("the cluster has no NodeRollRun resource, so no roll can start or go on", fix)
        if self._account:
            needed = [*ROLL_PERMISSIONS, *RUN_PERMISSIONS, *REPLICA_PERMISSIONS, *POD_EVENT_PERMISSIONS]
            if missing := await missing_permissions(self._api, needed, service_account(*self._account)):
                yield Problem(
                    f"the account {'/'.join(self._account)} may not {some(list(map(str, missing)))}", fix
                )
        ours = [each for each in rolls.values() if is_ours(each, self._session.owner)]
        standing = [roll for roll in map(roll_of, ours) if roll.is_standing]
        nodes = await all_nodes(self._api).fetch() if standing else []
        reported = {condition.type for node in nodes for condition in node.conditions}
        for roll in standing:
            for warning in unreported_warnings(roll.spec.only_if, reported):
                yield Problem(
                    f"roll {roll.name}: {warning}", "correct `onlyIf`, or start the detector that sets it"
                )
        unknown = lease_notes.read_unknown_labels(self._instance.lease.annotations if self._instance else {})
        for roll in map(roll_of, ours):
            if labels := sorted({name for each in roll.wait_for_alerts for name in each if name in unknown}):
                yield Problem(
                    f"roll {roll.name}: Prometheus knows no label {some(labels)}, so that item of "
                    "waitForAlerts never matches",
                    "correct it, or drop it if it is an external label, which a query does not show",
                )
        for each in ours:
            failed = each.status.condition("Failed")
            if failed and failed.reason == DRY_RUN and self._instance and self._instance.dry_run:
                async for problem in self._of_a_preview(roll_of(each)):
                    yield problem
            elif failed:
                yield Problem(
                    f"roll {each.name}: {failed.message}", f"see `kubectl draino report {each.name}`"
                )

    async def _of_a_preview(self, roll: Roll) -> AsyncIterator[Problem]:
        """A dry run that takes no node is doing its job, but should find what the roll would lack."""
        assert self._config
        for what in await missing_for_roll(self._api, roll, self._config.repair_namespace):
            yield Problem(f"roll {roll.name}: {what}", "do that before you end the dry run")

    @property
    def reads_policies(self) -> bool:
        return self._config is not None and self._config.reads_policies

    async def policies(self) -> AsyncIterator[Problem]:
        assert self._config
        config = await self._session.with_policies(self._config)
        if not (config.pools or config.policy.triggers or await self._session.rolls_if_any()):
            what = "there is no DrainPolicy and no condition, so no fault takes a node out"
            yield Problem(what, "apply manifests/policies/, and then a policy such as those in its examples/")
        for what, fix in slips(config, await all_nodes(self._api).fetch()):
            yield Problem(what, fix)

    async def repair_jobs(self) -> AsyncIterator[Problem]:
        """By a server-side dry run, which meets the quotas, the webhooks and Pod Security."""
        assert self._config
        config, node = await self._session.with_policies(self._config), Node("example", "")
        attempts = [
            *(
                step_attempt(step, node, config.repair_namespace, now())
                for pool in config.pools
                for step in pool.repair_steps
            ),
            *(
                check_attempt(pool.verify, config.repair_namespace, now())
                for pool in config.pools
                if pool.verify
            ),
        ]
        jobs = {(each.source, each.on_node): each for each in attempts if not each.template_kind}
        needed = [
            Permission("create", *kind, config.repair_namespace) for kind in (("batch", "jobs"), ("", "pods"))
        ]
        if jobs and await missing_permissions(self._api, needed):
            raise NotChecked(
                f"a dry run needs the right to create Jobs and pods in {config.repair_namespace}"
            )
        for attempt in jobs.values():
            try:
                await try_job(self._api, node.name, attempt)
            except NotFound:
                continue  # The check of the policies names it.
            except Refused as error:
                what = f"a Job from the CronJob {attempt.namespace}/{attempt.source} cannot start: {error}"
                yield Problem(
                    what, "change the CronJob, or the quota, webhook or Pod Security label that refuses it"
                )

    async def budgets(self) -> AsyncIterator[Problem]:
        surges = self._config is not None and self._config.policy.pods.surge_deployments
        pods = [pod for pod, _ in await self._every_pod()]
        index = BudgetIndex(budgets := await all_budgets(self._api).fetch())
        for budget in budgets:
            if budget.sync_failure:
                yield Problem(
                    f"{budget} {obstacles.sync_failure(budget)}",
                    "give it a whole number as minAvailable, which needs no scale subresource",
                )
            elif budget.never_allows:
                lone = (
                    ""
                    if budget.expected_pods > 1
                    else "; --surge-deployments can move a Deployment's only replica"
                )
                if not (lone and surges):
                    wanted = f"{budget.desired_healthy} of {count(budget.expected_pods, 'pod')}"
                    what = f"{budget} can never allow an eviction: it wants {wanted}"
                    yield Problem(what, f"loosen it, or add a replica{lone}")
        covering = (tuple(map(str, index.covering(pod))) for pod in pods)
        overlaps = Counter(names for names in covering if len(names) > 1)
        for names, number in overlaps.items():
            yield Problem(
                f"{some(names)} overlap, so {count(number, 'pod')} cannot be evicted",
                "narrow their selectors",
            )

    async def go_draino(self) -> AsyncIterator[Problem]:
        running = [each for each in self._installed or () if GO_IMAGE in each.image and each.replicas]
        for each in running:
            scale = f"kubectl -n {each.namespace} scale deployment/{each.name} --replicas=0"
            yield Problem(
                f"the Deployment {each.namespace}/{each.name} still runs {each.image}", f"`{scale}`"
            )
        renewed = await go_lock_renewed(self._api, self._session.namespace, self._session.owner)
        if not running and renewed and now() - renewed < GO_LOCK_LIFE:
            yield Problem("something still renews Go draino's leader lock", "find it and stop it")
        if self._installed is None:
            raise NotChecked("the Deployments could not be listed")

    async def scheduler(self) -> AsyncIterator[Problem]:
        claimant = next((pod for pod, uses_claims in await self._every_pod() if uses_claims), None)
        if claimant and await missing_permissions(
            self._api, [Permission("update", "", "pods/finalizers")], SCHEDULER
        ):
            yield Problem(
                f"pods such as {claimant} use ResourceClaims, and the scheduler may not update "
                "pods/finalizers, so under OwnerReferencesPermissionEnforcement they may stay pending",
                f"bind a ClusterRole that allows `update` on `pods/finalizers` to the user {SCHEDULER.user}",
            )

    async def _every_pod(self) -> list[tuple[Pod, bool]]:
        if self._pods is None:
            self._pods = await every_pod(self._api)
        return self._pods
