"""Delivery counts and limits. Counts, headers and the limit's meaning are RabbitMQ 4.2.5's."""

import contextlib
import time

import pika
from admin import publish_confirmed, set_policy
from checks import equal, includes
from delivery_helpers import (SMALL_MEMORY, TO_DEAD, abandon, deaths, delivery_count, filler,
                              header, labels, make_suspects, node_with_dlq, not_before, queue_stat,
                              serve_with_dlq, sync_store)
from fixture import BOTH_TRANSPORTS, KIB, wait_for
from harness import case, numbered, texts
from node import PERSISTENT, STOP_SIGNALS

ISOLATION_MS = 990  # a second, minus the tick in which deliveries are timed
FAILURES = {
    "nack": lambda worker, tag: worker.nack(tag, requeue=True),
    "reject": lambda worker, tag: worker.reject(tag, requeue=True),
    "recover": lambda worker, tag: worker.call("basic.recover", requeue=True),
    "channel": lambda worker, tag: worker.close(),
    "reset": lambda worker, tag: worker.connection.end("rst"),
}


def limited(limit):
    return {"x-delivery-limit": limit, **TO_DEAD}


def nack_next(channel, queue):
    """Receives and requeues the next message, and returns its delivery count."""
    tag = channel.consume(queue)
    message = channel.delivery()
    channel.cancel(tag)
    channel.nack(message.delivery_tag, requeue=True)
    return delivery_count(message)


def work_until_poison(t, broker, queue, poison, how="rst"):
    """A worker acks messages until it gets `poison`, and disconnects. Returns those it acked."""
    worker = t.channel(broker)
    worker.qos(10)
    worker.consume(queue)
    done = []
    while True:
        message = worker.delivery()
        if labels([message]) == [poison]:
            worker.ready(queue)
            worker.connection.end(how)
            wait_for("the unacknowledged", lambda: broker.counts(queue)[0], 0)
            return done
        worker.ack(message.delivery_tag)
        done.append(message)


@case(setup=BOTH_TRANSPORTS)
def every_kind_of_requeue_counts_up_to_the_limit(t, setup):
    broker, channel = serve_with_dlq(t, setup=setup)
    for how, fail in FAILURES.items():
        for limit, body in ((0, "m"), (2, "m " + "x" * 20 * KIB)):
            queue = f"{how}-{limit}"
            channel.declare(queue, limited(limit))
            channel.publish(queue, body, headers={"own": 1})
            for count in range(limit + 1):
                channel.await_ready(queue, 1)
                worker = t.channel(broker)
                tag = worker.consume(queue)
                message = worker.delivery()
                equal((message.text, message.redelivered), (body, count > 0))
                equal(message.properties["headers"],
                      {"own": 1, **({"x-delivery-count": count} if count else {})})
                worker.cancel(tag)
                fail(worker, message.delivery_tag)
            channel.await_ready("dead", 1)
            dead_letter = channel.get("dead")
            (death,) = header(dead_letter, "x-death")
            includes(death, {"count": 1, "reason": "delivery_limit", "queue": queue})
            equal((dead_letter.text, delivery_count(dead_letter), broker.counts(queue)),
                  (body, None, (0, 0)))


@case
def which_queues_count_and_which_have_a_limit(t):
    broker, channel = serve_with_dlq(t)
    channel.declare("plain")
    channel.declare("quorum", {"x-queue-type": "quorum"}, durable=True)
    channel.declare("negative", {"x-queue-type": "quorum", **limited(-1)}, durable=True)
    for queue in ("plain", "quorum", "negative"):
        channel.publish(queue, "m")
        equal([nack_next(channel, queue) for _ in range(25)],
              [None] * 25 if queue == "plain" else [None, *range(1, 25)])
    equal(delivery_count(channel.get("quorum")), 25)

    channel.declare("own", limited(5))
    channel.declare("bare", {"x-delivery-limit": 0})
    set_policy(broker, "p", "^(own|plain)$", {"delivery-limit": 1, "dead-letter-exchange": "",
                                              "dead-letter-routing-key": "dead"})
    channel.publish("own", "n")
    channel.publish("bare", "dropped")
    equal([nack_next(channel, queue) for queue in ("plain", "plain", "own", "own", "bare")],
          [None, 1, None, 1, None])
    equal(sorted(deaths(channel, 2)), [("m", "delivery_limit"), ("n", "delivery_limit")])
    broker.await_counts("bare", 0, 0)
    for arguments in (limited(6), limited("5")):
        with channel.fails("PRECONDITION_FAILED", "queue.declare"):
            channel.declare("own", arguments)


