"""Fills a queue far beyond memory, kills the broker, and drains the queue.

fio runs before and after that, so that a disk whose speed drifts favours neither.
"""

import contextlib
import json
import signal
import statistics
import sys
import time
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from fixture import LOCAL, Arg, Fixture, FixtureError
from runs import print_table
from scenarios import BACKLOG, BACKLOG_BODY_BYTES, BACKLOG_MEMORY, NEIGHBOUR, NEIGHBOUR_RATE
from targets import LINKS, WARMUP_SECONDS, Target, Testbed, cpus, prepare_testbed
from volume import Volume, evict, fio_read_rate, fio_write_rate

# memif takes only one client, and af_xdp on veth can be slower than a disk.
LINK = "sockets"
QUIET_SECONDS = 3
NEIGHBOUR_SECONDS_MAX = 3600
# The other queue's client sleeps. A process with this policy yields the CPU as soon as it wakes.
IDLE_PRIORITY = ("chrt", "--idle", "0")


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


def _restart(testbed: Testbed, broker: Target, data: Path) -> tuple[Target, float]:
    """Returns the new broker, and the seconds from the SIGKILL until a client has published and
    consumed one persistent message."""
    evict(data)
    start = time.monotonic()
    broker.wirehare.crash()
    broker = testbed.start(*_store_options(data))
    broker.run_load("-f persistent -c 1 -C 1")
    return broker, time.monotonic() - start


def _store_options(data: Path) -> list[Arg]:
    return ["--data-dir", data, "--memory", BACKLOG_MEMORY]


@contextlib.contextmanager
def _neighbour(broker: Target) -> Iterator[dict[str, float]]:
    """Loads another queue during the block, and afterwards fills in that load's latency."""
    latency_us: dict[str, float] = {}
    with broker.start_load(f"{NEIGHBOUR} --sleep --cores {cpus()[0]} --warmup {WARMUP_SECONDS}"
                           f" --time {NEIGHBOUR_SECONDS_MAX}") as load:
        assert load.stderr
        try:
            warm_up = [load.stderr.readline() for _ in range(WARMUP_SECONDS)]
            yield latency_us
        finally:
            load.send_signal(signal.SIGINT)
            output, rest = load.communicate()
    if load.returncode != 0:
        raise FixtureError(f"the load on the other queue failed:\n{''.join(warm_up)}{rest}")
    latency_us.update(json.loads(output)["latency_us"])


def _quiet_latency(broker: Target) -> dict[str, float]:
    """Keeps the client's CPU busy, as the drain does, since an idle CPU is slower to wake."""
    with _neighbour(broker) as latency_us:
        LOCAL.attempt("timeout", QUIET_SECONDS, *IDLE_PRIORITY, "taskset", "-c", cpus()[0],
                      "sh", "-c", "while :; do :; done")
    return latency_us


def _byte_rate(what: str, summary: dict[str, Any]) -> float:
    rate = float(summary["body_bytes_per_second"])
    print(f"  {rate / 1e6:>9,.0f} MB/s  {what}", file=sys.stderr)
    return rate


def _measure_wirehare(build: Path, volume: Volume, mib: int) -> Outcome:
    load = f"{BACKLOG} -C {(mib << 20) // BACKLOG_BODY_BYTES}"
    with Fixture(build) as fixture:
        data, testbed = volume.directory(fixture), prepare_testbed(fixture, LINK)
        broker, empty_seconds = _restart(testbed, testbed.start(*_store_options(data)), data)
        volume.rest()
        written_bytes = -broker.wirehare.proc_value("io", "write_bytes")
        fill = _byte_rate("filling", broker.run_load(f"{load} --only publish"))
        written_bytes += broker.wirehare.proc_value("io", "write_bytes")
        fill_peak_bytes = broker.wirehare.peak_resident_bytes()
        broker, full_seconds = _restart(testbed, broker, data)
        quiet = _quiet_latency(broker)
        evict(data)
        volume.rest()
        with _neighbour(broker) as disturbed:
            # The consumer sleeps too. With both CPUs spinning, a hypervisor's disk thread takes the
            # guest over its CPU quota, and the whole guest is stopped for milliseconds.
            drain = _byte_rate("draining",
                               broker.run_load(f"{load} --only consume --sleep", *IDLE_PRIORITY))
        drain_peak_bytes = broker.wirehare.peak_resident_bytes()
    return Outcome(Rates(fill, drain), written_bytes, (fill_peak_bytes, drain_peak_bytes),
                   (full_seconds, empty_seconds), (disturbed, quiet))


def _measure_fio(build: Path, volume: Volume, mib: int) -> Rates:
    with Fixture(build) as fixture:
        file = volume.directory(fixture) / "bare"
        volume.rest()
        write = fio_write_rate(file, mib)
        volume.rest()
        rates = Rates(write, fio_read_rate(file))
    print(f"  {write / 1e6:>9,.0f} MB/s  written by fio, and {rates.read / 1e6:,.0f} read",
          file=sys.stderr)
    return rates


def _rate_row(title: str, rate: float, before: float, after: float) -> list[str]:
    return [title, f"{rate / 1e6:,.0f} MB/s",
            f"fio: {before / 1e6:,.0f} MB/s before, {after / 1e6:,.0f} after",
            f"**{rate / statistics.mean((before, after)):.0%}**"]


def measure(build: Path, volume: Volume, mib: int) -> None:
    before = _measure_fio(build, volume, mib)
    ours = _measure_wirehare(build, volume, mib)
    after = _measure_fio(build, volume, mib)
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
