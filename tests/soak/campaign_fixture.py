"""The fixture of one campaign: its disk, its working directory, and the hangtrap commands that are started there."""

import os
import pathlib
import random
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass

import workloads
from disk import Disk
from ground_truth_log import GroundTruthLog
from unresponsive_drivers import RECOVER_COMMAND, UnresponsiveDrivers

SOAK_DIRECTORY = pathlib.Path(__file__).resolve().parent
JOB_COUNT = 4
# Seconds to wait for a command to exit, or for a session to start its next run.
DEFAULT_TIMEOUT = 120.0
# Most runs of a recorded campaign make no GPU call.
NO_REPRODUCER = "hangtrap: the bundle has no reproducer: no GPU call was recorded\n"


class CheckFailure(Exception):
    """A check of the soak test failed."""


@dataclass
class Command:
    arguments: list[str]
    process: subprocess.Popen[bytes]
    files: pathlib.Path

    @property
    def has_ended(self) -> bool:
        return self.process.poll() is not None

    @property
    def out(self) -> str:
        return self.files.with_suffix(".out").read_text()

    @property
    def err(self) -> str:
        return self.files.with_suffix(".err").read_text()

    def __str__(self) -> str:
        last_error_line = "".join(self.err.splitlines()[-1:])
        return f"command {self.files.name}, hangtrap {self.arguments[0]}: status {self.process.returncode}, '{last_error_line}'"


class CampaignFixture:
    def __init__(
        self, path: pathlib.Path, build: pathlib.Path, rng: random.Random, runs: int, record: bool, starts_with_all: bool
    ) -> None:
        self.path = path
        self.build = build
        self.command_count = 0
        for subdirectory in ("commands", "tmp", "home"):
            (path / subdirectory).mkdir(parents=True)
        self.disk = Disk(path / "disk")
        self.output_directory = self.disk.path / "output"
        self.drivers = UnresponsiveDrivers(path / "drivers", build / "tests/programs/stuck_fs")
        # Lost and interrupted runs are repeated under new run numbers.
        self.ground_truth = GroundTruthLog(
            path / "ground-truth", workloads.assign_workloads(rng, 3 * runs + 1000, record, starts_with_all), JOB_COUNT
        )
        (path / "workloads").write_text("".join(f"{workload.script}\n" for workload in self.ground_truth.workloads.values()))
        (path / "plan.toml").write_text(
            f"command = ['sh', '{SOAK_DIRECTORY}/workload.sh']\njobs = {JOB_COUNT}\nrecord = {str(record).lower()}\n"
            f"health = 'true'\nrecover = '{RECOVER_COMMAND}'\non_finding = 'echo $HANGTRAP_SUMMARY'\n"
            "setup = 'sleep 1000 &'\ncleanup = 'true'\n[vary]\nenv.SIDE = ['left', 'right']\n"
        )

    def start_command(self, *arguments: object) -> Command:
        self.command_count += 1
        files = self.path / "commands" / str(self.command_count)
        temporary = self.path / "tmp" / str(self.command_count)
        temporary.mkdir()
        environment = {
            "PATH": f"{self.build}/tests/programs:{os.environ['PATH']}",
            "HOME": str(self.path / "home"),
            "TMPDIR": str(temporary),
            "POCL_CACHE_DIR": str(self.path.parent / "pocl"),
            "HANGTRAP_RULES": f"{SOAK_DIRECTORY.parent}/corpus/quick.toml:{SOAK_DIRECTORY}/limits.toml",
        }
        argv = [str(argument) for argument in arguments]
        with open(files.with_suffix(".out"), "w") as out, open(files.with_suffix(".err"), "w") as err:
            process = subprocess.Popen(
                [self.build / "hangtrap", *argv], cwd=self.path, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
        return Command(argv, process, files)

    def wait_until(self, condition: Callable[[], object], description: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        """Polls `condition`. The `timeout` restarts whenever a run starts."""
        deadline, started = time.monotonic() + timeout, len(self.ground_truth.read_new_entries())
        while not condition():
            self.drivers.serve_requests()
            if started != len(self.ground_truth.read_new_entries()):
                deadline, started = time.monotonic() + timeout, len(self.ground_truth.entries)
            if time.monotonic() > deadline:
                raise CheckFailure(f"timed out after {timeout:.0f} s waiting for {description}")
            time.sleep(0.02)

    def wait_for_exit(self, command: Command) -> Command:
        self.wait_until(lambda: command.has_ended, f"the end of hangtrap {command.arguments[0]}")
        return command

    def get_output(self, *arguments: object) -> str:
        command = self.wait_for_exit(self.start_command(*arguments))
        if command.process.returncode != 0 or command.err not in ("", NO_REPRODUCER):
            raise CheckFailure(str(command))
        return command.out
