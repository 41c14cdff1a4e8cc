"""The safety rules, as a pure function of the audit log of a cluster that has come to rest.

The log can miss a write of the operator's, if the server or the connection died in mid-request. So the
rules compare the versions that it does show, and blame a change on a request only if that asked for it.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby, pairwise

from tests.chaos import limit_rules, roll_rules
from tests.chaos.history import TRANSIT, History, Violation

# These only report, or are made safe by their names or their UIDs.
UNCONDITIONAL = (
    "events",
    "selfsubjectaccessreviews",
    "drainpolicies/status",
    "noderolls/status",
    "drainreports",
    "jobs",
    "pods",
    "configmaps",
    "selfnoderemediations",
)
SAFE_BY_NAME = (("leases", "create"), ("noderollruns", "create"), ("noderollruns", "delete"))
PLACEHOLDERS = "draino-reserve"
# The pods of steps and checks end by themselves, which the log does not show.
OWN_PODS = ("fix-", "verify-", "before-drain-", "prepare-")


@dataclass(frozen=True)
class Terms:
    condition: str
    drain_buffer: timedelta
    renew_deadline: timedelta
    max_cordoned: int = 1000
    max_pod_delay: timedelta = timedelta()
    # How long a watch may be silent before the operator notices.
    longest_silence: timedelta = timedelta(seconds=35)
    # By roll: its maxUnavailable, and the times at which its windows open and close.
    rolls: dict = field(default_factory=dict)
    windows: dict = field(default_factory=dict)
    # The rolls that work by revision, and not in rounds.
    revised_rolls: tuple = ()
    # By roll that has a canary and then two waves: its soak.
    soaks: dict = field(default_factory=dict)
    # By roll: for how many seconds its alert fires, at the start of each period of how many.
    alerts: dict = field(default_factory=dict)
    # Each SIGSTOP: the process, and when it froze and woke.
    freezes: tuple = ()


def violations(events, terms):
    history = History(events, terms.condition)
    checks = (_forgotten, _repeated, _too_close, _trespasses, _stray_evictions, _unled, _unproven, _bad_steps)
    checks += (_unguarded, limit_rules.passed_limits, limit_rules.broken_quorum, limit_rules.second_turns)
    checks += (limit_rules.broken_windows, limit_rules.ignored_alerts, limit_rules.overridden_holds)
    checks += (limit_rules.broken_bookings, *roll_rules.CHECKS)
    return sorted({violation for check in checks for violation in check(history, terms)})


def figures(events, terms):
    history = History(events, terms.condition)
    versions = [version for life in history.lives.values() for version in life]
    ends = Counter(phase for phase, *_ in {(v.phase, v.uid, v.record.get("endedAt")) for v in versions})
    starts, pairs = history.starts(), _successive_starts(history)
    holders = [request.process for request in history.lease_writes if _holder(request)]
    return {
        "cordons": len({(v.uid, v.record["cordonedAt"]) for v in versions if v.record.get("cordonedBy")}),
        "uncordons": sum(_asks_for_cordon(v) is False for v in versions if v.request.process),
        "drains started": len(starts),
        "drains completed": ends["drained"],
        "drains failed": ends["failed"],
        "hand-overs": sum(
            bool(_hands_over(*pair)) for life in history.lives.values() for pair in pairwise(life)
        ),
        "repair steps": sum(not _is_check(job) for job in _jobs(history)),
        "steps on members of the quorum": limit_rules.steps_on_members(history),
        "Jobs whose pod started": len(_started_jobs(history)),
        "remediations": len(_remediations(history)),
        "checks": sum(map(_is_check, _jobs(history))),
        "fences": len({(v.uid, v.record["cordonedAt"]) for v in versions if v.record.get("fenced")}),
        "quarantines": len({(v.uid, v.record["cordonedAt"]) for v in versions if "quarantine" in v.record}),
        "turns in rolls": len({(v.uid, v.turn["startedAt"]) for v in versions if v.turn}),
        **roll_rules.figures(history, terms),
        "prepare Jobs": sum(job.name.startswith("prepare-") for job in _jobs(history)),
        "bookings": len({(v.uid, v.booked_at) for v in versions if v.record.get("isBooked") and v.booked_at}),
        "waits for pods": len({(v.uid, v.record["delay"]["since"]) for v in versions if "delay" in v.record}),
        "placeholders": sum(each.verb == "create" for each in history.succeeded("pods") if each.process),
        "evictions": len(history.succeeded("pods/eviction")),
        "terms": len(list(groupby(holders))),
        "writes that a freeze made late": sum(
            bool(_was_frozen_on_its_way(*late, terms)) for late in _late_writes(history, terms)
        ),
        "smallest gap between starts, as recorded": _smallest(b - a for (a, _), (b, _) in pairs),
        "smallest gap between starts, at the server": _smallest(
            b.request.at - a.request.at for (_, a), (_, b) in pairs
        ),
    }


def _forgotten(history, terms):
    for uid, life in history.lives.items():
        for _, version, ours in _with_cordons(life):
            if ours and not version.record:
                yield Violation(1, "our cordon has no record", str(version.request))
        last = life[-1]
        ended = last.phase == "drained" or (last.phase == "failed" and last.record.get("note"))
        if (
            last.record
            and uid not in history.deleted
            and not (ended and (last.broken or needs_a_person(last.record)) and last.cordoned)
        ):
            yield Violation(1, "left in hand", f"{last.request}, {last.phase}, broken={last.broken}")


def _repeated(history, terms):
    for life in history.lives.values():
        for old, new in pairwise(life):
            same_cordon = old.record.get("cordonedAt") == new.record.get("cordonedAt")
            # A turn keeps its record when someone uncordons the node, and pods may have landed since.
            is_the_same = old.cordoned or (same_cordon and not old.turn)
            requeued = new.phase in ("scheduled", "draining") and is_the_same
            if old.phase in ("drained", "failed") and requeued and _follows(old, new):
                yield Violation(2, "a finished drain is queued again", str(new.request))


def _too_close(history, terms):
    for (earlier, old), (later, new) in _successive_starts(history):
        gap = later - earlier
        # A successor knows only the recorded time, but one process also knows when its write was in.
        if old.request.process and old.request.process == new.request.process and _shows_start(old):
            gap = min(gap, new.request.at - old.request.at)
        if gap < terms.drain_buffer:
            yield Violation(2, "starts are too close", f"{gap} between {old.request} and {new.request}")


def _trespasses(history, terms):
    for life in history.lives.values():
        was_ours, was_broken = False, life[0].broken
        for old, new, ours in _with_cordons(life):
            request, was_broken = new.request, was_broken or new.broken
            is_planned = new.turn or old.turn or new.booked_at or old.record.get("order") == "request"
            is_planned = is_planned or new.phase in (None, "preparing", "soaking")
            if request.process:
                if old.cordoned and not was_ours and not new.cordoned:
                    yield Violation(3, "someone else's cordon is lifted", str(request))
                if not (was_broken or is_planned) or new.record.get("uid", new.uid) != new.uid:
                    yield Violation(3, "a node is marked for another's fault", str(request))
                if int(request.precondition or 0) < old.number < new.number:
                    yield Violation(3, "a change that we had not seen is written over", str(request))
            was_ours = ours


def _stray_evictions(history, terms):
    current, homes = {}, {}
    for request in history.succeeded("nodes", "pods/binding", "pods/eviction"):
        if request.resource == "nodes" and request.verb == "create":
            current[request.name] = history.lives[request.answer["metadata"]["uid"]]
        elif request.resource == "pods/binding":
            homes[request.name] = current[request.body["target"]["name"]]
        elif request.resource == "pods/eviction" and not request.name.startswith(OWN_PODS):
            # A pod that outlives its node belongs to the next node of that name as well.
            home = homes[request.name]
            objections = [_objection(request, life) for life in (home, current[home[0].request.name])]
            if all(objections):
                yield objections[-1]


def _objection(eviction, life):
    where = f"{eviction} on {life[0].request.name}"
    starts = (datetime.fromisoformat(v.record["startedAt"]) for v in life if "startedAt" in v.record)
    began = max((moment for moment in starts if moment <= eviction.at), default=None)
    if began is None:
        return Violation(3, "a pod is evicted from a node whose drain never started", where)
    if any(v.phase in ("drained", "failed") and began < v.request.at < eviction.at - TRANSIT for v in life):
        return Violation(2, "a pod is evicted after the drain has finished", where)
    return None


def _unled(history, terms):
    for request, end in _late_writes(history, terms):
        if end is None:
            yield Violation(4, "a write by a replica that never led", str(request))
        elif not _was_frozen_on_its_way(request, end, terms):
            yield Violation(4, "a write after the end of the term", f"{request}, by {request.at - end}")


def _was_frozen_on_its_way(request, end, terms):
    """A freeze can fall between the last check of the Lease and the send. Then it goes out on waking."""
    return end and any(
        process == request.process and froze <= end and woke <= request.at <= woke + TRANSIT
        for process, froze, woke in terms.freezes
    )


def _late_writes(history, terms):
    """Each with the end of its sender's last term, or None if it had none."""
    lease_writes = history.lease_writes
    times = [request.at for request in lease_writes]
    turns = defaultdict(list)
    for index, request in enumerate(lease_writes):
        if _holder(request):
            turns[request.process].append(index)
    for request in history.requests:
        if not request.process or request.resource in ("leases", "selfsubjectaccessreviews"):
            continue
        own = turns[request.process]
        count = bisect_right(own, bisect_right(times, request.at) - 1)
        if not count:
            yield request, None
        else:
            # Its term lasts until its renew deadline, or until the Lease is released or taken.
            renewal = own[count - 1]
            end = min([times[renewal] + terms.renew_deadline, *times[renewal + 1 : renewal + 2]])
            if request.at > end + TRANSIT:
                yield request, end


