"""A setting is declared once, as a field. Its flag, variable, CRD field and docs come from that."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any

from draino_py.core.values.durations import parse_duration


@dataclass(frozen=True, slots=True)
class Flag:
    """A switch, unless it has a `placeholder` for a value.

    Its value is what `parse` gives: a tuple of those if it is repeatable, None if it is absent and has no
    default. A switch's value is a bool.
    """

    name: str
    help: str
    placeholder: str = ""
    parse: Callable[[str], object] = str
    default: str | None = None
    repeatable: bool = False
    short: str = ""
    field: str = ""  # The field that it fills, if that is not its name with underscores.

    @property
    def is_switch(self) -> bool:
        return not self.placeholder

    @property
    def key(self) -> str:
        return self.field or self.name.replace("-", "_")

    @property
    def spec_name(self) -> str:
        """As a field of a resource."""
        first, *rest = self.key.split("_")
        return first + "".join(map(str.title, rest))

    @property
    def form(self) -> str:
        return f"--{self.name}" if self.is_switch else f"--{self.name}={self.placeholder}"

    @property
    def description(self) -> str:
        return f"{self.help} Repeatable." if self.repeatable else self.help


def option(
    placeholder: str, parse: Callable[[str], object], help: str, default: str | None = None, name: str = ""
) -> Any:
    """The flag is named after the field, unless it is given a name."""
    value = None if default is None else parse(default)
    return field(default=value, metadata={Flag: Flag(name, help, placeholder, parse, default)})


def duration(default: str | None, help: str, name: str = "") -> Any:
    return option("DURATION", parse_duration, help, default, name)


def switch(help: str, short: str = "", name: str = "", *, default: bool = False) -> Any:
    return field(default=default, metadata={Flag: Flag(name, help, short=short)})


def repeated(name: str, placeholder: str, parse: Callable[[str], object], help: str) -> Any:
    return field(default=(), metadata={Flag: Flag(name, help, placeholder, parse, repeatable=True)})


@cache
def flags_of(*classes: type) -> tuple[Flag, ...]:
    declared = [(each.name, each.metadata[Flag]) for cls in classes for each in fields(cls) if each.metadata]
    return tuple(replace(flag, name=flag.name or key.replace("_", "-"), field=key) for key, flag in declared)
