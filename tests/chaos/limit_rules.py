"""The rules about several nodes, and about time: limits, the quorum, windows, alerts, and pods that ask."""

from bisect import bisect_right
from datetime import datetime
from itertools import groupby, pairwise

from draino_py.core.rolls.limits import ALERTS_TRUSTED_FOR
from tests.chaos.history import TRANSIT, Violation


def _lasting(history, number, mark):
    """The names of the nodes that had this mark at that version of the cluster.

    The log can miss a write, so a node counts only if its next version has the same mark too.
    """
    for uid, life in history.lives.items():
        at = bisect_right([version.number for version in life], number)
        before, after = life[at - 1 : at], life[at : at + 1]
        if not (before and mark(before[0])):
            continue
        lasts = mark(after[0]) == mark(before[0]) if after else uid not in history.deleted
        if lasts or before[0].number == number:
            yield before[0].request.name


def beginnings(history, mark):
    """The operator's writes that gave a node this mark. Those of the release before are not judged."""
    for life in history.lives.values():
        for old, new in pairwise(life):
            if new.request.is_of_this_release and mark(new) and not mark(old):
                yield new


def _taken_out(version):
    return (
        version.cordoned
        and version.phase not in (None, "preparing", "settling", "soaking")
        and version.record["cordonedAt"]
    )


def turn_in(roll):
    return lambda version: version.turn.get("roll") == roll and version.turn["startedAt"]


def step_under_way(version):
    [last] = version.record.get("attempts", [{}])[-1:]
    return last.get("kind") == "step" and "result" not in last and last["startedAt"]


def _member_at_work(version):
    return version.is_member and step_under_way(version)


def passed_limits(history, terms):
    limits = [(7, "--max-cordoned is passed", _taken_out, terms.max_cordoned)]
    limits += [(7, "two members of the quorum are repaired at once", _member_at_work, 1)]
    limits += [(8, "a roll passes its limit", turn_in(roll), most) for roll, most in terms.rolls.items()]
    for rule, what, mark, most in limits:
        for version in beginnings(history, mark):
            if len(names := sorted(_lasting(history, version.number, mark))) > most:
                yield Violation(rule, what, f"{version.request}: {names}")


def broken_quorum(history, terms):
    for version in (each for each in beginnings(history, _member_at_work) if each.ready):
        for life in history.lives.values():
            # It may not have heard yet of a member that has only just gone down.
            known = [each for each in life if each.request.at < version.request.at - terms.longest_silence]
            since = [each for each in life[len(known) :] if each.request.at < version.request.at]
            is_down = known and all(each.is_member and not each.ready for each in (known[-1], *since))
            deleted = history.deleted.get(life[0].uid)
            if is_down and not (deleted and deleted <= version.request.at):
                yield Violation(7, "a member goes down while another is", str(version.request))


def steps_on_members(history):
    return len(list(beginnings(history, _member_at_work)))


def second_turns(history, terms):
    for roll in terms.revised_rolls:
        for version in beginnings(history, turn_in(roll)):
            earlier = (each for each in history.lives[version.uid] if each.number < version.number)
            if any((roll, version.turn["revision"]) in each.done for each in earlier):
                yield Violation(8, "a node gets a second turn for one revision", str(version.request))


def broken_windows(history, terms):
    for roll, windows in terms.windows.items():

        def step(version, roll=roll):
            [last] = version.record.get("attempts", [{}])[-1:]
            return (
                version.turn.get("roll") == roll
                and last.get("planned")
                and last["kind"] == "step"
                and last["startedAt"]
            )

        for mark in (turn_in(roll), step):
            for version in beginnings(history, mark):
                if not any(
                    opens <= datetime.fromisoformat(mark(version)) <= closes for opens, closes in windows
                ):
                    yield Violation(7, "a turn or its step starts outside the window", str(version.request))


def ignored_alerts(history, terms):
    for roll, (seconds, period) in terms.alerts.items():
        for version in beginnings(history, turn_in(roll)):
            began = datetime.fromisoformat(version.turn["startedAt"])
            if (ALERTS_TRUSTED_FOR + TRANSIT).total_seconds() < began.timestamp() % period < seconds:
                yield Violation(8, "a turn starts while an alert fires", str(version.request))


def overridden_holds(history, terms):
    """The pods named held-* hold their node for as long as they may."""
    homes = {}
    for request in history.succeeded("pods/binding", "pods/eviction"):
        if request.resource == "pods/binding":
            homes[request.name] = request.body["target"]["name"]
        elif request.name.startswith("held-") and request.is_of_this_release:
            versions = _latest_drain(history, homes[request.name], request.at)
            delays = (version.record.get("delay") for version in versions)
            began = min(
                (datetime.fromisoformat(each["since"]) for each in delays if each), default=request.at
            )
            if request.at - began < terms.max_pod_delay and not any(each.unreachable for each in versions):
                yield Violation(9, "a pod is evicted before its hold may be overridden", str(request))


def _latest_drain(history, name, moment):
    """The node's versions from when it was taken in hand for the drain that had last started by then."""
    versions = (
        version
        for life in history.lives.values()
        for version in life
        if version.request.name == name and version.request.at <= moment + TRANSIT
    )
    spells = (list(spell) for _, spell in groupby(versions, lambda each: (each.uid, bool(each.record))))
    drains = [spell for spell in spells if any("startedAt" in each.record for each in spell)]
    return drains[-1] if drains else []


def broken_bookings(history, terms):
    """Each write is conditional on the version before it, so the operator knew of that version's booking."""
    for life in history.lives.values():
        for old, new in ((old, new) for old, new in pairwise(life) if new.request.process):
            if new.record.get("isBooked") and not old.record.get("isBooked"):
                if not (new.booked_at and new.booked_at <= new.request.at):
                    yield Violation(3, "a booking begins before its time", str(new.request))
            elif old.record.get("isBooked") and new.booked_at and old.cordoned and not new.cordoned:
                yield Violation(5, "a node returns while it is booked", str(new.request))
    for version in (each for each in beginnings(history, step_under_way) if each.booked_at):
        if version.booked_at <= datetime.fromisoformat(step_under_way(version)):
            yield Violation(6, "a step starts during a booking", str(version.request))
