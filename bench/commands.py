#!/usr/bin/env python3
"""Times every subcommand on a small input, a large one, and one ten times as large."""

import argparse
import json
import os
import pathlib
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator

from benchmark_helpers import HANGTRAP, ROOT, TARGET, print_table_header, print_row, start_process

CALLS = str(ROOT / "build/bench/bench-calls")
# The name of what was timed, and its cell in the table.
Timings = Iterator[tuple[str, str]]


def time_hangtrap(*arguments: str) -> str:
    """Wall time, and the peak memory of the largest process."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen([HANGTRAP, *arguments], stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            errors.seek(0)
            raise RuntimeError(f"{arguments}: {errors.read().decode()}")
    return f"{seconds:.2f} s, {usage.ru_maxrss // 1024} MiB"


def time_reading_commands(directory: str) -> Timings:
    yield "`report`", time_hangtrap("report", directory)
    yield "`bundle`", time_hangtrap("bundle", directory)
    yield "`compare`", time_hangtrap("compare", directory, f"{directory}/bundle.zip")


def time_with_threads(count: int) -> Timings:
    with start_process([TARGET, "threads", str(count)]) as target:
        yield "`stacks`", time_hangtrap("stacks", str(target.pid))
        yield "`attach`", time_hangtrap("attach", "--out", "attached", str(target.pid))
        yield "`watch --stall 1s`", time_hangtrap("watch", "--stall", "1s", "--out", "watched", str(target.pid))
    yield from time_reading_commands("attached")


def time_with_processes(count: int) -> Timings:
    yield (
        "`run --stall 1s`, to the end of their hang",
        time_hangtrap(
            "run",
            "--runs",
            "1",
            "--stall",
            "1s",
            "--out",
            "output",
            "--",
            "bash",
            "-c",
            f"for ((n = 0; n < {count}; ++n)); do sleep 600 & done; wait",
        ),
    )
    yield "`bundle`", time_hangtrap("bundle", "output")


def time_with_runs(count: int) -> Timings:
    """Builds the journal by repeating the runs of a real one under new run numbers."""
    time_hangtrap(
        "run", "--runs", "50", "--vary", "n=0,1", "--out", "output", "--", "sh", "-c", "exit $((HANGTRAP_RUN % 7 ? 0 : {n}))"
    )
    journal = pathlib.Path("output/journal/1.jsonl")
    header, *lines = journal.read_text().splitlines()
    entries = [json.loads(line) for line in lines]
    with journal.open("w") as out:
        print(header, file=out)
        for repetition in range(count // 100):
            for entry in entries:
                print(json.dumps(entry | {"number": entry["number"] + 100 * repetition}, separators=(",", ":")), file=out)
    yield from time_reading_commands("output")
    yield "`resume`, for one more run", time_hangtrap("resume", "output", "--runs", str(count // 2 + 1))


def time_with_findings(count: int) -> Timings:
    yield "`run`", time_hangtrap("run", "--runs", str(count), "--out", "output", "--", TARGET, "crash")
    yield from time_reading_commands("output")


def time_with_configurations(count: int) -> Timings:
    values = [",".join(map(str, range(size))) for size in (10, count // 10)]
    yield (
        "`run`, each once",
        time_hangtrap(
            "run",
            "--runs",
            "1",
            "--vary",
            f"a={values[0]}",
            "--vary",
            f"b={values[1]}",
            "--out",
            "output",
            "--",
            "test",
            "{a}",
            "-ne",
            "3",
            "-o",
            "{b}",
            "-lt",
            "0",
        ),
    )
    yield from time_reading_commands("output")


def time_with_output(mebibytes: int) -> Timings:
    generator = f"seq 1000000000 | head -c {mebibytes}M"
    yield (
        "`run --fail-on`",
        time_hangtrap("run", "--runs", "1", "--fail-on", "ERROR_[A-Z]+", "--out", "output", "--", "sh", "-c", generator),
    )
    start = time.perf_counter()
    subprocess.run(f"{generator} | tee log | grep -E 'ERROR_[A-Z]+'", shell=True, check=False)
    yield "Baseline: `tee` and `grep`", f"{time.perf_counter() - start:.2f} s"


def time_with_calls(count: int) -> Timings:
    pathlib.Path("once").write_text("\n")
    yield (
        "`run --record`",
        time_hangtrap(
            "run", "--record", "--runs", "1", "--input", "once", "--out", "output", "--", CALLS, "launch", str(count // 2)
        ),
    )
    yield "`reproducer`", time_hangtrap("reproducer", "output")


def time_shrink(value: int) -> Timings:
    time_hangtrap("run", "--runs", "6", "--set", f"n={value}", "--out", "output", "--", "test", "{n}", "-lt", str(value // 3))
    yield "`shrink`", time_hangtrap("shrink", "output")


def time_machine_queries(_: int) -> Timings:
    yield "`doctor`", time_hangtrap("doctor")
    yield "`scenarios`", time_hangtrap("scenarios")


INPUTS: dict[str, tuple[Callable[[int], Timings], tuple[int, ...]]] = {
    "threads": (time_with_threads, (20, 1_000, 10_000)),
    "processes": (time_with_processes, (4, 100, 1_000)),
    "runs": (time_with_runs, (100, 100_000, 1_000_000)),
    "different crashes": (time_with_findings, (2, 30, 300)),
    "configurations": (time_with_configurations, (10, 100, 1_000)),
    "MiB of output": (time_with_output, (1, 100, 1_000)),
    "GPU calls": (time_with_calls, (200, 100_000, 1_000_000)),
    "as a setting": (time_shrink, (10, 100_000, 1_000_000)),
    "machine": (time_machine_queries, (1,)),
}


def run_in_temporary_directory(measure: Callable[[int], Timings], size: int) -> dict[str, str]:
    os.chdir(directory := tempfile.mkdtemp())
    try:
        return dict(measure(size))
    finally:
        shutil.rmtree(directory)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"inputs to measure: {', '.join(INPUTS)}")
    print_table_header("Input", "Command", "Small", "Large", "10x large")
    for name in parser.parse_args().only or INPUTS:
        measure, sizes = INPUTS[name]
        columns = [run_in_temporary_directory(measure, size) for size in sizes]
        label = f"{'; '.join(f'{size:,}' for size in sizes)} {name}"
        for command in columns[0]:
            print_row(label, command, *(column[command] for column in columns), *[""] * (3 - len(sizes)))
            label = ""
