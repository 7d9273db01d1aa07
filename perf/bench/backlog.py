"""Fills a queue far beyond memory, kills the broker, and drains the queue, with fio on either side.

The order is fio, wirehare, fio, so that a disk whose speed drifts favours neither.
"""

import contextlib
import json
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Iterator, NamedTuple

import bare
from contenders import LINKS, WARMUP_SECONDS, Contender, Site, cpus, prepare_site
from figures import print_table
from rig import LOCAL, Rig, RigError, Word
from scenarios import BACKLOG, BACKLOG_BODY_BYTES, BACKLOG_MEMORY, NEIGHBOUR, NEIGHBOUR_RATE
from volume import Volume, evict

# memif takes only one client, and af_xdp on veth can be slower than a disk.
LINK = "sockets"
QUIET_SECONDS = 3
NEIGHBOUR_SECONDS_MAX = 3600
# The neighbour's client sleeps, and takes its CPU from such a process the moment that it wakes.
GIVING_WAY = ("chrt", "--idle", "0")


class Rates(NamedTuple):
    """In bytes a second."""

    write: float
    read: float


class Outcome(NamedTuple):
    rates: Rates
    written_bytes: int  # to the disk, while filling
    peak_bytes: tuple[int, int]  # resident while filling, and while recovering and draining
    restart_seconds: tuple[float, float]  # with the backlog, and with none
    neighbour_us: tuple[dict[str, float], dict[str, float]]  # during the drain, and before it


def _proc_figure(broker: Contender, file: str, name: str) -> int:
    assert broker.process
    return broker.process.figure(file, name)


def _peak_bytes(broker: Contender) -> int:
    return 1024 * _proc_figure(broker, "status", "VmHWM")


def _restart(site: Site, broker: Contender, data: Path,
             doomed: bool = False) -> tuple[Contender, float]:
    """The time is from the SIGKILL until a new client has had a persistent message confirmed and
    delivered, and has left."""
    assert broker.process
    evict(data)
    start = time.monotonic()
    broker.process.kill()
    broker = site.start(*_store_options(data), doomed=doomed)
    broker.complete("-f persistent -c 1 -C 1")
    return broker, time.monotonic() - start


def _store_options(data: Path) -> list[Word]:
    return ["--data-dir", data, "--memory", BACKLOG_MEMORY]


@contextlib.contextmanager
def _neighbour(broker: Contender) -> Iterator[dict[str, float]]:
    """Keeps another queue in use for the length of the block, and then fills in its latency."""
    latency_us: dict[str, float] = {}
    command = broker.load_command(f"{NEIGHBOUR} --sleep --cores {cpus()[0]} --warmup"
                                  f" {WARMUP_SECONDS} --time {NEIGHBOUR_SECONDS_MAX}")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True) as load:
        assert load.stderr
        try:
            warm_up = [load.stderr.readline() for _ in range(WARMUP_SECONDS)]
            yield latency_us
        finally:
            load.send_signal(signal.SIGINT)
            output, rest = load.communicate()
    if load.returncode != 0:
        raise RigError(f"the load on the other queue failed:\n{''.join(warm_up)}{rest}")
    latency_us.update(json.loads(output)["latency_us"])


def _quiet_latency(broker: Contender) -> dict[str, float]:
    """The client's CPU is kept busy, as in the drain, since an idle one is slower to wake."""
    with _neighbour(broker) as latency_us:
        LOCAL.attempt("timeout", QUIET_SECONDS, *GIVING_WAY, "taskset", "-c", cpus()[0],
                      "sh", "-c", "while :; do :; done")
    return latency_us


def _byte_rate(what: str, summary: dict[str, Any]) -> float:
    rate = float(summary["body_bytes_per_second"])
    print(f"  {rate / 1e6:>9,.0f} MB/s  {what}", file=sys.stderr)
    return rate


