"""How long another client's round trip takes while one client asks for much work at once."""

import argparse
import multiprocessing
import statistics
import time
from typing import Any, Callable

from fixture import Fixture, FixtureError
from runs import print_table
from targets import LINKS, Target, multi_client_link, on_client_cpu, start_wirehare

BATCH = 5000
PAUSE_SECONDS = 0.001

Work = Callable[[], object]


def bind_many(channel: Any, count: int, kind: str) -> None:
    channel.call("exchange.declare", exchange="many", type=kind)
    for first in range(0, count, BATCH):
        with channel.connection.batch():
            for number in range(first, first + BATCH):
                match = {"x-match": "all", "customer": number} if kind == "headers" else {}
                channel.send("queue.bind", queue="work", exchange="many", no_wait=True,
                             routing_key="" if match else str(number), arguments=match)
        channel.ready("work")


def nothing(channel: Any) -> Work:
    return lambda: time.sleep(1)


def headers_burst(channel: Any) -> Work:
    bind_many(channel, 50_000, "headers")
    with channel.connection.capture() as burst:
        for number in range(BATCH):
            channel.publish("", bytes(16), "many", headers={"customer": number})
    return lambda: channel.connection.write(burst)


def long_nack(channel: Any) -> Work:
    count = 300_000
    with channel.connection.capture() as message:
        channel.publish("work", bytes(16))
    channel.connection.write(bytes(message) * count)
    tag = channel.consume("work")
    for _ in range(count):
        channel.delivery()
    channel.cancel(tag)
    return lambda: channel.nack(count, requeue=True, multiple=True)


def long_deletion(channel: Any) -> Work:
    bind_many(channel, 1_000_000, "direct")
    return lambda: channel.call("exchange.delete", exchange="many")


def large_message(channel: Any) -> Work:
    with channel.connection.capture() as message:
        channel.publish("work", bytes(128 << 20))

    def pass_through() -> None:
        channel.connection.write(message)
        channel.get("work")

    return pass_through


LOADS = {
    "Nothing, for a second": nothing,
    f"{BATCH:,} publishes into 50,000 headers bindings": headers_burst,
    "One nack of 300,000 messages": long_nack,
    "Deleting an exchange with a million bindings": long_deletion,
    "A 128 MiB message, in and out": large_message,
}


def longest_round_trip_ms(broker: Target, load: Callable[[Any], Work]) -> float:
    """Times passive declares, which pass through the control core and the queue's shard. They come
    from a separate process, so that the other client's work in Python does not delay them."""
    prober, channel = broker.open_channel(), broker.open_channel()
    prober.declare("probe")
    channel.declare("work")
    work, context = load(channel), multiprocessing.get_context("fork")
    begun, ended = context.Event(), context.Event()
    longest: Any = context.Value("d")

    def probe() -> None:
        prober.ready("probe")
        begun.set()
        while not ended.wait(PAUSE_SECONDS):
            began = time.monotonic()
            prober.ready("probe")
            longest.value = max(longest.value, time.monotonic() - began)

    process = context.Process(target=probe, daemon=True)
    process.start()
    begun.wait()
    work()
    channel.ready("work")
    # The broker may answer before it has done all of the work.
    time.sleep(0.5)
    ended.set()
    process.join()
    if process.exitcode != 0:
        raise FixtureError("the other client failed")
    return 1000 * float(longest.value)


def measure(options: argparse.Namespace) -> None:
    link = multi_client_link(options.links)
    rows = []
    for title, load in LOADS.items():
        runs = []
        for _ in range(options.runs):
            with Fixture(options.build) as fixture:
                broker = start_wirehare(fixture, link, "--memory", "2G")
                with on_client_cpu():
                    runs.append(longest_round_trip_ms(broker, load))
        rows.append([title, f"{statistics.median(runs):.1f} ms", f"{max(runs):.1f} ms"])
    print_table(f"Another client's longest round trip, on {LINKS[link]}",
                [["During", "Median of the runs", "Worst run"], *rows])
