"""A message's lifecycle: from ready to delivered, and then to gone or back to ready.

Only the default exchange and plain queue.declare, queue.purge and queue.delete are used.
"""

from checks import equal, eventually, has, holds
from harness import case, numbered, redelivered, tags, texts

ENDINGS = ["rst", "fin", "close"]


# The work-queue scenarios

@case
def first_auto_ack_consumer_takes_the_whole_backlog(t):
    ch, first, second = t.channel(), t.channel(), t.channel()
    q = t.queue(ch, holding=numbered(100))
    first.consume(q, no_ack=True)
    ch.await_ready(q, 0)
    second.consume(q, no_ack=True)
    equal(texts(first.exactly(100)), numbered(100))
    second.quiet()


@case(mode=["auto_ack", "manual_ack"])
def two_waiting_consumers_get_strict_round_robin(t, mode):
    ch, first, second = t.channel(), t.channel(), t.channel()
    q = t.queue(ch)
    first.consume(q, no_ack=mode == "auto_ack")
    second.consume(q, no_ack=mode == "auto_ack")
    ch.publish_all(q, numbered(100))
    equal(texts(first.exactly(50)), numbered(0, 100, 2))
    equal(texts(second.exactly(50)), numbered(1, 100, 2))


@case(how=ENDINGS)
def auto_ack_consumer_that_dies_loses_what_it_has_not_read(t, how):
    ch, worker = t.channel(), t.channel()
    q = t.queue(ch, holding=numbered(100))
    worker.consume(q, no_ack=True)
    equal(texts(worker.deliveries(10)), numbered(10))
    ch.await_ready(q, 0)
    worker.connection.end(how)
    eventually(lambda: ch.consumers(q), 0)
    ch.consume(q, no_ack=True)
    ch.quiet()


@case(how=ENDINGS)
def manual_ack_consumer_that_dies_gives_back_what_it_has_not_acked(t, how):
    ch, worker = t.channel(), t.channel()
    q = t.queue(ch, holding=numbered(100))
    worker.consume(q)
    ch.await_ready(q, 0)
    for message in worker.deliveries(15):
        worker.ack(message.delivery_tag)
    equal(worker.ready(q), 0)  # The round trip shows that the acks have arrived.
    worker.connection.end(how)
    ch.await_ready(q, 85)
    ch.consume(q)
    again = ch.exactly(85)
    equal(texts(again), numbered(15, 100))
    equal(redelivered(again), [True] * 85)


@case
def prefetch_one_lets_each_consumer_hold_one_message(t):
    ch, first, second = t.channel(), t.channel(), t.channel()
    q = t.queue(ch, holding=numbered(100))
    first.qos(1)
    first.consume(q)
    equal(texts(first.exactly(1)), ["0"])
    equal(ch.ready(q), 99)
    second.qos(1)
    second.consume(q)
    equal(texts(second.exactly(1)), ["1"])
    equal(ch.ready(q), 98)
    first.quiet()


# Deliveries

@case
def delivery_names_its_consumer_and_route(t):
    ch = t.channel()
    q = t.queue(ch)
    equal(ch.consume(q, consumer_tag="mine"), "mine")
    ch.publish(q, "hello")
    has(ch.delivery(), consumer_tag="mine", delivery_tag=1, redelivered=False, exchange="",
        routing_key=q,
        body=b"hello")


@case
def consume_ok_precedes_the_first_delivery(t):
    ch = t.channel()
    q = t.queue(ch, holding=numbered(3))
    ch.send("basic.consume", queue=q)
    tag = ch.expect("basic.consume-ok").consumer_tag
    holds(tag, "a consumer tag chosen by the broker", tag)
    has(ch.expect("basic.deliver"), consumer_tag=tag)


@case
def delivery_tags_count_per_channel_across_gets_and_consumers(t):
    conn = t.connect()
    ch, other = conn.channel(), conn.channel()
    q = t.queue(ch, holding=numbered(5))
    equal(tags([ch.get(q), ch.get(q, no_ack=False), other.get(q)]), [1, 2, 1])
    ch.consume(q, no_ack=True)
    equal(tags(ch.deliveries(2)), [3, 4])


@case
def get_reports_what_is_left_and_then_that_nothing_is(t):
    ch = t.channel()
    q = t.queue(ch, holding=["a", "b"])
    has(ch.get(q), body=b"a", message_count=1, redelivered=False, exchange="", routing_key=q)
    has(ch.get(q, no_ack=False), body=b"b", message_count=0)
    ch.send("basic.get", queue=q)
    ch.expect("basic.get-empty")


