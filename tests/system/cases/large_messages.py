"""A large body is in memory once, wherever it goes, and a large header stays within its frame."""

import os

from checks import equal, holds
from delivery_helpers import (TO_DEAD, delivery_count, header, node_with_dlq, serve_with_dlq,
                              sync_store)
from fixture import BOTH_TRANSPORTS, KIB, MIB
from harness import case
from node import PERSISTENT, Node

BODY_BYTES = 16 * MIB
MEMORY = ("--memory", "64M")
COPIES = [f"{number:0245}" for number in range(500)]


def check_one_copy(t, broker, before):
    growth = broker.process.peak_resident_bytes() - before
    holds(t.is_sanitized() or growth < 1.5 * BODY_BYTES, "one copy of the body in memory", growth)


def check_body(message, body):
    holds(message.body == body, "the body that was published", len(message.body))


@case(setup=BOTH_TRANSPORTS)
def body_is_read_back_redelivered_and_dead_lettered_whole(t, setup):
    node, channel = node_with_dlq(t, *MEMORY, setup=setup)
    body = os.urandom(BODY_BYTES - 3)
    channel.declare("work", {"x-queue-type": "quorum", **TO_DEAD}, durable=True)
    before = node.broker.process.peak_resident_bytes()
    node.store("work", [body])
    check_one_copy(t, node.broker, before)
    node.restart("sigkill")
    before = node.broker.process.peak_resident_bytes()
    worker = t.channel(node.broker, frame_max=4096)
    first = worker.get("work", no_ack=False)
    worker.reject(first.delivery_tag, requeue=True)
    again = worker.get("work", no_ack=False)
    check_body(again, body)
    holds(delivery_count(again), "a delivery count", again.properties)
    worker.reject(again.delivery_tag, requeue=False)
    worker.await_ready("dead", 1)
    sync_store(worker)
    check_one_copy(t, node.broker, before)
    worker.connection.end("close")
    dead_letter = node.restart("sigterm").get("dead")
    equal(header(dead_letter, "x-last-death-queue"), "work")
    check_body(dead_letter, body)


@case
def delayed_body_is_not_copied_when_it_falls_due(t):
    broker, channel = serve_with_dlq(t, *MEMORY)
    body = os.urandom(BODY_BYTES)
    channel.call("exchange.declare", exchange="later", type="x-delayed-message",
                 arguments={"x-delayed-type": "direct"})
    channel.bind("dead", "later", "key")
    channel.consume("dead", no_ack=True)
    before = broker.process.peak_resident_bytes()
    channel.publish("key", body, "later", headers={"x-delay": 1})
    message = channel.delivery()
    equal(header(message, "x-delay"), -1)
    check_body(message, body)
    check_one_copy(t, broker, before)


@case
def bodies_that_end_anywhere_in_a_page_or_a_frame_come_back_whole(t):
    node = Node(t, "--memory", "16M")
    data = os.urandom(MIB)
    sizes = [66 * 4088 + step for step in (-1, 0, 1)] + [384 * KIB - 150 + n for n in range(24)]
    node.channel().declare("q", durable=True)
    node.store("q", [data[:size] for size in sizes])
    node.restart("sigkill")
    channel = t.channel(node.broker, frame_max=4096)
    for size in sizes:
        check_body(channel.get("q"), data[:size])


@case
def damage_deep_in_a_large_body_is_found(t):
    node = Node(t, *MEMORY)
    node.channel().declare("q", durable=True)
    node.store("q", [bytes(3 * MIB) + b"the last words"])
    node.stop("sigterm")
    for log in node.segments():
        log.write_bytes(log.read_bytes().replace(b"the last words", b"the lost words"))
    node.start()
    channel = node.channel()
    channel.consume("q")
    node.broker.process.await_text("a record fails its checksum")
    equal(node.broker.counts("q"), (0, 1))


@case
def every_one_of_many_queues_on_disk_is_read_back(t):
    node = Node(t, *MEMORY)
    channel, queues = node.channel(), [f"q{number}" for number in range(200)]
    channel.call("confirm.select")
    with channel.connection.batch():
        for queue in queues:
            channel.send("queue.declare", queue=queue, durable=True, no_wait=True)
            channel.publish_all(queue, ["first", "second"], **PERSISTENT)
    channel.confirms(2 * len(queues))
    channel = node.restart("sigterm")
    channel.qos(1)
    with channel.connection.batch():
        for queue in queues:
            channel.send("basic.consume", queue=queue, no_wait=True)
    equal({(each.routing_key, each.text) for each in channel.deliveries(len(queues))},
          {(queue, "first") for queue in queues})


def chain(channel, names, end):
    """Declares queues that each expire a message at once into the next, keeping its key and CC."""
    for name in names:
        channel.call("exchange.declare", exchange=name, type="fanout")
        channel.declare(name, {"x-message-ttl": 0, "x-dead-letter-exchange": name})
    for name, following in zip(names, [*names[1:], end]):
        channel.bind(following, name)


@case(frame_max=[4096, 131072])
def long_x_death_drops_its_oldest_entries_to_fit_the_frame(t, frame_max):
    broker, channel = serve_with_dlq(t)
    names = [f"{number:0200}" for number in range(300)]
    chain(channel, names, "dead")
    channel.publish(names[0], "message", headers={"own": "kept"})
    channel.await_ready("dead", 1)
    dead_letter = t.channel(broker, frame_max=frame_max).get("dead")
    history = [entry["queue"] for entry in header(dead_letter, "x-death")]
    holds(len(history) > frame_max // 2000, "as many entries as fit", len(history))
    equal(history, names[::-1][:len(history)])
    equal((header(dead_letter, "own"), header(dead_letter, "x-first-death-queue")),
          ("kept", names[0]))


@case
def large_cc_header_is_not_repeated_in_x_death(t):
    _, channel = serve_with_dlq(t)
    names = [f"q{number}" for number in range(30)]
    chain(channel, names, "dead")
    channel.publish("q0", "message", headers={"CC": COPIES})
    channel.await_ready("dead", 1)
    dead_letter = channel.get("dead")
    equal(header(dead_letter, "CC"), COPIES)
    equal([(entry["queue"], entry["count"], entry["routing-keys"])
           for entry in header(dead_letter, "x-death")],
          [(name, 1, ["q0"]) for name in names[::-1]])


LARGE_HEADERS = {
    "header": {"own": "x" * 131_030},
    "history": {"x-death": [{"queue": "q0", "reason": "expired", "own": "x" * 130_950}]},
}


@case(large=list(LARGE_HEADERS))
def full_frame_neither_overflows_nor_hides_a_cycle(t, large):
    broker, channel = serve_with_dlq(t)
    chain(channel, ["q0", "q1", "q2"], "q0")
    channel.bind("dead", "q2")
    channel.publish("q0", "message", headers=LARGE_HEADERS[large])
    channel.await_ready("dead", 1)
    equal(header(channel.get("dead"), "own"), LARGE_HEADERS[large].get("own"))
    equal(channel.drain("dead"), [])
    channel.quiet()
    equal(broker.counts("dead"), (0, 0))
