"""The memory bounds on retries, suspects and expiry, and the settings that lift their effects."""

from admin import publish_confirmed, set_policy
from checks import equal, holds
from delivery_helpers import (FILLER_COUNT, HOUR_MS, SMALL_MEMORY, TO_DEAD, await_delayed, filler,
                              make_suspects, node_with_dlq, serve_with_dlq, sync_store)
from fixture import KIB, MIB, wait_for
from harness import case, numbered, texts

RETRY_IN_AN_HOUR = {"delayed-retry-type": "all", "delayed-retry-min": HOUR_MS}


def nack_until_none_comes(channel, queue, prefetch):
    channel.qos(prefetch)
    channel.consume(queue)
    count = prefetch
    while count > 0:
        channel.nack(channel.deliveries(count)[-1].delivery_tag, requeue=True, multiple=True)
        channel.ready(queue)
        if not channel.inbox:
            channel.connection.listen(0.3)
        count = len(channel.inbox)


@case
def retries_of_a_backlog_on_disk_block_no_publisher(t):
    node, channel = node_with_dlq(t, *SMALL_MEMORY)
    set_policy(node.broker, "p", "work", RETRY_IN_AN_HOUR)
    channel.declare("work", durable=True)
    node.store("work", filler())
    nack_until_none_comes(channel, "work", 50)
    equal(node.broker.status()["memory_alarm"], False)
    equal(channel.purge("work") + node.broker.counts("work")[0], FILLER_COUNT)


@case
def retries_of_small_messages_stay_within_the_budget(t):
    broker, channel = serve_with_dlq(t, *SMALL_MEMORY)
    set_policy(broker, "p", "work", RETRY_IN_AN_HOUR)
    broker.client.run(t.build / "wirehare-perf", "--uri", broker.uri(), "--sleep",
                      "--queue", "work", "--only", "publish", "--confirm", 1000,
                      "--pmessages", 250_000)
    nack_until_none_comes(channel, "work", 1000)
    used = broker.status()["memory_used"]
    holds(used < 20 * MIB, "no more than the budget and its slack", used)


@case
def suspects_flow_together_once_the_limit_is_lifted(t):
    broker, channel = serve_with_dlq(t)
    set_policy(broker, "p", "work", {"delivery-limit": 5})
    channel.declare("work")
    make_suspects(t, broker, "work", numbered(3))
    broker.ctl("clear_policy", "p")
    channel.consume("work")
    first = channel.delivery()
    # If the first had been delivered alone, the others would still be ready.
    equal(channel.ready("work"), 0)
    equal(texts([first, *channel.deliveries(2)]), numbered(3))


@case
def a_retry_argument_of_zero_prevails_over_the_policy(t):
    broker, channel = serve_with_dlq(t)
    set_policy(broker, "p", "work", RETRY_IN_AN_HOUR)
    channel.declare("work", {"x-delayed-retry-min": 0})
    publish_confirmed(channel, "work", ["m"])
    channel.nack(channel.hold("work")[0].delivery_tag, requeue=True)
    await_delayed(broker, "work", 0, ready=1)


@case
def more_requeued_messages_expire_than_one_scan_removes(t):
    broker, channel = serve_with_dlq(t)
    channel.declare("work", TO_DEAD)
    channel.consume("work")
    channel.publish("work", "head")
    # A message that a consumer is ready for does not expire until it is requeued.
    for first in range(0, 5000, 500):
        channel.publish_all("work", numbered(first, first + 500), expiration="0")
        channel.deliveries(500)
    broker.await_counts("work", 5001, 0)
    channel.close()
    broker.await_counts("dead", 0, 5000)
    equal(broker.counts("work"), (0, 1))


@case
def delivery_counts_are_freed_when_messages_expire_on_disk(t):
    node, channel = node_with_dlq(t)
    channel.declare("work", {"x-delivery-limit": 5}, durable=True)
    node.store("work", ["head"])
    node.restart("sigterm")
    allowed = node.broker.status()["memory_used"] + 256 * KIB
    channel = node.channel()
    channel.consume("work")
    last = channel.delivery()
    # In batches, so that even on a slow machine none expires before it is delivered.
    for _ in range(20):
        node.store("work", numbered(500), expiration="4000")
        last = channel.deliveries(500)[-1]
    channel.call("basic.cancel", consumer_tag=last.consumer_tag)
    channel.nack(last.delivery_tag, requeue=True, multiple=True)
    channel.ready("work")
    sync_store(channel)

    node.restart("sigterm")
    node.broker.await_counts("work", 0, 1)
    wait_for("memory given back", lambda: node.broker.status()["memory_used"] < allowed)
