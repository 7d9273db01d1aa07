"""Dead-lettering: when it happens, where the message goes, and what is recorded in it."""

import time

from checks import equal, has, holds, includes
from harness import case, dead_letter_to, deaths, numbered, texts


def consumed_dlq(t):
    """Declares a dead-letter queue. Returns a channel that consumes from it, and its name."""
    ch = t.channel()
    q = t.queue(ch)
    ch.consume(q, no_ack=True)
    return ch, q


def reject_next(ch, queue):
    ch.await_ready(queue, 1)
    ch.reject(ch.get(queue, no_ack=False).delivery_tag, requeue=False)


# What is recorded

@case
def x_death_records_where_why_and_when(t):
    ch = t.channel()
    dead, dlq = consumed_dlq(t)
    x, q = t.exchange(ch, "direct"), t.queue(ch, dead_letter_to(dlq))
    ch.bind(q, x, "key")
    ch.publish("key", "bad", x)
    reject_next(ch, q)
    message = dead.delivery()
    has(message, body=b"bad", exchange="", routing_key=dlq, redelivered=False)
    equal(deaths(message), [(q, "rejected", 1)])
    death = message.headers["x-death"][0]
    includes(death, {"exchange": x, "routing-keys": ["key"]})
    includes(death.kinds, {"count": "l", "reason": "S", "queue": "S", "time": "T", "exchange": "S",
                           "routing-keys": "A"})
    holds(abs(death["time"] - time.time()) < 600, "the present time in seconds", death["time"])


@case
def first_and_last_death_have_headers_of_their_own(t):
    ch = t.channel()
    dead, dlq = consumed_dlq(t)
    second = t.queue(ch, dead_letter_to(dlq) | {"x-message-ttl": 0})
    first, x = t.queue(ch, dead_letter_to(second)), t.exchange(ch, "fanout")
    ch.bind(first, x)
    ch.publish("", exchange=x)
    reject_next(ch, first)
    message = dead.delivery()
    equal(deaths(message), [(second, "expired", 1), (first, "rejected", 1)])
    includes(message.headers, {
        "x-first-death-queue": first, "x-first-death-reason": "rejected",
        "x-first-death-exchange": x,
        "x-last-death-queue": second, "x-last-death-reason": "expired",
        "x-last-death-exchange": ""})


@case
def properties_and_headers_survive(t):
    ch = t.channel()
    dead, dlq = consumed_dlq(t)
    q = t.queue(ch, dead_letter_to(dlq))
    properties = {"content_type": "text/plain", "delivery_mode": 2, "priority": 3,
                  "correlation_id": "c",
                  "reply_to": "r", "message_id": "m", "timestamp": 1, "user_id": "guest"}
    headers = {"a": 1, "x-mine": ["b"], "z": {"c": True}}
    ch.publish(q, headers=headers, **properties)
    reject_next(ch, q)
    message = dead.delivery()
    includes(message.properties, properties)
    includes(message.headers, headers)


@case
def expiration_moves_into_x_death(t):
    ch = t.channel()
    dead, dlq = consumed_dlq(t)
    q = t.queue(ch, dead_letter_to(dlq))
    ch.publish(q, expiration="50")
    message = dead.delivery()
    equal(deaths(message), [(q, "expired", 1)])
    includes(message.headers["x-death"][0], {"original-expiration": "50"})
    equal(message.properties.get("expiration"), None)


# When it happens

@case
def nack_multiple_dead_letters_in_order(t):
    ch = t.channel()
    dead, dlq = consumed_dlq(t)
    q = t.queue(ch, dead_letter_to(dlq), holding=numbered(20))
    ch.hold(q, 20)
    ch.nack(15, multiple=True, requeue=False)
    equal(texts(dead.exactly(15)), numbered(15))


@case
def queue_ttl_dead_letters_in_order_and_not_early(t):
    ch = t.channel()
    dead, dlq = consumed_dlq(t)
    q = t.queue(ch, dead_letter_to(dlq) | {"x-message-ttl": 300})
    published = time.monotonic()
    ch.publish_all(q, numbered(20))
    messages = dead.deliveries(1)
    delay = time.monotonic() - published
    holds(delay >= 0.28, "a delay of 0.3 s or more", delay)
    messages += dead.deliveries(19)
    equal(texts(messages), numbered(20))
    equal(deaths(messages[0]), [(q, "expired", 1)])


@case(limit=["x-max-length", "x-max-length-bytes"])
def overflow_dead_letters_the_oldest(t, limit):
    ch = t.channel()
    dead, dlq = consumed_dlq(t)
    q = t.queue(ch, dead_letter_to(dlq) | {limit: 2})
    ch.publish_all(q, numbered(5))
    messages = dead.deliveries(3)
    equal((texts(messages), ch.contents(q)), (["0", "1", "2"], ["3", "4"]))
    equal(deaths(messages[0]), [(q, "maxlen", 1)])


