"""A command sees the effects of the commands before it on its channel, with no waiting in between.

Nothing here polls. Each case uses many queues, so that it covers every core that a broker may place
them on.
"""

from checks import equal, has
from harness import case, numbered, redelivered, tags, texts

QUEUE_COUNT = 16


def names(t):
    return [t.queue_name() for _ in range(QUEUE_COUNT)]


def queues(t, ch, **options):
    return [t.queue(ch, **options) for _ in range(QUEUE_COUNT)]


def get_replies(ch, count):
    """The answers to `count` gets that have been sent: each body, or None for get-empty."""
    replies = [ch.reply("basic.get-ok", "basic.get-empty") for _ in range(count)]
    return [reply.text if reply.name == "basic.get-ok" else None for reply in replies]


@case
def declare_publish_get(t):
    ch, qs = t.channel(), names(t)
    with ch.connection.batch():
        for q in qs:
            ch.send("queue.declare", queue=q, no_wait=True)
            ch.publish(q, q)
            ch.send("basic.get", queue=q, no_ack=True)
    equal(get_replies(ch, QUEUE_COUNT), qs)


@case(kind=["direct", "topic", "fanout"])
def declare_bind_publish_get(t, kind):
    ch, qs = t.channel(), names(t)
    with ch.connection.batch():
        for q in qs:
            x = t.exchange_name()
            ch.send("exchange.declare", exchange=x, type=kind, no_wait=True)
            ch.send("queue.declare", queue=q, no_wait=True)
            ch.send("queue.bind", queue=q, exchange=x, routing_key="k", no_wait=True)
            ch.publish("k", q, x)
            ch.send("basic.get", queue=q, no_ack=True)
    equal(get_replies(ch, QUEUE_COUNT), qs)


@case
def declare_consume_publish(t):
    """A queue of length 0 loses the message unless its consumer is already there."""
    ch, qs = t.channel(), names(t)
    with ch.connection.batch():
        for q in qs:
            ch.send("queue.declare", queue=q, arguments={"x-max-length": 0}, no_wait=True)
            ch.send("basic.consume", queue=q, consumer_tag=q, no_wait=True)
            ch.publish(q, q)
    equal({m.consumer_tag: m.text for m in ch.deliveries(QUEUE_COUNT)}, {q: q for q in qs})


@case
def binding_catches_exactly_the_publishes_between_bind_and_unbind(t):
    ch = t.channel()
    x, qs = t.exchange(ch, "direct"), queues(t, ch)
    with ch.connection.batch():
        for q in qs:
            ch.publish(q, "before", x)
            ch.send("queue.bind", queue=q, exchange=x, routing_key=q, no_wait=True)
            ch.publish(q, "between", x)
            ch.send("queue.unbind", queue=q, exchange=x, routing_key=q)
            ch.publish(q, "after", x)
    for _ in qs:
        ch.reply("queue.unbind-ok")
    equal([ch.contents(q) for q in qs], [["between"]] * QUEUE_COUNT)


@case
def replies_come_in_the_order_of_the_requests(t):
    ch, qs = t.channel(), names(t)
    with ch.connection.batch():
        for q in qs:
            ch.send("queue.declare", queue=q)
            ch.send("basic.qos")
            ch.send("basic.get", queue=q)
            ch.send("queue.purge", queue=q)
    for q in qs:
        has(ch.expect("queue.declare-ok"), queue=q)
        for reply in ("basic.qos-ok", "basic.get-empty", "queue.purge-ok"):
            ch.expect(reply)


@case
def publish_get_then_passive_declare_counts(t):
    """Without the get, RabbitMQ's count may lag behind unconfirmed publishes; it need not."""
    ch = t.channel()
    qs = queues(t, ch)
    with ch.connection.batch():
        for q in qs:
            ch.publish_all(q, numbered(5))
            ch.send("basic.get", queue=q, no_ack=True)
            ch.send("queue.declare", queue=q, passive=True)
    for q in qs:
        has(ch.expect("basic.get-ok"), body=b"0")
        has(ch.expect("queue.declare-ok"), queue=q, message_count=4)


@case(method=["queue.purge", "queue.delete", "basic.get"])
def publish_then_count(t, method):
    ch = t.channel()
    qs = queues(t, ch)
    with ch.connection.batch():
        for q in qs:
            ch.publish_all(q, numbered(20))
            ch.send(method, queue=q)
    expected = 19 if method == "basic.get" else 20
    equal([ch.reply(f"{method}-ok").message_count for _ in qs], [expected] * QUEUE_COUNT)


@case
def purge_spares_later_publishes(t):
    ch = t.channel()
    qs = queues(t, ch)
    with ch.connection.batch():
        for q in qs:
            ch.publish(q, "before")
            ch.send("queue.purge", queue=q, no_wait=True)
            ch.publish(q, "after")
    equal([ch.contents(q) for q in qs], [["after"]] * QUEUE_COUNT)


