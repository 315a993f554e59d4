#!/usr/bin/python3
"""A worker process is forked while another thread holds a Lock."""
import corpus
import multiprocessing
import threading

metrics_lock = threading.Lock()
rendezvous = threading.Barrier(2)


def flush_metrics():
    with metrics_lock:
        rendezvous.wait()
        rendezvous.wait()


def record_metric():
    corpus.mark_root_cause()
    with metrics_lock: pass  # root cause


threading.Thread(target=flush_metrics).start()
rendezvous.wait()
worker = multiprocessing.Process(target=record_metric)
worker.start()
rendezvous.wait()
worker.join()
