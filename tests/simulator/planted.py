"""Faults to put into the planner, one at a time, to show that the simulator can fail."""

from dataclasses import dataclass
from importlib.machinery import SourceFileLoader


@dataclass(frozen=True)
class Fault:
    # Under draino_py/core.
    file: str
    right: str
    wrong: str
    # A pattern for what the simulator must then say.
    finding: str
    # A story that shows it. This only saves time: the search goes on from there.
    seed: int = 0


FAULTS = {
    # Two features that met where neither knew of the other.
    "unstarted-pod-is-blamed": Fault(
        "lifecycle/handlers/repair.py",
        "= fleet.work(node, attempt)",
        "= replace(fleet.work(node, attempt), has_run=True)",
        "never ran",
        3,
    ),
    "refused-job-is-blamed": Fault(
        "lifecycle/handlers/repair.py",
        "    if is_rebooted:\n",
        "    if work.is_refused:\n"
        "        failed = record.with_attempt(attempt.replace(result=Ending.FAILED))\n"
        "        return writes(case, Action.END_REPAIR, failed)\n"
        "    if is_rebooted:\n",
        "never ran",
        7,
    ),
    "step-is-withdrawn-on-the-word-of-a-watch": Fault(
        "lifecycle/handlers/repair.py", "    if work.is_lost:\n", "    if True:\n", "a step runs twice", 2078
    ),
    "turns-share-a-budget": Fault(
        "lifecycle/gates/budgets.py", "if not case.turn:", "if True:", "used up its budget", 133
    ),
    "remediator-is-not-awaited": Fault(
        "lifecycle/gates/put_back.py", "    still_at_work,\n", "", "is at work on it", 4821
    ),
    "uncordon-lifts-the-fence": Fault(
        "lifecycle/handlers/cordon.py", "still_fenced(case, fleet) or ", "", "the fence is lifted", 3106
    ),
    "renamed-step-runs-again": Fault(
        "lifecycle/ladder.py", "next(same, -1)", "-1", "a step runs twice", 6285
    ),
    "check-goes-with-its-policy": Fault(
        "lifecycle/health.py",
        "return policy.verify or owed",
        "return policy.verify",
        "without its check",
        901,
    ),
    "remediation-is-deleted-early": Fault(
        "lifecycle/ladder.py",
        "each.template_kind or each is",
        "each is",
        "at work on it|cut short|never settles",
        16,
    ),
    # The six rules of a roll.
    "pause-is-ignored": Fault("rolls/permits.py", "if roll.paused:", "if False:", "its roll is paused", 3987),
    "failure-stops-nothing": Fault(
        "rolls/permits.py", "if usage.is_stopped:", "if False:", "its roll has a (node|canary) that", 14
    ),
    "soak-is-skipped": Fault(
        "rolls/stages.py",
        "def why_soaking(",
        "def why_soaking(*_):\n    return None\ndef _unused(",
        "rule 2",
        11,
    ),
    "canary-may-go-down": Fault(
        "objects/node.py", '"it stopped being ready" if is_broken else ""', '""', "went down in its soak", 14
    ),
    "stage-is-left-unfinished": Fault(
        "rolls/stages.py", "if not _may_be_left(stage, source, usage):", "if False:", "rule 3", 13
    ),
    "any-deletion-is-a-failure": Fault(
        "rolls/results.py",
        """row.replace(result=Result.DELETED, note="it was deleted before any step", begun=False)""",
        """failed(row, "it was deleted", now)""",
        "rule 4",
        8,
    ),
    "roll-loops": Fault("rolls/admission.py", "if row.repeats < MOST_REPEATS:", "if True:", "rule 5", 4984),
    "old-revision-is-rolled-again": Fault(
        "rolls/succession.py",
        "if superseded_by(roll, cache) and not is_deleted:",
        "if False:",
        "rule 6",
        7801,
    ),
    "closing-a-run-rewrites-it": Fault(
        "rolls/succession.py", "if each.result is Result.WAITING]", "]", "a result that was done", 6
    ),
    # What else a roll owes.
    "max-unavailable-is-off-by-one": Fault(
        "rolls/limits.py", ") >= (allowed :=", ") > (allowed :=", "at its maxUnavailable", 11
    ),
    "zones-go-together": Fault(
        "rolls/limits.py",
        "if not (label := stage.stage.one_at_a_time):",
        'if not (label := ""):',
        "another zone",
        32,
    ),
    "roll-waits-for-a-deployments-pod": Fault(
        "drain/delays.py", "any(each.is_lasting for each in self.asks)", "False", "will never finish", 31
    ),
    # The gates.
    "limit-is-off-by-one": Fault(
        "lifecycle/gates/take_out.py",
        "limit.used < limit.allowed",
        "limit.used <= limit.allowed",
        "passes a limit",
        3,
    ),
    "quorum-is-ignored": Fault("lifecycle/gates/take_down.py", "    quorum.needs_it,\n", "", "quorum", 1),
    "step-ignores-the-window": Fault(
        "lifecycle/gates/take_down.py", "    stops.outside_the_windows,\n", "", "outside the window", 5
    ),
    "step-ignores-pods": Fault("lifecycle/gates/take_down.py", "    not_empty,\n", "", "a pod", 0),
    "breaker-never-opens": Fault(
        "lifecycle/gates/take_down.py", "    too_many_repaired,\n", "", "the breaker", 7
    ),
    "hold-does-not-keep-out": Fault(
        "lifecycle/gates/put_back.py", "    stops.held_by_hand,\n", "", "against a stop", 3264
    ),
    # The table, and the marks.
    "move-is-not-in-the-table": Fault(
        "lifecycle/stages.py", "Action.HALT,", "Action.SKIP,", "outside the table", 3
    ),
    "mark-is-left-behind": Fault(
        "lifecycle/writes.py",
        "and stamp not in new and",
        "and new and stamp not in new and",
        "a mark is left over",
        0,
    ),
}


def plant(fault):
    """Changes the file as it is imported."""
    get_code = SourceFileLoader.get_code

    def get_planted_code(loader, name):
        if not loader.path.endswith(f"core/{fault.file}"):
            return get_code(loader, name)
        source = loader.get_source(name)
        if source.count(fault.right) != 1:
            raise SystemExit(f"{fault.file} no longer has, just once: {fault.right}")
        return compile(source.replace(fault.right, fault.wrong), loader.path, "exec")

    SourceFileLoader.get_code = get_planted_code
