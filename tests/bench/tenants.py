"""`python -m tests.bench.tenants`: the leader's time for each thing that a tenant can write.

Each input is tried at its usual size, a full node of 110 pods, and at ten times that. No cluster is needed.
"""

import time
from datetime import UTC, datetime

from draino_py.core.drain.asks import look_at
from draino_py.core.drain.decisions import Drain
from draino_py.core.drain.delays import hold_of
from draino_py.core.objects.pod import Budget, Controller
from draino_py.core.policy.settings import PodPolicy
from draino_py.core.values.selectors import Requirement, Selector
from tests.core.builders import pod

USUAL = 110
ZONES = ("UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata", "Australia/Lord_Howe")


def windows_that_never_overlap(pods, zones=("UTC",)):
    """For each pod, eight windows of one minute."""
    for at in range(pods):
        minutes = [(at + 180 * each) % 1439 for each in range(8)]
        clock = "{:02}:{:02}".format
        zone = zones[at % len(zones)]
        yield ";".join(
            f"{clock(*divmod(each, 60))}-{clock(*divmod(each + 1, 60))} {zone}" for each in minutes
        )


def annotated(key, values):
    return [pod(f"pod-{at}", annotations={key: each}) for at, each in enumerate(values)], []


def windows_that_all_overlap(size):
    texts = windows_that_never_overlap(size, ZONES)
    return annotated("draino/drain-window", (f"{each.partition(';')[2]};Sat 03:00-04:00" for each in texts))


def budgets(size, terms=1, operator="In"):
    """In the pods' namespace. Only the last of its terms tells a budget's pods from the others."""
    pods = [pod(f"pod-{at}", labels={"app": str(at)}) for at in range(size)]
    padding = tuple(Requirement(f"absent-{at}", "DoesNotExist") for at in range(terms - 1))
    last = (
        Requirement("app", "In", (str(at),)) if operator == "In" else Requirement(str(at), operator)
        for at in range(size)
    )
    selectors = (Selector((*padding, each)) for each in last)
    return pods, [Budget(pods[0].namespace, f"b-{at}", selector=each) for at, each in enumerate(selectors)]


def owned(kind, size):
    return [
        pod(f"pod-{at}", controller=Controller("apps", kind, "ns", f"w{at}", f"{at:08}"))
        for at in range(size)
    ], []


INPUTS = {
    "Windows that never overlap": lambda n: annotated("draino/drain-window", windows_that_never_overlap(n)),
    "Windows in five zones that overlap once": windows_that_all_overlap,
    "Monthly windows that never overlap": lambda n: annotated(
        "draino/drain-window",
        (
            ";".join(f"Tue#{1 + at % 4} {each}" for at, each in enumerate(text.split(";")))
            for text in windows_that_never_overlap(n)
        ),
    ),
    "Windows in unknown zones": lambda n: annotated(
        "draino/drain-window", (f"01:00-02:00 Europe/X{n}{at}" for at in range(n))
    ),
    "Notices": lambda n: annotated("draino/notice", (f"{at + 1}m" + "1s" * 200 for at in range(n))),
    "Karpenter's durations": lambda n: annotated("karpenter.sh/do-not-disrupt", ["1s" * 512] * n),
    "Holds of 1 KiB": lambda n: annotated("draino/hold", ["\x1b" * 1024] * n),
    "100 labels a pod": lambda n: (
        [pod(f"p{at}", labels={f"l{k}": "v" for k in range(100)}) for at in range(n)],
        [],
    ),
    "A budget for each pod": budgets,
    "The same, with 20 terms each": lambda n: budgets(n, 20),
    "As many budgets that name no label's value": lambda n: budgets(n, 20, "Exists"),
    "100 budgets with 20 values for each pod": lambda n: (
        budgets(n)[0],
        [
            Budget(
                pod().namespace,
                f"b-{at}",
                selector=Selector((Requirement("app", "In", tuple(map(str, range(-20 * n, 0)))),)),
            )
            for at in range(100)
        ],
    ),
    "A workload for each pod": lambda n: owned("ReplicaSet", n),
    "A DaemonSet for each pod": lambda n: owned("DaemonSet", n),
}


def milliseconds(pods, budgets):
    """For a look, the wait that follows from it, and a drain's decision: the first time, and again."""
    rules = PodPolicy()
    drain = Drain(rules)
    for _ in range(2):
        began, now = time.process_time(), datetime.now(UTC)
        hold_of(look_at(pods, rules).asks, rules, None, now, now)
        drain.decide(pods, budgets, now)
        drain.progress()
        yield f"{(time.process_time() - began) * 1000:.0f}"


if __name__ == "__main__":
    print(f"| A tenant writes | {USUAL} pods: first, again (ms) | {10 * USUAL:,} pods |\n|---|---|---|")
    for title, make in INPUTS.items():
        cells = (", ".join(milliseconds(*make(size))) for size in (USUAL, 10 * USUAL))
        print(f"| {title} | {' | '.join(cells)} |", flush=True)
