"""`kubectl draino explain pod/NAME`: whether and when the pod will be moved, and what its owner can do."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from draino_py.cli.plugin.book import why_no_slot
from draino_py.cli.plugin.explain import look_at, pod_rows
from draino_py.cli.plugin.local_time import in_both_zones
from draino_py.cli.plugin.output import relative
from draino_py.cli.plugin.planning import Forecast, Row, look_at_node, waits_for
from draino_py.cli.plugin.roll_plan import look_ahead
from draino_py.cli.plugin.session import Failure, InstanceName, Session
from draino_py.cluster.client.errors import Forbidden, NotFound
from draino_py.cluster.nodes import read_node
from draino_py.cluster.pods import read_pod
from draino_py.core.drain.asks import Wish, asks_of
from draino_py.core.drain.delays import hold_of
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.gates.take_out import MAX_CORDONED
from draino_py.core.lifecycle.handlers.booked import why_it_starts_later
from draino_py.core.lifecycle.stages import Stage
from draino_py.core.objects.node import Node
from draino_py.core.objects.pod import Pod
from draino_py.core.objects.turn import Delay
from draino_py.core.rolls import lookahead
from draino_py.core.rolls.candidates import proposal, why_skipped
from draino_py.core.rolls.limits import MAX_UNAVAILABLE
from draino_py.core.rolls.pace import usual_length
from draino_py.core.rolls.usage import Usage
from draino_py.core.text import quoted
from draino_py.core.values.durations import format_duration
from draino_py.core.values.keys import HOLD_ANNOTATION, NOTICE_ANNOTATION, WINDOW_ANNOTATION
from draino_py.core.values.times import LATEST

BEFORE_ITS_END = (Stage.SUSPECT, Stage.HELD, Stage.PREPARING, Stage.SCHEDULED, Stage.DRAINING)
WISHES = {
    Wish.WINDOW: f"{WINDOW_ANNOTATION}='Sat 02:00-06:00 UTC' to choose the hours",
    Wish.NOTICE: f"{NOTICE_ANNOTATION}=30m to be told in advance",
    Wish.HOLD: f"{HOLD_ANNOTATION}=true to stay until that is removed",
}


@dataclass(frozen=True, slots=True)
class Drain:
    """A drain of the pod's node that is under way, or to come."""

    case: Case
    cause: str
    # None if nobody can tell. `detail` says what the time rests on, or what the drain waits for.
    at: datetime | None
    detail: str


async def explain_pod(session: Session) -> None:
    [name], namespace, output = (
        session.parsed.operands,
        session.parsed.values["pod_namespace"],
        session.output,
    )
    try:
        pod, node_name = await read_pod(session.api, namespace, name)
    except NotFound:
        raise Failure(f"there is no pod {quoted(name)} in the namespace {namespace}; check -n") from None
    if pod.finished or not node_name:
        output.done(
            f"pod/{name} {'has finished' if pod.finished else 'is on no node yet'}.",
            pod=str(pod),
            moves=False,
        )
        return
    node = await read_node(session.api, node_name)
    session = await _its_operator(session, node)
    found, row = await look_at(session, instance := await session.instance(), node)
    drains = [*_of_its_node(found, node, row), *await _of_rolls(session, found, node)]
    drain, now = min(drains, key=lambda each: each.at or LATEST, default=None), found.fleet.now
    case = drain.case if drain else found.case(node)
    if drain and drain.at and drain.at > now:
        drain = await _as_its_pods_allow(session, drain, drain.at, now)
    own = next((each for each in await pod_rows(session, found, case) if each["name"] == str(pod)), None)
    if own is None:
        raise Failure(f"pod {pod} has just gone")
    is_only_shown = instance.dry_run or found.cache.config.policy_for(node.labels).dry_run
    moves = bool(drain) and own["action"] != "leave" and not (is_only_shown or case.why_no_drain)
    verdict = _verdict(drain, own, is_only_shown)
    verdict += "" if instance.leader or not moves else ", once an operator leads; none does now"
    asks = [f"it {each.words}" for each in asks_of([pod], case.policy.pods)]
    advice = list(_advice(pod, case, own)) if own["action"] != "leave" else []
    when = (
        f"about {in_both_zones(drain.at)}, {relative(drain.at, now)}"
        if drain and drain.at
        else "not known yet"
    )
    heading = [
        ("Pod", str(pod)),
        ("Node", f"{node.name} ({row['state']})"),
        ("Will it move", verdict),
        (
            "When",
            moves and drain and "; ".join(filter(None, ["now" if drain.at == now else when, drain.detail])),
        ),
        ("Why", drain and drain.cause),
        ("In its way", own["why"] if drain and own["action"] == "blocked" and own["why"] not in asks else ""),
        ("It asks", "; ".join(asks)),
        *(("" if at else "Its owner can", each) for at, each in enumerate(advice)),
    ]
    data = {
        "pod": str(pod),
        "node": node.name,
        "moves": moves,
        "verdict": verdict,
        "asks": asks,
        "advice": advice,
    }
    data |= {"at": drain and drain.at, "cause": drain and drain.cause, "detail": drain and drain.detail}
    output.show(data, output.fields((name, value) for name, value in heading if value))


async def _its_operator(session: Session, node: Node) -> Session:
    """`-n` names the pod's namespace here, so an operator outside kube-system is looked for."""
    session = session.about(InstanceName(session.namespace, node.owner or session.owner))
    if session.parsed.values["operator_namespace"] or await session.find_instance():
        return session
    with suppress(Forbidden):
        if len(found := [each for each in await session.instances() if each.owner == session.owner]) == 1:
            return session.about(found[0])
    raise Failure("no draino was found; give its namespace as --operator-namespace, and check --instance")