@case
def publishing_to_a_queue_that_does_not_exist_drops_the_message(t):
    ch = t.channel()
    q = t.queue_name()
    ch.publish(q, "too early")
    ch.declare(q)
    equal(ch.contents(q), [])


# Acknowledging

@case
def closing_a_channel_requeues_just_the_unacked_ahead_of_the_rest(t):
    ch = t.channel()
    q = t.queue(ch, holding=numbered(7))
    worker = ch.connection.channel()
    worker.hold(q, 5)
    worker.ack(4)
    worker.ack(2)
    worker.close()
    ch.await_ready(q, 5)
    left = ch.drain(q)
    equal(texts(left), ["0", "2", "4", "5", "6"])
    equal(redelivered(left), [True, True, True, False, False])


@case
def ack_multiple_settles_everything_up_to_the_tag(t):
    ch, worker = t.channel(), t.channel()
    q = t.queue(ch, holding=numbered(6))
    worker.hold(q, 6)
    worker.ack(2)
    worker.ack(4, multiple=True)
    worker.close()
    ch.await_ready(q, 2)
    equal(ch.contents(q), ["4", "5"])


@case
def ack_multiple_with_tag_zero_settles_everything(t):
    ch, worker = t.channel(), t.channel()
    q = t.queue(ch, holding=numbered(4))
    worker.hold(q, 3)
    worker.ack(0, multiple=True)
    worker.hold(q, 1)
    worker.close()
    ch.await_ready(q, 1)
    equal(ch.contents(q), ["3"])


@case(method=["basic.ack", "basic.nack", "basic.reject"])
def unknown_delivery_tag_closes_the_channel_and_requeues(t, method):
    ch = t.channel()
    q = t.queue(ch, holding=["held"])
    ch.hold(q)
    with ch.fails("PRECONDITION_FAILED", method):
        ch.send(method, delivery_tag=7)
    ch.await_ready(q, 1)


@case
def double_ack_closes_the_channel(t):
    ch = t.channel()
    q = t.queue(ch, holding=["once"])
    ch.hold(q)
    ch.ack(1)
    with ch.fails("PRECONDITION_FAILED", "basic.ack"):
        ch.ack(1)
    equal(ch.contents(q), [])


@case
def ack_of_an_auto_acked_delivery_closes_the_channel(t):
    ch = t.channel()
    ch.consume(t.queue(ch, holding=["gone"]), no_ack=True)
    tag = ch.delivery().delivery_tag
    with ch.fails("PRECONDITION_FAILED", "basic.ack"):
        ch.ack(tag)


@case
def delivery_tag_means_nothing_on_another_channel(t):
    ch = t.channel()
    q = t.queue(ch, holding=["held"])
    ch.hold(q)
    other = ch.connection.channel()
    with other.fails("PRECONDITION_FAILED", "basic.ack"):
        other.ack(1)
    ch.ack(1)
    equal(ch.contents(q), [])


# Refusing

@case(verb=["reject", "nack"])
def refusing_with_requeue_redelivers_under_a_new_tag(t, verb):
    ch = t.channel()
    ch.consume(t.queue(ch, holding=["again"]))
    getattr(ch, verb)(ch.delivery().delivery_tag, requeue=True)
    has(ch.delivery(), body=b"again", delivery_tag=2, redelivered=True)


@case(verb=["reject", "nack"])
def refusing_without_requeue_discards(t, verb):
    ch, worker = t.channel(), t.channel()
    q = t.queue(ch, holding=["kept", "dropped"])
    worker.hold(q, 2)
    getattr(worker, verb)(2, requeue=False)
    worker.close()
    ch.await_ready(q, 1)
    equal(ch.contents(q), ["kept"])


@case
def requeued_messages_return_to_their_original_positions(t):
    ch = t.channel()
    q = t.queue(ch, holding=numbered(6))
    ch.hold(q, 4)
    for tag in (3, 1, 4):
        ch.reject(tag, requeue=True)
    ch.await_ready(q, 5)
    equal(ch.contents(q), ["0", "2", "3", "4", "5"])


@case
def nack_multiple_requeues_everything_up_to_the_tag(t):
    ch = t.channel()
    q = t.queue(ch, holding=numbered(5))
    ch.hold(q, 5)
    ch.ack(2)
    ch.nack(4, multiple=True, requeue=True)
    ch.await_ready(q, 3)
    equal(ch.contents(q), ["0", "2", "3"])


@case
def recover_redelivers_everything_unacked_under_new_tags(t):
    ch = t.channel()
    ch.consume(t.queue(ch, holding=numbered(4)))
    ch.deliveries(4)
    ch.ack(2)
    ch.call("basic.recover", requeue=True)
    again = ch.exactly(3)
    equal((texts(again), tags(again), redelivered(again)), (["0", "2", "3"], [5, 6, 7], [True] * 3))
    with ch.fails("PRECONDITION_FAILED", "basic.ack"):
        ch.ack(1)


