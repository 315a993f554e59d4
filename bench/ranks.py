#!/usr/bin/env python3
"""Times the merge of simulated jobs with many ranks, copied from a real job, and compares `attach` on the real job with gdb."""

import contextlib
import json
import os
import pathlib
import subprocess
import tempfile
import time
from collections.abc import Iterator

from benchmark_helpers import HANGTRAP, ROOT, print_table_header, print_row

RANKS = str(ROOT / "build/bench/bench-ranks")


@contextlib.contextmanager
def start_real_job() -> Iterator[int]:
    command = [
        "mpirun.openmpi",
        "--allow-run-as-root",
        "--oversubscribe",
        "--mca",
        "btl",
        "self,vader",
        "-n",
        "8",
        str(ROOT / "build/tests/programs/ranks-ompi-c"),
        "gpu",
        "3",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as launcher:
        try:
            while launcher.stdout and launcher.stdout.readline() not in ("ready\n", ""):
                pass
            yield launcher.pid
        finally:
            launcher.terminate()


def time_command(command: list[str]) -> tuple[float, float]:
    """Returns the wall time in seconds and the peak memory in MiB."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main(directory: pathlib.Path) -> None:
    with start_real_job() as launcher:
        hangtrap_seconds = time_command([HANGTRAP, "attach", str(launcher), "--out", f"{directory}/real"])[0]
        real = json.loads(subprocess.check_output([HANGTRAP, "report", f"{directory}/real", "--json"]))
        gdb_seconds = sum(
            time_command(["gdb", "-batch", "-nx", "-p", str(process["pid"]), "-ex", "thread apply all bt"])[0]
            for process in real["processes"]
            if "rank" in process
        )
    print_table_header("A real job", "`attach`, with its 1.2 s of sampling", "gdb on each rank, one sample", "Ratio")
    print_row(
        "8 ranks of Open MPI", f"{hangtrap_seconds:.2f} s", f"{gdb_seconds:.2f} s", f"{gdb_seconds / hangtrap_seconds:.1f}x"
    )
    print_table_header(
        "Simulated ranks", "Merge", "Merge memory", "`report`", "report.html", "Chromium load time", "`bundle`", "bundle.zip"
    )
    for ranks in (1000, 10_000):
        job = directory / str(ranks)
        subprocess.run([RANKS, "write", f"{directory}/real/snapshot.json", str(job), str(ranks)], check=True)
        merge, memory = time_command([RANKS, "merge", str(job)])
        report, bundle = (time_command([HANGTRAP, command, str(job)])[0] for command in ("report", "bundle"))
        browser = time_command(
            [
                "chromium",
                "--headless",
                "--disable-gpu",
                "--disable-background-networking",
                f"--user-data-dir={directory}/browser",
                *["--no-sandbox"] * (os.geteuid() == 0),
                f"--screenshot={directory}/page.png",
                f"file://{job}/report.html",
            ]
        )[0]
        summary = json.loads(subprocess.check_output([HANGTRAP, "report", str(job), "--json"]))["diagnosis"]["summary"]
        assert f"rank {ranks // 8 * 2 // 3 * 8 + 3} is in clFinish" in summary, summary
        assert f"rank {ranks // 8 * 2 // 3 * 8 + 3} never entered all_reduce #1,207" in summary, summary
        page, zipped = ((job / name).stat().st_size / 1e6 for name in ("report.html", "bundle.zip"))
        print_row(
            f"{ranks:,}",
            f"{merge:.2f} s",
            f"{memory:.0f} MiB",
            f"{report:.2f} s",
            f"{page:.1f} MB",
            f"{browser:.1f} s",
            f"{bundle:.2f} s",
            f"{zipped:.1f} MB",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(pathlib.Path(temporary))
