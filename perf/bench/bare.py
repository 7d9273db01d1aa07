"""What the disk does with no broker, according to fio on the broker's CPU."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from contenders import cpus
from rig import LOCAL

OVERWRITTEN_MIB = 16


class Wait(NamedTuple):
    """For one write to be safe."""

    mean_us: float
    p50_us: float


def _fio(file: Path, *options: str) -> dict[str, Any]:
    output = LOCAL.run("taskset", "-c", cpus()[1], "fio", "--name=bare", "--output-format=json",
                       "--ioengine=psync", "--direct=1", f"--filename={file.name}", *options,
                       cwd=file.parent, timeout=None)
    return dict(json.loads(output[output.index("{"):])["jobs"][0])


def write_rate(file: Path, mib: int) -> float:
    """In bytes a second, for a new file with its space reserved. Each MiB is synced."""
    job = _fio(file, "--rw=write", "--bs=1M", f"--size={mib}M", "--fdatasync=1")
    return float(job["write"]["bw_bytes"])


def read_rate(file: Path) -> float:
    return float(_fio(file, "--rw=read", "--bs=1M")["read"]["bw_bytes"])


def _synced_blocks(file: Path, seconds: int, *options: str) -> Wait:
    job = _fio(file, "--rw=write", "--bs=4k", "--fdatasync=1", f"--runtime={seconds}", *options)
    file.unlink()
    return Wait(1e6 / job["write"]["iops"],
                sum(times["percentile"]["50.000000"]
                    for times in (job["write"]["clat_ns"], job["sync"]["lat_ns"])) / 1000)


def append_wait(file: Path, seconds: int) -> Wait:
    """Each block lengthens the file, so the file system has to sync its own records too."""
    return _synced_blocks(file, seconds, "--size=64G", "--fallocate=none", "--create_on_open=1")


def overwrite_wait(file: Path, seconds: int) -> Wait:
    """The blocks were written before, so only data is synced: the least that a disk can do."""
    write_rate(file, OVERWRITTEN_MIB)
    return _synced_blocks(file, seconds, f"--size={OVERWRITTEN_MIB}M", "--time_based")
