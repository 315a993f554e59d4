"""Compares runs of a program that cannot pause by itself. The runs alternate in short time slices: each is continued
and stopped together with its hangtrap, so that all see the same system conditions."""

import contextlib
import dataclasses
import os
import pathlib
import random
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator

from benchmark_helpers import enforce_timeout, start_single_run

# Stopping and continuing a thread takes about 50 µs, and a recording hangtrap has one more thread.
SLICE_SECONDS = 0.04
# Seconds for hangtrap to finish its startup.
STARTUP_DELAY = 0.03
PAIR_TIMEOUT = 300


@dataclasses.dataclass
class StoppedRun:
    hangtrap: subprocess.Popen[bytes]
    program: int  # a pidfd
    seconds: float = 0
    has_ended: bool = False

    def signal_hangtrap(self, number: signal.Signals) -> None:
        # The reader is in a child of the process that was started here.
        os.killpg(self.hangtrap.pid, number)

    def signal_program(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.program, number)

    def run_slice(self) -> None:
        """Runs the program for one time slice and adds the elapsed time. hangtrap runs only within that interval."""
        start = time.perf_counter()
        self.signal_program(signal.SIGCONT)
        self.signal_hangtrap(signal.SIGCONT)
        self.has_ended = bool(select.select([self.program], [], [], SLICE_SECONDS)[0])
        self.signal_hangtrap(signal.SIGSTOP)
        self.signal_program(signal.SIGSTOP)
        self.seconds += time.perf_counter() - start


def is_stopped(pid: int) -> bool:
    return "\nState:\tT" in pathlib.Path(f"/proc/{pid}/status").read_text()


@contextlib.contextmanager
def start_stopped_run(command: list[str], options: list[str]) -> Iterator[StoppedRun]:
    with tempfile.TemporaryDirectory() as directory:
        pid = pathlib.Path(directory, "pid")
        os.mkfifo(pid)
        wrapped_command = ["sh", "-c", 'echo $$ >"$1"; shift; kill -STOP $$; exec "$@"', "sh", str(pid), *command]
        with start_single_run(directory, options, wrapped_command) as hangtrap:
            program = int(pid.read_text())
            run = StoppedRun(hangtrap, os.pidfd_open(program))
            try:
                while not is_stopped(program):
                    time.sleep(0.001)
                time.sleep(STARTUP_DELAY)
                run.signal_hangtrap(signal.SIGSTOP)
                yield run
            finally:
                run.signal_program(signal.SIGCONT)
                run.signal_hangtrap(signal.SIGCONT)
                os.close(run.program)


def measure_in_time_slices(command: list[str], variants: list[list[str]]) -> list[float]:
    """Returns the run time in seconds of each variant, which is a list of options for `hangtrap run`."""
    with enforce_timeout(PAIR_TIMEOUT), contextlib.ExitStack() as stack:
        runs = {
            variant: stack.enter_context(start_stopped_run(command, variants[variant]))
            for variant in random.sample(range(len(variants)), len(variants))
        }
        while active_runs := [run for run in runs.values() if not run.has_ended]:
            for run in active_runs:
                run.run_slice()
        return [runs[variant].seconds for variant in sorted(runs)]