@case(setup=BOTH_TRANSPORTS, how=["rst", "close"])
def only_the_poison_message_of_ten_prefetched_is_dead_lettered(t, setup, how):
    """An orderly close makes suspects only at the limit, so that takes one more worker."""
    broker, channel = serve_with_dlq(t, setup=setup)
    channel.declare("work", limited(2))
    publish_confirmed(channel, "work", numbered(15))
    done, workers_needed = [], 3 if how == "rst" else 4
    for _ in range(workers_needed):
        equal(channel.ready("dead"), 0)
        done += work_until_poison(t, broker, "work", "3", how)
    equal(deaths(channel, 1), [("3", "delivery_limit")])
    done += channel.drain("work")
    equal(texts(done), [body for body in numbered(15) if body != "3"])
    equal([delivery_count(each) for each in done[:9]], [None] * 3 + [workers_needed - 1] * 6)


@case(setup=BOTH_TRANSPORTS)
def orderly_closes_and_one_crash_make_no_suspects(t, setup):
    broker, channel = serve_with_dlq(t, setup=setup)
    channel.declare("work", limited(5))
    publish_confirmed(channel, "work", numbered(20))
    for how in ("close", "close", "rst", "close"):
        abandon(t, broker, "work", 20, how)
        equal(queue_stat(broker, "work", "suspect_is_next"), False)
    abandon(t, broker, "work", 20, "rst")
    equal(queue_stat(broker, "work", "suspect_is_next"), True)


@case(setup=BOTH_TRANSPORTS)
def a_worker_that_holds_a_suspect_gets_the_rest_after_a_while(t, setup):
    broker, channel = serve_with_dlq(t, setup=setup)
    channel.declare("work", limited(0))
    make_suspects(t, broker, "work", numbered(50))
    publish_confirmed(channel, "work", ["fresh"])
    began = time.monotonic()
    channel.consume("work")
    equal(texts(channel.deliveries(2)), ["0", "1"])
    not_before(began, ISOLATION_MS)
    equal(texts(channel.deliveries(49)), [*numbered(2, 50), "fresh"])

    # No message was held alone, so none is blamed. The suspect that the worker held for too long
    # goes behind the others.
    channel.connection.end("rst")
    broker.await_counts("work", 0, 51)
    successor = t.channel(broker)
    successor.consume("work")
    equal((successor.delivery().text, successor.ready("dead")), ("1", 0))


@case
def an_orderly_close_clears_the_suspects_that_a_worker_held_for_long(t):
    broker, channel = serve_with_dlq(t)
    channel.declare("work", limited(20))
    make_suspects(t, broker, "work", numbered(2))
    abandon(t, broker, "work", 2, "close")
    channel.qos(1)
    channel.consume("work")
    equal((channel.delivery().text, queue_stat(broker, "work", "suspects_isolated")), ("0", 0))


@case
def a_message_that_is_slow_to_kill_is_still_caught(t):
    """Its worker dies only after it has got a second message, or has waited for one in vain."""
    broker, channel = serve_with_dlq(t)
    channel.declare("work", limited(0))
    make_suspects(t, broker, "work", ["slow", "harmless"])
    abandon(t, broker, "work", 2, "rst")
    publish_confirmed(channel, "work", ["fresh"])
    worker = t.channel(broker)
    worker.consume("work")
    worker.ack(worker.delivery().delivery_tag)
    equal(worker.delivery().text, "slow")
    worker.connection.end("rst")
    equal(deaths(channel, 1), [("slow", "delivery_limit")])
    equal(channel.contents("work"), ["fresh"])


