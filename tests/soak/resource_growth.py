"""Resource usage of hangtrap and its supervisors, measured while the run of every job is paused."""

import collections
import contextlib
import os
import pathlib
import re
import time
from dataclasses import astuple, dataclass

import processes
from campaign_fixture import JOB_COUNT, CampaignFixture, CheckFailure, Command
from fault_triggers import wait_for_duration


@dataclass(frozen=True)
class ProcessUsage:
    kib: int
    descriptors: int
    threads: int
    zombies: int


@dataclass(frozen=True)
class ResourceUsage:
    worker: ProcessUsage
    largest_supervisor: ProcessUsage


# A job starts one supervisor for its commands and one for its probes on first use, and loads a library's symbols
# when it first sees the library. This allows for such one-time growth; a leak exceeds it.
ALLOWED_GROWTH = ResourceUsage(ProcessUsage(48 * 1024, 6 * JOB_COUNT, 0, 0), ProcessUsage(2 * 1024, 0, 0, 0))
MODULE_PATH = re.compile("^/usr/|/probes/lib|/tests/programs/")


def count_descriptors(pid: int) -> int:
    """Omits the one descriptor that each job's symbolizer keeps for each module that it has seen."""
    targets = collections.Counter(map(os.readlink, pathlib.Path(f"/proc/{pid}/fd").iterdir()))
    return sum(max(0, count - JOB_COUNT) if MODULE_PATH.search(target) else count for target, count in targets.items())


def get_process_usage(process: processes.Process, process_tree: list[processes.Process]) -> ProcessUsage:
    status = pathlib.Path(f"/proc/{process.pid}/status").read_text()
    kib = sum(int(size) for size in re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status))
    zombies = sum(member.is_dead and member.parent == process.pid for member in process_tree)
    return ProcessUsage(kib, count_descriptors(process.pid), process.threads, zombies)


def get_minimum(samples: list[ProcessUsage]) -> ProcessUsage:
    return ProcessUsage(*map(min, zip(*map(astuple, samples))))


def get_maximum(samples: list[ProcessUsage]) -> ProcessUsage:
    return ProcessUsage(*map(max, zip(*map(astuple, samples))))


def measure_usage(fixture: CampaignFixture, session: Command) -> ResourceUsage:
    pause, paused = fixture.path / "pause", fixture.path / "paused"

    def try_pause_all_jobs() -> bool:
        """A job that has found an unresponsive driver waits for the other jobs' runs, so they are resumed after a timeout."""
        paused.write_text("")
        pause.touch()
        deadline = time.monotonic() + 10
        fixture.wait_until(
            lambda: paused.read_text().count("\n") == JOB_COUNT or time.monotonic() > deadline, "the jobs to pause"
        )
        if paused.read_text().count("\n") == JOB_COUNT or session.has_ended:
            return True
        pause.unlink()
        wait_for_duration(fixture, session, 3)
        return False

    if not any(try_pause_all_jobs() for _ in range(12)):
        raise CheckFailure("the jobs never paused at the same time")
    samples: list[ResourceUsage] = []

    def take_sample() -> None:
        process_tree = processes.get_process_tree(session.process.pid)
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if supervisors := [
                get_process_usage(member, process_tree) for member in process_tree if member.name.startswith("run-")
            ]:
                samples.append(ResourceUsage(get_process_usage(process_tree[1], process_tree), get_maximum(supervisors)))

    # Stall snapshots use resources temporarily, so the minimum of many samples is taken.
    while len(samples) < 25:
        if session.has_ended:
            raise CheckFailure(f"the session ended before it could be measured: {session}")
        wait_for_duration(fixture, session, 0.1, take_sample)
    pause.unlink()
    return ResourceUsage(
        get_minimum([sample.worker for sample in samples]), get_minimum([sample.largest_supervisor for sample in samples])
    )


def find_errors(early: ResourceUsage, late: ResourceUsage, with_memory: bool = True) -> list[str]:
    return [
        f"the {role}'s {resource} grew from {before} to {vars(vars(late)[role])[resource]}"
        for role, usage in vars(early).items()
        for resource, before in vars(usage).items()
        if (with_memory or resource != "kib")
        and vars(vars(late)[role])[resource] > before + vars(vars(ALLOWED_GROWTH)[role])[resource]
    ]
