#!/usr/bin/python3
"""A daemon thread blocks in a native call without releasing the GIL, which the main thread needs."""
import corpus
import ctypes
import threading
import time

libc = ctypes.PyDLL(None)


def wait_for_device():
    corpus.mark_root_cause()
    semaphore = (ctypes.c_long * 8)()
    libc.sem_init(semaphore, 0, 0)
    libc.sem_wait(semaphore)  # root cause


waiter = threading.Thread(target=wait_for_device, daemon=True)
waiter.start()
while waiter.is_alive():
    time.sleep(0.05)
