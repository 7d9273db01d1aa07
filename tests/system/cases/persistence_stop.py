"""A clean stop under load: no client has to do any work twice."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from checks import equal, has
from client import Closed
from fixture import BOTH_TRANSPORTS, TIMEOUT_SECONDS, wait_for
from harness import case, numbered, texts
from node import PERSISTENT, Node, take_all

QUEUES = ["first", "second", "third"]  # one on each data core
WINDOW = 50


def finish_stop(node):
    node.broker.process.popen.wait(TIMEOUT_SECONDS)
    node.broker.process.stop()
    node.start()
    return node.channel()


def consume_until_closed(channel, acked):
    with contextlib.suppress(Closed):
        while True:
            message = channel.delivery()
            channel.ack(message.delivery_tag)
            acked.append(message.text)
    channel.connection.accept_close()


def publish_until_closed(channel, queue, confirmed):
    channel.call("confirm.select")
    channel.publish_all(queue, numbered(WINDOW), **PERSISTENT)
    with contextlib.suppress(Closed):
        while True:
            last = channel.expect("basic.ack").delivery_tag
            channel.publish_all(queue, numbered(len(confirmed) + WINDOW, last + WINDOW),
                                **PERSISTENT)
            confirmed += numbered(len(confirmed), last)
    channel.connection.accept_close()


@case(setup=BOTH_TRANSPORTS)
def exactly_what_was_confirmed_and_not_acked_comes_back(t, setup):
    node = Node(t, setup=setup)
    acked, confirmed = ({queue: [] for queue in QUEUES} for _ in range(2))
    with ThreadPoolExecutor(2 * len(QUEUES)) as threads:
        clients = []
        try:
            for queue in QUEUES:
                consumer = node.channel()
                consumer.declare(queue, durable=True)
                consumer.qos(WINDOW)
                consumer.consume(queue)
                clients += [
                    threads.submit(consume_until_closed, consumer, acked[queue]),
                    threads.submit(publish_until_closed, node.channel(), queue, confirmed[queue]),
                ]
            wait_for("acks", lambda: all(len(done) > 4 * WINDOW for done in acked.values()))
        finally:
            node.broker.process.popen.terminate()
        for client in clients:
            client.result()

    channel = finish_stop(node)
    for queue in QUEUES:
        kept = acked[queue] + texts(take_all(channel, queue))
        # The one publish that was half received when the stop began may be kept unconfirmed.
        if kept[-1] == str(len(confirmed[queue])):
            kept.pop()
        equal(kept, confirmed[queue])


@case(setup=BOTH_TRANSPORTS)
def what_crosses_the_close_takes_effect_unless_its_client_will_repeat_it(t, setup):
    node = Node(t, setup=setup)
    worker = node.channel()
    confirming = worker.connection.channel()
    confirming.call("confirm.select")
    for queue in ("tasks", "results"):
        worker.declare(queue, durable=True)
    node.store("tasks", ["acked", "rejected", "held", "ready"])
    worker.qos(3)
    worker.consume("tasks")
    acked, rejected, _ = worker.deliveries(3)

    node.broker.process.popen.terminate()
    has(worker.connection.await_close(), reply_code=320)
    with worker.connection.batch():
        worker.publish("results", "result", **PERSISTENT)
        worker.publish("nowhere", "not returned", mandatory=True)
        confirming.publish("results", "not confirmed", **PERSISTENT)
        worker.ack(acked.delivery_tag)
        worker.send("basic.get", queue="tasks", no_ack=True)
        worker.reject(rejected.delivery_tag, requeue=False)
        worker.connection.accept_close()
    worker.connection.await_disconnect()
    equal([worker.inbox, confirming.inbox], [[], []])

    channel = finish_stop(node)
    equal([(message.text, message.redelivered) for message in take_all(channel, "tasks")],
          [("held", True), ("ready", False)])
    equal(channel.contents("results"), ["result"])


@case
def a_close_that_crosses_the_brokers_is_answered(t):
    node = Node(t)
    channel = node.channel()
    node.broker.process.popen.terminate()
    channel.connection.await_close()
    channel.connection.end("close")
    finish_stop(node)
