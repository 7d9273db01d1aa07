"""What survives a restart with --data-dir, and what does not."""

import random
import time
from pathlib import Path

import harness
from checks import equal, has, holds
from fixture import MIB, MULTICORE, core_list
from harness import case, numbered, redelivered, texts
from node import PERSISTENT, STOP_SIGNALS, Node, take_all

PROPERTIES = {
    "content_type": "text/plain", "content_encoding": "utf-8", "delivery_mode": 2, "priority": 3,
    "headers": {"text": "é", "nested": {"list": [1, True]}}, "correlation_id": "c",
    "reply_to": "r", "expiration": "3600000", "message_id": "m", "timestamp": 1700000000,
    "type": "t", "user_id": "guest", "app_id": "a",
}
ARGUMENTS = {"x-max-length": 1000, "x-message-ttl": 3600000, "x-dead-letter-exchange": "events",
             "note": "kept"}


def declare_exchange(channel, name, kind, **fields):
    channel.call("exchange.declare", exchange=name, type=kind, **fields)


def topology(broker):
    listings = [
        ("list_queues", "name", "durable", "auto_delete", "arguments"),
        ("list_exchanges", "name", "type", "durable", "auto_delete", "internal", "arguments"),
        ("list_bindings",),
    ]
    return [sorted(broker.rows(*listing), key=repr) for listing in listings]


@case(setup=["sockets", "af_packet"], how=STOP_SIGNALS)
def topology_and_messages_come_back(t, setup, how):
    node = Node(t, setup=setup)
    channel = node.channel()
    declare_exchange(channel, "events", "topic", durable=True,
                     arguments={"alternate-exchange": "amq.fanout"})
    declare_exchange(channel, "inner", "headers", durable=True, internal=True, auto_delete=True)
    channel.bind_exchange("events", "inner", "deep.#")
    channel.declare("work", ARGUMENTS, durable=True)
    channel.declare("matched", durable=True, auto_delete=True)
    channel.declare("rest", durable=True)
    channel.bind("work", "events", "job.*")
    channel.bind("matched", "inner", arguments={"x-match": "any", "colour": "red"})
    channel.bind("rest", "amq.fanout")
    node.store("job.first", ["described"], exchange="events", **PROPERTIES)
    node.store("work", numbered(500))
    node.store("rest", [""])
    before = topology(node.broker)

    channel = node.restart(how)
    equal(topology(node.broker), before)
    has(channel.declare("work", ARGUMENTS, durable=True), message_count=501)
    with channel.fails("PRECONDITION_FAILED", "queue.declare"):
        channel.declare("work", durable=True)
    node.store("job.last", ["routed"], exchange="events")
    node.store("deep.down", ["red"], exchange="events", headers={"colour": "red"})
    node.store("stray", ["stray"], exchange="events")
    messages = take_all(channel, "work")
    has(messages[0], exchange="events", routing_key="job.first", properties=PROPERTIES)
    equal(texts(messages), ["described", *numbered(500), "routed"])
    equal(any(redelivered(messages)), False)
    equal([channel.contents("matched"), channel.contents("rest")], [["red"], ["", "stray"]])


@case(how=STOP_SIGNALS)
def nothing_transient_or_exclusive_comes_back(t, how):
    node = Node(t)
    channel = node.channel()
    declare_exchange(channel, "transient", "fanout")
    channel.declare("kept", durable=True)
    channel.declare("transient")
    channel.declare("exclusive", durable=True, exclusive=True)
    channel.bind("kept", "transient")
    for queue in ("kept", "transient", "exclusive"):
        channel.bind(queue, "amq.fanout")
    for number in range(10):
        node.store("", [str(number)], exchange="amq.fanout", delivery_mode=1 + number % 2)

    channel = node.restart(how)
    equal([node.names("list_queues"), node.names("list_exchanges")], [["kept"], []])
    equal([row["source_name"] for row in node.broker.rows("list_bindings") if row["source_name"]],
          ["amq.fanout"])
    equal(channel.ready("kept"), 5)
    equal(channel.contents("kept"), numbered(1, 10, 2))


