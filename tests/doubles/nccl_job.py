"""A job of three ranks on the NCCL double, with a RAS server and a flight recorder. Rank 2 is late.

Usage: nccl_job.py LIBRARY MODE. The server appends each command to ras.log. MODE is one of:
late; foreign-listener, where no rank owns the socket; foreign-reply, with other process ids; silent, with no reply.
With NCCL_JOB_THREAD_NAME, each rank has an idle thread of that name.
"""

import ctypes
import json
import os
import pathlib
import pickle
import socket
import subprocess
import sys
import threading
import time

LIBRARY, MODE = sys.argv[1:3]
RANK_COUNT = 3
LATE_RANK = 2


def launch_ranks():
    listener = socket.create_server(("127.0.0.1", 0))
    shared = {"WORLD_SIZE": str(RANK_COUNT), "NCCL_RAS_ADDR": f"127.0.0.1:{listener.getsockname()[1]}"}
    if MODE == "foreign-listener":
        threading.Thread(target=serve_ras, args=[listener], daemon=True).start()
    ranks = []
    for rank in range(RANK_COUNT):
        descriptors = [listener.fileno()] if rank == 0 and MODE != "foreign-listener" else []
        environment = {**os.environ, **shared, "RANK": str(rank), "LOCAL_RANK": str(rank)}
        command = [sys.executable, __file__, LIBRARY, MODE, *map(str, descriptors)]
        ranks.append(subprocess.Popen(command, env=environment, pass_fds=descriptors, stdout=subprocess.PIPE))
    for process in ranks:
        process.stdout.readline()
    pathlib.Path("pids").write_text(" ".join(str(process.pid) for process in ranks))
    print("ready", flush=True)
    ranks[0].wait()


def format_status(is_json):
    pids = [int(pid) + (MODE == "foreign-reply") * 5_000_000 for pid in pathlib.Path("pids").read_text().split()]
    if not is_json:
        return (
            "Errors\n======\n\nWarnings\n========\n\n#0-0 (00000000000000ab) MISMATCH\n"
            "  Communicator ranks have different AllReduce operation counts\n  2 ranks have launched up to operation 1205\n"
            f"  Rank 2 has launched up to operation 1204 -- GPU 2 managed by process {pids[2]} on node 127.0.0.1\n\n"
        )
    counts = {"Broadcast": 2, "Reduce": 0, "AllGather": 0, "ReduceScatter": 0}
    ranks = [
        {"rank": rank, "host": "127.0.0.1", "pid": pid, "collective_counts": {**counts, "AllReduce": 1205 - (rank == LATE_RANK)}}
        for rank, pid in enumerate(pids)
    ]
    return json.dumps({"communicators": [{"hash": "0xab", "size": RANK_COUNT, "ranks": ranks}]}, indent=2)


def serve_ras(listener):
    has_json = "2.28" in LIBRARY
    while True:
        with listener.accept()[0] as connection:
            for command in connection.makefile():
                with open("ras.log", "a") as log:
                    log.write(command)
                if MODE == "silent":
                    continue
                if "STATUS" in command:
                    connection.sendall(format_status(has_json).encode())
                    break
                connection.sendall(b"OK\n" if has_json or "FORMAT" not in command else b"ERROR: Unknown command\n")


def serve_flight_recorder(pipe, rank):
    entries = [
        {
            "process_group": ("0", "default_pg"),
            "collective_seq_id": sequence,
            "profiling_name": "nccl:all_reduce",
            "input_sizes": [[3, 4]],
            "input_dtypes": ["Float"],
            "state": "completed" if sequence < 1207 else "scheduled",
        }
        for sequence in range(1200, 1208 - (rank == LATE_RANK))
    ]
    while os.read(pipe, 128):
        notice = f"[rank{rank}]:[E109 {time.strftime('%T')}] ProcessGroupNCCL preparing to dump debug info.\n"
        os.write(2, notice.encode())
        path = pathlib.Path(os.environ["TORCH_NCCL_DEBUG_INFO_TEMP_FILE"] + str(rank))
        path.write_bytes(pickle.dumps({"entries": entries}, protocol=2))


def read_shard():
    time.sleep(1000)


def run_rank(rank):
    library = ctypes.CDLL(LIBRARY)
    if "NCCL_JOB_THREAD_NAME" in os.environ:
        watchdog = threading.Thread(target=threading.Event().wait, daemon=True)
        watchdog.start()
        pathlib.Path(f"/proc/self/task/{watchdog.native_id}/comm").write_text(os.environ["NCCL_JOB_THREAD_NAME"])
    if len(sys.argv) > 3:
        threading.Thread(target=serve_ras, args=[socket.socket(fileno=int(sys.argv[3]))], daemon=True).start()
    if prefix := os.environ.get("TORCH_NCCL_DEBUG_INFO_PIPE_FILE"):
        os.mkfifo(f"{prefix}{rank}.pipe")
        threading.Thread(target=serve_flight_recorder, args=[os.open(f"{prefix}{rank}.pipe", os.O_RDWR), rank], daemon=True).start()
    print("ready", flush=True)
    read_shard() if rank == LATE_RANK else library.cudaStreamSynchronize()


run_rank(int(os.environ["RANK"])) if "RANK" in os.environ else launch_ranks()
