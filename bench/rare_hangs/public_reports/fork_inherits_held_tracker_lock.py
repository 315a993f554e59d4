"""A resource tracker that is shared by a thread and a forked child process.

Modelled on https://github.com/python/cpython/issues/96971
"""

import multiprocessing
import os
import threading
import time


class ResourceTracker:
    """Writes one record to a pipe for each registered resource."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.read_descriptor, self.write_descriptor = os.pipe()

    def register_resource(self, name: str) -> None:
        with self.lock:
            os.write(self.write_descriptor, f"{name}\n".encode())

    def read_resource_names(self) -> list[str]:
        return os.read(self.read_descriptor, 4096).decode().split()


def allocate_segments(tracker: ResourceTracker, prefix: str, segment_count: int) -> None:
    for index in range(segment_count):
        time.sleep(0.002)  # Simulated allocation latency.
        tracker.register_resource(f"{prefix}_{index}")


def main() -> int:
    tracker = ResourceTracker()
    context = multiprocessing.get_context("fork")
    child = context.Process(target=allocate_segments, args=(tracker, "child", 1))
    allocator = threading.Thread(target=allocate_segments, args=(tracker, "parent", 2))
    allocator.start()
    time.sleep(0.015)  # Simulated read of the child's input.
    child.start()
    allocator.join()
    child.join()
    return 0 if child.exitcode == 0 and len(tracker.read_resource_names()) == 3 else 1


if __name__ == "__main__":
    raise SystemExit(main())
