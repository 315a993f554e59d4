"""The workloads: the script that a run executes, and the outcome that hangtrap must record for it."""

import random
from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    name: str
    weight: float
    script: str
    outcome: str
    kind: str | None = None
    signal: str | None = None
    exit_code: int | None = None
    has_stacks: bool = False
    unkillable: bool = False
    leaves_processes: bool = False
    needs_recorder: bool = False


def make_hang_workload(
    name: str, weight: float, script: str, kind: str, unkillable: bool = False, needs_recorder: bool = False
) -> Workload:
    return Workload(name, weight, script, "hang", kind, has_stacks=True, unkillable=unkillable, needs_recorder=needs_recorder)


WORKLOADS = (
    Workload("silent pass", 400, "true", "pass", exit_code=0),
    make_hang_workload("driver wait", 1.5, "block_in_driver wait", "driver-wait", unkillable=True),
    make_hang_workload("state D", 1.5, "block_in_driver uninterruptible", "uninterruptible", unkillable=True),
    make_hang_workload("two locks", 8, "hang_within 10s two_locks", "deadlock"),
    make_hang_workload("lost wakeup", 4, "hang_within 2s lost_wakeup", "deadlock"),
    make_hang_workload("retry loop", 3, "hang_within 2s retry_loop", "blocked"),
    make_hang_workload("spin", 3, "hang_within 2s flag_spin", "spin"),
    make_hang_workload("hang in a fork storm", 2, "fork_storm; hang_within 10s two_locks", "deadlock"),
    make_hang_workload("hang after an output flood", 2, "flood_output; hang_within 2s empty_pipe", "deadlock"),
    make_hang_workload("OpenCL hang", 3, "exec opencl_calls announced-hang", "blocked", needs_recorder=True),
    Workload("OpenCL pass", 6, "exec opencl_calls", "pass", exit_code=0, needs_recorder=True),
    Workload("pass", 450, "echo run $run", "pass", exit_code=0),
    Workload("slow pass", 30, "echo run $run; sleep 0.1", "pass", exit_code=0),
    Workload("stall", 3, 'echo slow >"$HANGTRAP_HEARTBEAT"; sleep 1.5', "pass", exit_code=0),
    Workload("output flood", 6, "flood_output", "pass", exit_code=0),
    Workload("fork storm", 4, "fork_storm", "pass", exit_code=0, leaves_processes=True),
    Workload("daemon", 8, "setsid sleep 1000 &", "pass", exit_code=0, leaves_processes=True),
    Workload("skip", 10, "exit 77", "skip", exit_code=77),
    Workload("failure", 30, "echo error: no luck; exit 3", "fail", exit_code=3),
    Workload("failure after an output flood", 3, "flood_output; echo error: too much; exit 4", "fail", exit_code=4),
    Workload("fault", 15, "exec crashes fault-in-thread", "crash", signal="SIGSEGV", has_stacks=True),
    Workload("exception", 10, "exec crashes exception", "crash", signal="SIGABRT", has_stacks=True),
    Workload("SIGKILL", 5, "kill -9 $$", "crash", signal="SIGKILL"),
)


def assign_workloads(rng: random.Random, count: int, with_recorder: bool, starts_with_all: bool) -> dict[int, Workload]:
    """Returns a workload for each run number. With `starts_with_all`, each workload appears once before the random ones."""
    choices = [workload for workload in WORKLOADS if with_recorder or not workload.needs_recorder]
    drawn = rng.choices(choices, [workload.weight for workload in choices], k=count)
    return dict(enumerate((choices if starts_with_all else []) + drawn, start=1))
