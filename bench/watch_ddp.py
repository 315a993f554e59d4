#!/usr/bin/env python3
"""Measures what `hangtrap watch` adds to a DDP step. Run it with a Python that has PyTorch."""

import argparse
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

import benchmark_helpers

RANK_COUNT = 2
WARMUP_SECONDS = 3.0


def train_model(seconds: float) -> None:
    """Runs as one rank. Rank 0 prints each step, and finally the mean step time in seconds."""
    import torch
    import torch.distributed as distributed

    distributed.init_process_group("gloo")
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(4))))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    batch = torch.randn(128, 512)

    def measure_steps(duration: float) -> float:
        start = time.perf_counter()
        step_count = 0
        is_finished = torch.zeros(1)
        while not is_finished.item():
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
            step_count += 1
            is_finished[0] = time.perf_counter() - start > duration
            distributed.all_reduce(is_finished)
            if distributed.get_rank() == 0:
                print("step", step_count, flush=True)
        return (time.perf_counter() - start) / step_count

    measure_steps(WARMUP_SECONDS)
    step_time = measure_steps(seconds)
    if distributed.get_rank() == 0:
        print("mean", step_time, flush=True)
    distributed.destroy_process_group()


def measure_step_time(prefix: list[str], seconds: float) -> float:
    """Returns the mean step time of one job, whose output goes to a file as in a batch job."""
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--nproc-per-node={RANK_COUNT}"]
    with tempfile.TemporaryDirectory() as directory:
        log_path = pathlib.Path(directory, "job.log")
        with log_path.open("w") as log:
            subprocess.run(
                [*prefix, *torchrun, str(pathlib.Path(__file__).resolve()), f"--seconds={seconds}"],
                stdout=log,
                stderr=log,
                cwd=directory,
                env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
                check=True,
                timeout=seconds + 300,
            )
        return next(float(line.split()[1]) for line in log_path.read_text().splitlines() if line.startswith("mean "))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=10, help="number of pairs of jobs, at least 2")
    parser.add_argument("--seconds", type=float, default=20, help="measured duration of each job")
    parser.add_argument("--hangtrap", default=benchmark_helpers.HANGTRAP)
    options = parser.parse_args()
    if "LOCAL_RANK" in os.environ:
        train_model(options.seconds)
        return
    prefixes = {"plain": [], "watched": [os.path.abspath(options.hangtrap), "watch", "--"]}
    step_times: dict[str, list[float]] = {name: [] for name in prefixes}
    for pair in range(options.pairs):
        # Alternating the order cancels a drift in the machine's speed.
        for name in sorted(prefixes, reverse=pair % 2 == 1):
            step_times[name].append(measure_step_time(prefixes[name], options.seconds))
    overheads = [100 * (watched / plain - 1) for plain, watched in zip(step_times["plain"], step_times["watched"])]
    benchmark_helpers.print_table_header("Step", "Step under watch", "Added", "Standard error", "Target")
    benchmark_helpers.print_row(
        *(f"{1000 * statistics.mean(times):.2f} ms" for times in step_times.values()),
        f"{statistics.mean(overheads):+.2f}%",
        f"{statistics.stdev(overheads) / len(overheads) ** 0.5:.2f}%",
        "under 1%",
    )


if __name__ == "__main__":
    main()
