#!/usr/bin/env python3
"""Measures how often the programs in rare_hangs/ hang: in a plain loop, under peer tools, and under --chaos.

A rate is hangs per hour of run time. On every side, a hung run counts as the mean duration of that side's passing runs, so
the time to detect a hang is excluded. Where a loop has no hang, its rate is given as the 95% upper bound of three hangs.
"""

import argparse
import concurrent.futures
import contextlib
import dataclasses
import json
import os
import pathlib
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmark_helpers import HANGTRAP, ROOT, print_row, print_table_header

PROGRAM_DIRECTORY = ROOT / "bench/rare_hangs"
MPI_LAUNCHER = (
    "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader "
    "--mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1"
).split()
MPI_RANK_COUNTS = {"mpi_consecutive_exchanges_share_tag": 2, "mpi_directory_barrier": 2, "mpi_wildcard_receive": 3}
UPPER_BOUND_HANG_COUNT = 3
CORPUS_CAMPAIGN_COUNT = 4
HEALTHY_SCRIPT = """
import concurrent.futures, multiprocessing, queue, threading
with multiprocessing.Pool(2) as pool:
    assert sum(pool.map(abs, range(20))) == 190
with concurrent.futures.ThreadPoolExecutor(3) as executor:
    assert sum(executor.map(abs, range(20))) == 190
items = queue.Queue(1)
threading.Thread(target=lambda: [items.put(item) for item in range(20)]).start()
assert sum(items.get() for _ in range(20)) == 190
"""


@dataclasses.dataclass
class Measurement:
    pass_count: int = 0
    hang_count: int = 0
    other_count: int = 0
    # Wall time, without that of the runs that did not pass.
    pass_seconds: float = 0

    def get_mean_seconds(self) -> float:
        return self.pass_seconds / max(1, self.pass_count)

    def get_hourly_rate(self, assumed_hang_count: int = 0) -> float:
        run_count = self.pass_count + self.hang_count + self.other_count
        return 3600 * (self.hang_count or assumed_hang_count) / max(1e-9, run_count * self.get_mean_seconds())

    def format_cell(self) -> str:
        rate = f"{'' if self.hang_count else '< '}{self.get_hourly_rate(UPPER_BOUND_HANG_COUNT):,.0f}"
        others = f", {self.other_count} other failures" if self.other_count else ""
        return f"{rate} ({self.hang_count} of {self.pass_count + self.hang_count + self.other_count}{others})"


def build_program(source: pathlib.Path, directory: pathlib.Path) -> list[str]:
    """Compiles `source` into `directory` unless it is up to date there, and returns its command."""
    if source.suffix == ".py":
        return ["/usr/bin/python3", str(source)]
    text = source.read_text()
    rank_count = MPI_RANK_COUNTS.get(source.stem)
    compiler = ["mpicxx.openmpi", "-DOMPI_SKIP_MPICXX"] if rank_count else ["c++"]
    flags = ["-fopenmp"] * ("pragma omp" in text) + ["-lOpenCL"] * ("<CL/" in text)
    executable = directory / source.stem
    if not executable.exists() or executable.stat().st_mtime < source.stat().st_mtime:
        subprocess.run([*compiler, "-std=c++20", "-O2", "-g", "-pthread", source, "-o", executable, *flags], check=True)
    return [*MPI_LAUNCHER, "-n", str(rank_count), str(executable)] if rank_count else [str(executable)]


def run_once(command: list[str], timeout: float) -> int | None:
    """Returns the exit status, or None if the command was terminated after `timeout` seconds."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0) as process:
        # Popen.wait polls at growing intervals if it has a timeout, which would lengthen short runs.
        previous_handler = signal.signal(signal.SIGALRM, lambda *_: os.killpg(process.pid, signal.SIGKILL))
        signal.setitimer(signal.ITIMER_REAL, timeout)
        status = process.wait()
        has_timed_out = signal.setitimer(signal.ITIMER_REAL, 0)[0] == 0
        signal.signal(signal.SIGALRM, previous_handler)
    return None if has_timed_out else status


def measure_loop(command: list[str], seconds: float, timeout: float) -> Measurement:
    measurement = Measurement()
    deadline = time.monotonic() + seconds
    while (start := time.monotonic()) < deadline:
        status = run_once(command, timeout)
        measurement.pass_seconds += time.monotonic() - start if status == 0 else 0
        measurement.pass_count += status == 0
        measurement.hang_count += status is None
        measurement.other_count += status not in (0, None)
    return measurement


def measure_campaign(command: list[str], options: list[str], output_directory: pathlib.Path) -> Measurement:
    """The run time includes hangtrap's own work between runs."""
    subprocess.run([HANGTRAP, "run", "--out", output_directory, *options, "--", *command], capture_output=True, check=False)
    records = map(json.loads, next(output_directory.glob("journal/*.jsonl")).read_text().splitlines()[1:])
    runs = list({run["number"]: run for run in records}.values())
    measurement = Measurement()
    for run, next_run in zip(runs, [*runs[1:], None]):
        if run["outcome"] == "pass":
            measurement.pass_count += 1
            measurement.pass_seconds += next_run["started"] - run["started"] if next_run else run["duration"]
        measurement.hang_count += run["outcome"] == "hang"
        measurement.other_count += run["outcome"] in ("fail", "crash", "timeout")
    return measurement


