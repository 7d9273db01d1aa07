"""What quorum queues do beyond the conformance suite: across a restart, and without a limit."""

from admin import publish_confirmed
from checks import equal
from delivery_helpers import (FILLER_COUNT, QUORUM, SMALL_MEMORY, delivery_count, filler, labels,
                              node_with_dlq, serve_with_dlq)
from fixture import BOTH_TRANSPORTS
from harness import case, numbered, texts
from node import STOP_SIGNALS, take_all


@case(how=STOP_SIGNALS)
def every_message_is_kept_with_its_priority(t, how):
    node, channel = node_with_dlq(t, setup="af_packet")
    channel.declare("work", QUORUM, durable=True)
    publish_confirmed(channel, "work", numbered(100))
    publish_confirmed(channel, "work", ["high"], priority=5, delivery_mode=1)
    publish_confirmed(channel, "work", ["normal"], priority=4)
    messages = node.restart(how).drain("work")
    equal(texts(messages), ["high", *numbered(100), "normal"])
    equal([each.properties.get("delivery_mode") for each in messages[:2]], [1, None])


@case
def both_priorities_are_served_from_disk(t):
    node, channel = node_with_dlq(t, *SMALL_MEMORY)
    channel.declare("work", QUORUM, durable=True)
    publish_confirmed(channel, "work", ["normal"])
    publish_confirmed(channel, "work", filler(), priority=9)
    order = labels(take_all(node.restart("sigterm"), "work"))
    equal(order.index("normal") < FILLER_COUNT / 2, True)


@case(setup=BOTH_TRANSPORTS)
def without_a_dead_letter_exchange_a_failing_message_goes_to_the_back(t, setup):
    node, channel = node_with_dlq(t, setup=setup)
    channel.declare("work", QUORUM, durable=True)
    publish_confirmed(channel, "work", ["poison", "next", "last"])
    channel.qos(1)
    channel.consume("work")
    for _ in range(21):
        message = channel.delivery()
        equal(message.text, "poison")
        channel.nack(message.delivery_tag, requeue=True)
    equal(channel.delivery().text, "next")
    messages = node.restart("sigterm").drain("work")
    equal([(each.text, each.redelivered, delivery_count(each)) for each in messages],
          [("next", True, None), ("last", False, None), ("poison", True, 21)])


@case
def a_count_survives_a_restart_without_a_limit(t):
    node, channel = node_with_dlq(t)
    channel.declare("work", QUORUM, durable=True)
    publish_confirmed(channel, "work", ["failing"])
    for _ in range(3):
        channel.nack(channel.get("work", no_ack=False).delivery_tag, requeue=True)
    channel.declare("work", QUORUM, durable=True)
    equal([delivery_count(each) for each in node.restart("sigterm").drain("work")], [3])


@case
def the_listing_names_the_active_consumer_by_priority(t):
    broker, channel = serve_with_dlq(t)
    channel.declare("work", {**QUORUM, "x-single-active-consumer": True}, durable=True)
    for tag, priority in (("low", 1), ("high", 5), ("equal", 5)):
        channel.consume("work", consumer_tag=tag, arguments={"x-priority": priority})
    channel.publish("work", "m")
    equal(channel.delivery().consumer_tag, "high")
    equal([row["consumer_tag"] for row in broker.rows("list_consumers", "consumer_tag", "active")
           if row["active"]], ["high"])
