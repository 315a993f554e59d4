#!/usr/bin/env python3
"""Checks GPU cores on a real NVIDIA GPU, with nvcc, PyTorch and Triton. Usage: check_cores.py HANGTRAP

Prints a line for each check, and exits with status 1 if one fails. Every kernel ends by itself within 30 s.
"""

import json
import os
import pathlib
import subprocess
import sys
import tempfile
import traceback

SOURCES = pathlib.Path(__file__).resolve().parent
HANGTRAP = os.path.abspath(sys.argv[1])
FROM_FIRST_RUN = {"CUDA_ENABLE_USER_TRIGGERED_COREDUMP": "1"}


def find_marked_line(file_name, mark):
    lines = (SOURCES / file_name).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"mark: {mark}"))


def run_campaign(name, options, command, variables=None):
    output = subprocess.run(
        [HANGTRAP, "run", "--json", "--out", name, *options, "--", *command],
        env=os.environ | (variables or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        timeout=120,
    ).stdout
    return json.loads(output)


def load_kernel_queue(name, finding):
    snapshot = json.loads(pathlib.Path(name, finding["snapshot"]).read_text())
    return next(queue for queue in snapshot.get("queues", []) if "warps" in queue)


def capture_python_hang(name, script):
    # The timeout starts at "launched", so that a slow import is not a hang.
    heartbeat = 'while read -r line; do [ "$line" != launched ] || echo "launched within=2s" > "$HANGTRAP_HEARTBEAT"; done'
    command = ["sh", "-c", f'"$0" "$1" stuck | {{ {heartbeat}; }}', sys.executable, SOURCES / script]
    result = run_campaign(name, ["--runs", "1"], command, FROM_FIRST_RUN)
    assert result["outcomes"]["hang"] == 1, result["outcomes"]
    return load_kernel_queue(name, result["findings"][0])


def check_hang_enables_dumps():
    result = run_campaign("stuck", ["--runs", "3", "--stall", "2s"], [PROGRAM, "stuck", "2"])
    assert (result["outcomes"]["pass"], result["outcomes"]["hang"], len(result["findings"])) == (1, 2, 1), result
    queue = load_kernel_queue("stuck", result["findings"][0])
    polling, waiting = queue["warps"][:-1], queue["warps"][-1]
    assert queue["kernel"].startswith("gather_rows(") and queue["commands"][0]["grid"] == [12, 1, 1], queue
    assert len(polling) == 1 and polling[0]["function"].startswith(("poll_mailbox", "has_expired")), queue
    assert (waiting["count"], waiting["is_at_barrier"], waiting["first_block"]) == (3, True, [5, 0, 0]), queue
    assert waiting["line"] == find_marked_line("core_kernels.cu", "barrier"), queue
    assert len(os.listdir("stuck/dumps")) == 1


def check_full_gpu():
    result = run_campaign("full", ["--runs", "1", "--stall", "2s"], [PROGRAM, "full"], FROM_FIRST_RUN)
    queue = load_kernel_queue("full", result["findings"][0])
    assert "fill_device<int>" in queue["kernel"] and sum(group["count"] for group in queue["warps"]) > 1000, queue


def check_faults_are_named():
    for mode, kernel in [("assert", "validate_rows"), ("trap", "trap_in_block")]:
        result = run_campaign(mode, ["--runs", "3"], [PROGRAM, mode])
        unchanged, named = result["findings"]
        assert result["outcomes"]["fail"] == 3 and "exit status 3" in unchanged["summary"], result["findings"]
        line = find_marked_line("core_kernels.cu", mode)
        assert kernel in named["summary"] and f"core_kernels.cu:{line}" in named["summary"], named["summary"]


def check_passing_run_is_unchanged():
    run_campaign("pass", ["--runs", "1"], [PROGRAM], FROM_FIRST_RUN)
    assert pathlib.Path("pass/runs/1-000001.log").read_bytes() == subprocess.check_output([PROGRAM])


def check_triton_hang():
    queue = capture_python_hang("triton", "core_triton.py")
    assert queue["kernel"] == "await_token", queue
    assert find_marked_line("core_triton.py", "poll") in [group.get("line") for group in queue["warps"]], queue


def check_pytorch_hang():
    queue = capture_python_hang("torch", "core_torch.py")
    assert "spin_kernel" in queue["kernel"], queue


def check_pytorch_assertion():
    command = [sys.executable, SOURCES / "core_torch.py", "assert"]
    summary = run_campaign("torch-assert", ["--runs", "1"], command, FROM_FIRST_RUN)["findings"][0]["summary"]
    assert "failed assertion" in summary and "_assert_async_cuda_kernel" in summary, summary


def check_no_files_remain():
    assert not [name for name in os.listdir() if not os.path.isdir(name)], os.listdir()
    assert set(pathlib.Path("/dev/shm").glob("hangtrap-[0-9a-f][0-9a-f]*")) <= INITIAL_PIPES


INITIAL_PIPES = set(pathlib.Path("/dev/shm").glob("hangtrap-[0-9a-f][0-9a-f]*"))
failure_count = 0
with tempfile.TemporaryDirectory() as directory:
    os.chdir(directory)
    os.mkdir("bin")
    PROGRAM = os.path.abspath("bin/core_kernels")
    subprocess.run(["nvcc", "-arch=native", "-lineinfo", SOURCES / "core_kernels.cu", "-o", PROGRAM], check=True)
    for check in [value for name, value in globals().items() if name.startswith("check_")]:
        try:
            check()
            print("pass", check.__name__, flush=True)
        except Exception:
            failure_count += 1
            print("FAIL", check.__name__, traceback.format_exc()[-1500:], flush=True)
sys.exit(1 if failure_count else 0)