@case(overflow=["reject-publish", "reject-publish-dlx"])
def refused_publish_is_dead_lettered_only_in_dlx_mode(t, overflow):
    ch = t.channel()
    dead, dlq = consumed_dlq(t)
    q = t.queue(ch, dead_letter_to(dlq) | {"x-max-length": 1, "x-overflow": overflow})
    ch.call("confirm.select")
    ch.publish_all(q, ["kept", "refused"])
    equal(ch.confirms(2), ["ack", "nack"])
    expected = [("refused", [(q, "maxlen", 1)])] if overflow == "reject-publish-dlx" else []
    equal([(message.text, deaths(message)) for message in dead.exactly(len(expected))], expected)


@case
def ack_requeue_purge_and_delete_dead_letter_nothing(t):
    ch = t.channel()
    dead, dlq = consumed_dlq(t)
    q = t.queue(ch, dead_letter_to(dlq), holding=numbered(3))
    ch.hold(q, 2)
    ch.ack(1)
    ch.reject(2, requeue=True)
    ch.purge(q)
    ch.publish(q, "deleted")
    ch.delete(q)
    dead.quiet()


@case
def unacked_message_does_not_expire_until_it_is_requeued(t):
    ch = t.channel()
    dead, dlq = consumed_dlq(t)
    q = t.queue(ch, dead_letter_to(dlq) | {"x-message-ttl": 100})
    ch.consume(q)
    ch.publish(q, "held")
    ch.delivery()
    dead.quiet(0.4)
    ch.close()
    equal(deaths(dead.delivery()), [(q, "expired", 1)])


# Where it goes

@case
def without_a_dead_letter_routing_key_the_original_key_is_used(t):
    ch = t.channel()
    dlx = t.exchange(ch, "direct")
    q = t.queue(ch, {"x-dead-letter-exchange": dlx}, holding=["bad"])
    ch.consume(t.bound_queue(ch, dlx, q))
    reject_next(ch, q)
    has(ch.delivery(), body=b"bad", exchange=dlx, routing_key=q)


@case
def cc_keys_are_used_again_and_recorded(t):
    ch = t.channel()
    dlx = t.exchange(ch, "direct")
    q = t.queue(ch, {"x-dead-letter-exchange": dlx})
    ch.consume(t.bound_queue(ch, dlx, "copy"))
    ch.publish(q, headers={"CC": ["copy"]})
    reject_next(ch, q)
    message = ch.delivery()
    includes(message.headers, {"CC": ["copy"]})
    equal(deaths(message), [(q, "rejected", 1)])
    includes(message.headers["x-death"][0], {"routing-keys": [q, "copy"]})


@case
def dead_letter_exchange_is_looked_up_at_each_death(t):
    ch, dlx = t.channel(), t.exchange_name()
    q = t.queue(ch, {"x-dead-letter-exchange": dlx}, holding=["dropped"])
    reject_next(ch, q)
    equal(ch.contents(q), [])
    ch.quiet()
    ch.call("exchange.declare", exchange=dlx, type="fanout", internal=True)
    ch.consume(t.bound_queue(ch, dlx))
    ch.publish(q, "caught")
    reject_next(ch, q)
    equal(texts(ch.exactly(1)), ["caught"])


@case
def dead_letter_arguments_are_validated(t):
    ch, q = t.channel(), t.queue_name()
    for arguments in ({"x-dead-letter-routing-key": "no exchange"}, {"x-dead-letter-exchange": 1},
                      {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": 1}):
        with ch.fails("PRECONDITION_FAILED", "queue.declare"):
            ch.declare(q, arguments)


# Cycles

@case
def cycle_without_a_rejection_ends_where_it_would_repeat(t):
    ch = t.channel()
    watcher, log = consumed_dlq(t)
    to_first, to_second = t.exchange(ch, "fanout"), t.exchange(ch, "fanout")
    first = t.queue(ch, {"x-dead-letter-exchange": to_second, "x-message-ttl": 10})
    second = t.queue(ch, {"x-dead-letter-exchange": to_first, "x-message-ttl": 10})
    for q, x in ((first, to_first), (second, to_second), (log, to_first), (log, to_second)):
        ch.bind(q, x)
    ch.publish(first, "round")
    equal([deaths(message) for message in watcher.exactly(2)],
          [[(first, "expired", 1)], [(second, "expired", 1), (first, "expired", 1)]])


@case
def rejected_message_may_be_dead_lettered_to_its_own_queue(t):
    ch = t.channel()
    q = t.queue(ch, {"x-dead-letter-exchange": ""}, holding=["again"])
    ch.consume(q)
    for _ in range(3):
        ch.reject(ch.delivery().delivery_tag, requeue=False)
    equal(deaths(ch.delivery()), [(q, "rejected", 3)])


@case
def retry_loop_counts_its_rounds(t):
    ch, work = t.channel(), t.queue_name()
    wait = t.queue(ch, dead_letter_to(work) | {"x-message-ttl": 20})
    ch.declare(work, dead_letter_to(wait))
    ch.consume(work)
    ch.publish(work, "job")
    message = ch.delivery()
    for count in (1, 2, 3):
        ch.reject(message.delivery_tag, requeue=False)
        message = ch.delivery()
        equal(deaths(message), [(wait, "expired", count), (work, "rejected", count)])
    includes(message.headers, {"x-first-death-queue": work, "x-first-death-reason": "rejected"})
