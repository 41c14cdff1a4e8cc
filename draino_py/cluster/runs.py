"""NodeRollRun resources."""

from contextlib import suppress
from functools import partial

import msgspec

from draino_py.cluster import schema
from draino_py.cluster.client.api import Api, resource_path
from draino_py.cluster.client.errors import NotFound
from draino_py.cluster.client.informer import Informer
from draino_py.core.objects.run import NodeRollRun, RunSpec
from draino_py.core.objects.stored import convert_stored
from draino_py.core.policy.drain_policy import API_VERSION


def _path(name: str = "") -> str:
    return resource_path(API_VERSION, "noderollruns", name=name)


def _view(whole_of: str, raw: schema.Loose) -> NodeRollRun:
    try:
        spec = convert_stored(raw.spec, RunSpec)
    except msgspec.ValidationError:
        return NodeRollRun(raw.metadata.name, None, raw.metadata.resource_version)
    is_needed = not spec.closed or spec.roll == whole_of
    spec, metadata = spec if is_needed else spec.replace(nodes=""), raw.metadata
    return NodeRollRun(metadata.name, spec, metadata.resource_version, metadata.creation_timestamp)


def all_runs(api: Api, *, whole_of: str = "") -> Informer[NodeRollRun]:
    """A closed run comes without its nodes, unless it is of the roll `whole_of`."""
    return Informer(api, _path(), schema.Loose, partial(_view, whole_of))


async def read_run(api: Api, name: str) -> NodeRollRun:
    """By a listing, which is all that the plugin's users need be allowed."""
    query = {"fieldSelector": f"metadata.name={name}"}
    found = await Informer(api, _path(), schema.Loose, partial(_view, ""), query).fetch()
    return found[0] if found else NodeRollRun(name, None, "")


async def write_run(api: Api, run: NodeRollRun) -> None:
    """Raises Conflict if someone else has created or changed it."""
    metadata = {"name": run.name} | ({"resourceVersion": run.version} if run.version else {})
    body = {
        "apiVersion": API_VERSION,
        "kind": "NodeRollRun",
        "metadata": metadata,
        "spec": msgspec.to_builtins(run.spec),
    }
    await api.request(*(("PUT", _path(run.name)) if run.version else ("POST", _path())), body)


async def delete_run(api: Api, name: str) -> None:
    with suppress(NotFound):
        await api.request("DELETE", _path(name))
