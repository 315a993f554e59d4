"""Triggers for fault injection. Each returns when its fault is due, or when the session has ended."""

import fcntl
import os
import pathlib
import random
import signal
import time
from collections.abc import Callable

from campaign_fixture import CampaignFixture, Command

FaultTrigger = Callable[[CampaignFixture, Command, random.Random], None]


def wait_for_duration(
    fixture: CampaignFixture, session: Command, seconds: float, on_poll: Callable[[], None] = lambda: None
) -> None:
    deadline = time.monotonic() + seconds

    def is_over() -> bool:
        on_poll()
        return session.has_ended or time.monotonic() >= deadline

    fixture.wait_until(is_over, "the end of a delay")


def wait_for_new_file(fixture: CampaignFixture, session: Command, directory: pathlib.Path, seconds: float) -> None:
    """Returns as soon as a file is created in `directory`, so that the fault occurs while the file is being written."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
    descriptor = os.open(directory, os.O_RDONLY)
    fcntl.fcntl(descriptor, fcntl.F_NOTIFY, fcntl.DN_CREATE)
    deadline = time.monotonic() + seconds
    while not session.has_ended and time.monotonic() < deadline and not signal.sigtimedwait([signal.SIGIO], 0.02):
        fixture.drivers.serve_requests()
    os.close(descriptor)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGIO])


def wait_for_startup(fixture: CampaignFixture, session: Command, rng: random.Random) -> None:
    time.sleep(0.001 * 500 ** rng.random())


def wait_for_random_run(fixture: CampaignFixture, session: Command, rng: random.Random) -> None:
    target_run_count = len(fixture.ground_truth.read_new_entries()) + rng.randint(1, 60)
    fixture.wait_until(lambda: session.has_ended or len(fixture.ground_truth.entries) >= target_run_count, "the next run")


def wait_for_rare_workload(fixture: CampaignFixture, session: Command, rng: random.Random) -> None:
    """Triggers while a hang is captured, terminated or recovered from, or during a fork storm or an output flood."""
    ground_truth = fixture.ground_truth
    known_count = len(ground_truth.read_new_entries())

    def has_started() -> bool:
        return any(ground_truth.workloads[entry.run].weight < 10 for entry in ground_truth.entries[known_count:])

    fixture.wait_until(lambda: session.has_ended or has_started(), "a run with a rare workload")
    wait_for_duration(fixture, session, 4 * rng.random() ** 2)


def wait_for_evidence_write(fixture: CampaignFixture, session: Command, rng: random.Random) -> None:
    """Triggers while a snapshot or a run's output is written."""
    wait_for_rare_workload(fixture, session, rng)
    wait_for_new_file(fixture, session, fixture.output_directory / "runs", 3)


def wait_for_report_write(fixture: CampaignFixture, session: Command, rng: random.Random) -> None:
    """Sends SIGTERM, and triggers while hangtrap closes its journal or writes its report."""
    wait_for_random_run(fixture, session, rng)
    session.process.terminate()
    wait_for_new_file(fixture, session, rng.choice([fixture.output_directory, fixture.output_directory / "journal"]), 30)
