"""Publisher confirms. `Channel.confirms` checks that each publish is confirmed exactly once."""

from checks import equal, has
from harness import case, numbered

FULL = {"x-max-length": 0, "x-overflow": "reject-publish"}


def confirming(t):
    ch = t.channel()
    ch.call("confirm.select")
    return ch


@case(storage=["transient", "persistent"])
def every_publish_is_acked_once(t, storage):
    ch = confirming(t)
    q = t.queue(ch, durable=storage == "persistent")
    ch.publish_all(q, numbered(500), delivery_mode=2 if storage == "persistent" else 1)
    equal(ch.confirms(500), ["ack"] * 500)
    ch.quiet()


@case
def numbering_starts_at_select_and_a_second_select_does_not_restart_it(t):
    ch = t.channel()
    q = t.queue(ch, holding=["not counted"])
    for number in (1, 2):
        ch.call("confirm.select")
        ch.publish(q)
        has(ch.expect("basic.ack"), delivery_tag=number)


@case
def select_with_no_wait_gets_no_reply(t):
    ch = t.channel()
    q = t.queue(ch)
    ch.send("confirm.select", no_wait=True)
    ch.publish(q)
    has(ch.expect("basic.ack"), delivery_tag=1)


@case
def numbering_is_per_channel_and_apart_from_delivery_tags(t):
    ch = confirming(t)
    other, plain = ch.connection.channel(), ch.connection.channel()
    other.call("confirm.select")
    q = t.queue(ch)
    plain.publish_all(q, numbered(3))
    ch.consume(q)
    ch.deliveries(3)
    for publisher in (ch, other):
        publisher.publish(q)
        has(publisher.receive("basic.ack"), delivery_tag=1)
    plain.quiet()


@case
def unroutable_message_is_acked(t):
    ch = confirming(t)
    ch.publish(t.unique())
    has(ch.expect("basic.ack"), delivery_tag=1)


@case
def return_comes_before_the_ack_that_covers_it(t):
    ch = confirming(t)
    q, nowhere = t.queue(ch), t.unique()
    with ch.connection.batch():
        for number in range(1, 61):
            ch.publish(q if number % 3 else nowhere, str(number), mandatory=True)
    unreturned, unconfirmed = set(range(3, 61, 3)), set(range(1, 61))
    while unconfirmed:
        method = ch.expect("basic.return", "basic.ack")
        if method.name == "basic.return":
            unreturned.remove(int(method.text))
        else:
            covered = set(range(1 if method.multiple else method.delivery_tag,
                                method.delivery_tag + 1))
            equal(covered & unreturned, set())
            unconfirmed -= covered


@case
def message_for_many_queues_is_acked_once_and_is_then_in_all_of_them(t):
    ch, observer = confirming(t), t.channel()
    x = t.exchange(ch, "fanout")
    queues = [t.bound_queue(ch, x) for _ in range(8)]
    ch.publish_all("", numbered(50), exchange=x)
    equal(ch.confirms(50), ["ack"] * 50)
    equal([observer.ready(q) for q in queues], [50] * 8)
    ch.quiet()


@case
def ack_does_not_wait_for_the_consumer(t):
    ch, worker = confirming(t), t.channel()
    q = t.queue(ch)
    worker.qos(1)
    worker.consume(q)
    ch.publish_all(q, numbered(3))
    equal(ch.confirms(3), ["ack"] * 3)


@case
def refusal_by_one_queue_is_a_nack_though_the_others_keep_the_message(t):
    ch = confirming(t)
    x = t.exchange(ch, "fanout")
    roomy = t.bound_queue(ch, x)
    ch.bind(t.queue(ch, FULL), x)
    ch.publish("", "partly", x, mandatory=True)
    has(ch.expect("basic.nack"), delivery_tag=1)
    equal(ch.contents(roomy), ["partly"])
    ch.quiet()


@case
def acks_and_nacks_mix_without_covering_each_other(t):
    ch = confirming(t)
    roomy, full = t.queue(ch), t.queue(ch, FULL)
    with ch.connection.batch():
        for q in [roomy, roomy, full] * 40:
            ch.publish(q)
    equal(ch.confirms(120), ["ack", "ack", "nack"] * 40)


@case
def publish_that_closes_the_channel_is_not_acked(t):
    ch = confirming(t)
    ch.publish("k", exchange=t.unique())
    has(ch.await_close(), reply_code=404)
    equal([method for method in ch.inbox if method.name == "basic.ack"], [])


@case
def confirm_mode_ends_with_the_channel(t):
    ch = confirming(t)
    q = t.queue(ch)
    ch.close()
    ch.open().publish(q, "unconfirmed")
    equal(ch.contents(q), ["unconfirmed"])
    ch.quiet()
