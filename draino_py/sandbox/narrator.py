"""The demo's screen: headings, a picture of the nodes, and events and pod moves as they happen."""

import sys
import textwrap
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

from draino_py.sandbox.api import Json, Watch
from draino_py.sandbox.cluster import Cluster

_COLUMNS = 5


class Narrator:
    def __init__(self, cluster: Cluster) -> None:
        self.shown: set[tuple[str, str]] = set()  # node and reason of each event so far
        self._cluster = cluster
        self._began = time.monotonic()
        self._pod_states = {pod["metadata"]["name"]: pod_state(pod) for pod in cluster.pods()}
        self._screen = threading.Lock()

    @contextmanager
    def live(self) -> Iterator[Self]:
        with ExitStack() as watches:
            for path, show in (
                ("/api/v1/namespaces/default/events", self._show_event),
                (f"/api/v1/namespaces/{self._cluster.namespace}/pods", self._show_pod),
            ):
                watch = self._cluster.api.watch(path)
                follower = threading.Thread(target=_follow, args=(watch, show), daemon=True)
                follower.start()
                watches.callback(follower.join)
                watches.callback(watch.close)
            yield self

    def heading(self, text: str, output: str = "") -> None:
        """With a command's output in one piece, so that no event comes between its lines."""
        heading = f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}"
        self._print(heading + (output and "\n" + textwrap.indent(output, "  ")))

    def nodes(self, app: str) -> None:
        pods = Counter(pod["spec"].get("nodeName") for pod in self._cluster.pods(app=app))
        cells = []
        for node in self._cluster.api.get("/api/v1/nodes")["items"]:
            name = node["metadata"]["name"]
            marks = "o" * pods[name] + ("[cordoned]" if node["spec"].get("unschedulable") else "")
            cells.append(f"{name} {marks:<10} ")
        for start in range(0, len(cells), _COLUMNS):
            self._print("  " + "".join(cells[start : start + _COLUMNS]).rstrip())

    def _show_event(self, event: Json) -> None:
        about = event["involvedObject"]
        if about["kind"] == "Node" and event["source"].get("component") == "draino":
            self._line(about["name"], event["reason"], event["message"])
            self.shown.add((about["name"], event["reason"]))

    def _show_pod(self, pod: Json) -> None:
        name, state = pod["metadata"]["name"], pod_state(pod)
        if state != self._pod_states.get(name, "starting"):
            self._pod_states[name] = state
            self._line(pod["spec"].get("nodeName", ""), f"  pod {state}", name)

    def _line(self, node: str, what: str, detail: str) -> None:
        start = f"  {time.monotonic() - self._began:4.1f}s  {node}  {what:<18} "
        wrapper = textwrap.TextWrapper(100, start, " " * len(start), break_on_hyphens=False)
        self._print(wrapper.fill(detail))

    def _print(self, text: str) -> None:
        with self._screen:
            print(text, flush=True)


def pod_state(pod: Json) -> str:
    if "deletionTimestamp" in pod["metadata"]:
        return "stopping"
    return "ready" if pod["status"]["phase"] == "Running" else "starting"


def _follow(watch: Watch, show: Callable[[Json], None]) -> None:
    for change in watch:
        if change["type"] in ("ADDED", "MODIFIED"):
            show(change["object"])
