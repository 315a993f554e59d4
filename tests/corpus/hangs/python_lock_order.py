#!/usr/bin/python3
"""Two threads acquire two Locks in opposite order."""
import corpus
import threading

model_lock = threading.Lock()
cache_lock = threading.Lock()
first_locks_held = threading.Barrier(2)


def evict_entry():
    corpus.mark_root_cause()
    with cache_lock:
        first_locks_held.wait()
        with model_lock: pass  # root cause


def reload_model():
    corpus.mark_root_cause()
    with model_lock:
        first_locks_held.wait()
        with cache_lock: pass  # root cause


threading.Thread(target=evict_entry).start()
reload_model()
