"""The delayed-message exchange, and expiry behind a head that has not expired."""

import json
import time

from admin import export_definitions, publish_confirmed
from checks import equal
from delivery_helpers import (DELAY_QUEUE, HOUR_MS, SMALL_MEMORY, TO_DEAD, await_delayed, filler,
                              header, labels, node_with_dlq, not_before, serve_with_dlq)
from fixture import BOTH_TRANSPORTS, KIB, wait_for
from harness import case, numbered, texts
from node import PERSISTENT, STOP_SIGNALS
from wire import Typed


def declare_later(channel, kind="direct", name="later", **flags):
    channel.call("exchange.declare", exchange=name, type="x-delayed-message",
                 arguments={"x-delayed-type": kind} if kind else {}, **flags)


def declare_later_and_work(channel, **flags):
    declare_later(channel, **flags)
    channel.declare("work", **flags)
    channel.bind("work", "later", "work")


def delay(channel, bodies, delay_ms, **options):
    equal(publish_confirmed(channel, "work", bodies, exchange="later",
                            headers={"x-delay": delay_ms}, **options), ["ack"] * len(bodies))


@case(setup=BOTH_TRANSPORTS)
def delayed_messages_come_when_due_and_are_counted_and_purged(t, setup):
    broker, channel = serve_with_dlq(t, setup=setup)
    declare_later_and_work(channel)
    channel.consume("work", no_ack=True)
    delay(channel, numbered(50), HOUR_MS)
    large = "x" * 40 * KIB
    for given in (Typed("s", 60), Typed("l", 60), "60", Typed("d", 60.0)):
        since = time.monotonic()
        delay(channel, ["small", large], given, mandatory=True, message_id="id")
        for body in ("small", large):
            message = channel.delivery()
            not_before(since, 60)
            equal((message.text, message.exchange, message.routing_key, message.properties),
                  (body, "later", "work", {"headers": {"x-delay": -60}, "message_id": "id"}))
    for given in (0, -HOUR_MS, "soon", True):
        delay(channel, ["at once"], given)
        equal(header(channel.delivery(), "x-delay"), given)
    equal(channel.ready(DELAY_QUEUE), 50)
    await_delayed(broker, DELAY_QUEUE, 50)
    equal(channel.purge(DELAY_QUEUE), 50)
    delay(channel, ["again"], HOUR_MS)
    broker.ctl("purge_queue", DELAY_QUEUE)
    equal(channel.ready(DELAY_QUEUE), 0)


@case
def a_delayed_message_is_routed_by_its_type_when_it_is_due(t):
    _, channel = serve_with_dlq(t)
    for kind, key, arguments in (("topic", "a.*", {}), ("fanout", "", {}),
                                 ("headers", "", {"colour": "red"})):
        declare_later(channel, kind, kind)
        channel.declare(kind)
        channel.bind(kind, kind, key, arguments)
        for routing_key, colour in (("b.b", "blue"), ("a.b", "red")):
            channel.publish(routing_key, colour, kind, headers={"x-delay": 20, "colour": colour})
        channel.await_ready(kind, 1 + (kind == "fanout"))
        equal(channel.get(kind).text, "blue" if kind == "fanout" else "red")

    # A message is also delayed if it comes through another exchange, or as a dead letter.
    declare_later_and_work(channel)
    channel.bind_exchange("amq.fanout", "later")
    channel.declare("full", {"x-max-length": 0, "x-dead-letter-exchange": "later",
                             "x-dead-letter-routing-key": "work"})
    channel.publish("work", "linked", "amq.fanout", headers={"x-delay": HOUR_MS})
    channel.publish("full", "dead", headers={"x-delay": HOUR_MS})
    channel.await_ready(DELAY_QUEUE, 2)


@case
def a_delay_queue_is_only_counted_and_purged_and_goes_with_its_exchange(t):
    broker, channel = serve_with_dlq(t)
    declare_later_and_work(channel, durable=True)
    delay(channel, ["m"], HOUR_MS)
    for attempt in (channel.consume, channel.get, channel.delete, channel.declare,
                    lambda queue: channel.bind(queue, "amq.fanout")):
        with channel.fails("ACCESS_REFUSED"):
            attempt(DELAY_QUEUE)
    channel.publish(DELAY_QUEUE, "direct", mandatory=True)
    channel.expect("basic.return")
    for kind, name in (("topic", "later"), (None, "b"), ("x-delayed-message", "b"),
                       ("direct", "b" * 244)):
        with channel.fails("PRECONDITION_FAILED", "exchange.declare"):
            declare_later(channel, kind, name, durable=True)

    document = export_definitions(broker)
    equal(sorted(queue["name"] for queue in document["queues"]), ["dead", "work"])
    channel.call("exchange.delete", exchange="later")
    wait_for("the delay queue", lambda: broker.counts(DELAY_QUEUE), None)
    path = t.scratch_path("json")
    path.write_text(json.dumps(document))
    broker.ctl("import_definitions", path)
    equal((export_definitions(broker), channel.ready(DELAY_QUEUE)), (document, 0))
    channel.call("exchange.delete", exchange="later")
    declare_later_and_work(channel, durable=True)
    delay(channel, ["anew"], 1)
    channel.await_ready("work", 1)


