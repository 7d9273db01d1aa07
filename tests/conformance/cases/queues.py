"""Declaring, owning and deleting queues, and who may consume from them."""

from checks import equal, has, holds
from harness import case, numbered, redelivered, texts
from wire import Typed

DIFFERENCES = {
    "durable": {"durable": True},
    "auto_delete": {"auto_delete": True},
    "x-message-ttl": {"arguments": {"x-message-ttl": 60000}},
    "x-max-length": {"arguments": {"x-max-length": 5}},
    "x-dead-letter-exchange": {"arguments": {"x-dead-letter-exchange": "amq.direct"}},
}
SINGLE_ACTIVE = {"x-single-active-consumer": True}


# Declaring

@case
def declare_reports_name_and_counts_and_may_be_repeated(t):
    ch = t.channel()
    q = t.queue_name()
    has(ch.declare(q, durable=True), queue=q, message_count=0, consumer_count=0)
    ch.publish_all(q, numbered(3))
    ch.qos(1)
    ch.consume(q)
    ch.await_ready(q, 2)
    has(t.channel().declare(q, durable=True), queue=q, message_count=2, consumer_count=1)


@case
def empty_name_gets_a_fresh_server_name(t):
    ch = t.channel()
    first, second = (ch.declare("", exclusive=True).queue for _ in range(2))
    holds(first.startswith("amq.gen-") and first != second, "two different amq.gen- names",
          (first, second))
    t.channel().publish(first, "hello")
    ch.consume(first)
    has(ch.delivery(), body=b"hello", routing_key=first)


@case
def name_may_be_255_bytes_of_utf8(t):
    ch = t.channel()
    q = t.queue_name(f"{t.unique()} /*#é".encode().ljust(255, b".").decode())
    equal(ch.declare(q).queue, q)
    ch.publish(q, "found")
    has(ch.get(q), routing_key=q)


@case
def names_starting_with_amq_are_reserved(t):
    ch = t.channel()
    with ch.fails("ACCESS_REFUSED", "queue.declare"):
        ch.declare(t.queue_name(f"amq.{t.unique()}"))


@case
def passive_declare_ignores_flags_and_arguments(t):
    ch = t.channel()
    q = t.queue(ch, {"x-max-length": 5})
    equal(ch.declare(q, {"x-max-length": 6}, passive=True, durable=True, auto_delete=True).queue, q)


@case
def missing_queue_is_not_found(t):
    ch, q = t.channel(), t.queue_name()
    with ch.fails("NOT_FOUND", "queue.declare"):
        ch.declare(q, passive=True)
    for method in ("queue.purge", "basic.get", "basic.consume"):
        with ch.fails("NOT_FOUND", method):
            ch.send(method, queue=q)


@case(difference=DIFFERENCES)
def redeclare_must_be_equivalent(t, difference):
    ch = t.channel()
    without, having = t.queue(ch), t.queue(ch, **DIFFERENCES[difference])
    with ch.fails("PRECONDITION_FAILED", "queue.declare"):
        ch.declare(without, **DIFFERENCES[difference])
    with ch.fails("PRECONDITION_FAILED", "queue.declare"):
        ch.declare(having)


@case
def equivalence_compares_values_not_integer_widths_order_or_unknown_arguments(t):
    ch = t.channel()
    q = t.queue(ch,
                {"x-message-ttl": Typed("s", 30000), "x-max-length": Typed("b", 5), "note": "a"})
    ch.declare(q, {"x-max-length": Typed("l", 5), "x-message-ttl": Typed("I", 30000), "other": "b"})
    with ch.fails("PRECONDITION_FAILED", "queue.declare"):
        ch.declare(q, {"x-message-ttl": 30001, "x-max-length": 5})


