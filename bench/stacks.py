#!/usr/bin/env python3
"""Compares the time and memory of hangtrap stacks with gdb, eu-stack and py-spy on the same processes."""

import argparse
import dataclasses
import os
import shlex
import shutil
import statistics
import subprocess
import time

from benchmark_helpers import HANGTRAP, ROOT, TARGET, print_table_header, print_row, start_process

Tools = dict[str, list[str]]
WITH_LINES: Tools = {
    "gdb": ["gdb", "-nx", "-batch", "-ex", "set print frame-arguments none", "-ex", "thread apply all bt", "-p"],
    "eu-stack -i -s": ["eu-stack", "-i", "-s", "-p"],
}


@dataclasses.dataclass(order=True)
class Cost:
    milliseconds: float
    mebibytes: float


def run_once(command: list[str], expected_output: bytes) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as tool:
        output = tool.stdout.read() if tool.stdout else b""
        usage = os.wait4(tool.pid, 0)[2]
    cost = Cost((time.perf_counter() - start) * 1000, usage.ru_maxrss / 1024)
    if expected_output not in output:
        raise SystemExit(f"{shlex.join(command)} did not show {expected_output!r}")
    return cost


def compare_tools(label: str, target: int | str, options: list[str], other_tools: Tools, expected_output: bytes, rounds: int) -> None:
    """`target` is a process id or a core file, and is appended to each command."""
    tools = {"hangtrap": [HANGTRAP, "stacks", *options], **other_tools}
    costs: dict[str, list[Cost]] = {name: [] for name in tools}
    for _ in range(rounds):
        for name, command in tools.items():
            costs[name].append(run_once([*command, str(target)], expected_output))
    medians = {name: sorted(tool_costs)[rounds // 2] for name, tool_costs in costs.items()}
    hangtrap_cost = medians.pop("hangtrap")
    other_cost = ", ".join(f"{name} {cost.milliseconds:.0f} ms, {cost.mebibytes:.0f} MiB" for name, cost in medians.items())
    ratio = min(medians.values()).milliseconds / hangtrap_cost.milliseconds
    print_row(label, f"{hangtrap_cost.milliseconds:.1f} ms, {hangtrap_cost.mebibytes:.0f} MiB", other_cost, f"{ratio:.1f}x")


def measure_median_pause(command: list[str], capture_count: int) -> float:
    with start_process([TARGET, "pauses"]) as target:
        for _ in range(capture_count):
            subprocess.run([*command, str(target.pid)], capture_output=True, check=True)
        target.terminate()
        return statistics.median(map(int, target.communicate()[0].split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--large", metavar="COMMAND", help="a large C++ program with debug information that stays alive")
    arguments = parser.parse_args()
    os.environ.pop("DEBUGINFOD_URLS", None)

    print_table_header("Target", "hangtrap", "Other tools", "Speedup over the fastest")
    for threads in (16, 256, 2000):
        with start_process([TARGET, "threads", str(threads)]) as target:
            compare_tools(f"{threads} threads", target.pid, [], WITH_LINES, b"target.cpp:", arguments.rounds)
            if threads == 256:
                compare_tools("256 threads, --json", target.pid, ["--json"], WITH_LINES, b"target.cpp", arguments.rounds)
                compare_tools(
                    "256 threads, --names-only",
                    target.pid,
                    ["--names-only"],
                    {"eu-stack": ["eu-stack", "-p"]},
                    b"descend",
                    arguments.rounds,
                )
    if shutil.which("py-spy"):
        with start_process(["/usr/bin/python3", str(ROOT / "bench/target.py")]) as target:
            other_tools = {"py-spy dump --native": ["py-spy", "dump", "--native", "-p"]}
            compare_tools("Python, --names-only", target.pid, ["--names-only"], other_tools, b"descend", arguments.rounds)
    if arguments.large:
        with start_process(shlex.split(arguments.large), prints_ready=False) as target:
            time.sleep(2)
            compare_tools("Large program", target.pid, [], WITH_LINES, b"main", arguments.rounds)

    hangtrap_cost, other_cost = (
        measure_median_pause([HANGTRAP, "stacks"], 100),
        measure_median_pause(WITH_LINES["eu-stack -i -s"], 20),
    )
    print_row(
        "Pause of a running thread",
        f"{hangtrap_cost:.0f} µs",
        f"eu-stack -i -s {other_cost:.0f} µs",
        f"{other_cost / hangtrap_cost:.1f}x",
    )


if __name__ == "__main__":
    main()
