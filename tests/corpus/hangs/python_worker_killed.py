#!/usr/bin/python3
"""A worker process is killed before it puts its result."""
import corpus
import multiprocessing
import signal


def compute_result(results):
    signal.raise_signal(signal.SIGKILL)
    results.put(1)


results = multiprocessing.Queue()
multiprocessing.Process(target=compute_result, args=(results,)).start()
corpus.mark_root_cause()
results.get()  # root cause
