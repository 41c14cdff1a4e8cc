"""One simulated kubelet for every node: it starts bound pods, ends them, and finishes deleting them."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from draino_py.sandbox.api import UNREACHABLE, Api, ApiFailure, Json
from draino_py.sandbox.builders import timestamp

START_SECONDS = "sandbox.draino/start-seconds"
STOP_SECONDS = "sandbox.draino/stop-seconds"
RUN_SECONDS = "sandbox.draino/run-seconds"
EXIT_CODE = "sandbox.draino/exit-code"
MESSAGE = "sandbox.draino/termination-message"
SURVIVES_REBOOTS = "sandbox.draino/survives-reboots"
KILLED, LOST = 137, 255
_REBOOT = "reboot"
_RETRY_SECONDS = 0.2


@dataclass(slots=True)
class _Chore:
    """A pod that waits to be started, to end by itself, or to be stopped."""

    pod: Json
    # The annotation that says how long it waits.
    kind: str
    since: float
    due: float


class Kubelet:
    def __init__(self, api: Api, namespace: str = "") -> None:
        self._api = api
        self._pods = f"/api/v1/namespaces/{namespace}/pods" if namespace else "/api/v1/pods"
        self._chores: dict[str, _Chore] = {}
        self._unreachable: set[str] = set()
        self._boots: dict[str, str] = {}
        # By UID, the running pods that a reboot restarts (static pods and DaemonSets') or ends.
        self._hit_by_reboots: dict[str, Json] = {}
        self._changed = threading.Condition()

    def run(self) -> None:
        for path, selector, forget, see in (
            ("/api/v1/nodes", None, self._unreachable.clear, self._see_node),
            (self._pods, "spec.nodeName!=", self._chores.clear, self._see_pod),
        ):
            listed = threading.Event()
            args = (path, selector, forget, see, listed)
            threading.Thread(target=self._follow, args=args, daemon=True).start()
            listed.wait()
        with ThreadPoolExecutor(8) as workers, self._changed:
            while True:
                now, soonest = time.monotonic(), math.inf
                for chore in self._chores.values():
                    if chore.pod["spec"]["nodeName"] in self._unreachable:
                        continue
                    if chore.due <= now:
                        chore.due = math.inf
                        workers.submit(self._perform, chore)
                    soonest = min(soonest, chore.due)
                self._changed.wait(min(soonest - now, 3600))

    def _follow(
        self,
        path: str,
        selector: str | None,
        forget: Callable[[], None],
        see: Callable[[Json, bool], None],
        listed: threading.Event,
    ) -> None:
        while True:
            try:
                listing = self._api.get(path, fieldSelector=selector)
                with self._changed:
                    forget()
                    for item in listing.pop("items"):
                        see(item, False)
                    self._changed.notify()
                listed.set()
                version = listing["metadata"]["resourceVersion"]
                with self._api.watch(path, fieldSelector=selector, resourceVersion=version) as events:
                    for event in events:
                        if event["type"] == "ERROR":
                            break
                        with self._changed:
                            see(event["object"], event["type"] == "DELETED")
                            self._changed.notify()
            except (ApiFailure, *UNREACHABLE) as error:
                print(f"cannot watch {path}: {error}", flush=True)
            time.sleep(_RETRY_SECONDS)

    def _see_node(self, node: Json, deleted: bool) -> None:
        name, boot = node["metadata"]["name"], node["status"].get("nodeInfo", {}).get("bootID", "")
        if self._boots.get(name, boot) != boot:
            for uid, pod in self._hit_by_reboots.items():
                if pod["spec"]["nodeName"] == name:
                    self._chores[uid] = _Chore(pod, _REBOOT, 0, 0)
        self._boots[name] = boot
        conditions = node["status"].get("conditions", [])
        if not deleted and any(c["type"] == "Ready" and c["status"] == "Unknown" for c in conditions):
            self._unreachable.add(node["metadata"]["name"])
        else:
            self._unreachable.discard(node["metadata"]["name"])

    def _see_pod(self, pod: Json, deleted: bool) -> None:
        metadata = pod["metadata"]
        earlier = self._chores.pop(metadata["uid"], None)
        self._hit_by_reboots.pop(metadata["uid"], None)
        is_running = pod["status"]["phase"] == "Running" and not (deleted or "deletionTimestamp" in metadata)
        is_hit = is_running and SURVIVES_REBOOTS not in metadata.get("annotations", {})
        if is_hit and (_is_a_system_pod(metadata) or pod["spec"]["restartPolicy"] == "Never"):
            self._hit_by_reboots[metadata["uid"]] = pod
            if earlier and earlier.kind == _REBOOT:
                self._chores[metadata["uid"]] = _Chore(pod, _REBOOT, 0, 0)
                return
        # With no grace period left, only a finalizer holds the pod, and that is not ours to remove.
        if "deletionTimestamp" in metadata:
            kind = STOP_SECONDS if metadata.get("deletionGracePeriodSeconds") else None
        else:
            ends = RUN_SECONDS if RUN_SECONDS in metadata.get("annotations", {}) else None
            kind = {"Pending": START_SECONDS, "Running": ends}.get(pod["status"]["phase"])
        if kind and not deleted:
            since = earlier.since if earlier and earlier.kind == kind else time.monotonic()
            delay = _seconds(metadata, kind)
            if kind == STOP_SECONDS and delay != math.inf:
                delay = min(delay, metadata["deletionGracePeriodSeconds"])
            self._chores[metadata["uid"]] = _Chore(pod, kind, since, since + delay)

    def _perform(self, chore: _Chore) -> None:
        metadata = chore.pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        try:
            if chore.pod["status"]["phase"] in ("Succeeded", "Failed"):
                self._api.delete(path, {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}})
            else:
                unchanged = {"resourceVersion": metadata["resourceVersion"]}
                self._api.patch(f"{path}/status", {"metadata": unchanged, "status": _next_status(chore)})
        except (ApiFailure, *UNREACHABLE) as error:
            if isinstance(error, ApiFailure) and error.status in (404, 409):
                return  # the watch will bring the newer pod
            print(f"will retry {path}: {error}", flush=True)
            with self._changed:
                chore.due = time.monotonic() + _RETRY_SECONDS
                self._changed.notify()


def _is_a_system_pod(metadata: Json) -> bool:
    is_a_daemon = any(each["kind"] == "DaemonSet" for each in metadata.get("ownerReferences", ()))
    return is_a_daemon or "kubernetes.io/config.mirror" in metadata.get("annotations", {})


def _seconds(metadata: Json, annotation: str) -> float:
    text = metadata.get("annotations", {}).get(annotation, "0")
    try:
        return math.inf if text == "never" else max(0.0, float(text))
    except ValueError:
        print(f"{metadata['name']}: ignoring {annotation}={text!r}; write seconds or never", flush=True)
        return 0


def _next_status(chore: _Chore) -> Json:
    """As under a real kubelet, a deleted pod ends, and stops being ready, before it goes."""
    now, metadata = timestamp(), chore.pod["metadata"]

    def conditions(status: str, *types: str) -> list[Json]:
        return [{"type": type, "status": status, "lastTransitionTime": now} for type in types]

    if chore.kind == START_SECONDS:
        ready = conditions("True", "Initialized", "ContainersReady", "Ready", "PodScheduled")
        started = {"phase": "Running", "startTime": now, "conditions": ready}
        container = {
            "name": chore.pod["spec"]["containers"][0]["name"],
            "containerID": f"simulated://{uuid4()}",
        }
        return started | ({"containerStatuses": [container]} if _is_a_system_pod(metadata) else {})
    if chore.kind == _REBOOT and _is_a_system_pod(metadata):
        return {"phase": "Pending", "conditions": conditions("False", "ContainersReady", "Ready")}
    if chore.kind == _REBOOT:
        code = LOST
    elif chore.kind == STOP_SECONDS:
        is_killed = _seconds(metadata, STOP_SECONDS) > metadata["deletionGracePeriodSeconds"]
        code = KILLED if is_killed or chore.pod["status"]["phase"] == "Pending" else 0
    else:
        text = metadata["annotations"].get(EXIT_CODE, "0")
        code = int(text) % 256 if text.isdecimal() else 1
    message = metadata["annotations"].get(MESSAGE, "") if chore.kind == RUN_SECONDS else ""
    ended = {"state": {"terminated": {"exitCode": code, "message": message}}}
    return {
        "phase": "Failed" if code else "Succeeded",
        "containerStatuses": [ended | {"name": each["name"]} for each in chore.pod["spec"]["containers"]],
        "conditions": conditions("False", "ContainersReady", "Ready"),
    }


if __name__ == "__main__":
    Kubelet(Api(sys.argv[1], Path(sys.argv[2]), os.environ["SANDBOX_TOKEN"]), *sys.argv[3:]).run()
