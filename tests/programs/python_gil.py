"""The main thread blocks while it holds the GIL, for which another thread then waits."""
import ctypes
import threading


def spin_forever():
    while True:
        pass


threading.Thread(target=spin_forever, name="waiter", daemon=True).start()
libc = ctypes.PyDLL(None)
libc.write(1, b"ready\n", 6)
libc.pause()
