"""Deduplication: x-message-deduplication."""

import time

from admin import fails, publish_confirmed, set_policy
from budgeted_broker import BudgetedBroker
from checks import equal, holds, includes
from cluster_checks import founded, stored
from delivery_helpers import finding_ids, not_before, queue_stat
from fixture import BOTH_TRANSPORTS, KIB, MULTICORE, wait_for
from harness import case, numbered
from monitored_broker import MonitoredBroker
from node import PERSISTENT, STOP_SIGNALS, Node, take_all
from stream_helpers import entries, in_order, read

ONCE = {"x-message-deduplication": True}


def send(channel, ids, key="work", size=0, **options):
    """Publishes a persistent message for each id, with that as its body, and awaits the acks."""
    publisher = channel.connection.channel()
    publisher.call("confirm.select")
    for each in ids:
        publisher.publish(key, each.ljust(size), message_id=each, **PERSISTENT, **options)
    equal(publisher.confirms(len(ids)), ["ack"] * len(ids))
    publisher.close()


@case(setup=BOTH_TRANSPORTS)
def duplicate_is_confirmed_counted_and_not_queued(t, setup):
    monitored = MonitoredBroker(t, setup)
    channel = t.channel(monitored.broker)
    for queue, arguments in (("work", ONCE), ("plain", {})):
        channel.declare(queue, arguments)
        channel.bind(queue, "amq.fanout")
    send(channel, ["a", "b", "a"], exchange="amq.fanout", mandatory=True)
    equal(channel.contents("work"), ["a", "b"])
    equal(channel.contents("plain"), ["a", "b", "a"])
    send(channel, ["b", "c"])
    equal(channel.contents("work"), ["c"])
    equal(queue_stat(monitored.broker, "work", "duplicates"), 2)
    equal(monitored.metrics()["wirehare_messages_deduplicated_total"], 2)


@case
def header_comes_before_message_id_and_different_ids_never_collide(t):
    channel = t.channel(t.serve(MULTICORE))
    channel.declare("work", ONCE)
    long = "x" * 10 * KIB
    ids = ["a", "A", "a ", 1, "1", long + "1", long + "2"]
    for number, each in enumerate(ids + ids):
        channel.publish("work", str(number), message_id="same",
                        headers={"x-deduplication-header": each})
    channel.publish_all("work", ["no id", "no id"])
    channel.publish_all("work", ["by its message_id"] * 2, message_id="same")
    equal(channel.contents("work"), [*numbered(len(ids)), "no id", "no id", "by its message_id"])


@case(setup=BOTH_TRANSPORTS, how=STOP_SIGNALS)
def ids_outlive_a_restart_even_after_their_messages_have_gone(t, setup, how):
    node = Node(t, "--memory", "16M", setup=setup)
    channel = node.channel()
    channel.declare("work", ONCE, durable=True)
    channel.declare("log", ONCE | {"x-queue-type": "stream"}, durable=True)
    send(channel, numbered(1000), size=4 * KIB)
    take_all(consumer := node.channel(), "work")
    consumer.close()
    send(channel, numbered(1000, 1010))
    send(channel, numbered(10), "log")
    for _ in range(2):
        channel = node.restart(how)
    send(channel, numbered(1012))
    send(channel, numbered(12), "log")
    equal(channel.contents("work"), numbered(1000, 1012))
    equal(entries(read(channel).exactly(12)), in_order(12))


@case
def id_of_a_transient_message_goes_with_it(t):
    node = Node(t, setup=MULTICORE)
    node.channel().declare("work", ONCE, durable=True)
    publish_confirmed(node.channel(), "work", ["lost"], message_id="a")
    send(channel := node.restart("sigkill"), ["a"])
    equal(channel.contents("work"), ["a"])


@case
def persistent_message_is_no_duplicate_of_a_transient_one(t):
    node = Node(t, setup=MULTICORE)
    node.channel().declare("work", ONCE, durable=True)
    publish_confirmed(node.channel(), "work", ["transient"], message_id="a")
    send(node.channel(), ["a", "a"])
    equal(node.restart("sigkill").contents("work"), ["a"])


@case(setup=BOTH_TRANSPORTS)
def ids_outlive_a_failover(t, setup):
    cluster, old = founded(t, setup)
    set_policy(old.broker, "once", "^work$", {"message-deduplication": True})
    send(t.channel(old.broker), numbered(500))
    old.kill()
    send(t.channel((new := cluster.primary()).broker), numbered(600))
    equal(stored(t, new), numbered(600))


