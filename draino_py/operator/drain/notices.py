"""Sets `draino/evict-after` on the pods that asked for notice, if the role allows it."""

import logging
from contextlib import suppress
from functools import partial

from draino_py.cluster.access import missing_permissions
from draino_py.cluster.client.api import Api
from draino_py.cluster.client.backoff import Backoff
from draino_py.cluster.client.errors import ApiError, Conflict, NotFound, Refused
from draino_py.cluster.pods import set_evict_after
from draino_py.core.drain.asks import Ask
from draino_py.core.lifecycle.plan import Plan
from draino_py.core.policy.permissions import OPTIONAL_ROLES
from draino_py.core.values.times import format_time
from draino_py.operator.runtime.tasks import TaskFactory

log = logging.getLogger(__name__)


class Notices:
    def __init__(self, api: Api) -> None:
        self._api = api
        # By the pod's UID, with its node.
        self._told: dict[str, tuple[str, Ask]] = {}

    def tasks(self, plan: Plan) -> dict[object, TaskFactory]:
        tasks: dict[object, TaskFactory] = {}
        for node, notices in plan.notices.items():
            for ask, moment in ((ask, format_time(end)) for ask, end in notices):
                self._told[ask.uid] = node, ask
                if ask.told != moment:
                    tasks[self, ask.uid, moment] = partial(self._set, ask, moment)
        # A pod that is still there when its node is back must not expect an eviction.
        for node, ask in self._told.values():
            case = plan.cases.get(node)
            if not (case and (case.record or (case.node.booking and case.node.booking.noticed_at))):
                tasks[self, ask.uid, None] = partial(self._set, ask, None)
        return tasks

    async def _set(self, ask: Ask, moment: str | None) -> None:
        backoff = Backoff()
        while True:
            try:
                if not await missing_permissions(self._api, OPTIONAL_ROLES["notice"]):
                    with suppress(NotFound, Conflict):
                        await set_evict_after(self._api, ask, moment)
                elif moment:
                    log.info(
                        "A pod's notice is only an event; apply manifests/notice/", extra={"pod": ask.pod}
                    )
            except Refused as error:
                log.log(
                    logging.WARNING if moment else logging.DEBUG,
                    "Cannot give a pod notice",
                    extra={"pod": ask.pod, "error": str(error)},
                )
            except ApiError as error:
                await backoff.wait(error)
                continue
            if moment is None:
                self._told.pop(ask.uid, None)
            return
