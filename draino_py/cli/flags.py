"""Command lines as Go programs read them.

argparse cannot mix flags and operands, take `--switch=true` and read the environment as kingpin does.
"""

import os
import re
import sys
import textwrap
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from draino_py.core.errors import UsageError
from draino_py.core.policy.flags import Flag
from draino_py.core.text import nearest, plain, quoted

T = TypeVar("T")

_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class InfoRequested(Exception):
    """`--help` or `--version` was given. The message is what to print before exiting with 0."""


@dataclass(frozen=True, slots=True)
class Parsed:
    values: Mapping[str, Any]  # By `Flag.key`, for every flag.
    given: Mapping[Flag, Sequence[str]]  # The texts from the command line or the environment.
    operands: tuple[str, ...]

    def build(self, cls: type[T], **others: object) -> T:
        """A dataclass, with each field that is not in `others` taken from the flag of its name."""
        names = {field.name for field in fields(cls)}  # type: ignore[arg-type]
        return cls(**{key: value for key, value in self.values.items() if key in names} | others)

    def arguments(self, flags: Iterable[Flag]) -> tuple[str, ...]:
        """Arguments that give these flags the same values again, with no environment."""
        return tuple(
            f"--{'' if self.values[flag.key] else 'no-'}{flag.name}"
            if flag.is_switch
            else f"--{flag.name}={text}"
            for flag in flags
            for text in self.given.get(flag, ())
        )


