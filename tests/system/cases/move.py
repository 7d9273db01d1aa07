"""wirehare-ctl move_messages."""

import json

from admin import fails
from checks import equal, has, holds, includes
from fixture import BOTH_TRANSPORTS, LOCAL, MULTICORE, TIMEOUT_SECONDS, wait_for
from harness import case, numbered, texts
from node import PERSISTENT, Node, take_all
from publishers import start_filling

PROPERTIES = {"content_type": "a/b", "content_encoding": "c", "delivery_mode": 2, "priority": 3,
              "correlation_id": "d", "reply_to": "e", "expiration": "600000", "message_id": "f",
              "timestamp": 7, "type": "g", "user_id": "guest", "app_id": "h",
              "headers": {"CC": ["bystander"], "n": {"deep": [1, "two"]}}}


def move(broker, *args):
    return json.loads(broker.ctl("move_messages", "--formatter", "json", *args))


def refused(broker, status, mention, *args):
    fails(broker, status, mention, "move_messages", *args)


def fill(channel, queue, bodies, arguments=None, **properties):
    channel.declare(queue, arguments, durable=True)
    channel.publish_all(queue, bodies, **properties)
    channel.await_ready(queue, len(bodies))


def check_order_and_properties(broker, channel):
    bodies = [*numbered(1200), "", "large" * 500_000, "last"]
    fill(channel, "from", bodies)
    fill(channel, "to", ["first"])
    equal(broker.ctl("move_messages", "from", "to", "--count", 1), "Moved 1 message from 'from' to"
          " 'to'\n")
    includes(move(broker, "from", "to"), {"moved": len(bodies) - 1, "warnings": []})
    equal(broker.counts("from"), (0, 0))
    equal(move(broker, "from", "to")["moved"], 0)
    messages = channel.drain("to")
    equal(texts(messages), ["first", *bodies])
    equal({(each.exchange, each.routing_key, each.redelivered) for each in messages},
          {("", "to", False)})

    channel.publish("from", "rich", **PROPERTIES)
    channel.await_ready("from", 1)
    channel.declare("bystander")
    equal(move(broker, "from", "to")["moved"], 1)
    has(channel.get("to"), properties=PROPERTIES, routing_key="to")
    equal(channel.ready("bystander"), 0)


def check_refusals(broker, channel):
    """With its delivery limit of 0, the source would drop any message that the move requeued."""
    fill(channel, "limited", numbered(10), {"x-delivery-limit": 0})
    channel.declare("mine", exclusive=True)
    refused(broker, 69, "no queue 'none'", "limited", "none")
    refused(broker, 69, "no queue 'none'", "none", "limited")
    refused(broker, 69, "RESOURCE_LOCKED", "limited", "mine")
    refused(broker, 64, "the same", "limited", "limited")
    refused(broker, 64, "at least 1", "limited", "to", "--count", 0)
    refused(broker, 64, "two queues", "limited")
    broker.ctl("set_policy", "short", "^by-policy$", '{"max-length": 3}')
    left = numbered(10)
    for queue, arguments in {"by-policy": {"x-max-length": 9},
                             "by-bytes": {"x-max-length-bytes": 3},
                             "refusing": {"x-max-length": 3, "x-overflow": "reject-publish"},
                             }.items():
        fill(channel, queue, ["x"], arguments)
        refused(broker, 69, "is full. Moved 2 messages", "limited", queue)
        refused(broker, 69, "is full. Moved 0 messages", "limited", queue)
        equal(channel.contents(queue), ["x", left.pop(0), left.pop(0)])
    holds("not durable" in move(broker, "limited", "bystander", "--count", 1)["warnings"][0],
          "a warning", None)
    equal([(each.text, each.redelivered) for each in channel.drain("limited")],
          [(body, False) for body in left[1:]])


