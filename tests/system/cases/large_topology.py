"""Work that the control core does in many steps, and a broker that is full of topology."""

import contextlib

from checks import equal, holds
from client import Closed
from fixture import BOTH_TRANSPORTS, MULTICORE, wait_for
from harness import case
from node import Node

MANY = 3000  # several batches


def bind_many(channel, queue, exchange, count=MANY):
    with channel.connection.batch():
        for key in range(count):
            channel.send("queue.bind", queue=queue, exchange=exchange, routing_key=str(key),
                         no_wait=True)
    channel.ready(queue)


def consume_many(channel, queue):
    with channel.connection.batch():
        for tag in range(MANY):
            channel.send("basic.consume", queue=queue, consumer_tag=str(tag), no_wait=True)
    equal(channel.consumers(queue), MANY)


def bindings(broker):
    return [row for row in broker.rows("list_bindings", "source_name", "routing_key")
            if row["source_name"]]


@case(setup=BOTH_TRANSPORTS)
def nothing_is_left_of_a_deleted_exchange_or_queue(t, setup):
    broker = t.serve(setup)
    channel, other = t.channel(broker), t.channel(broker)
    channel.declare("work")
    channel.call("exchange.declare", exchange="many", type="direct")
    bind_many(channel, "work", "many")
    channel.call("exchange.delete", exchange="many")
    other.call("exchange.declare", exchange="many", type="direct", auto_delete=True)
    other.publish("7", exchange="many", mandatory=True)
    other.receive("basic.return")
    equal(bindings(broker), [])

    bind_many(channel, "work", "many")
    consume_many(other, "work")
    channel.delete("work")
    equal(len({other.receive("basic.cancel").consumer_tag for _ in range(MANY)}), MANY)
    with channel.fails("NOT_FOUND", "exchange.declare"):
        channel.call("exchange.declare", exchange="many", passive=True)
    equal(bindings(broker), [])


@case(how=["sigkill", "sigterm"])
def a_stop_during_a_deletion_leaves_all_bindings_or_none(t, how):
    node = Node(t)
    channel, other = node.channel(), t.channel(node.broker)
    channel.declare("work", durable=True)
    channel.call("exchange.declare", exchange="many", type="direct", durable=True)
    bind_many(channel, "work", "many", 1200)
    channel.send("exchange.delete", exchange="many")
    # Of two declarations that differ, one succeeds only once the deletion has begun.
    while True:
        try:
            other.call("exchange.declare", exchange="many", type="topic", durable=True)
            break
        except Closed:
            other.accept_close()
    other.bind("work", "many", "new")
    other.connection.end("close")
    node.restart(how)
    equal(bindings(node.broker), [{"source_name": "many", "routing_key": "new"}])


@case(how=["close", "error"])
def a_channel_with_many_consumers_has_none_once_it_is_closed(t, how):
    broker = t.serve(MULTICORE)
    channel, other = t.channel(broker), t.channel(broker)
    channel.declare("work")
    consume_many(channel, "work")
    channel.qos(5, is_global=True)
    if how == "close":
        channel.close()
    else:
        with channel.fails("NOT_FOUND", "queue.declare"):
            channel.ready("missing")
    equal(other.consumers("work"), 0)


@case
def a_default_prefetch_reaches_all_of_many_consumers(t):
    broker = t.serve(MULTICORE)
    channel = t.channel(broker)
    channel.declare("work")
    consume_many(channel, "work")
    broker.ctl("set_policy", "slow", "work", '{"default-prefetch": 1}')
    wait_for("each consumer's prefetch",
             lambda: {row["prefetch_count"] for row in broker.rows("list_consumers")}, {1})


@case(then=["asks", "commits", "closes", "vanishes"])
def a_long_ack_comes_before_what_follows_it(t, then):
    broker = t.serve(MULTICORE)
    channel = t.channel(broker)
    channel.declare("work")
    with channel.connection.batch():
        channel.publish_all("work", [""] * MANY)
        for _ in range(MANY):  # each gets its own tag range in the unacked map
            channel.send("basic.get", queue="work")
    equal([channel.reply("basic.get-ok") for _ in range(MANY)][-1].delivery_tag, MANY)
    if then == "commits":
        channel.call("tx.select")
    channel.ack(MANY - 2, multiple=True)
    channel.nack(MANY - 1, requeue=True)
    if then == "commits":
        channel.call("tx.commit")
    if then == "closes":
        channel.close()
    elif then == "vanishes":
        channel.connection.socket.close()
    else:
        equal(channel.ready("work"), 1)
        broker.await_counts("work", unacknowledged=1, ready=1)
        return
    broker.await_counts("work", unacknowledged=0, ready=2)


def fill(connection, make):
    """Calls `make` until the broker closes the connection, and returns the reply text."""
    try:
        for number in range(100_000):
            make(number)
    except Closed:
        equal(connection.closed_by.reply_code, 506)
        connection.socket.close()
        return connection.closed_by.reply_text
    return "no refusal"


@case(setup=BOTH_TRANSPORTS)
def a_broker_that_is_full_of_topology_can_be_drained_and_cleaned_up(t, setup):
    broker = t.serve(setup, "--memory", "16M")
    hog = t.channel(broker)
    hog.declare("work")
    hog.bind("work", "amq.direct", "key")
    hog.publish("work", "kept")
    hog.declare("filler")
    reply_text = fill(hog.connection, lambda number: hog.bind("filler", "amq.direct", str(number),
                                                              {"padding": "x" * 4000}))
    holds("more bindings: topology has used up its share of --memory. Delete" in reply_text,
          "what is full, and what to do", reply_text)

    channels = [t.channel(broker) for _ in range(20)]
    for channel in channels:
        channel.declare("work")
        channel.bind("work", "amq.direct", "key")
        channel.consume("work")
    equal(channels[0].delivery().text, "kept")
    leak = t.connect(broker)
    reply_text = fill(leak, lambda _: leak.channel())
    holds("more channels" in reply_text, "a refusal", reply_text)
    channels[0].delete("filler")
    wait_for("room", lambda: can_declare(t.channel(broker)))


def can_declare(channel):
    with contextlib.suppress(Closed):
        return bool(channel.declare("new"))
    return False


@case
def a_virtual_host_goes_with_all_its_queues_and_bindings(t):
    broker = t.serve(MULTICORE)
    channel = t.channel(broker)
    with channel.connection.batch():
        for name in map(str, range(MANY)):
            channel.send("queue.declare", queue=name, no_wait=True)
            channel.send("exchange.bind", source="amq.topic", destination="amq.direct",
                         routing_key=name, no_wait=True)
    bind_many(channel, "0", "amq.direct")
    channel.connection.end("close")
    broker.ctl("delete_vhost", "/")
    status = broker.status()
    equal([status[kind] for kind in ("queues", "exchanges", "bindings")], [0, 0, 0])
