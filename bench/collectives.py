#!/usr/bin/env python3
"""Times how long a real DDP job stalls in its first run before hangtrap displays the rank at fault."""

import os
import pathlib
import signal
import subprocess
import tempfile
import time

from benchmark_helpers import HANGTRAP, ROOT, enforce_timeout, print_row, print_table_header

JOB = [
    str(ROOT / "build/pytorch/bin/python"),
    *"-m torch.distributed.run --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1".split(),
    "--nproc-per-node=2",
    str(ROOT / "tests/programs/ddp_job.py"),
]


def measure_display_delay(fault: str) -> float:
    with (
        tempfile.TemporaryDirectory() as directory,
        subprocess.Popen(
            [HANGTRAP, "run", "--runs", "1", "--", *JOB, fault],
            cwd=directory,
            env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as hangtrap,
    ):
        try:
            with enforce_timeout(300):
                next(line for line in hangtrap.stdout or [] if "rank 1 never entered" in line)
            return time.time() - (pathlib.Path(directory) / "last-step").stat().st_mtime
        finally:
            hangtrap.send_signal(signal.SIGINT)
            hangtrap.communicate()


if __name__ == "__main__":
    print_table_header("Fault of rank 1", "From its last step to the displayed diagnosis")
    for name in ("event", "loader", "poll"):
        print_row(name, f"{measure_display_delay(name):.1f} s")
