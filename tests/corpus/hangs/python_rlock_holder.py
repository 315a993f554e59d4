#!/usr/bin/python3
"""The main thread waits for an RLock whose owner, a daemon thread, polls forever."""
import corpus
import os
import threading
import time

session_lock = threading.RLock()
lock_held = threading.Event()


def refresh_session():
    corpus.mark_root_cause()
    with session_lock:
        lock_held.set()
        while not os.path.exists("session"): time.sleep(0.05)  # root cause


threading.Thread(target=refresh_session, daemon=True).start()
lock_held.wait()
with session_lock:
    print("refreshed")
