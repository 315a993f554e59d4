"""The faults that are injected into a session. Each records the deviations that it allows; no others are allowed."""

import random
import signal
import zipfile
from collections.abc import Callable

import processes
from campaign_fixture import CampaignFixture, CheckFailure, Command
from fault_triggers import wait_for_duration
from ground_truth_log import AllowedDeviations

InjectedFault = Callable[[CampaignFixture, Command, random.Random, AllowedDeviations], None]


def get_front_pids(session: Command) -> list[int]:
    return [] if session.has_ended else [session.process.pid]


def get_worker_pids(session: Command) -> list[int]:
    return processes.get_child_pids(session.process.pid)


def pick_supervisor_pids(session: Command, rng: random.Random) -> list[int]:
    fraction = rng.random()
    supervisors = [process.pid for process in processes.get_process_tree(session.process.pid) if process.name.startswith("run-")]
    return [supervisors[int(fraction * len(supervisors))]] if supervisors else []


def kill_front(fixture: CampaignFixture, session: Command, rng: random.Random, deviations: AllowedDeviations) -> None:
    deviations.lost = True
    processes.send_signal(get_front_pids(session), signal.SIGKILL)


def kill_worker(fixture: CampaignFixture, session: Command, rng: random.Random, deviations: AllowedDeviations) -> None:
    deviations.lost = True
    processes.send_signal(get_worker_pids(session) or get_front_pids(session), signal.SIGKILL)


def kill_front_and_worker(fixture: CampaignFixture, session: Command, rng: random.Random, deviations: AllowedDeviations) -> None:
    deviations.lost = True
    processes.send_signal(get_worker_pids(session) + get_front_pids(session), signal.SIGKILL)


def kill_supervisor(fixture: CampaignFixture, session: Command, rng: random.Random, deviations: AllowedDeviations) -> None:
    deviations.lost = deviations.interrupted = True
    processes.send_signal(pick_supervisor_pids(session, rng), signal.SIGKILL)
    wait_for_duration(fixture, session, 2)
    # hangtrap does not notice the death of an idle supervisor, so end the session explicitly.
    processes.send_signal(get_front_pids(session), signal.SIGTERM)


def interrupt_session(fixture: CampaignFixture, session: Command, rng: random.Random, deviations: AllowedDeviations) -> None:
    deviations.interrupted = True
    signal_number = rng.choice([signal.SIGTERM, signal.SIGINT])
    processes.send_signal(
        rng.choice([get_front_pids(session), get_front_pids(session) + get_worker_pids(session)]), signal_number
    )


def suspend_briefly(fixture: CampaignFixture, session: Command, rng: random.Random, deviations: AllowedDeviations) -> None:
    deviations.stopped = True
    pids = pick_supervisor_pids(session, rng) if rng.random() < 0.3 else get_front_pids(session) + get_worker_pids(session)
    processes.send_signal(pids, signal.SIGSTOP)
    wait_for_duration(fixture, session, 3 * rng.random())
    processes.send_signal(pids, signal.SIGCONT)


def fill_disk(
    fixture: CampaignFixture,
    session: Command,
    rng: random.Random,
    deviations: AllowedDeviations,
    consume_space: Callable[[], None],
) -> None:
    deviations.interrupted = deviations.full_disk = True
    consume_space()
    # Half of the time, also consume the reserved space that hangtrap releases.
    wait_for_duration(fixture, session, 3, consume_space if rng.random() < 0.5 else lambda: None)
    fixture.disk.free()


def fill_blocks(fixture: CampaignFixture, session: Command, rng: random.Random, deviations: AllowedDeviations) -> None:
    remaining = rng.choice([0, 0, 4096, 50_000, 1_000_000])
    fill_disk(fixture, session, rng, deviations, lambda: fixture.disk.fill_blocks(remaining))


def fill_inodes(fixture: CampaignFixture, session: Command, rng: random.Random, deviations: AllowedDeviations) -> None:
    remaining = rng.choice([0, 0, 1, 5])
    fill_disk(fixture, session, rng, deviations, lambda: fixture.disk.fill_inodes(remaining))


def report_concurrently(fixture: CampaignFixture, session: Command, rng: random.Random, deviations: AllowedDeviations) -> None:
    if not (fixture.output_directory / "campaign.json").exists():
        return
    fixture.get_output("report", fixture.output_directory)
    fixture.get_output("bundle", fixture.output_directory, "-o", "bundle.zip")
    with zipfile.ZipFile(fixture.path / "bundle.zip") as bundle:
        if damaged := bundle.testzip():
            raise CheckFailure(f"{damaged} is damaged in a bundle of a running campaign")


KILL_FAULTS: list[InjectedFault] = [kill_front, kill_worker, kill_front_and_worker]
TERMINATING_FAULTS: list[InjectedFault] = [*KILL_FAULTS, kill_supervisor, interrupt_session]
DISK_FULL_FAULTS: list[InjectedFault] = [fill_blocks, fill_inodes]
TRANSIENT_FAULTS: list[InjectedFault] = [suspend_briefly, report_concurrently]
