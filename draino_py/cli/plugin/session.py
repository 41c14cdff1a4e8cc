"""One run of a command: the operator that it is about, and what it reads of the cluster."""

import asyncio
from copy import copy
from dataclasses import dataclass, replace

from draino_py.cli.draino_flags import parse_config
from draino_py.cli.flags import Parsed
from draino_py.cli.plugin.output import Output
from draino_py.cluster.client.api import Api
from draino_py.cluster.client.errors import Forbidden, NotFound, NotInstalled
from draino_py.cluster.leases import Lease, LeaseLock, list_leases
from draino_py.cluster.nodes import nodes_matching, read_node
from draino_py.cluster.policies import all_policies
from draino_py.cluster.rolls import all_rolls
from draino_py.cluster.runs import all_runs
from draino_py.cluster.versions import server_version
from draino_py.core.errors import UsageError
from draino_py.core.lifecycle import lease_notes
from draino_py.core.objects.node import Node
from draino_py.core.objects.node_roll import NodeRoll
from draino_py.core.objects.run import NodeRollRun
from draino_py.core.policy.drain_policy import DrainPolicy, reported_problems, with_policies, with_problems
from draino_py.core.policy.settings import Config
from draino_py.core.rolls.resources import Resources, as_reported
from draino_py.core.text import quoted, some
from draino_py.operator.runtime.wakeup import now

# Longer than the default retry period, so that a leader renews meanwhile.
SECOND_LOOK_SECONDS = 2.5


class Failure(Exception):
    """The message is one line: the cause and the fix."""


@dataclass(frozen=True, slots=True)
class Instance:
    """An operator, as its Lease shows it."""

    lease: Lease
    dry_run: bool
    leader: str | None

    @property
    def arguments(self) -> list[str]:
        arguments = lease_notes.read_policy(self.lease.annotations)
        if arguments is None:
            raise Failure(
                "the Lease holds no policy that this release can read; use the operator's own release"
            )
        return arguments

    @property
    def config(self) -> Config:
        try:
            return parse_config(self.arguments)
        except UsageError as error:
            raise Failure(
                f"cannot read the operator's policy ({error}); use the operator's own release"
            ) from None


@dataclass(frozen=True, slots=True)
class InstanceName:
    namespace: str
    owner: str

    def __str__(self) -> str:
        return f"--instance={self.owner}" + (
            "" if self.namespace == "kube-system" else f" -n {self.namespace}"
        )

    def to_json(self) -> dict[str, str]:
        return {"namespace": self.namespace, "instance": self.owner}


