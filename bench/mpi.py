#!/usr/bin/env python3
"""Measures the CPU time that --record adds to an MPI call, in one rank that communicates with itself."""
import os
import statistics
import subprocess
import sys
import tempfile

from benchmark_helpers import ROOT, print_row, print_table_header

PATTERNS = ["`MPI_Allreduce`", "`MPI_Test`, polling", "`MPI_Irecv`, `MPI_Send`, `MPI_Wait`"]
LOCAL_TRANSPORTS = {"OMPI_MCA_btl": "self", "OMPI_MCA_pml": "ob1", "OMPI_MCA_oob_tcp_if_include": "lo", "UCX_TLS": "self,sm"}


def measure_calls(program: list[str], recorder: str) -> list[str]:
    """Returns, for each pattern, the median time that the library `recorder` adds and the median plain time."""
    output = subprocess.check_output(program, env=os.environ | LOCAL_TRANSPORTS | {"LD_PRELOAD": recorder}, text=True, timeout=120)
    rows = [[float(field) for field in line.split()] for line in output.splitlines()]
    cells = []
    for index in range(len(PATTERNS)):
        pairs = [(plain, recorded) for pattern, plain, recorded in rows if pattern == index]
        added_time = statistics.median(recorded - plain for plain, recorded in pairs)
        cells.append(f"{statistics.median(plain for plain, _ in pairs):.0f} + {added_time:.0f} ns")
    return cells


def main() -> None:
    recorder = sys.argv[1] if len(sys.argv) > 1 else str(ROOT / "build/probes/libhangtrap-mpi.so")
    print_table_header("Library", *PATTERNS)
    with tempfile.TemporaryDirectory() as directory:
        for suffix, name in [("openmpi", "Open MPI"), ("mpich", "MPICH")]:
            program = f"{directory}/{suffix}"
            subprocess.check_call([f"mpicc.{suffix}", "-O2", "-D_GNU_SOURCE", str(ROOT / "bench/mpi_calls.c"), "-ldl", "-o", program])
            print_row(name, *measure_calls([program], recorder))
            print_row(f"{name}, `MPI_THREAD_MULTIPLE`", *measure_calls([program, "multiple"], recorder))


if __name__ == "__main__":
    main()
