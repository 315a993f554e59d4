"""Leaves asyncio tasks pending. Each task is named after the way in which it awaits the task "leaf"."""
import asyncio
import sys


async def generate_items():
    yield await asyncio.get_running_loop().create_future()


async def read_items():
    async for _ in generate_items():
        pass


async def run_leaf():
    await read_items()


async def await_result(awaitable):
    await awaitable


async def run_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(asyncio.Event().wait(), name="member")


async def main():
    finished = asyncio.create_task(asyncio.sleep(0), name="finished")
    await finished
    leaf = asyncio.create_task(run_leaf(), name="leaf")
    awaitables = {"direct": leaf, "gather": asyncio.gather(leaf, finished), "wait": asyncio.wait([leaf]),
                  "wait_for": asyncio.wait_for(leaf, 3600), "shield": asyncio.shield(leaf)}
    tasks = [asyncio.create_task(await_result(awaitable), name=name) for name, awaitable in awaitables.items()]
    if sys.version_info >= (3, 11):
        tasks.append(asyncio.create_task(run_group(), name="group"))
    tasks += [asyncio.create_task(asyncio.sleep(3600), name="sleeper") for _ in range(int(sys.argv[1]))]
    for _ in range(3):
        await asyncio.sleep(0)
    print("ready", flush=True)
    await leaf


asyncio.run(main())