@case
def messages_of_a_dead_consumer_go_to_one_that_is_waiting(t):
    ch, worker = t.channel(), t.channel()
    q = t.queue(ch, holding=numbered(10))
    worker.consume(q)
    worker.deliveries(10)
    ch.consume(q)
    worker.connection.end("rst")
    again = ch.exactly(10)
    equal((texts(again), redelivered(again)), (numbered(10), [True] * 10))


# Cancelling

@case
def cancel_stops_deliveries_but_keeps_the_unacked_on_the_channel(t):
    ch, worker = t.channel(), t.channel()
    q = t.queue(ch, holding=["acked", "abandoned"])
    tag = worker.consume(q)
    worker.deliveries(2)
    worker.cancel(tag)
    ch.publish(q, "later")
    worker.quiet()
    ch.await_ready(q, 1)
    worker.ack(1)
    worker.close()
    ch.await_ready(q, 2)
    equal(ch.contents(q), ["abandoned", "later"])


@case
def cancelling_an_unknown_consumer_succeeds(t):
    t.channel().cancel("nobody")


@case
def consumer_tag_in_use_on_the_channel_closes_the_connection(t):
    ch = t.channel()
    q = t.queue(ch)
    ch.consume(q, consumer_tag="twin")
    ch.connection.channel().consume(q, consumer_tag="twin")
    with ch.connection.fails("NOT_ALLOWED", "basic.consume"):
        ch.consume(q, consumer_tag="twin")


# Prefetch

@case
def each_settled_message_frees_one_prefetch_slot(t):
    ch = t.channel()
    q = t.queue(ch, holding=numbered(10))
    ch.qos(3)
    ch.consume(q)
    equal(texts(ch.exactly(3)), ["0", "1", "2"])
    ch.reject(1, requeue=False)
    equal(texts(ch.exactly(1)), ["3"])
    ch.ack(3, multiple=True)
    equal(texts(ch.exactly(2)), ["4", "5"])


@case
def prefetch_is_per_consumer_and_fixed_when_it_starts(t):
    ch = t.channel()
    q = t.queue(ch, holding=numbered(20))
    ch.qos(2)
    ch.consume(q, consumer_tag="a")
    ch.consume(q, consumer_tag="b")
    ch.qos(3)
    ch.consume(q, consumer_tag="c")
    equal(sorted(message.consumer_tag for message in ch.exactly(7)), list("aabbccc"))


@case
def global_prefetch_is_shared_by_the_channel_and_can_be_raised(t):
    ch = t.channel()
    first, second = t.queue(ch, holding=numbered(10)), t.queue(ch, holding=numbered(10))
    ch.qos(3, is_global=True)
    ch.consume(first)
    ch.consume(second)
    ch.exactly(3)
    ch.qos(5, is_global=True)
    ch.exactly(2)
    ch.ack(1)
    ch.exactly(1)


@case
def prefetch_limits_neither_auto_ack_consumers_nor_get(t):
    ch = t.channel()
    q = t.queue(ch, holding=numbered(10))
    ch.qos(1)
    ch.hold(q, 3)
    ch.consume(q, no_ack=True)
    equal(texts(ch.deliveries(7)), numbered(3, 10))


@case
def round_robin_skips_a_consumer_whose_prefetch_is_used_up(t):
    ch, slow, fast = t.channel(), t.channel(), t.channel()
    q = t.queue(ch)
    slow.qos(1)
    slow.consume(q)
    fast.consume(q)
    ch.publish_all(q, numbered(10))
    equal(texts(fast.deliveries(9)), numbered(1, 10))
    equal(texts(slow.exactly(1)), ["0"])


# Purging and deleting

@case
def purge_removes_the_ready_and_spares_the_unacked(t):
    ch = t.channel()
    q = t.queue(ch, holding=numbered(5))
    ch.hold(q, 2)
    equal(ch.purge(q), 3)
    ch.nack(2, multiple=True, requeue=True)
    ch.await_ready(q, 2)
    equal(ch.contents(q), ["0", "1"])


@case
def deliveries_of_a_deleted_queue_can_still_be_settled_and_do_not_come_back(t):
    ch = t.channel()
    q = t.queue(ch, holding=numbered(5))
    ch.hold(q, 2)
    equal(ch.delete(q), 3)
    ch.declare(q)
    ch.ack(1)
    ch.reject(2, requeue=True)
    equal(ch.contents(q), [])
