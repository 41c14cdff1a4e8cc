"""Reads the files that `kubectl apply -f` would take: policies, rolls, CronJobs and the operator itself."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import yaml

from draino_py.cli.draino_flags import parse_settings
from draino_py.cluster import schema
from draino_py.cluster.client.responses import Json
from draino_py.cluster.installations import Installation, installation_of
from draino_py.core.errors import UsageError
from draino_py.core.objects.node_roll import NodeRoll
from draino_py.core.policy.drain_policy import API_VERSION, DrainPolicy, read_policy
from draino_py.core.policy.node_roll import read_roll
from draino_py.core.policy.settings import Policy
from draino_py.core.text import plain, quoted
from draino_py.core.values.labels import is_dns_subdomain


class _Loader(yaml.SafeLoader):
    """As with kubectl, a date without quotes is text."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


@dataclass(frozen=True, slots=True)
class CronJob:
    namespace: str
    name: str
    spec: Json


Resource = DrainPolicy | NodeRoll | CronJob | Installation


def read_files(name: str, base: Policy) -> list[Resource]:
    """Takes a file, a folder, or `-`. Other objects are skipped. An operator in it takes `base`'s place."""
    try:
        paths = [Path(name)]
        if paths[0].is_dir():
            paths = sorted(each for each in paths[0].iterdir() if each.suffix in (".yaml", ".yml", ".json"))
        texts = [sys.stdin.buffer.read()] if name == "-" else [path.read_bytes() for path in paths]
        found = [
            each
            for text in texts
            for document in yaml.load_all(text, _Loader)
            for each in _resources(document)
        ]
        if all(isinstance(each, CronJob) for each in found):
            raise UsageError(
                "it has no object with `kind: DrainPolicy` or `kind: NodeRoll`; see docs/example/fleet/"
            )
        for operator in (each for each in found if isinstance(each, Installation)):
            base = parse_settings(operator.arguments, dict(operator.environment)).config.policy
        for each in found:
            if isinstance(each, NodeRoll) and (problem := read_roll(each.name, each.spec).problem):
                raise UsageError(f"roll {each.name}: {problem}")
            if isinstance(each, DrainPolicy) and (problem := read_policy(each, base).problem):
                raise UsageError(f"policy {each.name}: {problem}")
    except OSError as error:
        raise UsageError(f"-f {plain(name)}: {error.strerror}; check the path") from None
    except (yaml.YAMLError, RecursionError) as error:
        cause = plain(" ".join(str(error).split()), 400)
        raise UsageError(f"-f {plain(name)}: it is not YAML in UTF-8 ({cause}); correct it") from None
    except (UsageError, ValueError) as error:
        raise UsageError(f"-f {plain(name)}: {error}") from None
    return found


def _resources(document: object) -> Iterator[Resource]:
    match document:
        case {"kind": "List" | "DrainPolicyList" | "NodeRollList", "items": list(items)}:
            for item in items:
                yield from _resources(item)
        case {
            "kind": "DrainPolicy" | "NodeRoll" as kind,
            "apiVersion": str(version),
            "metadata": {"name": str(name)},
            "spec": spec,
        }:
            if version != API_VERSION or not is_dns_subdomain(name):
                what = "roll" if kind == "NodeRoll" else "policy"
                raise UsageError(
                    f"{what} {quoted(name)}: it needs apiVersion {API_VERSION} and a name of a-z, 0-9 and -"
                )
            yield NodeRoll(name, spec) if kind == "NodeRoll" else DrainPolicy(name, spec)
        case {"kind": "DrainPolicy" | "NodeRoll" as kind}:
            raise UsageError(f"a {kind} lacks apiVersion, metadata.name or spec; check its indentation")
        case {"kind": "CronJob", "metadata": {"name": str(name), **metadata}, "spec": dict(spec)}:
            yield CronJob(str(metadata.get("namespace") or ""), name, spec)
        case {"kind": "Deployment"}:
            try:
                found = installation_of(msgspec.convert(document, schema.Loose))
            except (msgspec.ValidationError, LookupError, TypeError, AttributeError):
                raise UsageError(
                    "a Deployment cannot be read; check it with `kubectl apply --dry-run=server`"
                ) from None
            yield from [found] if found else []
        case {"apiVersion": str(version), **rest} if version == API_VERSION:
            if not isinstance(kind := rest.get("kind"), str):
                raise UsageError(f"an object of {API_VERSION} lacks its kind; write DrainPolicy or NodeRoll")
            if kind not in ("DrainReport", "NodeRollRun"):
                raise UsageError(f"{API_VERSION} has no kind {quoted(kind)}; write DrainPolicy or NodeRoll")
