"""Compares concurrent runs of a program that alternate on one CPU, so that all see the same system conditions.
For each line on stdin, the program executes one batch of work and prints how long it took."""

import contextlib
import os
import pathlib
import random
import signal
import tempfile
import time
from collections.abc import Callable, Iterator

from benchmark_helpers import enforce_timeout, start_single_run

WARMUP_ROUND_COUNT = 5
STARTUP_TIMEOUT = 300


@contextlib.contextmanager
def start_batch_run(
    command: list[str], options: list[str], processor: int, suspends_hangtrap: bool
) -> Iterator[Callable[[], float]]:
    """Yields a function that executes one batch and returns its measurement."""
    with tempfile.TemporaryDirectory() as directory:
        requests, responses = (pathlib.Path(directory, name) for name in ("requests", "responses"))
        os.mkfifo(requests)
        os.mkfifo(responses)
        wrapped_command = [
            "sh",
            "-c",
            'exec <"$1" >"$2"; shift 2; echo $$; exec "$@"',
            "sh",
            str(requests),
            str(responses),
            *command,
        ]
        with (
            start_single_run(directory, options, wrapped_command) as hangtrap,
            requests.open("w") as request_pipe,
            responses.open() as response_pipe,
        ):

            def run_batch() -> float:
                if suspends_hangtrap:
                    os.killpg(hangtrap.pid, signal.SIGCONT)
                print(file=request_pipe, flush=True)
                # OpenMM prints its warnings there too.
                measurement = float(next(line for line in response_pipe if line[0].isdigit()))
                if suspends_hangtrap:
                    os.killpg(hangtrap.pid, signal.SIGSTOP)
                return measurement

            main_thread = int(response_pipe.readline())
            # Set the affinity after the first batch; otherwise the runtime's threads would inherit it.
            run_batch()
            os.sched_setaffinity(main_thread, {processor})
            try:
                yield run_batch
            finally:
                os.killpg(hangtrap.pid, signal.SIGCONT)


def measure_alternating_batches(
    command: list[str], variants: list[list[str]], seconds: float, suspends_hangtrap: bool
) -> list[list[float]]:
    """Returns, for each round, the measurement of each variant, which is a list of options for `hangtrap run`.
    With `suspends_hangtrap`, a variant's hangtrap is stopped between its batches, so that its reader does not slow
    down the other variant."""
    processor = random.choice(sorted(os.sched_getaffinity(0)))
    order = random.sample(range(len(variants)), len(variants))
    with enforce_timeout(STARTUP_TIMEOUT + seconds), contextlib.ExitStack() as stack:
        runs = {
            variant: stack.enter_context(start_batch_run(command, variants[variant], processor, suspends_hangtrap))
            for variant in order
        }
        rounds: list[list[float]] = []
        end = time.monotonic() + seconds
        while len(rounds) <= WARMUP_ROUND_COUNT or time.monotonic() < end:
            random.shuffle(order)
            measurements = {variant: runs[variant]() for variant in order}
            rounds.append([measurements[variant] for variant in sorted(measurements)])
        return rounds[WARMUP_ROUND_COUNT:]