@case
def empty_name_means_the_queue_last_declared_on_the_channel(t):
    ch = t.channel()
    t.queue(ch)
    q = t.queue(ch, holding=numbered(3))
    has(ch.get(""), body=b"0")
    equal(ch.purge(""), 2)
    ch.delete("")
    t.await_gone("queue", q)
    other = ch.connection.channel()
    with other.fails("NOT_FOUND", "basic.get"):
        other.get("")


@case
def no_wait_methods_get_no_reply(t):
    ch, q = t.channel(), t.queue_name()
    ch.send("queue.declare", queue=q, no_wait=True)
    ch.send("queue.bind", queue=q, exchange="amq.direct", routing_key=q, no_wait=True)
    ch.send("basic.consume", queue=q, consumer_tag="c", no_wait=True)
    ch.send("basic.cancel", consumer_tag="c", no_wait=True)
    ch.send("queue.purge", queue=q, no_wait=True)
    ch.send("queue.delete", queue=q, no_wait=True)
    ch.send("queue.purge", queue=q, no_wait=True)  # Errors are still reported.
    has(ch.await_close(), reply_code=404, class_id=50, method_id=30)
    equal(ch.inbox, [])


@case(kind=["classic", "quorum"])
def queue_type_is_accepted(t, kind):
    ch = t.channel()
    q = t.queue(ch, {"x-queue-type": kind}, durable=True, holding=numbered(3))
    ch.declare(q, {"x-queue-type": kind}, durable=True)
    ch.qos(10)
    ch.consume(q)
    equal(texts(ch.deliveries(3)), numbered(3))
    ch.reject(2, requeue=True)
    has(ch.delivery(), body=b"1", redelivered=True)


@case
def classic_is_the_default_queue_type(t):
    ch = t.channel()
    ch.declare(t.queue(ch, durable=True), {"x-queue-type": "classic"}, durable=True)
    ch.declare(t.queue(ch, {"x-queue-type": "classic"}, durable=True), durable=True)


# Deleting

@case
def deleting_a_missing_queue_succeeds(t):
    equal(t.channel().delete(t.unique()), 0)


@case
def delete_if_unused_spares_a_queue_with_a_consumer(t):
    ch, worker = t.channel(), t.channel()
    q = t.queue(ch)
    tag = worker.consume(q)
    with ch.fails("PRECONDITION_FAILED", "queue.delete"):
        ch.delete(q, if_unused=True)
    worker.cancel(tag)
    ch.delete(q, if_unused=True)
    t.await_gone("queue", q)


@case
def delete_if_empty_spares_a_queue_with_a_message(t):
    ch = t.channel()
    q = t.queue(ch, holding=["here"])
    with ch.fails("PRECONDITION_FAILED", "queue.delete"):
        ch.delete(q, if_empty=True)
    equal(ch.contents(q), ["here"])
    equal(ch.delete(q, if_empty=True), 0)


@case
def deleting_a_queue_cancels_its_consumers(t):
    ch, worker = t.channel(), t.channel()
    q = t.queue(ch)
    worker.consume(q, consumer_tag="c")
    ch.delete(q)
    has(worker.expect("basic.cancel"), consumer_tag="c", no_wait=True)
    worker.consume(t.queue(ch), consumer_tag="c")


@case
def client_without_consumer_cancel_notify_is_not_told(t):
    ch, worker = t.channel(), t.channel(client_properties={})
    q = t.queue(ch)
    worker.consume(q)
    ch.delete(q)
    worker.quiet()


# Exclusive and auto-delete queues

@case
def exclusive_queue_is_locked_against_other_connections(t):
    owner, other = t.channel(), t.channel()
    q = t.queue(owner, exclusive=True)
    attempts = [("queue.declare", {"exclusive": True}), ("queue.declare", {"passive": True}),
                ("queue.bind", {"exchange": "amq.direct"}), ("queue.purge", {}),
                ("queue.delete", {}),
                ("basic.consume", {}), ("basic.get", {})]
    for method, fields in attempts:
        with other.fails("RESOURCE_LOCKED", method):
            other.send(method, queue=q, **fields)


