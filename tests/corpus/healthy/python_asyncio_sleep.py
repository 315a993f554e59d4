#!/usr/bin/python3
"""A task waits for an Event that a timer of the event loop sets."""
import corpus
import asyncio


async def wait_for_upload():
    uploaded = asyncio.Event()
    asyncio.get_running_loop().call_later(corpus.HEALTHY_SECONDS, uploaded.set)
    await uploaded.wait()


asyncio.run(wait_for_upload())
