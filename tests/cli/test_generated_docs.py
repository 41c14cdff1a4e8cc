"""Keeps the generated parts of docs/ true. `make generate` writes them again."""

import re
from pathlib import Path

import pytest

from draino_py.cli.draino_flags import DRAINO
from draino_py.cli.plugin.main import COMMANDS, COMMON
from draino_py.cli.rescheduler import RESCHEDULER, parse_settings
from draino_py.core.lifecycle import waits
from draino_py.core.lifecycle.stages import MOVES
from draino_py.core.policy import permissions
from draino_py.core.rolls import planner
from draino_py.operator.reporting.metrics import Metrics
from draino_py.operator.rescheduler.metrics import Metrics as ReschedulerMetrics
from tests.helm.chart import CHART
from tests.manifests.roles import PURPOSES, of_operator

DOCS = Path(__file__).parents[2] / "docs/reference"
# The planner imports every rule, and each rule declares its reason.
REASONS = planner and waits.REASONS


def diagram():
    moves = [f"  {each.sources[0]} --> {each.targets[0]}: {each.when}" for each in MOVES if each.is_usual]
    return "\n".join(["```mermaid", "stateDiagram-v2", *moves, "```"])


def moves():
    rows = [(", ".join(each.sources), ", ".join(each.targets), each.when) for each in MOVES]
    return table(("From", "To", "When"), rows)


def reasons():
    rows = [
        (f"`{name}`", each.meaning, f"`{each.command}`" if each.command else "It has a deadline", each.alert)
        for name, each in sorted(REASONS.items())
    ]
    return table(("Reason", "Meaning", "If it does not end", "Alert"), rows)


def commands():
    def flags(of):
        rows = [(f"`{each.form}`".replace("|", r"\|"), each.description) for each in of]
        return [table(("Flag", "Meaning"), rows)] if rows else []

    parts = ["Every command takes these flags:", *flags(COMMON)]
    for name, command in COMMANDS.items():
        parts += [f"## {name} {command.operands}".strip(), command.summary]
        parts += flags(each for each in command.flags if each not in (*COMMON, *command.borrowed))
        parts += ["It also takes [the operator's flags](flags.md)."] if name == "plan" else []
    return "\n\n".join(parts)


def metrics(registry):
    """A label's values are given where a new process has a series for each, and they are few."""
    declared = {getattr(each, "_name", ""): each for each in registry._collector_to_names}
    rows = []
    for family in (each for each in registry.collect() if each.name.startswith(("draino_", "spot_"))):
        labels = []
        for label in declared.get(family.name, family)._labelnames:
            values = list(dict.fromkeys(each.labels[label] for each in family.samples))
            is_listed = 0 < len(values) < 10 and label != "node_type"
            labels.append(f"`{label}`" + (f" ({', '.join(values)})" if is_listed else ""))
        name = family.name + ("_total" if family.type == "counter" else "")
        rows.append((f"`{name}`", family.type, ", ".join(labels), family.documentation))
    return table(("Metric", "Type", "Labels", "Meaning"), sorted(rows))


def roles():
    def allows(granted):
        verbs = {}
        for each in dict.fromkeys(granted):
            verbs.setdefault(str(each).partition(" ")[2], []).append(each.verb)
        return "; ".join(f"{', '.join(each)} `{resource}`" for resource, each in verbs.items())

    viewer = permissions.viewer_permissions("kube-system", "draino")
    on_call = [
        each for each in permissions.on_call_permissions("kube-system", "draino") if each not in viewer
    ]
    base = of_operator("kube-system", "draino")
    optional = permissions.OPTIONAL_ROLES | {"repair": permissions.repair_permissions("draino-repair")}
    rows = [
        ("`rbac.yaml`", "The operator always has this.", allows(base)),
        *((f"`{name}/`", PURPOSES[name].replace("\n", " "), allows(each)) for name, each in optional.items()),
        ("`people/viewer.yaml`", "For a viewer.", allows(viewer)),
        ("`people/on-call.yaml`", "For on call, beside what a viewer may do.", allows(on_call)),
    ]
    return table(("In `manifests/`", "Purpose", "Allows"), rows)


def values():
    return f"```yaml\n{(CHART / 'values.yaml').read_text()}```"


def table(head, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


PARTS = [
    ("flags.md", "flags", DRAINO.reference),
    ("rescheduler.md", "flags", RESCHEDULER.reference),
    ("rescheduler.md", "metrics", lambda: metrics(ReschedulerMetrics(parse_settings([]).rules).registry)),
    ("metrics.md", "metrics", lambda: metrics(Metrics(bool, bool, dry_run=False).registry)),
    ("kubectl-draino.md", "commands", commands),
    ("security.md", "permissions", roles),
    ("chart.md", "values", values),
    ("states.md", "diagram", diagram),
    ("states.md", "moves", moves),
    ("states.md", "reasons", reasons),
]


def with_current_part(page, part, write):
    before, _, after = re.split(f"<!-- /?{part} -->", (DOCS / page).read_text(encoding="utf-8"))
    return f"{before}<!-- {part} -->\n{write()}\n<!-- /{part} -->{after}"


@pytest.mark.parametrize(("page", "part", "write"), PARTS)
def test_the_reference_matches_the_declarations(page, part, write):
    assert (DOCS / page).read_text(encoding="utf-8") == with_current_part(page, part, write), "make generate"


if __name__ == "__main__":
    for page, part, write in PARTS:
        (DOCS / page).write_text(with_current_part(page, part, write), encoding="utf-8")