@case(how=STOP_SIGNALS)
def what_was_deleted_or_purged_stays_gone(t, how):
    node = Node(t)
    channel = node.channel()
    declare_exchange(channel, "deleted", "fanout", durable=True)
    for queue in ("deleted", "purged", "remade", "unbound"):
        channel.declare(queue, durable=True)
        channel.bind(queue, "deleted")
    channel.bind("unbound", "amq.direct", "key")
    channel.bind("remade", "amq.direct", "key")
    node.store("", numbered(100), exchange="deleted")

    channel = node.restart(how)
    channel.call("exchange.delete", exchange="deleted")
    channel.unbind("unbound", "amq.direct", "key")
    equal([channel.delete("deleted"), channel.delete("remade")], [100, 100])
    channel.declare("remade", durable=True)
    node.store("remade", ["new"])
    equal(channel.purge("purged"), 100)

    channel = node.restart(how)
    equal(node.names("list_exchanges"), [])
    equal([row for row in node.broker.rows("list_bindings") if row["source_name"]], [])
    equal({queue: channel.contents(queue) for queue in node.names("list_queues")},
          {"purged": [], "remade": ["new"], "unbound": numbered(100)})


@case(how=STOP_SIGNALS)
def priorities_come_back(t, how):
    node = Node(t)
    node.channel().declare("ranked", {"x-max-priority": 5}, durable=True)
    for body, priority in (("d", 0), ("a", 5), ("c", 2), ("b", 9), ("e", 0)):
        node.store("ranked", [body], priority=priority)
    channel = node.restart(how)
    node.store("ranked", ["new"], priority=2)
    equal(channel.contents("ranked"), ["a", "b", "c", "new", "d", "e"])


@case(how=STOP_SIGNALS)
def deadlines_pass_while_the_broker_is_down(t, how):
    node = Node(t)
    channel = node.channel()
    channel.declare("dead", durable=True)
    to_dead = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
    channel.declare("by-queue", {"x-message-ttl": 700, **to_dead}, durable=True)
    channel.declare("by-message", to_dead, durable=True)
    node.store("by-queue", ["old"])
    node.store("by-message", ["expiring"], expiration="700")
    node.store("by-message", ["lasting"], expiration="3600000")
    node.stop(how)
    time.sleep(0.8)

    node.start()
    channel = node.channel()
    equal([channel.contents("by-queue"), channel.contents("by-message")], [[], ["lasting"]])
    channel.consume("dead")
    reasons = {}
    while len(reasons) < 2:
        dead_letter = channel.delivery()
        reasons[dead_letter.text] = dead_letter.headers["x-first-death-reason"]
    equal(reasons, {"old": "expired", "expiring": "expired"})


@case(how=STOP_SIGNALS)
def large_messages_come_back(t, how):
    node = Node(t)
    node.channel().declare("large", durable=True)
    generator = random.Random(1)
    bodies = [generator.randbytes(size) for size in (8193, 1, 300_000, 20 * MIB + 1, 5, MIB)]
    node.store("large", bodies)
    equal([message.body for message in node.restart(how).drain("large")], bodies)


@case(setup=["sockets", MULTICORE])
def clean_stop_keeps_exactly_what_was_acked_and_delivered(t, setup):
    node = Node(t, setup=setup)
    channel = node.channel()
    channel.declare("work", durable=True)
    node.store("work", numbered(10))
    channel.get("work")
    held = channel.hold("work", 5)
    channel.ack(held[0].delivery_tag)
    channel.ack(held[2].delivery_tag)
    channel.reject(held[3].delivery_tag, requeue=False)
    node.broker.await_counts("work", 2, 4)

    node.restart("sigterm")
    messages = node.restart("sigterm").drain("work")
    equal(texts(messages), ["2", "5", "6", "7", "8", "9"])
    equal(redelivered(messages), [True, True, False, False, False, False])
    equal(node.restart("sigterm").ready("work"), 0)


