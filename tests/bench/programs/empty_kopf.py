"""A Kopf handler that only counts.

Its words: how many nodes make it ready, chunk_size, idle_timeout, and `diffs` or `no-diffs`.
"""

import asyncio

import kopf

from draino_py.operator.nodes.kopf_runner import NoDiffs
from tests.bench.programs.client import login, options, serve_readiness


async def main(flags):
    nodes, chunk_size, idle_timeout, diffs = flags.words
    server, authority, token = login(flags.kubeconfig)
    seen = set()

    @kopf.on.login()
    async def log_in(**_):
        return kopf.ConnectionInfo(server=server, ca_path=authority, token=token)

    @kopf.on.event("", "v1", "nodes")
    async def handle(name, **_):
        seen.add(name)

    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.watching.chunk_size = int(chunk_size)
    settings.queueing.idle_timeout = float(idle_timeout)
    if diffs == "no-diffs":
        settings.persistence.diffbase_storage = NoDiffs()
    await serve_readiness(flags.listen, lambda: len(seen) >= int(nodes))
    await kopf.operator(settings=settings, standalone=True, clusterwide=True, identity="empty")


if __name__ == "__main__":
    asyncio.run(main(options()))
