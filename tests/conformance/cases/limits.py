"""Time to live, queue expiry, length limits and priorities."""

import time

from checks import equal, eventually, has
from harness import case, numbered, texts

# argument: values that are each refused
INVALID = {
    "x-message-ttl": [-1, "1000"],
    "x-expires": [0, -1, "1000"],
    "x-max-length": [-1, "5"],
    "x-max-length-bytes": [-1, "5"],
    "x-overflow": ["explode", 1],
    "x-max-priority": [-1, 256, "5"],
    "x-queue-type": ["no-such-type"],
}


# Time to live

@case
def queue_ttl_drops_messages_that_nobody_asks_for(t):
    ch = t.channel()
    short, long = t.queue(ch, {"x-message-ttl": 100}), t.queue(ch, {"x-message-ttl": 60000})
    ch.call("confirm.select")
    for q in (short, long):
        ch.publish_all(q, numbered(3))
    ch.confirms(6)
    ch.await_ready(short, 0)
    equal([ch.contents(short), ch.contents(long)], [[], numbered(3)])


@case(by=["get", "consume"])
def expired_message_is_never_delivered(t, by):
    ch = t.channel()
    q = t.queue(ch)
    ch.call("confirm.select")
    ch.publish(q, "first")
    ch.publish(q, "expired", expiration="50")
    ch.publish(q, "last", expiration="60000")
    ch.confirms(3)
    time.sleep(0.2)
    if by == "consume":
        ch.consume(q)
    equal(texts(ch.exactly(2) if by == "consume" else ch.drain(q)), ["first", "last"])


@case
def the_shorter_of_queue_ttl_and_expiration_applies(t):
    ch = t.channel()
    short, long = t.queue(ch, {"x-message-ttl": 50}), t.queue(ch, {"x-message-ttl": 60000})
    ch.call("confirm.select")
    ch.publish(short, expiration="60000")
    ch.publish(long, expiration="50")
    ch.confirms(2)
    for q in (short, long):
        ch.await_ready(q, 0)
        equal(ch.contents(q), [])


@case(set_by=["queue", "message"])
def ttl_zero_delivers_to_a_waiting_consumer_or_not_at_all(t, set_by):
    ch = t.channel()
    q = t.queue(ch, {"x-message-ttl": 0} if set_by == "queue" else {})
    properties = {"expiration": "0"} if set_by == "message" else {}
    ch.call("confirm.select")
    ch.publish(q, "nobody waits", **properties)
    ch.confirms(1)
    ch.await_ready(q, 0)
    ch.consume(q)
    ch.publish(q, "somebody waits", **properties)
    has(ch.delivery(), body=b"somebody waits")


@case
def requeueing_does_not_renew_the_ttl(t):
    ch = t.channel()
    q = t.queue(ch, {"x-message-ttl": 400})
    tag = ch.consume(q)
    ch.publish(q, "ageing")
    ch.delivery()
    ch.quiet(0.6)
    ch.reject(1, requeue=True)
    ch.quiet()
    ch.cancel(tag)
    equal(ch.contents(q), [])


@case
def expiration_must_be_a_whole_number_of_milliseconds(t):
    ch = t.channel()
    q = t.queue(ch)
    for expiration in ("soon", "-1", "1.5", "10 ", ""):
        with ch.fails("PRECONDITION_FAILED", "basic.publish"):
            ch.publish(q, expiration=expiration)


# Queue expiry

def is_gone(ch, q):
    """Probes with a mandatory publish, because a passive declare may count as use of the queue."""
    ch.publish(q, mandatory=True)
    ch.connection.listen(0.05)
    return any(method.name == "basic.return" for method in ch.inbox)


@case
def unused_queue_expires_even_while_it_is_published_to(t):
    ch = t.channel()
    q = t.queue(ch, {"x-expires": 200})
    eventually(lambda: is_gone(ch, q), True)
    t.await_gone("queue", q)


@case
def consumer_keeps_a_queue_from_expiring(t):
    ch = t.channel()
    q = t.queue(ch, {"x-expires": 1000})
    tag = ch.consume(q)
    ch.quiet(1.5)
    equal(ch.consumers(q), 1)
    ch.cancel(tag)
    time.sleep(1)
    eventually(lambda: is_gone(ch, q), True)


@case(use=["get", "declare"])
def use_keeps_a_queue_from_expiring(t, use):
    ch, arguments = t.channel(), {"x-expires": 1200}
    q = t.queue(ch, arguments)
    ch.publish_all(q, numbered(10))
    for _ in range(9):
        time.sleep(0.2)
        if use == "get":
            ch.get(q)
        else:
            ch.declare(q, arguments)
    equal(ch.contents(q)[-1:], ["9"])


