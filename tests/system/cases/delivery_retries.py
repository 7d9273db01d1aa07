"""Back-off on requeue, and the default prefetch."""

import time

from admin import fails, publish_confirmed, set_policy
from checks import equal
from delivery_helpers import (HOUR_MS, SMALL_MEMORY, TO_DEAD, await_delayed, deaths, delivery_count,
                              filler, labels, node_with_dlq, not_before, serve_with_dlq, sync_store)
from fixture import BOTH_TRANSPORTS
from harness import case, numbered, texts
from node import PERSISTENT, STOP_SIGNALS


def retry_arguments(kind, min_ms, **more):
    return {"x-delayed-retry-type": kind, "x-delayed-retry-min": min_ms,
            **{f"x-{key.replace('_', '-')}": value for key, value in more.items()}}


def nack_first(channel, queue, count=1):
    for message in channel.hold(queue, count):
        channel.nack(message.delivery_tag, requeue=True)


@case(setup=BOTH_TRANSPORTS)
def each_type_delays_its_kinds_of_requeue(t, setup):
    broker, channel = serve_with_dlq(t, setup=setup)
    for kind, undelayed in {"disabled": ["nacked", "rejected", "orphaned"], "all": [],
                            "failed": ["nacked"], "returned": ["rejected", "orphaned"]}.items():
        channel.declare(kind, retry_arguments(kind, HOUR_MS))
        publish_confirmed(channel, kind, ["nacked", "rejected", "orphaned", "fresh"])
        worker = t.channel(broker)
        worker.hold(kind, 3)
        worker.nack(1, requeue=True)
        worker.reject(2, requeue=True)
        worker.connection.end("fin")
        broker.await_counts(kind, 0, len(undelayed) + 1)
        equal(channel.contents(kind), [*undelayed, "fresh"])
        await_delayed(broker, kind, 3 - len(undelayed))
        equal(channel.purge(kind), 3 - len(undelayed))
        await_delayed(broker, kind, 0)


@case
def the_delay_grows_with_the_count_up_to_the_maximum(t):
    _, channel = serve_with_dlq(t)
    channel.declare("work", retry_arguments("failed", 150, delayed_retry_max=400))
    channel.publish("work", "m")
    channel.consume("work")
    message = channel.delivery()
    # Without the maximum, the last delay would exceed the test's timeout.
    for count, delay_ms in ((1, 150), (2, 300), (500, 400)):
        while (delivery_count(message) or 0) < count - 1:
            channel.nack(message.delivery_tag, requeue=True)
            message = channel.delivery()
        since = time.monotonic()
        channel.reject(message.delivery_tag, requeue=True)
        message = channel.delivery()
        not_before(since, delay_ms)
        equal(delivery_count(message), count)


@case
def a_delayed_message_keeps_its_position_and_its_ttl(t):
    broker, channel = serve_with_dlq(t)
    channel.declare("short", retry_arguments("all", 30))
    publish_confirmed(channel, "short", numbered(3))
    nack_first(channel, "short")
    broker.await_counts("short", 0, 3)
    equal(channel.contents("short"), numbered(3))

    channel.declare("long", {**retry_arguments("all", HOUR_MS), **TO_DEAD})
    channel.consume("long")
    channel.publish("long", "expiring", expiration="500")
    channel.publish("long", "lasting")
    while (message := channel.delivery()).text != "lasting":
        pass
    channel.nack(message.delivery_tag, requeue=True, multiple=True)
    equal(deaths(channel, 1), [("expiring", "expired")])
    await_delayed(broker, "long", 1)
    with channel.fails("PRECONDITION_FAILED", "queue.delete"):
        channel.delete("long", if_empty=True)
    equal(channel.delete("long"), 1)


