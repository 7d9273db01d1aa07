"""What the conformance suite leaves open: options, plug-in features, the log, and costs."""

from collections import Counter

from checks import equal, has, holds
from fixture import MULTICORE
from harness import case, numbered, redelivered, texts

TRANSPORTS = [MULTICORE, "af_xdp", "af_packet"]


def hashed_queues(channel, weights, arguments=None):
    channel.call("exchange.declare", exchange="spread", type="x-consistent-hash",
                 arguments=arguments or {})
    for queue, weight in weights.items():
        channel.declare(queue)
        channel.bind(queue, "spread", str(weight))


def queue_of_each(channel, queues):
    """Drains the queues, and maps each body to the queue that it went to."""
    found = [(body, queue) for queue in queues for body in channel.contents(queue)]
    equal(len(dict(found)), len(found))
    return dict(found)


@case(setup=TRANSPORTS)
def consistent_hash_follows_weights_and_a_new_queue_moves_only_its_share(t, setup):
    broker = t.serve(setup)
    channels = [t.channel(broker) for _ in range(2)]
    hashed_queues(channels[0], {"a": 1, "b": 3})

    def spread(channel, queues):
        for key in numbered(1000):
            channel.publish(key, key, "spread")
        return queue_of_each(channel, queues)

    before = spread(channels[0], "ab")
    holds(len(before) == 1000 and 180 < Counter(before.values())["a"] < 320, "a quarter in a",
          Counter(before.values()))
    channels[0].declare("c")
    channels[0].bind("c", "spread", "1")
    moved = {key: queue for key, queue in spread(channels[1], "abc").items()
             if queue != before[key]}
    equal(set(moved.values()), {"c"})
    holds(130 < len(moved) < 270, "a fifth moved", len(moved))


@case(by=["hash-header", "hash-property"])
def consistent_hash_may_go_by_a_header_or_a_property(t, by):
    channel = t.channel(t.serve("sockets"))
    hashed_queues(channel, dict.fromkeys("abcd", 1), {by: "message_id"})
    for value in numbered(60):
        properties = {"message_id": value}
        for copy in "xy":
            channel.publish("same", value + copy, "spread",
                            **({"headers": properties} if by == "hash-header" else properties))
    queue_of = queue_of_each(channel, "abcd")
    equal(set(queue_of.values()), set("abcd"))
    equal([queue_of[f"{value}x"] for value in numbered(60)],
          [queue_of[f"{value}y"] for value in numbered(60)])
    with channel.fails("PRECONDITION_FAILED", "queue.bind"):
        channel.bind("a", "spread", "heavy")


@case
def hostile_topic_patterns_are_matched_without_backtracking(t):
    """Backtracking would try more ways to split these keys than it could ever finish."""
    channel = t.channel(t.serve("sockets"))
    channel.declare("found")
    for pattern in ("#." * 120 + "x", "#.a." * 60 + "x", "#.*." * 60 + "x"):
        channel.bind("found", "amq.topic", pattern)
    channel.publish("a." * 126 + "y", "miss", "amq.topic")
    channel.publish("a." * 126 + "x", "hit", "amq.topic")
    equal(channel.contents("found"), ["hit"])


@case(setup=TRANSPORTS)
def fan_out_shares_a_large_body(t, setup):
    broker = t.serve(setup, "--memory", "256M")
    channel, queues, body = t.channel(broker), numbered(100), bytes(range(256)) * (16 << 10)
    for queue in queues:
        channel.declare(queue)
        channel.bind(queue, "amq.fanout")
    channel.publish("", body, "amq.fanout")
    equal([channel.ready(queue) for queue in queues], [1] * 100)
    used = broker.status()["memory_used"]
    holds(len(body) <= used < 4 * len(body), "one copy of 4 MiB, not a hundred", used)
    equal([channel.get(queue).body == body for queue in queues[::33]], [True] * 4)