# Length limits

@case
def max_length_drops_the_oldest_and_still_acks(t):
    ch = t.channel()
    q = t.queue(ch, {"x-max-length": 3})
    ch.call("confirm.select")
    ch.publish_all(q, numbered(10))
    equal(ch.confirms(10), ["ack"] * 10)
    equal(ch.contents(q), ["7", "8", "9"])


@case
def max_length_does_not_count_unacked_messages(t):
    ch = t.channel()
    q = t.queue(ch, {"x-max-length": 2, "x-overflow": "reject-publish"}, holding=["a", "b"])
    ch.hold(q, 2)
    ch.publish_all(q, ["c", "d", "e"])
    equal(ch.contents(q), ["c", "d"])


@case
def max_length_zero_delivers_to_a_waiting_consumer_or_not_at_all(t):
    ch = t.channel()
    q = t.queue(ch, {"x-max-length": 0})
    ch.publish(q, "nobody waits")
    equal(ch.contents(q), [])
    ch.consume(q)
    ch.publish(q, "somebody waits")
    equal(texts(ch.exactly(1)), ["somebody waits"])


@case
def max_length_bytes_counts_bodies_only(t):
    ch = t.channel()
    q = t.queue(ch, {"x-max-length-bytes": 10})
    ch.publish_all(q, ["aaaa", "bbbb", "cc", "dddd"], headers={"padding": "x" * 100})
    equal(ch.contents(q), ["bbbb", "cc", "dddd"])


@case
def both_length_limits_apply_together(t):
    ch = t.channel()
    q = t.queue(ch, {"x-max-length": 3, "x-max-length-bytes": 10, "x-overflow": "drop-head"})
    ch.publish_all(q, list("abcd"))
    equal(ch.contents(q), list("bcd"))
    ch.publish_all(q, ["a", "bbbbb", "cccccc"])
    equal(ch.contents(q), ["cccccc"])


@case(limit=["x-max-length", "x-max-length-bytes"])
def reject_publish_nacks_until_there_is_room(t, limit):
    ch = t.channel()
    q = t.queue(ch, {limit: 2, "x-overflow": "reject-publish"})
    ch.call("confirm.select")
    ch.publish_all(q, list("abcd"))
    equal(ch.confirms(4), ["ack", "ack", "nack", "nack"])
    ch.get(q)
    ch.publish(q, "e")
    equal(ch.confirms(1, first=5), ["ack"])
    equal(ch.contents(q), ["b", "e"])


# Priorities

def publish_with_priorities(ch, q, bodies):
    """The digits at the end of each body are its priority."""
    for body in bodies:
        ch.publish(q, body, priority=int(body[1:]))


@case
def higher_priority_goes_first_and_equal_priority_in_order(t):
    ch = t.channel()
    q = t.queue(ch, {"x-max-priority": 9})
    publish_with_priorities(ch, q, ["a1", "b9", "c0", "d5", "e9", "f1"])
    ch.await_ready(q, 6)
    ch.consume(q)
    equal(texts(ch.deliveries(6)), ["b9", "e9", "d5", "a1", "f1", "c0"])


@case
def priority_is_capped_at_the_maximum_and_zero_when_absent(t):
    ch = t.channel()
    q = t.queue(ch, {"x-max-priority": 3})
    ch.publish(q, "absent")
    publish_with_priorities(ch, q, ["a0", "b3", "c200", "d3"])
    messages = ch.drain(q)
    equal(texts(messages), ["b3", "c200", "d3", "absent", "a0"])
    has(messages[1], properties={"priority": 200})


@case
def plain_queue_ignores_priority(t):
    ch = t.channel()
    q = t.queue(ch)
    publish_with_priorities(ch, q, ["a1", "b9", "c5"])
    equal(ch.contents(q), ["a1", "b9", "c5"])


@case
def requeued_message_keeps_its_place_within_its_priority(t):
    ch = t.channel()
    q = t.queue(ch, {"x-max-priority": 9})
    publish_with_priorities(ch, q, ["a5", "b5", "c1"])
    ch.hold(q)
    publish_with_priorities(ch, q, ["d9"])
    ch.reject(1, requeue=True)
    equal(ch.contents(q), ["d9", "a5", "b5", "c1"])


# Invalid arguments

@case(argument=INVALID)
def invalid_argument_is_refused_and_creates_nothing(t, argument):
    ch, q = t.channel(), t.queue_name()
    for value in INVALID[argument]:
        with ch.fails("PRECONDITION_FAILED", "queue.declare"):
            ch.declare(q, {argument: value}, durable=True)
    with ch.fails("NOT_FOUND", "queue.declare"):
        ch.declare(q, passive=True)
