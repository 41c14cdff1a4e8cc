"""`kubectl draino drain NODE --at=TIME`."""

from collections.abc import Iterator
from datetime import datetime

from draino_py.cli.plugin.local_time import in_both_zones
from draino_py.cli.plugin.output import relative
from draino_py.cli.plugin.planning import look_at_node, plan_instance
from draino_py.cli.plugin.session import Failure, Session
from draino_py.cluster.budgets import all_budgets
from draino_py.cluster.nodes import all_nodes, annotate, retry_on_conflict
from draino_py.cluster.pods import judged_pods
from draino_py.core.drain.asks import Look, Wish
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.handlers.booked import why_it_starts_later
from draino_py.core.objects.node import Node
from draino_py.core.policy.settings import Config
from draino_py.core.policy.windows import is_open
from draino_py.core.text import plain, some
from draino_py.core.values.durations import format_duration
from draino_py.core.values.keys import DRAIN_AT_ANNOTATION, DRAIN_FOR_ANNOTATION
from draino_py.core.values.times import LATEST, format_time
from draino_py.operator.runtime.wakeup import now


async def book(session: Session, config: Config, node: Node, by: str) -> None:
    at, span = session.parsed.values["at"].replace(microsecond=0), session.parsed.values["for"]
    policy = config.policy_for(node.labels)
    if not now() < at < LATEST:
        raise Failure(
            f"{in_both_zones(at)} is not in the future; give a later time, or drop --at to drain now"
        )
    if policy.drain_windows and not is_open(policy.drain_windows, at):
        windows = " and ".join(f"'{each.text}'" for each in policy.drain_windows)
        raise Failure(
            f"{in_both_zones(at)} is outside {policy.spell('drain_windows')} {windows}, "
            "so the drain would wait; book a time inside, or add a window for that date"
        )

    async def write(current: Node) -> None:
        if current.is_booked_out(now()):
            raise Failure(
                f"node {node.name} is out for a booking now; "
                f"run `kubectl draino cancel {node.name}` first, once the work is over"
            )
        changes = {DRAIN_AT_ANNOTATION: f"{format_time(at)} {by}"}
        await annotate(
            session.api,
            current,
            changes | {DRAIN_FOR_ANNOTATION: span and format_duration(span)},
            if_unchanged=True,
        )

    await retry_on_conflict(session.api, node, write)
    nodes = await all_nodes(session.api).fetch()
    if not (booked := next((each for each in nodes if each.uid == node.uid), None)):
        raise Failure(f"node {node.name} has just been deleted")
    found = await plan_instance(session, await session.instance(), nodes)
    case = found.case(booked)
    warnings = list(_why_it_may_be_late(at, case, await look_at_node(session, case), found.fleet))
    if budgets := await _closed_budgets(session, case):
        warnings.append(plain(f"the disruption budget {some(budgets, 3)} allows no eviction now"))
    if node.booking and node.booking.until and not span:
        warnings.append("it no longer has an end, so no alert fires if it stays out; add --for")
    old = (
        f" That replaces its booking for {format_time(was)}."
        if node.booking and (was := node.booking.at)
        else ""
    )
    length = f" for {format_duration(span)}" if span else ""
    message = (
        f"node/{node.name} is booked{length}: its drain starts {in_both_zones(at)}, {relative(at, now())}."
        f"{old} It then stays out until `kubectl draino cancel {node.name}`, which also ends the booking."
    )
    session.output.show(
        {"message": message, "node": node.name, "at": at, "until": span and at + span, "warnings": warnings},
        [
            line
            for each in (message, *(f"Warning: {each}." for each in warnings))
            for line in session.output.sentence(each)
        ],
    )


async def _closed_budgets(session: Session, case: Case) -> list[str]:
    going = [
        pod for pod, left in await judged_pods(session.api, case.node.name, case.policy.pods) if not left
    ]
    closed = (each for each in await all_budgets(session.api).fetch() if not each.disruptions_allowed)
    return sorted(str(each) for each in closed if any(map(each.covers, going)))


def _why_it_may_be_late(at: datetime, case: Case, look: Look, fleet: Fleet) -> Iterator[str]:
    """A booking obeys every limit and every pod, so this says now what can be seen of them."""
    policy, node = case.policy, case.node
    if wait := why_it_starts_later(at, case, fleet):
        yield wait.detail
    if case.record and not case.record.is_in_service:
        yield f"it is out now for {case.words}, and a step that has started by then runs on"
    if policy.skip_drain:
        yield f"{policy.spell('skip_drain')} is set, so the node is only cordoned"
    if policy.drain_delay:
        yield f"{policy.spell('drain_delay')} puts the drain {format_duration(policy.drain_delay)} later"
    others = {name: each for name, (_, each) in fleet.bookings.items() if name != node.name}
    if near := sorted(name for name, each in others.items() if abs(each - at) < policy.drain_buffer):
        buffer = f"{policy.spell('drain_buffer')}={format_duration(policy.drain_buffer)}"
        yield f"{buffer} spaces its drain from that of {some(near, 5)}"
    yield from why_no_slot(at, node, fleet)
    for ask in look.asks:
        is_met = {
            Wish.NOTICE: fleet.now + ask.notice <= at,
            Wish.WINDOW: is_open(ask.windows, at),
            Wish.HOLD: ask.until <= at,
        }
        if not is_met.get(ask.wish):
            yield plain(f"the drain may have to wait for the pod {ask.pod}, which {ask.words}")
    if look.staying:
        yield plain(f"the drain would leave {some([f'{pod}: {why}' for pod, why in look.staying], 3)}")


def why_no_slot(at: datetime, node: Node, fleet: Fleet) -> Iterator[str]:
    others = {name: each for name, (_, each) in fleet.bookings.items() if name != node.name}
    earlier = [fleet.index.nodes[name] for name, each in others.items() if each <= at]
    for scope in fleet.scopes(node):
        for limit in scope.cordon_limits(scope.taken_out, node):
            sharing = {each.name for each in fleet.under(scope, limit, earlier)}
            if (
                len(out := (sharing | scope.taken_out.groups[limit.group].keys()) - {node.name})
                >= limit.allowed
            ):
                names = some(sorted(out), 5)
                yield f"{limit.flag} allows {limit.allowed}, so it waits if these are out by then: {names}"
