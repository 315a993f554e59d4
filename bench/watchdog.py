#!/usr/bin/env python3
"""Compares the watchdog, with its default limits, with a shell loop that uses timeout."""

import argparse
import json
import os
import pathlib
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmark_helpers import HANGTRAP, ROOT, TARGET, get_child_pids, print_table_header, print_row, run_shell_loop


def run_campaign(options: list[str], command: list[str]) -> tuple[float, list[dict[str, Any]]]:
    """Returns the campaign's wall time and its completed runs."""
    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        subprocess.run([HANGTRAP, "run", "--out", directory, *options, "--", *command], capture_output=True, check=False)
        elapsed = time.perf_counter() - start
        lines = pathlib.Path(directory, "journal/1.jsonl").read_text().splitlines()[1:]
    return elapsed, [run for run in map(json.loads, lines) if run["outcome"] != "lost"]


def get_hangtrap_cpu_seconds(pid: int) -> float:
    """Returns the CPU time of hangtrap's processes, including exited threads and excluding the run."""
    if not pathlib.Path(f"/proc/{pid}/comm").read_text().startswith(("hangtrap", "run-keeper", "run-guard")):
        return 0
    children = get_child_pids(pid)
    process_clock = (~pid << 3) | 2
    return time.clock_gettime(process_clock) + sum(get_hangtrap_cpu_seconds(child) for child in children)


def measure_cpu_overhead(mode: str, seconds: int) -> float:
    with tempfile.TemporaryDirectory() as directory:
        command = [HANGTRAP, "run", "--out", directory, "--", TARGET, mode, "256"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as watcher:
            time.sleep(seconds)
            used = get_hangtrap_cpu_seconds(watcher.pid)
            watcher.terminate()
    return used / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="duration of each tool's campaign")
    parser.add_argument("--limit", type=int, default=30, help="the loop's timeout in seconds")
    arguments = parser.parse_args()
    os.environ.pop("HANGTRAP_RULES", None)

    print_table_header("Measure", "hangtrap", f"Loop with timeout {arguments.limit}", "Ratio")
    for mode, label in (("chatty", "that prints"), ("silent", "that is silent")):
        print_row(f"Watching a 256-thread run {label}", f"{measure_cpu_overhead(mode, 30):.2%} of a core", "", "")

    deadlock = run_campaign(["--runs", "2"], [str(ROOT / "build/tests/programs/two_locks")])[1][-1]["duration"]
    print_row("Deadlock to verdict", f"{deadlock:.2f} s", f"{arguments.limit} s", f"{arguments.limit / deadlock:.0f}x")

    # The three campaigns mostly wait, so they run at the same time.
    with ThreadPoolExecutor() as executor:
        loop = executor.submit(run_shell_loop, 10**9, arguments.seconds, arguments.limit, [TARGET, "flaky"])
        campaigns = {
            label: executor.submit(run_campaign, ["--for", str(arguments.seconds)], [TARGET, mode])
            for mode, label in (("flaky", "Lost wake-up"), ("polling", "Polling loop"))
        }
    loop_elapsed, loop_hangs = loop.result()
    for label, campaign in campaigns.items():
        elapsed, runs = campaign.result()
        hangs = [run["duration"] for run in runs if run["outcome"] == "hang"]
        for measure, seconds in (("first hang", hangs[0]), ("median hang", statistics.median(hangs))):
            print_row(f"{label}: {measure} to verdict", f"{seconds:.1f} s", f"{arguments.limit} s", f"{arguments.limit / seconds:.1f}x")
        hangtrap_rate, loop_rate = len(hangs) / elapsed * 3600, loop_hangs / loop_elapsed * 3600
        print_row(f"{label}: hangs caught per hour", f"{hangtrap_rate:.0f}", f"{loop_rate:.0f}", f"{hangtrap_rate / loop_rate:.1f}x")


if __name__ == "__main__":
    main()
