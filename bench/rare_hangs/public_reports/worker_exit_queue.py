# Shutdown race: a worker is still alive after its last result is consumed, so the main thread waits on an empty queue.
# https://github.com/python/cpython/pull/30470
import queue
import subprocess
import sys
import threading
from collections import deque

PROGRESS_TIMEOUT_SECONDS = 30.0


def run_worker(pending: deque[str], results: queue.Queue[tuple[str, int]]) -> None:
    while True:
        try:
            test_name = pending.popleft()
        except IndexError:
            return
        process = subprocess.run(["/bin/echo", test_name], capture_output=True, check=False)
        results.put((test_name, process.returncode))


def get_result(
    workers: list[threading.Thread], results: queue.Queue[tuple[str, int]]
) -> tuple[str, int] | None:
    if not any(worker.is_alive() for worker in workers) and results.empty():
        return None
    while True:
        try:
            return results.get(timeout=PROGRESS_TIMEOUT_SECONDS)
        except queue.Empty:
            continue


def main() -> int:
    pending = deque(f"test_{index}" for index in range(6))
    results: queue.Queue[tuple[str, int]] = queue.Queue()
    workers = [threading.Thread(target=run_worker, args=(pending, results)) for _ in range(2)]
    for worker in workers:
        worker.start()
    pass_count = 0
    while (result := get_result(workers, results)) is not None:
        test_name, exit_status = result
        print(f"{test_name}: exit_status={exit_status}", flush=True)
        pass_count += exit_status == 0
    return 0 if pass_count == 6 else 1


if __name__ == "__main__":
    sys.exit(main())