@case(how=STOP_SIGNALS)
def delayed_messages_survive_a_restart(t, how):
    node, channel = node_with_dlq(t)
    declare_later_and_work(channel, durable=True)
    declare_later(channel, name="transient")
    declare_later(channel, name="deleted", durable=True)
    delay(channel, numbered(2000), HOUR_MS, **PERSISTENT)
    delay(channel, ["transient"], HOUR_MS)
    since = time.monotonic()
    delay(channel, ["overdue"], 100, **PERSISTENT)
    delay(channel, ["due"], 1200, **PERSISTENT)
    channel.call("exchange.delete", exchange="deleted")

    channel = node.restart(how)
    channel.consume("work", no_ack=True)
    # A kill can come after a message is routed and before that is logged, so it can arrive twice.
    seen = []
    while "due" not in seen:
        seen.append(channel.delivery().text)
    not_before(since, 1200)
    equal(seen[-2:] if how == "sigkill" else seen, ["overdue", "due"])
    await_delayed(node.broker, DELAY_QUEUE, 2001)
    equal(sorted(row["name"] for row in node.broker.rows("list_queues", "name")),
          [DELAY_QUEUE, "dead", "work"])
    equal(channel.purge(DELAY_QUEUE), 2001)
    equal(node.restart(how).ready(DELAY_QUEUE), 0)


@case
def kills_amid_their_routing_lose_no_delayed_message(t):
    node, channel = node_with_dlq(t)
    declare_later_and_work(channel, durable=True)
    sent, arrived = set(), set()
    for run in range(3):
        channel.call("confirm.select")
        bodies = numbered(1000 * run, 1000 * (run + 1))
        for at, body in enumerate(bodies):
            channel.publish("work", body, "later", headers={"x-delay": 1 + at % 100}, **PERSISTENT)
        equal(channel.confirms(len(bodies)), ["ack"] * len(bodies))
        sent.update(bodies)
        channel = node.restart("sigkill")
    channel.consume("work", no_ack=True)
    while arrived != sent:
        arrived.add(channel.delivery().text)
    channel.await_ready(DELAY_QUEUE, 0)


@case(setup=BOTH_TRANSPORTS)
def a_message_expires_behind_a_head_that_lasts(t, setup):
    broker, channel = serve_with_dlq(t, setup=setup)
    channel.declare("work", {"x-max-priority": 2, **TO_DEAD})
    channel.publish("work", "head", priority=1)
    channel.publish("work", "hour", priority=1, expiration=str(HOUR_MS))
    since = time.monotonic()
    channel.publish("work", "requeued", priority=1, expiration="600")
    watcher = t.channel(broker)
    tag = channel.consume("work")
    channel.cancel(tag)
    channel.call("basic.recover", requeue=True)
    for body, priority in (("fresh", 1), ("low", 0), ("large " + "x" * 20 * KIB, 1)):
        channel.publish("work", body, priority=priority, expiration="600")
    channel.publish("work", "last", priority=1)
    watcher.consume("dead", no_ack=True)
    first = watcher.delivery()
    not_before(since, 600)
    equal(sorted(labels([first, *watcher.deliveries(3)])), ["fresh", "large", "low", "requeued"])
    equal(channel.contents("work"), ["head", "hour", "last"])


@case(how=["running", *STOP_SIGNALS])
def a_message_expires_on_disk_behind_a_head_that_lasts(t, how):
    node, channel = node_with_dlq(t, *SMALL_MEMORY)
    channel.declare("work", TO_DEAD, durable=True)
    bodies, mode = filler(), {} if how == "running" else PERSISTENT
    expiring = [f"expiring-{number}" for number in range(6)]
    publisher = channel.connection.channel()
    publisher.call("confirm.select")
    for at, body in enumerate(bodies):
        publisher.publish("work", body, **mode)
        if at % 100 == 99:
            publisher.publish("work", expiring[at // 100], expiration="1200", **mode)
    publisher.confirms(len(bodies) + len(expiring))
    if how != "running":
        channel = node.restart(how)
    channel.await_ready("work", len(bodies))
    # A kill can leave a dead letter in both queues.
    watcher, dead = node.channel(), set()
    watcher.consume("dead", no_ack=True)
    while len(dead) < len(expiring):
        dead.add(watcher.delivery().text)
    equal(sorted(dead), expiring)
    if how != "running":
        channel = node.restart("sigterm")
    channel.consume("work", no_ack=True)
    equal(texts(channel.deliveries(len(bodies))) == bodies, True)
    equal(channel.ready("work"), 0)
    if how != "sigkill":
        equal((channel.ready("dead"), watcher.inbox), (0, []))
