"""The file system on which every broker, and fio, is measured."""

import os
import shutil
import tempfile
import time
from pathlib import Path

from rig import LOCAL, Rig, RigError

IN_MEMORY = {"tmpfs", "ramfs", "devtmpfs"}


class Volume:
    def __init__(self, path: Path, rest_seconds: float) -> None:
        self.path, self.rest_seconds = path.resolve(), rest_seconds
        if not self.path.is_dir():
            raise RigError(f"{path} is not a directory")
        self.kind = LOCAL.run("findmnt", "--noheadings", "--output", "FSTYPE",
                              "--target", self.path).split()[-1]
        if self.kind in IN_MEMORY:
            raise RigError(f"{path} is on {self.kind}, where a sync costs nothing:"
                           " give a --directory on a disk")

    def require_space(self, mib: int) -> None:
        if shutil.disk_usage(self.path).free < mib << 20:
            raise RigError(f"{self.path} has less than {mib:,} MiB free:"
                           " give another --directory, or a smaller --backlog-mib")

    def directory(self, rig: Rig) -> Path:
        """A new one, which is removed after whatever the rig starts from now on has ended."""
        rig.callback(self.flush)
        return Path(rig.enter_context(tempfile.TemporaryDirectory(prefix="bench-", dir=self.path)))

    def flush(self) -> None:
        """So that no run pays for the writes and deletions of the one before."""
        LOCAL.run("sync", "--file-system", self.path, timeout=None)

    def rest(self) -> None:
        """A throttled disk saves up for a burst. After this, each contestant has the same one."""
        self.flush()
        time.sleep(self.rest_seconds)


def evict(directory: Path) -> None:
    """Takes its files out of the page cache, so that reading them means reading the disk."""
    for path in directory.iterdir():
        try:
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        except FileNotFoundError:
            continue
