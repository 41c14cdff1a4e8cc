"""The installations of draino in a cluster, for `kubectl draino doctor`."""

import json
from dataclasses import dataclass
from datetime import datetime

from draino_py.cluster import schema
from draino_py.cluster.client.api import Api, resource_path
from draino_py.cluster.client.errors import NotFound
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.client.responses import Json
from draino_py.core.values.times import parse_time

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
    return await Informer(api, resource_path("apps/v1", "deployments"), schema.Loose, installation_of).fetch()


def installation_of(raw: schema.Loose) -> Installation | None:
    spec = raw.spec["template"]["spec"]
    for container in spec["containers"]:
        program, *arguments = [*container.get("command", ()), *container.get("args", ())] or [""]
        if program.rpartition("/")[2] == "draino":
            return Installation(
                namespace=raw.metadata.namespace,
                name=raw.metadata.name,
                account=spec.get("serviceAccountName") or "default",
                image=container.get("image", ""),
                replicas=raw.spec.get("replicas", 1),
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
        raw = await api.get(resource_path("v1", "endpoints", namespace, name), schema.Object)
        return parse_time(json.loads(raw.metadata.annotations[GO_LOCK_ANNOTATION])["renewTime"])
    except (NotFound, KeyError, TypeError, ValueError):
        return None
