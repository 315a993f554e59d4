"""Helpers shared by the benchmarks."""

import contextlib
import pathlib
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator

ROOT = pathlib.Path(__file__).resolve().parent.parent
HANGTRAP = str(ROOT / "build/hangtrap")
TARGET = str(ROOT / "build/bench/bench-target")
LOOP = 'for ((run = 1; run <= $1 && SECONDS < $2; ++run)); do HANGTRAP_RUN=$run timeout $3 "${@:4}" >$run.log 2>&1 || echo $run; done'


def run_shell_loop(runs: int, seconds: int, timeout: int, command: list[str]) -> tuple[float, int]:
    """Returns the wall time of a bash loop around `command`, and the number of runs that failed or timed out."""
    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        output = subprocess.check_output(
            ["bash", "-c", LOOP, "loop", str(runs), str(seconds), str(timeout), *command], cwd=directory
        )
        return time.perf_counter() - start, len(output.split())


@contextlib.contextmanager
def start_process(command: list[str], prints_ready: bool = True) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            if prints_ready and process.stdout:
                process.stdout.readline()
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def start_single_run(directory: str, options: list[str], command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    """Starts hangtrap in its own process group for one run of `command`, with a 1 h stall timeout. The run must pass."""
    with subprocess.Popen(
        [HANGTRAP, "run", "--runs", "1", "--stall", "1h", "--out", f"{directory}/out", *options, "--", *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    ) as hangtrap:
        try:
            yield hangtrap
        except BaseException:
            hangtrap.terminate()
            raise
    if hangtrap.returncode != 0:
        raise subprocess.CalledProcessError(hangtrap.returncode, command)


@contextlib.contextmanager
def enforce_timeout(seconds: float) -> Iterator[None]:
    """Raises TimeoutError after `seconds`. Otherwise a run that fails to start would leave the caller blocked on its pipe."""

    def raise_timeout(*_: object) -> None:
        raise TimeoutError(f"no result after {seconds:.0f} s")

    signal.signal(signal.SIGALRM, raise_timeout)
    signal.alarm(round(seconds))
    try:
        yield
    finally:
        signal.alarm(0)


def get_child_pids(pid: int) -> list[int]:
    """Returns the children of all threads of `pid`. Threads may exit during the scan."""
    children: list[int] = []
    for thread in pathlib.Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            children += map(int, (thread / "children").read_text().split())
    return children


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_table_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
