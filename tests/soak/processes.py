"""The soak test's descendants. It is process 1 of its PID namespace, so /proc lists no others and it adopts every orphan."""

import contextlib
import os
import pathlib
import signal
from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Process:
    pid: int
    name: str
    state: str
    parent: int
    threads: int

    @property
    def is_dead(self) -> bool:
        return self.state == "Z" and self.threads == 1


def list_descendants() -> list[Process]:
    assert os.getpid() == 1
    found = []
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            name, _, rest = pathlib.Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(")")
            fields = rest.split()
            found.append(Process(pid, name, fields[0], int(fields[1]), int(fields[17])))
    return found


def get_process_tree(root: int) -> list[Process]:
    """Returns `root` and its descendants, parents before their children."""
    all_processes = list_descendants()
    process_tree = [process for process in all_processes if process.pid == root]
    for member in process_tree:
        process_tree.extend(process for process in all_processes if process.parent == member.pid)
    return process_tree


def get_child_pids(parent: int) -> list[int]:
    """Returns the children of the main thread of `parent`. Fast enough to use between a trigger and its fault."""
    try:
        return [int(pid) for pid in pathlib.Path(f"/proc/{parent}/task/{parent}/children").read_text().split()]
    except (FileNotFoundError, ProcessLookupError):
        return []


def send_signal(pids: Collection[int], signal_number: signal.Signals) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal_number)


def reap_and_list(excluded_pids: Collection[int] = ()) -> list[Process]:
    others = [process for process in list_descendants() if process.pid not in excluded_pids]
    for process in others:
        if process.is_dead and process.parent == 1:
            os.waitpid(process.pid, os.WNOHANG)
    return [process for process in others if not process.is_dead]