def _try_wirehare(build: Path, volume: Volume, mib: int) -> Outcome:
    load = f"{BACKLOG} -C {(mib << 20) // BACKLOG_BODY_BYTES}"
    with Rig(build) as rig:
        data, site = volume.directory(rig), prepare_site(rig, LINK)
        broker = site.start(*_store_options(data), doomed=True)
        broker, empty_seconds = _restart(site, broker, data, doomed=True)
        volume.rest()
        written_bytes = -_proc_figure(broker, "io", "write_bytes")
        try:
            fill = _byte_rate("filling", broker.complete(f"{load} --only publish"))
        except RigError as error:
            assert broker.process
            error.add_note(str(broker.process.failure("logged")))
            raise
        written_bytes += _proc_figure(broker, "io", "write_bytes")
        fill_peak_bytes = _peak_bytes(broker)
        broker, full_seconds = _restart(site, broker, data)
        quiet = _quiet_latency(broker)
        evict(data)
        volume.rest()
        with _neighbour(broker) as disturbed:
            # With both CPUs spinning, a hypervisor's disk thread takes a guest over its CPU quota,
            # and the whole guest is then stopped for milliseconds at a time.
            drain = _byte_rate("draining",
                               broker.complete(f"{load} --only consume --sleep", *GIVING_WAY))
        drain_peak_bytes = _peak_bytes(broker)
    return Outcome(Rates(fill, drain), written_bytes, (fill_peak_bytes, drain_peak_bytes),
                   (full_seconds, empty_seconds), (disturbed, quiet))


def _try_fio(build: Path, volume: Volume, mib: int) -> Rates:
    with Rig(build) as rig:
        file = volume.directory(rig) / "bare"
        volume.rest()
        write = bare.write_rate(file, mib)
        volume.rest()
        rates = Rates(write, bare.read_rate(file))
    print(f"  {write / 1e6:>9,.0f} MB/s  written by fio, and {rates.read / 1e6:,.0f} read",
          file=sys.stderr)
    return rates


def _rate_row(title: str, rate: float, before: float, after: float) -> list[str]:
    return [title, f"{rate / 1e6:,.0f} MB/s",
            f"fio: {before / 1e6:,.0f} MB/s before, {after / 1e6:,.0f} after",
            f"**{rate / statistics.mean((before, after)):.0%}**"]


def measure(build: Path, volume: Volume, mib: int) -> None:
    before = _try_fio(build, volume, mib)
    ours = _try_wirehare(build, volume, mib)
    after = _try_fio(build, volume, mib)
    (full, empty), (disturbed, quiet) = ours.restart_seconds, ours.neighbour_us
    title = (f"A backlog of {mib:,} MiB in persistent messages of {BACKLOG_BODY_BYTES:,} B,"
             f" with --memory {BACKLOG_MEMORY}, on {LINKS[LINK]}")
    print_table(title, [
        ["Figure", "wirehare", "Against", "Ratio"],
        _rate_row("Filling, in body bytes", ours.rates.write, before.write, after.write),
        ["Written while filling", f"{ours.written_bytes >> 20:,} MiB", f"bodies: {mib:,} MiB",
         f"{ours.written_bytes / (mib << 20):.2f}x"],
        ["From SIGKILL to serving", f"{full:.2f} s", f"an empty store: {empty:.2f} s",
         f"{full / empty:.1f}x"],
        _rate_row("Draining, in body bytes", ours.rates.read, before.read, after.read),
        *([f"{name} of another queue at {NEIGHBOUR_RATE:,}/s, during the drain",
           f"{disturbed[name]:,.0f} µs", f"no drain: {quiet[name]:,.0f} µs",
           f"{disturbed[name] / quiet[name]:.1f}x"] for name in ("p50", "p99")),
    ])
    print(f"\nResident memory peaked at {ours.peak_bytes[0] >> 20:,} MiB while filling, and at"
          f" {ours.peak_bytes[1] >> 20:,} MiB while recovering and draining.", flush=True)