@dataclass(frozen=True, slots=True)
class Command:
    """A program, or one subcommand of one."""

    name: str
    summary: str
    flags: Sequence[Flag]
    operands: str = ""  # As the usage line shows them; empty if it takes none.
    env_prefix: str = ""  # Empty if it reads no variables.
    # As pflag, which kubectl uses, and not kingpin: switches take =false, and a flag's last value wins.
    pflag: bool = False
    # These are the operator's, and are read by its rules even so.
    borrowed: Sequence[Flag] = ()

    def variable(self, flag: Flag) -> str:
        return self.env_prefix and self.env_prefix + flag.name.upper().replace("-", "_")

    def parse(self, argv: Iterable[str], environ: Mapping[str, str]) -> Parsed:
        given, operands = self._scan(argv)
        values = {}
        for flag in self.flags:
            source = f"--{flag.name}"
            if (
                flag not in given
                and self.env_prefix
                and (text := environ.get(self.variable(flag), "").strip())
            ):
                source = self.variable(flag)
                given[flag] = list(filter(str.strip, text.splitlines())) if flag.repeatable else [text]
            try:
                values[flag.key] = _value(flag, given.get(flag, []))
            except UsageError as error:
                raise UsageError(f"{source}: {error}") from None
        if operands and not self.operands:
            raise UsageError(f"unexpected argument {quoted(operands[0])}; see {self.name} --help")
        return Parsed(values, given, tuple(operands))

    def _scan(self, argv: Iterable[str]) -> tuple[dict[Flag, list[str]], list[str]]:
        given: dict[Flag, list[str]] = {}
        operands: list[str] = []
        rest = deque(argv)
        while rest:
            argument = rest.popleft()
            if argument == "--":
                return given, [*operands, *rest]
            if not argument.startswith("-"):
                operands.append(argument)
                continue
            flag, text = self._read_flag(argument, rest)
            if flag.repeatable:
                given.setdefault(flag, []).append(text)
            elif flag in given and given[flag] != [text] and self._is_strict(flag):
                raise UsageError(f"--{flag.name} is given twice, with different values; keep one")
            else:
                given[flag] = [text]
        return given, operands

    def _read_flag(self, argument: str, rest: deque[str]) -> tuple[Flag, str]:
        spelling, equals, text = argument.partition("=")
        if spelling in ("-h", "--help"):
            raise InfoRequested(self.help())
        if spelling == "--version":
            from importlib.metadata import version  # Slow to import.

            raise InfoRequested(f"{self.name} {version('draino-py')}")
        for flag in self.flags:
            if flag.is_switch and spelling == f"--no-{flag.name}":
                return flag, str(
                    not self._switch(flag, spelling, f"--{flag.name}", text if equals else None, rest)
                )
            if spelling == f"--{flag.name}" or (flag.short and spelling == f"-{flag.short}"):
                if flag.is_switch:
                    return flag, str(
                        self._switch(flag, spelling, f"--no-{flag.name}", text if equals else None, rest)
                    )
                if not equals and (not rest or rest[0].startswith("--")):
                    raise UsageError(f"{spelling} needs a value; write {flag.form}")
                return flag, text if equals else rest.popleft()
            if self.pflag and flag.short and not flag.is_switch and argument.startswith(f"-{flag.short}"):
                return flag, argument[2:]
        if not equals and rest and not rest[0].startswith("-"):
            text = rest[0]
        raise UsageError(f"unknown flag {quoted(spelling)}; {self._advice(spelling, text)}")

    def _is_strict(self, flag: Flag) -> bool:
        return not self.pflag or flag in self.borrowed

    def _switch(self, flag: Flag, spelling: str, opposite: str, text: str | None, rest: deque[str]) -> bool:
        if text is None:
            if rest and rest[0].lower() == "false":
                raise UsageError(f'{spelling} takes no value, so "false" would not undo it; write {opposite}')
            return True
        value = _BOOLEANS.get(text.lower())
        if value is None:
            raise UsageError(
                f"{spelling} is a switch and cannot be {quoted(text)}; write it alone, or {opposite}"
            )
        if not value and self._is_strict(flag):
            raise UsageError(
                f"{spelling}={text} is refused, because Go draino read it as {spelling}; "
                f"write {opposite} or {spelling}, whichever you mean"
            )
        return value

    def _advice(self, spelling: str, text: str) -> str:
        forms = {flag.name: flag.form for flag in self.flags}
        forms |= {f"no-{flag.name}": f"--no-{flag.name}" for flag in self.flags if flag.is_switch}
        forms |= {"help": "--help", "version": "--version"}
        name, space, _ = spelling.lstrip("-").partition(" ")
        if space and name in forms:
            return f"it has a space inside one argument, so write {forms[name]} as an item of its own"
        noun = self.operands.partition("|")[0].rstrip(".").lower()
        operand_names = (noun, f"{noun}s", f"node-{noun}s") if noun else ()
        close = nearest(name, [*forms, *operand_names])
        if close and close not in forms:
            listed = re.sub(r",(?=[A-Za-z])", " ", text)  # A comma before a duration stays.
            return f"{noun}s are plain arguments, so write: {self.name} {plain(listed, 80) or self.operands}"
        return f"did you mean {forms[close]}?" if close else f"see {self.name} --help"

    def help(self) -> str:
        lines = [f"usage: {self.name} [flags] {self.operands}".rstrip(), "", self.summary, "", "Flags:"]
        for flag in self.flags:
            variable = f"  (${self.variable(flag)})" if self.env_prefix else ""
            lines.append(f"  {f'-{flag.short}, ' if flag.short else ''}{flag.form}{variable}")
            text = flag.description.replace("`", "") + (f" Default: {flag.default}" if flag.default else "")
            lines += [f"        {line}" for line in textwrap.wrap(text, 72, break_on_hyphens=False)]
        lines += ["  -h, --help", "  --version", "", "Every switch has a --no- form."]
        return "\n".join(lines)

    def reference(self) -> str:
        """The flags as a Markdown table."""
        rows = [["Flag", "Variable", "Default", "Meaning"], ["---"] * 4]
        for flag in self.flags:
            default = f"`{flag.default}`" if flag.default else "off" if flag.is_switch else ""
            forms = f"`-{flag.short}`, `{flag.form}`" if flag.short else f"`{flag.form}`"
            forms = f"`-{flag.short} {flag.placeholder}`" if flag.name == flag.short else forms
            rows.append([forms, f"`{self.variable(flag)}`", default, flag.description.replace("|", r"\|")])
        return "\n".join(f"| {' | '.join(row if self.env_prefix else [row[0], *row[2:]])} |" for row in rows)


def _value(flag: Flag, texts: Sequence[str]) -> object:
    if flag.repeatable:
        return tuple(flag.parse(text) for text in texts)
    text = texts[0] if texts else flag.default
    if not flag.is_switch:
        return None if text is None else flag.parse(text)
    value = _BOOLEANS.get((text or "false").lower())
    if value is None:
        raise UsageError(f"{quoted(text or '')} is not a boolean; write true or false")
    return value


@contextmanager
def quiet_on_a_closed_pipe() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # The exit flushes again.
        sys.exit(141)


def parse_or_exit(program: str, parse: Callable[[], T]) -> T:
    try:
        return parse()
    except InfoRequested as info:
        with quiet_on_a_closed_pipe():
            print(info)
        sys.exit(0)
    except UsageError as error:
        print(f"{program}: {error}", file=sys.stderr)
        sys.exit(2)