def _unguarded(history, terms):
    for request in (each for each in history.requests if each.process):
        if request.resource == "pods" and request.namespace != PLACEHOLDERS:
            yield Violation(4, "a write to a pod that is not a placeholder", str(request))
        if request.resource in UNCONDITIONAL or (request.resource, request.verb) in SAFE_BY_NAME:
            continue
        # The log has no body for a request that broke off before the server read it.
        if request.body and not request.precondition:
            yield Violation(4, "a write without a precondition", str(request))


def _unproven(history, terms):
    for life in history.lives.values():
        for old, new in pairwise(life):
            if new.request.process and _asks_for_cordon(new) is False and not new.ready:
                yield Violation(5, "a node that is not ready is uncordoned", str(new.request))
            if _hands_over(old, new) and (pods := _running_on(history, life, new.request.at)):
                yield Violation(5, "a node is handed over with a running pod", f"{new.request}: {pods}")


def needs_a_person(record):
    [last] = record.get("attempts", [{}])[-1:]
    has_failed_its_turn = "failure" in record.get("turn", {})
    return (
        "quarantine" in record
        or has_failed_its_turn
        or (last.get("kind") == "check" and last.get("result") in ("failed", "timed-out"))
    )


def _jobs(history):
    return [request for request in history.succeeded("jobs") if request.verb == "create"]