@case
def retries_by_policy_and_bad_values(t):
    broker, channel = serve_with_dlq(t)
    channel.declare("work")
    channel.declare("exempt", {"x-delayed-retry-type": "disabled"})
    set_policy(broker, "p", "work|exempt", {"delayed-retry-type": "all",
                                            "delayed-retry-min": HOUR_MS})
    for queue in ("work", "exempt"):
        publish_confirmed(channel, queue, numbered(2))
        nack_first(channel, queue)
    await_delayed(broker, "work", 1, ready=1)
    await_delayed(broker, "exempt", 0, ready=2)
    broker.ctl("clear_policy", "p")
    nack_first(channel, "work")
    await_delayed(broker, "work", 1, ready=1)
    for arguments in (retry_arguments("sometimes", 1), retry_arguments("all", -1),
                      retry_arguments("all", "1"), retry_arguments("all", 10, delayed_retry_max=9)):
        with channel.fails("PRECONDITION_FAILED", "queue.declare"):
            channel.declare("bad", arguments)
    for key, value in (("delayed-retry-type", '"x"'), ("default-prefetch", 65536)):
        fails(broker, 69, key, "set_policy", "p", "work", f'{{"{key}": {value}}}')


@case(how=STOP_SIGNALS)
def retry_times_survive_a_restart_in_a_paged_queue(t, how):
    node, channel = node_with_dlq(t, *SMALL_MEMORY)
    channel.declare("long", retry_arguments("all", HOUR_MS), durable=True)
    channel.declare("short", retry_arguments("all", 1000), durable=True)
    node.store("long", filler())
    node.store("short", ["m"])
    nack_first(channel, "long", 3)
    await_delayed(node.broker, "long", 3, ready=len(filler()) - 3)
    since = time.monotonic()
    nack_first(channel, "short")
    channel.ready("short")
    sync_store(channel)

    channel = node.restart(how)
    channel.consume("short")
    equal(delivery_count(channel.delivery()), 1)
    not_before(since, 1000)
    channel.consume("long", no_ack=True)
    equal(labels(channel.deliveries(len(filler()) - 3)), numbered(3, len(filler())))
    await_delayed(node.broker, "long", 3)
    equal(channel.purge("long"), 3)
    equal(node.restart(how).ready("long"), 0)


@case
def an_idle_queue_with_a_retry_keeps_its_transient_messages(t):
    node, channel = node_with_dlq(t, *SMALL_MEMORY)
    for queue in ("work", "filler"):
        channel.declare(queue, retry_arguments("all", HOUR_MS), durable=True)
    node.store("work", ["delayed", "first"])
    publish_confirmed(channel, "work", ["transient"])
    publish_confirmed(channel, "work", filler(), **PERSISTENT)
    node.store("filler", filler())
    nack_first(channel, "work")
    # The queue is paged out after a second without consumers.
    channel.quiet(1.3)
    channel.consume("work", no_ack=True)
    equal(labels(channel.deliveries(3)), ["first", "transient", "0"])


def fill_queues(channel, *queues):
    for queue in queues:
        channel.declare(queue, durable=True)
        publish_confirmed(channel, queue, numbered(20), **PERSISTENT)


@case(setup=BOTH_TRANSPORTS)
def default_prefetch_caps_only_those_that_have_no_limit(t, setup):
    broker, channel = serve_with_dlq(t, "--default-prefetch", 3, setup=setup)
    fill_queues(channel, "none", "own", "shared", "auto")
    none, own, shared, auto = (t.channel(broker) for _ in range(4))
    own.qos(7)
    shared.qos(9, is_global=True)
    for worker, queue in ((none, "none"), (own, "own"), (shared, "shared")):
        worker.consume(queue)
    auto.consume("auto", no_ack=True)
    for queue, held in (("none", 3), ("own", 7), ("shared", 9)):
        broker.await_counts(queue, held, 20 - held)
    equal(texts(auto.deliveries(20)), numbered(20))
    none.ack(none.delivery().delivery_tag)
    broker.await_counts("none", 3, 16)
    set_policy(broker, "p", "none|own", {"default-prefetch": 10})
    broker.await_counts("none", 10, 9)
    set_policy(broker, "p", "none|own", {"default-prefetch": 0})
    broker.await_counts("none", 19, 0)
    equal(broker.counts("own"), (7, 13))


@case(how=STOP_SIGNALS)
def default_prefetch_is_off_unless_set_and_its_policy_lasts(t, how):
    node, channel = node_with_dlq(t)
    fill_queues(channel, "capped", "free")
    set_policy(node.broker, "p", "capped", {"default-prefetch": 2})
    channel = node.restart(how)
    for queue, held in (("capped", 2), ("free", 20)):
        channel.consume(queue)
        node.broker.await_counts(queue, held, 20 - held)
