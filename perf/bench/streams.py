"""Appends to a stream and replays it, and then tries a stream that is far larger than memory."""

import argparse
import importlib
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

import backlog
from fixture import Fixture
from runs import print_table, ratio_text, summarize
from scenarios import STREAM_NAME, STREAMED
from targets import LINKS, Target, on_client_cpu, prepare_testbed
from volume import Volume

SCENARIOS = ["stream_rates", "stream_size"]
PEER_SHARE = 20  # a peer gets this much fewer messages, so that its runs take no longer
SMALL_SHARE = 20  # the large stream is first measured at this part of its size
SEEKS = 20
STEPS = {"Append": "--only publish", "Replay": "--only consume",
         "Replay, one ack for 100": "--only consume -A 100"}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stream-mib", type=int, default=4096, metavar="MIB",
                        help="the size of the large stream; rates take a quarter of that (4096)")


def _count(size: int, mib: int) -> int:
    """A small message takes about 64 bytes on the disk."""
    return (mib << 20) // max(size, 64)


def _rates(broker: Target, volume: Volume, size: int, count: int) -> list[float]:
    rates = []
    for title, step in STEPS.items():
        volume.rest()
        load = f"-s {size} {STREAMED} -C {count} {step}"
        rates.append(float(broker.run_load(load)["messages_per_second"]))
        print(f"  {rates[-1]:>12,.0f}/s  {title}, {size} B", file=sys.stderr)
    return rates


def _measure_rates(options: argparse.Namespace, volume: Volume, size: int) -> None:
    count = _count(size, options.stream_mib // 4)
    rounds: dict[str, list[list[float]]] = {}
    for _ in range(options.runs):
        for peer in options.peers:
            with Fixture(options.build) as fixture:
                rounds.setdefault(peer.name, []).append(
                    _rates(peer.start(fixture, volume), volume, size, count // PEER_SHARE))
        for link in options.links:
            with Fixture(options.build) as fixture:
                broker = prepare_testbed(fixture, link).start(*volume.data_dir(fixture))
                rounds.setdefault(LINKS[link], []).append(_rates(broker, volume, size, count))
    by_step = {name: list(zip(*each)) for name, each in rounds.items()}
    peers = [peer.name for peer in options.peers]
    print_table(f"A stream of {size:,} B messages, and our ratio to each peer", [
        ["Step", *by_step],
        *([title, *(", ".join([summarize(rates[at], "/s")[1],
                               *(ratio_text(rates[at], by_step[peer][at])
                                 for peer in peers if name not in peers)])
                    for name, rates in by_step.items())] for at, title in enumerate(STEPS))])


class Opened(NamedTuple):
    seconds: float
    resident_bytes: int
    seek_ms: list[float]


def _seek_ms(broker: Target, first_second: int, last_second: int) -> list[float]:
    """From basic.consume with a time until the first delivery."""
    timestamp, times = importlib.import_module("wire").Typed, []
    for at in range(SEEKS):
        channel = broker.open_channel()
        channel.qos(1)
        second = first_second + (last_second - first_second) * at // SEEKS
        began = time.monotonic()
        channel.consume(STREAM_NAME, arguments={"x-stream-offset": timestamp("T", second)})
        channel.delivery()
        times.append(1000 * (time.monotonic() - began))
        channel.close()
    return times


def _measure_size(build: Path, volume: Volume, mib: int) -> tuple[Opened, backlog.Drain]:
    load = f"-s 1024 {STREAMED} -C {_count(1024, mib)}"
    with Fixture(build) as fixture:
        data, testbed = volume.directory(fixture), prepare_testbed(fixture, backlog.LINK)
        broker = testbed.start(*backlog.store_options(data))
        began = int(time.time())
        broker.run_load(f"{load} --only publish")
        ended = int(time.time()) - 1
        broker, seconds = backlog.restart(testbed, broker, data, build)
        resident_bytes = broker.wirehare.resident_bytes()
        with on_client_cpu():
            seek_ms = _seek_ms(broker, began, max(began, ended))
        replay = backlog.drain(broker, f"{load} -A 100", volume, data)
    return Opened(seconds, resident_bytes, seek_ms), replay


def _measure_sizes(options: argparse.Namespace, volume: Volume) -> None:
    rows = [["Stream", "From SIGKILL to serving", "Resident then",
             "Seek by time: median and worst", "Replay", "Another queue's p99 before and during"]]
    for mib in (max(options.stream_mib // SMALL_SHARE, 1), options.stream_mib):
        opened, replay = _measure_size(options.build, volume, mib)
        quiet, disturbed = replay.quiet_us["p99"], replay.disturbed_us["p99"]
        rows.append([f"{mib:,} MiB", f"{opened.seconds:.2f} s",
                     f"{opened.resident_bytes / 2**20:,.0f} MiB",
                     f"{statistics.median(opened.seek_ms):.1f} and {max(opened.seek_ms):.1f} ms",
                     f"{replay.rate / 1e6:,.0f} MB/s",
                     f"{quiet:,.0f} and {disturbed:,.0f} µs, {ratio_text([disturbed], [quiet])}"])
    print_table(f"Streams of 1 KiB messages, on {LINKS[backlog.LINK]}", rows)


def measure(options: argparse.Namespace, wanted: list[str]) -> None:
    volume = Volume(options.directory or options.build, max(options.rest, 0))
    volume.require_space(options.stream_mib * 3 // 2)
    if "stream_rates" in wanted:
        for size in (16, 1024):
            _measure_rates(options, volume, size)
    if "stream_size" in wanted:
        _measure_sizes(options, volume)