class Session:
    def __init__(self, api: Api, parsed: Parsed, output: Output) -> None:
        self.api, self.parsed, self.output = api, parsed, output
        self.namespace: str = parsed.values["namespace"]
        self.owner: str = parsed.values.get("owner", "")

    async def policies(self) -> list[DrainPolicy]:
        try:
            return await all_policies(self.api).fetch()
        except NotInstalled as error:
            raise Failure(f"{error}; apply the CRD in manifests/policies/") from None

    async def with_policies(self, config: Config) -> Config:
        if not config.reads_policies:
            return config
        resources = await self.policies()
        return with_problems(with_policies(config, resources), reported_problems(resources))

    async def rolls(self) -> dict[str, NodeRoll]:
        try:
            return {each.name: each for each in await all_rolls(self.api).fetch()}
        except NotInstalled:
            raise Failure(
                "this cluster has no NodeRoll resource yet; run `kubectl apply -f manifests/`"
            ) from None

    async def roll(self, name: str) -> NodeRoll:
        if (roll := (rolls := await self.rolls()).get(name)) is None:
            raise Failure(
                f"there is no NodeRoll {quoted(name)}; the cluster has {some(sorted(rolls)) or 'none'}"
            )
        return roll

    async def rolls_if_any(self) -> dict[str, NodeRoll] | None:
        """None if the cluster or the caller's role lacks them."""
        try:
            return await self.rolls()
        except (Failure, Forbidden):
            return None

    async def roll_resources(self, owner: str, *, whole_of: str = "") -> Resources:
        """Whatever the cluster or the caller's role lacks is left out."""
        if (objects := await self.rolls_if_any()) is None:
            return Resources()
        try:
            found = as_reported(objects, await self.runs(whole_of=whole_of), owner)
        except Forbidden as error:
            return replace(as_reported(objects, None, owner), failure=str(error))
        if any(each.spec.expect for each in found.rolls):
            return replace(found, server_version=await server_version(self.api))
        return found

    async def runs(self, *, whole_of: str = "") -> dict[str, NodeRollRun] | None:
        """None if the cluster lacks them."""
        try:
            return {each.name: each for each in await all_runs(self.api, whole_of=whole_of).fetch()}
        except NotInstalled:
            return None

    async def lease(self, *, dry_run: bool) -> Lease | None:
        name = lease_notes.lease_name(self.owner, dry_run=dry_run)
        return await LeaseLock(self.api, self.namespace, name).read()

    async def find_instance(self) -> Instance | None:
        """The live instance, unless only a dry run has a leader or the dry run is asked for."""
        found = []
        for dry_run in (True,) if self.parsed.values.get("dry_run") else (False, True):
            if lease := await self.lease(dry_run=dry_run):
                found.append(Instance(lease, dry_run, await self._leader(lease, dry_run)))
                if found[-1].leader:
                    return found[-1]
        return next(iter(found), None)

    async def instance(self) -> Instance:
        if instance := await self.find_instance():
            return instance
        name = lease_notes.lease_name(self.owner, dry_run=bool(self.parsed.values.get("dry_run")))
        raise Failure(
            f"no draino has run here: there is no Lease {self.namespace}/{name}; "
            "check -n and --instance, or try `kubectl draino doctor`"
        )

    async def live_instance(self) -> Instance:
        instance = await self.instance()
        if instance.dry_run:
            raise Failure(
                "only a dry run is running, and it drains nothing; drop its --dry-run, or use `kubectl drain`"
            )
        if not instance.leader:
            raise Failure("draino has no leader, so nothing would happen; try `kubectl draino doctor`")
        return instance

    async def instances(self) -> dict[InstanceName, bool]:
        """All that have run here, apart from dry runs, and whether each has a leader."""
        try:
            leases = await list_leases(self.api)
        except Forbidden:
            leases = await list_leases(self.api, self.namespace)
        return {
            InstanceName(lease.namespace, lease.name): lease.is_current(now())
            for lease in leases
            if lease_notes.POLICY in lease.annotations
            and not lease_notes.is_dry_run(lease.name, lease.annotations)
        }

    async def other_instances(self) -> list[InstanceName] | None:
        """The live ones; None if the caller may not list Leases."""
        try:
            instances = await self.instances()
        except Forbidden:
            return None
        own = InstanceName(self.namespace, self.owner)
        return [name for name, is_live in instances.items() if is_live and name != own]

    def about(self, name: InstanceName) -> "Session":
        session = copy(self)
        session.namespace, session.owner = name.namespace, name.owner
        return session

    async def _leader(self, lease: Lease, dry_run: bool) -> str | None:
        if not lease.holder:
            return None
        if lease.is_current(now()):
            return lease.holder
        await asyncio.sleep(SECOND_LOOK_SECONDS)  # Our clock may only be ahead of the leader's.
        again = await self.lease(dry_run=dry_run)
        return (again.holder or None) if again and again != lease else None

    async def node(self) -> Node:
        name = self.parsed.operands[0]
        try:
            return await read_node(self.api, name)
        except NotFound:
            raise Failure(f"there is no node {quoted(name)}; see `kubectl get nodes`") from None

    async def nodes(self) -> list[Node]:
        """Those that -l selects, by name; or else the one that is named."""
        if (selector := self.parsed.values["selector"]) is None:
            return [await self.node()]
        if not (nodes := await nodes_matching(self.api, selector).fetch()):
            raise Failure(f"no node matches {quoted(str(selector))}; see `kubectl get nodes --show-labels`")
        return sorted(nodes, key=lambda node: node.name)
