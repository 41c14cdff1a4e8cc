"""A roll's six rules, from the audit log. Only what this release began is judged."""

import json
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import pairwise

from draino_py.core.objects.run import unpack
from tests.chaos.history import TRANSIT, Violation
from tests.chaos.limit_rules import beginnings, step_under_way, turn_in

WAVE = "example.com/wave"
TYPO = "no such window"
HOUR = timedelta(hours=1)


def _edits(history, roll):
    return [each for each in history.succeeded("noderolls") if each.name == roll]


def _says_no(edit):
    spec = edit.answer.get("spec", {})
    return edit.verb == "delete" or spec.get("paused") or TYPO in spec.get("windows", ())


def _revisions(history, roll):
    """Since the upgrade: when each was first applied."""
    upgrade = min((each.at for each in history.requests if each.is_of_this_release), default=None)
    first = {}
    for edit in (each for each in _edits(history, roll) if each.verb != "delete"):
        first.setdefault(edit.answer["spec"].get("revision", ""), edit.at)
    return {revision: at for revision, at in first.items() if upgrade and at > upgrade}


def _steps(history, roll, revision):
    """In order, each version that began a step of this revision, unless the step was then withdrawn."""

    def step(version):
        is_its = (version.turn.get("roll"), version.turn.get("revision")) == (roll, revision)
        return is_its and step_under_way(version) and version.record["attempts"][-1].get("planned")

    def was_tried(version):
        began, life = step_under_way(version), history.lives[version.uid]
        attempts = (attempt for each in life for attempt in each.record.get("attempts", ()))
        return any(each["startedAt"] == began and "result" in each for each in attempts)

    return sorted(filter(was_tried, beginnings(history, step)), key=lambda each: each.request.at)


def started_without_a_yes(history, terms):
    """The operator knows of an edit once it has written a status for it, or once no watch can be silent."""
    for roll in terms.rolls:
        edits = _edits(history, roll)
        answers = [each for each in history.succeeded("noderolls/status") if each.name == roll]

        def step(version, roll=roll):
            is_planned = step_under_way(version) and version.record["attempts"][-1].get("planned")
            return version.turn.get("roll") == roll and is_planned and step_under_way(version)

        for mark in (turn_in(roll), step):
            for version in beginnings(history, mark):
                began = datetime.fromisoformat(mark(version))
                last = next((each for each in reversed(edits) if each.at < began), None)
                if not (last and _says_no(last)):
                    continue
                generation = last.answer["metadata"].get("generation")
                has_answered = any(
                    last.at < each.at < began - TRANSIT
                    and each.process == version.request.process
                    and each.answer["status"].get("observedGeneration") == generation
                    for each in answers
                )
                if has_answered or began > last.at + terms.longest_silence:
                    yield Violation(11, "a turn or a step starts without a yes", str(version.request))


def _has_soaked(history, step, soak, by):
    """Whether the node was in service and healthy for the whole soak, between its step and that time."""
    since, by = None, min(by, history.deleted.get(step.uid, by))
    for each in history.lives[step.uid]:
        if each.number <= step.number or each.request.at > by:
            continue
        if since and each.request.at - since >= soak - TRANSIT:
            return True
        is_well = each.ready and not (each.broken or each.cordoned)
        since = (since or each.request.at) if is_well else None
    return bool(since) and by - since >= soak - TRANSIT


def passed_canaries(history, terms):
    for roll, soak in terms.soaks.items():
        for revision in _revisions(history, roll):
            steps = _steps(history, roll, revision)
            for number, step in enumerate(steps):
                at, others = step.request.at, [each for each in steps[:number] if each.uid != step.uid]
                # One canary that is deleted may be replaced.
                if {each.uid for each in others} <= {uid for uid, t in history.deleted.items() if t < at}:
                    others = others[1:]
                if others and revision.endswith("bad"):
                    yield Violation(12, "a bad patch reaches a second node", str(step.request))
                elif others and not any(_has_soaked(history, each, soak, at) for each in others):
                    yield Violation(12, "a step starts before any canary has soaked", str(step.request))


def _wave(version):
    return version.request.answer["metadata"].get("labels", {}).get(WAVE)


