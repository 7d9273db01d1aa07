"""What TLS costs: in throughput, and in the latency of others during a burst of handshakes."""

import argparse
import contextlib
import ctypes
import dataclasses
import multiprocessing
import os
import socket
import ssl
import statistics
import struct
import time
from pathlib import Path
from typing import Iterator, NamedTuple

from certificates import RSA_KEY, Authority
from fixture import AMQPS_PORT, BROKER_IP, Arg, Fixture, FixtureError, Host
from rounds import builds
from runs import Meter, print_table, ratio_text, summarize
from scenarios import TRANSIENT
from targets import LINKS, URI, Result, Target, cpus, prepare_testbed

SCENARIOS = ["encrypted", "handshakes"]
# This client sleeps between messages, which leaves its CPU to the burst of handshakes.
BYSTANDER = "-s 16 -c 100 -q 100 --rate 2000 --sleep"
HANDSHAKES_AT_ONCE = 16


def client_hello() -> bytes:
    outgoing = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, False,
                                              "broker").do_handshake()
    return outgoing.read()


def pin_at_idle_priority(thread: int, cpu: int) -> None:
    os.sched_setaffinity(thread, {cpu})
    os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))


def run_handshakes(client: Host, until: float, count: ctypes.c_long) -> None:
    """Sends the same ClientHello repeatedly, and resets each connection at the first reply. So the
    broker computes its key exchange and its signature, and the client computes neither."""
    pin_at_idle_priority(0, cpus()[0])
    hello = client_hello()
    with client.entered():
        while time.monotonic() < until:
            peers = [socket.create_connection((BROKER_IP, AMQPS_PORT), timeout=10)
                     for _ in range(HANDSHAKES_AT_ONCE)]
            for peer in peers:
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                peer.sendall(hello)
            for peer in peers:
                with peer:
                    count.value += peer.recv(1) == hello[:1]


@contextlib.contextmanager
def burst(client: Host, seconds_max: float) -> Iterator[ctypes.c_long]:
    """Yields the running count of handshakes."""
    count = multiprocessing.RawValue(ctypes.c_long)
    process = multiprocessing.get_context("fork").Process(
        target=run_handshakes, args=(client, time.monotonic() + seconds_max, count))
    process.start()
    try:
        yield count
        if not process.is_alive():
            raise FixtureError("the burst of handshakes did not last")
    finally:
        process.kill()
        process.join()


def move_handshake_thread(broker: Target) -> Target:
    """Moves the handshake thread to a third CPU, or else to the idle time of the client's."""
    spare = os.sched_getaffinity(0) - set(cpus())
    for thread, name in broker.wirehare.threads().items():
        if name == "wh-tls":
            pin_at_idle_priority(thread, max(spare, default=cpus()[0]))
    return dataclasses.replace(broker, process=None)


class Burst(NamedTuple):
    """The bystander's run without handshakes, and the next one with them."""

    quiet: Result
    disturbed: Result
    handshakes_per_second: float


def measure_burst(meter: Meter, broker: Target, quiet: Result) -> Burst:
    started = time.monotonic()
    with burst(broker.client, meter.attempts * (meter.seconds + 30)) as count:
        result = meter.measure(broker, BYSTANDER, "during handshakes")
        return Burst(quiet, result, count.value / (time.monotonic() - started))


def burst_cells(bursts: list[Burst]) -> list[str]:
    quiet, disturbed = [each.quiet for each in bursts], [each.disturbed for each in bursts]
    return [*(f"{statistics.median(run.p50_us for run in runs):,.0f} µs and "
              + summarize((run.p99_us for run in runs), " µs")[1] for runs in (quiet, disturbed)),
            ratio_text((run.p99_us for run in disturbed), (run.p99_us for run in quiet)),
            f"{statistics.median(each.handshakes_per_second for each in bursts):,.0f}"]


def start_with_tls(fixture: Fixture, link: str, build: Path | None = None) -> Target:
    extra: list[Arg] = Authority(fixture).issue_to_broker(kind=RSA_KEY).options()
    if link == "sockets":
        extra += ["--tls-listen", f"{BROKER_IP}:{AMQPS_PORT}"]
    return prepare_testbed(fixture, link).start(*extra, build=build)


def throughput_row(meter: Meter, plain: Target, load: str) -> list[str]:
    perf_options = [f"amqps://{BROKER_IP}" if word == URI else word for word in plain.perf_options]
    without, with_tls = (meter.measure(broker, load).rate
                         for broker in (plain,
                                        dataclasses.replace(plain, perf_options=perf_options)))
    return [f"{without:,.0f}/s", f"{with_tls:,.0f}/s", f"{with_tls / without:.0%}"]


def measure_throughput(options: argparse.Namespace, meter: Meter) -> None:
    rows = [["Link", "Body", "Plain", "TLS", "Share"]]
    for link in options.links:
        with Fixture(options.build) as fixture:
            plain = start_with_tls(fixture, link)
            rows += [[LINKS[link], body, *throughput_row(meter, plain, load)]
                     for body, load in TRANSIENT.items()]
    print_table("Messages with and without TLS 1.3 (AES-128-GCM), in both directions: one run each",
                rows)


def handshake_round(options: argparse.Namespace, meter: Meter,
                    number: int) -> Iterator[tuple[tuple[str, str], Burst]]:
    """Yields each burst with the name of its broker, and the place of the handshakes."""
    for peer in (peer for peer in options.peers if peer.serves_tls):
        with Fixture(options.build) as fixture:
            broker = peer.start(fixture, tls=True)
            quiet = meter.measure(broker, BYSTANDER, peer.name)
            yield (peer.name, "The broker's CPU"), measure_burst(meter, broker, quiet)
    # A memif has room for one client.
    for link in (link for link in options.links if link != "memif"):
        for name, build in builds(options, link, number).items():
            with Fixture(options.build) as fixture:
                broker = start_with_tls(fixture, link, build)
                quiet = meter.measure(broker, BYSTANDER, name)
                yield (name, "The broker's CPU"), measure_burst(meter, broker, quiet)
                yield (name, "Another CPU"), measure_burst(meter, move_handshake_thread(broker),
                                                           quiet)


def measure_handshakes(options: argparse.Namespace, meter: Meter) -> None:
    bursts: dict[tuple[str, str], list[Burst]] = {}
    for number in range(options.runs):
        for key, each in handshake_round(options, meter, number):
            bursts.setdefault(key, []).append(each)
    if bursts:
        print_table("A plain client's p50 and p99 during handshakes with an RSA-2048 key", [
            ["Broker", "Handshakes run on", "Without them", "With them", "Ratio of the p99s",
             "Handshakes a second"], *([*key, *burst_cells(each)] for key, each in bursts.items())])


def measure(options: argparse.Namespace, wanted: list[str]) -> None:
    meter = Meter(options.seconds or 2, options.attempts or 1)
    if "encrypted" in wanted:
        measure_throughput(options, meter)
    if "handshakes" in wanted:
        measure_handshakes(options, meter)
    meter.print_disturbed_runs()
