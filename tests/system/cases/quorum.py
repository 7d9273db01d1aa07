"""What quorum queues do beyond the conformance suite: across a restart, and without a limit."""

from accounts import confirmed
from checks import equal
from delivering import (BALLAST_COUNT, SETUPS, SMALL_MEMORY, ballast, count_of, labels, served,
                        stored)
from harness import case, numbered, texts
from stored import ENDINGS, take_all

QUORUM = {"x-queue-type": "quorum"}


@case(how=ENDINGS)
def every_message_is_kept_with_its_priority(t, how):
    site, channel = stored(t, setup="af_packet")
    channel.declare("work", QUORUM, durable=True)
    confirmed(channel, "work", numbered(100))
    confirmed(channel, "work", ["high"], priority=5, delivery_mode=1)
    confirmed(channel, "work", ["normal"], priority=4)
    messages = site.restart(how).drain("work")
    equal(texts(messages), ["high", *numbered(100), "normal"])
    equal([each.properties.get("delivery_mode") for each in messages[:2]], [1, None])


@case
def both_priorities_are_served_from_disk(t):
    site, channel = stored(t, *SMALL_MEMORY)
    channel.declare("work", QUORUM, durable=True)
    confirmed(channel, "work", ["normal"])
    confirmed(channel, "work", ballast(), priority=9)
    order = labels(take_all(site.restart("sigterm"), "work"))
    equal(order.index("normal") < BALLAST_COUNT / 2, True)


@case(setup=SETUPS)
def without_a_dead_letter_exchange_a_failing_message_makes_way_and_stays(t, setup):
    site, channel = stored(t, setup=setup)
    channel.declare("work", QUORUM, durable=True)
    confirmed(channel, "work", ["poison", "next", "last"])
    channel.qos(1)
    channel.consume("work")
    for _ in range(21):
        message = channel.delivery()
        equal(message.text, "poison")
        channel.nack(message.delivery_tag, requeue=True)
    equal(channel.delivery().text, "next")
    messages = site.restart("sigterm").drain("work")
    equal([(each.text, each.redelivered, count_of(each)) for each in messages],
          [("next", True, None), ("last", False, None), ("poison", True, 21)])


@case
def the_listing_names_the_active_consumer_by_priority(t):
    broker, channel = served(t)
    channel.declare("work", {**QUORUM, "x-single-active-consumer": True}, durable=True)
    for tag, priority in (("low", 1), ("high", 5), ("equal", 5)):
        channel.consume("work", consumer_tag=tag, arguments={"x-priority": priority})
    channel.publish("work", "m")
    equal(channel.delivery().consumer_tag, "high")
    equal([row["consumer_tag"] for row in broker.rows("list_consumers", "consumer_tag", "active")
           if row["active"]], ["high"])
