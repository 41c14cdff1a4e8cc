import asyncio

from draino_py.operator.relay import Relay


def test_every_call_arrives_in_order_through_bursts_and_past_one_that_fails():
    async def story():
        relay, arrived = Relay(), asyncio.Queue()

        def burst(numbers):
            relay.post(lambda: 1 / 0)
            for number in numbers:
                relay.post(arrived.put_nowait, number)

        for start in range(0, 20_000, 1000):
            numbers = range(start, start + 1000)
            await asyncio.to_thread(burst, numbers)
            assert [await arrived.get() for _ in numbers] == list(numbers)

    asyncio.run(asyncio.wait_for(story(), 60))
