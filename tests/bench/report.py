"""The figures as a Markdown table."""

import re
from dataclasses import replace
from statistics import median

TIMES = "\N{MULTIPLICATION SIGN}"
START, END = "<!-- figures -->", "<!-- /figures -->"
# What docs/reference/performance.md keeps: the rows that help someone to size it or to choose it.
PUBLISHED = (
    "fleet-memory",
    "fleet-reserve-memory",
    "fleet-stall",
    "fleet-size",
    "fleet-writes",
    "run-size",
    "run-writes",
    "heavy-drains",
    "heavy-nodes",
    "heavy-pods",
    "idle-requests",
    "idle-renewal",
    "waiting-plan",
    "latency-median",
    "storm",
    "storm-lease",
    "drain-floor",
    "recovery",
    "roll-floor",
    *(
        f"estate-{nodes}-{each}"
        for nodes in (30, 300)
        for each in ("floor", "script", "cordoned", "evictions", "outage", "their-outage", "error")
    ),
    "estate-prepared",
    "capacity-time",
    "capacity-later",
    "capacity-memory",
    "capacity-stall",
    "help",
    "small-status",
    "status",
    "report",
    "all-history",
    "startup",
    "idle-cpu",
    "rescheduler-time",
    "rescheduler-later",
    "rescheduler-memory",
)


def split(figures):
    """Each figure at its largest fleet, and how those with two fleets grow."""
    by_key = {}
    for figure in figures:
        by_key.setdefault(figure.key, []).append(figure)
    largest, growth = [], []
    for group in by_key.values():
        small, large = (pick(group, key=lambda each: each.nodes) for pick in (min, max))
        largest.append(large)
        if small is not large and large.unit and large.grows:
            baseline, linear = f"at {small.nodes:,} nodes", large.nodes / small.nodes
            title = f"Growth. {large.title}"
            growth.append(replace(large, title=title, baseline=baseline, theirs=small.ours, target=linear))
    return largest, growth


def table(figures, with_targets=True):
    rows = [
        ("Measure", "Nodes", "Ours", "Baseline", "Ratio", "Target", "Result"),
        ("---", "--:", "--:", "---", "--:", "---", "---"),
    ]
    for each in figures:
        cells = (
            each.title,
            f"{each.nodes:,}",
            _spread(each.ours, each.unit),
            f"{each.baseline}: {_spread(each.theirs, each.unit)}" if each.theirs else "",
            _amount(each, each.value) if each.theirs else "",
            "" if each.target is None else _target(each),
            "" if each.target is None else "met" if each.met else "**missed**",
        )
        rows.append(cells)
    lines = [f"| {' | '.join(cells if with_targets else cells[:-2])} |" for cells in rows]
    repeated = any(len(each.ours) > 1 for each in figures)
    notes = (
        "Medians, with the least and the most in brackets." if repeated else "Single runs.",
        "A limit with no baseline is judged by the worst run."
        if with_targets
        else "The targets are for the full size only.",
        f"Hardware: {'; '.join(sorted({each.hardware for each in figures}))}.",
    )
    return "\n".join([*lines, "", *notes])


def publish(figures, docs):
    """With every other missed target. Of the growth, what is worse than linear, or else what grew most."""
    largest, growth = split(figures)
    by_key = {each.key: each for each in largest}
    figures = [
        *(by_key[key] for key in PUBLISHED),
        *(each for each in largest if each.key not in PUBLISHED and not each.met),
        *([each for each in growth if not each.met] or sorted(growth, key=lambda each: each.value)[-1:]),
    ]
    page = docs / "performance.md"
    text, count = re.subn(
        f"{START}.*?{END}", lambda _: f"{START}\n{table(figures)}\n{END}", page.read_text(), flags=re.DOTALL
    )
    if not count:
        raise SystemExit(f"{page} needs the lines {START} and {END}")
    page.write_text(text)


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _spread(values, unit):
    middle = f"{_number(median(values))} {unit}".strip()
    return f"{middle} ({_number(min(values))} to {_number(max(values))})" if len(values) > 1 else middle


def _is_a_speed_up(figure):
    return bool(figure.theirs) and figure.target is not None and figure.target < 1


def _amount(figure, value):
    if _is_a_speed_up(figure):
        return f"{_number(1 / value)}{TIMES} as fast"
    return f"{_number(value)}{TIMES}" if figure.theirs else f"{_number(value)} {figure.unit}".strip()


def _target(figure):
    return f"at {'least' if _is_a_speed_up(figure) else 'most'} {_amount(figure, figure.target)}"
