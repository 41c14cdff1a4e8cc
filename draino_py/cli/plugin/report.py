"""`kubectl draino report ROLL`: what became of each node, with those that were not patched first."""

import csv
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from draino_py.cli.plugin.asking import view_of
from draino_py.cli.plugin.output import due, ended_with
from draino_py.cli.plugin.session import Failure, Session
from draino_py.core.rolls import report as rows_of
from draino_py.core.rolls.report import Row
from draino_py.core.rolls.resources import NO_RUNS
from draino_py.core.rolls.succession import begin_earlier_revisions
from draino_py.core.text import plain, quoted, some
from draino_py.core.values.durations import format_duration
from draino_py.core.values.times import format_time
from draino_py.operator.runtime.wakeup import now

# Where a spreadsheet would begin a formula. Some trim a cell, and many split it at a semicolon.
_FORMULA = re.compile(r'(?:^|;)(?=[\s"]*[-=+@\uff0b\uff0d\uff1d\uff20])')
COLUMNS = (
    *("node", "result", "stage", "startedAt", "endedAt"),
    *(
        "kernelBefore",
        "kernelAfter",
        "kubeletBefore",
        "kubeletAfter",
        "waited",
        "note",
        "canary",
        "run",
        "log",
        "output",
    ),
)


async def report(session: Session) -> None:
    [name], output = session.parsed.operands, session.output
    resource, runs = (await session.rolls()).get(name), await session.runs()
    if runs is None:
        raise Failure(NO_RUNS)
    owners = [each.spec.instance for each in runs.values() if each.spec and each.spec.roll == name]
    owner = (resource and resource.status.instance) or next(reversed(owners), "draino")
    view = await view_of(session, owner, roll=name)
    if not (resource or view.cache.history.get(name)):  # 0.2.0 left only what the nodes remember.
        begin_earlier_revisions(name, None, view.cache)
    revision, rows = rows_of.report(name, session.parsed.values["revision"], view.cache, view.plan)
    if session.parsed.values["output"] == "csv":
        flat = (row | {"log": _log(row)} for row in rows)
        csv.writer(sys.stdout).writerows([COLUMNS, *([_cell(row[key]) for key in COLUMNS] for row in flat)])
        return
    counts = Counter(row["result"] for row in rows)
    which = f", revision {quoted(revision)}" if revision else ""
    summary = f"Roll {name}{which}: " + ", ".join(
        f"{n} {each.replace('current', 'under way')}" for each, n in counts.items()
    )
    summary += "." if resource else ". The roll is deleted."
    ends = resource.status.expected_end if resource and resource.status.revision == revision else None
    summary += f" It should end at {format_time(ends)} ({due(ends, now())})." if ends else ""
    cells = (
        (
            row["node"],
            "under way" if row["result"] == "current" else row["result"],
            row["stage"],
            _change(row, "kernel"),
            _change(row, "kubelet"),
            _waits(row["waited"]),
            "; ".join(filter(None, [row["note"], _log(row, apart_from=row["note"])])),
        )
        for row in rows
    )
    header = ("NODE", "RESULT", "STAGE", "KERNEL", "KUBELET", "WAITED", "NOTE")
    lines = [] if output.as_json else [*output.table(header, cells), *_outputs(rows), ""]
    lines += output.sentence(summary)
    output.show(
        {"roll": name, "revision": revision, "counts": counts, "expectedEnd": ends, "nodes": rows}, lines
    )


def _outputs(rows: list[Row]) -> Iterator[str]:
    nodes = defaultdict[str, list[str]](list)
    for row in (each for each in rows if each["output"]):
        nodes[row["output"]].append(row["node"])
    for text, names in nodes.items():
        yield from ended_with(f"The Job that failed on {some(names)}", text)


def _log(row: Row, apart_from: str | None = None) -> str:
    """Such as `retried by alice at 2027-01-05T10:00:00Z`."""
    return "; ".join(
        f"{each['what']}{f' by {by}' if (by := each['by']) else ''} at {format_time(each['at'])}"
        + (f": {each['note']}" if each["note"] and each["note"] not in (apart_from or "") else "")
        for each in row["log"]
    )


def _change(row: Row, what: str) -> str:
    return " -> ".join(dict.fromkeys(filter(None, (row[f"{what}Before"], row[f"{what}After"]))))


def _waits(waited: dict[str, float]) -> str:
    longest = sorted(waited.items(), key=lambda each: -each[1])[:2]
    return ", ".join(
        f"{why} {format_duration(timedelta(seconds=round(n)))}" for why, n in longest if 1 <= n < 1e10
    )


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        value = " ".join(f"{why}={seconds:g}" for why, seconds in value.items())
    text = format_time(value) if isinstance(value, datetime) else plain(str(value or ""))
    return _FORMULA.sub(r"\g<0>'", text)