def _remediations(history):
    return [request for request in history.succeeded("selfnoderemediations") if request.verb == "create"]


def _steps(history):
    """Each request that began a step, with the names of its node and of the step."""
    for job in (each for each in _jobs(history) if not _is_check(each)):
        metadata = job.body["metadata"]
        yield job, metadata["annotations"]["draino/node"], metadata["labels"]["draino.dev/step"]
    for each in _remediations(history):
        yield each, each.body["metadata"]["name"], each.body["spec"]["remediationStrategy"]


def _is_check(job):
    return job.body["metadata"]["labels"]["draino.dev/step"] in ("verify", "before-drain", "prepare")


def _phase(request):
    return request.body.get("status", {}).get("phase") if request.resource == "pods/status" else None


def _started_jobs(history):
    """By the Job's name: when its pod started."""
    started = {}
    for each in history.succeeded("pods/status"):
        if each.namespace == "draino-repair" and _phase(each) == "Running":
            started.setdefault(each.name.rpartition("-")[0], each.at)
    return started


def _withdrawn(history):
    """The Jobs that were deleted before their pod had started, or as it did."""
    started = _started_jobs(history)
    return {
        each.name
        for each in history.succeeded("jobs")
        if each.verb == "delete" and started.get(each.name, each.at) > each.at - TRANSIT
    }