def stages_out_of_order(history, terms):
    for roll in terms.soaks:
        revisions = _revisions(history, roll)
        for turn in beginnings(history, turn_in(roll)):
            revision = turn.turn["revision"]
            # A canary may be borrowed from a later stage.
            if _wave(turn) != "second" or revision not in revisions or turn.turn.get("canary"):
                continue
            for uid, life in history.lives.items():
                is_member = _wave(life[0]) == "first" and life[0].request.at < revisions[revision] - TRANSIT
                is_there = history.deleted.get(uid, turn.request.at) >= turn.request.at
                is_done = any(
                    (roll, revision) in each.done for each in life if each.request.at < turn.request.at
                )
                if is_member and is_there and not is_done:
                    where = f"{turn.request}, before {life[0].request.name}"
                    yield Violation(13, "a stage begins before the last has ended", where)


def _is_in_trouble(version):
    attempts = version.record.get("attempts", ())
    has_failed = any(each.get("result") in ("failed", "timed-out") for each in attempts)
    return version.broken or not version.ready or has_failed


def stopped_for_nothing(history, terms):
    for status in (each for each in history.succeeded("noderolls/status") if each.name in terms.soaks):
        shown, revisions = status.answer["status"], _revisions(history, status.name)
        has_failed = any(
            (each["type"], each["status"], each["reason"]) == ("Failed", "True", "NodeFailed")
            for each in shown.get("conditions", ())
        )
        if not (has_failed and (revision := shown.get("revision")) in revisions):
            continue

        def is_at_work(version, own=(status.name, revision)):
            turn = version.turn or version.record.get("nextTurn", {})
            return (turn.get("roll"), turn.get("revision")) == own and version.record.get("attempts")

        def is_harmed(uid, life, by=status.at):
            first = next((at for at, each in enumerate(life) if is_at_work(each)), None)
            since = [] if first is None else [each for each in life[first:] if each.request.at <= by]
            return since and (history.deleted.get(uid, by) < by or any(map(_is_in_trouble, since)))

        if not any(is_harmed(uid, life) for uid, life in history.lives.items()):
            yield Violation(14, "a roll stops, and its patch did no harm", f"{status.name} {revision}")


def loops(history, terms):
    for roll in terms.rolls.keys() - set(terms.revised_rolls):
        for life in history.lives.values():
            ends = {}
            for version in (each for each in life if each.request.is_of_this_release):
                notes = version.request.answer["metadata"].get("annotations", {})
                result = json.loads(notes.get("draino/rolls", "{}")).get("rolls", {}).get(roll, {})
                if result.get("result") == "done":
                    ends.setdefault(datetime.fromisoformat(result["endedAt"]), version)
            times = sorted(ends)
            # The first may be that of the release before, which did not count.
            for first, third in zip(times[1:], times[3:], strict=False):
                if third - first < HOUR:
                    yield Violation(15, "a node that keeps asking is rolled again", str(ends[third].request))


def rewritten_results(history, terms):
    versions = defaultdict(list)
    for each in (each for each in history.succeeded("noderollruns") if each.verb != "delete"):
        versions[each.answer["metadata"]["uid"]].append(each)
    for own in versions.values():
        own.sort(key=lambda each: int(each.answer["metadata"]["resourceVersion"]))
        for old, new in pairwise(own):
            if old.answer["spec"].get("closed") and old.answer["spec"] != new.answer["spec"]:
                yield Violation(16, "a closed run is changed", str(new))
            rows = {row.uid: row for row in unpack(new.answer["spec"]["nodes"])}
            for row in (each for each in unpack(old.answer["spec"]["nodes"]) if each.result == "done"):
                now = rows.get(row.uid)
                # A failure is added to the log, and the turn that it followed stays.
                if not (now and now.turn == row.turn and (now.result == "done" or now.log != row.log)):
                    yield Violation(16, "a result is rewritten", f"{new}: {row.name}")


CHECKS = (
    started_without_a_yes,
    passed_canaries,
    stages_out_of_order,
    stopped_for_nothing,
    loops,
    rewritten_results,
)


def figures(history, terms):
    steps = [
        (revision, each)
        for roll in terms.soaks
        for revision in _revisions(history, roll)
        for each in _steps(history, roll, revision)
    ]
    return {
        "steps of bad revisions": sum(revision.endswith("bad") for revision, _ in steps),
        "steps after a canary": sum(not each.turn.get("canary") for _, each in steps),
        "steps in the last stage": sum(_wave(each) == "second" for _, each in steps),
    }
