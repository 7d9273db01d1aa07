"""What a million delayed messages cost another queue, and how late they are delivered.

One broker is measured alternately with none of them pending and with all of them.
"""

import argparse
import statistics
import time

from fixture import Fixture, wait_for
from runs import Meter, Runs, median_rate, print_table, rate_cell
from scenarios import SMALL
from targets import LINKS, multi_client_link, start_wirehare

PENDING, BATCH = 1_000_000, 10_000
BODY = b"x" * 16
EXCHANGE, QUEUE = "later", "due"
DELAY_QUEUE = f"amq.delayed.{EXCHANGE}"
HOUR_MS = 3_600_000
PROBES, PROBE_DELAY_MS = 200, 10
BURST_DELAY_MS = 4000


class DelayedExchange:
    """A broker with a delayed-message exchange, and one channel to it."""

    def __init__(self, fixture: Fixture, link: str) -> None:
        self.broker = start_wirehare(fixture, link)
        self.channel = self.broker.open_channel()
        self.channel.call("exchange.declare", exchange=EXCHANGE, type="x-delayed-message",
                          arguments={"x-delayed-type": "direct"})
        self.channel.declare(QUEUE)
        self.channel.bind(QUEUE, EXCHANGE, QUEUE)

    def publish(self, delay_ms: int) -> None:
        self.channel.publish(QUEUE, BODY, EXCHANGE, headers={"x-delay": delay_ms})

    def fill(self, delay_ms: int) -> float:
        """Publishes PENDING messages, and returns the seconds until the broker has them all."""
        with self.channel.connection.capture() as frames:
            self.publish(delay_ms)
        batch, began = bytes(frames) * BATCH, time.monotonic()
        for _ in range(PENDING // BATCH):
            self.channel.connection.write(batch)
        self.channel.ready(DELAY_QUEUE)
        return time.monotonic() - began

    def purge(self) -> float:
        began = time.monotonic()
        self.channel.purge(DELAY_QUEUE)
        return time.monotonic() - began

    def probe_lateness_ms(self) -> list[float]:
        """For each probe, the time from its publish to its delivery, minus its delay."""
        tag, lateness = self.channel.consume(QUEUE, no_ack=True), []
        for _ in range(PROBES):
            began = time.monotonic()
            self.publish(PROBE_DELAY_MS)
            self.channel.delivery()
            lateness.append(1000 * (time.monotonic() - began) - PROBE_DELAY_MS)
        self.channel.cancel(tag)
        return lateness

    def burst(self) -> tuple[float, float]:
        """Returns the seconds within which all messages fall due, and how late the last one is, to
        within one poll of wait_for."""
        spread = self.fill(BURST_DELAY_MS)
        due = time.monotonic() + BURST_DELAY_MS / 1000
        wait_for("the burst", lambda: self.channel.ready(QUEUE), PENDING)
        return spread, time.monotonic() - due


def measure(options: argparse.Namespace) -> None:
    link = multi_client_link(options.links)
    meter = Meter(options.seconds or 2, options.attempts or 1)
    without: Runs = []
    with_pending: Runs = []
    added_bytes, purges, lateness = [], [], []
    with Fixture(options.build) as fixture:
        exchange = DelayedExchange(fixture, link)
        for _ in range(options.runs):
            without.append(meter.measure(exchange.broker, SMALL))
            before = exchange.broker.wirehare.resident_bytes()
            exchange.fill(HOUR_MS)
            added_bytes.append(exchange.broker.wirehare.resident_bytes() - before)
            with_pending.append(meter.measure(exchange.broker, SMALL))
            lateness += exchange.probe_lateness_ms()
            purges.append(exchange.purge())
        spread, late = exchange.burst()
    print_table(f"{PENDING:,} delayed messages of {len(BODY)} B, on {LINKS[link]}", [
        ["Figure", "Value"],
        ["Another queue, with none pending", rate_cell(without)],
        ["With all pending",
         f"{rate_cell(with_pending)}, **{median_rate(with_pending) / median_rate(without):.0%}**"],
        ["Resident memory for each", f"{added_bytes[0] / PENDING:.0f} B"],
        ["Lateness of one among them, with its round trip: p50 and p99",
         f"{statistics.median(lateness):.1f} and"
         f" {statistics.quantiles(lateness, n=100)[-1]:.1f} ms"],
        [f"Lateness of the last, when all fall due within {spread:.1f} s", f"{1000 * late:.0f} ms"],
        ["Purging them", f"{1000 * statistics.median(purges):.0f} ms"]])
    meter.print_disturbed_runs()
