"""Finds the static pods and the DaemonSets among a node's pods."""

from collections.abc import Collection, Iterable
from datetime import datetime

from draino_py.core.drain.pod_rules import is_daemon, is_mirror
from draino_py.core.objects.pod import Pod
from draino_py.core.objects.system_pods import MOST_SYSTEM_PODS, SystemPod
from draino_py.core.text import plain
from draino_py.core.values.times import EARLIEST

ETCD = "etcd"


def system_pod(pod: Pod) -> SystemPod | None:
    if is_mirror(pod):
        return SystemPod(pod.namespace, pod.name, containers=pod.containers)
    if pod.controller and is_daemon(pod):
        name, group = plain(pod.controller.name, 253), plain(pod.controller.group, 253)
        return SystemPod(pod.namespace, name, group, containers=pod.containers)
    return None


def ready_system_pods(pods: Iterable[Pod]) -> list[SystemPod]:
    return sorted(
        filter(None, (system_pod(pod) for pod in pods if pod.ready and not pod.deletion_due)), key=_rank
    )


def _rank(pod: SystemPod) -> tuple[bool, bool, str]:
    """Those of kube-system come first, so that no tenant can crowd them out."""
    return pod.namespace != "kube-system", bool(pod.unready_since), str(pod)


def unready_system_pods(pods: Iterable[Pod]) -> list[SystemPod]:
    """One in CrashLoopBackOff counts as unready for ever."""
    return [
        each.replace(unready_since=pod.deletion_due or pod.readiness_since or EARLIEST)
        for pod in pods
        if (pod.deletion_due or not pod.ready) and (each := system_pod(pod))
    ]


def ready_since(pods: Iterable[Pod]) -> dict[str, datetime]:
    """By title, when each that is ready became so."""
    return {
        str(each): pod.readiness_since
        for pod in pods
        if pod.ready and pod.readiness_since and (each := system_pod(pod))
    }


def all_system_pods(pods: Collection[Pod]) -> tuple[SystemPod, ...]:
    return tuple(sorted([*ready_system_pods(pods), *unready_system_pods(pods)], key=_rank)[:MOST_SYSTEM_PODS])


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
