"""Runs mixed workloads while hangtrap is killed and resumed and its disk fills. The seed fixes the workloads and faults, not their timing."""

import argparse
import os
import pathlib
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter

import fault_triggers
import injected_faults
import leak_checks
import negative_controls
import resource_growth
from campaign import CONFIGURATION_COUNT, Campaign, require_no_errors
from campaign_fixture import CampaignFixture, CheckFailure
from unresponsive_drivers import UnresponsiveDrivers
from workloads import WORKLOADS

SKIP_EXIT_CODE = 77
# The namespaces remove the test's mounts, shared memory and processes however it exits.
UNSHARE = ["unshare", "--mount", "--ipc", "--pid", "--mount-proc", "--kill-child"]


class Soak:
    def __init__(self, scratch: pathlib.Path, build: pathlib.Path, seed: int) -> None:
        self.scratch = scratch
        self.build = build
        self.seed = seed
        self.outcomes: Counter[str] = Counter()
        self.event_counts: Counter[str] = Counter()
        self.fixture: CampaignFixture | None = None

    def create_campaign(self, name: str, runs: int, record: bool, starts_with_all: bool) -> Campaign:
        rng = random.Random(f"{self.seed} {name}")
        self.fixture = CampaignFixture(self.scratch / name, self.build, rng, runs, record, starts_with_all)
        return Campaign(self.fixture, rng, self.event_counts)

    def run_long_campaign(self, name: str, runs: int, record: bool) -> None:
        """Runs half of `runs` in one session without faults, and the rest with injected faults."""
        campaign = self.create_campaign(name, runs, record, starts_with_all=True)
        first_measured_run = max(runs // 6, len(WORKLOADS))
        early, late = campaign.run_session_without_faults(runs // 2, first_measured_run)
        print(f"{name}, run {first_measured_run}: {early}\n{name}, run {runs // 2}: {late}", flush=True)
        # ASan quarantines freed memory.
        is_sanitized = "HANGTRAP_SANITIZE:STRING=OFF" not in (self.build / "CMakeCache.txt").read_text()
        require_no_errors(resource_growth.find_errors(early, late, with_memory=not is_sanitized))
        campaign.run_sessions_with_faults(runs)
        report = campaign.finish_campaign(runs)
        self.outcomes.update(report["outcomes"])
        negative_controls.test_audit_checks(campaign.fixture, report)
        negative_controls.test_leak_checks(campaign.fixture)
        negative_controls.test_growth_check(early, runs // 2 - first_measured_run)
        campaign.fixture.disk.unmount()

    def run_startup_fault_campaign(self, name: str) -> None:
        campaign = self.create_campaign(name, 2 * CONFIGURATION_COUNT, record=False, starts_with_all=False)
        fault = campaign.rng.choice(injected_faults.TERMINATING_FAULTS + injected_faults.DISK_FULL_FAULTS)
        campaign.run_session(2 * CONFIGURATION_COUNT, [(fault_triggers.wait_for_startup, fault)])
        campaign.check_state()
        self.outcomes.update(campaign.finish_campaign(2 * CONFIGURATION_COUNT)["outcomes"])
        campaign.fixture.disk.unmount()

    def run_campaigns(self, runs: int) -> None:
        mounts = leak_checks.list_mounts()
        # A short soak has time for one campaign.
        recorded = runs if runs < 1000 else runs // 3
        for name, run_count in {"plain": runs - recorded, "recorded": recorded}.items():
            if run_count != 0:
                self.run_long_campaign(name, run_count - run_count % CONFIGURATION_COUNT, name == "recorded")
        for index in range(runs // 200):
            self.run_startup_fault_campaign(f"startup-{index}")
        require_no_errors(leak_checks.check_leaked_mounts(mounts))


def has_fuse(scratch: pathlib.Path, build: pathlib.Path) -> bool:
    drivers = UnresponsiveDrivers(scratch / "trial", build / "tests/programs/stuck_fs")
    device = drivers.start_server()
    drivers.release()
    return device is not None


def run_soak(scratch: pathlib.Path, build: pathlib.Path, seed: int, runs: int) -> int:
    if not has_fuse(scratch, build):
        print("skipped: FUSE needs root and /dev/fuse")
        return SKIP_EXIT_CODE
    subprocess.run(["mount", "-t", "tmpfs", "soak", "/dev/shm"], check=True)
    # Process 1 gets only the signals that it handles.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # fault_triggers.py receives SIGIO with sigtimedwait; ignore it at other times.
    signal.signal(signal.SIGIO, lambda number, frame: None)
    started = time.monotonic()
    soak = Soak(scratch, build, seed)
    try:
        soak.run_campaigns(runs)
    except CheckFailure as failure:
        assert soak.fixture
        subprocess.run(["cp", "-r", soak.fixture.output_directory, soak.fixture.path], check=False)
        print(f"seed {seed} failed after command {soak.fixture.command_count}; see {soak.fixture.path}\n  {failure}")
        return 1
    print(f"seed {seed} passed in {time.monotonic() - started:.0f} s, with {soak.outcomes.total()} runs")
    for counts in (soak.outcomes, soak.event_counts):
        print(", ".join(f"{count} {name.replace('_', ' ')}" for name, count in sorted(counts.items()) if count))
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--build", type=pathlib.Path, required=True, help="the build directory, with the tests")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000), help="default: a random one")
    parser.add_argument("--runs", type=int, default=6000, help="at least 200; default: %(default)s")
    arguments = parser.parse_args()
    if arguments.runs < 200:
        parser.error("--runs must be at least 200")
    if not (arguments.build / "tests/programs/stuck_fs").exists():
        parser.error("the tests are not built; run scripts/test first")
    if os.getpid() != 1:
        if subprocess.run([*UNSHARE, "true"], check=False).returncode != 0:
            print("skipped: mounting needs root")
            return SKIP_EXIT_CODE
        os.execvp(UNSHARE[0], [*UNSHARE, sys.executable, *sys.argv, "--seed", str(arguments.seed)])
    print(f"seed {arguments.seed}", flush=True)
    scratch = pathlib.Path(tempfile.mkdtemp(prefix="hangtrap-soak-"))
    status = run_soak(scratch, arguments.build.resolve(), arguments.seed, arguments.runs)
    if status != 1:
        shutil.rmtree(scratch)
    return status


if __name__ == "__main__":
    sys.exit(main())
