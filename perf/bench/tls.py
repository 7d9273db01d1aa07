"""What TLS costs: in throughput, and in the latency of others during a burst of handshakes."""

import argparse
import contextlib
import ctypes
import dataclasses
import multiprocessing
import os
import socket
import ssl
import struct
import time
from typing import Iterator

from certificates import RSA_KEY, Authority
from fixture import AMQPS_PORT, BROKER_IP, Arg, Fixture, FixtureError, Host
from runs import Meter, print_table
from scenarios import TRANSIENT
from targets import LINKS, URI, Result, Target, cpus, start_wirehare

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


def latency_cell(result: Result) -> str:
    return f"{result.p50_us:,.0f} and {result.p99_us:,.0f} µs"


def burst_cell(meter: Meter, broker: Target) -> str:
    started = time.monotonic()
    with burst(broker.client, meter.attempts * (meter.seconds + 30)) as count:
        result = meter.measure(broker, BYSTANDER)
        rate = count.value / (time.monotonic() - started)
    return f"{latency_cell(result)}, at {rate:,.0f} handshakes/s"


def throughput_row(meter: Meter, plain: Target, load: str) -> list[str]:
    perf_options = [f"amqps://{BROKER_IP}" if word == URI else word for word in plain.perf_options]
    without, with_tls = (meter.measure(broker, load).rate
                         for broker in (plain,
                                        dataclasses.replace(plain, perf_options=perf_options)))
    return [f"{without:,.0f}/s", f"{with_tls:,.0f}/s", f"{with_tls / without:.0%}"]


def measure(options: argparse.Namespace) -> None:
    meter = Meter(options.seconds or 2, options.attempts or 1)
    rates = [["Link", "Body", "Plain", "TLS", "Share"]]
    latencies = [["Link", "No handshakes", "Their thread on the broker's CPU", "On another CPU"]]
    for link in options.links:
        with Fixture(options.build) as fixture:
            extra: list[Arg] = Authority(fixture).issue_to_broker(kind=RSA_KEY).options()
            if link == "sockets":
                extra += ["--tls-listen", f"{BROKER_IP}:{AMQPS_PORT}"]
            plain = start_wirehare(fixture, link, *extra)
            rates += [[LINKS[link], body, *throughput_row(meter, plain, load)]
                      for body, load in TRANSIENT.items()]
            # A memif has room for one client.
            if link != "memif":
                latencies.append([LINKS[link], latency_cell(meter.measure(plain, BYSTANDER)),
                                  burst_cell(meter, plain),
                                  burst_cell(meter, move_handshake_thread(plain))])
    print_table("Messages with and without TLS 1.3 (AES-128-GCM), in both directions", rates)
    if latencies[1:]:
        print_table("A plain client's p50 and p99 during handshakes with an RSA-2048 key",
                    latencies)
    meter.print_disturbed_runs()
