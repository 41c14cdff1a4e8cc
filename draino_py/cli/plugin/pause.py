"""`kubectl draino pause` and `resume`."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from draino_py.cli.plugin.main import ROLL_PREFIX
from draino_py.cli.plugin.session import Failure, InstanceName, Session
from draino_py.cluster.access import who_am_i
from draino_py.cluster.client.errors import ApiError
from draino_py.cluster.leases import annotate_lease
from draino_py.cluster.pause import create_pause, delete_pause, pause_switch
from draino_py.cluster.policies import annotate_policy, write_policy_status
from draino_py.cluster.rolls import patch_roll, read_roll, write_roll_status
from draino_py.cluster.runs import read_run
from draino_py.core.lifecycle import lease_notes
from draino_py.core.objects.node_roll import NodeRoll
from draino_py.core.policy.drain_policy import DrainPolicy
from draino_py.core.policy.pauses import later, pause_words, pausing, resuming
from draino_py.core.policy.settings import pause_name
from draino_py.core.rolls.resources import pause_of, roll_of
from draino_py.core.text import quoted, some
from draino_py.core.values.keys import PAUSE_ANNOTATION, RESUMED_ANNOTATION
from draino_py.operator.runtime.wakeup import now

LEADER_PATIENCE_SECONDS = 30
LONGEST_LEASE_SECONDS = 300
POLL_SECONDS = 0.2
# A large run is written about this often.
RUN_PATIENCE_SECONDS = 15

# Takes whether a leader must confirm it, and returns what to say.
Switch = Callable[[Session, bool], Awaitable[str]]


async def pause(session: Session) -> None:
    await _switch(session, _pause, "pause")


async def resume(session: Session) -> None:
    repairs = session.parsed.values["repairs"]
    await _switch(
        session, _resume_repairs if repairs else _resume, "resume --repairs" if repairs else "resume"
    )


async def _switch(session: Session, switch: Switch, command: str) -> None:
    for name in (each.removeprefix(ROLL_PREFIX) for each in session.parsed.operands):
        session.output.done(await _switch_roll(session, name, paused=command == "pause"), roll=name)
        return
    if (policy := session.parsed.values["policy"]) is not None:
        session.output.done(await _switch_policy(session, policy, paused=command == "pause"), policy=policy)
        return
    if session.parsed.values["all_instances"]:
        await _switch_all(session, switch)
        return
    try:
        said, failed = await switch(session, True), False
    except Failure as failure:
        said, failed = str(failure), True
    if others := await session.other_instances():
        said = f"{said.rstrip('.')}. This does not {command.split()[0]} {some(list(map(str, others)))}; "
        said += f"for all, run `kubectl draino {command} --all-instances`."
    if failed:
        raise Failure(said)
    session.output.done(said, otherInstances=None if others is None else [each.to_json() for each in others])


async def _switch_roll(session: Session, name: str, *, paused: bool) -> str:
    """An annotation, which a GitOps tool does not own and so leaves alone."""
    roll = await session.roll(name)
    if not paused:
        return await _resume_roll(session, roll)
    words = later(pause_words(await _who_and_why(session), now()), pause_of(roll) or "")
    deadline, notes = time.monotonic() + LEADER_PATIENCE_SECONDS, pausing(words)
    roll = await patch_roll(session.api, roll, {}, notes)
    while roll.status.pause != words:
        if roll.annotations.get(RESUMED_ANNOTATION) == words:
            raise Failure(f"someone resumed the roll {name} as soon as it was paused; try again")
        if PAUSE_ANNOTATION not in roll.annotations:  # It was replaced meanwhile.
            roll = await patch_roll(session.api, roll, {}, notes)
        if time.monotonic() > deadline:
            raise Failure(
                f"roll {name} is paused, but no leader has confirmed it, and until one has, "
                f"{await _what_ends_the_pause(session, roll, words)} the roll ends the pause; "
                "try `kubectl draino doctor`"
            )
        await asyncio.sleep(POLL_SECONDS)
        roll = await read_roll(session.api, name)
    lasts = (
        ""
        if await _is_in_its_run(session, roll)
        else " The roll has no run that has stored this, so deleting it ends the pause."
    )
    return f"The roll {name} is paused. The leader has seen it; a step that has started runs on.{lasts}"


async def _resume_roll(session: Session, roll: NodeRoll) -> str:
    pause = pause_of(roll)
    if roll_of(await patch_roll(session.api, roll, {}, resuming(pause))).paused:
        return f"The roll {roll.name} stays paused until you remove `paused: true` from its spec."
    if pause is None:
        return f"The roll {roll.name} was not paused. `kubectl draino status` says what it waits for."
    return f"The roll {roll.name} is resumed."


async def _is_in_its_run(session: Session, roll: NodeRoll) -> bool:
    deadline = time.monotonic() + RUN_PATIENCE_SECONDS
    while roll.status.run and time.monotonic() < deadline:
        try:
            if (
                spec := (await read_run(session.api, roll.status.run)).spec
            ) and spec.pause == roll.status.pause:
                return True
        except ApiError:
            return False
        await asyncio.sleep(POLL_SECONDS)
    return False


async def _what_ends_the_pause(session: Session, roll: NodeRoll, words: str) -> str:
    """Puts it in the status, as the leader would have. A replacement keeps that."""
    try:
        await write_roll_status(session.api, roll, roll.status.replace(pause=words))
    except ApiError:
        return "replacing or deleting"
    return "deleting"


async def _who_and_why(session: Session) -> str:
    reason = session.parsed.values.get("reason")
    return f"by {await who_am_i(session.api)}" + (f": {reason}" if reason else "")


async def _switch_policy(session: Session, name: str, *, paused: bool) -> str:
    policy, words = await _policy(session, name), pause_words(await _who_and_why(session), now())
    await annotate_policy(session.api, name, pausing(words) if paused else resuming(policy.pause))
    is_kept = await _is_put_in_its_status(session, policy, words if paused else "")
    if not paused and (earlier := (await _policy(session, name)).pause) not in (None, policy.pause):
        await annotate_policy(session.api, name, resuming(earlier))  # It was under the one just lifted.
    state = "is paused" if paused else "was not paused" if policy.pause is None else "is resumed"
    done = f"policy {name} {state}"
    deadline, instance = time.monotonic() + LEADER_PATIENCE_SECONDS, await session.find_instance()
    while instance and instance.leader and instance.config.reads_policies and time.monotonic() < deadline:
        policy = await _policy(session, name)
        if paused and policy.pause is None:
            raise Failure(
                f"someone resumed or replaced the policy {name} as soon as it was paused; try again"
            )
        if policy.status.get("paused") is paused:
            lasts = "; healing goes on. The pause ends if the policy is deleted" if paused else ""
            return f"The {done}. The leader has seen it{lasts}."
        await asyncio.sleep(POLL_SECONDS)
    until = ", and until one has, replacing the policy ends the pause" if paused and not is_kept else ""
    raise Failure(
        f"{done}, but no leader with --policies has confirmed it{until}; try `kubectl draino doctor`"
    )


async def _policy(session: Session, name: str) -> DrainPolicy:
    if name not in (policies := {each.name: each for each in await session.policies()}):
        raise Failure(
            f"there is no DrainPolicy {quoted(name)}; the cluster has {some(sorted(policies)) or 'none'}"
        )
    return policies[name]


async def _is_put_in_its_status(session: Session, policy: DrainPolicy, words: str) -> bool:
    """As the leader would, since a replacement keeps the status. On call may not write it."""
    try:
        await write_policy_status(session.api, policy, {"pause": words})
    except ApiError:
        return False
    return True


async def _switch_all(session: Session, switch: Switch) -> None:
    """An instance that is down gets it too, as it may come back. One that fails does not stop the others."""

    async def one(name: InstanceName, is_live: bool) -> tuple[bool, str]:
        try:
            return True, f"{name}: {await switch(session.about(name), is_live)}"
        except (Failure, ApiError) as failure:
            return False, f"{name}: {failure}."

    instances = await session.instances() or {InstanceName(session.namespace, session.owner): True}
    results = await asyncio.gather(*(one(*each) for each in instances.items()))
    said = " ".join(words for _, words in results)
    if not all(succeeded for succeeded, _ in results):
        raise Failure(said)
    session.output.done(said, instances=[name.to_json() for name in instances])


async def _pause(session: Session, confirm: bool, reason: str = "") -> str:
    # Written first: a pause must work even when all else is broken.
    name, by = pause_name(session.owner), await who_am_i(session.api)
    is_new = await create_pause(
        session.api, session.namespace, name, by, reason or session.parsed.values.get("reason", "")
    )
    for pause in await pause_switch(session.api, session.namespace, name).fetch():
        words = "Paused" if is_new else f"Already paused{pause.explanation}"
        if not confirm:
            return f"{words}. It has no leader just now."
        await _until_leader_sees(session, partial(_obeys, pause.uid), f"the pause {pause.name} is set")
        return f"{words}. The leader has seen it; healing goes on."
    raise Failure("someone lifted the pause as soon as it was set; try again")


async def until_paused(session: Session, reason: str) -> None:
    """Returns once the leader obeys the pause, or there is none. A dead leader's Lease must first run out."""
    await _pause(session, False, reason)
    name, deadline = pause_name(session.owner), time.monotonic() + LEADER_PATIENCE_SECONDS
    uids = [each.uid for each in await pause_switch(session.api, session.namespace, name).fetch()]
    while (instance := await session.find_instance()) and instance.leader:
        if any(_obeys(each, instance.lease.annotations) for each in uids):
            return
        if time.monotonic() > deadline + min(instance.lease.seconds, LONGEST_LEASE_SECONDS):
            raise Failure(
                f"the leader {instance.leader} does not confirm the pause; try `kubectl draino doctor`"
            )
        await asyncio.sleep(POLL_SECONDS)


