"""The Python counterpart of corpus.h and bystanders.c. Importing it ends run 1, and starts the bystander in later runs."""
import os

if os.environ.get("HANGTRAP_RUN") == "1":
    os._exit(0)

import threading
import time

HEALTHY_SECONDS = int(os.environ.get("CORPUS_SECONDS", 4))
START_TIME = time.monotonic()


def mark_root_cause():
    with open("/proc/thread-self/comm", "w") as name_file:
        name_file.write("root-cause")


def mark_spinning_root_cause():
    mark_root_cause()
    os.setpriority(os.PRIO_PROCESS, 0, 10)


def is_before_deadline():
    return time.monotonic() < START_TIME + HEALTHY_SECONDS


def log_uptime():
    count = 0
    while True:
        time.sleep(0.2)
        count += 1
        os.write(1, f"uptime {time.monotonic() - START_TIME:.1f} s, sample {count}\n".encode())


def wait_for_pool_job(job_added=threading.Condition()):
    with job_added:
        job_added.wait()


def read_control_pipe():
    os.read(os.pipe()[0], 1)


def spin_for_events():
    # Spins in native code, like a GPU runtime's event thread. At nice 19 with the GIL, it would block all other threads.
    import ctypes

    libc = ctypes.CDLL(None)
    lock = ctypes.byref(ctypes.c_int())
    libc.pthread_spin_init(lock, 0)
    libc.pthread_spin_lock(lock)
    os.setpriority(os.PRIO_PROCESS, 0, 19)
    libc.pthread_spin_lock(lock)


def accept_connections():
    import socket

    listener = socket.create_server(("127.0.0.1", 0))
    while True:
        listener.accept()[0].close()


def start_bystander():
    functions = {
        "none": [],
        "logger": [log_uptime],
        "idle-pool": [wait_for_pool_job] * 3,
        "pipe-reader": [read_control_pipe],
        "spinner": [spin_for_events],
        "accept-loop": [accept_connections],
    }[os.environ.get("CORPUS_BYSTANDER", "none")]
    # A fork while a bystander thread holds a module's import lock would deadlock the child.
    if spin_for_events in functions:
        import ctypes
    if accept_connections in functions:
        import socket
    for function in functions:
        threading.Thread(target=function, daemon=True).start()


start_bystander()
