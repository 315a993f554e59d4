"""A small tmpfs whose blocks or inodes can be exhausted and released."""

import contextlib
import errno
import os
import pathlib
import shutil
import subprocess
from collections.abc import Iterator


@contextlib.contextmanager
def ignore_disk_full() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise


class Disk:
    def __init__(self, path: pathlib.Path) -> None:
        self.path = path
        self.filler = path / "filler"
        self.file_count = 0
        path.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m,nr_inodes=6000", "soak", path], check=True)
        self.free()

    def fill_blocks(self, remaining: int) -> None:
        fill_size = shutil.disk_usage(self.path).free - remaining
        with ignore_disk_full(), open(self.filler / "blocks", "ab") as file:
            if fill_size > 0:
                os.posix_fallocate(file.fileno(), file.tell(), fill_size)

    def fill_inodes(self, remaining: int) -> None:
        with ignore_disk_full():
            for _ in range(os.statvfs(self.path).f_ffree - remaining):
                self.file_count += 1
                os.mknod(f"{self.filler}/{self.file_count}")

    def free(self) -> None:
        shutil.rmtree(self.filler, ignore_errors=True)
        self.filler.mkdir()
        (self.filler / "blocks").touch()

    def unmount(self) -> None:
        """Fails while any process has a file open on the file system."""
        subprocess.run(["umount", self.path], check=True)
