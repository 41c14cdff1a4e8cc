"""The figures as a Markdown table and as a chart."""

import re
from dataclasses import replace
from html import escape
from statistics import median

TIMES = "\N{MULTIPLICATION SIGN}"
START, END = "<!-- figures -->", "<!-- /figures -->"
# These read on white and on black.
INK, MET, MISSED = "#768390", "#2da44e", "#e5534b"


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
    largest, growth = split(figures)
    for each in largest + growth:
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


def chart(figures):
    rows = [each for each in split(figures)[0] if each.target]
    left, unit, step, top = 420, 150, 24, 34
    height = top + step * len(rows) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 920 {height}" role="img" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">',
        "<title>Each figure as a share of its target; shorter is better</title>",
        f'<text x="{left + unit}" y="18" text-anchor="middle">target (shorter is better)</text>',
    ]
    for number, each in enumerate(rows):
        y, width = top + step * number, unit * min(each.value / each.target, 2)
        title = f"{each.title}, against {each.baseline}" if each.theirs else each.title
        words = f"{_amount(each, each.value)}, {'met' if each.met else 'missed'}"
        colour = MET if each.met else MISSED
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{escape(title)}</text>',
            f'<rect x="{left}" y="{y}" width="{width:.1f}" height="16" fill="{colour}"/>',
            f'<text x="{left + max(width, unit) + 8:.1f}" y="{y + 13}">{words}</text>',
        ]
    parts.append(f'<path d="M{left + unit} 24V{height - 8}" stroke="{INK}" stroke-dasharray="4 3"/>')
    return "\n".join([*parts, "</svg>", ""])


def publish(figures, docs):
    page = docs / "performance.md"
    text, count = re.subn(
        f"{START}.*?{END}", lambda _: f"{START}\n{table(figures)}\n{END}", page.read_text(), flags=re.DOTALL
    )
    if not count:
        raise SystemExit(f"{page} needs the lines {START} and {END}")
    page.write_text(text)
    (docs / "performance.svg").write_text(chart(figures))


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
