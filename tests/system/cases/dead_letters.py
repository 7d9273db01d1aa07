"""No dead letter or delayed message is lost on its way, and none holds up live messages."""

from admin import publish_confirmed, set_policy
from checks import equal, holds, includes
from delivery_helpers import (DELAY_QUEUE, FILLER_COUNT, HOUR_MS, QUORUM, SMALL_MEMORY, TO_DEAD,
                              await_delayed, filler, finding_ids, header, labels, node_with_dlq,
                              purge_until, queue_stat, serve_with_dlq)
from fixture import BOTH_TRANSPORTS, LOCAL, MIB, wait_for
from harness import case, numbered, texts
from node import PERSISTENT, STOP_SIGNALS, Node, take_all

AT_LEAST_ONCE = {"x-dead-letter-strategy": "at-least-once"}
MANY = 10_000
FULL_AT_TWO = {"x-max-length": 2, "x-overflow": "reject-publish"}
DELAYED = {"type": "x-delayed-message", "arguments": {"x-delayed-type": "direct"}}


def await_column(broker, queue, name, value):
    wait_for(f"{name} of {queue}", lambda: queue_stat(broker, queue, name), value)


def work_off(channel, queue, count):
    """Consumes and acks this many messages, one at a time, and returns them."""
    channel.qos(1)
    tag = channel.consume(queue)
    messages = []
    for _ in range(count):
        messages.append(channel.delivery())
        channel.ack(messages[-1].delivery_tag)
    channel.cancel(tag)
    return messages


@case(how=STOP_SIGNALS)
def waiting_dead_letters_outgrow_memory_and_survive_a_restart(t, how):
    node, channel = node_with_dlq(t, *SMALL_MEMORY, setup="af_packet")
    channel.declare("work", {**QUORUM, **AT_LEAST_ONCE, "x-dead-letter-exchange": "later"},
                    durable=True)
    node.store("work", filler(), delivery_mode=1)
    channel.qos(10)
    tag = channel.consume("work")
    for _ in range(FILLER_COUNT):
        channel.reject(channel.delivery().delivery_tag, requeue=False)
    channel.cancel(tag)
    await_column(node.broker, "work", "messages_dlx", FILLER_COUNT)
    wait_for("the finding", lambda: finding_ids(node.broker, "work"), ["no_route"])
    equal(node.broker.status()["memory_alarm"], False)
    with channel.fails("PRECONDITION_FAILED", "queue.delete"):
        channel.delete("work", if_empty=True)
    equal(channel.purge("work"), 0)  # The purge also waits for the sync.

    node.stop(how)
    LOCAL.run(t.build / "wirehare-ctl", "check_store", node.directory,
              "--salvage", salvaged := t.scratch_path("data"))
    node.directory = salvaged if how == "sigterm" else node.directory
    node.start()
    channel = node.channel()
    equal((channel.ready("work"), queue_stat(node.broker, "work", "messages_dlx")),
          (0, FILLER_COUNT))
    channel.call("exchange.declare", exchange="later", type="fanout")
    channel.bind("dead", "later")
    await_column(node.broker, "work", "messages_dlx", 0)
    dead_letters = take_all(channel, "dead")
    equal(texts(dead_letters) == filler(), True)
    equal(header(dead_letters[0], "x-last-death-reason"), "rejected")


@case(setup=BOTH_TRANSPORTS)
def a_policy_fixes_the_route_of_waiting_dead_letters(t, setup):
    broker, channel = serve_with_dlq(t, setup=setup)
    channel.declare("work", {"x-message-ttl": 0})
    policy = {"dead-letter-strategy": "at-least-once", "dead-letter-exchange": ""}
    set_policy(broker, "p", "^work$", {**policy, "dead-letter-routing-key": "typo"})
    publish_confirmed(channel, "work", numbered(3))
    await_column(broker, "work", "awaiting_route", 3)
    set_policy(broker, "p", "^work$", {**policy, "dead-letter-routing-key": "dead"})
    equal(texts(work_off(channel, "dead", 3)), numbered(3))


