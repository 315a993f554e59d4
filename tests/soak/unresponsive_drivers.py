"""Simulates an unresponsive driver with a FUSE server for each run that requests one.
The server must not be a descendant of the run, or hangtrap would kill it."""

import os
import pathlib
import subprocess

# The plan's recover command. It returns once the servers have exited.
RECOVER_COMMAND = ": >drivers/requests/release; while [ -e drivers/requests/release ]; do sleep 0.05; done"


class UnresponsiveDrivers:
    def __init__(self, directory: pathlib.Path, program: pathlib.Path) -> None:
        self.directory = directory
        self.program = program
        self.servers: list[subprocess.Popen[str]] = []
        (directory / "requests").mkdir(parents=True)
        (directory / "mount").mkdir()

    def start_server(self) -> pathlib.Path | None:
        """Returns the path of the simulated device, or None if FUSE is unavailable. The server exits after two minutes."""
        server = subprocess.Popen([self.program, self.directory / "mount"], stdout=subprocess.PIPE, text=True)
        self.servers.append(server)
        assert server.stdout
        return (
            pathlib.Path(f"/proc/{server.pid}/root{self.directory}/mount/device")
            if server.stdout.readline() == "ready\n"
            else None
        )

    def serve_requests(self) -> None:
        for name in os.listdir(self.directory / "requests"):
            if name == "release":
                self.release()
            elif device := self.start_server():
                (self.directory / name).symlink_to(device)
            (self.directory / "requests" / name).unlink()

    def release(self) -> None:
        for server in self.servers:
            with server:
                server.kill()
        self.servers.clear()
