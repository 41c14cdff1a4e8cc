"""What only `kubectl draino doctor` reads."""

import json
from dataclasses import dataclass
from datetime import datetime

from draino_py.cluster.api import Api, resource_path
from draino_py.cluster.errors import NotFound
from draino_py.cluster.mirror import Mirror
from draino_py.cluster.node_view import interned
from draino_py.cluster.pods import PODS, UNFINISHED
from draino_py.cluster.responses import Json
from draino_py.core.moments import parse_moment
from draino_py.core.pod import Pod

GO_LOCK_ANNOTATION = "control-plane.alpha.kubernetes.io/leader"


@dataclass(frozen=True, slots=True)
class Installation:
    """A Deployment that runs `draino`, ours or the Go program."""

    namespace: str
    name: str
    account: str
    image: str
    replicas: int
    arguments: tuple[str, ...]
    environment: tuple[tuple[str, str], ...]
    # False if the kubelet adds settings that the Deployment does not show.
    is_literal: bool


async def installations(api: Api) -> list[Installation]:
    return await Mirror(api, resource_path("apps/v1", "deployments"), _installation).fetch()


def _installation(raw: Json) -> Installation | None:
    spec = raw["spec"]["template"]["spec"]
    for container in spec["containers"]:
        program, *arguments = [*container.get("command", ()), *container.get("args", ())] or [""]
        if program.rpartition("/")[2] == "draino":
            return Installation(
                namespace=raw["metadata"]["namespace"],
                name=raw["metadata"]["name"],
                account=spec.get("serviceAccountName") or "default",
                image=container.get("image", ""),
                replicas=raw["spec"].get("replicas", 1),
                arguments=tuple(arguments),
                environment=tuple(
                    (each["name"], each["value"]) for each in container.get("env", ()) if "value" in each
                ),
                is_literal=not (
                    container.get("envFrom")
                    or any("$(" in argument for argument in arguments)
                    or any(map(_is_hidden_setting, container.get("env", ())))
                ),
            )
    return None


def _is_hidden_setting(variable: Json) -> bool:
    return (
        "valueFrom" in variable
        and variable["name"].startswith("DRAINO_")
        and "WEBHOOK" not in variable["name"]
    )


async def go_lock_renewed(api: Api, namespace: str, name: str) -> datetime | None:
    """planetlabs/draino keeps its leader lock on an Endpoints object."""
    try:
        raw = await api.request("GET", resource_path("v1", "endpoints", namespace, name))
        return parse_moment(json.loads(raw["metadata"]["annotations"][GO_LOCK_ANNOTATION])["renewTime"])
    except (NotFound, KeyError, TypeError, ValueError):
        return None


async def every_pod(api: Api) -> list[tuple[Pod, bool]]:
    """Each by its name and labels alone, with whether it uses a ResourceClaim."""

    def view(raw: Json) -> tuple[Pod, bool]:
        metadata = raw["metadata"]
        pod = Pod(metadata["namespace"], metadata["name"], "", labels=interned(metadata.get("labels")))
        return pod, bool(raw["spec"].get("resourceClaims"))

    return await Mirror(api, PODS, view, {"fieldSelector": UNFINISHED}).fetch()
