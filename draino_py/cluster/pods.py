"""The requests that a drain makes."""

from datetime import timedelta

from draino_py.cluster.api import Api, resource_path
from draino_py.cluster.backoff import LONGEST_RETRY_AFTER
from draino_py.cluster.errors import ApiError, Conflict, NotFound, Refused, Throttled
from draino_py.cluster.mirror import Mirror
from draino_py.cluster.pod_view import budget_view, pod_view
from draino_py.cluster.responses import BUDGET_CAUSE, OVERLAPPING_BUDGETS
from draino_py.core.attempts import Answer, Result
from draino_py.core.pod import Budget, Controller, Pod

PODS = resource_path("v1", "pods")
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
RUNNING_ON_A_NODE = f"spec.nodeName!=,{UNFINISHED}"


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
        return failure_answer(error)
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
        return failure_answer(error)
    return Answer(Result.EVICTED)


def failure_answer(error: ApiError) -> Answer:
    result = Result.REFUSED if isinstance(error, Refused) else Result.ERROR
    wait = timedelta(seconds=min(error.retry_after, LONGEST_RETRY_AFTER))
    return Answer(Result.THROTTLED if isinstance(error, Throttled) else result, str(error), wait)
