"""Tables like kubectl's, or JSON. Colour only on a terminal, and nothing from the cluster can add any."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from draino_py.core.text import plain
from draino_py.core.values.times import format_time

RED, GREEN, YELLOW, CYAN = 31, 32, 33, 36
COLOURS = {
    **dict.fromkeys(["failed", "quarantined", "problem", "blocked"], RED),
    **dict.fromkeys(["drained", "ok"], GREEN),
    **dict.fromkeys(["held", "suspect", "skipped", "uncordoned", "not checked"], YELLOW),
    **dict.fromkeys(["draining", "scheduled", "recovering", "repairing", "verifying"], CYAN),
}
BAR_WIDTH = 30


class Output:
    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self.is_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and not as_json
        self._colourful = self.is_terminal and not os.environ.get("NO_COLOR")
        self._progress = ""

    def show(self, data: Mapping[str, object], lines: Iterable[str]) -> None:
        """`lines` come from `fields` and `table`, which make their cells safe."""
        print(
            json.dumps(data, indent=2, default=format_time) if self.as_json else "\n".join(lines),
            flush=True,
        )

    def done(self, message: str, **data: object) -> None:
        self.end_progress()
        self.show({"message": message, **data}, [plain(message)])

    def clear(self) -> None:
        if self.is_terminal:
            print("\x1b[H\x1b[2J", end="")

    def progress(self, words: str, share: float) -> None:
        """Redrawn in place on a terminal; elsewhere a line for each change, on standard error."""
        filled = round(share * BAR_WIDTH)
        line = f"[{'#' * filled}{'-' * (BAR_WIDTH - filled)}] {plain(words)}"
        if line != self._progress and self.is_terminal:
            print(f"\r\x1b[K{line[: (os.get_terminal_size().columns or 80) - 1]}", end="", flush=True)
        elif line != self._progress:
            print(line, file=sys.stderr, flush=True)
        self._progress = line

    def end_progress(self) -> None:
        if self._progress and self.is_terminal:
            print()
        self._progress = ""

    def fields(self, pairs: Iterable[tuple[str, str]]) -> list[str]:
        return self._aligned([(f"{name}:", value) for name, value in pairs])

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
        return self._aligned(
            [header, *([str(cell) if cell not in (None, "") else "-" for cell in row] for row in rows)]
        )

    def _aligned(self, rows: Sequence[Sequence[str]]) -> list[str]:
        cells = [[plain(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return [
            "   ".join(
                self._paint(cell) + " " * (width - len(cell)) for cell, width in zip(row, widths, strict=True)
            ).rstrip()
            for row in cells
        ]

    def _paint(self, cell: str) -> str:
        return f"\x1b[{COLOURS[cell]}m{cell}\x1b[0m" if self._colourful and cell in COLOURS else cell


def due(moment: datetime | None, now: datetime) -> str:
    """For an estimate, which the leader renews only when something happens."""
    return "overdue" if moment and moment < now else relative(moment, now)


def relative(moment: datetime | None, now: datetime) -> str:
    """Such as `in 9m` or `3h ago`, as coarse as kubectl's ages."""
    if moment is None:
        return ""
    seconds = round(abs((moment - now).total_seconds()))
    size, unit = next(
        ((size, unit) for size, unit in ((86400, "d"), (3600, "h"), (60, "m")) if seconds >= 2 * size),
        (1, "s"),
    )
    span = f"{round(seconds / size)}{unit}"
    return "now" if not seconds else f"in {span}" if moment > now else f"{span} ago"
