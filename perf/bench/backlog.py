"""Fills a queue far beyond memory, kills the broker, and drains the queue.

fio runs before and after each round, so that a disk whose speed drifts favours neither. A peer is
not killed, since it might not have synced all that it confirmed.
"""

import argparse
import contextlib
import itertools
import json
import signal
import statistics
import sys
import time
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple

from fixture import LOCAL, Arg, Fixture, FixtureError
from peers import Peer
from rounds import builds
from runs import print_table, ratio_text, summarize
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


class Drain(NamedTuple):
    rate: float
    # The other queue's latency by percentile, during the drain and before it.
    disturbed_us: dict[str, float]
    quiet_us: dict[str, float]


class Outcome(NamedTuple):
    fill_rate: float
    drain: Drain


class Footprint(NamedTuple):
    """What only wirehare is asked."""

    written_bytes: int  # to the disk, while filling
    fill_peak_bytes: int  # resident
    drain_peak_bytes: int
    restart_seconds: float
    empty_restart_seconds: float


def restart(testbed: Testbed, broker: Target, data: Path, build: Path) -> tuple[Target, float]:
    """Returns the new broker, and the seconds from the SIGKILL until a client has published and
    consumed one persistent message."""
    evict(data)
    start = time.monotonic()
    broker.wirehare.crash()
    broker = testbed.start(*store_options(data), build=build)
    broker.run_load("-f persistent -c 1 -C 1")
    return broker, time.monotonic() - start


def store_options(data: Path) -> list[Arg]:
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


def _fill(broker: Target, load: str) -> float:
    return _byte_rate("filling", broker.run_load(f"{load} --only publish"))


def drain(broker: Target, load: str, volume: Volume, data: Path | None) -> Drain:
    """The disk rests while the other queue's usual latency is measured."""
    volume.flush()
    began, quiet = time.monotonic(), _quiet_latency(broker)
    if data:
        evict(data)
    time.sleep(max(0, began + volume.rest_seconds - time.monotonic()))
    with _neighbour(broker) as disturbed:
        # The consumer sleeps too. With both CPUs spinning, a hypervisor's disk thread takes the
        # guest over its CPU quota, and the whole guest is stopped for milliseconds.
        summary = broker.run_load(f"{load} --only consume --sleep", *IDLE_PRIORITY)
    return Drain(_byte_rate("draining", summary), disturbed, quiet)


def _measure_peer(fixture: Fixture, peer: Peer, volume: Volume, load: str) -> Outcome:
    broker = peer.start(fixture, volume)
    volume.rest()
    return Outcome(_fill(broker, load), drain(broker, load, volume, broker.directory))


def _measure_wirehare(fixture: Fixture, build: Path, volume: Volume,
                      load: str) -> tuple[Outcome, Footprint]:
    data, testbed = volume.directory(fixture), prepare_testbed(fixture, LINK)
    broker = testbed.start(*store_options(data), build=build)
    broker, empty_seconds = restart(testbed, broker, data, build)
    volume.rest()
    written_bytes = -broker.wirehare.proc_value("io", "write_bytes")
    fill_rate = _fill(broker, load)
    written_bytes += broker.wirehare.proc_value("io", "write_bytes")
    fill_peak_bytes = broker.wirehare.peak_resident_bytes()
    broker, full_seconds = restart(testbed, broker, data, build)
    outcome = Outcome(fill_rate, drain(broker, load, volume, data))
    return outcome, Footprint(
        written_bytes, fill_peak_bytes, broker.wirehare.peak_resident_bytes(), full_seconds,
        empty_seconds)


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


def _print_rates(title: str, outcomes: dict[str, list[Outcome]], fio: list[Rates]) -> None:
    """`fio` has one more entry than there were rounds."""
    def row(what: str, rate: Callable[[Outcome], float], bare: list[float]) -> list[str]:
        around = [statistics.mean(pair) for pair in itertools.pairwise(bare)]
        cells = [summarize((each / 1e6 for each in bare), " MB/s")[1]]
        for name, each in outcomes.items():
            rates, ours = list(map(rate, each)), map(rate, outcomes[LINKS[LINK]])
            share = statistics.median(value / other for value, other in zip(rates, around))
            cells.append(f"{summarize((value / 1e6 for value in rates), ' MB/s')[1]},"
                         f" **{share:.0%}**"
                         + ("" if name == LINKS[LINK] else f"; ours {ratio_text(ours, rates)}"))
        return [what, *cells]

    print_table(f"{title}: body bytes, their share of fio's rate, and our ratio to each other", [
        ["Figure", "fio", *outcomes],
        row("Filling", lambda outcome: outcome.fill_rate, [rates.write for rates in fio]),
        row("Draining", lambda outcome: outcome.drain.rate, [rates.read for rates in fio])])


def _print_latencies(outcomes: dict[str, list[Outcome]]) -> None:
    rows = [["Broker", "Percentile", "No drain", "During the drain", "Ratio"]]
    for (name, each), key in itertools.product(outcomes.items(), ("p50", "p99")):
        quiet = [outcome.drain.quiet_us[key] for outcome in each]
        disturbed = [outcome.drain.disturbed_us[key] for outcome in each]
        rows.append([name, key, summarize(quiet, " µs")[1], summarize(disturbed, " µs")[1],
                     ratio_text(disturbed, quiet)])
    print_table(f"The latency of another queue at {NEIGHBOUR_RATE:,} messages a second", rows)


def _print_footprints(footprints: dict[str, list[Footprint]], mib: int) -> None:
    rows = [["Broker", "Written, for each byte of a body", "Resident peak while filling",
             "While recovering and draining", "From SIGKILL to serving", "With an empty store"]]
    for name, each in footprints.items():
        medians: list[float] = [statistics.median(column) for column in zip(*each)]
        written, filling, draining, full, empty = medians
        rows.append([name, f"{written / (mib << 20):.2f}", f"{filling / 2**20:,.0f} MiB",
                     f"{draining / 2**20:,.0f} MiB", f"{full:.2f} s", f"{empty:.2f} s"])
    print_table(f"wirehare with --memory {BACKLOG_MEMORY}: medians", rows)


def measure(options: argparse.Namespace, volume: Volume) -> None:
    mib = options.backlog_mib
    load = f"{BACKLOG} -C {(mib << 20) // BACKLOG_BODY_BYTES}"
    outcomes: dict[str, list[Outcome]] = {}
    footprints: dict[str, list[Footprint]] = {}
    fio = [_measure_fio(options.build, volume, mib)]
    for number in range(options.runs):
        for peer in options.peers:
            print(peer.name, file=sys.stderr)
            with Fixture(options.build) as fixture:
                outcomes.setdefault(peer.name, []).append(
                    _measure_peer(fixture, peer, volume, load))
        for name, build in builds(options, LINK, number).items():
            print(name, file=sys.stderr)
            with Fixture(options.build) as fixture:
                outcome, footprint = _measure_wirehare(fixture, build, volume, load)
            outcomes.setdefault(name, []).append(outcome)
            footprints.setdefault(name, []).append(footprint)
        fio.append(_measure_fio(options.build, volume, mib))
    _print_rates(f"A backlog of {mib:,} MiB in persistent messages of {BACKLOG_BODY_BYTES:,} B",
                 outcomes, fio)
    _print_latencies(outcomes)
    _print_footprints(footprints, mib)
