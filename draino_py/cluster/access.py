"""Asks the API server who we are, and which permissions are missing."""

import getpass
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from draino_py.cluster.client.api import Api, resource_path, together
from draino_py.cluster.client.errors import ApiError
from draino_py.core.policy.permissions import Permission


@dataclass(frozen=True, slots=True)
class Subject:
    user: str
    groups: tuple[str, ...] = ()


def service_account(namespace: str, name: str) -> Subject:
    groups = ("system:serviceaccounts", f"system:serviceaccounts:{namespace}")
    return Subject(f"system:serviceaccount:{namespace}:{name}", groups)


async def missing_permissions(
    api: Api, permissions: Iterable[Permission], subject: Subject | None = None
) -> list[Permission]:
    """The caller's own, unless a subject is given."""
    asked = list(permissions)
    answers = await together(_allowed(api, permission, subject) for permission in asked)
    return [permission for permission, allowed in zip(asked, answers, strict=True) if not allowed]


async def _allowed(api: Api, permission: Permission, subject: Subject | None) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    attributes = {
        "verb": permission.verb,
        "group": permission.group,
        "resource": resource,
        "subresource": subresource,
        "namespace": permission.namespace,
        "name": permission.name,
    }
    path = resource_path("authorization.k8s.io/v1", f"{'' if subject else 'self'}subjectaccessreviews")
    who = {"user": subject.user, "groups": ["system:authenticated", *subject.groups]} if subject else {}
    review = await api.create(path, {"spec": {"resourceAttributes": attributes, **who}})
    return bool(review["status"]["allowed"])


async def who_am_i(api: Api) -> str:
    with suppress(ApiError):  # Served from Kubernetes 1.28.
        review = await api.create(resource_path("authentication.k8s.io/v1", "selfsubjectreviews"), {})
        return str(review["status"]["userInfo"]["username"])
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return ""