@case(set_by=["option", "queue", "consumer"])
def late_ack_closes_the_channel_and_requeues(t, set_by):
    broker = t.serve(MULTICORE, *(["--consumer-timeout", 200] * (set_by == "option")))
    channel, timeout = t.channel(broker), {"x-consumer-timeout": 200}
    channel.declare("slow", timeout if set_by == "queue" else {})
    channel.publish("slow", "held")
    channel.consume("slow", arguments=timeout if set_by == "consumer" else {})
    close = channel.await_close()
    has(close, reply_code=406)
    holds("delivery acknowledgement on channel 1 timed out. Timeout value used: 200 ms"
          in close.reply_text, "RabbitMQ's wording", close)
    channel.accept_close()
    equal(redelivered(channel.drain("slow")), [True])


@case
def acked_deliveries_do_not_time_out(t):
    channel = t.channel(t.serve("sockets", "--consumer-timeout", 300))
    channel.declare("quick")
    channel.publish("quick")
    channel.ready("quick")
    with channel.connection.batch():
        channel.send("basic.get", queue="quick")
        channel.ack(1)
    channel.reply("basic.get-ok")
    channel.quiet(1)


@case(product=["py-amqp", "other"])
def qos_changes_running_consumers_only_for_celery(t, product):
    channel = t.channel(t.serve(MULTICORE), client_properties={"product": product})
    channel.declare("tasks")
    channel.publish_all("tasks", numbered(9))
    channel.qos(2)
    channel.consume("tasks")
    channel.exactly(2)
    channel.qos(5)
    equal(texts(channel.exactly(3 if product == "py-amqp" else 0)),
          numbered(2, 5) if product == "py-amqp" else [])
    channel.qos(1)
    channel.ack(1)
    channel.exactly(0 if product == "py-amqp" else 1)


@case
def quorum_queues_are_noted_once(t):
    broker = t.serve("sockets")
    channel = t.channel(broker)
    for name in "ab":
        channel.declare(name, {"x-queue-type": "quorum"}, durable=True)
    equal(broker.rows("list_queues", "type"), [{"type": "quorum"}] * 2)
    broker.process.await_text("not replicated")
    equal(broker.process.log().count("not replicated"), 1)


@case
def direct_reply_to_can_be_probed_and_stays_out_of_listings(t):
    broker = t.serve(MULTICORE)
    requester, responder, name = t.channel(broker), t.channel(broker), "amq.rabbitmq.reply-to"
    has(requester.declare(name, passive=True), queue=name, consumer_count=1)
    responder.declare("rpc")
    tag = requester.consume(name, no_ack=True)
    requester.publish("rpc", reply_to=name)
    responder.await_ready("rpc", 1)
    address = responder.get("rpc").properties["reply_to"]
    has(responder.declare(address, passive=True), consumer_count=1)
    equal(broker.rows("list_queues", "name"), [{"name": "rpc"}])
    requester.cancel(tag)
    with responder.fails("NOT_FOUND", "queue.declare"):
        responder.declare(address, passive=True)


@case
def commit_that_a_full_queue_refuses_closes_the_channel(t):
    channel = t.channel(t.serve(MULTICORE))
    channel.declare("full", {"x-max-length": 0, "x-overflow": "reject-publish"})
    channel.call("tx.select")
    channel.publish("full")
    with channel.fails("PRECONDITION_FAILED", "tx.commit"):
        channel.send("tx.commit")


@case
def more_messages_expire_at_once_than_one_poll_iteration_handles(t):
    broker = t.serve(MULTICORE)
    channel = t.channel(broker)
    channel.declare("dead")
    channel.declare("expiring", {"x-message-ttl": 300, "x-dead-letter-exchange": "",
                                 "x-dead-letter-routing-key": "dead"})
    with channel.connection.batch():
        channel.publish_all("expiring", numbered(20_000))
    broker.await_counts("dead", 0, 20_000)
    channel.consume("dead", no_ack=True)
    equal(texts(channel.deliveries(20_000)), numbered(20_000))
