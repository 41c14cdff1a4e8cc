"""Tables like kubectl's, or JSON. Colour only on a terminal, and nothing from the cluster can add any."""

import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import zip_longest

from draino_py.core.text import plain
from draino_py.core.values.times import format_time

RED, GREEN, YELLOW, CYAN = 31, 32, 33, 36
COLOURS = {
    **dict.fromkeys(["failed", "quarantined", "problem", "blocked"], RED),
    **dict.fromkeys(["drained", "ok"], GREEN),
    **dict.fromkeys(["held", "suspect", "skipped", "uncordoned", "not checked"], YELLOW),
    **dict.fromkeys(["draining", "scheduled", "recovering", "repairing", "patching", "verifying"], CYAN),
}
BAR_WIDTH = 30
WIDEST, NARROWEST, LEAST_FOR_THE_LAST, GAP = 120, 10, 16, "   "
# In a table's last column, a longer text is given once.
LONGEST_REPEAT = 30


class Output:
    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self.is_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and not as_json
        self._colourful = self.is_terminal and not os.environ.get("NO_COLOR")
        self._progress = ""
        self.width = min(shutil.get_terminal_size((WIDEST, 0)).columns, WIDEST)

    def show(self, data: Mapping[str, object], lines: Iterable[str]) -> None:
        """`lines` come from `fields` and `table`, which make their cells safe."""
        print(
            json.dumps(data, indent=2, default=format_time) if self.as_json else "\n".join(lines),
            flush=True,
        )

    def done(self, message: str, **data: object) -> None:
        self.end_progress()
        self.show({"message": message, **data}, self.sentence(message))

    def sentence(self, text: str) -> list[str]:
        return _wrapped(plain(text), self.width) if self.is_terminal else [plain(text)]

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
        rows = [(f"{name}:" if name else "", plain(value)) for name, value in pairs]
        first = max((len(name) for name, _ in rows), default=0)
        rest = max(self.width - first - len(GAP), NARROWEST) if self.is_terminal else None
        return [
            line for name, value in rows for line in self._lines([name, value], [first, rest or len(value)])
        ]

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
        """A last cell that does not fit goes under its row, and a long one that repeats is given once."""
        cells = [[plain(str(cell)) if cell not in (None, "") else "-" for cell in row] for row in rows]
        said_of: dict[str, str] = {}
        for row in (each for each in cells if len(each[-1]) > LONGEST_REPEAT):
            if (first := said_of.setdefault(row[-1], row[0])) != row[0]:
                row[-1] = f"same as {first}"
        widths, lines = self._widths([header, *cells]), []
        for *start, last in (header, *cells):
            fits = len(last) <= widths[-1]
            lines += self._lines([*start, last if fits else ""], widths)
            lines += () if fits else (GAP + each for each in _wrapped(last, self.width - len(GAP)))
        return lines

    def _widths(self, rows: Sequence[Sequence[str]]) -> list[int]:
        """The first column names the row, and stays whole. The widest others give way."""
        first, *middle, last = (max(map(len, column)) for column in zip(*rows, strict=True))
        room, least = self.width - first - len(GAP) * (len(middle) + 1), min(last, LEAST_FOR_THE_LAST)
        limits = range(max(middle, default=0), NARROWEST, -1)
        most = next((n for n in limits if sum(min(each, n) for each in middle) + least <= room), NARROWEST)
        middle = [min(each, most) for each in middle]
        return [first, *middle, max(room - sum(middle), len(rows[0][-1]))]

    def _lines(self, row: Sequence[str], widths: Sequence[int]) -> list[str]:
        return [
            GAP.join(
                self._paint(cell) + " " * (width - len(cell))
                for cell, width in zip(line, widths, strict=True)
            ).rstrip()
            for line in zip_longest(*map(_wrapped, row, widths), fillvalue="")
        ]

    def _paint(self, cell: str) -> str:
        return f"\x1b[{COLOURS[cell]}m{cell}\x1b[0m" if self._colourful and cell in COLOURS else cell


def _wrapped(cell: str, width: int) -> list[str]:
    """A command in backticks stays on one line, so that it can be copied."""
    if len(cell) <= width:
        return [cell]
    glued = re.sub("`kubectl [^`]{1,100}`", lambda command: command[0].replace(" ", "\0"), cell)
    lines = textwrap.wrap(glued, width, break_on_hyphens=False, break_long_words=glued == cell)
    return [line.replace("\0", " ") for line in lines]


def ended_with(what: str, last_lines: str) -> list[str]:
    return ["", plain(f"{what} ended with:"), *(f"  {plain(each)}" for each in last_lines.split("\n"))]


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
