"""Reads kubeconfig files, and picks one context. Errors name places, never values: those may be secrets."""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import yaml
from kubernetes.config.kube_config import ConfigNode

from draino_py.cluster.client.errors import CredentialsError
from draino_py.core.text import quoted


class _Loader(yaml.CSafeLoader):
    """libyaml, which kubectl's parser is a port of. A name such as 2024-01-01 stays text."""


for _tag in ("timestamp", "int", "float"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


class _Entry(msgspec.Struct):
    name: str
    context: dict[str, Any] | None = None
    cluster: dict[str, Any] | None = None
    user: dict[str, Any] | None = None


class _Kubeconfig(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    contexts: list[_Entry] | None = None
    clusters: list[_Entry] | None = None
    users: list[_Entry] | None = None


def secret_folder() -> TemporaryDirectory[str]:
    """OpenSSL reads a key only from a file. A container with a read-only root can write /dev/shm."""
    return TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None)


def read_kubeconfigs(
    paths: Sequence[Path], context: str | None, has_server: bool
) -> tuple[ConfigNode, ConfigNode]:
    """The cluster and the user. As with kubectl, the first file to set a name or current-context wins."""
    files = {path.absolute(): _read(path) for path in paths}
    where = f"kubeconfig {', '.join(map(str, paths))}"
    name = context or next(filter(None, (file.current_context for file in files.values())), "")
    if not (name or has_server):
        raise CredentialsError(
            f"{where} has no current-context; set one with kubectl config use-context NAME"
        )

    def find(kind: str, wanted: str | None) -> ConfigNode:
        if not wanted:
            return ConfigNode(where, {})
        entries = [(path, each) for path, file in files.items() for each in getattr(file, f"{kind}s") or ()]
        for path, entry in entries:
            if entry.name == wanted:
                fields = {key: value for key, value in (getattr(entry, kind) or {}).items() if value}
                return ConfigNode(f"{kind} {quoted(wanted)} in kubeconfig {path}", fields, str(path))
        known = ", ".join(entry.name for _, entry in entries)
        advice = f"choose from {known}" if known else f"add it under {kind}s"
        raise CredentialsError(f"{where} has no {kind} {quoted(str(wanted))}; {advice}")

    chosen = find("context", name).value
    return find("cluster", chosen.get("cluster")), find("user", chosen.get("user"))


def _read(path: Path) -> _Kubeconfig:
    try:
        return msgspec.convert(next(yaml.load_all(path.read_bytes(), _Loader), None) or {}, _Kubeconfig)
    except OSError as error:
        # A file's content is easily pasted where its path belongs.
        shown = "the path given" if "\n" in str(path) or len(str(path)) > 300 else path
        raise CredentialsError(
            f"cannot read {shown} ({error.strerror}); check the kubeconfig's path"
        ) from None
    except msgspec.ValidationError as error:
        raise CredentialsError(f"{path} is not a kubeconfig: {error}") from None
    except Exception as error:  # A bad tag escapes PyYAML as any of several built-in errors.
        mark = getattr(error, "problem_mark", None)
        at = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        cause = f" ({error.problem})" if isinstance(error, yaml.scanner.ScannerError) else ""
        advice = "indent it with spaces, not tabs, and save it as UTF-8"
        raise CredentialsError(f"kubeconfig {path} is not valid YAML{at}{cause}; {advice}") from None
