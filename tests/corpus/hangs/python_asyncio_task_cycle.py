#!/usr/bin/python3
"""Two tasks await each other."""
import corpus
import asyncio

tasks = {}


async def load_schema():
    await tasks["data"]  # root cause


async def load_data():
    await tasks["schema"]  # root cause


async def load_all():
    tasks["schema"] = asyncio.create_task(load_schema())
    tasks["data"] = asyncio.create_task(load_data())
    await tasks["data"]


corpus.mark_root_cause()
asyncio.run(load_all())
