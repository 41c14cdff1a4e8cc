"""Runs the `main` of the module named first, with a ticker in its event loop that logs its vital signs."""

import asyncio
import importlib
import json
import os
import sys
import time
import weakref

TICK_SECONDS = 0.005
REPORT_SECONDS = 0.5

loops = weakref.WeakSet()
plain_run, plain_new_loop = asyncio.run, asyncio.new_event_loop


def new_loop():
    loops.add(loop := plain_new_loop())
    return loop


async def tick():
    worst, reported = (0, 0), 0
    while True:
        before, cpu = time.monotonic(), time.process_time()
        await asyncio.sleep(TICK_SECONDS)
        now = time.monotonic()
        worst = max(worst, (now - before - TICK_SECONDS, time.process_time() - cpu))
        if now > reported + REPORT_SECONDS:
            reported, tasks = now, sum(len(asyncio.all_tasks(loop)) for loop in list(loops))
            vitals = {"msg": "vitals", "stall": worst[0], "busy": worst[1], "tasks": tasks}
            os.write(1, json.dumps(vitals).encode() + b"\n")


async def with_ticker(work):
    loops.add(asyncio.get_running_loop())
    ticker = asyncio.create_task(tick())
    try:
        return await work
    finally:
        ticker.cancel()


if __name__ == "__main__":
    asyncio.run = lambda work, **details: plain_run(with_ticker(work), **details)
    asyncio.new_event_loop = new_loop
    importlib.import_module(sys.argv.pop(1)).main()