@case
def a_suspect_goes_to_an_idle_connection_and_holds_up_only_that(t):
    broker, channel = serve_with_dlq(t)
    channel.declare("work", limited(0))
    first, second = t.channel(broker), t.channel(broker)
    make_suspects(t, broker, "work", ["a", "b"])
    sibling = first.connection.channel()
    with first.connection.batch():
        first.send("basic.consume", queue="work", no_wait=True, consumer_tag="first")
        sibling.send("basic.consume", queue="work", no_wait=True, consumer_tag="sibling")
    equal(first.delivery().text, "a")
    second.consume("work")
    equal(second.delivery().text, "b")
    second.ack(1)
    publish_confirmed(channel, "work", numbered(4))
    equal(texts(second.deliveries(4)), numbered(4))
    first.connection.end("rst")
    equal(deaths(channel, 1), [("a", "delivery_limit")])


@case(how=STOP_SIGNALS)
def counts_and_suspects_survive_a_restart_in_a_paged_queue(t, how):
    node, channel = node_with_dlq(t, *SMALL_MEMORY)
    channel.declare("work", limited(2), durable=True)
    channel.declare("held", limited(0), durable=True)
    node.store("work", filler())
    node.store("held", ["harmless"])
    for _ in range(2):
        equal(work_until_poison(t, node.broker, "work", "0"), [])
    sync_store(channel)
    channel.hold("held")

    channel = node.restart(how)
    equal(delivery_count(channel.get("held")), None)
    equal(work_until_poison(t, node.broker, "work", "0"), [])
    equal(deaths(channel, 1), [("0", "delivery_limit")])
    channel.consume("work", no_ack=True)
    rest = channel.deliveries(len(filler()) - 1)
    equal(texts(rest) == filler()[1:], True)
    equal([delivery_count(each) for each in (rest[0], rest[-1])], [2, None])

    # The stored counts of removed messages must not be applied to a new message.
    sync_store(channel)
    channel = node.restart("sigterm")
    publish_confirmed(channel, "work", ["new"], **PERSISTENT)
    equal([delivery_count(each) for each in channel.drain("work")], [None])


@case
def pika_sees_counts_retries_delays_and_expiry(t):
    broker, _ = serve_with_dlq(t, "--default-prefetch", 1, setup="af_xdp")
    with broker.client.entered():
        connection = pika.BlockingConnection(pika.ConnectionParameters(*broker.address))
    with contextlib.closing(connection):
        channel = connection.channel()
        channel.exchange_declare("later", "x-delayed-message",
                                 arguments={"x-delayed-type": "direct"})
        channel.queue_declare("work", arguments={
            **limited(2), "x-delayed-retry-type": "all", "x-delayed-retry-min": 20})
        channel.queue_bind("work", "later")
        channel.basic_publish("later", "work", b"poison",
                              pika.BasicProperties(headers={"x-delay": 50}))
        seen = []
        for method, properties, _ in channel.consume("work", inactivity_timeout=60):
            seen.append(properties.headers)
            if len(seen) == 3:
                break
            channel.basic_nack(method.delivery_tag)
        equal(seen, [{"x-delay": -50}, *({"x-delay": -50, "x-delivery-count": n} for n in (1, 2))])
        channel.basic_publish("", "work", b"head")
        channel.basic_publish("", "work", b"expiring", pika.BasicProperties(expiration="20"))
        watcher = connection.channel().consume("dead", auto_ack=True, inactivity_timeout=60)
        equal(next(watcher)[2], b"expiring")
        broker.await_counts("work", 1, 1)
        channel.basic_reject(method.delivery_tag)
        _, properties, body = next(watcher)
        equal((body, properties.headers["x-death"][0]["reason"]), (b"poison", "delivery_limit"))
