"""What the cases of poison messages, retries, delays and TTLs share."""

import time

from accounts import MULTICORE, confirmed
from checks import equal, holds
from rig import wait_for
from stored import KIB, Site

SETUPS = [MULTICORE, "af_packet"]
HOUR_MS = 3_600_000
TO_DEAD = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}

# With this budget, so many bodies of this size cannot all be in memory.
SMALL_MEMORY = ("--memory", "16M")
BALLAST_COUNT, BALLAST_BYTES = 600, 32 * KIB


def served(t, *options, setup=MULTICORE):
    broker = t.serve(setup, *options)
    channel = t.channel(broker)
    channel.declare("dead")
    return broker, channel


def stored(t, *options, setup=MULTICORE):
    site = Site(t, *options, setup=setup)
    channel = site.channel()
    channel.declare("dead", durable=True)
    return site, channel


def sync_store(channel):
    """Nothing waits for counts to be stored, but a new durable queue follows them."""
    channel.declare(f"sync-{time.monotonic_ns()}", durable=True)


def ballast():
    return [f"{number} ".ljust(BALLAST_BYTES, "x") for number in range(BALLAST_COUNT)]


def labels(messages):
    return [message.text.partition(" ")[0] for message in messages]


def header(message, name):
    return message.properties.get("headers", {}).get(name)


def count_of(message):
    return header(message, "x-delivery-count")


def deaths(channel, count):
    channel.await_ready("dead", count)
    letters = channel.drain("dead")
    return list(zip(labels(letters), (header(each, "x-last-death-reason") for each in letters)))


def column(broker, queue, name):
    return next(row[name] for row in broker.rows("list_queues", "name", name)
                if row["name"] == queue)


def abandon(t, broker, queue, count, how):
    """A worker takes all of the queue, which is so many messages, and goes."""
    worker = t.channel(broker)
    worker.consume(queue)
    worker.deliveries(count)
    worker.connection.end(how)
    broker.await_counts(queue, 0, count)


def make_suspects(t, broker, queue, bodies):
    confirmed(t.channel(broker), queue, bodies)
    for _ in range(2):
        abandon(t, broker, queue, len(bodies), "rst")


def await_delayed(broker, queue, delayed, ready=0):
    def counts():
        rows = broker.rows("list_queues", "name", "messages_delayed", "messages_ready", "messages",
                           "messages_unacknowledged")
        row = next(row for row in rows if row["name"] == queue)
        equal(row["messages"],
              row["messages_delayed"] + row["messages_ready"] + row["messages_unacknowledged"])
        return row["messages_delayed"], row["messages_ready"]

    wait_for(f"delayed and ready in {queue}", counts, (delayed, ready))


def not_before(since, milliseconds):
    passed = 1000 * (time.monotonic() - since)
    holds(passed >= milliseconds, f"a wait of {milliseconds} ms", passed)
