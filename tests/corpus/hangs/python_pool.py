#!/usr/bin/python3
"""One task of a process pool never returns."""
import corpus
import multiprocessing
import threading


def run_task(index):
    if index == 1:
        corpus.mark_root_cause()
        threading.Event().wait()  # root cause


multiprocessing.Pool(3).map(run_task, range(8))