def check_dead_letters(broker, channel):
    """The dead-letter exchange routes by the original key, so a replay has to keep that key."""
    channel.declare("work", {"x-dead-letter-exchange": "amq.direct", "x-delivery-limit": 1})
    channel.bind("work", "amq.topic", "order.*")
    channel.declare("dead", {"x-delivery-limit": 5})
    channel.bind("dead", "amq.direct", "order.paid")
    channel.publish("order.paid", "job", "amq.topic")
    for death_count in (1, 2):
        channel.await_ready("work", 1)
        for count in (None, 1):
            [message] = channel.hold("work")
            equal((message.routing_key,
                   message.properties.get("headers", {}).get("x-delivery-count")),
                  ("order.paid", count))
            channel.reject(message.delivery_tag, requeue=True)
        channel.await_ready("dead", 1)
        channel.reject(channel.hold("dead")[0].delivery_tag, requeue=True)
        broker.await_counts("dead", 0, 1)
        equal(broker.rows("peek", "dead")[0]["headers"]["x-death"][0]["count"], death_count)
        equal(move(broker, "dead", "work")["moved"], 1)

    arguments = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
    channel.declare("renaming", arguments)
    channel.bind("renaming", "amq.topic", "invoice.*")
    large = {"headers": {"h": "h" * (131072 - 40)}}
    for properties in ({}, large):
        channel.publish("invoice.sent", "job", "amq.topic", **properties)
        channel.await_ready("renaming", 1)
        channel.reject(channel.hold("renaming")[0].delivery_tag, requeue=False)
    channel.await_ready("dead", 2)
    outcome = move(broker, "dead", "renaming")
    holds(outcome["moved"] == 2 and "1 of them" in outcome["warnings"][0], "one trimmed", outcome)
    has(channel.get("renaming"), routing_key="invoice.sent")
    has(channel.get("renaming"), routing_key="invoice.sent", properties=large)


def check_only_what_was_there(broker, channel):
    """Each moved message expires at once, and is dead-lettered back into the source."""
    fill(channel, "loop", numbered(1500))
    channel.declare("bounce", {"x-message-ttl": 0, "x-dead-letter-exchange": "",
                               "x-dead-letter-routing-key": "loop"})
    equal(move(broker, "loop", "bounce")["moved"], 1500)
    channel.await_ready("loop", 1500)


@case(setup=BOTH_TRANSPORTS)
def moves_in_order_and_refuses_without_loss(t, setup):
    broker = t.serve(setup)
    channel = t.channel(broker)
    exchanges = broker.rows("list_exchanges")
    check_order_and_properties(broker, channel)
    check_refusals(broker, channel)
    check_dead_letters(broker, channel)
    check_only_what_was_there(broker, channel)
    equal(broker.rows("list_exchanges"), exchanges)


@case
def a_blocked_broker_keeps_what_it_cannot_move(t):
    broker = t.serve(MULTICORE, "--memory", "64M")
    channel = t.channel(broker)
    fill(channel, "from", numbered(5))
    channel.declare("to")
    flood = start_filling(t, broker)
    wait_for("the alarm", lambda: broker.status()["memory_alarm"])
    flood.kill()
    refused(broker, 69, "blocked", "from", "to")
    equal((broker.counts("from"), broker.counts("to")), ((0, 5), (0, 0)))
    broker.ctl("delete_queue", "flood")
    wait_for("the alarm", lambda: broker.status()["memory_alarm"], False)
    equal(move(broker, "from", "to")["moved"], 5)


@case
def a_publisher_that_races_for_the_room_costs_nothing(t):
    broker = t.serve(MULTICORE)
    channel = t.channel(broker)
    fill(channel, "from", numbered(1000), {"x-delivery-limit": 0})
    channel.declare("to", {"x-max-length": 900, "x-overflow": "reject-publish"})
    mover = t.spawn(LOCAL, *broker.ctl_command, "move_messages", "from", "to")
    while mover.popen.poll() is None:
        channel.publish_all("to", ["other"] * 5)
        channel.ready("to")
    holds("is full" in mover.log(), "a refusal", mover.log())
    equal([text for text in channel.contents("to") if text != "other"] + channel.contents("from"),
          numbered(1000))


@case
def a_kill_in_the_middle_loses_nothing(t):
    node = Node(t, setup=MULTICORE)
    channel, count = node.channel(), 12_000
    for queue in ("from", "to"):
        channel.declare(queue, durable=True)
    equal(len({row["core"] for row in node.broker.rows("list_queues", "core")}), 2)
    channel.call("tx.select")
    with channel.connection.batch():
        channel.publish_all("from", numbered(count), **PERSISTENT)
    channel.call("tx.commit")

    # The move occupies the admin socket for a whole time slice, so progress is watched over AMQP.
    mover = t.spawn(LOCAL, *node.broker.ctl_command, "move_messages", "from", "to")
    while channel.ready("to") < 1000:
        holds(mover.popen.poll() in (None, 0), "a move", mover.log())
    channel = node.restart("sigkill")
    mover.popen.wait(TIMEOUT_SECONDS)
    move(node.broker, "from", "to")
    channel = node.restart("sigterm")
    equal(channel.ready("from"), 0)
    equal(list(dict.fromkeys(texts(take_all(channel, "to")))), numbered(count))