@case
def delete_then_declare_makes_a_new_queue(t):
    ch = t.channel()
    qs = queues(t, ch)
    with ch.connection.batch():
        for q in qs:
            ch.publish(q, "old")
            ch.send("queue.delete", queue=q, no_wait=True)
            ch.publish(q, "unroutable")
            ch.send("queue.declare", queue=q, arguments={"x-max-length": 9}, no_wait=True)
            ch.publish(q, "new")
    equal([ch.contents(q) for q in qs], [["new"]] * QUEUE_COUNT)


@case
def nack_then_get(t):
    ch = t.channel()
    qs = queues(t, ch, holding=["head", "tail"])
    with ch.connection.batch():
        for index, q in enumerate(qs):
            ch.send("basic.get", queue=q)
            ch.nack(2 * index + 1, requeue=True)
            ch.send("basic.get", queue=q, no_ack=True)
    replies = [ch.reply("basic.get-ok") for _ in range(2 * QUEUE_COUNT)]
    equal(texts(replies), ["head"] * 2 * QUEUE_COUNT)
    equal(redelivered(replies), [False, True] * QUEUE_COUNT)


@case
def ack_then_close_then_count(t):
    ch = t.channel()
    qs = queues(t, ch, holding=["acked", "unacked"])
    held = [ch.hold(q, 2) for q in qs]
    with ch.connection.batch():
        for first, _ in held:
            ch.ack(first.delivery_tag)
        ch.send("channel.close", reply_code=200)
    ch.expect("channel.close-ok")
    ch.open()
    equal([ch.contents(q) for q in qs], [["unacked"]] * QUEUE_COUNT)


@case
def cancel_then_publish_leaves_the_message_in_the_queue(t):
    ch = t.channel()
    qs = queues(t, ch)
    with ch.connection.batch():
        for q in qs:
            ch.send("basic.consume", queue=q, consumer_tag=q, no_ack=True, no_wait=True)
            ch.send("basic.cancel", consumer_tag=q, no_wait=True)
            ch.publish(q, "stays")
    equal([ch.contents(q) for q in qs], [["stays"]] * QUEUE_COUNT)


@case
def no_delivery_follows_cancel_ok_and_none_is_lost(t):
    ch = t.channel()
    for q in queues(t, ch, holding=numbered(50)):
        with ch.connection.batch():
            ch.send("basic.consume", queue=q, consumer_tag=q, no_ack=True, no_wait=True)
            ch.send("basic.cancel", consumer_tag=q)
        delivered = []
        while (method := ch.expect("basic.deliver", "basic.cancel-ok")).name == "basic.deliver":
            delivered.append(method.text)
        equal(delivered + ch.contents(q), numbered(50))
    ch.quiet()


@case(how=["channel_close", "close"])
def publish_then_immediate_close_loses_nothing(t, how):
    ch, publisher = t.channel(), t.channel()
    qs = queues(t, ch)
    closing = publisher if how == "channel_close" else publisher.connection
    with publisher.connection.batch():
        for q in qs:
            publisher.publish_all(q, numbered(20))
        closing.send(closing.CLOSE, reply_code=200)
    closing.expect(f"{closing.CLOSE}-ok")
    equal([ch.contents(q) for q in qs], [numbered(20)] * QUEUE_COUNT)


@case
def commands_before_an_error_take_effect_and_those_after_it_do_not(t):
    ch = t.channel()
    qs = queues(t, ch)
    with ch.fails("NOT_FOUND", "basic.get"), ch.connection.batch():
        for q in qs:
            ch.publish(q, "before")
        ch.send("basic.get", queue=t.unique())
        for q in qs:
            ch.publish(q, "after")
    equal([ch.contents(q) for q in qs], [["before"]] * QUEUE_COUNT)


@case
def what_one_connection_was_told_holds_for_another(t):
    ch, other = t.channel(), t.channel()
    x = t.exchange(ch, "direct")
    other.call("confirm.select")
    for number, q in enumerate(names(t), start=1):
        ch.declare(q)
        ch.bind(q, x, q)
        other.publish(q, "seen", x)
        other.confirms(1, first=number)
        has(ch.get(q), body=b"seen")


@case
def each_queue_keeps_each_publishers_order_and_tags_rise_by_one(t):
    worker, publishers = t.channel(), [t.channel() for _ in range(3)]
    x = t.exchange(worker, "fanout")
    qs = [worker.consume(t.bound_queue(worker, x), no_ack=True) for _ in range(QUEUE_COUNT)]
    for body in numbered(40):
        for index, publisher in enumerate(publishers):
            publisher.publish(str(index), body, x)
    messages, sequences = worker.deliveries(QUEUE_COUNT * 3 * 40), {}
    for message in messages:
        sequences.setdefault((message.consumer_tag, message.routing_key), []).append(message.text)
    equal(list(sequences.values()), [numbered(40)] * len(qs) * 3)
    equal(tags(messages), list(range(1, len(messages) + 1)))
