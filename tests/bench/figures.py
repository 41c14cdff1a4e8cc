"""A measured figure, and the file that keeps them between runs."""

import hashlib
import json
import os
import platform
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from tests.bench.rig import say
from tests.story import ROOT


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
    # Whether to compare it between the fleets.
    grows: bool = True
    nodes: int = 0
    measure: str = ""
    hardware: str = ""
    source: str = ""

    @property
    def value(self):
        """The ratio of the medians. With no baseline it is our worst run, since a limit holds for each."""
        return median(self.ours) / median(self.theirs) if self.theirs else max(self.ours)

    @property
    def met(self):
        return self.target is None or self.value <= self.target


def repeat(times, once, legend):
    """`once` returns a tuple, whose places the legend names. This returns a list for each place."""
    runs = []
    for number in range(1, times + 1):
        runs.append(once())
        values = (f"{name} {value:.4g}" for name, value in zip(legend.split(", "), runs[-1], strict=True))
        say(f"  {number} of {times}: {', '.join(values)}")
    return [list(column) for column in zip(*runs, strict=True)]


def source_digest():
    files = sorted((ROOT / "draino_py").rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def load(path, source):
    """Only the figures that were measured on this source."""
    stored = json.loads(path.read_text()) if path.exists() else []
    return [Figure(**each) for each in stored if each.get("source") == source]


def merge(path, figure):
    kept = {(each.key, each.nodes): asdict(each) for each in [*load(path, figure.source), figure]}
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
