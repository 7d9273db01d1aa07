"""Helpers for the cases of dead letters, poison messages, retries, delays and TTLs."""

import json
import time

from admin import publish_confirmed
from checks import equal, holds
from fixture import KIB, MULTICORE, wait_for
from node import Node

HOUR_MS = 3_600_000
QUORUM = {"x-queue-type": "quorum"}
DELAY_QUEUE = "amq.delayed.later"  # of the delayed-message exchange "later"
TO_DEAD = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}

# With this budget the filler does not fit in memory, so its queue has to page out.
SMALL_MEMORY = ("--memory", "16M")
FILLER_COUNT, FILLER_BYTES = 600, 32 * KIB


def serve_with_dlq(t, *options, setup=MULTICORE):
    """Starts a broker in memory, with the queue "dead". Returns it and a channel."""
    broker = t.serve(setup, *options)
    channel = t.channel(broker)
    channel.declare("dead")
    return broker, channel


def node_with_dlq(t, *options, setup=MULTICORE):
    """Starts a Node with the durable queue "dead". Returns it and a channel."""
    node = Node(t, *options, setup=setup)
    channel = node.channel()
    channel.declare("dead", durable=True)
    return node, channel


def sync_store(channel):
    """Waits until the delivery counts so far are on disk. The broker does not wait for their sync,
    but it does for a new durable queue, which comes after them in the WAL."""
    channel.declare(f"sync-{time.monotonic_ns()}", durable=True)


def filler():
    return [f"{number} ".ljust(FILLER_BYTES, "x") for number in range(FILLER_COUNT)]


def labels(messages):
    """The first word of each body."""
    return [message.text.partition(" ")[0] for message in messages]


def header(message, name):
    return message.properties.get("headers", {}).get(name)


def delivery_count(message):
    return header(message, "x-delivery-count")


def deaths(channel, count):
    """Waits for `count` dead letters in "dead", and returns the label and the reason of each."""
    channel.await_ready("dead", count)
    dead_letters = channel.drain("dead")
    return list(zip(labels(dead_letters),
                    (header(each, "x-last-death-reason") for each in dead_letters)))


def queue_stat(broker, queue, name):
    return next(row[name] for row in broker.rows("list_queues", "name", name)
                if row["name"] == queue)


def finding_ids(broker, queue):
    """What wirehare-ctl explain finds wrong with the queue."""
    explanation = json.loads(broker.ctl("explain", queue, "--formatter", "json"))
    return [finding["id"] for finding in explanation["findings"]]


def purge_until(purge, queues, total):
    """Calls `purge(queue)` on the queues over and over, until it has removed `total` messages."""
    purged = 0

    def purge_all():
        nonlocal purged
        purged += sum(map(purge, queues))
        return purged

    wait_for("purged messages", purge_all, total)


def abandon(t, broker, queue, count, how):
    """A worker takes all `count` messages of the queue, and disconnects without an ack."""
    worker = t.channel(broker)
    worker.consume(queue)
    worker.deliveries(count)
    worker.connection.end(how)
    broker.await_counts(queue, 0, count)


def make_suspects(t, broker, queue, bodies):
    """Publishes the bodies, and has two workers crash while they hold all of them."""
    publish_confirmed(t.channel(broker), queue, bodies)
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
    """At least `milliseconds` must have passed since the monotonic time `since`."""
    passed = 1000 * (time.monotonic() - since)
    holds(passed >= milliseconds, f"a wait of {milliseconds} ms", passed)
