"""Eight threads wait, twenty Python frames deep."""
import threading


def descend(depth: int, arrived: threading.Barrier) -> None:
    if depth > 0:
        return descend(depth - 1, arrived)
    if arrived.wait() == 0:
        print("ready", flush=True)
    threading.Event().wait()


barrier = threading.Barrier(8)
for _ in range(7):
    threading.Thread(target=descend, args=(20, barrier)).start()
descend(20, barrier)
