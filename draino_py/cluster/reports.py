"""DrainReport resources."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from sys import intern

from draino_py.cluster import schema
from draino_py.cluster.client.api import Api, resource_path
from draino_py.cluster.client.errors import Conflict, NotFound
from draino_py.cluster.client.informer import Informer
from draino_py.cluster.client.responses import Json
from draino_py.core.policy.drain_policy import API_VERSION
from draino_py.core.values.times import LATEST, parse_time

REPORTS_A_PAGE = 1000


def _path(name: str = "") -> str:
    return resource_path(API_VERSION, "drainreports", name=name)


async def all_reports(api: Api) -> list[Json]:
    return await Informer(
        api,
        _path(),
        schema.Loose,
        lambda raw: {"name": raw.metadata.name, **raw.spec},
        {"limit": REPORTS_A_PAGE},
    ).fetch()


@dataclass(frozen=True, slots=True)
class ReportEntry:
    name: str
    node: str
    instance: str
    cordoned_at: datetime
    is_open: bool


async def report_entries(api: Api) -> list[ReportEntry]:
    def view(raw: schema.Loose) -> ReportEntry:
        spec = raw.spec
        node, instance = intern(spec["node"]), intern(spec.get("instance", ""))
        is_open = spec["state"] not in ("returned", "released", "deleted")
        return ReportEntry(
            raw.metadata.name, node, instance, parse_time(spec["cordonedAt"]) or LATEST, is_open
        )

    return await Informer(api, _path(), schema.Loose, view).fetch()


async def write_report(api: Api, name: str, spec: Json) -> bool:
    """Returns whether it is new."""
    with suppress(NotFound):
        await api.patch(_path(name), {"spec": spec})
        return False
    report = {"apiVersion": API_VERSION, "kind": "DrainReport", "metadata": {"name": name}, "spec": spec}
    try:
        await api.create(_path(), report)
    except Conflict:  # The operator and `kubectl draino uninstall` can both be making it.
        await api.patch(_path(name), {"spec": spec})
        return False
    return True


async def delete_report(api: Api, name: str) -> None:
    with suppress(NotFound):
        await api.request("DELETE", _path(name))
