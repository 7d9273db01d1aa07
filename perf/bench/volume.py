"""The file system on which the brokers are measured, and what fio achieves on it without one."""

import contextlib
import copy
import json
import os
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from fixture import LOCAL, Arg, Fixture, FixtureError
from targets import cpus

IN_MEMORY = {"tmpfs", "ramfs", "devtmpfs"}
OVERWRITTEN_MIB = 16
IMAGE_MIB = 1024


class Volume:
    def __init__(self, path: Path, rest_seconds: float) -> None:
        self.path, self.rest_seconds = path.resolve(), rest_seconds
        if not self.path.is_dir():
            raise FixtureError(f"{path} is not a directory")
        self.kind = LOCAL.run("findmnt", "--noheadings", "--output", "FSTYPE",
                              "--target", self.path).split()[-1]
        if self.kind in IN_MEMORY:
            raise FixtureError(f"{path} is on {self.kind}, where a sync costs nothing:"
                               " give a --directory on a disk")

    def require_space(self, mib: int) -> None:
        if shutil.disk_usage(self.path).free < mib << 20:
            raise FixtureError(f"{self.path} has less than {mib:,} MiB free:"
                               " give another --directory, or a smaller --backlog-mib")

    def directory(self, fixture: Fixture) -> Path:
        """A new directory. It is removed once all that the fixture starts later has ended."""
        fixture.callback(self.flush)
        return Path(fixture.enter_context(tempfile.TemporaryDirectory(prefix="bench-",
                                                                      dir=self.path)))

    def data_dir(self, fixture: Fixture) -> list[Arg]:
        return ["--data-dir", self.directory(fixture)]

    def journalled_ext4(self, fixture: Fixture) -> "Volume":
        """A new ext4 with a journal, on a loop device whose file is on this volume. The file is
        written in full first, so that a sync finds no hole in it to fill."""
        self.require_space(IMAGE_MIB)
        image, point = self.directory(fixture) / "image", fixture.scratch_path("mount")
        point.mkdir()
        fio_write_rate(image, IMAGE_MIB)
        LOCAL.run("mkfs.ext4", "-q", "-O", "has_journal", "-m", 0,
                  "-E", "nodiscard,lazy_itable_init=0,lazy_journal_init=0", image)
        # The mount is private to this process, so it cannot outlast the benchmark.
        holder = fixture.spawn(LOCAL, "unshare", "--mount", "--propagation", "private", "sh", "-c",
                               'mount -o loop "$0" "$1" && echo prepared && exec cat', image, point)
        holder.await_word("prepared")
        volume = copy.copy(self)
        volume.path = Path(f"/proc/{holder.popen.pid}/root{point}")
        volume.kind = "ext4 with a journal, on a loop device"
        return volume

    def flush(self) -> None:
        """Syncs, so that no run pays for the writes and deletions of the one before."""
        LOCAL.run("sync", "--file-system", self.path, timeout=None)

    def rest(self) -> None:
        """A throttled disk saves up credit for a burst. Resting gives each run the same credit."""
        self.flush()
        time.sleep(self.rest_seconds)


def evict(directory: Path) -> None:
    """Drops the directory's files from the page cache, so that reading them reads the disk."""
    for path in filter(Path.is_file, directory.rglob("*")):
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class SyncLatency(NamedTuple):
    """How long one write takes to become durable."""

    mean_us: float
    p50_us: float


def _fio(file: Path, *options: str) -> dict[str, Any]:
    output = LOCAL.run("taskset", "-c", cpus()[1], "fio", "--name=bare", "--output-format=json",
                       "--ioengine=psync", "--direct=1", f"--filename={file.name}", *options,
                       cwd=file.parent, timeout=None)
    return dict(json.loads(output[output.index("{"):])["jobs"][0])


def fio_write_rate(file: Path, mib: int) -> float:
    """Bytes a second, into a new file whose space is preallocated. Each MiB is synced."""
    job = _fio(file, "--rw=write", "--bs=1M", f"--size={mib}M", "--fdatasync=1")
    return float(job["write"]["bw_bytes"])


def fio_read_rate(file: Path) -> float:
    return float(_fio(file, "--rw=read", "--bs=1M")["read"]["bw_bytes"])


def _synced_blocks(file: Path, seconds: int, *options: str) -> SyncLatency:
    job = _fio(file, "--rw=write", "--bs=4k", "--fdatasync=1", f"--runtime={seconds}", *options)
    file.unlink()
    return SyncLatency(1e6 / job["write"]["iops"],
                       sum(times["percentile"]["50.000000"]
                           for times in (job["write"]["clat_ns"], job["sync"]["lat_ns"])) / 1000)


def fio_append_latency(file: Path, seconds: int) -> SyncLatency:
    """Each block lengthens the file, so the file system has to sync its metadata too."""
    return _synced_blocks(file, seconds, "--size=64G", "--fallocate=none", "--create_on_open=1")


def fio_overwrite_latency(file: Path, seconds: int) -> SyncLatency:
    """The blocks were written before, so only data is synced. This is the cheapest sync."""
    fio_write_rate(file, OVERWRITTEN_MIB)
    return _synced_blocks(file, seconds, f"--size={OVERWRITTEN_MIB}M", "--time_based")
