"""What `cancel`, `retry` and `report` share: a view of the runs, and waiting for the operator's answer."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from draino_py.cli.plugin.session import Failure, InstanceName, Session
from draino_py.cluster.client.api import together
from draino_py.cluster.client.errors import NotFound
from draino_py.cluster.nodes import all_nodes, reread_node
from draino_py.core.lifecycle.cluster_state import ClusterState
from draino_py.core.lifecycle.forecast import cache_of
from draino_py.core.objects.node import Node
from draino_py.core.policy.settings import Config, Policy
from draino_py.core.rolls.cache import RollCache
from draino_py.core.rolls.planner import RollPlan, plan
from draino_py.operator.runtime.wakeup import now

POLL_SECONDS = 0.1
# A run of 5,000 nodes is stored about every ten seconds.
ANSWER_SECONDS = 30


@dataclass(frozen=True, slots=True)
class RollView:
    cache: RollCache
    plan: RollPlan
    has_leader: bool


async def view_of(
    session: Session, owner: str, nodes: Sequence[Node] | None = None, roll: str = ""
) -> RollView:
    """One instance's runs as its leader sees them. `nodes` will do if the cluster has no run."""
    instance = await session.about(InstanceName(session.namespace, owner)).find_instance()
    config = await session.with_policies(instance.config) if instance else Config(Policy(()), owner=owner)
    resources = await session.roll_resources(owner, whole_of=roll)
    if resources.failure and resources.objects:
        raise Failure(f"{resources.failure}; ask for the permission to list noderollruns")
    if nodes is None or resources.runs or resources.objects:
        nodes = await all_nodes(session.api).fetch()
    cache = RollCache(config, moment := now())
    _, found = plan(cache_of(nodes, config, {}, moment), cache, resources, ClusterState(), moment, 0)
    return RollView(cache, found, bool(instance and instance.leader and not instance.dry_run))


async def answered(
    session: Session, nodes: Sequence[Node], is_answered: Callable[[Node], bool]
) -> list[Node]:
    """The nodes once each has its answer, without those that are deleted meanwhile."""

    async def current(node: Node) -> Node | None:
        with suppress(NotFound):
            return await reread_node(session.api, node)
        return None

    done: list[Node] = []
    try:
        async with asyncio.timeout(ANSWER_SECONDS + len(nodes) / 10):
            while nodes := list(filter(None, await together(map(current, nodes)))):
                done += filter(is_answered, nodes)
                if nodes := [each for each in nodes if not is_answered(each)]:
                    await asyncio.sleep(POLL_SECONDS + len(nodes) / 100)
    except TimeoutError:
        raise Failure(
            f"the request stays on node {nodes[0].name}, but the operator has not answered it; "
            "try `kubectl draino doctor`"
        ) from None
    return done
