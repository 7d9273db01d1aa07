"""What a million delayed messages cost another queue, and how late they come.

One broker is measured with none pending and with all of them, in turn.
"""

import argparse
import statistics
import time

from contenders import LINKS, start_wirehare
from figures import Runs, median_rate, print_table, rate_cell
from meter import Meter
from rig import Rig, wait_for
from scenarios import COMPARED

PENDING, BATCH = 1_000_000, 10_000
BODY = b"x" * 16
EXCHANGE, QUEUE = "later", "due"
HOLDER = f"amq.delayed.{EXCHANGE}"
HOUR_MS = 3_600_000
PROBES, PROBE_DELAY_MS = 200, 10
BURST_DELAY_MS = 4000


class Delayer:
    """A broker with a delayed-message exchange, and one channel to it."""

    def __init__(self, rig: Rig, link: str) -> None:
        self.broker = start_wirehare(rig, link)
        self.channel = self.broker.open_channel()
        self.channel.call("exchange.declare", exchange=EXCHANGE, type="x-delayed-message",
                          arguments={"x-delayed-type": "direct"})
        self.channel.declare(QUEUE)
        self.channel.bind(QUEUE, EXCHANGE, QUEUE)

    def publish(self, delay_ms: int) -> None:
        self.channel.publish(QUEUE, BODY, EXCHANGE, headers={"x-delay": delay_ms})

    def fill(self, delay_ms: int) -> float:
        """Returns the seconds that it took, by when the broker has them all."""
        with self.channel.connection.capture() as frames:
            self.publish(delay_ms)
        batch, began = bytes(frames) * BATCH, time.monotonic()
        for _ in range(PENDING // BATCH):
            self.channel.connection.write(batch)
        self.channel.ready(HOLDER)
        return time.monotonic() - began

    def purge(self) -> float:
        began = time.monotonic()
        self.channel.purge(HOLDER)
        return time.monotonic() - began

    def resident_bytes(self) -> int:
        assert self.broker.process
        return 1024 * self.broker.process.figure("status", "VmRSS")

    def probe_lateness_ms(self) -> list[float]:
        """From a publish to its delivery, less the delay."""
        tag, lateness = self.channel.consume(QUEUE, no_ack=True), []
        for _ in range(PROBES):
            began = time.monotonic()
            self.publish(PROBE_DELAY_MS)
            self.channel.delivery()
            lateness.append(1000 * (time.monotonic() - began) - PROBE_DELAY_MS)
        self.channel.cancel(tag)
        return lateness

    def burst(self) -> tuple[float, float]:
        """The seconds within which all fall due, and how late the last is, to within a poll."""
        spread = self.fill(BURST_DELAY_MS)
        due = time.monotonic() + BURST_DELAY_MS / 1000
        wait_for("the burst", lambda: self.channel.ready(QUEUE), PENDING)
        return spread, time.monotonic() - due


def measure(options: argparse.Namespace) -> None:
    # A memif has room for one client.
    link = next((link for link in options.links if link != "memif"), "sockets")
    meter = Meter(options.seconds or 2, options.attempts or 1)
    without: Runs = []
    among: Runs = []
    added_bytes, purges, lateness = [], [], []
    with Rig(options.build) as rig:
        delayer = Delayer(rig, link)
        for _ in range(options.runs):
            without.append(meter.measure(delayer.broker, COMPARED["small"].options))
            before = delayer.resident_bytes()
            delayer.fill(HOUR_MS)
            added_bytes.append(delayer.resident_bytes() - before)
            among.append(meter.measure(delayer.broker, COMPARED["small"].options))
            lateness += delayer.probe_lateness_ms()
            purges.append(delayer.purge())
        spread, late = delayer.burst()
    print_table(f"{PENDING:,} delayed messages of {len(BODY)} B, on {LINKS[link]}", [
        ["Figure", "Value"],
        ["Another queue, with none pending", rate_cell(without)],
        ["With all pending",
         f"{rate_cell(among)}, **{median_rate(among) / median_rate(without):.0%}**"],
        ["Resident memory for each", f"{added_bytes[0] / PENDING:.0f} B"],
        ["Lateness of one among them, with its round trip: p50 and p99",
         f"{statistics.median(lateness):.1f} and"
         f" {statistics.quantiles(lateness, n=100)[-1]:.1f} ms"],
        [f"Lateness of the last, when all fall due within {spread:.1f} s", f"{1000 * late:.0f} ms"],
        ["Purging them", f"{1000 * statistics.median(purges):.0f} ms"]])
    meter.print_doubts()
