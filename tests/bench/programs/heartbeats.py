"""Updates the nodes' status in turn, as kubelets do, and logs a dot for each. Its words are their names."""

import asyncio
import itertools
import os
import time
from datetime import UTC, datetime

from tests.bench.programs.client import PATCH, call, connect, options, serve_readiness

PER_SECOND = 50
IN_FLIGHT = 8
LONGEST_SECONDS = 3600


async def main(flags):
    slots = asyncio.Semaphore(IN_FLIGHT)

    async def beat(name, stamp):
        moment = datetime.fromtimestamp(stamp, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        body = {"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": moment}]}}
        response = await call(session, "PATCH", f"/api/v1/nodes/{name}/status", json=body, headers=PATCH)
        os.write(1, b"." * response.ok)
        slots.release()

    async with connect(flags.kubeconfig) as session, asyncio.TaskGroup() as tasks:
        await serve_readiness(flags.listen, lambda: True)
        due = began = time.monotonic()
        # A second later each time, or the server would drop an update in a small fleet as a repeat.
        for stamp, name in zip(itertools.count(int(time.time())), itertools.cycle(flags.words)):
            if due > began + LONGEST_SECONDS:
                return
            await slots.acquire()
            tasks.create_task(beat(name, stamp))
            due = max(due + 1 / PER_SECOND, time.monotonic() - 0.1)
            await asyncio.sleep(due - time.monotonic())


if __name__ == "__main__":
    asyncio.run(main(options()))
