"""Reads kubeconfig files as kubectl does. Errors name places, never values: those may be secrets."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from draino_py.core.text import plain, quoted


class CredentialsError(Exception):
    """There is no usable way to the cluster. The message is one line: the cause, then the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(plain(message, 600))


@dataclass(frozen=True, slots=True)
class Section:
    """One mapping in a kubeconfig, whose fields are checked as they are read."""

    place: str
    folder: Path = Path()  # What its relative paths start from.
    fields: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def error(self, problem: str) -> CredentialsError:
        return CredentialsError(f"{self.place}: {problem}")

    def _get(self, key: str, kinds: tuple[type, ...], wanted: str) -> Any:
        value = self.fields.get(key)
        if value is not None and not isinstance(value, kinds):
            raise self.error(f"{key} must be {wanted}")
        return value

    def text(self, key: str) -> str:
        value = self._get(key, (str, int, float), "a string")
        return "" if value is None else str(value)

    def switch(self, key: str) -> bool:
        return bool(self._get(key, (bool,), "true or false, without quotes"))

    def texts(self, key: str) -> list[str]:
        items = self._get(key, (list,), "a list") or []
        return [Section(self.place, fields={f"each of {key}": item}).text(f"each of {key}") for item in items]

    def section(self, key: str) -> "Section":
        return Section(self.place, self.folder, self._get(key, (dict,), "a mapping") or {})

    def sections(self, key: str) -> list["Section"]:
        items = self._get(key, (list,), "a list") or []
        if not all(isinstance(item, dict) for item in items):
            raise self.error(f"each of {key} must be a mapping with a name")
        return [Section(self.place, self.folder, item) for item in items]

    def path(self, key: str) -> Path | None:
        return self.folder / self.text(key) if self.text(key) else None

    def pem(self, key: str) -> bytes:
        """The content of `<key>-data`, or else of the file that `<key>` names."""
        if inline := self.text(f"{key}-data"):
            try:
                return base64.b64decode("".join(inline.split()), validate=True)
            except ValueError:
                raise self.error(f"{key}-data is not base64; encode the whole PEM file") from None
        if not (path := self.path(key)):
            return b""
        if content := read_file(path, f"the {key} of {self.place}"):
            return content
        raise self.error(f"its {key} file {path} is empty")


def read_file(path: Path, role: str) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "not a path"
        # A file's content is easily pasted where its path belongs.
        shown = "the path given" if "\n" in str(path) or len(str(path)) > 300 else path
        raise CredentialsError(f"cannot read {shown} ({cause}), which is {role}; check the path") from None


def read_kubeconfigs(paths: Sequence[Path], context: str | None, has_server: bool) -> tuple[Section, Section]:
    """The cluster and the user of a context. The first file to set a name or current-context wins."""
    files = [_read(path) for path in paths]
    where = f"kubeconfig {', '.join(map(str, paths))}"
    name = context or next(filter(None, (file.text("current-context") for file in files)), "")
    if not name and has_server:
        return Section(where), Section(where)
    if not name:
        raise CredentialsError(
            f"{where} has no current-context; set one with kubectl config use-context NAME"
        )

    def find(kind: str, wanted: str) -> Section:
        entries = [entry for file in files for entry in file.sections(f"{kind}s")]
        for entry in entries:
            if entry.text("name") == wanted:
                return Section(
                    f"{kind} {quoted(wanted)} in {entry.place}", entry.folder, entry.section(kind).fields
                )
        known = ", ".join(entry.text("name") for entry in entries)
        advice = f"choose from {known}" if known else f"add it under {kind}s"
        raise CredentialsError(f"{where} has no {kind} {quoted(wanted)}; {advice}")

    chosen = find("context", name)
    cluster, user = chosen.text("cluster"), chosen.text("user")
    return (
        find("cluster", cluster) if cluster or not has_server else Section(where),
        find("user", user) if user else Section(where),
    )


def _read(path: Path) -> Section:
    place = f"kubeconfig {path}"
    content = read_file(path, "the kubeconfig")
    if content.lstrip().startswith(b"{"):  # JSON may be indented with tabs; YAML may not.
        content = content.replace(b"\t", b" ")
    try:
        document = next(yaml.safe_load_all(content), None)
    except Exception as error:  # A bad tag or date escapes PyYAML as any of several built-in errors.
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        at = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise CredentialsError(f"{place} is not valid YAML{at}; check its indentation and encoding") from None
    if not isinstance(document, dict | None):
        raise CredentialsError(f"{place} is not a kubeconfig; it should have clusters, users and contexts")
    return Section(place, path.absolute().parent, document or {})
