"""PodDisruptionBudgets, and the pods that one is short of."""

from draino_py.cluster import schema
from draino_py.cluster.client.api import Api, resource_path
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.pods import pod_view
from draino_py.core.objects.pod import Budget
from draino_py.core.text import plain


def budget_view(raw: schema.Budget) -> Budget:
    status, allowed = raw.status, raw.status.condition("DisruptionAllowed")
    return Budget(
        namespace=raw.metadata.namespace,
        name=raw.metadata.name,
        version=raw.metadata.resource_version,
        selector=schema.selector(raw.spec.selector),
        disruptions_allowed=status.disruptions_allowed,
        expected_pods=status.expected_pods,
        desired_healthy=status.desired_healthy,
        current_healthy=status.current_healthy,
        evicts_unready_pods=raw.spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        uid=raw.metadata.uid,
        generation=status.observed_generation,
        sync_failure=plain(allowed.message or allowed.reason, 250) if allowed.reason == "SyncFailed" else "",
    )


def all_budgets(api: Api) -> Informer[Budget]:
    """By namespace and name."""
    path = resource_path("policy/v1", "poddisruptionbudgets")
    return Informer(
        api, path, schema.Budget, budget_view, key=lambda raw: f"{raw.metadata.namespace}/{raw.metadata.name}"
    )


async def unready_pods(api: Api, budget: Budget) -> list[str]:
    """Each with its reason. It is only for a message, so the server's cache will do."""
    path, query = resource_path("v1", "pods", budget.namespace), {"labelSelector": str(budget.selector or "")}
    return await Informer(api, path, schema.Pod, _if_unready, query, cached_since=0).fetch()


def _if_unready(raw: schema.Pod) -> str | None:
    pod, scheduled = pod_view(raw), raw.status.condition("PodScheduled")
    if pod.ready or pod.finished or pod.deletion_due:
        return None
    waits = (each.state.waiting.reason for each in raw.status.container_statuses)
    why = scheduled.message if scheduled.status == "False" else next(filter(None, waits), "")
    return f"{pod} ({'Pending' if pod.pending else 'not ready'}{f': {plain(why, 250)}' if why else ''})"
