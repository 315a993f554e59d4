"""Waits in two threads, below generators and native calls, and dumps its own stacks on SIGUSR1."""
import faulthandler
import signal
import threading
import time


def größe(item):
    time.sleep(
        1000
    )


def produce():
    yield sorted([1], key=größe)


class Trainer:
    def step(self):
        for _ in produce():
            pass


def listen():
    threading.Event().wait()


faulthandler.register(signal.SIGUSR1, file=1)
threading.Thread(target=listen, daemon=True).start()
print("ready", flush=True)
Trainer().step()
