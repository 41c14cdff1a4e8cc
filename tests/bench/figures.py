"""A measured figure, and the file that keeps them between runs."""

import json
import os
import platform
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from tests.bench.rig import say


@dataclass
class Figure:
    key: str
    title: str
    unit: str
    ours: list[float]
    # The most that `value` may be.
    target: float | None = None
    baseline: str = ""
    theirs: list[float] = field(default_factory=list)
    nodes: int = 0
    hardware: str = ""

    @property
    def value(self):
        """The ratio of the medians, or with no baseline our median."""
        return median(self.ours) / (median(self.theirs) if self.theirs else 1)

    @property
    def met(self):
        return self.target is None or self.value <= self.target


def repeat(times, once):
    """`once` returns a tuple; this returns a list for each of its places."""
    runs = []
    for number in range(1, times + 1):
        runs.append(once())
        say(f"  {number} of {times}: {', '.join(f'{value:.4g}' for value in runs[-1])}")
    return [list(column) for column in zip(*runs, strict=True)]


def load(path):
    return [Figure(**each) for each in json.loads(path.read_text())] if path.exists() else []


def merge(path, figure):
    kept = {(each.key, each.nodes): asdict(each) for each in [*load(path), figure]}
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(list(kept.values()), indent=1))
    draft.replace(path)


def hardware(kubernetes):
    models = [
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")
    ]
    model = models[0].partition(":")[2].strip() if models else platform.machine()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    software = f"Python {platform.python_version()}, Kubernetes {kubernetes}"
    return f"{len(os.sched_getaffinity(0))} cores of {model}, {memory:.0f} GiB, {software}"
