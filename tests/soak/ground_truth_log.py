"""The ground truth: the entry that each run writes when it starts, and the deviations allowed in each session."""

import pathlib
from dataclasses import dataclass

from workloads import Workload


@dataclass(frozen=True)
class RunEntry:
    run: int
    job: int
    session: int


@dataclass
class AllowedDeviations:
    """What the injected faults may have done to the runs that were active in a session."""

    lost: bool = False
    interrupted: bool = False
    # These two can cause a missing snapshot.
    full_disk: bool = False
    stopped: bool = False


class GroundTruthLog:
    def __init__(self, path: pathlib.Path, workloads: dict[int, Workload], jobs: int) -> None:
        self.path = path
        self.workloads = workloads
        self.jobs = jobs
        self.entries: list[RunEntry] = []
        self.deviations_by_session: dict[int, AllowedDeviations] = {}
        self.bytes_read = 0
        path.touch()

    def read_new_entries(self) -> list[RunEntry]:
        with open(self.path, "rb") as file:
            file.seek(self.bytes_read)
            for line in file:
                if line.endswith(b"\n"):
                    self.bytes_read += len(line)
                    self.entries.append(RunEntry(*map(int, line.split())))
        return self.entries
