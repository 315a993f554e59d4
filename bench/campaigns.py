#!/usr/bin/env python3
"""Compares the run rate with a shell loop's, and times `report` and `bundle` on a long and on a typical campaign."""

import argparse
import json
import os
import pathlib
import statistics
import subprocess
import tempfile
import time

from benchmark_helpers import HANGTRAP, TARGET, get_child_pids, print_table_header, print_row, run_shell_loop, start_process

TRIVIAL = ["/bin/true"]


def time_command(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, capture_output=True, check=False)
    return time.perf_counter() - start


def format_median_time(command: list[str]) -> str:
    return f"{statistics.median(time_command(command) for _ in range(5)) * 1000:,.0f} ms"


def time_with_hyperfine(runs: int, command: list[str], directory: str) -> float:
    subprocess.run(
        ["hyperfine", "-N", "--runs", str(runs), "--export-json", f"{directory}/hyperfine.json", " ".join(command)],
        capture_output=True,
        check=True,
    )
    return float(json.loads(pathlib.Path(directory, "hyperfine.json").read_text())["results"][0]["mean"]) * runs


def measure_run_rates(runs: int) -> None:
    """Each rate is the median of five rounds that alternate the tools. hangtrap's includes its startup and report."""
    print_table_header("Command", "hangtrap", "bash loop with timeout and a log", "Ratio", "hyperfine (minimum overhead)")
    for command in (TRIVIAL, ["/bin/echo", "hello"]):
        rounds = []
        for _ in range(5):
            with tempfile.TemporaryDirectory() as directory:
                hangtrap_result = time_command(
                    [HANGTRAP, "run", "--runs", str(runs), "--out", f"{directory}/output", "--", *command]
                )
                rounds.append(
                    (hangtrap_result, run_shell_loop(runs, 3600, 30, command)[0], time_with_hyperfine(runs, command, directory))
                )
        hangtrap_result, loop, hyperfine_rate = (runs / statistics.median(durations) for durations in zip(*rounds))
        print_row(
            f"`{' '.join(command)}`",
            f"{hangtrap_result:,.0f} runs/s",
            f"{loop:,.0f} runs/s",
            f"{hangtrap_result / loop:.1f}x",
            f"{hyperfine_rate:,.0f} runs/s",
        )


def get_resource_usage(pid: int) -> tuple[int, int]:
    """Returns the resident KiB and the descriptor count of hangtrap's own processes."""
    proc = pathlib.Path(f"/proc/{pid}")
    try:
        if not (proc / "comm").read_text().startswith(("hangtrap\n", "run-keeper", "run-guard")):
            return 0, 0
        totals = [(int((proc / "statm").read_text().split()[1]) * 4, len(os.listdir(proc / "fd")))]
        if (proc / "comm").read_text() != "run-keeper\n":
            totals += [get_resource_usage(child) for child in get_child_pids(pid)]
    except OSError:
        return 0, 0
    return sum(usage[0] for usage in totals), sum(usage[1] for usage in totals)


def measure_long_campaign(runs: int, directory: str) -> None:
    command = [
        HANGTRAP,
        "run",
        "--runs",
        str(runs // 2),
        "--vary",
        "env.N=1,2",
        "--jobs",
        "2",
        "--out",
        directory,
        "--",
        *TRIVIAL,
    ]
    samples = []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as campaign:
        while campaign.poll() is None:
            time.sleep(1)
            samples.append(get_resource_usage(campaign.pid))
    tenth = max(1, len(samples) // 10)
    early, late = samples[tenth : 2 * tenth], samples[-2 * tenth : -tenth]
    print_table_header(f"{runs:,} runs, two jobs", "Measured")
    print_row(
        "Memory, early and late", " and ".join(f"{max(usage[0] for usage in part) / 1024:.1f} MiB" for part in (early, late))
    )
    print_row("Descriptors, early and late", " and ".join(str(max(usage[1] for usage in part)) for part in (early, late)))
    print_row("`report`", format_median_time([HANGTRAP, "report", directory]))
    print_row("`bundle`", format_median_time([HANGTRAP, "bundle", directory]))


def measure_bundles(directory: str) -> None:
    time_command([HANGTRAP, "run", "drill", "--runs", "6", "--vary", "every=3,4", "--out", f"{directory}/drill"])
    with start_process([TARGET, "threads", "2000"]) as target:
        time_command([HANGTRAP, "attach", "--out", f"{directory}/threads", str(target.pid)])
    print_table_header("Output directory", "`report`", "`bundle`", "`bundle --private`", "`report` of the bundle")
    for name, label in (("drill", "A campaign with hangs in OpenCL"), ("threads", "A snapshot of 2,000 threads")):
        path = f"{directory}/{name}"
        print_row(
            label,
            *(
                format_median_time([HANGTRAP, *arguments])
                for arguments in (
                    ["report", path],
                    ["bundle", path],
                    ["bundle", path, "--private"],
                    ["report", f"{path}/bundle.zip", "--out", f"{directory}/read"],
                )
            ),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5000, help="runs per round of the comparison with the shell loop; 0 skips it")
    parser.add_argument("--long", type=int, default=1_000_000, help="runs of the long campaign; 0 skips it")
    arguments = parser.parse_args()
    if arguments.runs:
        measure_run_rates(arguments.runs)
    with tempfile.TemporaryDirectory() as directory:
        measure_bundles(directory)
        if arguments.long:
            measure_long_campaign(arguments.long, f"{directory}/long")


if __name__ == "__main__":
    main()