@contextlib.contextmanager
def start_stress() -> Iterator[None]:
    command = ["stress-ng", "--quiet", "--cpu", "0", "--vm", "1", "--vm-bytes", "128m", "--timeout", "1h"]
    with subprocess.Popen(command) as process:
        try:
            yield
        finally:
            process.terminate()


def can_record_with_rr() -> bool:
    return bool(shutil.which("rr")) and run_once(["rr", "record", "-n", "true"], 20) == 0


def shrink_campaign(output_directory: pathlib.Path, seconds: float) -> str:
    result = subprocess.run([HANGTRAP, "shrink", output_directory, "--json", "--for", f"{seconds}s"], capture_output=True, check=False)
    return json.loads(result.stdout or "{}").get("delay_summary", "not reduced")


def compare_rates(commands: dict[str, list[str]], arguments: argparse.Namespace, directory: pathlib.Path) -> None:
    has_stress = bool(shutil.which("stress-ng")) and not arguments.no_peers
    has_rr = not arguments.no_peers and can_record_with_rr()
    print_table_header("Program", "Plain loop", "stress-ng", "rr --chaos", "--chaos", "Gain", "Gain over peers", "Slowdown")
    gains, peer_gains = [], []
    for name, command in commands.items():
        # Fills the caches, and scales the hang timeout.
        timeout = max(1, 10 * min(measure_loop(command, 1e-3, 20).get_mean_seconds() for _ in range(2)))
        plain = measure_loop(command, arguments.seconds, timeout)
        stressed = recorded = None
        if has_stress:
            with start_stress():
                stressed = measure_loop(command, arguments.seconds, 3 * timeout)
        if has_rr:
            recorded = measure_loop(["rr", "record", "--chaos", *command], arguments.seconds, 10 * timeout)
        options = ["--chaos", "--for", f"{arguments.chaos_seconds or arguments.seconds}s", "--stall", f"{timeout:.3f}s"]
        chaos = measure_campaign(command, options, directory / name)
        peer_rates = [peer.get_hourly_rate(UPPER_BOUND_HANG_COUNT) for peer in (stressed, recorded) if peer]
        gain = chaos.get_hourly_rate() / plain.get_hourly_rate(UPPER_BOUND_HANG_COUNT)
        peer_gain = chaos.get_hourly_rate() / max(peer_rates) if peer_rates else 0
        gains += [gain] * bool(gain)
        peer_gains += [peer_gain] * bool(peer_gain)
        print_row(
            name,
            *(side.format_cell() if side else "not run" for side in (plain, stressed, recorded, chaos)),
            f"{'' if plain.hang_count else '> '}{gain:.1f}" if gain else "no hang",
            f"{peer_gain:.1f}" if peer_gain else "",
            f"{chaos.get_mean_seconds() / max(1e-9, plain.get_mean_seconds()):.1f}",
        )
    for label, values in (("the plain loop", gains), ("the best peer", peer_gains)):
        if values:
            print(f"\nGain over {label}: {statistics.geometric_mean(values):.1f}, in the {len(values)} programs that --chaos hung")
    if arguments.shrink_seconds:
        print_table_header("Program", "After shrink")
        for name in commands:
            print_row(name, shrink_campaign(directory / name, arguments.shrink_seconds))