@case
def refused_message_may_be_sent_again(t):
    channel = t.channel(t.serve(MULTICORE))
    channel.declare("work", ONCE | {"x-max-length": 1, "x-overflow": "reject-publish"})
    send(channel, ["a"])
    equal(publish_confirmed(channel, "work", ["b"], message_id="b"), ["nack"])
    send(channel, ["a"])
    equal(channel.contents("work"), ["a"])
    send(channel, ["b"])
    equal(channel.contents("work"), ["b"])


@case
def message_that_returns_from_a_retry_queue_is_no_duplicate(t):
    channel = t.channel(t.serve(MULTICORE))
    to = {"x-dead-letter-exchange": ""}
    channel.declare("work", ONCE | to | {"x-dead-letter-routing-key": "wait"})
    channel.declare("wait", to | {"x-dead-letter-routing-key": "work", "x-message-ttl": 1})
    send(channel, ["a"])
    channel.consume("work")
    channel.reject(channel.delivery().delivery_tag, requeue=False)
    equal(channel.delivery().text, "a")


@case
def message_that_is_retried_with_a_delay_is_no_duplicate(t):
    channel = t.channel(t.serve(MULTICORE))
    channel.declare("work", ONCE)
    channel.call("exchange.declare", exchange="later", type="x-delayed-message",
                 arguments={"x-delayed-type": "direct"})
    channel.bind("work", "later", "work")
    send(channel, ["a"])
    send(channel, ["a"], exchange="later", headers={"x-delay": 1})
    channel.await_ready("work", 2)


@case
def idle_queues_give_their_room_for_ids_to_a_busy_one(t):
    broker = t.serve("sockets", "--memory", "16M")
    channel = t.channel(broker)
    for queue in "abcdef":
        channel.declare(queue, ONCE | {"x-max-length": 1})
        for number in range(1200):
            channel.publish(queue, headers={"x-deduplication-header": str(number).ljust(KIB)})
    channel.qos(0)
    counts = [row["dedup_ids"] for row in broker.rows("list_queues", "dedup_ids")]
    holds(max(counts) < 1.2 * min(counts), "about equal shares", counts)


@case(by=["argument", "policy"])
def ids_are_forgotten_by_age_and_by_number(t, by):
    broker = t.serve(MULTICORE)
    channel = t.channel(broker)
    for queue, key, value in (("brief", "cache-ttl", 300), ("work", "cache-size", 3)):
        channel.declare(queue, ONCE | {f"x-{key}": value} if by == "argument" else {})
        if by == "policy":
            set_policy(broker, queue, f"^{queue}$", {"message-deduplication": True, key: value})
    began = time.monotonic()

    def send_again():
        send(channel, ["a"], "brief")
        return channel.ready("brief")

    wait_for("a second message", send_again, 2)
    not_before(began, 300)
    send(channel, ["a", "b", "c", "d", "b", "a"])
    equal(channel.contents("work"), ["a", "b", "c", "d", "a"])
    equal([queue_stat(broker, queue, "dedup_evicted") for queue in ("brief", "work")], [0, 2])
    holds("ids_evicted" in finding_ids(broker, "work"), "a finding", broker.ctl("explain", "work"))


@case
def ids_stay_within_the_budget(t):
    budgeted = BudgetedBroker(t, 16)
    channel = budgeted.channel()
    channel.declare("work", ONCE | {"x-max-length": 1}, durable=True)
    channel.declare("small", ONCE, durable=True)
    send(channel, ["kept"], "small")
    ids = [str(number).ljust(4 * KIB) for number in range(8000)]
    for each in ids:
        channel.publish("work", headers={"x-deduplication-header": each}, **PERSISTENT)
    send(channel, ["last"])
    holds(queue_stat(budgeted.broker, "work", "dedup_evicted") > 7000, "forgotten ids", "few")
    budgeted.check_never_blocked()
    channel = budgeted.restart("sigkill")
    send(channel, ["kept"], "small")
    send(channel, ["last"])
    includes({row["name"]: row["duplicates"]
              for row in budgeted.broker.rows("list_queues", "name", "duplicates")},
             {"work": 1, "small": 1})
    budgeted.check_peak()


@case
def bad_values_are_refused(t):
    broker = t.serve(MULTICORE)
    channel = t.channel(broker)
    for key, value in (("message-deduplication", "maybe"), ("cache-ttl", 0), ("cache-ttl", "1s"),
                       ("cache-size", -1), ("cache-size", 1.5)):
        with channel.fails("PRECONDITION_FAILED"):
            channel.declare("work", ONCE | {f"x-{key}": value})
        fails(broker, 69, key, "set_policy", "p", "", f'{{"{key}": {value!r}}}'.replace("'", '"'))
