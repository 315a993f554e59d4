#!/usr/bin/env python3
"""Measures the overhead of --record: per call, compared with ltrace, and for programs that launch many small kernels."""
import argparse
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable

from alternating_batches import measure_alternating_batches
from benchmark_helpers import ROOT, print_row, print_table_header
from time_slicing import measure_in_time_slices

CALLS = str(ROOT / "build/bench/bench-calls")
DOUBLES = ROOT / "build/tests/doubles"
ON_TEST_DRIVER = ["env", f"ZE_ENABLE_ALT_DRIVERS={DOUBLES}/libze_double.so"]
ON_CPU_AGENT = ["sh", "-c", 'LD_PRELOAD="$0:$LD_PRELOAD" exec "$@"', f"{DOUBLES}/libkfd_shim.so",
                "env", f"KFD_SHIM_TOPOLOGY={ROOT}/tests/doubles/cpu-topology"]
# The options of the variant that is compared with a plain run.
VARIANTS = {"record": ["--record"], "nothing": [],
         "passing-layer": ["--set", f"env.OPENCL_LAYERS={ROOT}/build/bench/libbench-passing-layer.so"]}
PARTS = ["calls", "clpeak", "launches", "openmm", "large-openmm", "droplet"]
PAIR_SECONDS = 5

# A plain run's measurement, and the ratio of a recorded run's to it.
Pair = tuple[float, float]


def get_interquartile_mean(values: Iterable[float]) -> float:
    """Returns the mean of the middle half of `values`, which ignores outliers."""
    ordered = sorted(values)
    quarter = len(ordered) // 4
    return statistics.mean(ordered[quarter:len(ordered) - quarter])


def measure_pair_in_batches(command: list[str], options: list[str], suspends_hangtrap: bool = False) -> Pair:
    rounds = measure_alternating_batches(command, [[], options], PAIR_SECONDS, suspends_hangtrap)
    return get_interquartile_mean(plain for plain, _ in rounds), get_interquartile_mean(recorded / plain for plain, recorded in rounds)


def measure_pair_in_slices(command: list[str], options: list[str]) -> Pair:
    plain, recorded = measure_in_time_slices(command, [[], options])
    return plain, recorded / plain


def measure_call_overhead(options: list[str]) -> None:
    print_table_header("Call", "Plain", "Added by `--record`", "Added by ltrace", "Ratio")
    # Fewer calls per batch than the trace buffer holds, so that the reader loses none.
    calls = "10000"
    for mode, name in [("argument", "`clSetKernelArg`"), ("poll", "`clGetEventInfo`, polling")]:
        plain, factor = measure_pair_in_batches([CALLS, mode, calls], options)
        added = plain * (factor - 1)
        ltrace_cells = ["", ""]
        if shutil.which("ltrace"):
            traced = float(subprocess.check_output(["ltrace", "-o", "/dev/null", "-e", "cl*@MAIN", CALLS, mode, calls], input=b"\n")) - plain
            ltrace_cells = [f"{traced:,.0f} ns", f"{traced / added:,.0f}x"]
        print_row(name, f"{plain:.0f} ns", f"{added:.0f} ns", *ltrace_cells)
    if not DOUBLES.exists():
        return
    for launcher, mode, name in [(ON_TEST_DRIVER, "level-zero", "A Level Zero query, on the test driver"),
                                 (ON_CPU_AGENT, "signal-store", "`hsa_signal_store_screlease`"),
                                 (ON_CPU_AGENT, "signal-load", "`hsa_signal_load_scacquire`, polling")]:
        plain, factor = measure_pair_in_batches([*launcher, CALLS, mode, calls], options)
        print_row(name, f"{plain:.0f} ns", f"{plain * (factor - 1):.0f} ns", "", "")


def measure_program_overhead(name: str, form: str, measure: Callable[[], Pair], seconds: float) -> None:
    end = time.monotonic() + seconds
    pairs: list[Pair] = []
    while len(pairs) < 4 or time.monotonic() < end:
        pairs.append(measure())
    changes = [100 * (factor - 1) for _, factor in pairs]
    rng = random.Random(1)
    bounds = statistics.quantiles((get_interquartile_mean(rng.choices(changes, k=len(changes))) for _ in range(2000)), n=40)
    print_row(name, len(pairs), form.format(get_interquartile_mean(plain for plain, _ in pairs)),
        f"{get_interquartile_mean(changes):+.1f}% ({bounds[0]:+.1f}% to {bounds[-1]:+.1f}%)")


def measure_programs(arguments: argparse.Namespace, options: list[str]) -> None:
    def make_measurement(*command: str) -> Callable[[], Pair]:
        return lambda: measure_pair_in_batches(list(command), options, suspends_hangtrap=True)

    workload = [arguments.python, str(ROOT / "bench/openmm_workload.py")]
    programs = {
        # The sizes of two of OpenMM's own benchmarks, DHFR and ApoA1.
        "openmm": ("A step of OpenMM, with 24,000 atoms", "{:,.1f} µs", make_measurement(*workload, "box", "20", arguments.steps)),
        "large-openmm": ("A step of OpenMM, with 89,000 atoms", "{:,.1f} µs", make_measurement(*workload, "box", "31", arguments.steps)),
        # So small that PoCL too gets tens of thousands of launches a second.
        "droplet": ("A step of OpenMM, with 192 atoms in a vacuum", "{:,.1f} µs", make_measurement(*workload, "droplet", "4", arguments.steps)),
        "clpeak": ("`clpeak --kernel-latency`", "{:.3f} s", lambda: measure_pair_in_slices([arguments.clpeak, "--kernel-latency"], options)),
        "launches": ("A launch with a new argument, and `clFinish` after every hundredth", "{:,.0f} ns", make_measurement(CALLS, "launch", "15000"))}
    chosen = [programs[part] for part in arguments.parts if part in programs]
    if chosen:
        print_table_header("Program", "Pairs", "Plain", "Change, with its 95% interval")
    for program in chosen:
        measure_program_overhead(*program, arguments.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS[:3])
    parser.add_argument("--seconds", type=float, default=120, help="measurement time per program")
    parser.add_argument("--clpeak", default="clpeak")
    parser.add_argument("--python", default="python3", help="a Python interpreter that has OpenMM")
    parser.add_argument("--steps", default="200", help="OpenMM steps per batch, which should last 40 ms or more")
    parser.add_argument("--control", nargs="?", choices=["nothing", "passing-layer"], const="nothing", help="measure this in place of the recorder")
    arguments = parser.parse_args()
    options = VARIANTS[arguments.control or "record"]
    if "calls" in arguments.parts:
        measure_call_overhead(options)
    measure_programs(arguments, options)


if __name__ == "__main__":
    main()
