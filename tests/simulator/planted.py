"""Faults to put into the planner, one at a time, to show that the simulator can fail."""

from dataclasses import dataclass
from importlib.machinery import SourceFileLoader


@dataclass(frozen=True)
class Fault:
    # Under draino_py/core/lifecycle.
    file: str
    right: str
    wrong: str
    # What the simulator must then say.
    finding: str
    # A story that shows it. This only saves time: the search goes on from there.
    seed: int = 0


FAULTS = {
    # Two features that met where neither knew of the other.
    "unstarted-pod-is-blamed": Fault(
        "handlers/repair.py",
        "= fleet.work(node, attempt)",
        "= replace(fleet.work(node, attempt), has_run=True)",
        "never ran",
        10,
    ),
    "refused-job-is-blamed": Fault(
        "handlers/repair.py",
        "    if is_rebooted:\n",
        "    if work.is_refused:\n"
        "        failed = record.with_attempt(attempt.replace(result=Ending.FAILED))\n"
        "        return writes(case, Action.END_REPAIR, failed)\n"
        "    if is_rebooted:\n",
        "never ran",
        26,
    ),
    "step-is-withdrawn-on-the-word-of-a-watch": Fault(
        "handlers/repair.py", "    if work.is_lost:\n", "    if True:\n", "a step runs twice", 574
    ),
    "remediator-is-not-awaited": Fault(
        "gates/put_back.py", "    still_at_work,\n", "", "is at work on it", 2989
    ),
    "uncordon-lifts-the-fence": Fault(
        "handlers/cordon.py", "still_fenced(case, fleet) or ", "", "the fence is lifted", 167
    ),
    "renamed-step-runs-again": Fault("ladder.py", "next(same, -1)", "-1", "a step runs twice", 622),
    "check-goes-with-its-policy": Fault(
        "case.py", "self.policy.verify or owed", "self.policy.verify", "without its check", 104
    ),
    "remediation-is-deleted-early": Fault(
        "ladder.py", "each.template_kind or each is", "each is", "at work on it|cut short|never settles"
    ),
    "failed-check-climbs-the-ladder": Fault(
        "rolls/progress.py",
        "return node.turn is not None or",
        "return False and",
        "though a check failed",
        114,
    ),
    # The gates.
    "limit-is-off-by-one": Fault(
        "gates/take_out.py", "limit.used < limit.allowed", "limit.used <= limit.allowed", "passes a limit"
    ),
    "quorum-is-ignored": Fault("gates/take_down.py", "    stops.quorum_needs_it,\n", "", "quorum", 10),
    "step-ignores-the-window": Fault(
        "gates/take_down.py", "    stops.outside_the_windows,\n", "", "outside the window", 27
    ),
    "step-ignores-pods": Fault("gates/take_down.py", "    not_empty,\n", "", "a pod"),
    "breaker-never-opens": Fault("gates/take_down.py", "    too_many_repaired,\n", "", "the breaker", 194),
    "hold-does-not-keep-out": Fault(
        "gates/put_back.py", "    stops.held_by_hand,\n", "", "against a stop", 343
    ),
    # The table, and the marks.
    "move-is-not-in-the-table": Fault("stages.py", "Action.HALT,", "Action.SKIP,", "outside the table", 7),
    "mark-is-left-behind": Fault(
        "writes.py", "and stamp not in new and", "and new and stamp not in new and", "a mark is left over"
    ),
}


def plant(fault):
    """Changes the file as it is imported."""
    get_code = SourceFileLoader.get_code

    def get_planted_code(loader, name):
        if not loader.path.endswith(f"core/lifecycle/{fault.file}"):
            return get_code(loader, name)
        source = loader.get_source(name)
        if source.count(fault.right) != 1:
            raise SystemExit(f"{fault.file} no longer has, just once: {fault.right}")
        return compile(source.replace(fault.right, fault.wrong), loader.path, "exec")

    SourceFileLoader.get_code = get_planted_code
