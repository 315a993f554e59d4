#!/usr/bin/python3
"""One of several gathered tasks waits for an Event that is never set."""
import corpus
import asyncio


async def fetch_shard(index, connected):
    if index == 2:
        await connected.wait()  # root cause


async def fetch_all():
    connected = asyncio.Event()
    await asyncio.gather(*(fetch_shard(index, connected) for index in range(4)))


corpus.mark_root_cause()
asyncio.run(fetch_all())