async def _as_its_pods_allow(session: Session, drain: Drain, at: datetime, now: datetime) -> Drain:
    """One pod's hold, window or notice delays every pod of its node. A booking gives its notice ahead."""
    case, booking = drain.case, drain.case.node.booking
    noticed_at = (booking and booking.noticed_at) or now
    delay = case.delay or (Delay(at, noticed_at=noticed_at) if booking and booking.at == at else None)
    if not (hold := hold_of((await look_at_node(session, case)).asks, case.policy.pods, delay, at, at)):
        return drain
    detail = f"it waits for the pod {hold.asks[0].pod}, which {hold.asks[0].words}"
    if hold.until == LATEST:
        return replace(drain, at=None, detail=f"not before {in_both_zones(at)}, and {detail}")
    return replace(drain, at=hold.until, detail=detail)


def _of_its_node(found: Forecast, node: Node, row: Row) -> Iterator[Drain]:
    case, now = found.case(node), found.fleet.now
    if row["state"] in BEFORE_ITS_END and case.causes and not (case.record and case.record.next_turn):
        wait = row["waitsFor"]
        at = now if row["state"] is Stage.DRAINING else row["expectedStart"] or (wait and wait["until"])
        yield Drain(case, case.words, at or (None if wait else now), waits_for(row))
    elif case.record and not case.record.is_in_service and case.causes:
        yield Drain(case, case.words, None, f"its node is {row['state']}, and only a retry drains it again")
    for each in case.upcoming:
        then = found.cache.index.examine(case.node, None, each.at) if each.wait.until else case
        if not (at := each.wait.until):
            yield Drain(case, each.words, None, each.wait.detail)
        elif later := why_it_starts_later(at, case, found.fleet):
            yield Drain(then, each.words, later.until, f"it is due {in_both_zones(at)}, but {later.detail}")
        else:
            yield Drain(then, each.words, at, "; ".join(why_no_slot(at, node, found.fleet)))


async def _of_rolls(session: Session, found: Forecast, node: Node) -> list[Drain]:
    drains = []
    for name, usage in found.roll_plan.usages.items():
        if node.name in usage.members.waiting and node.name not in usage.turns():
            drains += await _of_its_turn(session, found, node, usage)
        elif usage.roll.every and node.name in usage.members.counted and (due := usage.next_run_at):
            case = proposal(usage, node.name, usage.members.stages_for(node)[-1])
            detail = "that is when its next run is due, and the node's turn may come later or not be needed"
            drains.append(Drain(case, f"the roll {name}", max(due, found.fleet.now), detail))
    return drains


async def _of_its_turn(session: Session, found: Forecast, node: Node, usage: Usage) -> list[Drain]:
    config, name = found.cache.config, usage.roll.name
    stored, nodes = await session.roll_resources(config.owner), list(found.cache.index.nodes.values())
    ahead = await look_ahead(session, usage.resource, stored, config, nodes)
    if (at := next((at for at, (each, _) in enumerate(ahead.turns) if each.node == node.name), None)) is None:
        return []
    case, place = ahead.turns[at][1], f"its node is number {at + 1} of the {len(ahead.turns)} that are left"
    own, status = why_skipped(case, ahead.usage), found.roll_plan.statuses[name]
    # No turn under way will free a slot, so the roll waits for a person or for another node's return.
    is_held = not usage.turns() and status.waited.reason in (MAX_CORDONED, MAX_UNAVAILABLE)
    is_halted = usage.is_paused or status.condition("Failed") or found.fleet.state.pause
    if is_halted or is_held or (own and not own.until):
        why = own.detail if own else re.sub("^It ", f"roll {name} ", status.waits_for)
        return [Drain(case, f"the roll {name}", None, f"{place}, but {why}")]
    length = usual_length(ahead.usage)
    start = lookahead.estimate(ahead.turns[: at + 1], ahead.usage, length).last_start
    basis = (
        "by the length of the turns so far"
        if length
        else "if each Job takes its whole timeout, so probably sooner"
    )
    start = start and max(start, own.until if own and own.until else start)
    return [Drain(case, f"the roll {name}", start, f"{place}, and the time is {basis}" if at else place)]


def _verdict(drain: Drain | None, own: Row, is_only_shown: bool) -> str:
    if drain is None:
        return "no: no drain of its node is planned. A fault there could move it at any time"
    if drain.case.why_no_drain:
        return f"no: its node is cordoned and not drained, as {drain.case.why_no_drain}"
    if own["action"] == "leave":
        return f"no, a drain leaves it on its node: {own['why']}. It stops if the node reboots"
    if is_only_shown:
        return "no: this is a dry run. Otherwise it would be evicted"
    if own["blockingBudgets"]:
        return "yes, once its disruption budget allows that"
    return "yes, it will be evicted" + (
        f", and {own['why']}" if own["action"] == "evict" and own["why"] else ""
    )


def _advice(pod: Pod, case: Case, own: Row) -> Iterator[str]:
    limit, asked = case.policy.pods.max_pod_delay, {each.wish for each in asks_of([pod], case.policy.pods)}
    if limit == timedelta():
        yield "not delay it, as the node's fault is urgent or the node is unreachable"
        return
    if own["blockingBudgets"]:
        yield f"let it go, by making room under the budget {', '.join(own['blockingBudgets'])}"
    if asked:
        yield "let it go, by removing the annotation with which it asks"
    yield from (f"annotate it with {words}" for wish, words in WISHES.items() if wish not in asked)
    if limit is not None:
        yield f"delay it by at most {format_duration(limit)} ({case.policy.spell('max_pod_delay')})"
