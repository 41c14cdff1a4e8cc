"""The events for a workload's owner, who cannot see those of the node."""

from dataclasses import replace

from draino_py.cluster.events import EventRecorder, pod_event
from draino_py.core.drain.asks import Ask, Wish, asks_of
from draino_py.core.drain.delays import Hold, hold_of
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.plan import Plan
from draino_py.core.objects.pod import Pod
from draino_py.core.values.times import LATEST, format_time
from draino_py.operator.runtime.wakeup import now

# Of one node, so that one tenant's many pods cannot crowd out the others' events.
MOST_TOLD = 110


class PodEvents:
    def __init__(self, recorder: EventRecorder, owner: str) -> None:
        self._recorder, self._owner = recorder, owner
        # By node, what its pods have been told: each pod's UID, and the event's reason.
        self._told: dict[str, set[tuple[str, Wish, bool | str]]] = {}

    def evicted(self, case: Case, pod: Pod) -> None:
        if case.policy.pod_events:
            self._recorder.emit(
                pod_event(pod, "DrainEvicted", f"Evicted from {self._drain_of(case)}", "Normal")
            )
        rules, record, moment = case.policy.pods, case.record, now()
        if record is None:
            return
        # What it would still be given if there were no deadline.
        patient = replace(rules, max_pod_delay=None, blocking_pod_selectors=())
        if hold := hold_of(asks_of([pod], patient), patient, record.delay, record.cordoned_at, moment):
            why = "the node is unreachable, or its fault is urgent"
            if record.delay or not (case.urgent or case.is_dead):
                why = f"its time under {case.policy.spell('max_pod_delay')} is up"
            message = f"Evicted from {self._drain_of(case)}, though it {hold.asks[0].words}: {why}"
            self._recorder.emit(pod_event(pod, "DrainDelayOverridden", message, "Warning"))

    def blocks(self, case: Case, pod: Pod, why: str) -> None:
        if case.policy.pod_events:
            message = f"This pod holds up {self._drain_of(case)}: {why}"
            self._recorder.emit(pod_event(pod, "DrainBlocking", message, "Warning"))

    def ignored(self, case: Case, pod: Pod, key: str) -> None:
        message = (
            f"{key} has no effect on a pod that is never evicted, such as a DaemonSet's. "
            f"`kubectl draino hold {case.node.name}` would hold {self._drain_of(case)}"
        )
        self._recorder.emit(pod_event(pod, "DrainDelayIgnored", message, "Warning"))

    def planned(self, plan: Plan) -> None:
        """Each pod that a node waits for is told once, when the wait is on record."""
        self._told = {node: told for node, told in self._told.items() if node in plan.cases}
        for node, hold in plan.holds.items():
            for ask in hold.asks if plan.cases[node].delay else ():
                if ask.wish is not Wish.NOTICE and self._is_news(node, ask, hold.never_overlaps):
                    self._tell(plan.cases[node], hold, ask)
        for node, notices in plan.notices.items():
            for ask, notice in ((ask, format_time(end)) for ask, end in notices):
                if self._is_news(node, ask, notice):
                    pod, drain = Pod(ask.namespace, ask.name, ask.uid), self._drain_of(plan.cases[node])
                    message = f"This pod will be evicted after {notice} from {drain}"
                    self._recorder.emit(pod_event(pod, "DrainNotice", message, "Normal"))

    def _is_news(self, node: str, ask: Ask, detail: bool | str) -> bool:
        told, key = self._told.setdefault(node, set()), (ask.uid, ask.wish, detail)
        if key in told or len(told) >= MOST_TOLD:
            return False
        told.add(key)
        return True

    def _tell(self, case: Case, hold: Hold, ask: Ask) -> None:
        pod = Pod(ask.namespace, ask.name, ask.uid)
        if ask.wish is Wish.FINISH:
            self.blocks(case, pod, f"{case.policy.spell('blocking_pod_selectors')} waits for it to finish")
            return
        limit = (
            "There is no deadline"
            if hold.deadline == LATEST
            else f"The deadline is {format_time(hold.deadline)}"
        )
        clash = (
            "Its window never overlaps those of the node and its other pods. " if hold.never_overlaps else ""
        )
        message = f"This pod {ask.words}. {clash}{limit}. It holds up {self._drain_of(case)}"
        self._recorder.emit(pod_event(pod, "DrainDelayed", message, "Warning"))

    def _drain_of(self, case: Case) -> str:
        by = f"policy {case.policy.name}" if case.policy.name else f"the flags of {self._owner}"
        return f"node {case.node.name}, whose drain is for {case.words}, by {by}"
