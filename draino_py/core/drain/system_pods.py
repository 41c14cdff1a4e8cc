"""Finds the static pods and the DaemonSets among a node's pods."""

from collections.abc import Collection, Iterable

from draino_py.core.drain.pod_rules import is_daemon, is_mirror
from draino_py.core.objects.pod import Pod
from draino_py.core.objects.system_pods import MOST_SYSTEM_PODS, SystemPod
from draino_py.core.text import plain

ETCD = "etcd"


def system_pod(pod: Pod) -> SystemPod | None:
    if is_mirror(pod):
        return SystemPod(pod.namespace, pod.name, containers=pod.containers)
    if pod.controller and is_daemon(pod):
        name, group = plain(pod.controller.name, 253), plain(pod.controller.group, 253)
        return SystemPod(pod.namespace, name, group, containers=pod.containers)
    return None


def ready_system_pods(pods: Iterable[Pod]) -> list[SystemPod]:
    return list(filter(None, (system_pod(pod) for pod in pods if pod.ready and not pod.deletion_due)))


def live_system_pods(pods: Collection[Pod]) -> tuple[SystemPod, ...]:
    """The ready and the starting. Those of kube-system come first, so that no tenant can crowd them out."""
    found = ready_system_pods(pods)
    for pod in pods:
        if (since := pod.deletion_due or pod.starting_since) and (each := system_pod(pod)):
            found.append(each.replace(unready_since=since))
    found.sort(key=lambda each: (each.namespace != "kube-system", bool(each.unready_since), str(each)))
    return tuple(found[:MOST_SYSTEM_PODS])


def static_pods(pods: Iterable[Pod]) -> tuple[SystemPod, ...]:
    """Ready or not. On a node that is down, Kubernetes has marked every pod as not ready."""
    return tuple(filter(None, (system_pod(pod) for pod in pods if is_mirror(pod))))[:MOST_SYSTEM_PODS]


def control_plane_pods(pods: Iterable[Pod], node: str) -> dict[str, bool]:
    """Whether its static etcd and API server are ready. No tenant has their namespaces."""
    names = {f"{each}-{node}": each for each in (ETCD, "kube-apiserver")}
    return {
        names[pod.name]: pod.ready and not pod.deletion_due
        for pod in pods
        if is_mirror(pod)
        and pod.name in names
        and (pod.namespace == "kube-system" or pod.namespace.startswith("openshift-"))
    }
