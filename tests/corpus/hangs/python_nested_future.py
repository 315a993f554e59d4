#!/usr/bin/python3
"""The only worker of an executor waits for a task that is queued behind its own."""
import corpus
import concurrent.futures

executor = concurrent.futures.ThreadPoolExecutor(1)


def load_shards():
    corpus.mark_root_cause()
    return executor.submit(len, "shard").result()  # root cause


executor.submit(load_shards).result()
