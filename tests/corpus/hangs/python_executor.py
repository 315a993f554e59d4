#!/usr/bin/python3
"""One task of a thread pool polls forever, and the main thread waits for its future."""
import corpus
import concurrent.futures
import time


def run_task(index):
    if index == 1:
        corpus.mark_root_cause()
        while True: time.sleep(0.05)  # root cause


list(concurrent.futures.ThreadPoolExecutor(4).map(run_task, range(8)))