@case
def exclusive_queue_belongs_to_the_connection_not_the_channel(t):
    ch = t.channel()
    q = t.queue(ch, exclusive=True, holding=["kept"])
    ch.close()
    equal(ch.connection.channel().contents(q), ["kept"])


@case(how=["rst", "close"])
def exclusive_queue_goes_with_its_connection(t, how):
    ch = t.channel()
    q = t.queue(ch, exclusive=True, durable=True, holding=["lost"])
    ch.connection.end(how)
    t.await_gone("queue", q)


@case
def shared_queue_cannot_be_redeclared_as_exclusive(t):
    ch = t.channel()
    q = t.queue(ch)
    with ch.fails("RESOURCE_LOCKED", "queue.declare"):
        ch.declare(q, exclusive=True)


@case(how=["cancel", "channel_close", "rst"])
def auto_delete_queue_goes_with_its_last_consumer(t, how):
    ch, worker = t.channel(), t.channel()
    q = t.queue(ch, auto_delete=True)
    first, last = ch.consume(q), worker.consume(q)
    ch.cancel(first)
    equal(ch.consumers(q), 1)
    if how == "cancel":
        worker.cancel(last)
    elif how == "channel_close":
        worker.close()
    else:
        worker.connection.end(how)
    t.await_gone("queue", q)


@case
def auto_delete_queue_that_never_had_a_consumer_stays(t):
    ch, creator = t.channel(), t.channel()
    q = t.queue(creator, auto_delete=True, holding=["a", "b"])
    creator.get(q)
    creator.connection.close()
    ch.quiet()
    equal(ch.contents(q), ["b"])


# Who gets the messages

@case
def exclusive_consumer_keeps_others_out_while_it_lasts(t):
    ch, other = t.channel(), t.channel()
    q = t.queue(ch)
    tag = ch.consume(q, exclusive=True)
    with other.fails("ACCESS_REFUSED", "basic.consume"):
        other.consume(q)
    ch.cancel(tag)
    other.consume(q)
    with ch.fails("ACCESS_REFUSED", "basic.consume"):
        ch.consume(q, exclusive=True)


@case
def lower_priority_consumer_gets_only_what_the_higher_cannot_take(t):
    ch, low, high = t.channel(), t.channel(), t.channel()
    q = t.queue(ch)
    low.consume(q)
    high.qos(3)
    high.consume(q, arguments={"x-priority": 5})
    ch.publish_all(q, numbered(5))
    equal(texts(high.deliveries(3)), ["0", "1", "2"])
    equal(texts(low.deliveries(2)), ["3", "4"])


@case
def consumer_priority_must_be_an_integer(t):
    ch = t.channel()
    q = t.queue(ch)
    with ch.fails("PRECONDITION_FAILED", "basic.consume"):
        ch.consume(q, arguments={"x-priority": "high"})


@case
def single_active_consumer_gets_everything_even_when_it_is_busy(t):
    ch, active, standby = t.channel(), t.channel(), t.channel()
    q = t.queue(ch, SINGLE_ACTIVE)
    active.qos(2)
    active.consume(q)
    standby.consume(q)
    ch.publish_all(q, numbered(4))
    equal(texts(active.deliveries(2)), ["0", "1"])
    standby.quiet()
    active.ack(2, multiple=True)
    equal(texts(active.deliveries(2)), ["2", "3"])


@case
def standby_takes_over_in_order_when_the_active_consumer_dies(t):
    active, standby = t.channel(), t.channel()
    q = t.queue(active, SINGLE_ACTIVE, holding=numbered(4))
    active.qos(2)
    active.consume(q)
    standby.consume(q)
    active.deliveries(2)
    active.connection.end("rst")
    taken = standby.deliveries(4)
    equal((texts(taken), redelivered(taken)), (numbered(4), [True, True, False, False]))