@case(taken_by=["get", "consumer"])
def crash_flags_what_may_have_been_delivered(t, taken_by):
    node = Node(t)
    channel = node.channel()
    for queue in ("taken", "untouched"):
        channel.declare(queue, durable=True)
        node.store(queue, numbered(5))
    if taken_by == "get":
        channel.hold("taken", 2)
    else:
        channel.qos(2)
        channel.consume("taken")
        channel.deliveries(2)

    node.restart("sigkill")
    channel = node.restart("sigterm")
    messages = channel.drain("taken")
    equal((texts(messages), redelivered(messages[:2])), (numbered(5), [True, True]))
    equal(redelivered(channel.drain("untouched")), [False] * 5)


@case(how=STOP_SIGNALS)
def only_committed_transactions_come_back(t, how):
    node = Node(t)
    channel = node.channel()
    channel.declare("work", durable=True)
    node.store("work", ["held"])
    channel.call("tx.select")
    channel.publish("work", "rolled back", **PERSISTENT)
    channel.call("tx.rollback")
    channel.publish_all("work", numbered(100), **PERSISTENT)
    channel.call("tx.commit")
    channel.ack(channel.hold("work")[0].delivery_tag)
    channel.publish("work", "open", **PERSISTENT)
    channel.ready("work")
    equal(node.restart(how).contents("work"), ["held", *numbered(100)])


@case(setup=["sockets", MULTICORE], how=STOP_SIGNALS)
def dead_letters_are_in_one_queue_or_the_other(t, setup, how):
    node = Node(t, setup=setup)
    channel = node.channel()
    channel.declare("dead", durable=True)
    channel.declare("work", {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"},
                    durable=True)
    node.store("work", numbered(2000))
    channel.consume("work")
    held = channel.deliveries(2000)
    channel.nack(held[999].delivery_tag, requeue=False, multiple=True)
    channel.await_ready("dead", 1000)
    # A message is ready before it is synced. This confirm shows that those before it are synced.
    node.store("dead", ["synced"])
    channel.nack(held[-1].delivery_tag, requeue=False, multiple=True)

    channel = node.restart(how)
    dead, left = take_all(channel, "dead"), texts(take_all(channel, "work"))
    equal(texts(dead[:1001]), [*numbered(1000), "synced"])
    del dead[1000]
    equal({dead_letter.headers["x-first-death-reason"] for dead_letter in dead}, {"rejected"})
    if how == "sigterm":
        equal(texts(dead) + left, numbered(2000))
    equal(set(texts(dead) + left), set(numbered(2000)))


@case(how=STOP_SIGNALS)
def number_of_cores_may_change(t, how):
    node = Node(t)
    queues, core_lists = numbered(7), [(0, 0, 1, 1), (0, 1, 1), (0,)]
    channel = node.channel()
    for queue in queues:
        channel.declare(queue, durable=True)
        channel.bind(queue, "amq.fanout")
    for at, cores in enumerate(core_lists):
        node.store("", numbered(100 * at, 100 * (at + 1)), exchange="amq.fanout")
        channel = node.restart(how, "--cores", core_list(cores))
    for queue in queues:
        equal(texts(take_all(channel, queue)), numbered(300))


@case(setup=["sockets", "af_packet"])
def every_conformance_case_passes(t, setup):
    node = Node(t, setup=setup)
    host, port = node.broker.address
    node.broker.client.run(Path(harness.__file__).with_name("run"), "--host", host, "--port", port,
                           timeout=300)
    holds(node.broker.status()["disk_syncs"] > 0, "some syncs", node.broker.status())
    node.restart("sigkill")
    equal(node.names("list_queues"), [])
