#!/usr/bin/python3
"""A coroutine blocks its event loop on a future that only that loop can complete."""
import corpus
import asyncio


async def handle_request():
    future = asyncio.run_coroutine_threadsafe(asyncio.sleep(0), asyncio.get_running_loop())
    future.result()  # root cause


corpus.mark_root_cause()
asyncio.run(handle_request())