def count_false_hangs(run_count: int, directory: pathlib.Path) -> None:
    """The slowdown is relative to a campaign without --chaos."""
    numbers = directory / "numbers"
    numbers.write_text("".join(f"{index * 7919 % 100_003}\n" for index in range(150_000)))
    commands = {
        "sort, 4 threads": ["sort", "--parallel=4", "-o", "/dev/null", str(numbers)],
        "xz, 4 threads": ["xz", "-0", "-T4", "--block-size=65536", "-kf", str(numbers)],
        "git grep, 4 threads": ["git", "-C", str(ROOT), "grep", "--threads=4", "-c", "include", "os"],
        "Python pools and queues": ["/usr/bin/python3", "-c", HEALTHY_SCRIPT],
        "clinfo": ["clinfo", "--list"],
    }
    print_table_header("Correct program", "Runs under --chaos", "Hangs", "Other failures", "Slowdown")
    for index, (name, command) in enumerate(commands.items()):
        plain = measure_campaign(command, ["--runs", str(max(5, run_count // 5))], directory / f"plain-{index}")
        chaos = measure_campaign(command, ["--chaos", "--runs", str(run_count)], directory / f"healthy-{index}")
        slowdown = chaos.get_mean_seconds() / max(1e-9, plain.get_mean_seconds())
        print_row(name, run_count, chaos.hang_count, chaos.other_count, f"{slowdown:.1f}")


def count_corpus_false_hangs(run_count: int, directory: pathlib.Path) -> None:
    """Runs the healthy programs of the test corpus under the corpus's short timeouts, several at a time."""
    corpus_directory = ROOT / "tests/corpus"
    os.environ["PYTHONPATH"] = str(corpus_directory)
    os.environ["PATH"] = f"{ROOT}/build/tests/programs:{os.environ['PATH']}"
    names = [line.split()[1] for line in (corpus_directory / "cases.txt").read_text().splitlines() if line.startswith("healthy")]
    options = ["--chaos", "--runs", str(run_count), "--rules", str(corpus_directory / "quick.toml")]

    def measure_program(name: str) -> Measurement:
        interpreter = [str(ROOT / "build/pytorch/bin/python")] * name.startswith("pytorch")
        program = str(corpus_directory / "healthy" / name) if "." in name else name
        working_directory = tempfile.mkdtemp(dir=".")
        return measure_campaign(["env", "-C", working_directory, *interpreter, program], options, directory / name)

    print_table_header("Healthy program", "Passes under --chaos", "Hangs", "Other failures")
    with concurrent.futures.ThreadPoolExecutor(CORPUS_CAMPAIGN_COUNT) as executor:
        for name, measurement in zip(names, executor.map(measure_program, names)):
            print_row(name, measurement.pass_count, measurement.hang_count, measurement.other_count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="programs to measure (default: all)")
    parser.add_argument("--seconds", type=float, default=30, help="wall time for each program and side")
    parser.add_argument("--chaos-seconds", type=float, help="wall time for the --chaos side, if different")
    parser.add_argument("--shrink-seconds", type=float, default=0, help="also shrink each campaign, with this time limit")
    parser.add_argument("--no-peers", action="store_true", help="omit stress-ng and rr")
    parser.add_argument("--healthy-runs", type=int, help="instead, run each correct program this often")
    parser.add_argument("--corpus-runs", type=int, help="instead, run each healthy program of the test corpus this often")
    parser.add_argument("--directory", type=pathlib.Path, help="keep the executables and campaigns here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (arguments.directory or pathlib.Path(temporary_directory)).resolve()
        directory.mkdir(exist_ok=True)
        campaign_directory = pathlib.Path(tempfile.mkdtemp(prefix="campaigns-", dir=directory))
        # A program that is terminated leaves its files in the working directory.
        os.chdir(temporary_directory)
        os.environ["_RR_TRACE_DIR"] = temporary_directory
        if arguments.healthy_runs:
            return count_false_hangs(arguments.healthy_runs, campaign_directory)
        if arguments.corpus_runs:
            return count_corpus_false_hangs(arguments.corpus_runs, campaign_directory)
        sources = {path.stem: path for path in sorted(PROGRAM_DIRECTORY.rglob("*")) if path.suffix in (".cpp", ".py")}
        if unknown_names := set(arguments.names) - set(sources):
            sys.exit(f"no such program: {', '.join(sorted(unknown_names))}")
        commands = {name: build_program(sources[name], directory) for name in arguments.names or sources}
        return compare_rates(commands, arguments, campaign_directory)


if __name__ == "__main__":
    main()
