"""Reads DrainPolicies from the files that `kubectl apply -f` would take."""

import sys
from collections.abc import Iterator
from pathlib import Path

import yaml

from draino_py.core.errors import UsageError
from draino_py.core.policy.drain_policy import API_VERSION, DrainPolicy, read_policy
from draino_py.core.policy.settings import Policy
from draino_py.core.text import plain, quoted
from draino_py.core.values.labels import is_dns_subdomain


def read_policy_files(name: str, base: Policy) -> list[DrainPolicy]:
    """Takes a file, a folder, or `-`. Objects of other kinds are passed over."""
    try:
        paths = [Path(name)]
        if paths[0].is_dir():
            paths = sorted(each for each in paths[0].iterdir() if each.suffix in (".yaml", ".yml", ".json"))
        texts = [sys.stdin.buffer.read()] if name == "-" else [path.read_bytes() for path in paths]
        found = [
            each for text in texts for document in yaml.safe_load_all(text) for each in _policies(document)
        ]
        if not found:
            raise UsageError("it has no object with `kind: DrainPolicy`; see manifests/policies/examples/")
        for each in found:
            if problem := read_policy(each, base).problem:
                raise UsageError(f"policy {each.name}: {problem}")
    except OSError as error:
        raise UsageError(f"-f {plain(name)}: {error.strerror}; check the path") from None
    except (yaml.YAMLError, RecursionError) as error:
        cause = plain(" ".join(str(error).split()), 400)
        raise UsageError(f"-f {plain(name)}: it is not YAML in UTF-8 ({cause}); correct it") from None
    except (UsageError, ValueError) as error:
        raise UsageError(f"-f {plain(name)}: {error}") from None
    return found


def _policies(document: object) -> Iterator[DrainPolicy]:
    match document:
        case {"kind": "List" | "DrainPolicyList", "items": list(items)}:
            for item in items:
                yield from _policies(item)
        case {
            "kind": "DrainPolicy",
            "apiVersion": str(version),
            "metadata": {"name": str(name)},
            "spec": spec,
        }:
            if version != API_VERSION or not is_dns_subdomain(name):
                raise UsageError(
                    f"policy {quoted(name)}: it needs apiVersion {API_VERSION} and a name of a-z, 0-9 and -"
                )
            yield DrainPolicy(name, spec)
        case {"kind": "DrainPolicy"}:
            raise UsageError("a DrainPolicy lacks apiVersion, metadata.name or spec; check its indentation")
