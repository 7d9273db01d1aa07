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
from pathlib import Path
from typing import Iterator

from certificates import RSA_KEY, Authority
from contenders import LINKS, URI, Contender, Result, cpus, start_wirehare
from figures import print_table
from meter import Meter
from rig import AMQPS_PORT, BROKER_IP, Host, Rig, RigError, Word
from scenarios import TRANSIENT

# It sleeps between messages, which leaves its CPU to the burst.
BYSTANDER = "-s 16 -c 100 -q 100 --rate 2000 --sleep"
HANDSHAKES_AT_ONCE = 16


def client_hello() -> bytes:
    outgoing = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, False,
                                              "broker").do_handshake()
    return outgoing.read()


def give_way(thread: int, cpu: int) -> None:
    os.sched_setaffinity(thread, {cpu})
    os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))


def shake_hands(client: Host, until: float, count: ctypes.c_long) -> None:
    """Sends the same hello each time, and hangs up at the answer. So the broker does its key
    exchange and its signature, and the client's CPU does neither."""
    give_way(0, cpus()[0])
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
        target=shake_hands, args=(client, time.monotonic() + seconds_max, count))
    process.start()
    try:
        yield count
        if not process.is_alive():
            raise RigError("the burst of handshakes did not last")
    finally:
        process.kill()
        process.join()


def set_handshakes_apart(contender: Contender) -> Contender:
    """Moves their thread to a third CPU, or else to what the client leaves of its own."""
    assert contender.process
    spare = os.sched_getaffinity(0) - set(cpus())
    for task in Path(f"/proc/{contender.process.popen.pid}/task").iterdir():
        if (task / "comm").read_text() == "wh-tls\n":
            give_way(int(task.name), max(spare, default=cpus()[0]))
    return dataclasses.replace(contender, process=None)


def latency_cell(result: Result) -> str:
    return f"{result.p50_us:,.0f} and {result.p99_us:,.0f} µs"


def burst_cell(meter: Meter, contender: Contender) -> str:
    started = time.monotonic()
    with burst(contender.client, meter.attempts * (meter.seconds + 30)) as count:
        result = meter.measure(contender, BYSTANDER)
        rate = count.value / (time.monotonic() - started)
    return f"{latency_cell(result)}, at {rate:,.0f} handshakes/s"


def throughput_row(meter: Meter, plain: Contender, load: str) -> list[str]:
    reach = [f"amqps://{BROKER_IP}" if word == URI else word for word in plain.reach]
    without, secured = (meter.measure(contender, load).rate
                        for contender in (plain, dataclasses.replace(plain, reach=reach)))
    return [f"{without:,.0f}/s", f"{secured:,.0f}/s", f"{secured / without:.0%}"]


def measure(options: argparse.Namespace) -> None:
    meter = Meter(options.seconds or 2, options.attempts or 1)
    rates = [["Link", "Body", "Plain", "TLS", "Share"]]
    latencies = [["Link", "No handshakes", "Their thread on the broker's CPU", "On another CPU"]]
    for link in options.links:
        with Rig(options.build) as rig:
            extra: list[Word] = Authority(rig).issue_to_broker(kind=RSA_KEY).options()
            if link == "sockets":
                extra += ["--tls-listen", f"{BROKER_IP}:{AMQPS_PORT}"]
            plain = start_wirehare(rig, link, *extra)
            rates += [[LINKS[link], body, *throughput_row(meter, plain, load)]
                      for body, load in TRANSIENT.items()]
            # A memif has room for one client.
            if link != "memif":
                latencies.append([LINKS[link], latency_cell(meter.measure(plain, BYSTANDER)),
                                  burst_cell(meter, plain),
                                  burst_cell(meter, set_handshakes_apart(plain))])
    print_table("Messages with and without TLS 1.3 (AES-128-GCM), in both directions", rates)
    if latencies[1:]:
        print_table("A plain client's p50 and p99 during handshakes with an RSA-2048 key",
                    latencies)
    meter.print_doubts()
