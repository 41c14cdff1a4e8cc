"""`kubectl draino history`."""

from collections import Counter
from datetime import timedelta

from draino_py.cli.plugin.output import ended_with, relative
from draino_py.cli.plugin.planning import Row
from draino_py.cli.plugin.session import Failure, Session
from draino_py.cluster.client.errors import NotFound
from draino_py.cluster.reports import all_reports
from draino_py.core.text import plain
from draino_py.core.values.durations import format_duration
from draino_py.core.values.times import EARLIEST, parse_time
from draino_py.operator.runtime.wakeup import now


async def history(session: Session) -> None:
    output, moment, since = session.output, now(), session.parsed.values["since"]
    try:
        reports = await all_reports(session.api)
    except NotFound:
        raise Failure(
            "this cluster keeps no history; apply manifests/history/, and run draino with --history"
        ) from None
    reports = [
        each
        for each in sorted(reports, key=lambda each: (each["cordonedAt"], each["name"]))
        if each["node"] in (session.parsed.operands or [each["node"]])
        and (since is None or moment - (parse_time(each["cordonedAt"]) or EARLIEST) <= since)
    ]
    recurring = {
        "nodes": _recurring(Counter(each["node"] for each in reports if each.get("faults"))),
        "faults": _recurring(Counter(fault for each in reports for fault in each.get("faults", ()))),
    }
    cells = [
        (
            each["node"],
            relative(parse_time(each["cordonedAt"]), moment),
            each["state"],
            _took(each),
            each.get("podsEvicted"),
            ", ".join(
                f"{step['name']} {step.get('result') or 'under way'}" for step in each.get("steps", ())
            ),
            plain(each.get("cause") or ", ".join(each.get("faults", ())), 80),
        )
        for each in reports
    ]
    lines = output.table(("NODE", "CORDONED", "STATE", "OUT FOR", "EVICTED", "STEPS", "CAUSE"), cells)
    for report in reports if session.parsed.operands else ():
        for step in (each for each in report.get("steps", ()) if each.get("output")):
            lines += ended_with(
                f"At {step['startedAt']}, {step['name']} failed ({step['note']}), and", step["output"]
            )
    summary = [
        (f"Recurring {kind}", ", ".join(f"{each['name']} ({each['count']} times)" for each in found[:10]))
        for kind, found in recurring.items()
        if found
    ]
    lines += ["", *output.fields(summary)] if summary else []
    output.show(
        {"reports": reports, "recurring": recurring}, lines if reports else ["No incident is on record."]
    )


def _recurring(counts: Counter[str]) -> list[Row]:
    return [{"name": name, "count": count} for name, count in counts.most_common() if count > 1]


def _took(report: Row) -> str:
    began, ended = parse_time(report.get("cordonedAt")), parse_time(report.get("endedAt"))
    return format_duration(max(ended - began, timedelta())) if began and ended else ""
