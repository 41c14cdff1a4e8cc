"""Asks the API server which permissions are missing."""

import asyncio
from collections.abc import Iterable

from draino_py.cluster.api import Api, resource_path
from draino_py.core.permissions import Permission


async def missing_permissions(api: Api, permissions: Iterable[Permission]) -> list[Permission]:
    asked = list(permissions)
    answers = await asyncio.gather(
        *(_allowed(api, permission) for permission in asked), return_exceptions=True
    )
    for answer in answers:
        if isinstance(answer, BaseException):
            raise answer
    return [permission for permission, allowed in zip(asked, answers, strict=True) if not allowed]


async def _allowed(api: Api, permission: Permission) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    attributes = {
        "verb": permission.verb,
        "group": permission.group,
        "resource": resource,
        "subresource": subresource,
        "namespace": permission.namespace,
        "name": permission.name,
    }
    path = resource_path("authorization.k8s.io/v1", "selfsubjectaccessreviews")
    review = await api.request("POST", path, {"spec": {"resourceAttributes": attributes}})
    return bool(review["status"]["allowed"])