@case(setup=BOTH_TRANSPORTS)
def delayed_messages_wait_for_a_full_queue_and_reach_the_others_once(t, setup):
    broker, channel = serve_with_dlq(t, setup=setup)
    channel.call("exchange.declare", exchange="later", **DELAYED)
    channel.declare("limited", FULL_AT_TWO)
    channel.declare("unlimited")
    for queue in ("limited", "unlimited"):
        channel.bind(queue, "later", "key")
    publish_confirmed(channel, "key", numbered(200), exchange="later", headers={"x-delay": 1})
    channel.await_ready("unlimited", 200)
    await_delayed(broker, DELAY_QUEUE, 198)
    equal(finding_ids(broker, DELAY_QUEUE), ["target_full"])
    equal(sorted(texts(work_off(channel, "limited", 200)), key=int), numbered(200))
    await_delayed(broker, DELAY_QUEUE, 0)
    equal((channel.contents("unlimited"), channel.ready("limited")), (numbered(200), 0))

    publish_confirmed(channel, "key", numbered(9), exchange="later", headers={"x-delay": 1})
    await_column(broker, DELAY_QUEUE, "awaiting_target", 7)
    equal(channel.purge(DELAY_QUEUE) >= 7, True)
    await_delayed(broker, DELAY_QUEUE, 0)


@case(emptied=["first", "second"])
def a_queue_that_stays_full_does_not_hold_up_one_that_is_emptied(t, emptied):
    _, channel = serve_with_dlq(t)
    channel.call("exchange.declare", exchange="later", **DELAYED)
    for queue in ("first", "second"):
        channel.declare(queue, FULL_AT_TWO)
        channel.bind(queue, "later", "key")
    publish_confirmed(channel, "key", numbered(20), exchange="later", headers={"x-delay": 1})
    channel.await_ready(emptied, 2)
    equal(sorted(texts(work_off(channel, emptied, 20)), key=int), numbered(20))


@case
def waiting_dead_letters_that_fill_memory_reach_a_target_declared_later(t):
    broker, channel = serve_with_dlq(t, *SMALL_MEMORY)
    channel.declare("work", {**AT_LEAST_ONCE, "x-message-ttl": 1000,
                             "x-dead-letter-exchange": "missing"})
    with channel.connection.capture() as message:
        channel.publish("work")
    channel.connection.write(bytes(message) * 60_000)
    broker.process.await_text("dead letters wait for room")
    channel = t.channel(broker)
    channel.call("exchange.declare", exchange="missing", type="fanout")
    channel.bind("dead", "missing")
    purge_until(broker.purge, ["dead"], 60_000)


@case(how=STOP_SIGNALS)
def bcc_keys_route_again_after_a_restart_and_stay_hidden(t, how):
    node, channel = node_with_dlq(t, setup="af_packet")
    channel.call("exchange.declare", exchange="later", durable=True, **DELAYED)
    channel.declare("work", {"x-dead-letter-exchange": "amq.direct"}, durable=True)
    channel.declare("limited", {**FULL_AT_TWO, "x-max-length": 0}, durable=True)
    channel.bind("dead", "amq.direct", "secret")
    channel.bind("limited", "later", "secret")
    headers = {"BCC": ["secret"], "own": 1}
    node.store("work", ["rejected", "large " + "x" * 20_000], headers=headers)
    node.store("nobody", ["delayed"], exchange="later", headers={**headers, "x-delay": 1},
               delivery_mode=1)

    channel = node.restart(how)
    equal([row["headers"] for row in node.broker.rows("peek", "work")], [{"own": 1}] * 2)
    held = channel.hold("work", 2)
    channel.nack(held[-1].delivery_tag, requeue=False, multiple=True)
    channel.await_ready("dead", 2)
    channel.bind("dead", "later", "secret")
    arrived = work_off(channel, "dead", 3)
    equal(labels(arrived), ["rejected", "large", "delayed"])
    for message in held + arrived:
        holds("secret" not in repr(message.properties), "no trace of the key", message.properties)


@case(setup=BOTH_TRANSPORTS)
def only_deaths_since_the_publish_make_a_cycle(t, setup):
    broker, channel = serve_with_dlq(t, setup=setup)
    channel.declare("first", {"x-message-ttl": 0, "x-dead-letter-exchange": "amq.fanout"})
    channel.declare("second", {"x-message-ttl": 0, "x-dead-letter-exchange": "",
                               "x-dead-letter-routing-key": "first"})
    for queue in ("second", "dead"):
        channel.bind(queue, "amq.fanout")
    claimed = [{"queue": queue, "reason": "expired", "count": 4} for queue in ("dead", "first")]
    channel.publish("first", "m", headers={"x-death": claimed})
    wait_for("the cycle's end", lambda: queue_stat(broker, "second", "dropped")["unroutable"], 1)
    channel.await_ready("dead", 1)
    (dead_letter,) = channel.drain("dead")
    includes(header(dead_letter, "x-death")[0], {"queue": "first", "count": 5})


def fan_out(channel):
    """Declares ten queues that nobody reads. Their copies of MANY dead letters come to 35 MB."""
    for queue in numbered(10):
        channel.declare(queue)
        channel.bind(queue, "amq.fanout")
    return numbered(10)