async def _resume(session: Session, confirm: bool) -> str:
    if not await delete_pause(session.api, session.namespace, pause_name(session.owner)):
        ledger = lease_notes.read_ledger((await session.instance()).lease.annotations)
        return "It was not paused." + (
            " To close the open repair breaker, add --repairs." if ledger.opened else ""
        )
    if not confirm:
        return "Resumed. It has no leader just now."
    await _until_leader_sees(session, partial(_obeys, ""), "the pause is lifted")
    return "Resumed. The leader has seen it."


async def _resume_repairs(session: Session, confirm: bool) -> str:
    lease, token = (await session.instance()).lease, secrets.token_hex(8)
    if not lease_notes.read_ledger(lease.annotations).opened:
        return "No repair breaker is open."
    await annotate_lease(session.api, lease, lease_notes.RESUME_REPAIRS, token)
    if not confirm:
        return "Repairs resume once it has a leader."
    await _until_leader_sees(
        session, lambda notes: lease_notes.read_ledger(notes).resume == token, "repairs are asked to resume"
    )
    return "Repairs are resumed, and the count starts again. The leader has seen it."


def _obeys(pause_uid: str, notes: Mapping[str, str]) -> bool:
    return notes.get(lease_notes.PAUSE_SEEN) == pause_uid


async def _until_leader_sees(
    session: Session, has_seen: Callable[[Mapping[str, str]], bool], done: str
) -> None:
    instance, deadline = await session.find_instance(), time.monotonic() + LEADER_PATIENCE_SECONDS
    while instance and instance.leader and time.monotonic() < deadline:
        lease = await session.lease(dry_run=instance.dry_run)
        if lease and has_seen(lease.annotations):
            return
        await asyncio.sleep(POLL_SECONDS)
    raise Failure(
        f"{done}, but no leader has confirmed it; check -n and --instance, or try `kubectl draino doctor`"
    )
