"""A roll's `expect`: the versions that a node must report once it has been patched."""

import re
from dataclasses import dataclass

from draino_py.core.errors import UsageError
from draino_py.core.policy.fields import read_fields
from draino_py.core.policy.flags import flags_of, option
from draino_py.core.text import quoted

KUBERNETES_VERSION = "v[0-9]{1,4}[.][0-9]{1,4}[.][0-9]{1,6}"


def release_of(version: str) -> tuple[int, ...]:
    """The major, minor and patch of a Kubernetes version. Empty if it is none."""
    found = re.match(KUBERNETES_VERSION, version)
    return tuple(map(int, found[0][1:].split("."))) if found else ()


def _parse_kubelet(text: str) -> str:
    if not re.fullmatch(f"{KUBERNETES_VERSION}([-+][-+.0-9A-Za-z]+)?", text):
        raise UsageError(f"{quoted(text)} is not a kubelet's version; write one such as v1.35.2")
    return text


def _parse_version(text: str) -> str:
    if not text.strip() or text != text.strip():
        raise UsageError("write it as `kubectl get nodes -o wide` shows it")
    return text


@dataclass(frozen=True, slots=True)
class Expect:
    kubelet_version: str | None = option(
        "VERSION", _parse_kubelet, "Such as v1.35.2. A newer one counts too."
    )
    kernel_version: str | None = option("TEXT", _parse_version, "Such as 6.8.0-52.")
    os_image: str | None = option("TEXT", _parse_version, "Such as Ubuntu 24.04.2.")
    container_runtime_version: str | None = option("TEXT", _parse_version, "Such as containerd://2.1.4.")


def read_expect(raw: object, path: str, problems: list[str]) -> Expect:
    if raw == {}:
        problems.append(f"{path} is empty; give it a version, or drop it")
    return Expect(**read_fields(flags_of(Expect), raw, path, problems))


def is_met(wanted: str, reported: str, *, may_be_newer: bool) -> bool:
    """What follows the wanted text, such as `+k3s1` or `-generic`, does not count."""
    if reported.startswith(wanted) and not reported[len(wanted) :][:1].isalnum():
        return True
    if not may_be_newer:
        return False
    # Builds of one distribution, such as +k3s2 and +k3s10, are ordered by their numbers too.
    if "+" in wanted and re.sub("[0-9]+", "", wanted) == re.sub("[0-9]+", "", reported):
        return _numbers(reported) > _numbers(wanted)
    return release_of(reported) > release_of(wanted)


def _numbers(version: str) -> list[int]:
    return list(map(int, re.findall("[0-9]+", version)))