@case(setup=BOTH_TRANSPORTS, taking=["consume", "get"])
def expired_messages_without_memory_for_dead_letters_block_no_live_one(t, setup, taking):
    broker, channel = serve_with_dlq(t, *SMALL_MEMORY, setup=setup)
    targets = fan_out(channel)
    channel.declare("work", {"x-dead-letter-exchange": "amq.fanout"})
    # A message that a consumer is ready for does not expire until it is requeued.
    tag = channel.consume("work")
    for first in range(0, MANY, 500):
        channel.publish_all("work", numbered(first, first + 500), expiration="0")
        last = channel.deliveries(500)[-1]
    channel.cancel(tag)
    publish_confirmed(channel, "work", ["live"])
    channel.nack(last.delivery_tag, requeue=True, multiple=True)
    wait_for("the finding", lambda: "no_room" in finding_ids(broker, "work"))
    equal((work_off(channel, "work", 1)[0] if taking == "consume" else channel.get("work")).text,
          "live")
    holds(queue_stat(broker, "work", "messages_dlx") > 0, "waiting dead letters", 0)
    wait_for("the findings", lambda: finding_ids(broker, "work"), ["no_room", "blocked"])
    purge_until(broker.purge, targets, MANY * len(targets))
    await_column(broker, "work", "messages", 0)


@case
def expired_messages_without_disk_for_dead_letters_block_no_live_one(t):
    root = t.file_system("tmpfs", "size=64m")
    node = Node(t, "--disk-free-limit", "32M", setup="af_packet", directory=root / "data")
    channel = node.channel()
    channel.declare("dead", durable=True)
    channel.declare("work", TO_DEAD, durable=True)
    channel.consume("work")
    node.store("work", numbered(3000), expiration="0")
    node.store("work", ["live"], expiration=str(HOUR_MS))
    (root / "other").write_bytes(bytes(50 * MIB))
    wait_for("the alarm", lambda: node.broker.status()["disk_free"] < 16 * MIB)
    channel.close()

    channel = node.channel()
    equal(work_off(channel, "work", 1)[0].text, "live")
    equal((channel.ready("dead"), finding_ids(node.broker, "work")), (0, ["no_room", "blocked"]))
    equal(channel.purge("work"), 0)
    (root / "other").unlink()
    channel.await_ready("dead", 3000)
    equal(channel.contents("dead"), numbered(3000))


@case
def no_dead_letter_is_dropped_for_lack_of_memory(t):
    """Each message overflows a second queue, and then has so many copies that memory runs out."""
    broker, channel = serve_with_dlq(t, *SMALL_MEMORY)
    targets, count = fan_out(channel), MANY
    channel.declare("second", {"x-max-length": 0, "x-dead-letter-exchange": "amq.fanout"})
    channel.declare("work", {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "second"})
    publish_confirmed(channel, "work", numbered(count))
    channel.consume("work")
    channel.nack(channel.deliveries(count)[-1].delivery_tag, requeue=False, multiple=True)
    broker.process.await_text("dead letters wait for room")
    purge_until(broker.purge, targets, count * len(targets))


@case(how=STOP_SIGNALS)
def a_dead_letter_that_is_refused_into_another_exchange_is_stored_on_its_way(t, how):
    node, channel = node_with_dlq(t, setup="af_packet")
    channel.declare("full", {"x-max-length": 0, "x-overflow": "reject-publish-dlx", **TO_DEAD},
                    durable=True)
    channel.declare("work", {"x-message-ttl": 0, "x-dead-letter-exchange": "",
                             "x-dead-letter-routing-key": "full"}, durable=True)
    publish_confirmed(channel, "work", numbered(500), **PERSISTENT)
    channel = node.restart(how)
    for queue in ("work", "full"):
        await_column(node.broker, queue, "messages", 0)
    arrived = set()

    def drain():
        """The last dead letters may still be on their way from another core."""
        arrived.update(channel.contents("dead"))
        return arrived

    wait_for("the dead letters", drain, set(numbered(500)))


@case
def a_full_queue_takes_its_own_dead_letters_back(t):
    _, channel = serve_with_dlq(t)
    channel.declare("work", {**FULL_AT_TWO, **AT_LEAST_ONCE, "x-dead-letter-exchange": "",
                             "x-dead-letter-routing-key": "work"})
    publish_confirmed(channel, "work", numbered(2))
    channel.consume("work")
    channel.nack(channel.deliveries(2)[-1].delivery_tag, requeue=False, multiple=True)
    equal(texts(channel.deliveries(2)), numbered(2))