def _bad_steps(history, terms):
    seen, withdrawn = set(), _withdrawn(history)
    for job, node, name in _steps(history):
        versions = (v for life in history.lives.values() for v in life if v.request.at <= job.at)
        own = [v for v in versions if v.request.name == node]
        # The newest cordon that is older than the request; a newer one may have crossed it.
        cordons = [v.record["cordonedAt"] for v in own if "attempts" in v.record]
        # A new revision begins a failed node's turn again.
        turns = [v.turn["startedAt"] for v in own if v.turn]
        step = (own[-1].uid, max(cordons + turns, default=job.name), name)
        if step in seen:
            yield Violation(6, "a repair step runs twice", str(job))
        if job.name not in withdrawn:
            seen.add(step)
        lately = [v for v in own if v.request.at > job.at - TRANSIT]
        was_unreachable = any(v.unreachable for v in own[-len(lately) - 1 :])
        if not was_unreachable and (pods := _running_on(history, history.lives[own[-1].uid], job.at)):
            yield Violation(6, "a repair step runs on an occupied node", f"{job}: {pods}")


def _hands_over(old, new):
    return new.request.process and "handedOverAt" in new.record and "handedOverAt" not in old.record


def _running_on(history, life, moment):
    """The pods bound to this very node that the kubelet had neither ended nor deleted."""
    pods = set()
    for request in history.requests:
        if not life[0].request.at <= request.at < moment:
            continue
        if request.name.startswith(OWN_PODS):
            continue
        if request.resource == "pods/binding" and request.succeeded:
            pods |= {request.name} if request.body["target"]["name"] == life[0].request.name else set()
        elif (request.resource, request.verb) == ("pods", "delete") or (
            request.succeeded and _phase(request) in ("Succeeded", "Failed")
        ):
            pods.discard(request.name)
    return sorted(pods)


def _with_cordons(life):
    """Each version after the first, with the one before it and whether it has a cordon of ours."""
    ours = False
    for old, new in pairwise(life):
        asked = _asks_for_cordon(new)
        if not new.cordoned:
            ours = False
        elif asked and new.request.process:
            ours = ours or not old.cordoned or not _follows(old, new)
        elif asked and new.record != old.record:  # The log missed a write of ours just before this one.
            ours = bool(new.record.get("cordonedBy"))
        elif not old.cordoned:
            ours = not asked
        yield old, new, ours


def _asks_for_cordon(version):
    """True for a cordon, False for an uncordon, None for any other write."""
    spec = version.request.body.get("spec", {})
    return bool(spec["unschedulable"]) if "unschedulable" in spec else None


def _follows(old, new):
    """Whether the operator wrote `new`, and the log misses nothing between the two."""
    return bool(new.request.process) and int(new.request.precondition or 0) <= old.number


def _shows_start(version):
    return version.request.resource == "nodes" and version.phase == "draining"


def _holder(request):
    return request.answer["spec"].get("holderIdentity")


def _successive_starts(history):
    """Each policy has its own buffer."""
    by_policy = defaultdict(list)
    for moment, version in history.starts():
        by_policy[version.record.get("policy")].append((moment, version))
    return [pair for starts in by_policy.values() for pair in pairwise(starts)]


def _smallest(gaps):
    gap = min(gaps, default=None)
    return "none" if gap is None else f"{gap.total_seconds():.3f}s"
