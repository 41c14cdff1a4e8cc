"""The requests that a drain makes."""

import re
from datetime import timedelta

from draino_py.cluster.api import Api, resource_path
from draino_py.cluster.backoff import LONGEST_RETRY_AFTER
from draino_py.cluster.errors import ApiError, Conflict, Forbidden, NotFound, Refused, Throttled
from draino_py.cluster.mirror import Mirror
from draino_py.cluster.pod_view import budget_view, pod_view, unready_view
from draino_py.cluster.responses import BUDGET_CAUSE, OVERLAPPING_BUDGETS
from draino_py.core.attempts import Answer, Result
from draino_py.core.pod import Budget, Controller, Pod

PODS = resource_path("v1", "pods")
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
RUNNING_ON_A_NODE = f"spec.nodeName!=,{UNFINISHED}"
_ADMISSION = re.compile(r"""(?:webhook|ValidatingAdmissionPolicy) ["']([^"']+)["']""")


def pods_on(api: Api, node: str) -> Mirror[Pod]:
    return Mirror(api, PODS, pod_view, {"fieldSelector": f"spec.nodeName={node}"})


def all_budgets(api: Api) -> Mirror[Budget]:
    return Mirror(api, resource_path("policy/v1", "poddisruptionbudgets"), budget_view)


def controller_path(controller: Controller) -> str:
    return resource_path("apps/v1", controller.kind.lower() + "s", controller.namespace, controller.name)


async def controller_exists(api: Api, controller: Controller) -> bool | Answer:
    try:
        raw = await api.request("GET", controller_path(controller))
    except NotFound:
        return False
    except ApiError as error:
        return failure_answer(error, f"get {controller.kind.lower()}s.apps")
    return bool(raw["metadata"]["uid"] == controller.uid)


async def evict(api: Api, pod: Pod, grace_seconds: int) -> Answer:
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": pod.namespace, "name": pod.name},
        "deleteOptions": {"gracePeriodSeconds": grace_seconds, "preconditions": {"uid": pod.uid}},
    }
    try:
        await api.request(
            "POST", resource_path("v1", "pods", pod.namespace, pod.name) + "/eviction", eviction
        )
    except NotFound:
        return Answer(Result.GONE)
    except Conflict as error:
        # The server also answers 409 when it loses too many races for a budget.
        return Answer(Result.GONE) if "UID" in str(error) else failure_answer(error)
    except ApiError as error:
        if BUDGET_CAUSE in error.causes:
            return Answer(Result.BUDGET, error.causes[BUDGET_CAUSE])
        if "NamespaceTerminating" in error.causes:
            return Answer(Result.NAMESPACE_TERMINATING)
        if OVERLAPPING_BUDGETS in str(error):
            return Answer(Result.OVERLAPPING_BUDGETS, str(error))
        return failure_answer(error, "create pods/eviction")
    return Answer(Result.EVICTED)


async def unready_pods(api: Api, budget: Budget) -> list[str]:
    """The pods that the budget is short of, each with its reason."""
    path = resource_path("v1", "pods", budget.namespace)
    return await Mirror(api, path, unready_view, {"labelSelector": str(budget.selector or "")}).fetch()


def failure_answer(error: ApiError, permission: str = "") -> Answer:
    """`permission` is the one that the request needs."""
    result = Result.REFUSED if isinstance(error, Refused) else Result.ERROR
    admission = _ADMISSION.search(str(error))
    return Answer(
        Result.THROTTLED if isinstance(error, Throttled) else result,
        str(error),
        timedelta(seconds=min(error.retry_after, LONGEST_RETRY_AFTER)),
        webhook=admission[1] if admission else "",
        permission=permission if isinstance(error, Forbidden) and not admission else "",
    )
