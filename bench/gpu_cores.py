#!/usr/bin/env python3
"""Compares hangtrap's reader with cuda-gdb on the core of a full GPU. Needs nvcc, cuda-gdb and an NVIDIA GPU.

Exits with status 1 unless the reader takes under 1 s and is at least twice as fast.
"""

import argparse
import json
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

from benchmark_helpers import ROOT

REPETITION_COUNT = 3
LIGHT_CORE_FLAGS = (
    "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory,skip_constbank_memory"
)


def create_full_core(directory: pathlib.Path) -> pathlib.Path:
    """Returns a light core of a kernel that occupies every multiprocessor."""
    program, pipe, core = directory / "core_kernels", directory / "pipe", directory / "core"
    subprocess.run(["nvcc", "-arch=native", "-lineinfo", ROOT / "tests/gpu/core_kernels.cu", "-o", program], check=True)
    environment = os.environ | {
        "CUDA_ENABLE_USER_TRIGGERED_COREDUMP": "1",
        "CUDA_COREDUMP_PIPE": str(pipe),
        "CUDA_COREDUMP_FILE": str(core),
        "CUDA_COREDUMP_GENERATION_FLAGS": LIGHT_CORE_FLAGS,
    }
    with subprocess.Popen([program, "full"], env=environment, cwd=directory, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        process.stdout.readline()
        time.sleep(0.5)  # The launch is asynchronous, and nothing shows when its blocks are resident.
        pipe.write_text("1")
    return core


def measure_command(command: list[str]) -> tuple[float, str]:
    """Returns the median wall time of `command`, and its output."""
    durations = []
    for _ in range(REPETITION_COUNT):
        start = time.perf_counter()
        output = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True)
        durations.append(time.perf_counter() - start)
    return statistics.median(durations), output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reader", default=str(ROOT / "build/bench/bench-gpu-core"))
    reader = parser.parse_args().reader
    with tempfile.TemporaryDirectory() as directory:
        core = create_full_core(pathlib.Path(directory))
        core_size = core.stat().st_size
        reader_time, reader_output = measure_command([reader, str(core)])
        # cuda-gdb only lists the kernels, while the reader also locates every warp.
        debugger_time, debugger_output = measure_command(
            ["cuda-gdb", "-q", "-batch", "-ex", f"target cudacore {core}", "-ex", "info cuda kernels"]
        )
    queue = json.loads(reader_output)["queues"][0]
    if "fill_device" not in queue["kernel"] or "fill_device" not in debugger_output:
        sys.exit("the reader or cuda-gdb did not find the kernel fill_device")
    print(f"core: {core_size / 1e6:.0f} MB, {sum(group['count'] for group in queue['warps'])} warps")
    print(f"hangtrap {reader_time:.3f} s, cuda-gdb {debugger_time:.2f} s: {debugger_time / reader_time:.0f} times as fast")
    return 0 if reader_time < 1 and debugger_time >= 2 * reader_time else 1


if __name__ == "__main__":
    sys.exit(main())
