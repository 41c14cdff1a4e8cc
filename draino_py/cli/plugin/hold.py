"""`kubectl draino hold` and `release`."""

from draino_py.cli.plugin.session import Session
from draino_py.cluster.access import who_am_i
from draino_py.cluster.nodes import annotate
from draino_py.core.values.keys import HOLD_ANNOTATION


async def hold(session: Session) -> None:
    node = await session.node()
    reason = session.parsed.values["reason"]
    value = f"true, by {await who_am_i(session.api)}: {reason}" if reason else "true"
    await annotate(session.api, node, {HOLD_ANNOTATION: value})
    then = f" To put it back in service: kubectl uncordon {node.name}" if node.unschedulable else ""
    session.output.done(
        f"node/{node.name} held: it stays as it is until `kubectl draino release`.{then}", node=node.name
    )


async def release(session: Session) -> None:
    node = await session.node()
    await annotate(session.api, node, {HOLD_ANNOTATION: None})
    session.output.done(f"node/{node.name} {'released' if node.hold else 'was not held'}.", node=node.name)
