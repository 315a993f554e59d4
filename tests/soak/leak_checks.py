"""Checks that hangtrap leaves no processes, files, shared memory or mounts behind."""

import pathlib
import re
import signal
import time

import processes
from campaign_fixture import CampaignFixture

# As in docs/formats.md.
EXPECTED_OUTPUT_PATHS = re.compile(
    r"(campaign|plan|aftermath)\.json|commands\.log|report\.html|bundle\.(zip|map\.txt)|journal|journal/\d+\.(jsonl|end\.json)|runs"
    r"|runs/\d+-\d+\.(log|((crash|stall-\d|calls|recording)\.)?json)|runs/kernels(/[0-9a-f]{16})?"
)
FIXTURE_FILE_NAMES = {
    "bundle.zip",
    "commands",
    "disk",
    "drivers",
    "ground-truth",
    "home",
    "paused",
    "plan.toml",
    "tmp",
    "workloads",
}


def list_mounts() -> set[str]:
    return {line.split()[4] for line in pathlib.Path("/proc/self/mountinfo").read_text().splitlines()}


def check_leaked_processes(fixture: CampaignFixture, timeout: float) -> list[str]:
    """Gives supervisors `timeout` seconds to terminate their runs, then reports and kills the remaining processes."""
    fixture.drivers.release()
    deadline = time.monotonic() + timeout
    while (leaked := processes.reap_and_list()) and time.monotonic() < deadline:
        time.sleep(0.02)
    processes.send_signal([process.pid for process in leaked], signal.SIGKILL)
    return [f"processes are left: {len(leaked)}, such as {leaked[:3]}"] if leaked else []


def check_leaked_files(fixture: CampaignFixture) -> list[str]:
    leaked = [
        path
        for path in fixture.output_directory.rglob("*")
        if not EXPECTED_OUTPUT_PATHS.fullmatch(str(path.relative_to(fixture.output_directory)))
    ]
    leaked += [path for path in fixture.path.iterdir() if path.name not in FIXTURE_FILE_NAMES]
    leaked += [*fixture.path.glob("tmp/*/*"), *fixture.path.glob("home/*"), *pathlib.Path("/dev/shm").iterdir()]
    segments = pathlib.Path("/proc/sysvipc/shm").read_text().splitlines()[1:]
    return [f"a file is left: {path}" for path in leaked] + [f"shared memory is left: {segment}" for segment in segments]


def check_leaked_mounts(before: set[str]) -> list[str]:
    return [f"a mount is left: {path}" for path in list_mounts() - before]
