#!/usr/bin/env python3
"""Compares the time and memory of hangtrap stacks --core with gdb, eu-stack and pystack on the same core files."""

import argparse
import os
import pathlib
import shutil
import subprocess
import tempfile

from benchmark_helpers import ROOT, TARGET, print_table_header, start_process
from stacks import Tools, compare_tools

PYTHON = "/usr/bin/python3"


def write_core(command: list[str], path: pathlib.Path) -> str:
    """Uses gcore, which needs no core_pattern. It stores whole stacks, so their size is limited."""
    with start_process(["prlimit", "--stack=524288", *command]) as target:
        subprocess.run(["gdb", "-nx", "-batch", "-p", str(target.pid), "-ex", f"gcore {path}"], capture_output=True, check=True)
    return str(path)


def get_native_tools(program: str) -> Tools:
    return {
        "gdb": ["gdb", "-nx", "-batch", "-ex", "set print frame-arguments none", "-ex", "thread apply all bt", program],
        "eu-stack -i -s": ["eu-stack", "-i", "-s", "-e", program, "--core"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    os.environ.pop("DEBUGINFOD_URLS", None)

    print_table_header("Core", "hangtrap", "Other tools", "Speedup over the fastest")
    with tempfile.TemporaryDirectory() as directory:
        path = pathlib.Path(directory, "core")
        for threads in (16, 256):
            core = write_core([TARGET, "threads", str(threads)], path)
            compare_tools(f"{threads} threads", core, ["--core"], get_native_tools(TARGET), b"target.cpp:", rounds)
        names_only = ["--names-only", "--core"]
        eu_stack = {"eu-stack": ["eu-stack", "-e", TARGET, "--core"]}
        compare_tools("256 threads, --names-only", core, names_only, eu_stack, b"descend", rounds)

        core = write_core([PYTHON, str(ROOT / "bench/target.py")], path)
        native_tools = get_native_tools(PYTHON)
        compare_tools("Python, C frames", core, ["--all-frames", "--core"], native_tools, b"_PyEval_EvalFrame", rounds)
        if shutil.which("pystack"):
            pystack = {"pystack core --native": ["pystack", "core", "--native"]}
            compare_tools("Python, both kinds of frame", core, ["--core"], pystack, b"descend", rounds)
            compare_tools("Python, --names-only", core, names_only, {"pystack core": ["pystack", "core"]}, b"descend", rounds)


if __name__ == "__main__":
    main()
